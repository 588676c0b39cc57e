"""The beta distribution, and the t and the binomial that follow from it.

scipy has these, but would be over a quarter of the install. The tests hold each to scipy's values.
"""

import math
from functools import lru_cache
from itertools import count

import numpy as np

# Up to here, a fair coin's chances are worked out in whole numbers.
_MOST_TOSSES_COUNTED = 1000


def beta_cdf(x: float, a: float, b: float) -> float:
    if not 0 < x < 1:
        return float(x >= 1)
    # The continued fraction converges quickly only on the near side of the mean.
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_weight(x, a, b) * _continued_fraction(1 - x, b, a) / b
    return _beta_weight(x, a, b) * _continued_fraction(x, a, b) / a


def _beta_weight(x: float, a: float, b: float) -> float:
    """The density, times x(1 - x)."""
    return math.exp(a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b))


def _continued_fraction(x: float, a: float, b: float) -> float:
    """DLMF 8.17.22, by Lentz's method."""
    above, below, value = math.inf, 1.0, 1.0
    for term in count(1):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        d = top * x / ((a + term - 1) * (a + term))
        above, below = 1 + d / above, 1 + d / below
        value *= above / below
        # Written so that a NaN ends it too.
        if term % 2 and not abs(above / below - 1) > 1e-15:
            break
    return value


@lru_cache(maxsize=4096)
def beta_quantile(p: float, a: float, b: float) -> float:
    """Newton's method, which halves the bracket where a step would leave it."""
    # A clean sweep has a formula. For 1 of 1 it gives exactly 2.5%, which the search would round the other way.
    if b == 1:
        return math.pow(p, 1 / a)
    low, x, high = 0.0, a / (a + b), 1.0
    while low < x < high:
        excess = beta_cdf(x, a, b) - p
        low, high = (low, x) if excess > 0 else (x, high)
        weight = _beta_weight(x, a, b)
        step = excess / weight * x * (1 - x) if weight else math.inf
        if abs(step) <= 1e-11 * x * (1 - x):
            return x - step
        x = x - step if low < x - step < high else (low + high) / 2
    return x


def t_tail(t: float, degrees: float) -> float:
    """The chance of a value above a positive `t`."""
    return beta_cdf(degrees / (degrees + t * t), degrees / 2, 0.5) / 2


def t_above(chance: float, degrees: float) -> float:
    """The value with this chance, of less than a half, above it."""
    share = beta_quantile(1 - 2 * chance, 0.5, degrees / 2)
    return math.sqrt(degrees * share / (1 - share))


@lru_cache(maxsize=4096)
def heads_at_most(heads: int, tosses: int) -> float:
    """The chance, with a fair coin. Small cases are exact, since one such as 1/32 can lie right on a threshold."""
    if tosses > _MOST_TOSSES_COUNTED:
        return beta_cdf(0.5, tosses - heads, heads + 1) if heads < tosses else 1.0
    ways = total = 1
    for k in range(heads):
        ways = ways * (tosses - k) // (k + 1)
        total += ways
    return total / (1 << tosses)


def logistic(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -values)))


def softmax(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())
