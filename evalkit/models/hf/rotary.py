"""Phi's long RoPE in a packed row. By itself it would rotate every sequence as the longest one needs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from evalkit.models.hf.step import RUNNING


def rope_type(model: Any) -> str:
    parameters = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    return str(parameters.get("rope_type", ""))


def short_length(model: Any) -> float:
    if rope_type(model) != "longrope":
        return math.inf
    return int(model.config.get_text_config().rope_parameters["original_max_position_embeddings"])


def rotate_each_sequence_by_its_length(model: Any) -> None:
    for module in model.modules():
        if type(module).__name__.endswith("RotaryEmbedding"):
            module.forward = partial(_rotations, module.forward, int(short_length(model)))


def _rotations(forward: Callable[..., Any], limit: int, states: torch.Tensor, position_ids: torch.Tensor) -> Any:
    """The cosines and sines. The model chooses by the largest position that it is given."""
    if (step := RUNNING.get()) is None:
        return forward(states, position_ids)
    short = forward(states, position_ids.clamp(max=limit - 1))
    if not any(chunk.long for chunk in step.chunks):
        return short
    long = forward(states, torch.nn.functional.pad(position_ids, (0, 1), value=limit))
    is_long = torch.tensor([[chunk.long] for chunk in step.chunks for _ in chunk.tokens], device=short[0].device)
    return tuple(torch.where(is_long, ones[:, :-1], others) for ones, others in zip(long, short, strict=True))
