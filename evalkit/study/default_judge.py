"""The judge of a study that evalkit makes: the one that was named, a hosted one, or else the keyless one."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.models.openai.providers import PROVIDERS
from evalkit.study import keyless
from evalkit.study.written_models import Written, written_model

# By the variable that holds the key, in order of choice.
HOSTED_JUDGES = {
    "ANTHROPIC_API_KEY": "anthropic:claude-opus-5-6",
    "OPENAI_API_KEY": "openai:gpt-6.2-sol",
    **{provider.key_variable: f"{name}:{provider.judge}" for name, provider in PROVIDERS.items()},
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judging:
    judge: Written
    # For a judge that evalkit chose: which, and why.
    why: str = ""
    # Set if that is the keyless one.
    local: keyless.LocalJudge | None = None

    def study_keys(self) -> dict[str, Any]:
        """For a study. Rubric scores would be most of a local judge's time, and name no winner."""
        return {"judge": self.judge, "skip_unfit_judge": True} | ({"scores": False} if self.local else {})


def default_judge() -> Judging:
    for variable, model in HOSTED_JUDGES.items():
        if os.environ.get(variable, "").strip():
            return Judging(written_model(model), f"{model}, because {variable} is set")
    local, why = keyless.choose()
    return Judging(local.model, why, local)


def chosen_judging(flags: Sequence[Written] | None, is_alone: bool) -> Judging:
    if flags is not None:
        panel = [written_model(flag) for flag in flags if flag != "none"]
        return Judging(panel[0] if len(panel) == 1 else panel)
    chosen = default_judge()
    # The keyless judge only compares. Of a training folder, it would take far longer than all the rest.
    if chosen.local and is_alone:
        log.info("There is no judge, since no API key is set. Name one to get its opinion too.")
        return Judging([])
    log.info(f"The judge is {chosen.why}.")
    return chosen
