"""Attention for many sequences packed into one row, over a KV cache with a row for each slot.

The model sees one long row with no padding, so its linear layers do no wasted work. Only attention, which
transformers lets us replace, knows where each sequence begins.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from evalkit.models.local.machine import cache_budget, release_freed_memory
from evalkit.models.local.runtime import Chunk

NAME = "evalkit_packed"
# How many masked query-key pairs cost as much as one more call.
_CALL_COST = {"cpu": 400}
_ACCELERATOR_CALL_COST = 200_000


class Unsupported(Exception):
    """The model's attention does something that this one does not."""


class KvCache:
    """Keys and values as (slot, head, position, dimension), grown as they are needed."""

    def __init__(self) -> None:
        self.tensors: list[torch.Tensor] = []
        self.rows = self.length = 0
        self.windows: set[int | None] = set()

    @torch.inference_mode()
    def reserve(self, rows: int, length: int, max_rows: int) -> None:
        # Running out of memory can leave the tensors half way through growing.
        even = all(tensor.shape[0] == self.rows and tensor.shape[2] == self.length for tensor in self.tensors)
        if even and rows <= self.rows <= max_rows and length <= self.length:
            return
        # Grow by more than is needed, so that the cache is seldom copied.
        if rows > self.rows:
            rows = max(rows, self.rows * 5 // 4)
        rows = min(max_rows, max(rows, self.rows))
        if length > self.length:
            length = math.ceil(max(length, self.length * 9 // 8) / 64) * 64
        length = max(length, self.length)
        cell = sum(t.shape[1] * t.shape[3] * t.element_size() for t in self.tensors if t.device.type == "cpu")
        if rows > 1 and rows * length * cell > cache_budget():
            raise MemoryError
        for index, old in enumerate(self.tensors):
            new = old.new_zeros(rows, old.shape[1], length, old.shape[3])
            new[: len(old), :, : old.shape[2]] = old[:rows, :, :length]
            self.tensors[index] = new
        release_freed_memory()
        self.rows, self.length = rows, length

    @torch.inference_mode()
    def copy(self, source: int, target: int, length: int) -> None:
        for tensor in self.tensors:
            tensor[target, :, :length] = tensor[source, :, :length]


@dataclass
class _Group:
    """Neighbouring slots that attend in one call, each padded to the same number of queries."""

    slots: slice
    keys: int
    # For each slot, its queries' places in the packed row and their positions in the sequence.
    places: torch.Tensor
    positions: torch.Tensor
    # The queries that are not padding, or None if all are real.
    real: torch.Tensor | None
    masks: dict[Any, torch.Tensor] = field(default_factory=dict)

    def mask(self, window: int | None, repeats: int, like: torch.Tensor) -> torch.Tensor:
        name = (window, repeats, like.device)
        if name not in self.masks:
            back = self.positions.to(like.device)[:, :, None] - torch.arange(self.keys, device=like.device)
            hidden = back < 0
            if window:
                hidden |= back >= window
            additive = torch.zeros(hidden.shape, dtype=like.dtype, device=like.device).masked_fill_(hidden, -torch.inf)
            self.masks[name] = additive.repeat(1, repeats, 1)[:, None]
        return self.masks[name]


class Step:
    """One forward pass: where each token belongs, and which slots attend together."""

    def __init__(self, chunks: list[Chunk], cache: KvCache, device: torch.device) -> None:
        self.cache = cache
        self.device = device
        self.slots = self._tensor([chunk.slot for chunk in chunks for _ in chunk.tokens])
        self.positions = self._tensor([chunk.start + i for chunk in chunks for i in range(len(chunk.tokens))])
        self.groups: list[_Group] = []
        place = 0
        for members in _grouped(chunks, _CALL_COST.get(device.type, _ACCELERATOR_CALL_COST)):
            self.groups.append(self._group(members, place))
            place += sum(len(chunk.tokens) for chunk in members)
        # Layers that share keys and values pass the same tensors again.
        self._stored: list[tuple[torch.Tensor, torch.Tensor]] = []

    def _tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self.device)

    def _group(self, members: list[Chunk], place: int) -> _Group:
        width = max(len(chunk.tokens) for chunk in members)
        places: list[list[int]] = []
        real: list[int] = []
        for row, chunk in enumerate(members):
            places.append([place + min(i, len(chunk.tokens) - 1) for i in range(width)])
            real += range(row * width, row * width + len(chunk.tokens))
            place += len(chunk.tokens)
        index = self._tensor(places)
        return _Group(
            slice(members[0].slot, members[-1].slot + 1),
            max(chunk.start + len(chunk.tokens) for chunk in members),
            index,
            self.positions[index],
            self._tensor(real) if len(real) < index.numel() else None,
        )

    def store(self, states: torch.Tensor) -> torch.Tensor:
        """Add this pass's keys or values to their cache, and give that cache."""
        for seen, tensor in self._stored:
            if seen is states:
                return tensor
        cache = self.cache
        if len(self._stored) == len(cache.tensors):
            cache.tensors.append(states.new_zeros(cache.rows, states.shape[1], cache.length, states.shape[3]))
        tensor = cache.tensors[len(self._stored)]
        tensor[self.slots.to(states.device), :, self.positions.to(states.device)] = states[0].transpose(0, 1)
        self._stored.append((states, tensor))
        return tensor


def _grouped(chunks: list[Chunk], call_cost: int) -> list[list[Chunk]]:
    groups: list[list[Chunk]] = []
    queries = keys = 0
    for chunk in chunks:
        chunk_queries, chunk_keys = len(chunk.tokens), chunk.start + len(chunk.tokens)
        if groups and groups[-1][-1].slot + 1 == chunk.slot:
            size = len(groups[-1])
            together = (size + 1) * max(queries, chunk_queries) * max(keys, chunk_keys)
            apart = size * queries * keys + chunk_queries * chunk_keys + call_cost
            if together <= apart:
                groups[-1].append(chunk)
                queries, keys = max(queries, chunk_queries), max(keys, chunk_keys)
                continue
        groups.append([chunk])
        queries, keys = chunk_queries, chunk_keys
    return groups


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    sliding_window: int | None = None,
    evalkit_step: Step | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    extras = (attention_mask, options.get("softcap"), options.get("s_aux"), options.get("position_bias"))
    step = evalkit_step
    if step is None or any(extra is not None for extra in extras):
        raise Unsupported
    step.cache.windows.add(sliding_window)
    keys, values = step.store(key), step.store(value)
    heads, kv_heads = query.shape[1], key.shape[1]
    by_token = query[0].transpose(0, 1)
    outputs = []
    for group in step.groups:
        rows, width = group.places.shape
        # The heads that share a key become more queries of one head, so that keys are never repeated.
        queries = by_token[group.places.to(query.device)].transpose(1, 2).reshape(rows, kv_heads, -1, query.shape[3])
        attended = scaled_dot_product_attention(
            queries,
            keys[group.slots, :, : group.keys],
            values[group.slots, :, : group.keys],
            attn_mask=group.mask(sliding_window, heads // kv_heads, query),
            scale=scaling,
        )
        flat = attended.reshape(rows, heads, width, -1).transpose(1, 2).flatten(0, 1)
        outputs.append(flat if group.real is None else flat[group.real.to(query.device)])
    packed = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    return packed.unsqueeze(0), None
