"""Inspecting replies by the batch, in forms that can go to a worker or into the cache."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from evalkit.detectors import Inspection, inspect
from evalkit.detectors.findings import Finding
from evalkit.detectors.language import Language
from evalkit.detectors.lessons import Lesson


class Subject(NamedTuple):
    """A reply, with all that the detectors may know about it."""

    text: str
    lang: str | None = None
    cut: bool = False
    prompt: str = ""
    context: str | None = None
    earlier: tuple[str, ...] = ()
    reference: str | None = None
    # Its arm gives this reply whatever it is asked.
    is_stock: bool = False

    def size(self) -> int:
        return len(self.text) + len(self.prompt) // 4

    def inspection(self, lessons: Mapping[str, Lesson]) -> Inspection:
        return inspect(
            self.text,
            self.lang,
            cut=self.cut,
            prompt=self.prompt,
            context=self.context,
            earlier=self.earlier,
            lesson=lessons.get(self.lang or ""),
            reference=self.reference,
            stock=[self.text.strip()] if self.is_stock else (),
        )


def packed_inspections(lessons: Mapping[str, Lesson], subjects: list[Subject]) -> list[Any]:
    return [_packed(subject.inspection(lessons)) for subject in subjects]


def _packed(inspection: Inspection) -> list[Any]:
    language = inspection.language
    findings = [list(vars(finding).values()) for finding in inspection.findings]
    position = inspection.findings.index(language.finding) if language.finding else None
    return [language.found, language.share, language.partial, position, findings]


def unpacked(packed: Sequence[Any]) -> Inspection:
    found, share, partial, position, listed = packed
    if not listed:
        return _sound(found, share, partial)
    findings = tuple(Finding(*finding) for finding in listed)
    return Inspection(findings, Language(found, share, None if position is None else findings[position], partial))


@lru_cache(maxsize=256)
def _sound(found: str, share: float | None, partial: bool) -> Inspection:
    """Most replies can share one."""
    return Inspection((), Language(found, share, None, partial))
