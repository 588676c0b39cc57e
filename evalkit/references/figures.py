"""A set's figures from its references. Only the prompts and conversations that have one count."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from evalkit.references.record import Cost, SetReferences
from evalkit.references.score import is_an_answer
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
    # From a's side: which arm finds each unit's references likelier. It is empty unless both are local.
    predicted: Tally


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
    return Closeness(Measure(mean_of(values.values()), due - len(values)), _bits_per_byte(references, arm))


def _bits_per_byte(references: SetReferences, arm: str) -> Measure | None:
    asked, costs = {one.unit for one in references.surprises(arm)}, references.costs(arm).values()
    return Measure(bits_per_byte(costs), len(asked) - len(costs)) if asked else None


def bits_per_byte(costs: Collection[Cost]) -> Estimate:
    return rounded(ratio([cost.bits for cost in costs], [cost.size for cost in costs], positive=True))


def _units(references: SetReferences, pair: Pair, item_ids: Sequence[str]) -> list[Played]:
    return by_unit((references.replies.units[item_id], _played(references, pair, item_id)) for item_id in item_ids)


def _played(references: SetReferences, pair: Pair, item_id: str) -> Played:
    """A conversation goes to the arm that is closer on more of its turns."""
    (a, b), scores, due = pair, references.scores, references.due[item_id]
    if any((arm, item_id, index) not in scores for arm in pair for index in due):
        return Played(None)

    def answers(arm: str, index: int) -> bool:
        return is_an_answer(references.replies.transcripts[arm][item_id].inspections[index].flags)

    def lead(index: int) -> float:
        # Of two replies that answer nothing, neither is the better one.
        return scores[a, item_id, index] - scores[b, item_id, index] if answers(a, index) or answers(b, index) else 0

    replies = {arm: references.replies.transcripts[arm][item_id].replies for arm in pair}
    # A reply that answers nothing loses for that, and not for its length or for being cut.
    both_answer = [index for index in due if answers(a, index) and answers(b, index)]
    return Played(
        outcome=majority(outcome_of(lead(index)) for index in due),
        extra_length=sum(len(replies[a][index].text) - len(replies[b][index].text) for index in both_answer),
        cut=any(replies[arm][index].cut for arm in pair for index in both_answer),
    )


def _pair(references: SetReferences, result: PairResult, units: Sequence[Played]) -> ReferencePair:
    categories = defaultdict(list)
    for item_id in references.due:
        if category := references.replies.items[item_id].category:
            categories[category].append(item_id)
    ours, theirs = references.costs(result.a), references.costs(result.b)
    side = 1 if result.wins >= result.losses else -1
    return ReferencePair(
        **vars(result),
        by_category={name: tally(_units(references, (result.a, result.b), ids)) for name, ids in categories.items()},
        predicted=tally([Played(outcome_of(theirs[u].bits - cost.bits)) for u, cost in ours.items() if u in theirs]),
        leader_no_longer=tally([u for u in units if u.extra_length is not None and side * u.extra_length <= 0]),
    )
