"""How far two sources of verdicts agree, and what a few trusted ones say about many."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.stats.intervals import Estimate, critical_t
from evalkit.stats.pairs import TIE

MIN_CORRECTED = 20


@dataclass(frozen=True)
class Agreement:
    with_ties: float | None
    without_ties: float | None
    kappa: float | None
    n: int
    n_without_ties: int


def agreement(verdicts: Sequence[tuple[float, float]]) -> Agreement:
    same = [first == second for first, second in verdicts]
    decided = [first == second for first, second in verdicts if TIE not in (first, second)]
    n = len(verdicts)
    if n == 0:
        return Agreement(None, None, None, 0, 0)
    firsts = Counter(first for first, _ in verdicts)
    seconds = Counter(second for _, second in verdicts)
    chance = sum(count * seconds[label] for label, count in firsts.items()) / n**2
    with_ties = sum(same) / n
    without_ties = sum(decided) / len(decided) if decided else None
    kappa = (with_ties - chance) / (1 - chance) if chance < 1 else None
    return Agreement(with_ties, without_ties, kappa, n, len(decided))


def krippendorff_alpha(units: Iterable[Sequence[float]]) -> float | None:
    """Nominal. Each unit holds the votes on one item."""

    def unlike_pairs(counts: Counter[float]) -> int:
        return counts.total() ** 2 - sum(count**2 for count in counts.values())

    rated = [Counter(votes) for votes in units if len(votes) > 1]
    overall = sum(rated, Counter[float]())
    if not unlike_pairs(overall):
        return None
    observed = sum(unlike_pairs(counts) / (counts.total() - 1) for counts in rated)
    return 1 - observed * (overall.total() - 1) / unlike_pairs(overall)


def corrected_mean(judged: Sequence[float], sample: Sequence[tuple[float, float]]) -> Estimate | None:
    """The people's mean outcome, by prediction-powered inference (PPI++).

    `sample` holds the judge's and the people's outcome for a random part of the `judged` items.
    """
    n, total = len(sample), len(judged)
    if n < MIN_CORRECTED:
        return None
    # Add two made-up disagreements, one each way. Without them, a sample that agrees by luck gives too narrow an
    # interval. They count towards the weight and the variance, and not towards the mean.
    judge, people = np.array([*sample, (TIE, 0), (TIE, 1)]).T
    weight = 0.0
    if judge.var():
        weight = float(np.clip(np.cov(judge, people)[0, 1] / judge.var(ddof=1), 0, 1))
    mean = float(people[:n].mean() + weight * (np.mean(judged) - judge[:n].mean()))
    variance = (people - weight * judge).var(ddof=2) * (1 / n - 1 / total) + people.var(ddof=1) / total
    reach = critical_t(n - 2) * math.sqrt(variance)
    mean, low, high = np.clip([mean, mean - reach, mean + reach], 0, 1).tolist()
    return Estimate(mean, low, high, n)
