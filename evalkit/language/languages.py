"""What is known of each language, from languages.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class LanguageFacts:
    code: str
    # It is written in several scripts as a matter of course, so the script is no part of a request for it.
    any_script: bool = False
    # Other codes for the same written language. A reply in any of them counts as a reply in each of the others.
    variants: tuple[str, ...] = ()
    # A reply that is found to be in a variant is reported under the variant's code, and not under `code`.
    report_variants: bool = False

    # The rest are patterns, by which the judge's mask knows that a model describes itself.
    # What stands before, and what stands after, the name in "I am X".
    before_name: tuple[str, ...] = ()
    after_name: tuple[str, ...] = ()
    # What a model says that it is: "assistant".
    kinds: tuple[str, ...] = ()
    # How it says where it comes from: "I was trained".
    made: tuple[str, ...] = ()
    # The names of well-known models and their makers, as this language's script spells them.
    models: tuple[str, ...] = ()
    makers: tuple[str, ...] = ()

    @property
    def family(self) -> tuple[str, ...]:
        return (self.code, *self.variants)


def _language(code: str, table: dict[str, Any]) -> LanguageFacts:
    facts = dict(table)
    for key, value in table.items():
        if isinstance(value, list):
            facts[key] = tuple(value)
    return LanguageFacts(code, **facts)


_DATA = tomllib.loads(Path(__file__).with_name("languages.toml").read_text("utf-8"))
LANGUAGES = tuple(_language(code, table) for code, table in _DATA.items())
_BY_CODE = {code: language for language in LANGUAGES for code in language.family}


def facts_of(code: str) -> LanguageFacts:
    """A variant has the facts of its language. A language that is not listed has the defaults."""
    return _BY_CODE.get(code) or LanguageFacts(code)


_IDENTIFIER = tomllib.loads(Path(__file__).with_name("identifier.toml").read_text("utf-8"))
CONFUSED = frozenset(_IDENTIFIER["confused"])
INSEPARABLE = frozenset(_IDENTIFIER["inseparable"])
ENGLISH_WORDS = frozenset(_IDENTIFIER["english_words"].split())
EVERYDAY_NAMES: dict[str, str] = _IDENTIFIER["names"]


def labels_of(code: str) -> frozenset[str]:
    """What an identifier may call text in this language."""
    return frozenset(_IDENTIFIER["labels"].get(code) or facts_of(code).family)
