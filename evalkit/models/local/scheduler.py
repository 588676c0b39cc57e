"""Continuous batching with prefix reuse: a finished sequence's slot is refilled, and its cache is kept."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count

from evalkit.models.local.headroom import Headroom
from evalkit.models.local.runtime import Chunk, Logits, Runtime
from evalkit.text import common_prefix

# A shorter prefix is not worth a copy or a wait.
MIN_SHARED = 8
# Rows of logits in one pass, which for a large vocabulary are a megabyte each.
MAX_OUTPUTS = 256


class Sequence(ABC):
    """Tokens to run, of which the logits are needed from position `wanted` on."""

    def __init__(self, tokens: list[int], wanted: int) -> None:
        self.tokens = tokens
        self.wanted = wanted
        # The lengths from which other sequences will want to go on.
        self.marks: set[int] = set()

    @abstractmethod
    def read(self, logits: Logits, rows: range) -> None:
        """Take the logits of the positions from `wanted` on. Appending a token keeps the sequence going."""


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.headroom = Headroom(runtime)
        # The tokens in each slot's cache, and the slots that read theirs as part of a long sequence.
        self.held: list[list[int]] = []
        self.long: set[int] = set()
        self.active: dict[int, Sequence] = {}
        self.waiting: deque[Sequence] = deque()
        self._expected = 0

    def expect(self, sequences: int) -> None:
        """Slots cost memory, so there are no more than the work can fill."""
        self._expected = max(sequences, len(self.held))
        self._resize()

    def _slots(self) -> int:
        return min(self.headroom.slots, self._expected)

    def _resize(self) -> None:
        slots = self.runtime.slots = self._slots()
        held: list[list[int]] = [[] for _ in range(slots)]
        for slot in range(slots):
            tokens = self.held[slot] if slot < len(self.held) else []
            held[slot] = tokens[: self.runtime.rewind(slot, len(tokens))]
        self.held = held
        evicted = [self.active.pop(slot) for slot in sorted(self.active) if slot >= slots]
        self.waiting.extendleft(reversed(evicted))

    def step(self, more: Callable[[], bool]) -> Iterator[Sequence]:
        """Run one forward pass, and yield what it finished. `more` adds to `waiting`, or says that it cannot."""
        if not (self.runtime.static and self.active):
            if self._slots() != len(self.held):
                self._resize()
            self._admit(more)
        chunks = self._chunks()
        if not chunks:
            return
        logits = failure = None
        try:
            logits = self.runtime.forward(chunks)
        except MemoryError as error:
            failure = type(error)
        # Outside the handler, so that the failed pass's tensors are free by now.
        if failure:
            self.headroom.shrink(failure, chunks)
            self._resize()
        elif logits:
            self.headroom.note_success()
            yield from self._hand_out(chunks, logits)

    def _hand_out(self, chunks: list[Chunk], logits: Logits) -> Iterator[Sequence]:
        row = 0
        for chunk in chunks:
            self.held[chunk.slot] += chunk.tokens
            sequence = self.active[chunk.slot]
            if self.runtime.recurrent and len(self.held[chunk.slot]) in sequence.marks:
                self.runtime.bookmark(chunk.slot)
            if chunk.outputs:
                sequence.read(logits, range(row, row + chunk.outputs))
                sequence.wanted += chunk.outputs
                row += chunk.outputs
            if sequence.wanted == len(sequence.tokens):
                yield self.active.pop(chunk.slot)
            elif self._is_long(sequence) and chunk.slot not in self.long:
                # It has just grown long, so it is read again from its start.
                self._hold(chunk.slot, sequence, self.runtime.rewind(chunk.slot, 0))

    def _is_long(self, sequence: Sequence) -> bool:
        return len(sequence.tokens) > self.runtime.short_length

    def _hold(self, slot: int, sequence: Sequence, kept: int) -> None:
        self.active[slot], self.held[slot] = sequence, sequence.tokens[:kept]
        if self._is_long(sequence):
            self.long.add(slot)
        else:
            self.long.discard(slot)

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
                if not (deferred or self.runtime.static):
                    self._close_gaps()
                break
        self.waiting.extendleft(reversed(deferred))

    def _place(self, sequence: Sequence) -> int | None:
        """Start from the longest prefix that a slot holds. None means that a slot will soon hold a longer one."""
        reusable = [] if self.runtime.static else sequence.tokens[: sequence.wanted]
        alike = [(slot in self.long) == self._is_long(sequence) for slot in range(len(self.held))]
        shared = [common_prefix(reusable, held) if alike[slot] else 0 for slot, held in enumerate(self.held)]
        usable = [self.runtime.reachable(slot, length) for slot, length in enumerate(shared)]
        source = max(range(len(usable)), key=lambda slot: (usable[slot], slot not in self.active))
        length = usable[source]
        for slot, other in self.active.items():
            still_reading = alike[slot] and shared[slot] == len(self.held[slot])
            if still_reading and (coming := common_prefix(reusable, other.tokens)) >= length + MIN_SHARED:
                other.marks.add(coming)
                return None
        # A prefix that is shared, but could not be reached, is likely to be shared again.
        if max(shared) >= length + MIN_SHARED:
            sequence.marks.add(max(shared))
        if source not in self.active and length >= MIN_SHARED:
            target = source
        else:
            target = next(slot for slot in count() if slot not in self.active)
        if length - usable[target] >= MIN_SHARED:
            kept = self.runtime.copy(source, target, length)
        else:
            kept = self.runtime.rewind(target, usable[target])
        self._hold(target, sequence, kept)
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
                self._hold(gap, self.active.pop(last), kept)

    def _chunks(self) -> list[Chunk]:
        chunks = []
        tokens_left, outputs_left = self.runtime.step_tokens, MAX_OUTPUTS
        if self.runtime.static:
            tokens_left = outputs_left = sys.maxsize
        # Shortest first, so that a long prompt never holds up the replies that are being written.
        for slot in sorted(self.active, key=lambda slot: len(self.active[slot].tokens) - len(self.held[slot])):
            sequence, start = self.active[slot], len(self.held[slot])
            end = min(len(sequence.tokens), start + tokens_left, sequence.wanted + outputs_left)
            if self.runtime.recurrent:
                end = min([end, *(mark for mark in sequence.marks if mark > start)])
            if end > start:
                outputs = max(0, end - sequence.wanted)
                chunks.append(Chunk(slot, start, sequence.tokens[start:end], outputs, slot in self.long))
                tokens_left -= end - start
                outputs_left -= outputs
        return sorted(chunks, key=lambda chunk: chunk.slot)
