"""Keys and values for every slot."""

import math
from collections import defaultdict
from dataclasses import dataclass

import torch

from evalkit.models.local.machine import release_freed_memory
from evalkit.models.local.runtime import CacheFull


@dataclass
class Cells:
    """One layer's keys, or its values, as (slot, head, position, dimension)."""

    tensor: torch.Tensor
    # A sliding layer keeps only so many positions, as a ring.
    ring: int | None

    def length(self, positions: int) -> int:
        return min(positions, self.ring or positions)


class KvCache:
    """Grown as it is needed. Each ring holds its window and a margin, which is how far a slot can go back."""

    def __init__(self, margin: int) -> None:
        self.margin = margin
        self.layers: list[Cells] = []
        self.rows = self.length = 0
        # By slot, how far it has been written. A ring has lost what is a whole turn before that.
        self.written: dict[int, int] = defaultdict(int)

    def add_layer(self, like: torch.Tensor, window: int | None) -> None:
        cells = Cells(like, window and window + self.margin)
        cells.tensor = like.new_zeros(self.rows, like.shape[1], cells.length(self.length), like.shape[3])
        self.layers.append(cells)

    @torch.inference_mode()
    def reserve(self, rows: int, length: int, max_rows: int, budget: int) -> None:
        """`budget` is for what lies in main memory."""
        # Running out of memory can leave the tensors half way through growing.
        even = all(cells.tensor.shape[::2] == (self.rows, cells.length(self.length)) for cells in self.layers)
        if even and rows <= self.rows <= max_rows and length <= self.length:
            return
        # Grow by more than is needed, so that the cache is seldom copied.
        if rows > self.rows:
            rows = max(rows, self.rows * 5 // 4)
        rows = min(max_rows, max(rows, self.rows))
        if length > self.length:
            length = math.ceil(max(length, self.length * 9 // 8) / 32) * 32
        length = max(length, self.length)
        in_main_memory = [cells for cells in self.layers if cells.tensor.is_cpu]
        if rows > 1 and rows * sum(c.tensor[0, :, 0].nbytes * c.length(length) for c in in_main_memory) > budget:
            raise CacheFull
        for cells in self.layers:
            old = cells.tensor
            new = old.new_zeros(rows, old.shape[1], cells.length(length), old.shape[3])
            new[: len(old), :, : old.shape[2]] = old[:rows, :, :length]
            cells.tensor = new
        release_freed_memory()
        self.rows, self.length = rows, length

    def _has_wrapped(self, slot: int) -> bool:
        return any(cells.ring and self.written[slot] > cells.ring for cells in self.layers)

    def reaches(self, slot: int, length: int) -> bool:
        return self.written[slot] - length <= self.margin or not self._has_wrapped(slot)

    @torch.inference_mode()
    def copy(self, source: int, target: int, length: int) -> None:
        """With `target` as its own source, this only forgets what comes after `length`."""
        written = self.written[source] if length and self._has_wrapped(source) else length
        if source != target:
            for cells in self.layers:
                end = written if cells.ring else length
                cells.tensor[target, :, :end] = cells.tensor[source, :, :end]
        self.written[target] = written
