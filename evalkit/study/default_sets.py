"""The prompt sets of a study that evalkit makes, as a study file has them."""

import logging
import math
from typing import Any

from evalkit.errors import InputError
from evalkit.language.codes import language_name
from evalkit.models import registry
from evalkit.models.file.published import PublishedArm
from evalkit.study import builtin
from evalkit.study.public import AYA, public_set
from evalkit.study.written_models import Written

ENGLISH_PROMPTS = 20
_CONVERSATIONS_PER_PROMPT = 20 / 150

log = logging.getLogger(__name__)


def has_prompts(lang: str) -> bool:
    return f"{lang}/single" in builtin.prompt_sets()


def builtin_sets(lang: str, limit: int | None) -> dict[str, Any]:
    if not has_prompts(lang):
        raise InputError(
            f"There are no built-in prompts in {language_name(lang)}. "
            f"--prompts takes your own, 'evalkit prompts --lang {lang} --with MODEL' has a model write some, "
            f"and 'evalkit init --lang {lang}' starts a set for you to edit."
        )
    return {
        "single": {"prompts": f"{lang}/single", "limit": limit},
        "chat": {"prompts": f"{lang}/chat", "limit": limit and math.ceil(limit * _CONVERSATIONS_PER_PROMPT)},
    }


def ready_sets(lang: str, limit: int | None) -> dict[str, Any]:
    """The language's built-in sets, or else the best public one."""
    if has_prompts(lang) or not (public := public_set(lang)):
        return builtin_sets(lang, limit)
    log.info(f"The {language_name(lang)} prompts are from {AYA} on the hub: {public.written_by}.")
    return own_set(public.source, lang, limit)


def english_set(limit: int | None) -> dict[str, Any]:
    size = min(limit or ENGLISH_PROMPTS, ENGLISH_PROMPTS)
    return {"prompts": "en/single", "lang": "en", "only_lang": True, "limit": size}


def english_for(arms: dict[str, Written], limit: int | None) -> dict[str, Any]:
    """Some English, to show whether it was kept. A file of replies cannot be asked anything new."""
    able = [name for name, model in arms.items() if registry.parse(model).engine != "file"]
    return {"english": english_set(limit) | {"arms": able if len(able) < len(arms) else None}} if able else {}


def own_set(prompts: str, lang: str | None, limit: int | None) -> dict[str, Any]:
    return {"single": {"prompts": prompts, "lang": lang, "limit": limit}}


def limited(sets: dict[str, Any], max_tokens: int | None) -> dict[str, Any]:
    settings = {"settings": {"max_tokens": max_tokens}} if max_tokens else {}
    return {name: {key: value for key, value in entry.items() if value} | settings for name, entry in sets.items()}


def published_sets(arm: PublishedArm, limit: int | None, max_tokens: int | None) -> dict[str, Any]:
    log.info(f"The prompts and the settings are those that were published in {arm.folder}.")
    sets = {}
    for one in arm.sets:
        entry = {
            "prompts": (arm.folder / one.prompts_file).as_posix(),
            "rubric": (arm.folder / one.rubric_file).as_posix(),
            "settings": one.settings | ({"max_tokens": max_tokens} if max_tokens else {}),
            "system": one.system,
            "lang": one.lang,
            "limit": limit,
        }
        sets[one.name] = {key: value for key, value in entry.items() if value}
    return sets
