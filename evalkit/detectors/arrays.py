"""The two steps of the language check that touch every letter, done for a whole reply at once."""

import sys
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from evalkit.text import composed

# Sums in another order than py3langid's differ in their last digits, so it settles any closer call itself.
_CLEAR_LEAD = 1e-4
_LETTERS = regex.compile(r"[\p{L}\p{M}'’]+")


def only_letters(text: str) -> str:
    """With a space for each other character."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    return str(_letter_or_space().take(codes).data, "utf-32-le")


@cache
def _letter_or_space() -> NDArray[np.uint32]:
    codes = np.arange(sys.maxunicode + 1, dtype="<u4")
    table = np.full_like(codes, ord(" "))
    for found in _LETTERS.finditer(str(codes.data, "utf-32-le", "surrogatepass")):
        table[found.start() : found.end()] = codes[found.start() : found.end()]
    return table


def encoded(words: str) -> bytes:
    """As py3langid reads it."""
    return composed(words.lower() if words.isupper() else words).encode()


class Classifier:
    """Gives the labels that py3langid's `classify` would, without its loop over every byte."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._moves = np.asarray(model.tk_nextmove)
        # By state: where its moves start, and the letter sequence that it has just seen, or -1.
        self._rows = np.asarray(model.tk_row).astype(np.intp) << 8
        self._sequences = np.asarray(model.tk_output, np.intp)

    def best(self, texts: Sequence[str]) -> list[str]:
        """None of the texts is empty."""
        scores = self._scores(list(map(encoded, texts)))
        columns, top_two = scores.argmax(axis=1).tolist(), np.sort(scores)[:, -2:].tolist()
        return [
            self._model.nb_classes[column] if top - second > _CLEAR_LEAD * -top > 0 else self._model.classify(text)[0]
            for text, column, (second, top) in zip(texts, columns, top_two, strict=True)
        ]

    def _scores(self, texts: list[bytes]) -> NDArray[np.float32]:
        """By text and language. They are zero for a text with no known sequence."""
        table, lengths = self._model.nb_ptc, list(map(len, texts))
        sequences = self._sequences.take(self._states(b"".join(texts), list(accumulate(lengths[:-1], initial=0))))
        # Each text has a range of numbers to itself, so one sort counts the sequences of all.
        ranges = np.arange(len(texts) + 1) * len(table)
        seen = np.sort((sequences + ranges[:-1].repeat(lengths))[sequences >= 0])
        is_edge = np.ones(len(seen) + 1, bool)
        is_edge[1:-1] = seen[1:] != seen[:-1]
        edges = is_edge.nonzero()[0]
        distinct, weights = seen.take(edges[:-1]), np.log1p(edges[1:] - edges[:-1], dtype=np.float32)
        rows = distinct % len(table)
        scores = np.zeros((len(texts), table.shape[1]), np.float32)
        for number, (start, end) in enumerate(pairwise(distinct.searchsorted(ranges).tolist())):
            if start < end:
                scores[number] = weights[start:end].dot(table.take(rows[start:end], axis=0)) + self._model.nb_pc
        return scores

    def _states(self, data: bytes, starts: list[int]) -> NDArray[Any]:
        """The automaton's state after each byte. It remembers only a few bytes, so a few rounds settle all of them."""
        codes, firsts = np.frombuffer(data, np.uint8).astype(np.intp), np.array(starts)
        before, last = np.zeros(len(data), np.intp), b""
        while True:
            states: NDArray[Any] = self._moves.take(self._rows.take(before) + codes)
            if last == (last := states.tobytes()):
                return states
            before[1:] = states[:-1]
            before[firsts] = 0
