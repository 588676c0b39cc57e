"""Language codes and names."""

from functools import cache

import langcodes

from evalkit.language.languages import LANGUAGES

_ANY_SCRIPT = {language.code for language in LANGUAGES if language.any_script}


@cache
def language_code(written: str) -> str:
    """`cy` for `cy`, `CY`, `cy-GB`, `cym`, `Welsh` or `Cymraeg`. An unusual script is kept: `ne-Latn`."""
    written = written.strip()
    if langcodes.tag_is_valid(written):
        found = langcodes.Language.get(written).prefer_macrolanguage()
    else:
        try:
            found = langcodes.find(written)
        except LookupError:
            raise ValueError(f"'{written}' is not a language. Write a code such as cy, hy or ne") from None
    code = found.language or "und"
    if found.script and code not in _ANY_SCRIPT and found.script != langcodes.Language.get(code).maximize().script:
        return f"{code}-{found.script}"
    return str(code)


@cache
def language_name(code: str) -> str:
    return str(langcodes.Language.get(code).display_name())
