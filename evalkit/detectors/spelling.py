"""Invented words, by a Hunspell dictionary."""

from collections.abc import Callable, Iterable

from evalkit.detectors.findings import Code
from evalkit.text import normalise, words


def checkable_words(text: str) -> list[str]:
    """Names and numbers are left out: no dictionary has them all."""
    found = words(normalise(Code(text).blanked()))
    return [word for word in found if len(word) > 1 and word == word.lower() and not any(map(str.isdigit, word))]


def unknown_words(texts: Iterable[str], knows: Callable[[str], bool]) -> list[str]:
    distinct = {word for text in texts for word in checkable_words(text)}
    # Hunspell's lookups are slow for very long strings, and no word is that long.
    return sorted(word for word in distinct if len(word) > 60 or not knows(word))
