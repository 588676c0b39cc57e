"""Pairs, ratings and agreement from recorded votes."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

from evalkit.errors import InputError
from evalkit.rank.votes import RecordedVote
from evalkit.serialise import INLINE
from evalkit.stats.agreement import Agreement, agreement, krippendorff_alpha
from evalkit.stats.pairs import majority, outcome_of, plurality
from evalkit.stats.ratings import Game
from evalkit.stats.tallies import PairResult, Played, Rating, compare, ratings


@dataclass(frozen=True)
class RankedPair(PairResult):
    # Over the questions, with its standard error, as AlpacaEval reports it.
    mean_preference: float
    preference_error: float | None


@dataclass(frozen=True)
class HumanAgreement:
    with_plurality: Agreement = field(metadata=INLINE)
    # Among the people.
    alpha: float | None


@dataclass(frozen=True)
class Ranking:
    pairs: list[RankedPair]
    ratings: list[Rating]
    agreement: HumanAgreement | None


def rank_votes(votes: Sequence[RecordedVote], human: Sequence[RecordedVote] | None = None) -> Ranking:
    units: dict[tuple[str, str], dict[str, list[RecordedVote]]] = defaultdict(lambda: defaultdict(list))
    for vote in votes:
        units[vote.a, vote.b][vote.question].append(vote)
    pairs = []
    for result in compare({pair: list(map(_played, units[pair].values())) for pair in sorted(units)}):
        means = [fmean(vote.preference for vote in cast) for cast in units[result.a, result.b].values()]
        error = stdev(means) / len(means) ** 0.5 if len(means) > 1 else None
        pairs.append(RankedPair(**vars(result), mean_preference=fmean(means), preference_error=error))
    rated = ratings([Game(vote.question, vote.a, vote.b, vote.preference) for vote in votes])
    return Ranking(pairs, rated, None if human is None else _agreement(votes, human))


def _agreement(votes: Sequence[RecordedVote], human: Sequence[RecordedVote]) -> HumanAgreement:
    ours, theirs = _by_turn(votes), _by_turn(human)
    if not (shared := [(plurality(ours[place]), plurality(theirs[place])) for place in ours if place in theirs]):
        raise InputError("The two files have no question with the same pair of models in common.")
    return HumanAgreement(agreement(shared), krippendorff_alpha(theirs.values()))


def _by_turn(votes: Sequence[RecordedVote]) -> dict[Hashable, list[float]]:
    outcomes: dict[Hashable, list[float]] = defaultdict(list)
    for vote in votes:
        outcomes[vote.question, vote.a, vote.b, vote.turn].append(outcome_of(vote.preference - 0.5))
    return outcomes


def _played(votes: Sequence[RecordedVote]) -> Played:
    """A question counts once, however many people voted on it and however many turns it has."""
    lengths = [vote.extra_length for vote in votes if vote.extra_length is not None]
    return Played(majority(map(plurality, _by_turn(votes).values())), extra_length=fmean(lengths) if lengths else None)
