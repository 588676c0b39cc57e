"""Whether a reply is in the requested language, judged sentence by sentence."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex

from evalkit.detectors.findings import Code, Finding

# Less foreign text than this, in letters, could be a name or a loan word.
MIN_LETTERS = 20
# How far, per square root of the text's bytes, another language must lead the requested one.
MARGIN = 1.0

_NOT_PROSE = re.compile(r"https?://\S+|\S{1,64}@\w\S+|\$\$.{1,500}?\$\$|\\\[.{1,500}?\\\]|</?\w[^<>\n]{0,80}>", re.S)
_SEGMENT = re.compile(
    r"""(?P<quoted>"[^"\n]{1,400}"|“[^“”\n]{1,400}”|«[^«»\n]{1,400}»|(?<!\w)[‘'][^‘’'\n]{1,200}[’'](?!\w))"""
    r"""|[^\n"“«](?:[^\n"“«‘'.!?。！？।։؟။។።]|[.!?](?!\s)|(?<=\w)[‘']){0,1000}[.!?。！？।։؟။។።]?"""
)
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}'’]+")
_WIDE = re.compile("[\u2e80-\ud7af]")
# The identifier's labels for one written language. It also has no `nb` or `fil`.
_FAMILIES = [{"zh", "wuu", "yue"}, {"ar", "arz", "ary"}, {"no", "nn", "nb"}, {"tl", "fil"}, {"en", "pcm"}]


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
    family = next((family for family in _FAMILIES if lang in family), {lang})
    return frozenset(family & set(_identifier().labels))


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
        # A quotation may be in any language, unless there is nothing else.
        if found is None or (segment["quoted"] and found != lang and len(segment[0]) < 0.9 * len(prose.strip())):
            unclear += [] if segment["quoted"] else [words]
            continue
        letters[found] += _size(words)
        if found != lang:
            foreign.append((len(words), segment.span()))
    # Lists and short lines say little one by one, but enough together.
    if len(unclear) > 1 and (found := _identify(pooled := " ".join(unclear), lang)):
        letters[found] += _size(pooled)
    if not letters:
        return Language("undetermined")
    if lang is None:
        return Language(letters.most_common(1)[0][0])
    share = letters[lang] / letters.total()
    if share >= 0.5:
        return Language(lang, share)
    other = next(found for found, _ in letters.most_common() if found != lang)
    return Language(other, share, Finding("wrong_language", other, *(max(foreign)[1] if foreign else (0, len(text)))))


def _size(words: str) -> int:
    """In letters. One of an ideographic script says about as much as three Latin ones."""
    return len(words) - words.count(" ") + (0 if words.isascii() else 2 * len(_WIDE.findall(words)))


def _identify(words: str, lang: str | None) -> str | None:
    size = _size(words)
    if size < MIN_LETTERS // 2:
        return None
    # The usual case needs no ranking.
    if lang and _identifier().classify(words)[0] in _labels(lang):
        return lang
    (best, top), *others = _identifier().rank(words)
    rival = next(score for label, score in others if not lang or label in _labels(lang))
    if size < MIN_LETTERS or best == "zxx" or top - rival < MARGIN * math.sqrt(len(words.encode())):
        return None
    return str(next((min(family, key=len) for family in _FAMILIES[:2] + _FAMILIES[4:] if best in family), best))
