"""Estimates as they stand in a summary, and paired differences."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from evalkit.serialise import INLINE
from evalkit.stats.intervals import Estimate, bounded_mean
from evalkit.stats.pairs import sign_test

# With a larger share missing, a figure is no ground for a claim.
MAX_MISSING = 0.05
# A value for each unit.
Values = Mapping[str, float]


def mostly_there(missing: int, due: int) -> bool:
    return missing <= MAX_MISSING * due


def rounded(estimate: Estimate) -> Estimate:
    """So that the last bits of a library's arithmetic cannot change a file."""
    mean, low, high = (value and round(value, 10) for value in (estimate.mean, estimate.low, estimate.high))
    return Estimate(mean, low, high, estimate.n)


def mean_of(values: Iterable[float], least: float = 0, most: float = 1) -> Estimate:
    return rounded(bounded_mean(list(values), least, most))


def unit_means(values: Iterable[tuple[str, float]]) -> Values:
    grouped = defaultdict(list)
    for unit, value in values:
        grouped[unit].append(value)
    return {unit: fmean(listed) for unit, listed in grouped.items()}


def reversed_sign(estimate: Estimate) -> Estimate:
    """A difference from the other arm's side."""
    mean, high, low = (None if part is None else -part for part in (estimate.mean, estimate.low, estimate.high))
    return Estimate(mean, low, high, estimate.n)


def excludes_zero(estimate: Estimate) -> bool:
    return estimate.low is not None and estimate.high is not None and (estimate.low > 0 or estimate.high < 0)


@dataclass(frozen=True)
class Signs:
    """On how many units the first side is higher, and lower, with the sign test of that."""

    higher: int
    lower: int
    p: float | None


def signs(differences: Sequence[float]) -> Signs:
    higher, lower = sum(d > 1e-9 for d in differences), sum(d < -1e-9 for d in differences)
    return Signs(higher, lower, sign_test(higher, lower) if differences else None)


@dataclass(frozen=True)
class Difference:
    """a minus b."""

    a: str
    b: str
    # score or rate
    kind: str
    measure: str
    estimate: Estimate = field(metadata=INLINE)
    signs: Signs = field(metadata=INLINE)


def differences(
    kind: str, span: float, by_arm: Mapping[str, Mapping[str, Values]], pairs: Iterable[tuple[str, str]]
) -> list[Difference]:
    """For each pair and measure, over the units that both arms have. Values lie within `span` of each other."""
    found = []
    for a, b in pairs:
        for measure, ours in by_arm[a].items():
            if ours and (theirs := by_arm[b][measure]):
                gaps = [value - theirs[unit] for unit, value in ours.items() if unit in theirs]
                found.append(Difference(a, b, kind, measure, mean_of(gaps, -span, span), signs(gaps)))
    return found
