"""What is known of each script, from scripts.toml."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Script:
    name: str
    # It is written without spaces between words.
    unspaced: bool = False
    # What writers attach to a name in Latin letters, with no space between them.
    joins_latin: Literal["never", "short endings", "endings", "prefixes and endings", "anywhere"] = "never"
    # Where words are checked for mixed scripts, its letters count as this other script's.
    counts_as: str | None = None
    # One word may hold letters of both this script and the other.
    mixes_with: str | None = None
    # Look-alike letters of other scripts, which everyday spelling uses where a keyboard lacks the right one.
    borrows: str = ""
    # A phrase or a name from languages.toml does not match right after, or right before, a letter of this script.
    phrases_start_words: bool = False
    phrases_end_words: bool = False


_DATA = tomllib.loads(Path(__file__).with_name("scripts.toml").read_text("utf-8"))
SCRIPTS = tuple(Script(name, **facts) for name, facts in _DATA["scripts"].items())
# Ready to stand between the square brackets of a pattern.
SENTENCE_ENDS = re.escape("".join(_DATA["sentence_ends"]))

# The ideographic scripts start at U+2E80.
_WIDE = re.compile("[\u2e80-\U0010ffff]")


def characters_of(scripts: Iterable[Script]) -> str:
    """Ready to stand between the square brackets of a pattern for the `regex` module."""
    return "".join(rf"\p{{{script.name}}}" for script in scripts)


def latin_length(text: str) -> int:
    """The text's length, with an ideographic letter as three: it says about as much as three Latin ones."""
    if text.isascii():
        return len(text)
    return len(text) + 2 * len(_WIDE.findall(text))
