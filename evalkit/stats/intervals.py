"""Means with 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.stats.distributions import beta_quantile, t_above

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    """A field is None where the data cannot give it."""

    mean: float | None
    low: float | None
    high: float | None
    n: int


def critical_t(degrees: float) -> float:
    return t_above(ALPHA / 2, degrees)


def bounded_mean(values: Sequence[float], least: float = 0, most: float = 1) -> Estimate:
    """For values on a known scale. For zeros and ones, this is the Clopper-Pearson interval."""
    if not values:
        return Estimate(None, None, None, 0)
    span = most - least
    mean = math.fsum(values) / len(values)
    shares = (np.array(values, float) - least) / span
    low = least + span * _lower_bound(shares)
    high = most - span * _lower_bound(1 - shares)
    return Estimate(mean, min(low, mean), max(high, mean), len(values))


def _lower_bound(shares: np.ndarray) -> float:
    """Gaffke's bound: the Bayesian bootstrap with one worst value added, here as the Beta of the same moments."""
    padded = np.append(np.sort(shares), 0)
    mean, variance = padded.mean(), padded.var() / (len(padded) + 1)
    if mean < 1e-12:
        return 0
    size = mean * (1 - mean) / variance - 1
    return beta_quantile(ALPHA / 2, float(mean * size), float((1 - mean) * size))


def proportion(count: int, n: int) -> Estimate:
    return bounded_mean([1] * count + [0] * (n - count))


def ratio(tops: Sequence[float], bottoms: Sequence[float], positive: bool = False) -> Estimate:
    """A total over a total, such as bits over bytes, with each document as one unit.

    A `positive` quantity is skewed, so its interval is made on the log scale.
    """
    n, total = len(tops), math.fsum(bottoms)
    if not total:
        return Estimate(None, None, None, n)
    mean = math.fsum(tops) / total
    if n < 2:
        return Estimate(mean, None, None, n)
    # The jackknife, because the usual formula is too narrow when a few documents are much longer than the rest.
    without = (mean * total - np.array(tops)) / np.maximum(total - np.array(bottoms), 1e-12)
    reach = critical_t(n - 1) * math.sqrt((n - 1) * without.var())
    if positive and mean > 0:
        factor = math.exp(min(reach / mean, 50))
        return Estimate(mean, mean / factor, mean * factor, n)
    return Estimate(mean, mean - reach, mean + reach, n)


def percentile(value: float, replicates: Sequence[float], n: int) -> Estimate:
    low, high = np.quantile(replicates, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(value, min(value, float(low)), max(value, float(high)), n)


def weighted_mean(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Of independent estimates, with the interval recovered from theirs (MOVER)."""
    shares = np.array(weights) / sum(weights)
    n = sum(part.n for part in parts)
    means, lows, highs = np.array([(part.mean, part.low, part.high) for part in parts], float).T
    mean = float(shares @ means)
    below = float(np.linalg.norm(shares * (lows - means)))
    above = float(np.linalg.norm(shares * (highs - means)))
    # numpy has turned the None of any part without an interval into NaN.
    if math.isnan(below):
        return Estimate(mean, None, None, n)
    return Estimate(mean, mean - below, mean + above, n)
