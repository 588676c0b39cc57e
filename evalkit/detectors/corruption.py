"""Corrupt tokens: what no writer would have typed."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import regex

from evalkit.detectors.findings import Code, Finding
from evalkit.language.scripts import SCRIPTS, characters_of

_CONTROLS = "\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufffe\uffff"
_BAD_CHARACTERS = re.compile(f"(?P<bytes>\ufffd+)|[{_CONTROLS}]+")
_BAD_CHARACTER = re.compile(f"[\ufffd{_CONTROLS}]")
_MARKUP = re.compile(
    r"(?P<always><unused\d+>|<\|reserved_\w+\|>|\[PAD\d+\]|\[control_\d+\])"
    r"|(?P<byte>(?:<0x[0-9A-F]{2}>)+)"
    r"|<[|｜][^\s<>|｜]{1,40}[|｜]?>|<\w{1,20}\|>"
    r"|</?(?:s|bos|eos|pad|unk|think|start_of_turn|end_of_turn|<SYS>)>|<extra_id_\d+>|\[/?INST\]|\[(?:UNK|PAD|SEP)\]"
)
# How tokenizers write a space or a line break inside a token.
_RAW_PIECES = re.compile(r"▁[^\W\d_]+|(?<=[a-z.,])[ĠĊ][a-zA-ZĊ]+")
# UTF-8 read as Windows-1252: a lead byte and its continuation bytes.
_FOLLOWER = "[\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_MOJIBAKE = re.compile(
    rf"(?:[Â-ß]{_FOLLOWER}|[à-ï]{_FOLLOWER}{{2}}){{2,}}|ðŸ{_FOLLOWER}*|â[€„†‚]{_FOLLOWER}|â€|à[¤¥]{_FOLLOWER}"
    rf"|(?<![A-Z])(?:Â[\x80-\xbf]|Ã{_FOLLOWER})|(?<=[a-z])[ÄÅ]{_FOLLOWER}"
)
# A text with none of these letters cannot match the pattern, which saves the search.
_RAW_PIECE_SIGNS = "▁ĠĊ"
_MOJIBAKE_SIGNS = "ÂÃÄÅÎÏÐÑÒÓÔÕÖ×ØÙàáâãäåæçèéêëìíïð"
# Many languages have those letters, but not before a continuation byte.
_LEAD_AND_FOLLOWER = re.compile(f"[Â-ð]{_FOLLOWER}")

# To find words of two scripts quickly, a text is rewritten with a one-letter tag for each character's script.
_TAG_BY_NAME = {script.name: chr(ord("A") + number) for number, script in enumerate(SCRIPTS)}
_SCRIPT_BY_TAG = {_TAG_BY_NAME[script.name]: script for script in SCRIPTS}
_LATIN, _GREEK, _NO_SCRIPT = _TAG_BY_NAME["Latin"], _TAG_BY_NAME["Greek"], " "
_LETTER_OR_MARK = regex.compile(r"[\p{L}\p{M}]")
_SCRIPT_PATTERNS = {script: regex.compile(characters_of([script])) for script in SCRIPTS}
_WORD_OF_TWO_SCRIPTS = re.compile(r"(?<![^ ])([^ ])\1*+[^ ]+")
_RUN_OF_ONE_SCRIPT = re.compile(r"(.)\1*")
_ROMAN_NUMERAL = re.compile("[IVX]+")
_MARK = regex.compile(r"\p{M}")
_LINK = re.compile(r"https?://\S+|\\[a-z]+")


def find_corruption(text: str, code: Code, prompt: str = "") -> Iterator[Finding]:
    """What the prompt itself holds is no fault of the reply."""
    for kind, start, end in _suspects(text, code):
        if kind == "invalid bytes" or text[start:end] not in prompt:
            yield Finding("corrupt", kind, start, end)


def _suspects(text: str, code: Code) -> Iterator[tuple[str, int, int]]:
    for found in _BAD_CHARACTERS.finditer(text) if _BAD_CHARACTER.search(text) else ():
        kind = "invalid bytes" if found["bytes"] else "control character"
        yield kind, found.start(), found.end()
    if "<" in text or "[" in text:
        yield from _markup(text, code)
    if text.isascii():
        return
    letters = set(text)
    for kind, pattern, signs in [
        ("byte token", _RAW_PIECES, _RAW_PIECE_SIGNS),
        ("mojibake", _MOJIBAKE, _MOJIBAKE_SIGNS),
    ]:
        if letters.isdisjoint(signs) or (pattern is _MOJIBAKE and not _LEAD_AND_FOLLOWER.search(text)):
            continue
        for found in pattern.finditer(text):
            if found.start() not in code:
                yield kind, found.start(), found.end()
    # One of the tags is that of blanks and punctuation, so two scripts make three.
    if len(set(map(_tag, letters))) > 2:
        tags = {ord(letter): _tag(letter) for letter in letters}
        for start, end in _glued(text, text.translate(tags), code):
            yield "mixed scripts", start, end


def _markup(text: str, code: Code) -> Iterator[tuple[str, int, int]]:
    # With text on both sides, <s>...</s> is HTML for struck-out words.
    struck_out = 0 < text.find("<s>") < text.find("</s>") < len(text.rstrip()) - len("</s>")
    for found in _MARKUP.finditer(text):
        excused = found.start() in code or (struck_out and found[0] in ("<s>", "</s>"))
        if found["always"] or not excused:
            kind = "byte token" if found["byte"] else "special token"
            yield kind, found.start(), found.end()


@cache
def _tag(letter: str) -> str:
    if _LETTER_OR_MARK.match(letter):
        for script, pattern in _SCRIPT_PATTERNS.items():
            if pattern.match(letter):
                return _TAG_BY_NAME[script.counts_as or script.name]
    return _NO_SCRIPT


class _Run(NamedTuple):
    """A part of a word that is in one script."""

    tag: str
    text: str


def _glued(text: str, tagged: str, code: Code) -> Iterator[tuple[int, int]]:
    """Words in which one script runs into another. `tagged` has a tag for each character of the text."""
    counts = Counter(tagged)
    plain_vowels: list[tuple[int, int]] = []
    for word in _WORD_OF_TWO_SCRIPTS.finditer(tagged):
        start, end = word.span()
        runs = [_Run(run[1], text[run.start() : run.end()]) for run in _RUN_OF_ONE_SCRIPT.finditer(tagged, start, end)]
        # Code may mix scripts, in its strings and comments. A script with only a letter or two in the whole text
        # is debris even there, unless it is Greek.
        if start in code and all(counts[run.tag] > 2 or run.tag == _GREEK for run in runs):
            continue
        since_last_blank = text[max(0, start - 60) : end].rpartition(" ")[2]
        if _is_usual(runs, counts) or _LINK.search(since_last_blank):
            continue
        borrowed = _borrowed_letters(runs)
        if not borrowed:
            yield start, end
        elif set(borrowed) <= set("aeiouy"):
            plain_vowels.append((start, end))
    # Models let a plain Latin vowel slip in too. It is a way of spelling only if it comes again.
    if len(plain_vowels) == 1:
        yield from plain_vowels


def _borrowed_letters(runs: list[_Run]) -> str:
    """Its other letters, if the word is in one script but for look-alikes, each by itself, or a Roman numeral."""
    if len(runs) == 2 and len(runs[0].text) > 2 and _ROMAN_NUMERAL.fullmatch(runs[1].text):
        return runs[1].text
    for host in sorted({run.tag for run in runs}):
        guests = [run.text for run in runs if run.tag != host]
        if all(len(set(text)) == 1 and text[0] in _SCRIPT_BY_TAG[host].borrows for text in guests):
            return "".join(guests)
    return ""


def _is_usual(runs: list[_Run], counts: Counter[str]) -> bool:
    """Whether people write such a word: a unit such as μm, or a name or a loan word with a particle."""
    native_tags = set()
    for run in runs:
        is_symbol = run.tag == _GREEK and len(run.text) == 1
        if run.tag != _LATIN and not is_symbol:
            native_tags.add(run.tag)
    if not native_tags:
        return True
    if len(native_tags) == 2:
        one, other = (_SCRIPT_BY_TAG[tag] for tag in native_tags)
        return one.mixes_with == other.name or other.mixes_with == one.name
    if len(native_tags) > 2:
        return False

    (tag,) = native_tags
    joins = _SCRIPT_BY_TAG[tag].joins_latin
    is_name = not any(run.text.islower() for run in runs if run.tag == _LATIN)
    if joins == "anywhere":
        # Any Latin word may be joined on, if a fair part of the text is in this script.
        return is_name or counts[tag] * 5 > counts[_LATIN]
    if joins == "never" or len(runs) > 2:
        return False
    first, second = runs
    if first.tag == tag:
        return is_name and joins == "prefixes and endings" and len(first.text) <= 4
    # A loan word takes an ending as a name does. A lone letter, or a vowel sign hung on one, is debris.
    if not is_name and (len(first.text) < 2 or not first.text.isascii() or _MARK.match(second.text)):
        return False
    if joins == "short endings":
        return len(first.text) > 1 and len(second.text) <= 4
    return True
