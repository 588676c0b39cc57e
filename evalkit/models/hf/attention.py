"""Attention for a packed row, through the interfaces with which transformers lets us replace it."""

from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention

from evalkit.models.hf.products import working_dtype
from evalkit.models.hf.step import RUNNING

# transformers' sdpa ignores a soft cap and its eager attention applies one, so a model keeps the kind that it had.
PACKED = {"sdpa": "evalkit_packed", "eager": "evalkit_packed_eager"}


class Unsupported(Exception):
    """The model does something that a packed row cannot."""


@dataclass(frozen=True)
class _Window:
    """Stands in for a sliding layer's mask. Some models tell their window only to the mask."""

    size: int


def _mask(local_size: int | None = None, **_: Any) -> _Window | None:
    return _Window(local_size) if local_size else None


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    step = RUNNING.get()
    if step is None or not isinstance(attention_mask, _Window | None) or options.get("position_bias") is not None:
        raise Unsupported
    window = attention_mask.size if attention_mask else None
    keys, values = step.store(key, window), step.store(value, window)
    cap = options.get("softcap") if module.config._attn_implementation == PACKED["eager"] else None
    sinks = options.get("s_aux")
    heads, kv_heads, dtype = query.shape[1], key.shape[1], working_dtype(query)
    by_token = query[0].transpose(0, 1).to(dtype)
    outputs = []
    for group in step.groups:
        rows, width = group.places.shape
        # The heads that share a key become more queries of one head, so that keys are never repeated.
        queries = by_token[group.places.to(query.device)].transpose(1, 2).reshape(rows, kv_heads, -1, query.shape[3])
        held_keys, held_values = (cells.tensor[group.slots, :, : group.keys].to(dtype) for cells in (keys, values))
        mask = group.mask(window, keys.ring, heads // kv_heads, queries)
        if cap is None and sinks is None:
            attended = scaled_dot_product_attention(queries, held_keys, held_values, attn_mask=mask, scale=scaling)
        else:
            scores = queries @ held_keys.transpose(2, 3) * (scaling or query.shape[3] ** -0.5)
            attended = _weights(scores, mask, cap, sinks, width).to(dtype) @ held_values
        flat = attended.reshape(rows, heads, width, -1).transpose(1, 2).flatten(0, 1)
        outputs.append(flat if group.real is None else flat[group.real.to(query.device)])
    packed = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    return packed.unsqueeze(0).to(query.dtype), None


def _weights(
    scores: torch.Tensor, mask: torch.Tensor, cap: float | None, sinks: torch.Tensor | None, width: int
) -> torch.Tensor:
    """With what torch's attention lacks: Gemma 2's soft cap, and gpt-oss's sinks, which only take weight."""
    if cap is not None:
        scores = torch.tanh(scores / cap) * cap
    scores = (scores + mask).float()
    if sinks is None:
        return scores.softmax(-1)
    by_query = sinks.float().repeat_interleave(width).reshape(1, scores.shape[1], -1, 1)
    return torch.cat([scores, by_query.expand(len(scores), -1, -1, -1)], dim=-1).softmax(-1)[..., :-1]


for _name in PACKED.values():
    transformers.AttentionInterface.register(_name, _packed_attention)
    transformers.AttentionMaskInterface.register(_name, _mask)
