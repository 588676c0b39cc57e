"""One step of a gated delta net (Qwen3.5) on a CPU, in place.

transformers' own makes five copies of the state for each token, which took half of all the time.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from evalkit.models.hf.step import RUNNING

_NAME = "torch_recurrent_gated_delta_rule"


def step_in_place(mixer: Any) -> None:
    """The layer looks this function up in its module. Outside a packed pass, the original still runs."""
    module = sys.modules[type(mixer).__module__]
    if (original := getattr(module, _NAME, None)) and not isinstance(original, partial):
        setattr(module, _NAME, partial(_step, original))


def _step(
    original: Callable[..., Any], query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **given: Any
) -> Any:
    state = given.get("initial_state")
    usual = RUNNING.get() is not None and query.shape[1] == 1 and given.get("use_qk_l2norm_in_kernel")
    if not (usual and state is not None and state.is_cpu and state.dtype == torch.float32):
        return original(query, key, value, **given)
    # As (row, head, key or query, dimension). Several heads of values can share a key.
    both = torch.stack([key[:, 0], query[:, 0]], dim=2).float()
    both = both * torch.rsqrt(both.square().sum(-1, keepdim=True) + 1e-6)
    both = both.repeat_interleave(value.shape[2] // key.shape[2], dim=1)
    keys, queries = both[:, :, 0], both[:, :, 1]
    decay, beta = given["g"][:, 0, :, None].float().exp(), given["beta"][:, 0, :, None].float()
    # What the state holds for the key and for the query, in one reading of it.
    recalled = both @ state
    change = (value[:, 0].float() - decay * recalled[:, :, 0]) * beta
    output = decay * recalled[:, :, 1] + (queries * keys).sum(-1, keepdim=True) * change
    state.mul_(decay[..., None]).addcmul_(keys[..., None], change[:, :, None])
    return (output[:, None] / query.shape[-1] ** 0.5).to(query.dtype), state
