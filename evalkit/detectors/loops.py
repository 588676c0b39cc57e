"""Loops: a span that comes again and again to no purpose. The search takes time linear in the text."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Hashable, Iterator, Sequence

from evalkit.detectors.findings import Code, Finding
from evalkit.language.scripts import SENTENCE_ENDS, latin_length

_MAX_PERIOD = 4000
_PROBE = 12
_ENDING = 4000
_PHRASE = 8
_BLANKS = 400
_BLANK = re.compile(rf"\s(?<!\s\s)\s{{{_BLANKS},}}")
_UNEVEN = re.compile(r"\d{1,6}|\s{2,}")
_ITEM = re.compile(rf"[^\n{SENTENCE_ENDS}]+")
_LETTER = re.compile(r"[^\W\d_]")
_COUNTER = "\ufdd1"


def find_loop(text: str, code: Code) -> Finding | None:
    even = _Evened(text)
    if len(text) - len(even.text) >= _BLANKS and (blank := _BLANK.search(text)):
        return Finding("loop", "blank space", *blank.span())
    end = len(even.text.rstrip())
    for start, stop, period in _periodic_runs(even.text):
        unit = even.text[start : start + period]
        structured = unit.count("|") > 1 or not _LETTER.search(unit) or even.source((start + stop) // 2) in code
        length = stop - start
        if _is_loop(unit, length / period, structured, to_the_end=stop >= end - 2, share=length / end):
            kind = "counted" if _COUNTER in unit else "repeat"
            return Finding("loop", kind, even.source(start), even.source(stop))
    # A table or a code block that comes to its end did not run away.
    if text.rstrip().endswith(("|", "```")):
        return None
    first = _circling_end(even.text)
    if first is None:
        return None
    return Finding("loop", "cycle", even.source(first), len(text))


class _Evened:
    """The text with each counter as one mark and each run of blanks as one, so that a loop repeats exactly."""

    def __init__(self, text: str) -> None:
        self._positions, self._shifts = [0], [0]
        self._recent: deque[int] = deque(maxlen=4)
        self.text = _UNEVEN.sub(self._even, text)

    def _even(self, found: re.Match[str]) -> str:
        written = found[0]
        if written.isspace():
            replacement = "\n" if "\n" in written else " "
        else:
            value = int(written)
            counts_on = value - 1 in self._recent and value not in self._recent
            self._recent.append(value)
            if not counts_on and not _numbers_a_list_item(found):
                return written
            replacement = _COUNTER
        self._shifts.append(self._shifts[-1] + len(written) - 1)
        self._positions.append(found.end() - self._shifts[-1])
        return replacement

    def source(self, position: int) -> int:
        """The same position in the original text."""
        return position + self._shifts[bisect_right(self._positions, position) - 1]


def _numbers_a_list_item(number: re.Match[str]) -> bool:
    text, start = number.string, number.start()
    starts_line = start == 0 or text[start - 1] == "\n"
    return starts_line and text.startswith((". ", ") "), number.end())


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
    size = latin_length(unit)
    if _COUNTER in unit and len(_LETTER.findall(unit)) < 2:
        return False
    if structured:
        # Code, tables, rules and drawings repeat on purpose, but not for long, and they come to an end.
        if to_the_end:
            return repeats >= 12 and size * repeats >= 150
        return repeats >= 40 and size * repeats >= 1000
    if size < 16:
        if _COUNTER in unit and repeats < 30:
            return False
        if to_the_end:
            return repeats >= 6 and size * repeats >= 40
        return repeats >= 8 and size * repeats >= 80
    if to_the_end or share > 0.5 or size > 100:
        return repeats >= 2.8
    return repeats >= 5


def _circling_end(text: str) -> int | None:
    """Where an ending starts that keeps coming back to a few sentences or phrases, in any order."""
    start = max(0, len(text) - _ENDING)
    items = [item for item in _ITEM.finditer(text, start) if _LETTER.search(item[0])]
    spelt = [item[0].strip() for item in items]
    count = _stale_suffix(spelt, shortest=12, share=0.38)
    # A few short labels, as in an answer key, are meant to come again.
    if count and len({item for item in spelt[-count:] if len(item) > 4}) > 3:
        return items[-count].start()
    words = text[start:].split()
    # Every run of _PHRASE words. Zipping shifted copies is faster than a slice for each run.
    shifted = [words[skip:] for skip in range(_PHRASE)]
    phrases = list(zip(*shifted, strict=False))
    count = _stale_suffix(phrases, shortest=40, share=0.45)
    if count:
        ending = " ".join(words[len(phrases) - count :])
        return max(0, len(text) - len(ending))
    return None


def _stale_suffix(units: Sequence[Hashable], shortest: int, share: float) -> int:
    """The length of the longest ending in which at most that share of the units are distinct."""
    if len(units) - len(set(units)) < shortest * (1 - share):
        return 0
    seen, longest = set(), 0
    for count, unit in enumerate(reversed(units), 1):
        seen.add(unit)
        if count >= shortest and len(seen) <= share * count:
            longest = count
    return longest
