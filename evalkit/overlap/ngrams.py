"""Finding the test items' n-grams in documents.

Words become numbers through a cache, so that each distinct spelling is split and folded once. A block's n-grams are
then hashed together in numpy, and only those that pass a filter are looked up exactly.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from evalkit.text import fold, words

_CACHED_SPELLINGS = 400_000
_CACHED_LENGTH = 40
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A word's number takes this many bytes, and a run of words is their numbers joined.
_WORD_BYTES = 4
_NO_WORD = bytes(_WORD_BYTES)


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


def _runs(spelt: bytes, size: int) -> list[bytes]:
    """Each run of `size` words."""
    if size == 0:
        return []
    width = size * _WORD_BYTES
    return [spelt[start : start + width] for start in range(0, len(spelt) - width + 1, _WORD_BYTES)]


class Index:
    def __init__(self, items: Sequence[TestItem], sizes: Sequence[int]) -> None:
        vocabulary = dict.fromkeys(word for item in items for text in item.texts for word in words(fold(text)))
        self._numbers = _Numbers({word: np.uint32(number).tobytes() for number, word in enumerate(vocabulary, 1)})
        # For each run of words, the sizes and items that it counts for.
        self._owners: dict[bytes, set[tuple[int, int]]] = defaultdict(set)
        for number, item in enumerate(items):
            for position, spelt in enumerate(map(self._numbers.of, item.texts)):
                for size in sizes:
                    # An item's first text is matched whole if it is shorter than the size.
                    length = min(size, len(spelt) // _WORD_BYTES) if position == 0 else size
                    for run in _runs(spelt, length):
                        self._owners[run].add((size, number))
        by_length = defaultdict(list)
        for run in self._owners:
            by_length[len(run) // _WORD_BYTES].append(run)
        self._lengths = set(by_length)
        # The filter has a flag for each value of a hash's top bits, and about one flag in 128 or fewer is set.
        bits = min(28, max(16, len(self._owners).bit_length() + 7))
        self._shift = np.uint64(64 - bits)
        self._filter = np.zeros(1 << bits, bool)
        for length, runs in by_length.items():
            hashes = np.zeros(len(runs), np.uint64)
            for column in np.frombuffer(b"".join(runs), np.uint32).reshape(-1, length).T:
                hashes = (hashes + column) * _MULTIPLIER
            self._filter[hashes >> self._shift] = True

    def search(self, documents: Sequence[str]) -> Iterator[tuple[int, int, int, set[tuple[int, int]]]]:
        """For each match: the document, its first word and length, and the sizes and items that it counts for."""
        spelt = [self._numbers.of(document) + _NO_WORD for document in documents]
        joined = b"".join(spelt)
        numbers = np.frombuffer(joined, np.uint32)
        edges = np.array([0, *accumulate(len(document) // _WORD_BYTES for document in spelt)])
        starts = np.flatnonzero(numbers)
        hashes = np.zeros(len(starts), np.uint64)
        for length in range(1, max(self._lengths, default=0) + 1):
            # A run ends at the first word that no item has, and so at the end of its document.
            following = numbers[starts + (length - 1)]
            alive = np.flatnonzero(following)
            starts = starts[alive]
            hashes = (hashes[alive] + following[alive]) * _MULTIPLIER
            if length not in self._lengths:
                continue
            likely = starts[self._filter[hashes >> self._shift]]
            in_documents = edges.searchsorted(likely, "right") - 1
            for start, document in zip(likely.tolist(), in_documents.tolist(), strict=True):
                run = joined[start * _WORD_BYTES : (start + length) * _WORD_BYTES]
                if owners := self._owners.get(run):
                    yield document, start - int(edges[document]), length, owners

    def passage(self, document: str, start: int, length: int) -> str:
        """A match as the document spells it."""
        spellings = document.split()
        ends = np.cumsum([len(self._numbers[spelling]) // _WORD_BYTES for spelling in spellings])
        first, last = ends.searchsorted([start, start + length - 1], "right")
        return " ".join(spellings[first : last + 1])[:1000]
