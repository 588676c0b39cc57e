"""Finding the test items' n-grams in documents.

Words become numbers through a cache, so that each distinct spelling is split and folded once. A block's n-grams are
then hashed together in numpy, and only those that pass a filter are looked up exactly. The items' n-grams stay in
arrays, at about 14 bytes each, which worker processes share.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count

import numpy as np
from numpy.typing import NDArray

from evalkit.text import fold, words

_CACHED_SPELLINGS = 400_000
_CACHED_LENGTH = 40
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A word's number takes this many bytes, and a run of words is their numbers joined.
_WORD_BYTES = 4
_NO_WORD = bytes(_WORD_BYTES)
_ITEMS_AT_ONCE = 1000
# An entry for a run holds the top half of its hash, and in the bottom half its place among the items' words.
_PLACE = np.uint64(0xFFFFFFFF)

Hashes = NDArray[np.uint64]
Places = NDArray[np.intp]


@dataclass(frozen=True)
class TestItem:
    id: str
    # The first text is matched whole if it is shorter than n. The others, such as a one-word answer, are not.
    texts: Sequence[str]


class _Numbers(dict[str, bytes]):
    """The numbers of the words in a stretch of text without blanks. A word that no item has is 0."""

    def __init__(self, vocabulary: dict[str, bytes]) -> None:
        self.vocabulary = vocabulary

    def __missing__(self, spelling: str) -> bytes:
        numbers = b"".join([self.vocabulary.get(word, _NO_WORD) for word in words(fold(spelling))])
        if len(self) == _CACHED_SPELLINGS:
            self.clear()
        if len(spelling) <= _CACHED_LENGTH:
            self[spelling] = numbers
        return numbers

    def of(self, text: str) -> bytes:
        return b"".join(map(self.__getitem__, text.split()))


def _hashed_runs(numbers: NDArray[np.uint32], longest: int) -> Iterator[tuple[int, Places, Hashes]]:
    """For each length, where the runs of so many words start, and their hashes. The last number must be 0."""
    starts = np.flatnonzero(numbers)
    hashes = np.zeros(len(starts), np.uint64)
    for length in range(1, longest + 1):
        # A run ends at the first word that no item has, and so at the end of its text.
        following = numbers[starts + (length - 1)]
        alive = np.flatnonzero(following)
        if not len(alive):
            return
        starts = starts[alive]
        hashes = (hashes[alive] + following[alive]) * _MULTIPLIER
        yield length, starts, hashes


class _Table:
    """Runs of one length, by hash."""

    def __init__(self, parts: list[Hashes]) -> None:
        self.entries = np.concatenate(parts)
        self.entries.sort()
        # The filter has a bit for each value of a hash's top bits, and about one in 32 or fewer is set.
        bits = min(32, max(20, len(self.entries).bit_length() + 5))
        self._shift = np.uint64(64 - bits)
        self._filter = np.zeros(1 << (bits - 3), np.uint8)
        for part in parts:
            np.bitwise_or.at(self._filter, *self._byte_and_bit(part))

    def _byte_and_bit(self, hashes: Hashes) -> tuple[Places, NDArray[np.uint8]]:
        top = (hashes >> self._shift).view(np.intp)
        return top >> 3, np.left_shift(1, top.astype(np.uint8) & 7, dtype=np.uint8)

    def candidates(self, starts: Places, hashes: Hashes) -> Iterator[tuple[int, int, int]]:
        """The start of each run that may be here, and the range of the entries that it may equal."""
        byte, bit = self._byte_and_bit(hashes)
        likely = np.flatnonzero(self._filter[byte] & bit)
        low = self.entries.searchsorted(hashes[likely] & ~_PLACE)
        high = self.entries.searchsorted(hashes[likely] | _PLACE, "right")
        some = low < high
        return zip(starts[likely[some]].data, low[some].data, high[some].data, strict=True)


class Index:
    def __init__(self, items: Sequence[TestItem], sizes: Sequence[int]) -> None:
        numbering = count(1)
        vocabulary: dict[str, bytes] = defaultdict(lambda: np.uint32(next(numbering)).tobytes())
        # All the items' words, with a 0 after each text, and the place at which each item starts.
        self._words = bytearray()
        self._item_starts: list[int] = []
        # By the runs' length, and the sizes that they count for.
        entries: dict[tuple[int, tuple[int, ...]], list[Hashes]] = defaultdict(list)
        for first in range(0, len(items), _ITEMS_AT_ONCE):
            for item in items[first : first + _ITEMS_AT_ONCE]:
                self._item_starts.append(len(self._words) // _WORD_BYTES)
                for text in item.texts:
                    self._words += b"".join(map(vocabulary.__getitem__, words(fold(text)))) + _NO_WORD
            for kind, part in self._entries_from(first, sizes):
                entries[kind].append(part)
        self._numbers = _Numbers(dict(vocabulary))
        self._tables: dict[int, dict[tuple[int, ...], _Table]] = defaultdict(dict)
        while entries:
            (length, counts_for), parts = entries.popitem()
            self._tables[length][counts_for] = _Table(parts)

    def _entries_from(self, item: int, sizes: Sequence[int]) -> Iterator[tuple[tuple[int, tuple[int, ...]], Hashes]]:
        offset = self._item_starts[item]
        numbers = np.frombuffer(self._words[offset * _WORD_BYTES :], np.uint32)
        opens_item = np.zeros(len(numbers) + 1, bool)
        opens_item[np.array(self._item_starts[item:]) - offset] = True
        for length, starts, hashes in _hashed_runs(numbers, max(sizes)):
            entries = hashes & ~_PLACE | (starts + offset).astype(np.uint64)
            if length in sizes:
                yield (length, (length,)), entries
            # An item's first text is matched whole if it is shorter than the size.
            whole = entries[opens_item[starts] & (numbers[starts + length] == 0)]
            if len(whole) and (larger := tuple(size for size in sizes if size > length)):
                yield (length, larger), whole

    def search(self, documents: Sequence[str]) -> Iterator[tuple[int, int, int, int, int]]:
        """The document, first word, length, size and item of each item's first match of a length in a document."""
        spelt = [self._numbers.of(document) + _NO_WORD for document in documents]
        joined = b"".join(spelt)
        edges = [0, *accumulate(len(document) // _WORD_BYTES for document in spelt)]
        for length, starts, hashes in _hashed_runs(np.frombuffer(joined, np.uint32), max(self._tables, default=0)):
            for sizes, table in self._tables.get(length, {}).items():
                matches = self._matches(table, table.candidates(starts, hashes), joined, length)
                document, given = 0, set[int]()
                for start, items in matches:
                    if start >= edges[document + 1]:
                        document, given = bisect(edges, start) - 1, set()
                    for item in items - given:
                        given.add(item)
                        yield from ((document, start - edges[document], length, size, item) for size in sizes)

    def _matches(
        self, table: _Table, candidates: Iterator[tuple[int, int, int]], joined: bytes, length: int
    ) -> Iterator[tuple[int, set[int]]]:
        """Each candidate's start, and the items that really hold its words."""
        width, entries, place_bits = length * _WORD_BYTES, table.entries.data, int(_PLACE)
        # A run that the items repeat, such as an instruction, is compared with them only once.
        common: dict[bytes, set[int]] = {}
        for start, low, high in candidates:
            run = joined[start * _WORD_BYTES : start * _WORD_BYTES + width]
            items = common.get(run)
            if items is None:
                items = set()
                for entry in entries[low:high]:
                    place = entry & place_bits
                    if self._words.startswith(run, place * _WORD_BYTES):
                        items.add(bisect(self._item_starts, place) - 1)
                if high - low > 4:
                    common[run] = items
            yield start, items

    def passage(self, document: str, start: int, length: int) -> str:
        """A match as the document spells it."""
        spellings = document.split()
        ends = np.cumsum([len(self._numbers[spelling]) // _WORD_BYTES for spelling in spellings])
        first, last = ends.searchsorted([start, start + length - 1], "right")
        return " ".join(spellings[first : last + 1])[:1000]
