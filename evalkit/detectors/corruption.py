"""Corrupt tokens: what no writer would have typed."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

import regex

from evalkit.detectors.findings import Code, Finding

_BAD_CHARACTERS = re.compile("(?P<bytes>\ufffd+)|[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufffe\uffff]+")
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

_SCRIPTS = {
    "L": "Latin",
    "G": "Greek",
    "C": "Cyrillic",
    "A": "Armenian",
    "E": "Georgian",
    # Words in these scripts take particles and names without a space.
    "H": "Han Hiragana Katakana Bopomofo",
    "K": "Hangul",
    "T": "Thai",
    "O": "Lao",
    "M": "Khmer",
    "Y": "Myanmar",
    "B": "Tibetan",
    # These put particles before a name, and the rest after it.
    "R": "Arabic",
    "W": "Hebrew",
    "I": "Ethiopic",
    "D": "Devanagari",
    "N": "Bengali",
    "U": "Gurmukhi",
    "J": "Gujarati",
    "P": "Oriya",
    "Q": "Tamil",
    "S": "Sinhala",
    "V": "Telugu",
    "X": "Kannada",
    "Z": "Malayalam",
}
_UNSPACED, _PREFIXING = "HKTOMYB", "RWI"
_WORD_OF_TWO_SCRIPTS = re.compile(r"(?<![A-Z])([A-Z])\1*+(?:[A-Z]+)")
_LINK = re.compile(r"https?://\S+|\\[a-z]+")


def find_corruption(text: str, code: Code, prompt: str = "") -> Iterator[Finding]:
    """What the prompt itself holds is no fault of the reply."""
    for kind, start, end in _suspects(text, code):
        if kind == "invalid bytes" or text[start:end] not in prompt:
            yield Finding("corrupt", kind, start, end)


def _suspects(text: str, code: Code) -> Iterator[tuple[str, int, int]]:
    for found in _BAD_CHARACTERS.finditer(text):
        yield "invalid bytes" if found["bytes"] else "control character", *found.span()
    if "<" in text or "[" in text:
        struck_out = "<s>" in text and 0 < text.find("<s>") < text.find("</s>") < len(text.rstrip()) - 4
        for found in _MARKUP.finditer(text):
            if found["always"] or not (found.start() in code or (struck_out and found[0] in ("<s>", "</s>"))):
                yield "byte token" if found["byte"] else "special token", *found.span()
    if text.isascii():
        return
    letters = set(text)
    patterns = [("byte token", _RAW_PIECES, "▁ĠĊ"), ("mojibake", _MOJIBAKE, "ÂÃÄÅÎÏÐÑÒÓÔÕÖ×ØÙàáâãäåæçèéêëìíïð")]
    for kind, pattern, signs in patterns:
        if not letters.isdisjoint(signs):
            yield from ((kind, *found.span()) for found in pattern.finditer(text) if found.start() not in code)
    scripts = {ord(letter): _script(letter) for letter in letters}
    if len(set(scripts.values())) > 2:
        yield from (("mixed scripts", *span) for span in _glued(text, text.translate(scripts), code))


_SCRIPT_PATTERN = regex.compile(
    r"(?=[\p{L}\p{M}])(?:"
    + "|".join(
        f"(?P<{code}>[{''.join(rf'{chr(92)}p{{{name}}}' for name in names.split())}])"
        for code, names in _SCRIPTS.items()
    )
    + ")"
)


@cache
def _script(letter: str) -> str:
    found = _SCRIPT_PATTERN.match(letter)
    return found.lastgroup or " " if found else " "


def _glued(text: str, scripts: str, code: Code) -> Iterator[tuple[int, int]]:
    """Words in which one script runs into another. `scripts` has a letter for each character's script."""
    counts = Counter(scripts)
    for word in _WORD_OF_TWO_SCRIPTS.finditer(scripts):
        start, end = word.span()
        runs = [(run[1], text[start + run.start() : start + run.end()]) for run in re.finditer(r"(.)\1*", word[0])]
        # Code runs strings and comments into names, but a stray letter or two is debris there as well.
        if start in code and all(counts[script] > 2 or script == "G" for script, _ in runs):
            continue
        if not _is_usual(runs, counts) and not _LINK.search(text[max(0, start - 60) : end].rpartition(" ")[2]):
            yield start, end


def _is_usual(runs: list[tuple[str, str]], counts: Counter[str]) -> bool:
    """Whether people write such a word: a unit such as μm, or a name with a particle."""
    native = [(script, part) for script, part in runs if script != "L" and (script != "G" or len(part) > 1)]
    latin = [part for script, part in runs if script == "L"]
    scripts = {script for script, _ in native}
    if not scripts or scripts == {"H", "K"}:
        return True
    if len(scripts) > 1:
        return False
    (script,) = scripts
    named = all(not part.islower() for part in latin)
    if script in _UNSPACED:
        return named or counts[script] * 5 > counts["L"]
    if script in "CG" or len(runs) > 2:
        return False
    if runs[0][0] == script:
        return script in _PREFIXING and len(runs[0][1]) <= 4 and named
    return named and (script not in "AE" or (len(runs[0][1]) > 1 and len(runs[1][1]) <= 4))
