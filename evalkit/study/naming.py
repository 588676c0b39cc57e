"""Finding a language among the names that data sets and tasks give to theirs."""

import re
from collections.abc import Iterable
from contextlib import suppress

import langcodes

from evalkit.language.codes import language_code
from evalkit.language.languages import facts_of

# Varieties that data sets give as the standard form of a language. Not every member will do: Indonesian is no Malay.
_STANDS_FOR = {"als": "sq", "azb-Arab": "azb", "pbt": "ps"}


def codes_of(names: Iterable[str]) -> dict[str, str]:
    """Of those that name a language."""
    codes = {}
    for name in names:
        with suppress(ValueError):
            codes[name] = language_code(re.sub(r"^([a-z]{3})_([A-Za-z]{4})(_\w+)?$", r"\1-\2", name))
    return codes


def names_for(lang: str, names: Iterable[str]) -> list[str]:
    """Of names such as `yor`, `Yoruba`, `swh_Latn` and `por_latn_braz`, those that fit the language best."""
    codes = codes_of(names)
    exact = [name for name, code in codes.items() if code == lang]
    found = exact or [name for name, code in codes.items() if _STANDS_FOR.get(code, code) in facts_of(lang).family]
    # Chinese, for one, has the same code in either script.
    script = langcodes.Language.get(lang).maximize().script or ""
    return [name for name in found if f"_{script.lower()}" in name.lower()] or found
