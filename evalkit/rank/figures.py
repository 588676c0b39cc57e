"""Pairs, ratings and agreement from recorded votes."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import asdict
from statistics import fmean, stdev

from evalkit.errors import InputError
from evalkit.rank.votes import RecordedVote
from evalkit.stats.agreement import agreement, krippendorff_alpha
from evalkit.stats.pairs import majority, outcome_of, plurality
from evalkit.stats.ratings import Game
from evalkit.stats.tallies import Json, Played, compare, ratings


def summarise_votes(votes: Sequence[RecordedVote], human: Sequence[RecordedVote] | None = None) -> Json:
    units: dict[tuple[str, str], dict[str, list[RecordedVote]]] = defaultdict(lambda: defaultdict(list))
    for vote in votes:
        units[vote.a, vote.b][vote.question].append(vote)
    pairs = compare({pair: [_played(own) for own in units[pair].values()] for pair in sorted(units)})
    for pair in pairs:
        preferences = ([vote.preference for vote in own] for own in units[pair["a"], pair["b"]].values())
        means = list(map(fmean, preferences))
        pair["mean_preference"] = fmean(means)
        pair["preference_error"] = stdev(means) / len(means) ** 0.5 if len(means) > 1 else None
    summary: Json = {
        "pairs": pairs,
        "ratings": ratings([Game(vote.question, vote.a, vote.b, vote.preference) for vote in votes]),
        "agreement": None,
    }
    if human is not None:
        ours, theirs = _by_turn(votes), _by_turn(human)
        if not (shared := [(plurality(ours[place]), plurality(theirs[place])) for place in ours if place in theirs]):
            raise InputError("The two files have no question with the same pair of models in common.")
        summary["agreement"] = asdict(agreement(shared)) | {"alpha": krippendorff_alpha(theirs.values())}
    return summary


def _by_turn(votes: Sequence[RecordedVote]) -> dict[Hashable, list[float]]:
    outcomes: dict[Hashable, list[float]] = defaultdict(list)
    for vote in votes:
        outcomes[vote.question, vote.a, vote.b, vote.turn].append(outcome_of(vote.preference - 0.5))
    return outcomes


def _played(votes: Sequence[RecordedVote]) -> Played:
    """A question counts once, however many people voted on it and however many turns it has."""
    lengths = [vote.extra_length for vote in votes if vote.extra_length is not None]
    return Played(majority(map(plurality, _by_turn(votes).values())), extra_length=fmean(lengths) if lengths else None)
