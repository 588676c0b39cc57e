"""Continuous batching with prefix reuse: a finished sequence's slot is refilled, and its cache is kept."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from itertools import compress, count
from operator import ne

from evalkit.errors import Stopped
from evalkit.models.local.runtime import Chunk, Logits, Runtime

# A shorter prefix is not worth a copy or a wait.
MIN_SHARED = 8
# Rows of logits in one pass, which for a large vocabulary are a megabyte each.
MAX_OUTPUTS = 256

log = logging.getLogger(__name__)


class Sequence(ABC):
    """Tokens to run, of which the logits are needed from position `wanted` on."""

    def __init__(self, tokens: list[int], wanted: int) -> None:
        self.tokens = tokens
        self.wanted = wanted

    @abstractmethod
    def read(self, logits: Logits, rows: range) -> None:
        """Take the logits of the positions from `wanted` on. Appending a token keeps the sequence going."""


def common_prefix(a: list[int], b: list[int]) -> int:
    # A plain loop would be slower, and this runs for every slot each time that a sequence starts.
    differing_positions = compress(count(), map(ne, a, b))
    return next(differing_positions, min(len(a), len(b)))


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        # The tokens in each slot's cache.
        self.held: list[list[int]] = []
        self.active: dict[int, Sequence] = {}
        self.waiting: deque[Sequence] = deque()

    def expect(self, sequences: int) -> None:
        """Slots cost memory, so there are no more than the work can fill."""
        self._resize(min(self.runtime.batch_size, max(sequences, len(self.held))))

    def _resize(self, slots: int) -> None:
        self.runtime.slots = slots
        held: list[list[int]] = [[] for _ in range(slots)]
        for slot, tokens in enumerate(self.held[:slots]):
            kept = self.runtime.rewind(slot, len(tokens))
            held[slot] = tokens[:kept]
        self.held = held

    def step(self, more: Callable[[], bool]) -> Iterator[Sequence]:
        """Run one forward pass, and yield what it finished. `more` adds to `waiting`, or says that it cannot."""
        self._admit(more)
        chunks = self._chunks()
        if not chunks:
            return
        try:
            logits = self.runtime.forward(chunks)
        except MemoryError:
            logits = None
        # Outside the handler, so that the failed pass's tensors are free by now.
        if logits is None:
            self._shrink()
            return
        row = 0
        for chunk in chunks:
            self.held[chunk.slot] += chunk.tokens
            sequence = self.active[chunk.slot]
            if chunk.outputs:
                sequence.read(logits, range(row, row + chunk.outputs))
                sequence.wanted += chunk.outputs
                row += chunk.outputs
            if sequence.wanted == len(sequence.tokens):
                yield self.active.pop(chunk.slot)

    def _admit(self, more: Callable[[], bool]) -> None:
        deferred: list[Sequence] = []
        unread = sum(len(sequence.tokens) - len(self.held[slot]) for slot, sequence in self.active.items())
        while len(self.active) + len(deferred) < self.runtime.slots and unread < self.runtime.step_tokens:
            if self.waiting:
                sequence = self.waiting.popleft()
                slot = self._place(sequence)
                if slot is None:
                    deferred.append(sequence)
                else:
                    unread += len(sequence.tokens) - len(self.held[slot])
            elif not more():
                if not deferred:
                    self._close_gaps()
                break
        self.waiting.extendleft(reversed(deferred))

    def _place(self, sequence: Sequence) -> int | None:
        """Start from the longest prefix that a slot holds. None means that a slot will soon hold a longer one."""
        reusable = sequence.tokens[: sequence.wanted]
        shared = [common_prefix(reusable, held) for held in self.held]
        source = max(range(len(shared)), key=lambda slot: (shared[slot], slot not in self.active))
        length = shared[source]
        for slot, other in self.active.items():
            still_reading = shared[slot] == len(self.held[slot])
            if still_reading and common_prefix(reusable, other.tokens) >= length + MIN_SHARED:
                return None
        if source not in self.active and length >= MIN_SHARED:
            target = source
        else:
            target = next(slot for slot in count() if slot not in self.active)
        if length - shared[target] >= MIN_SHARED:
            kept = self.runtime.copy(source, target, length)
        else:
            kept = self.runtime.rewind(target, shared[target])
        self.held[target] = reusable[:kept]
        self.active[target] = sequence
        return target

    def _close_gaps(self) -> None:
        """Both engines batch only neighbouring slots."""
        for gap in range(len(self.active)):
            if gap not in self.active:
                last = max(self.active)
                # Not for a sequence that is being scored: it is about to finish anyway.
                if len(self.active[last].tokens) - len(self.held[last]) > 1:
                    return
                kept = self.runtime.copy(last, gap, len(self.held[last]))
                self.held[gap] = self.held[last][:kept]
                self.active[gap] = self.active.pop(last)

    def _chunks(self) -> list[Chunk]:
        chunks = []
        tokens_left, outputs_left = self.runtime.step_tokens, MAX_OUTPUTS
        # Shortest first, so that a long prompt never holds up the replies that are being written.
        for slot in sorted(self.active, key=lambda slot: len(self.active[slot].tokens) - len(self.held[slot])):
            sequence, start = self.active[slot], len(self.held[slot])
            end = min(len(sequence.tokens), start + tokens_left, sequence.wanted + outputs_left)
            if end > start:
                chunks.append(Chunk(slot, start, sequence.tokens[start:end], max(0, end - sequence.wanted)))
                tokens_left -= end - start
                outputs_left -= chunks[-1].outputs
        return sorted(chunks, key=lambda chunk: chunk.slot)

    def _shrink(self) -> None:
        runtime = self.runtime
        if runtime.slots == 1 and runtime.step_tokens <= 16:
            raise Stopped("Out of memory even for one sequence. Use a smaller model, a quantization or shorter input.")
        runtime.batch_size = max(1, runtime.slots * 2 // 3)
        self._resize(runtime.batch_size)
        if runtime.slots <= 2:
            runtime.step_tokens = max(16, runtime.step_tokens // 2)
        evicted = [self.active.pop(slot) for slot in sorted(self.active) if slot >= runtime.slots]
        self.waiting.extendleft(reversed(evicted))
        if evicted:
            log.info(f"Short of memory: going on with {runtime.slots} sequences at a time.")
