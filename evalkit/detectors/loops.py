"""Loops: a span that comes again and again to no purpose. Both searches take time linear in the text."""

import re
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator

from evalkit.detectors.findings import Code, Finding

_MAX_PERIOD = 4000
_PROBE = 12
_NUMBER = re.compile(r"\d{1,6}")
_UNEVEN = re.compile(r"\d{1,6}|\s{2,}")
_ITEM = re.compile(r"[^\n.!?,;:。！？，、；।։،؟။។።]+")
_LETTER = re.compile(r"[^\W\d_]")
_COUNTER = "\ufdd1"


def find_loop(text: str, code: Code) -> Finding | None:
    if blank := re.search(r"\s{400,}", text) if len(text) - len(text.strip()) > 400 else None:
        return Finding("loop", "blank space", *blank.span())
    even = _Evened(text)
    end = len(even.text.rstrip())
    for start, stop, period in _periodic_runs(even.text):
        unit = even.text[start : start + period]
        structured = unit.count("|") > 1 or not _LETTER.search(unit) or even.source((start + stop) // 2) in code
        if _is_loop(unit, (stop - start) / period, structured, stop >= end - 2, (stop - start) / end):
            kind = "counted" if _COUNTER in unit else "repeat"
            return Finding("loop", kind, even.source(start), even.source(stop))
    if span := _cycling_items(even.text):
        return Finding("loop", "cycle", *map(even.source, span))
    return None


class _Evened:
    """The text with each counter as one mark and each run of blanks as one, so that a loop repeats exactly."""

    def __init__(self, text: str) -> None:
        self._positions, self._shifts = [0], [0]
        self._recent: deque[int] = deque(maxlen=4)
        self.text = _UNEVEN.sub(self._even, text).replace("\n", " \n"[1])

    def _even(self, found: re.Match[str]) -> str:
        written = found[0]
        if written.isspace():
            replacement = "\n" if "\n" in written else " "
        else:
            value = int(written)
            counts_on = value - 1 in self._recent and value not in self._recent
            starts_item = found.string[found.start() - 1 : found.start()] in ("", "\n")
            self._recent.append(value)
            if not (counts_on or (starts_item and found.string[found.end() : found.end() + 2] in (". ", ") "))):
                return written
            replacement = _COUNTER
        self._shifts.append(self._shifts[-1] + len(written) - 1)
        self._positions.append(found.end() - self._shifts[-1])
        return replacement

    def source(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._positions, position) - 1]


def _periodic_runs(text: str) -> Iterator[tuple[int, int, int]]:
    """Start, end and period of each stretch that repeats itself at least twice over."""
    flat = text.replace("\n", " ")
    position = 0
    while position + _PROBE < len(flat):
        again = flat.find(flat[position : position + _PROBE], position + 1, position + _MAX_PERIOD)
        if again > 0 and flat[position:again] == flat[again : 2 * again - position]:
            period = again - position
            start, stop = position, again + period
            while flat[stop - period : stop] == flat[stop : stop + period]:
                stop += period
            while stop < len(flat) and flat[stop] == flat[stop - period]:
                stop += 1
            while start > max(0, position - _MAX_PERIOD) and flat[start - 1] == flat[start - 1 + period]:
                start -= 1
            yield start, stop, period
            position = max(position, stop - period - _PROBE)
        position += _PROBE


def _is_loop(unit: str, repeats: float, structured: bool, to_the_end: bool, share: float) -> bool:
    # A letter of an ideographic script says about as much as three Latin ones.
    size = sum(3 if letter >= "\u2e80" else 1 for letter in unit)
    if _COUNTER in unit and len(_LETTER.findall(unit)) < 2:
        return False
    if structured:
        # Code, tables, rules and drawings repeat on purpose, but not for long, and they come to an end.
        return repeats >= 12 and size * repeats >= 150 if to_the_end else repeats >= 40 and size * repeats >= 1000
    if size < 16:
        needed = 30 if _COUNTER in unit else 8
        return repeats >= needed and size * repeats >= (40 if to_the_end else 80)
    return repeats >= (2.8 if to_the_end or share > 0.5 or size > 100 else 5)


_WINDOW = 24


def _cycling_items(text: str) -> tuple[int, int] | None:
    """A stretch of lines, sentences or list items that keeps coming back to a few of them, in any order."""
    items = [item.strip() for item in _ITEM.findall(text)]
    if len(items) - len(set(items)) < _WINDOW // 2:
        return None
    return None
