"""One side against another. An outcome is 1 for a win, 0.5 for a tie and 0 for a loss."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np

from evalkit.stats.distributions import beta_quantile, heads_at_most, logistic, softmax, t_tail
from evalkit.stats.intervals import ALPHA, Estimate, critical_t

WIN, TIE, LOSS = 1.0, 0.5, 0.0
# With fewer units, even a clean sweep is not significant.
MIN_TESTABLE = 6
MIN_LENGTH_CONTROLLED = 100
POWER = 0.8
# The split of the decided units that a new study is sized to find.
PLANNED_SHARE = 0.6


def outcome_of(lead: float) -> float:
    if lead > 0:
        return WIN
    if lead < 0:
        return LOSS
    return TIE


def majority(outcomes: Iterable[float]) -> float:
    """The side with more wins."""
    return outcome_of(sum(outcome - TIE for outcome in outcomes))


def plurality(outcomes: Iterable[float]) -> float:
    """The commonest vote. A split vote is a tie."""
    votes = Counter(outcomes)
    most = max(votes.values())
    leaders = [outcome for outcome, count in votes.items() if count == most]
    return leaders[0] if len(leaders) == 1 else TIE


def sign_test(wins: int, losses: int) -> float:
    """Exact and two-sided."""
    if wins == losses:
        return 1.0
    return min(1.0, 2 * heads_at_most(min(wins, losses), wins + losses))


def cautious_sign_test(wins: int, losses: int, missing: int) -> float:
    """With every missing verdict counted against the side that leads."""
    ahead = max(wins, losses)
    behind = min(wins, losses) + missing
    return sign_test(ahead, behind) if ahead > behind else 1.0


def fisher_test(ours: int, theirs: int, n: int) -> float:
    """Exact and two-sided, for two counts out of n each."""
    marked = ours + theirs
    counts = np.arange(max(0, marked - n), min(marked, n) + 1)
    # As logs: each count's ways, over those of the count before it.
    growth = np.log((n - counts[1:] + 1) * (marked - counts[1:] + 1) / (counts[1:] * (n - marked + counts[1:])))
    ways = np.append(0, np.cumsum(growth))
    return min(1.0, 2 * float(softmax(ways)[counts <= min(ours, theirs)].sum()))


def discoveries(p_values: Sequence[float]) -> list[bool]:
    """Benjamini and Hochberg's rule. If nothing is real, it finds anything at most one time in twenty."""
    passing = [p for rank, p in enumerate(sorted(p_values), 1) if p <= ALPHA * rank / len(p_values)]
    return [p <= max(passing, default=-1) for p in p_values]


def mean_is_positive(values: Sequence[float]) -> float:
    """The p of a one-sided t test."""
    n = len(values)
    if n < 2 or (mean := float(np.mean(values))) <= 0:
        return 1.0
    error = float(np.std(values, ddof=1)) / math.sqrt(n)
    return t_tail(mean / error, n - 1) if error else 0.0


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted = [1.0] * len(p_values)
    floor = 0.0
    for rank, index in enumerate(np.argsort(p_values, kind="stable").tolist()):
        scaled = min(1.0, (len(p_values) - rank) * p_values[index])
        floor = max(floor, scaled)
        adjusted[index] = floor
    return adjusted


def smallest_detectable(decided: int, alpha: float = ALPHA) -> float | None:
    """The share of the decided units that one side must truly win for the sign test to find it four times in five."""
    too_many_losses = bisect_right(range(decided // 2), alpha, key=lambda losses: 2 * heads_at_most(losses, decided))
    return beta_quantile(POWER, decided - too_many_losses + 1, too_many_losses) if too_many_losses else None


def units_needed(share: float, tied: float, alpha: float = ALPHA) -> int:
    """How many units find a preference for one side in `share` of the decided ones four times in five."""
    z_alpha, z_power = map(NormalDist().inv_cdf, [1 - alpha / 2, POWER])
    decided = ((z_alpha / 2 + z_power * math.sqrt(share * (1 - share))) / (share - 0.5)) ** 2 + 1 / (share - 0.5)
    return math.ceil(decided / (1 - tied))


def length_controlled(outcomes: Sequence[float], extra_length: Sequence[float]) -> Estimate | None:
    """The win rate at equal length, by logistic regression as in AlpacaEval. None where it would be unstable."""
    extra, won = np.array(extra_length, float), np.array(outcomes, float)
    if len(won) < MIN_LENGTH_CONTROLLED:
        return None
    # Without both longer and shorter answers, and both wins and losses, the rate at equal length is an extrapolation.
    longer, shorter = (extra > 0).sum(), (extra < 0).sum()
    if min(longer, shorter, won.sum(), (1 - won).sum()) < 5:
        return None
    design = np.column_stack([np.ones(len(won)), np.tanh(extra / extra.std())])
    # A light penalty keeps the slope finite when the longer answer always wins.
    penalty = np.diag([0, 0.1])
    weights = np.zeros(2)
    # Newton's method, and then the sandwich estimate of the intercept's standard error.
    for _ in range(30):
        fitted = logistic(design @ weights)
        bread = np.linalg.inv((design.T * (fitted * (1 - fitted))) @ design + penalty)
        weights += np.clip(bread @ (design.T @ (won - fitted) - penalty @ weights), -1, 1)
    error = math.sqrt((bread @ ((design.T * (won - fitted) ** 2) @ design) @ bread)[0, 0])
    mean, low, high = logistic(weights[0] + np.array([0, -1, 1]) * critical_t(len(won) - 2) * error).tolist()
    return Estimate(mean, low, high, len(won))
