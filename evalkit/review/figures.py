"""What reviewers said, how far the judge agrees, and the judge's win rate corrected by their votes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from evalkit.judge.judgements import SetJudgements
from evalkit.review.pairings import Pairing, main_language, pairings
from evalkit.review.votes import CANNOT_JUDGE, Vote
from evalkit.stats.agreement import Agreement, agreement, corrected_mean, krippendorff_alpha
from evalkit.stats.figures import mean_of, rounded
from evalkit.stats.intervals import Estimate
from evalkit.stats.pairs import TIE, plurality
from evalkit.stats.tallies import Pair, PairResult, Played, by_unit, compare_sets

# By pairing and reviewer.
Votes = Mapping[str, Mapping[str, Vote]]


@dataclass(frozen=True)
class ReviewedPair(PairResult):
    # The judge's win rate, corrected by the votes.
    corrected: Estimate | None
    # A language's code, if it covers only the prompts in that one. Empty for those that state none.
    corrected_only_for: str | None


@dataclass(frozen=True)
class Note:
    id: str
    A: str
    B: str
    note: str


@dataclass(frozen=True)
class ReviewFigures:
    reviewers: int
    votes: int
    cannot_judge: int
    pairs: list[ReviewedPair]
    agreement: Agreement
    alpha: float | None
    # By arm and criterion.
    scores: dict[str, dict[str, Estimate]]
    notes: list[Note]


def review_figures(sets: Sequence[SetJudgements], said: Votes) -> dict[str, ReviewFigures]:
    """For each set that has votes. The reviewers' tests are corrected over the whole study, apart from the judge's."""
    if not said:
        return {}
    votes = {
        pair_id: deciding
        for pair_id, by_reviewer in said.items()
        if (deciding := {reviewer: vote for reviewer, vote in by_reviewer.items() if vote.decides})
    }
    by_name = {judged.replies.name: judged for judged in sets}
    shown = {name: list(pairings(judged.replies)) for name, judged in by_name.items()}
    tested = compare_sets({name: _played(shown[name], judged.replies.units, votes) for name, judged in by_name.items()})
    return {
        name: _set(by_name[name], shown[name], pairs, said, votes)
        for name, pairs in tested.items()
        if any(pairing.id in said for pairing in shown[name])
    }


def _outcomes(pairing: Pairing, votes: Votes) -> list[float]:
    return [vote.outcome(pairing) for vote in votes[pairing.id].values()]


def _played(shown: list[Pairing], units: Mapping[str, str], votes: Votes) -> dict[Pair, list[Played]]:
    by_pair = defaultdict(list)
    for pairing in shown:
        if pairing.id in votes:
            by_pair[pairing.pair].append((units[pairing.item], Played(plurality(_outcomes(pairing, votes)))))
    return {pair: by_unit(played) for pair, played in by_pair.items()}


def _set(
    judged: SetJudgements, shown: list[Pairing], tested: list[PairResult], said: Votes, votes: Votes
) -> ReviewFigures:
    """`votes` is the part of what was `said` that names a winner or a tie."""
    # People saw one pair where a prompt is repeated, or where two arms gave the same reply.
    copies: dict[str, list[Pairing]] = defaultdict(list)
    for pairing in shown:
        if pairing.id in said:
            copies[pairing.id].append(pairing)
    voted = [same[0] for pair_id, same in copies.items() if pair_id in votes]
    cast = [_outcomes(pairing, votes) for pairing in voted]
    return ReviewFigures(
        reviewers=len({reviewer for pair_id in copies for reviewer in said[pair_id]}),
        votes=sum(map(len, cast)),
        cannot_judge=sum(vote.winner == CANNOT_JUDGE for pair_id in copies for vote in said[pair_id].values()),
        pairs=[_with_correction(result, judged, shown, votes) for result in tested],
        agreement=agreement(_beside_the_judge(voted, judged, votes)),
        alpha=krippendorff_alpha(cast),
        scores=_scores(copies, said),
        notes=[
            Note(same[0].item, " or ".join(_arms(same, "A")), " or ".join(_arms(same, "B")), vote.note)
            for pair_id, same in copies.items()
            for vote in said[pair_id].values()
            if vote.note.strip()
        ],
    )


def _arms(same: Sequence[Pairing], side: str) -> list[str]:
    """Every arm that gave the answer on this side."""
    return list(dict.fromkeys(pairing.shown["AB".index(side)] for pairing in same))


def _judges_outcome(pairing: Pairing, judged: SetJudgements) -> float | None:
    return judged.contests[pairing.pair][pairing.item].outcome if judged.judges else None


def _beside_the_judge(shown: Sequence[Pairing], judged: SetJudgements, votes: Votes) -> list[tuple[float, float]]:
    """The judge's outcome and the reviewers', wherever there are both."""
    return [
        (outcome, plurality(_outcomes(pairing, votes)))
        for pairing in shown
        if pairing.id in votes and (outcome := _judges_outcome(pairing, judged)) is not None
    ]


def _with_correction(result: PairResult, judged: SetJudgements, shown: Sequence[Pairing], votes: Votes) -> ReviewedPair:
    pair = result.a, result.b
    of_pair = [pairing for pairing in shown if pairing.pair == pair]
    lang = _only_language_sampled(of_pair, votes)
    items = {
        item_id
        for item_id, item in judged.replies.items.items()
        if lang in (None, main_language(turn.lang for turn in item.turns))
    }
    corrected = _corrected(pair, items, judged, of_pair, votes)
    return ReviewedPair(**vars(result), corrected=corrected, corrected_only_for=lang if corrected else None)


def _only_language_sampled(of_pair: Sequence[Pairing], votes: Votes) -> str | None:
    """Reviewers choose their languages. If the votes are too uneven to be a sample of all, the most voted one."""
    everything = Counter(pairing.lang for pairing in of_pair)
    sample = Counter(pairing.lang for pairing in of_pair if pairing.id in votes)
    n, total = sample.total(), everything.total()
    for lang, count in everything.items():
        share = count / total
        by_chance = 1 + 3 * math.sqrt(n * share * (1 - share) * (1 - n / total))
        if abs(sample[lang] - n * share) > by_chance:
            return sample.most_common(1)[0][0]
    return None


def _corrected(
    pair: Pair, items: set[str], judged: SetJudgements, of_pair: Sequence[Pairing], votes: Votes
) -> Estimate | None:
    distinct = list({pairing.id: pairing for pairing in of_pair if pairing.item in items}.values())
    outcomes = [outcome for pairing in distinct if (outcome := _judges_outcome(pairing, judged)) is not None]
    if (estimate := corrected_mean(outcomes, _beside_the_judge(distinct, judged, votes))) is None:
        return None
    # Identical answers are not shown to people: they are ties, with no doubt about it.
    undisputed = items - {pairing.item for pairing in of_pair}
    identical = sum(c.outcome is not None and item in undisputed for item, c in judged.contests[pair].items())
    share, found = len(outcomes) / (len(outcomes) + identical), rounded(estimate)
    mean, low, high = (
        None if part is None else TIE + share * (part - TIE) for part in (found.mean, found.low, found.high)
    )
    return Estimate(mean, low, high, found.n)


def _scores(copies: Mapping[str, Sequence[Pairing]], said: Votes) -> dict[str, dict[str, Estimate]]:
    given: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for pair_id, same in copies.items():
        for vote in said[pair_id].values():
            for side, scores in vote.scores.items():
                for arm, (criterion, score) in product(_arms(same, side), scores.items()):
                    given[arm, criterion][same[0].item].append(score)
    figures: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for (arm, criterion), by_item in sorted(given.items()):
        figures[arm][criterion] = mean_of(map(fmean, by_item.values()), 1, 5)
    return dict(figures)
