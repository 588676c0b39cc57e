"""What reviewers said, how far the judge agrees, and the judge's win rate corrected by their votes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from evalkit.judge.judgements import SetJudgements
from evalkit.review.votes import Pairing, Vote, pairings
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
    pairs: list[ReviewedPair]
    agreement: Agreement
    alpha: float | None
    # By arm and criterion.
    scores: dict[str, dict[str, Estimate]]
    notes: list[Note]


def review_figures(sets: Sequence[SetJudgements], votes: Votes) -> dict[str, ReviewFigures]:
    """For each set that has votes. The reviewers' tests are corrected over the whole study, apart from the judge's."""
    if not votes:
        return {}
    by_name = {judged.replies.name: judged for judged in sets}
    shown = {name: list(pairings(judged.replies)) for name, judged in by_name.items()}
    tested = compare_sets({name: _played(shown[name], judged.replies.units, votes) for name, judged in by_name.items()})
    return {name: _set(by_name[name], shown[name], pairs, votes) for name, pairs in tested.items() if pairs}


def _outcomes(pairing: Pairing, votes: Votes) -> list[float]:
    return [vote.outcome(pairing) for vote in votes[pairing.id].values()]


def _played(shown: list[Pairing], units: Mapping[str, str], votes: Votes) -> dict[Pair, list[Played]]:
    by_pair = defaultdict(list)
    for pairing in shown:
        if pairing.id in votes:
            by_pair[pairing.pair].append((units[pairing.item], Played(plurality(_outcomes(pairing, votes)))))
    return {pair: by_unit(played) for pair, played in by_pair.items()}


def _set(judged: SetJudgements, shown: list[Pairing], tested: list[PairResult], votes: Votes) -> ReviewFigures:
    # A repeated prompt that got the same answers is the same pairing, with the same votes.
    distinct: dict[tuple[Pair, str], Pairing] = {}
    for pairing in shown:
        distinct.setdefault((pairing.pair, pairing.id), pairing)
    voted = [pairing for pairing in distinct.values() if pairing.id in votes]
    cast = [_outcomes(pairing, votes) for pairing in voted]
    pairs = [
        ReviewedPair(**vars(result), corrected=_corrected((result.a, result.b), judged, shown, votes))
        for result in tested
    ]
    return ReviewFigures(
        reviewers=len({reviewer for pairing in voted for reviewer in votes[pairing.id]}),
        votes=sum(map(len, cast)),
        pairs=pairs,
        agreement=agreement(_beside_the_judge(voted, judged, votes)),
        alpha=krippendorff_alpha(cast),
        scores=_scores(voted, votes),
        notes=[
            Note(pairing.item, pairing.shown[0], pairing.shown[1], vote.note)
            for pairing in voted
            for vote in votes[pairing.id].values()
            if vote.note.strip()
        ],
    )


def _judges_outcome(pairing: Pairing, judged: SetJudgements) -> float | None:
    return judged.contests[pairing.pair][pairing.item].outcome if judged.judges else None


def _beside_the_judge(shown: Sequence[Pairing], judged: SetJudgements, votes: Votes) -> list[tuple[float, float]]:
    """The judge's outcome and the reviewers', wherever there are both."""
    return [
        (outcome, plurality(_outcomes(pairing, votes)))
        for pairing in shown
        if pairing.id in votes and (outcome := _judges_outcome(pairing, judged)) is not None
    ]


def _corrected(pair: Pair, judged: SetJudgements, shown: Sequence[Pairing], votes: Votes) -> Estimate | None:
    of_pair = [pairing for pairing in shown if pairing.pair == pair]
    distinct = list({pairing.id: pairing for pairing in of_pair}.values())
    outcomes = [outcome for pairing in distinct if (outcome := _judges_outcome(pairing, judged)) is not None]
    if (estimate := corrected_mean(outcomes, _beside_the_judge(distinct, judged, votes))) is None:
        return None
    # Identical answers are not shown to people: they are ties, with no doubt about it.
    differing = {pairing.item for pairing in of_pair}
    identical = sum(c.outcome is not None and item not in differing for item, c in judged.contests[pair].items())
    share, found = len(outcomes) / (len(outcomes) + identical), rounded(estimate)
    mean, low, high = (
        None if part is None else TIE + share * (part - TIE) for part in (found.mean, found.low, found.high)
    )
    return Estimate(mean, low, high, found.n)


def _scores(voted: Sequence[Pairing], votes: Votes) -> dict[str, dict[str, Estimate]]:
    given: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for pairing in voted:
        for vote in votes[pairing.id].values():
            for side, scores in vote.scores.items():
                for criterion, score in scores.items():
                    given[pairing.shown["AB".index(side)], criterion][pairing.item].append(score)
    figures: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for (arm, criterion), by_item in sorted(given.items()):
        figures[arm][criterion] = mean_of(map(fmean, by_item.values()), 1, 5)
    return dict(figures)
