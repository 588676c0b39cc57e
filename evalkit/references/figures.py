"""A set's figures from its references. Only the prompts and conversations that have one count."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from evalkit.references.record import SetReferences, Surprise
from evalkit.serialise import INLINE
from evalkit.stats.figures import mean_of, rounded, unit_means
from evalkit.stats.intervals import Estimate, ratio
from evalkit.stats.pairs import majority, outcome_of
from evalkit.stats.tallies import Pair, PairResult, Played, Tally, by_unit, compare_sets, tally


@dataclass(frozen=True)
class Measure:
    estimate: Estimate = field(metadata=INLINE)
    missing: int


@dataclass(frozen=True)
class Closeness:
    score: Measure
    bits_per_byte: Measure | None


@dataclass(frozen=True)
class ArmReferences:
    reference: Closeness | None


@dataclass(frozen=True)
class ReferencePair(PairResult):
    by_category: dict[str, Tally]
    # From a's side, over the units on which the arm that leads wrote no more than the other.
    leader_no_longer: Tally


@dataclass(frozen=True)
class ReferenceFigures:
    arms: dict[str, ArmReferences]
    pairs: list[ReferencePair] = field(metadata={"key": "reference_pairs"})


def reference_figures(sets: Sequence[SetReferences]) -> dict[str, ReferenceFigures]:
    """By set. They are made together, because the tests are corrected over all sets."""
    units = {
        one.replies.name: {pair: _units(one, pair, list(one.due)) for pair in one.replies.pairs if one.due}
        for one in sets
    }
    tested = compare_sets(units)
    return {one.replies.name: _set(one, tested[one.replies.name], units[one.replies.name]) for one in sets}


def _set(references: SetReferences, tested: list[PairResult], units: dict[Pair, list[Played]]) -> ReferenceFigures:
    arms = {arm: ArmReferences(_arm(references, arm) if references.due else None) for arm in references.replies.arms}
    return ReferenceFigures(arms, [_pair(references, result, units[result.a, result.b]) for result in tested])


def _arm(references: SetReferences, arm: str) -> Closeness:
    units = references.replies.units
    scored = [(units[item_id], score) for (whose, item_id, _), score in references.scores.items() if whose == arm]
    values, due = unit_means(scored), len({units[item_id] for item_id in references.due})
    surprises = list(references.surprises(arm))
    return Closeness(
        Measure(mean_of(values.values()), due - len(values)), _bits_per_byte(surprises) if surprises else None
    )


def _bits_per_byte(surprises: Sequence[Surprise]) -> Measure:
    lacking = {one.unit for one in surprises if one.bits is None}
    bits: dict[str, float] = defaultdict(float)
    sizes: dict[str, float] = defaultdict(float)
    for one in surprises:
        if one.bits is not None and one.unit not in lacking:
            bits[one.unit] += one.bits
            sizes[one.unit] += one.size
    return Measure(rounded(ratio(list(bits.values()), list(sizes.values()), positive=True)), len(lacking))


def _units(references: SetReferences, pair: Pair, item_ids: Sequence[str]) -> list[Played]:
    return by_unit((references.replies.units[item_id], _played(references, pair, item_id)) for item_id in item_ids)


def _played(references: SetReferences, pair: Pair, item_id: str) -> Played:
    """A conversation goes to the arm that is closer on more of its turns."""
    (a, b), scores, due = pair, references.scores, references.due[item_id]
    if any((arm, item_id, index) not in scores for arm in pair for index in due):
        return Played(None)
    ours, theirs = ([references.replies.transcripts[arm][item_id].replies[index] for index in due] for arm in pair)
    return Played(
        outcome=majority(outcome_of(scores[a, item_id, index] - scores[b, item_id, index]) for index in due),
        extra_length=sum(len(reply.text) for reply in ours) - sum(len(reply.text) for reply in theirs),
        cut=any(reply.cut for reply in ours + theirs),
    )


def _pair(references: SetReferences, result: PairResult, units: Sequence[Played]) -> ReferencePair:
    categories = defaultdict(list)
    for item_id in references.due:
        if category := references.replies.items[item_id].category:
            categories[category].append(item_id)
    side = 1 if result.wins >= result.losses else -1
    return ReferencePair(
        **vars(result),
        by_category={name: tally(_units(references, (result.a, result.b), ids)) for name, ids in categories.items()},
        leader_no_longer=tally([u for u in units if u.extra_length is not None and side * u.extra_length <= 0]),
    )
