"""Words, folding and hashing, for any script."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from itertools import compress, count, groupby
from operator import ne
from typing import Any, Literal

import orjson
import regex

from evalkit.language.scripts import SCRIPTS, characters_of

# In scripts written without spaces, each letter, with its marks, counts as a word.
_UNSPACED = characters_of(script for script in SCRIPTS if script.unspaced)
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
# Apostrophes (mae'n), joiners, soft hyphens and Armenian intonation marks stand inside words.
_INSIDE = r"['’ʼ\u200c\u200d\u00ad՚՛՜՞]"
WORD = regex.compile(rf"{_LETTER}+(?:{_INSIDE}{_LETTER}+)*|[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*", regex.V1)
_SURROGATE = re.compile("[\ud800-\udfff]")
_INVISIBLE = re.compile("[\u200b-\u200d\u00ad\ufeff՛՜՞]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# All that decomposes into marks alone: the marks, and two half-width kana signs.
_MANY_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{100,}")
_SHORT_TEXT = 500


def words(text: str) -> list[str]:
    return WORD.findall(text)


def composed(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    """As `unicodedata.normalize`, which alone would take a minute to sort 200,000 marks on one letter."""
    if len(text) > _SHORT_TEXT and not text.isascii():
        text = _MANY_MARKS.sub(lambda marks: _in_order(marks[0], "NFD" if form == "NFC" else "NFKD"), text)
    return unicodedata.normalize(form, text)


def _in_order(marks: str, form: Literal["NFD", "NFKD"]) -> str:
    """Unicode's order: by combining class, and never past a mark of class 0."""
    apart = marks.translate({ord(mark): unicodedata.normalize(form, mark) for mark in set(marks)})
    fixed = {mark for mark in set(apart) if not unicodedata.combining(mark)}
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in groupby(apart, fixed.__contains__))


def normalise(text: str) -> str:
    """Text without the differences that readers do not see: composition, joiners, the apostrophe's shape."""
    text = composed(_INVISIBLE.sub("", text), "NFKC")
    return text.replace("’", "'").replace("ʼ", "'").replace("՚", "'")


def fold(text: str) -> str:
    return normalise(text).casefold()


def encodable(text: str) -> str:
    """JSON can carry half a surrogate pair, which UTF-8 cannot: it becomes U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """One line, with control characters spelt out, so that they cannot act on a terminal or reorder a page."""
    line = text.replace("\r\n", "\n").replace("\n", " ↵ ").replace("\t", " ")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0]).strip("'"), line)


def ends_mid_letter(text: str) -> bool:
    """A cut inside a letter leaves up to three of its bytes, each of which may have become U+FFFD."""
    return 0 < len(text) - len(text.rstrip("\ufffd")) <= 3


def common_prefix(a: Sequence[object], b: Sequence[object]) -> int:
    """How many letters, or tokens, the two start with alike."""
    # A plain loop would be slower, and this runs for every slot each time that a local model starts a sequence.
    differing_positions = compress(count(), map(ne, a, b, strict=False))
    return next(differing_positions, min(len(a), len(b)))


def digest(*parts: Any) -> str:
    """A 128-bit hash of the parts' canonical JSON."""
    options = orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
    return hashlib.sha256(orjson.dumps(parts, default=_fields, option=options)).hexdigest()[:32]


def _fields(value: Any) -> dict[str, Any]:
    """The fields that a type names in `ADDED_LATER` count only when they are set, so older hashes stay the same."""
    added = getattr(value, "ADDED_LATER", ())
    return {name: part for name, part in vars(value).items() if part is not None or name not in added}
