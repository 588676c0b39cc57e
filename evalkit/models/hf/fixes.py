"""Corrections to loading and running. Each knows the models that it changes by their settings and tensors' names."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from evalkit.calls import Generate, Request
from evalkit.disk import to_json
from evalkit.errors import EvalkitError
from evalkit.models.hf.checkpoint import adapter_settings, tensor_headers
from evalkit.models.local.backend import Local
from evalkit.models.local.fixes import Fix

if TYPE_CHECKING:
    from evalkit.models.hf.backend import Transformers

_USUAL_SHORT_LENGTH = 4096
_HEAD = r"(lm_head|embed_out)"
_EMBEDDINGS = rf"\b(embed_tokens|embed_in|wte|(word_|tok_)?embeddings|{_HEAD})\b"


def _merged_into_tied_embeddings(backend: Transformers) -> bool:
    """An update to one of two tied matrices changed the other too."""
    adapters = backend.checkpoint.adapters
    return (
        any(map(_updates_embeddings, adapters))
        and backend.checkpoint.ties_embeddings
        and (_in_float32(backend) or _loader_may_choose(backend))
    )


def _stack_was_rounded(backend: Transformers) -> bool:
    """All but the last adapter were merged, into weights too coarse to hold them."""
    return len(backend.checkpoint.adapters) > 1 and (not _in_float32(backend) or _loader_may_choose(backend))


def _stack_lost_embeddings(backend: Transformers) -> bool:
    """PEFT saves frozen embeddings beside an adapter, and those overwrote what an earlier one had trained."""
    adapters = backend.checkpoint.adapters
    return any(
        _holds(later, rf"{_EMBEDDINGS}\.(token_adapter\.)?(base_layer\.)?weight$")
        and any(_holds(earlier, _EMBEDDINGS) for earlier in adapters[:number])
        for number, later in enumerate(adapters)
    )


def _checkpoint_chose_dtype(backend: Transformers) -> bool:
    """A 4-bit checkpoint computed in the dtype that it was saved with, not the one that was recorded."""
    checkpoint = backend.checkpoint
    stored = checkpoint.quantization_settings.get("bnb_4bit_compute_dtype") or "float32"
    return checkpoint.quantization in ("nf4", "fp4") and stored != backend.dtype


def _state_was_dropped(backend: Transformers) -> bool:
    """The first Mamba's layers start afresh when they are given several tokens to add to a state."""
    return backend.checkpoint.setting("model_type") in ("mamba", "falcon_mamba", "jamba", "zamba")


def _window_was_ignored(backend: Transformers) -> bool:
    """PhiMoE tells its window only to the mask."""
    return backend.checkpoint.setting("model_type") == "phimoe" and bool(backend.checkpoint.setting("sliding_window"))


def _short_length(backend: Transformers) -> float:
    """Beyond this, long RoPE changes, and the start of a sequence had been read without that change."""
    setting = backend.checkpoint.setting
    rope = setting("rope_parameters") or setting("rope_scaling") or {}
    if (rope.get("rope_type") or rope.get("type")) not in ("longrope", "su"):
        return math.inf
    return int(rope.get("original_max_position_embeddings") or setting("original_max_position_embeddings") or 0)


def _may_be_long(request: Request) -> bool:
    """No token is shorter than a byte, and the request's JSON is longer than what a template adds."""
    reply = request.sampling.max_tokens if isinstance(request, Generate) else 0
    return len(to_json(request)) + reply > _USUAL_SHORT_LENGTH


def _in_float32(backend: Transformers) -> bool:
    return backend.dtype == "float32" and not backend.quantization


def _loader_may_choose(backend: Transformers) -> bool:
    return bool(backend.spec.loader) and not backend.spec.dtype


def _updates_embeddings(adapter: Path) -> bool:
    settings = adapter_settings(adapter)
    # A whole copy of either matrix parts the two.
    if re.search(_EMBEDDINGS, str(settings.get("modules_to_save"))):
        return False
    # PEFT trains tokens in both tied matrices alike, unless the head is given tokens of its own.
    tokens = settings.get("trainable_token_indices")
    if isinstance(tokens, dict):
        head = [ids for name, ids in tokens.items() if re.search(_HEAD, name)]
        if head and head != [ids for name, ids in tokens.items() if not re.search(_HEAD, name)]:
            return True
    if names := tensor_headers(adapter / "adapter_model.safetensors"):
        return any(re.search(rf"{_EMBEDDINGS}\.(?!weight|bias|base_layer|token_adapter|original_)", n) for n in names)
    return bool(re.search(_EMBEDDINGS, str(settings.get("target_modules"))))


def _holds(adapter: Path, pattern: str) -> bool:
    """A pickled adapter has no header, so it may hold anything."""
    names = tensor_headers(adapter / "adapter_model.safetensors")
    return not names or any(re.search(pattern, name) for name in names)


def _fix(
    name: str, affects: Callable[[Transformers], bool], requests: Callable[[Request], bool] = lambda request: True
) -> Fix:
    def affects_model(backend: Local) -> bool:
        try:
            return affects(cast("Transformers", backend))
        except EvalkitError:
            # A dry run may have no files to read.
            return False

    return Fix(name, affects_model, requests)


HF_FIXES = (
    _fix("adapter-on-tied-embeddings", _merged_into_tied_embeddings),
    _fix("stacked-adapters-unmerged", _stack_was_rounded),
    _fix("stacked-adapters-keep-embeddings", _stack_lost_embeddings),
    _fix("prequantised-compute-dtype", _checkpoint_chose_dtype),
    _fix("mamba-state", _state_was_dropped),
    _fix("window-from-mask", _window_was_ignored),
    _fix("long-rope", lambda backend: _USUAL_SHORT_LENGTH <= _short_length(backend) < math.inf, _may_be_long),
    _fix("early-long-rope", lambda backend: _short_length(backend) < _USUAL_SHORT_LENGTH),
)
