"""Attention for a packed row, through the interfaces with which transformers lets us replace it."""

import sys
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
    capped = options.get("softcap") is not None and module.config._attn_implementation == PACKED["eager"]
    needs_eager = capped or options.get("s_aux") is not None
    heads, kv_heads, dtype = query.shape[1], key.shape[1], query.dtype if needs_eager else working_dtype(query)
    by_token = query[0].transpose(0, 1).to(dtype)
    outputs = []
    for group in step.groups:
        rows, width = group.places.shape
        queries = by_token[group.places.to(query.device)].transpose(1, 2)
        held = [cells.tensor[group.slots, :, : group.keys].to(dtype) for cells in (keys, values)]
        if needs_eager:
            # Soft caps and attention sinks are left to the model's own code.
            eager = sys.modules[type(module).__module__].eager_attention_forward
            mask = group.mask(window, keys.ring, 1, queries)
            flat = eager(module, queries, *held, mask, scaling=scaling, **options)[0].flatten(0, 1)
        else:
            # The heads that share a key become more queries of one head, so that keys are never repeated.
            mask = group.mask(window, keys.ring, heads // kv_heads, queries)
            folded = queries.reshape(rows, kv_heads, -1, query.shape[3])
            attended = scaled_dot_product_attention(folded, held[0], held[1], attn_mask=mask, scale=scaling)
            flat = attended.reshape(rows, heads, width, -1).transpose(1, 2).flatten(0, 1)
        outputs.append(flat if group.real is None else flat[group.real.to(query.device)])
    packed = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    return packed.unsqueeze(0).to(query.dtype), None


for _name in PACKED.values():
    transformers.AttentionInterface.register(_name, _packed_attention)
    transformers.AttentionMaskInterface.register(_name, _mask)
