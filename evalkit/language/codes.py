"""Language codes and names. They resolve exactly, or not at all."""

import difflib
import re
import unicodedata
from functools import cache

import langcodes
from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES

from evalkit.language.languages import EVERYDAY_NAMES, LANGUAGES

_ANY_SCRIPT = {language.code for language in LANGUAGES if language.any_script}
# Script codes that stand for several of Unicode's scripts, or for a style of one.
_UNICODE_SCRIPTS = {
    "Kore": ("Hang", "Hani"),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Aran": ("Arab",),
}
_ROMANISED = re.compile(r"\b(?:romani[sz]ed|roman|latin)\b(?: script)?", re.I)
_QUALIFIED = re.compile(r"(.+?) *\((.+)\)")


@cache
def language_code(written: str) -> str:
    """`cy` for `cy`, `CY`, `cy-GB`, `cym`, `Welsh` or `Cymraeg`. An unusual script is kept: `ne-Latn`."""
    written = written.strip()
    found = _from_tag(written) or _from_name(written) or _from_qualified_name(written)
    if found is None:
        raise ValueError(f"'{written}' is not a language. {_suggestion(written)}")
    code = found.prefer_macrolanguage().language or "und"
    if found.script and code not in _ANY_SCRIPT and _unicode(found.script)[:1] != _unicode(_usual_script(code))[:1]:
        return f"{code}-{found.script}"
    return str(code)


@cache
def language_name(code: str) -> str:
    return str(langcodes.Language.get(code).display_name())


def scripts_of(code: str) -> tuple[str, ...]:
    """The Unicode scripts that this code asks for. Empty if that is not known."""
    return _unicode(langcodes.Language.get(code).script or _usual_script(code))


def _unicode(script: str | None) -> tuple[str, ...]:
    return _UNICODE_SCRIPTS.get(script, (script,)) if script else ()


def _usual_script(code: str) -> str | None:
    # Asked about a language that it does not list, langcodes would guess Latin.
    for listed in (code, MACROLANGUAGES.get(code)):
        if listed in LIKELY_SUBTAGS:
            return str(langcodes.Language.get(LIKELY_SUBTAGS[listed]).script)
    return None


def _from_tag(written: str) -> langcodes.Language | None:
    if not langcodes.tag_is_valid(written):
        return None
    found = langcodes.Language.get(written)
    # Translation data writes a pair as en-ne, which is also a valid tag for the English of Niger.
    first, _, second = written.replace("_", "-").partition("-")
    if first == "en" and second.islower() and second in LIKELY_SUBTAGS and second not in ("ca", "in", "ie", "za"):
        raise ValueError(
            f"'{written}' looks like two languages. Write the one that the reply should be in, "
            f"such as {second}, or put a country in capitals, as in en-GB"
        )
    return found


def _from_name(written: str) -> langcodes.Language | None:
    name = written.lower().removesuffix(" language")
    unaccented = "".join(letter for letter in unicodedata.normalize("NFD", name) if not "\u0300" <= letter <= "\u036f")
    code = EVERYDAY_NAMES.get(name) or _named(name) or _named(unaccented)
    return langcodes.Language.get(code) if code else None


def _named(name: str) -> str | None:
    """In English, or else in any language. langcodes.find would settle for a name that this one starts with."""
    from language_data import names

    key = names.normalize_name(name)
    for language in ("en", "und"):
        trie = names.load_trie(names.data_filename(f"trie/{language}/name_to_language.marisa"))
        if key in trie:
            return str(names.get_trie_value(trie, key))
    return None


def _from_qualified_name(written: str) -> langcodes.Language | None:
    """Such as "Romanized Nepali", "Serbian (Cyrillic)" or "Portuguese (Brazil)"."""
    if _ROMANISED.search(written):
        found = _from_name(_ROMANISED.sub("", written).strip(" (),-"))
        return found and found.update_dict({"script": "Latn"})
    if (parts := _QUALIFIED.fullmatch(written)) and (found := _from_name(parts[1])):
        for kind in ("script", "territory"):
            try:
                return found.update(langcodes.find_name(kind, parts[2], "en"))
            except LookupError:
                continue
    return None


def _suggestion(written: str) -> str:
    from language_data.names import code_to_names

    codes = {tag for tag in LIKELY_SUBTAGS if "-" not in tag and tag != "und"}
    named = {code_to_names(code).get("en", code).lower(): code for code in sorted(codes)} | EVERYDAY_NAMES
    if close := difflib.get_close_matches(written.lower(), named, n=1, cutoff=0.75):
        return f"Did you mean {close[0].title()}? Write its code, {named[close[0]]}"
    return "Write a code such as cy, hy or ne, for one language"
