"""Loops that are too short or too varied for the search in loops.py: cut endings, dotted numbers and lists."""

import re

from evalkit.detectors.findings import Code, Finding
from evalkit.language.scripts import latin_length
from evalkit.text import common_prefix

_ENDING = 400
# Looking behind after the first digit, and not before it, lets the search skip to digits.
_DOTTED_NUMBER = re.compile(r"(\d(?<!\d\d)\d{0,2}[.:/-])\1{7,}")
_LIST_ITEM = re.compile(r"^[ \t]*(?:\d{1,3}[.)]|[-*•])[ \t]+(.+)", re.M)
_ITEMS_ALIKE = 8
_SHARED_LETTERS = 20


def find_rut(text: str, code: Code, cut: bool) -> Finding | None:
    if (number := _DOTTED_NUMBER.search(text)) and number.start() not in code:
        return Finding("loop", "repeat", *number.span())
    if cut and len(text) - 1 not in code and (start := _repeating_end(text.rstrip())) is not None:
        return Finding("loop", "cut short", start, len(text))
    return _items_that_end_alike(text)


def _repeating_end(text: str) -> int | None:
    """Where the ending starts to repeat itself. The token limit stopped it, so fewer repeats are proof enough."""
    backwards = text[: -_ENDING - 1 : -1].lower()
    for period in range(1, len(backwards) // 2):
        if backwards[:3] != backwards[period : period + 3]:
            continue
        length = period + common_prefix(backwards, backwards[period:])
        unit, repeats, is_most = backwards[:period], length / period, length > len(text) / 2
        if "|" in unit or not any(map(str.isalpha, unit)):
            # Tables, rules and numbers repeat on purpose.
            stuck = is_most and repeats >= 4 and length >= 8 and not unit.isdigit()
        elif latin_length(unit) < 16:
            stuck = repeats >= 4 and length >= (8 if is_most else 16)
        else:
            stuck = repeats >= 2.2
        if stuck:
            return max(0, len(text) - length)
    return None


def _items_that_end_alike(text: str) -> Finding | None:
    """A list in which item after item is mostly the same ending."""
    if text.count("\n") < _ITEMS_ALIKE - 1:
        return None
    items = list(_LIST_ITEM.finditer(text))
    backwards = [item[1].rstrip()[::-1] for item in items]
    for first in range(len(items) - _ITEMS_ALIKE + 1):
        run = backwards[first : first + _ITEMS_ALIKE]
        shared = run[0][: min(common_prefix(run[0], other) for other in run[1:])]
        if latin_length(shared) >= _SHARED_LETTERS and len(shared) * len(run) >= sum(map(len, run)) / 2:
            return Finding("loop", "same ending", items[first].start(), items[first + _ITEMS_ALIKE - 1].end())
    return None
