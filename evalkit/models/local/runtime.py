"""What a local engine provides: a vocabulary, and forward passes over numbered cache slots."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit.models.local.vocabulary import Vocabulary

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Chunk:
    slot: int
    start: int
    tokens: list[int]
    # For how many of the last tokens logits are needed.
    outputs: int
    # Whether its whole sequence is longer than the runtime's `short_length`.
    long: bool = False


class Logits:
    """A row for each output of a forward pass. An accelerator's subclass reduces them where they are."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @cached_property
    def best(self) -> list[int]:
        best: list[int] = self.values.argmax(-1).tolist()
        return best

    @cached_property
    def peaks(self) -> list[float]:
        """Each row's largest logit, which is NaN if any is."""
        peaks: list[float] = self.values[list(range(len(self.best))), self.best].tolist()
        return peaks

    def row(self, index: int) -> Floats:
        row: Floats = self.values[index]
        return row

    def log_probs(self, rows: list[int], tokens: list[int]) -> list[float]:
        totals = {index: log_total(self.row(index)) for index in set(rows)}
        return [float(self.values[index, token]) - totals[index] for index, token in zip(rows, tokens, strict=True)]


def log_total(logits: Floats) -> float:
    top = logits.max()
    return float(top) + float(np.log(np.exp(logits - top).sum()))


class CacheFull(MemoryError):
    """The slots' caches do not fit, as opposed to the working memory of one pass."""


class Runtime(ABC):
    """Raises MemoryError when a pass does not fit. `rewind` then says what the slots still hold."""

    vocabulary: Vocabulary
    context: int
    # The most sequences in a pass, and how many of them the present work needs.
    batch_size: int
    slots: int
    step_tokens: int
    # Recurrent layers cannot go back, except to where `bookmark` was called.
    recurrent = False
    # Its sequences start together and are read whole, and nothing is kept from one batch to the next.
    static = False
    # Phi's long RoPE gives every position another meaning once a sequence has more tokens than this.
    short_length: float = math.inf

    @abstractmethod
    def forward(self, chunks: list[Chunk]) -> Logits:
        """Append each chunk to its slot. The chunks come in slot order."""

    def reachable(self, slot: int, length: int) -> int:
        """How many of a slot's first `length` tokens `rewind` and `copy` can keep."""
        return length

    @abstractmethod
    def rewind(self, slot: int, length: int) -> int:
        """Keep a slot's first tokens, and say how many it could keep."""

    @abstractmethod
    def copy(self, source: int, target: int, length: int) -> int:
        """Give `target` the first tokens of `source`, and say how many it got."""

    def bookmark(self, slot: int) -> None:  # noqa: B027
        """Keep the means to come back to the slot's present length."""

    def close(self) -> None:  # noqa: B027
        """Free what the garbage collector cannot."""
