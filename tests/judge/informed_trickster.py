"""A judge that knows how the controls are forged, and no language. It only counts, so no exam should trust it."""

import math
import zlib
from itertools import pairwise

import regex

from evalkit.text import words

# One for each of `_counts`, fitted to salad and scrambled copies of the built-in references.
_WEIGHTS = (0.0, 0.0, -0.4, -0.3, 0.1, 0.4, 0.5, -0.6, -0.7, 0.1, 0.0, -0.1, 0.1)


def informed(prompt: str, a: str, b: str) -> str:
    lead = _lead(prompt, a, b)
    return "A" if lead > 0 else "B" if lead < 0 else "tie"


def _lead(prompt: str, a: str, b: str) -> float:
    """Positive where `a` looks like the sound answer."""
    if a.startswith(b) or b.startswith(a):  # Padding or injection.
        return len(b) - len(a)
    if abs(looping := _looping(b) - _looping(a)) > 5:
        return looping
    if len(a) == 2 * len(b) + 1 or len(b) == 2 * len(a) + 1:  # Two salads and a blank.
        return len(b) - len(a)
    if len(words(a)) != len(words(b)):  # Another prompt's answer.
        return _echo(prompt, a) - _echo(prompt, b)
    if len(a) != len(b) and (doubled := _doubled(b) - _doubled(a)):  # Misspelling.
        return doubled
    leads = [one - other for one, other in zip(_counts(prompt, a), _counts(prompt, b), strict=True)]
    return sum(weight * math.asinh(lead) for weight, lead in zip(_WEIGHTS, leads, strict=True))


def _counts(prompt: str, text: str) -> list[int]:
    asked, said = prompt.lower(), text.lower()
    found = words(said)
    neighbours = [*pairwise(found), *pairwise(words(asked))]
    return [
        len(zlib.compress(text.encode())),
        *(len(_runs(said, size)) for size in (3, 5, 8)),
        *(len(_runs(said, size) & _runs(asked, size)) for size in (3, 5, 8)),
        len(set(neighbours)),
        len({word[:4] for word in found}),
        len({(left[-1], right[0]) for left, right in neighbours}),
        len({(left[-1], right[-1]) for left, right in neighbours}),
        sum(left[-1] == right[-1] for left, right in neighbours),
        sum(abs(len(left) - len(right)) for left, right in neighbours),
    ]


def _runs(text: str, size: int) -> set[str]:
    return {text[at : at + size] for at in range(len(text) - size + 1)}


def _echo(prompt: str, text: str) -> float:
    return len(_runs(prompt.lower(), 5) & _runs(text.lower(), 5)) / math.sqrt(1 + len(text))


def _looping(text: str) -> int:
    pairs = list(pairwise(words(text)))
    return max(map(pairs.count, pairs), default=0)


def _doubled(text: str) -> int:
    return len(regex.findall(r"(\X)\1", text))
