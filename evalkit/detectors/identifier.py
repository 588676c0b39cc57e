"""py3langid's model, and what it and the letters alone say about a piece of text."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import regex

from evalkit.detectors.findings import Code
from evalkit.language.languages import ENGLISH_WORDS, labels_of
from evalkit.language.scripts import SENTENCE_ENDS, latin_length

if TYPE_CHECKING:
    from evalkit.detectors.arrays import Classifier

# Less foreign text than this, in letters, could be a name or a loan word.
MIN_LETTERS = 20
# How far, per square root of the text's bytes, another language must lead the requested one.
MARGIN = 1.0
# Of the words in plain English, at least this part is ENGLISH_WORDS.
MIN_ENGLISH_WORDS = 0.15

_NOT_PROSE = re.compile(r"https?://\S+|\S{1,64}@\w\S+|\$\$.{1,500}?\$\$|\\\[.{1,500}?\\\]|</?\w[^<>\n]{0,80}>", re.S)
# A text with none of these cannot match that pattern, which saves the search.
_NOT_PROSE_SIGNS = ("://", "@", "$$", "\\[", "<")
_QUOTED = r"""(?P<quoted>"[^"\n]{1,400}"|“[^“”\n]{1,400}”|«[^«»\n]{1,400}»|(?<!\w)[‘'][^‘’'\n]{1,200}[’'](?!\w))"""
_PLAIN, _INNER_MARK = rf"""[^\n"“«‘'{SENTENCE_ENDS}]""", r"[.!?](?!\s)|(?<=\w)[‘']"
_LONGEST = 1000
# A quotation, or else a sentence. The second pattern is much faster, but does not cut a long one into pieces.
_SEGMENT, _WHOLE_SEGMENT = (
    re.compile(rf"""{_QUOTED}|[^\n"“«]{inside}[{SENTENCE_ENDS}]?""")
    for inside in (f"(?:{_PLAIN}|{_INNER_MARK}){{0,{_LONGEST}}}", f"(?:{_PLAIN}+|{_INNER_MARK})*")
)


class Segment(NamedTuple):
    words: str
    span: tuple[int, int]
    # A quotation with other text beside it.
    aside: bool
    quoted: bool
    # One for each comma, and one more.
    items: int
    size: int


def segments(code: Code) -> Iterator[Segment]:
    """The sentences and quotations, less code and links."""
    # numpy is slow to import, and many commands never get here.
    from evalkit.detectors.arrays import only_letters

    prose = code.blanked()
    if any(map(prose.__contains__, _NOT_PROSE_SIGNS)):
        prose = _NOT_PROSE.sub(lambda found: "\n" * len(found[0]), prose)
    length, letters = len(prose.strip()), only_letters(prose)
    for found in _sentences(prose):
        start, end = span = found.span()
        if words := " ".join(letters[start:end].split()):
            quoted = bool(found["quoted"])
            aside = quoted and end - start < 0.9 * length
            yield Segment(words, span, aside, quoted, found[0].count(",") + 1, size(words))


def _sentences(prose: str) -> Iterator[re.Match[str]]:
    for found in _WHOLE_SEGMENT.finditer(prose):
        if len(found[0]) > _LONGEST:
            yield from _SEGMENT.finditer(prose, found.start())
            return
        yield found


def size(words: str) -> int:
    """In letters."""
    return latin_length(words) - words.count(" ")


@cache
def identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    model = LanguageIdentifier.from_model_file(MODEL_FILE)
    # It is stored in 16 bits, which numpy would widen again for every sentence.
    model.nb_ptc = model.nb_ptc.astype("float32")
    return model


def best_labels(texts: Sequence[str]) -> list[str]:
    """The likeliest language of each. One call for many texts is faster than a call for each."""
    return _classifier().best(texts) if texts else []


@cache
def _classifier() -> Classifier:
    from evalkit.detectors.arrays import Classifier

    return Classifier(identifier())


@cache
def labels(lang: str) -> frozenset[str]:
    """The identifier's labels that count as this language."""
    return labels_of(lang) & frozenset(identifier().labels)


def feature_counts(words: str) -> dict[int, int]:
    """How often each of the model's letter sequences occurs."""
    from py3langid.langid import visit_counts

    from evalkit.detectors.arrays import encoded

    model = identifier()
    return visit_counts(model.tk_nextmove, _row_starts(), model.tk_output, encoded(words)) or {}


@cache
def _row_starts() -> list[int]:
    return [row << 8 for row in identifier().tk_row]


def rival(words: str, lang: str | None) -> str | None:
    """The best label, if it clearly beats the requested language, or the second best if none was requested."""
    (best, top), *others = identifier().rank(words)
    own = labels(lang) if lang else frozenset()
    second = next((score for label, score in others if not own or label in own), top)
    # "zxx" is the label for text in no language.
    if best in own or best == "zxx" or top - second < MARGIN * len(words.encode()) ** 0.5:
        return None
    return str(best)


def is_plain_english(words: str, lang: str) -> bool:
    """The identifier's word is not enough, since it must call an unknown language something."""
    listed = words.lower().split()
    common = [word for word in listed if word in ENGLISH_WORDS]
    if len(set(common)) < 2 or len(common) < MIN_ENGLISH_WORDS * len(listed):
        return False
    return rival(words, lang) == "en" if labels(lang) else identifier().classify(words)[0] == "en"


def in_scripts(words: str, scripts: tuple[str, ...]) -> bool:
    """A fifth is enough: names and terms often stay in Latin letters."""
    return not scripts or size(_outside(scripts).sub("", words)) >= size(words) / 5


@cache
def _outside(scripts: tuple[str, ...]) -> regex.Pattern[str]:
    try:
        return regex.compile("[^" + "".join(rf"\p{{Script={script}}}" for script in scripts) + "]+")
    except regex.error:
        # Unicode has no such script, so no letter can be held against the text.
        return regex.compile(" ")
