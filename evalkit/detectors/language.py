"""Whether a reply is in the requested language, judged sentence by sentence."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex

from evalkit.detectors.findings import Code, Finding
from evalkit.language.languages import facts_of
from evalkit.language.scripts import SENTENCE_ENDS, latin_length

# Less foreign text than this, in letters, could be a name or a loan word.
MIN_LETTERS = 20
# How far, per square root of the text's bytes, another language must lead the requested one.
MARGIN = 1.0

_NOT_PROSE = re.compile(r"https?://\S+|\S{1,64}@\w\S+|\$\$.{1,500}?\$\$|\\\[.{1,500}?\\\]|</?\w[^<>\n]{0,80}>", re.S)
# A quotation, or else a sentence.
_SEGMENT = re.compile(
    r"""(?P<quoted>"[^"\n]{1,400}"|“[^“”\n]{1,400}”|«[^«»\n]{1,400}»|(?<!\w)[‘'][^‘’'\n]{1,200}[’'](?!\w))"""
    rf"""|[^\n"“«](?:[^\n"“«‘'{SENTENCE_ENDS}]|[.!?](?!\s)|(?<=\w)[‘']){{0,1000}}[{SENTENCE_ENDS}]?"""
)
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}'’]+")


@dataclass(frozen=True)
class Language:
    # The commonest language, "undetermined", or "unchecked" where the identifier does not know the requested one.
    found: str
    # Of the text whose language is clear, the part in the requested language.
    share: float | None = None
    finding: Finding | None = None


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    # It is stored in 16 bits, which numpy would widen again for every sentence.
    identifier.nb_ptc = identifier.nb_ptc.astype("float32")
    return identifier


@cache
def _labels(lang: str) -> frozenset[str]:
    """The identifier's labels that count as this language. It has none of its own for some, such as `nb` and `fil`."""
    return frozenset(facts_of(lang).family) & frozenset(_identifier().labels)


def check_language(text: str, code: Code, lang: str | None) -> Language:
    if lang and not _labels(lang):
        return Language("unchecked")
    prose = _NOT_PROSE.sub(lambda found: "\n" * len(found[0]), code.blanked())
    letters: Counter[str] = Counter()
    foreign: list[tuple[int, tuple[int, int]]] = []
    unclear: list[str] = []
    for segment in _SEGMENT.finditer(prose):
        words = _NOT_LETTERS.sub(" ", segment[0]).strip()
        found = _identify(words, lang)
        if found is None:
            if not segment["quoted"]:
                unclear.append(words)
            continue
        # A quotation may be in any language, unless there is nothing else.
        if segment["quoted"] and found != lang and len(segment[0]) < 0.9 * len(prose.strip()):
            continue
        letters[found] += _size(words)
        if found != lang:
            foreign.append((len(words), segment.span()))
    # Lists and short lines say little one by one, but enough together.
    if len(unclear) > 1:
        pooled = " ".join(unclear)
        found = _identify(pooled, lang)
        if found:
            letters[found] += _size(pooled)
    if not letters:
        return Language("undetermined")
    if lang is None:
        return Language(letters.most_common(1)[0][0])
    share = letters[lang] / letters.total()
    if share >= 0.5:
        return Language(lang, share)
    other = next(found for found, _ in letters.most_common() if found != lang)
    start, end = 0, len(text)
    if foreign:
        # The longest foreign sentence is the evidence.
        _, (start, end) = max(foreign)
    return Language(other, share, Finding("wrong_language", other, start, end))


def _size(words: str) -> int:
    """In letters."""
    return latin_length(words) - words.count(" ")


def _identify(words: str, lang: str | None) -> str | None:
    size = _size(words)
    if size < MIN_LETTERS // 2:
        return None
    # The usual case needs no ranking.
    if lang and _identifier().classify(words)[0] in _labels(lang):
        return lang
    (best, top), *others = _identifier().rank(words)
    # The best must beat the requested language, or the second best if none was requested.
    rival = next(score for label, score in others if not lang or label in _labels(lang))
    # "zxx" is the label for text in no language.
    if size < MIN_LETTERS or best == "zxx" or top - rival < MARGIN * math.sqrt(len(words.encode())):
        return None
    language = facts_of(best)
    return str(best) if language.report_variants else language.code
