"""Language codes and names. They resolve exactly, or not at all."""

import difflib
import re
from functools import cache

import langcodes
from langcodes.data_dicts import LIKELY_SUBTAGS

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
    usual = _usual_script(code)
    if found.script and code not in _ANY_SCRIPT and found.script != usual:
        if _UNICODE_SCRIPTS.get(found.script, (found.script,))[0] != _UNICODE_SCRIPTS.get(usual or "", (usual,))[0]:
            return f"{code}-{found.script}"
    return str(code)


@cache
def language_name(code: str) -> str:
    return str(langcodes.Language.get(code).display_name())


def scripts_of(code: str) -> tuple[str, ...]:
    """The Unicode scripts that this code asks for. Empty if that is not known."""
    script = langcodes.Language.get(code).script or _usual_script(code)
    return _UNICODE_SCRIPTS.get(script, (script,)) if script else ()


def _usual_script(code: str) -> str | None:
    # Asked about a language that it does not list, langcodes would guess Latin.
    for listed in (code, langcodes.data_dicts.MACROLANGUAGES.get(code)):
        if listed in LIKELY_SUBTAGS:
            return langcodes.Language.get(LIKELY_SUBTAGS[listed]).script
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


def _from_name(name: str) -> langcodes.Language | None:
    if name.lower() in EVERYDAY_NAMES:
        return langcodes.Language.get(EVERYDAY_NAMES[name.lower()])
    try:
        found = langcodes.find(name)
    except LookupError:
        return None
    # langcodes settles for a known name that the text starts with. Then what follows changes nothing.
    from language_data import names

    trie = names.load_trie(names.data_filename("trie/und/name_to_language.marisa"))
    return found if names.normalize_name(name) in trie else None


def _from_qualified_name(written: str) -> langcodes.Language | None:
    """ "Romanized Nepali", "Serbian (Cyrillic)" or "Portuguese (Brazil)"."""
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
