"""A model with a vision tower keeps its text layers under another name than the same model without one.

An adapter that was trained on either class fits both, once its names are changed.
"""

import re
from collections.abc import Iterable
from typing import Any

from peft.tuners.tuners_utils import check_target_module_exists

_TEXT_MODELS = ("model.language_model.", "language_model.model.", "model.")


def fit_layout(config: Any, names: Iterable[str], model: Any) -> dict[str, str]:
    """Point the adapter's `config` at the model's layers, and give the model's name for each of its weights."""
    renamed = {name: name for name in names}
    modules = [name for name, _ in model.named_modules()]
    ours = _text_model(modules)
    theirs = _text_model(renamed)
    if not ours or not theirs or ours == theirs:
        return renamed

    def rename(name: str) -> str:
        return re.sub(f"^{re.escape(theirs)}", ours, name).replace("language_model.lm_head", "lm_head")

    as_saved = {name: name.replace(ours, theirs, 1) for name in modules if name.startswith((ours, "lm_head"))}
    if config.target_modules:
        config.target_modules = {name for name, saved in as_saved.items() if check_target_module_exists(config, saved)}
    for setting in ("modules_to_save", "target_parameters", "rank_pattern", "alpha_pattern", "trainable_token_indices"):
        value = getattr(config, setting, None)
        if isinstance(value, dict):
            setattr(config, setting, {rename(name): part for name, part in value.items()})
        elif value and setting != "trainable_token_indices":
            setattr(config, setting, [rename(name) for name in value])
    return {name: rename(name) for name in renamed}


def _text_model(names: Iterable[str]) -> str | None:
    for prefix in _TEXT_MODELS:
        if any(name.startswith((f"{prefix}layers.", f"{prefix}embed_tokens.")) for name in names):
            return prefix
    return None
