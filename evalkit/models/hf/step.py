"""One forward pass over many sequences, packed into one row.

The model sees one long row with no padding, so its linear layers do no wasted work. Only the layers that mix positions
know where each sequence begins, and they learn it from the step that is running.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch

from evalkit.models.hf.kv_cache import Cells, KvCache
from evalkit.models.local.runtime import Chunk

# How many masked query-key pairs cost as much as one more call.
_CALL_COST = {"cpu": 400}
_ACCELERATOR_CALL_COST = 200_000

RUNNING: ContextVar[Step | None] = ContextVar("step", default=None)


@dataclass
class Group:
    """Neighbouring slots that attend in one call, each padded to the same number of queries."""

    slots: slice
    keys: int
    # For each slot, its queries' places in the packed row and their positions in the sequence.
    places: torch.Tensor
    positions: torch.Tensor
    # The queries that are not padding, or None if all are real.
    real: torch.Tensor | None
    masks: dict[Any, torch.Tensor] = field(default_factory=dict)

    def mask(self, window: int | None, ring: int | None, repeats: int, like: torch.Tensor) -> torch.Tensor:
        name = (window, repeats, like.device)
        if name not in self.masks:
            positions = self.positions.to(like.device)[:, :, None]
            held = torch.arange(min(self.keys, ring or self.keys), device=like.device)
            if ring and self.keys > ring:
                # Each cell holds the latest position that falls on it.
                held = held + ring * ((positions[:, -1:] - held) // ring).clamp(min=0)
            back = positions - held
            hidden = (back < 0) | (back >= window) if window else back < 0
            additive = torch.zeros(hidden.shape, dtype=like.dtype, device=like.device).masked_fill_(hidden, -torch.inf)
            self.masks[name] = additive.repeat(1, repeats, 1)[:, None]
        return self.masks[name]


class Step:
    def __init__(self, chunks: list[Chunk], cache: KvCache, device: torch.device) -> None:
        self.chunks = chunks
        self.cache = cache
        self.device = device
        self.slots = self._tensor([chunk.slot for chunk in chunks for _ in chunk.tokens])
        self.positions = self._tensor([chunk.start + i for chunk in chunks for i in range(len(chunk.tokens))])
        self.groups: list[Group] = []
        place = 0
        for members in _grouped(chunks, _CALL_COST.get(device.type, _ACCELERATOR_CALL_COST)):
            self.groups.append(self._group(members, place))
            place += sum(len(chunk.tokens) for chunk in members)
        # Layers that share keys and values pass the same tensors again.
        self._stored: list[tuple[torch.Tensor, Cells]] = []

    def _tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self.device)

    def _group(self, members: list[Chunk], place: int) -> Group:
        width = max(len(chunk.tokens) for chunk in members)
        places: list[list[int]] = []
        real: list[int] = []
        for row, chunk in enumerate(members):
            places.append([place + min(i, len(chunk.tokens) - 1) for i in range(width)])
            real += range(row * width, row * width + len(chunk.tokens))
            place += len(chunk.tokens)
        index = self._tensor(places)
        return Group(
            slice(members[0].slot, members[-1].slot + 1),
            max(chunk.start + len(chunk.tokens) for chunk in members),
            index,
            self.positions[index],
            self._tensor(real) if len(real) < index.numel() else None,
        )

    def store(self, states: torch.Tensor, window: int | None) -> Cells:
        """Add this pass's keys or values to their cache, and give that cache."""
        for seen, cells in self._stored:
            if seen is states:
                return cells
        if len(self._stored) == len(self.cache.layers):
            self.cache.add_layer(states, window)
        cells = self.cache.layers[len(self._stored)]
        places = self.positions % cells.ring if cells.ring else self.positions
        cells.tensor[self.slots.to(states.device), :, places.to(states.device)] = states[0].transpose(0, 1)
        self._stored.append((states, cells))
        return cells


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
