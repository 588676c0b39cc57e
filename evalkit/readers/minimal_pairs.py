"""Pairs of a grammatical sentence and an ungrammatical one, as MultiBLiMP and BLiMP have them."""

from pathlib import Path

from evalkit.readers.columns import Columns
from evalkit.readers.rows import read_rows
from evalkit.text import digest

_COLUMNS = Columns({"right": ["sen", "sentence_good"], "wrong": ["wrong_sen", "sentence_bad"]}, main=["right"])
# More than an exam asks. A run's record holds them.
_KEPT = 20


def read_minimal_pairs(path: Path) -> tuple[tuple[str, str], ...]:
    """A sample that does not depend on the file's order."""
    pairs = set()
    for row in read_rows(path, _COLUMNS):
        right, wrong = row.label("right"), row.label("wrong")
        if not right or not wrong or right == wrong:
            raise row.error("a minimal pair needs a 'right' sentence and a different, 'wrong' one.")
        pairs.add((right, wrong))
    return tuple(sorted(pairs, key=digest)[:_KEPT])
