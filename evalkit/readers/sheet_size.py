"""Refusing a spreadsheet with a stray cell, before it is loaded.

calamine makes room for every cell up to the last row and column. For one at XFD1048576 that is 500 GB, and it aborts.
"""

import re
import zipfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from xml.parsers import expat

from evalkit.errors import InputError

# A sheet may span this many cells, and so many more for each that is filled.
_FREE_CELLS, _CELLS_PER_FILLED = 500_000, 50
_ADDRESS = re.compile(r"([A-Za-z]{1,7})(\d{1,10})")


class _Extent:
    """How far a sheet's filled cells reach. The size that it states is not used: that counts merely formatted ones."""

    def __init__(self) -> None:
        self.filled = self.rows = self.columns = 0
        self._row = self._column = 0

    def see(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        # A row or a cell with no address follows the one before.
        if tag == "c":
            if address := _ADDRESS.fullmatch(attributes.get("r", "")):
                self._column, self._row = _column_number(address[1]), int(address[2])
            else:
                self._column += 1
        elif tag in ("v", "is"):
            self.filled += 1
            self.rows, self.columns = max(self.rows, self._row), max(self.columns, self._column)
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0


@cache
def _column_number(letters: str) -> int:
    return 26 * _column_number(letters[:-1]) + ord(letters[-1].upper()) - ord("A") + 1 if letters else 0


def _column_letters(number: int) -> str:
    before, last = divmod(number - 1, 26)
    return _column_letters(before) + chr(ord("A") + last) if number else ""


def check_extent(path: Path) -> None:
    # What is wrong with a damaged file is for calamine to say.
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(path) as book:
        for name in book.namelist():
            if "sheet" not in name.lower():
                continue
            extent, parser = _Extent(), expat.ParserCreate()
            parser.StartElementHandler = extent.see
            with suppress(expat.ExpatError, ValueError, LookupError), book.open(name) as sheet:
                parser.ParseFile(sheet)
            if extent.rows * extent.columns > _FREE_CELLS + _CELLS_PER_FILLED * extent.filled:
                raise InputError(
                    f"{path}: a sheet reaches {_column_letters(extent.columns)}{extent.rows}, but only "
                    f"{extent.filled:,} of its cells are filled. Delete the stray cells in its last row or column "
                    "(Ctrl+End goes there), or copy the table to a new file."
                )
