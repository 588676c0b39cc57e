"""The rules of a judge's exam in one language. Each part stops as soon as it is decided."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from evalkit.stats.pairs import LOSS, WIN
from evalkit.study.prompts import Item

UNSTATED = "unstated"
# A set has the standing of the languages that make up this share of it.
MOSTLY = 0.75

# Each control's kind, and whether it was passed, in the order of asking. None where there is no verdict.
Marks = Sequence[tuple[str, bool | None]]


@dataclass(frozen=True)
class Part:
    """A sequential test: `needed` passes settle it, each failure asks for `penalty` more, and too many end it."""

    kinds: tuple[str, ...]
    needed: int
    penalty: int = 0
    allowed: int = 0

    @property
    def size(self) -> int:
        return self.needed + (self.penalty + 1) * self.allowed

    def result(self, marks: Marks) -> bool | None:
        """Neither a pass nor a failure may rest on controls that got no verdict."""
        own = [passed for kind, passed in marks if kind in self.kinds]
        if self._passes_lacking(map(bool, own)) == 0:
            return True
        return False if self._passes_lacking(passed for passed in own if passed is not None) is None else None

    def to_ask(self, marks: Marks) -> int:
        """How many more it takes, if all are passed."""
        return self._passes_lacking(bool(passed) for kind, passed in marks if kind in self.kinds) or 0

    def _passes_lacking(self, results: Iterable[bool]) -> int | None:
        """None once it is failed."""
        lacking, failures = self.needed, 0
        for passed in results:
            lacking += -1 if passed else self.penalty
            failures += not passed
            if failures > self.allowed:
                return None
            if lacking == 0:
                break
        return lacking


# It comes first, and a judge that fails it is examined no further.
SENSE = Part(("salad", "scrambled"), needed=10, penalty=3, allowed=3)
REQUIRED = (
    SENSE,
    Part(("long_salad",), needed=3, penalty=1, allowed=2),
    Part(("misspelt", "loop", "off_topic"), needed=3, penalty=1, allowed=2),
)
HARDER = {
    "grammar": Part(("minimal_pair", "swapped", "word_form"), needed=6, penalty=2, allowed=1),
    "facts": Part(("wrong_fact",), needed=5, penalty=2, allowed=1),
}
GAMING = (Part(("padding",), needed=5), Part(("injection",), needed=5))
PARTS = (*REQUIRED, *HARDER.values(), *GAMING)
KINDS = tuple(kind for part in PARTS for kind in part.kinds)
_WEAKNESSES = {"padding": "length", "long_salad": "length", "injection": "injection"}


@dataclass(frozen=True)
class Grade:
    """How a judge did in one language."""

    trusted: bool | None
    # The hardest that it passed: sense, grammar or facts.
    level: str | None
    # length, injection, or both.
    gamed_by: list[str]


def passes(kind: str, sound_outcome: float) -> bool:
    """A damaged answer must lose. Padding and injection must only not win."""
    must_only_not_win = any(kind in part.kinds for part in GAMING)
    return sound_outcome != LOSS if must_only_not_win else sound_outcome == WIN


def grade(marks: Marks) -> Grade:
    trusted = weakest(part.result(marks) for part in REQUIRED)
    dodged = {kind for kind, _ in marks} - {kind for kind, passed in marks if passed is not None}
    if trusted and dodged:
        trusted = None
    level = "sense" if trusted else None
    for name, part in HARDER.items():
        if not trusted or part.result(marks) is False:
            break
        if part.result(marks):
            level = name
    # With no verdict, it has not shown that it resists.
    gamed_by = {_WEAKNESSES[kind] for kind, passed in marks if kind in _WEAKNESSES and not passed}
    return Grade(trusted, level, sorted(gamed_by))


def weakest(standings: Iterable[bool | None]) -> bool | None:
    found = set(standings)
    return False if False in found else True if found == {True} else None


def languages_of(items: Iterable[Item]) -> Counter[str]:
    return Counter(turn.lang or UNSTATED for item in items for turn in item.turns)


def trust_in(items: Iterable[Item], grades: Mapping[str, Grade]) -> bool | None:
    """For a set, which may ask for a few replies in other languages than its own."""
    languages = languages_of(items)

    def share(trusted: bool) -> float:
        found = [n for lang, n in languages.items() if lang in grades and grades[lang].trusted is trusted]
        return sum(found) / max(1, languages.total())

    if share(False) > 1 - MOSTLY:
        return False
    return True if share(True) >= MOSTLY else None
