"""What a gate is asked to check."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.errors import InputError
from evalkit.gating.record import Limits
from evalkit.language.codes import language_name
from evalkit.models import ollama, registry
from evalkit.models.base import Workspace
from evalkit.models.local.backend import Local
from evalkit.models.spec import ModelSpec
from evalkit.readers.texts import read_texts
from evalkit.study import default_sets
from evalkit.study.load import load_study, on_command_line
from evalkit.study.spec import Study
from evalkit.study.written_models import named_models, written_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GateRequest:
    # The models and the prompts that they answer. The reference is the first arm and the baseline.
    # The sets are named for their languages, the target's first.
    study: Study
    lang: str
    # Held-out text for KL. Without any, the reference's own replies are used.
    documents: Sequence[str]
    limits: Limits

    @property
    def reference(self) -> str:
        return next(iter(self.study.spec.arms))


def gate_request(
    models: Sequence[str],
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
) -> GateRequest:
    arms = named_models(models)
    specs = [registry.parse(model) for model in arms.values()]
    exports = [spec for spec in specs[1:] if isinstance(spec, ollama.Spec)]
    if unfit := [spec.model for spec in [specs[0], *(s for s in specs if s not in exports)] if not spec.can.logits]:
        raise InputError(
            f"A gate needs logits, which {unfit[0]} does not give. Name hf: or gguf: models, or ollama: candidates."
        )
    if text and len(exports) == len(specs) - 1:
        raise InputError("--text is for KL, which Ollama cannot give. Remove it, or name the gguf: file as well.")
    documents = read_texts(text) if text else []
    sets = _sets(lang, prompts, limit, bool(documents))
    if documents and not _can_chat(specs[0]):
        if judge or prompts or exports:
            raise InputError(
                f"{specs[0].model} has no chat template, so it cannot answer prompts. Give it a 'template'."
            )
        log.info("The reference has no chat template, so only KL on the text is measured.")
        sets = {}
    flags = {
        "name": name,
        "arms": arms,
        "baseline": next(iter(arms)),
        "judge": [written_model(flag) for flag in judge],
        "sets": default_sets.limited(sets, max_tokens),
    }
    return GateRequest(load_study(on_command_line(flags)), lang, documents, Limits(kl=max_kl, margin=margin))


def _sets(lang: str, prompts: str | None, limit: int | None, has_text: bool) -> dict[str, Any]:
    sets = {}
    if prompts:
        sets[lang] = default_sets.own_set(prompts, lang, limit)["single"]
    elif has_text and not default_sets.has_prompts(lang):
        log.info(f"There are no built-in prompts in {language_name(lang)}, so flags are counted in English alone.")
    else:
        sets[lang] = default_sets.builtin_sets(lang, limit)["single"]
    if lang != "en":
        sets["en"] = default_sets.english_set(limit)
    return sets


def _can_chat(spec: ModelSpec) -> bool:
    backend = registry.create(spec, Workspace(Path(), Path()))
    assert isinstance(backend, Local)
    return bool(backend.chat_format(backend.load_vocabulary()).source)
