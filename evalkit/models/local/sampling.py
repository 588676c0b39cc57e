"""The one meaning of the samplers, in llama.cpp's order: repeat penalty, top_k, top_p, min_p, temperature."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalkit.calls import PENALTY_WINDOW, Sampling
from evalkit.models.local.runtime import Floats


def distribution(
    logits: Floats, history: Sequence[int], sampling: Sampling
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The tokens that can come next, in order of id, and their probabilities."""
    if sampling.repeat_penalty != 1:
        logits = logits.copy()
        seen = list(set(history[-PENALTY_WINDOW:]))
        logits[seen] *= np.where(logits[seen] > 0, 1 / sampling.repeat_penalty, sampling.repeat_penalty)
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
    tokens, probabilities = distribution(logits, history, sampling)
    chosen = int(np.searchsorted(np.cumsum(probabilities), uniform, side="right"))
    # Rounding can leave the probabilities' sum just short of 1.
    return int(tokens[min(chosen, len(tokens) - 1)])
