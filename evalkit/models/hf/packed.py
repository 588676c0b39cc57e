"""Running many sequences in one packed row, each with a cache that outlasts it."""

from contextlib import suppress
from typing import Any

import torch

from evalkit.models.hf.kv_cache import KvCache
from evalkit.models.hf.recurrent import RecurrentStates, States
from evalkit.models.hf.step import RUNNING, Step
from evalkit.models.hf.torch_runtime import TorchRuntime
from evalkit.models.local.bookmarks import Bookmarks
from evalkit.models.local.machine import cache_budget
from evalkit.models.local.runtime import CacheFull, Chunk, Logits
from evalkit.models.local.vocabulary import Vocabulary

# How far a sliding layer can go back, at least.
MARGIN = 1024
# A slot's present state, and about as many bookmarks as it does not share with others.
_STATES_PER_SLOT = 3


class PackedRuntime(TorchRuntime):
    def __init__(self, model: Any, vocabulary: Vocabulary, context: int | None, slots: int, mixers: list[Any]) -> None:
        super().__init__(model, vocabulary, context, slots)
        self.recurrent = bool(mixers)
        self.cache = KvCache(max(MARGIN, self.step_tokens))
        self.states = RecurrentStates(mixers)
        self.bookmarks: Bookmarks[States] = Bookmarks()
        self._budget = cache_budget()

    def forward(self, chunks: list[Chunk]) -> Logits:
        ends = {chunk.slot: chunk.start + len(chunk.tokens) for chunk in chunks}
        self._reserve(chunks[-1].slot + 1, max(ends.values()))
        wanted: list[tuple[int, int]] = []
        tokens: list[int] = []
        for chunk in chunks:
            tokens += chunk.tokens
            wanted += [(0, place) for place in range(len(tokens) - chunk.outputs, len(tokens))]
            self.cache.written[chunk.slot] = max(self.cache.written[chunk.slot], ends[chunk.slot])
            self.bookmarks.lengths.pop(chunk.slot, None)
        with self.running():
            step = Step(chunks, self.cache, self.device)
            inputs = {"input_ids": self.tensor([tokens]), "use_cache": False}
            if "logits_to_keep" in self._accepted:
                # Anything but a number keeps Gemma 4 from cutting its masks to the last positions.
                inputs["logits_to_keep"] = slice(None)
            token = RUNNING.set(step)
            try:
                logits, _ = self.call_model(wanted, step.positions[None], **inputs)
            finally:
                RUNNING.reset(token)
        self.bookmarks.lengths |= ends
        return logits

    def _reserve(self, rows: int, length: int) -> None:
        for_states = max(rows, min(self.slots, self.cache.rows)) * _STATES_PER_SLOT * self.states.bytes_per_slot()
        with self.running(CacheFull):
            self.cache.reserve(rows, length, self.slots, self._budget - for_states)
            self.states.reserve(self.cache.rows)

    def reachable(self, slot: int, length: int) -> int:
        if self.recurrent:
            length = self.bookmarks.reachable(slot, length)
        return length if self.cache.reaches(slot, length) else 0

    def rewind(self, slot: int, length: int) -> int:
        return self.copy(slot, slot, length)

    @torch.inference_mode()
    def copy(self, source: int, target: int, length: int) -> int:
        length = self.reachable(source, length)
        if source != target:
            try:
                self._reserve(target + 1, length)
            except MemoryError:
                return self.rewind(target, 0)
        self.cache.copy(source, target, length)
        saved = self.bookmarks.move(source, target, length)
        if length and (saved or source != target):
            self.states.restore(target, saved or self.states.of(source))
        return length

    def bookmark(self, slot: int) -> None:
        # Without the memory for one, its prefix is only read again.
        with suppress(MemoryError), self.running():
            self.bookmarks.add(slot, {name: state.clone() for name, state in self.states.of(slot).items()})
