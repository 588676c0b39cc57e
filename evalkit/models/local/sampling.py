"""The one meaning of the samplers, in llama.cpp's order: repeat penalty, top_k, top_p, min_p, temperature."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalkit.calls import PENALTY_WINDOW, Sampling
from evalkit.models.local.runtime import Floats

_BLOCK = 256


def _penalised(logits: Floats, history: Sequence[int], sampling: Sampling) -> Floats:
    if sampling.repeat_penalty == 1:
        return logits
    logits, seen = logits.copy(), list(set(history[-PENALTY_WINDOW:]))
    logits[seen] *= np.where(logits[seen] > 0, 1 / sampling.repeat_penalty, sampling.repeat_penalty)
    return logits


def distribution(
    logits: Floats, history: Sequence[int], sampling: Sampling
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The tokens that can come next, in order of id, and their probabilities."""
    logits = _penalised(logits, history, sampling)
    if sampling.temperature == 0:
        return np.array([logits.argmax()]), np.ones(1)
    relative = logits - logits.max()
    if 0 < sampling.top_k < len(relative):
        least_kept = np.partition(relative, -sampling.top_k)[-sampling.top_k]
        relative[relative < least_kept] = -np.inf
    # min_p and top_p both keep the likeliest tokens, so their order does not matter. min_p first leaves less to sort.
    tokens = np.flatnonzero(relative >= np.log(max(sampling.min_p, 1e-300)))
    if sampling.top_p < 1:
        total = np.exp(relative).sum()
        # Tokens below this floor cannot together fill what top_p leaves out.
        tokens = tokens[relative[tokens] >= np.log((1 - sampling.top_p) * total / len(relative))]
        ranked = tokens[np.argsort(-relative[tokens], kind="stable")]
        kept = np.searchsorted(np.cumsum(np.exp(relative[ranked])), sampling.top_p * total) + 1
        tokens = np.sort(ranked[:kept])
    weights = np.exp(relative[tokens].astype(np.float64) / sampling.temperature)
    return tokens, weights / weights.sum()


def draw(logits: Floats, history: Sequence[int], sampling: Sampling, uniform: float) -> int:
    """The token at that point of the distribution, in order of id."""
    if sampling.temperature > 0 and (sampling.top_k, sampling.top_p, sampling.min_p) == (0, 1, 0):
        return _draw_from_all(_penalised(logits, history, sampling), sampling.temperature, uniform)
    tokens, probabilities = distribution(logits, history, sampling)
    return int(tokens[_find(np.cumsum(probabilities), uniform)])


def _draw_from_all(logits: Floats, temperature: float, uniform: float) -> int:
    """A running sum over the whole vocabulary is slow, so find the block first, and then the token within it."""
    weights = logits - logits.max()
    # Any lower, and its inverse would not fit in 32 bits.
    weights *= np.float32(1 / max(temperature, 1e-30))
    np.exp(weights, out=weights)
    running = np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)).cumsum(dtype=np.float64)
    point = uniform * running[-1]
    block = _find(running, point)
    within = weights[block * _BLOCK : (block + 1) * _BLOCK].cumsum(dtype=np.float64)
    return block * _BLOCK + _find(within, point - (running[block - 1] if block else 0))


def _find(running: NDArray[np.float64], point: float) -> int:
    # Rounding can leave the sum just short of the point.
    return min(int(np.searchsorted(running, point, side="right")), int(running.argmax()))
