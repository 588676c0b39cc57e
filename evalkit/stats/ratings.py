"""Bradley-Terry ratings."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from evalkit.stats.distributions import logistic, softmax
from evalkit.stats.intervals import Estimate, critical_t


class Game(NamedTuple):
    # Games on one prompt are not independent.
    unit: Hashable
    a: str
    b: str
    outcome: float


def bradley_terry(games: Sequence[Game]) -> dict[str, Estimate]:
    """Strengths that sum to 1, with a tie as half a win. One arm beats another with the odds of their strengths.

    There are none if some arms never met the rest, even through others.
    """
    names = sorted({name for game in games for name in (game.a, game.b)})
    index = {name: number for number, name in enumerate(names)}
    units: dict[Hashable, int] = {}
    for game in games:
        units.setdefault(game.unit, len(units))
    unit, a, b = np.array([(units[game.unit], index[game.a], index[game.b]) for game in games]).T
    outcome = np.array([game.outcome for game in games])
    wins = np.zeros((len(names), len(names)))
    np.add.at(wins, (a, b), outcome)
    np.add.at(wins, (b, a), 1 - outcome)
    if not _all_linked(wins + wins.T > 0):
        return {}
    if not _all_linked(wins > 0):
        # An arm that never loses has no finite strength, so each arm gets one tie, spread over the others.
        wins += (1 - np.eye(len(names))) / (2 * (len(names) - 1))
    logs, covariance = _fit(wins)

    surprise = outcome - logistic(logs[a] - logs[b])
    by_unit = np.zeros((len(units), len(names)))
    np.add.at(by_unit, (unit, a), surprise)
    np.add.at(by_unit, (unit, b), -surprise)
    clustered = covariance @ (by_unit.T @ by_unit) @ covariance * len(units) / max(1, len(units) - 1)

    strengths = softmax(logs)
    ratings = {}
    for number, name in enumerate(names):
        this_arm = np.eye(len(names))[number]
        gradient = (this_arm - strengths) / (1 - strengths[number])
        variance = max(gradient @ clustered @ gradient, gradient @ covariance @ gradient)
        n = len(np.unique(unit[(a == number) | (b == number)]))
        reach = critical_t(max(1, n - 1)) * np.sqrt(variance)
        log_odds = np.log(strengths[number] / (1 - strengths[number]))
        low, high = logistic(log_odds + np.array([-reach, reach])).tolist()
        ratings[name] = Estimate(float(strengths[number]), low, high, n)
    return ratings


def _all_linked(beats: np.ndarray) -> bool:
    """Whether a chain of wins leads from every arm to every other."""
    reach = (beats | np.eye(len(beats), dtype=bool)).astype(float)
    for _ in range(len(beats).bit_length()):
        reach = np.minimum(reach @ reach, 1)
    return bool(reach.all())


def _fit(wins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log-strengths and their covariance, by Newton's method."""
    played, logs = wins + wins.T, np.zeros(len(wins))
    for _ in range(200):
        expected = logistic(logs[:, None] - logs)
        weights = played * expected * (1 - expected)
        # Adding one number to every log-strength changes nothing, so the information matrix has no inverse.
        # Adding 1/n before inverting, and taking it off after, gives the pseudo-inverse.
        covariance = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / len(wins)) - 1 / len(wins)
        step = covariance @ (wins - played * expected).sum(1)
        logs += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-10:
            break
    return logs, covariance
