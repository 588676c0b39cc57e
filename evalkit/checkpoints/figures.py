"""Which checkpoint to keep, and the curves. Claims against the base come only from prompts that chose nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalkit.checkpoints.race import ROUNDS, breaks_more
from evalkit.checkpoints.record import FAULTS, Screening
from evalkit.references.figures import bits_per_byte
from evalkit.references.record import Cost
from evalkit.stats.figures import rounded
from evalkit.stats.intervals import ALPHA, Estimate, ratio
from evalkit.stats.pairs import holm, mean_is_positive
from evalkit.stats.tallies import PairResult

# Any training moves English a little.
SLIP = 0.05


@dataclass(frozen=True)
class Point:
    """On the prompts that every checkpoint was asked."""

    deleted: bool
    bits_per_byte: Estimate
    # How much harder it finds the references than the first arm does, as a share.
    change: Estimate
    english_change: Estimate
    english_slipped: bool
    replies: int
    broken: int
    faults: dict[str, int]


@dataclass(frozen=True)
class CheckpointFigures:
    # None if nothing could be measured.
    best: str | None
    steps: dict[str, int]
    as_good: list[str]
    # Left out whatever their loss, because more of their replies are broken.
    broken: list[str]
    # A deleted checkpoint that was clearly better than any that is left.
    lost: str | None
    # The checkpoint that led the screening, where the confirming prompts then showed the best to be better.
    overtaken: str | None
    base: str | None
    # None while neither is proven better.
    beats_base: bool | None
    english_slipped_from: int | None
    # Whether the best one's own English replies are proven worse than the base's.
    english_replies_worse: bool
    # Or clearly behind, with or without proof.
    english_replies_trail: bool
    # By kind of fault, the checkpoint from which it is clearly more common than it had been.
    faults_from: dict[str, str]
    set: str
    choosing_prompts: int
    being_written: list[str]
    curve: dict[str, Point]


def checkpoint_figures(
    screening: Screening, evidence: Sequence[PairResult], in_english: Sequence[PairResult]
) -> CheckpointFigures:
    """`evidence` is the confirming set's pairs, a trusted judge's before those of the references, and `in_english`
    the same for sets in English.
    """
    record, race = screening.record, screening.race

    def winner(one: str, other: str | None, pairs: Sequence[PairResult] = evidence) -> str | None:
        found = (pair.winner for pair in pairs if {pair.a, pair.b} == {one, other})
        return next(filter(None, found), None)

    leader, *runners_up = record.finalists
    best = next((name for name in runners_up if winner(name, leader) == name), leader)
    worse = [name for name in record.finalists if winner(name, best) == best]
    curve, steps = _curve(screening), {name: arm.step for name, arm in record.arms.items()}
    against_base = winner(best, record.base)
    ever = screening.race_with_deleted.as_good
    return CheckpointFigures(
        best=best if curve[best].replies else None,
        steps=steps,
        as_good=[name for name in steps if name in race.as_good and name not in (best, *worse)],
        broken=race.broken,
        lost=ever[0] if all(curve[name].deleted for name in ever) else None,
        overtaken=leader if best != leader else None,
        base=record.base,
        beats_base=against_base == best if against_base else None,
        english_slipped_from=next((steps[name] for name, point in curve.items() if point.english_slipped), None),
        english_replies_worse=winner(best, record.base, in_english) not in (None, best),
        english_replies_trail=any(p.leader == record.base for p in in_english if {p.a, p.b} == {best, record.base}),
        faults_from={kind: name for kind, flags in FAULTS.items() if (name := _onset(screening, flags))},
        set=record.set,
        choosing_prompts=len(screening.prompts),
        being_written=record.being_written,
        curve=curve,
    )


def _curve(screening: Screening) -> dict[str, Point]:
    arms, shared = screening.record.arms, screening.prompts[: ROUNDS[0]]
    costs = {arm: {u: cost for u, cost in screening.choosing.costs(arm).items() if u in shared} for arm in arms}
    english = {arm: screening.english.costs(arm) for arm in arms}
    first, *later = arms
    p_values = dict(
        zip(later, holm([mean_is_positive(_gaps(english[arm], english[first])) for arm in later]), strict=True)
    )

    def point(arm: str) -> Point:
        def count(faults: Mapping[str, bool]) -> int:
            return sum(faults.get(unit, False) for unit in shared)

        drift = _change(english[arm], english[first])
        return Point(
            deleted=arms[arm].deleted,
            bits_per_byte=bits_per_byte(costs[arm].values()),
            change=_change(costs[arm], costs[first]),
            english_change=drift,
            english_slipped=(drift.mean or 0) >= SLIP and p_values[arm] <= ALPHA,
            replies=sum(unit in shared for unit in screening.faults(arm)),
            broken=count(screening.faults(arm)),
            faults={kind: count(screening.faults(arm, flags)) for kind, flags in FAULTS.items()},
        )

    return {arm: point(arm) for arm in arms}


def _gaps(ours: Mapping[str, Cost], theirs: Mapping[str, Cost]) -> list[float]:
    return [cost.bits - theirs[unit].bits for unit, cost in ours.items() if unit in theirs]


def _change(ours: Mapping[str, Cost], theirs: Mapping[str, Cost]) -> Estimate:
    return rounded(ratio(_gaps(ours, theirs), [theirs[unit].bits for unit in ours if unit in theirs]))


def _onset(screening: Screening, flags: Sequence[str]) -> str | None:
    """The first checkpoint with clearly more of the fault than the cleanest before it, unless that is a one-off."""
    answered = [(arm, faults) for arm in screening.record.arms if (faults := screening.faults(arm, flags))]

    def is_worse(index: int) -> bool:
        cleanest = min((faults for _, faults in answered[:index]), key=lambda one: sum(one.values()) / len(one))
        return breaks_more(answered[index][1], cleanest)

    worse = [answered[index][0] for index in range(1, len(answered)) if is_worse(index)]
    return worse[0] if len(worse) > 1 or (worse and worse[0] == answered[-1][0]) else None
