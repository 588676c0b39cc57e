"""A gate is a study whose baseline is the reference, with divergence added."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalkit.api.studies import Results, execute
from evalkit.errors import InputError
from evalkit.gate.calls import Gate
from evalkit.language.codes import language_name
from evalkit.models import registry
from evalkit.models.base import Workspace
from evalkit.models.local.backend import Local
from evalkit.models.spec import ModelSpec
from evalkit.readers.texts import read_texts
from evalkit.readers.yaml_file import Document
from evalkit.runs.record import Limits
from evalkit.study import draft

log = logging.getLogger(__name__)


def gate(
    reference: str,
    candidates: Sequence[str],
    *,
    lang: str,
    text: Path | None,
    prompts: str | None,
    limit: int | None,
    max_tokens: int,
    max_kl: float,
    judge: Sequence[str],
    margin: float,
    name: str,
    max_cost: float | None,
    out: Path,
) -> Results:
    arms = draft.named_models([reference, *candidates])
    specs = [ModelSpec.model_validate(model) for model in arms.values()]
    if remote := [spec.model for spec in specs if not spec.local]:
        raise InputError(f"A gate needs logits, which {remote[0]} does not give. Name hf: or gguf: models.")
    documents = read_texts(text) if text else []
    sets = _sets(lang, prompts, limit, bool(documents))
    if documents and not _can_chat(specs[0]):
        if judge or prompts:
            raise InputError(
                f"{specs[0].model} has no chat template, so it cannot answer prompts. Give it a 'template'."
            )
        log.info("The reference has no chat template, so only KL on the text is measured.")
        sets = {}
    study = {
        "name": name,
        "arms": arms,
        "baseline": next(iter(arms)),
        "judge": [draft.written_model(flag) for flag in judge],
        "sets": draft.limited(sets, max_tokens),
    }
    limits = Limits(kl=max_kl, margin=margin)
    document = Document(Path("gate"), study, {})
    return execute(document, out, lambda pipeline: Gate(pipeline, lang, documents).run(limits), max_cost, None)


def _sets(lang: str, prompts: str | None, limit: int | None, has_text: bool) -> dict[str, Any]:
    if prompts:
        own = {lang: draft.own_set(prompts, lang, limit)["single"]}
    elif has_text and not draft.has_prompts(lang):
        log.info(f"There are no built-in prompts in {language_name(lang)}, so flags are counted in English alone.")
        own = {}
    else:
        own = {lang: draft.builtin_sets(lang, limit)["single"]}
    return own if lang == "en" else own | {"en": draft.english_set(limit)}


def _can_chat(spec: ModelSpec) -> bool:
    backend = registry.create(spec, Workspace(Path(), Path()))
    assert isinstance(backend, Local)
    return bool(backend.chat_format(backend.load_vocabulary()).source)
