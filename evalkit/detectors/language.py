"""Whether a reply is in the requested language, judged sentence by sentence."""

from collections import Counter
from dataclasses import dataclass

from evalkit.detectors.findings import Code, Finding
from evalkit.detectors.identifier import (
    MIN_LETTERS,
    Segment,
    best_labels,
    identifier,
    in_scripts,
    is_plain_english,
    labels,
    rival,
    segments,
    size,
)
from evalkit.detectors.lessons import Lesson
from evalkit.language.languages import CONFUSED, INSEPARABLE, facts_of

UNCHECKED = "unchecked"
ANOTHER_SCRIPT = "another script"
# How clear a lead for or against a learnt language must be: in one sentence, and in all the unclear ones together.
SENTENCE_LEAD = 1.5
POOLED_LEAD = 0.0
# Names and loan words look foreign, so a list of single words needs this many letters to be called so.
MIN_LIST_LETTERS = 80
_FEWEST_LETTERS = MIN_LETTERS // 2


@dataclass(frozen=True)
class Language:
    # The commonest language, "undetermined", or "unchecked" where the requested one cannot be recognised.
    found: str
    # Of the text whose language is clear, the part in the requested language.
    share: float | None = None
    finding: Finding | None = None
    # Only some wrong languages could have been noticed, so a reply with no finding is not known to be right.
    partial: bool = False


def check_language(text: str, code: Code, lang: str | None, lesson: Lesson | None = None) -> Language:
    lesson = (lesson or Lesson(lang)) if lang else None
    letters, foreign = _count_letters(code, lesson)
    if lesson is None:
        return Language(letters.most_common(1)[0][0] if letters else "undetermined")
    partial = _is_partial(lesson)
    share = letters[lesson.lang] / letters.total() if letters else None
    if share is None or share >= 0.5:
        if partial:
            return Language(UNCHECKED, partial=True)
        return Language(lesson.lang if letters else "undetermined", share)
    other = next(found for found, _ in letters.most_common() if found != lang)
    # The longest foreign sentence is the evidence.
    start, end = max(foreign, key=lambda segment: len(segment.words)).span if foreign else (0, len(text))
    return Language(other, share, Finding("wrong_language", other, start, end), partial)


def _count_letters(code: Code, lesson: Lesson | None) -> tuple[Counter[str], list[Segment]]:
    """The letters in each language, and the sentences that are not in the requested one."""
    lang = lesson.lang if lesson else None
    letters: Counter[str] = Counter()
    foreign: list[Segment] = []
    unclear: list[Segment] = []
    sentences = list(segments(code))
    long_enough = [segment.words for segment in sentences if segment.size >= _FEWEST_LETTERS]
    best = dict(zip(long_enough, best_labels(long_enough), strict=True)) if lang and _is_known(lang) else {}
    for segment in sentences:
        found = _identify([segment], lesson, SENTENCE_LEAD, best.get(segment.words))
        if found is None:
            if not segment.quoted:
                unclear.append(segment)
        # A quotation may be in any language, unless there is nothing else.
        elif found == lang or not segment.aside:
            letters[found] += segment.size
            if found != lang:
                foreign.append(segment)
    # Lists and short lines say little one by one, but enough together.
    if unclear and (found := _identify(unclear, lesson, POOLED_LEAD)):
        letters[found] += sum(segment.size for segment in unclear)
    return letters, foreign


def _is_known(lang: str) -> bool:
    return bool(labels(lang)) and lang not in CONFUSED


def _is_partial(lesson: Lesson) -> bool:
    if _is_known(lesson.lang):
        return False
    return lesson.lang in INSEPARABLE or lesson.learnt is None or lesson.learnt.too_close


def _identify(parts: list[Segment], lesson: Lesson | None, lead: float, best: str | None = None) -> str | None:
    """`best` is the identifier's first choice, if that is at hand."""
    words, letters = " ".join([part.words for part in parts]), sum([part.size for part in parts])
    if letters < _FEWEST_LETTERS:
        return None
    if lesson is None:
        found = rival(words, None)
    elif _is_known(lesson.lang):
        found = _among_known(words, lesson, best or identifier().classify(words)[0])
    else:
        found = _with_learning(words, lesson, lead)
    if found is None or (lesson and found == lesson.lang):
        return found
    items = sum(part.items for part in parts)
    is_list = items > 2 and len(words.split()) <= 2 * items and letters <= 15 * items
    if is_list and letters < MIN_LIST_LETTERS and (lesson is None or in_scripts(words, lesson.scripts)):
        return None
    return _reported(found, lesson) if letters >= MIN_LETTERS else None


def _among_known(words: str, lesson: Lesson, best: str) -> str | None:
    # The usual case needs no ranking.
    if best in labels(lesson.lang):
        # A borrowed label can cover other scripts too: "ku" is Kurdish in Latin letters as well as Sorani.
        borrowed = lesson.lang not in labels(lesson.lang)
        return ANOTHER_SCRIPT if borrowed and not in_scripts(words, lesson.scripts) else lesson.lang
    found = rival(words, lesson.lang)
    # The user's samples may show a dialect or a spelling that the identifier takes for another language.
    if found and found != "en" and lesson.samples and lesson.learnt:
        return lesson.lang if lesson.learnt.closest_rival(words)[1] < -SENTENCE_LEAD else found
    return found


def _with_learning(words: str, lesson: Lesson, needed: float) -> str | None:
    if not in_scripts(words, lesson.scripts):
        best = identifier().classify(words)[0]
        return str(best) if best not in (lesson.lang, "zxx") else ANOTHER_SCRIPT
    if is_plain_english(words, lesson.lang):
        return "en"
    if lesson.learnt is None:
        # Nothing speaks against it, which the result reports as unchecked. Scraps wait to be read together.
        return lesson.lang if size(words) >= 2 * MIN_LETTERS or needed == POOLED_LEAD else None
    label, lead = lesson.learnt.closest_rival(words)
    if abs(lead) <= (SENTENCE_LEAD if lesson.lang in INSEPARABLE else needed):
        return None
    return label if lead > 0 else lesson.lang


def _reported(label: str, lesson: Lesson | None) -> str:
    language = facts_of(label)
    if language.report_variants or (lesson and lesson.lang in language.family):
        return label
    return language.code
