"""What reviewers said, how far the judge agrees, and the judge's win rate corrected by their votes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

from evalkit.judge.judgements import SetFindings
from evalkit.review.votes import Pairing, Vote, pairings
from evalkit.stats.agreement import agreement, corrected_mean, krippendorff_alpha
from evalkit.stats.intervals import bounded_mean
from evalkit.stats.pairs import TIE, plurality
from evalkit.stats.tallies import Json, Played, by_unit, compare_sets, figure

Votes = Mapping[str, Mapping[str, Vote]]


def summarise_people(sets: Sequence[SetFindings], votes: Votes) -> dict[str, Json | None]:
    """By set. The people's tests are corrected over the whole study, apart from the judge's."""
    everything = {findings.name: list(pairings(findings)) if votes else [] for findings in sets}
    pairs = compare_sets({findings.name: _played(findings, everything[findings.name], votes) for findings in sets})
    return {findings.name: _set(findings, everything[findings.name], pairs[findings.name], votes) for findings in sets}


def _played(findings: SetFindings, everything: list[Pairing], votes: Votes) -> dict[tuple[str, str], list[Played]]:
    by_pair = defaultdict(list)
    for pairing in everything:
        if pairing.id in votes:
            outcome = plurality(vote.outcome(pairing) for vote in votes[pairing.id].values())
            by_pair[pairing.pair].append((findings.units[pairing.item], Played(outcome)))
    return {pair: by_unit(played) for pair, played in by_pair.items()}


def _set(findings: SetFindings, everything: list[Pairing], pairs: list[Json], votes: Votes) -> Json | None:
    # A repeated prompt that got the same answers is the same pair, with the same votes.
    distinct = {(pairing.pair, pairing.id): pairing for pairing in reversed(everything)}
    repeats = {(p.pair, p.item) for p in everything if distinct[p.pair, p.id] is not p}
    everything = [p for p in everything if (p.pair, p.item) not in repeats]
    if not (voted := [pairing for pairing in everything if pairing.id in votes]):
        return None
    cast = {(p.pair, p.item): [vote.outcome(p) for vote in votes[p.id].values()] for p in voted}
    people = {place: plurality(outcomes) for place, outcomes in cast.items()}
    judged = {
        (pair, item_id): contest.outcome
        for pair, contests in findings.contests.items()
        for item_id, contest in contests.items()
        if contest.outcome is not None and (pair, item_id) not in repeats
    }
    for entry in pairs:
        pair = (entry["a"], entry["b"])
        open_places = [(pair, p.item) for p in everything if p.pair == pair and (pair, p.item) in judged]
        sample = [(judged[place], people[place]) for place in open_places if place in people]
        identical = sum(place[0] == pair for place in judged) - len(open_places)
        entry["corrected"] = _corrected([judged[place] for place in open_places], sample, identical)
    return {
        "reviewers": len({reviewer for pairing in voted for reviewer in votes[pairing.id]}),
        "votes": sum(map(len, cast.values())),
        "pairs": pairs,
        "agreement": asdict(agreement([(judged[place], own) for place, own in people.items() if place in judged])),
        "alpha": krippendorff_alpha(cast.values()),
        "scores": _scores(voted, votes),
        "notes": [
            {"id": pairing.item, "A": pairing.shown[0], "B": pairing.shown[1], "note": vote.note}
            for pairing in voted
            for vote in votes[pairing.id].values()
            if vote.note.strip()
        ],
    }


def _corrected(judged: Sequence[float], sample: Sequence[tuple[float, float]], identical: int) -> Json | None:
    if (estimate := corrected_mean(judged, sample)) is None:
        return None
    # Identical answers are not shown to people: they are ties, with no doubt about it.
    share = len(judged) / (len(judged) + identical)
    return {name: value if name == "n" else TIE + share * (value - TIE) for name, value in figure(estimate).items()}


def _scores(voted: Sequence[Pairing], votes: Votes) -> dict[str, dict[str, Json]]:
    given: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for pairing in voted:
        for vote in votes[pairing.id].values():
            for side, scores in vote.scores.items():
                for criterion, score in scores.items():
                    given[pairing.shown["AB".index(side)], criterion][pairing.item].append(score)
    figures: dict[str, dict[str, Json]] = defaultdict(dict)
    for (arm, criterion), by_item in sorted(given.items()):
        figures[arm][criterion] = figure(bounded_mean([fmean(own) for own in by_item.values()], 1, 5))
    return dict(figures)
