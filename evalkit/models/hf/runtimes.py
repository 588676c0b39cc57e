"""Choosing how to run a transformers model: the fastest way that gives the model's own logits."""

import logging
import math
from typing import Any

import numpy as np
import torch

from evalkit.models.hf.attention import PACKED
from evalkit.models.hf.packed import PackedRuntime
from evalkit.models.hf.padded import PaddedRuntime
from evalkit.models.hf.products import speed_up_products
from evalkit.models.hf.recurrent import find_mixers
from evalkit.models.hf.rotary import rope_type, rotate_each_sequence_by_its_length
from evalkit.models.local.machine import reuse_freed_memory
from evalkit.models.local.runtime import Chunk, Floats, Runtime
from evalkit.models.local.vocabulary import Vocabulary

SLOTS = 64
# Other kinds of attention, such as in chunks, differ from these only on inputs longer than any probe.
_PACKABLE_LAYERS = {"full_attention", "sliding_attention", "linear_attention", "conv", "hybrid", "mamba", "attention"}
_PROBE = "One, two, three, four, five, six, seven, eight."

log = logging.getLogger(__name__)


def choose_runtime(model: Any, vocabulary: Vocabulary, context: int | None, batch_size: int | None) -> Runtime:
    reuse_freed_memory()
    speed_up_products(model)
    slots, alone = batch_size or SLOTS, PaddedRuntime(model, vocabulary, context, 1)
    probe = vocabulary.encode(_PROBE)[:8]
    expected = alone.forward([Chunk(0, 0, probe, 1)]).row(0).copy()
    if packed := _packed(model, alone, slots, probe, expected):
        return packed
    padded = PaddedRuntime(model, vocabulary, context, slots)
    if not _rotates_by_length(model, alone) and alone.short_length == math.inf and _pads_well(padded, probe, expected):
        log.info(f"{type(model).__name__} has layers that cannot be packed, so it runs in padded batches.")
        return padded
    log.info(f"{type(model).__name__} can be neither packed nor padded, so it runs one sequence at a time.")
    return alone


def _packed(model: Any, alone: PaddedRuntime, slots: int, probe: list[int], expected: Floats) -> PackedRuntime | None:
    # Of the text model alone: a vision or audio tower is never run.
    config = model.config.get_text_config()
    mixers, original = find_mixers(model), config._attn_implementation
    attends = any("Attention" in type(module).__name__ for module in model.modules())
    if set(getattr(config, "layer_types", None) or ()) - _PACKABLE_LAYERS or _rotates_by_length(model, alone):
        return None
    replaceable = hasattr(model, "_can_set_attn_implementation") and model._can_set_attn_implementation()
    if not (replaceable if attends else mixers):
        return None
    config._attn_implementation = PACKED["sdpa" if original == "sdpa" else "eager"]
    if alone.short_length < math.inf:
        rotate_each_sequence_by_its_length(model)
    packed = PackedRuntime(model, alone.vocabulary, alone.context, max(2, slots), mixers)
    try:
        packed.forward([Chunk(0, 0, probe[::-1], 0), Chunk(1, 0, probe[:-3], 0)])
        packed.forward([Chunk(1, len(probe) - 3, probe[-3:-1], 0)])
        found = packed.forward([Chunk(0, len(probe), probe[:1], 0), Chunk(1, len(probe) - 1, probe[-1:], 1)]).row(0)
    except Exception:
        # A layer that we know nothing of can fail in any way, and the model still runs in its own.
        found = None
    if found is not None and (packed.cache.layers or not attends) and _agree(found, expected, model):
        packed.slots = packed.batch_size = slots
        return packed
    config._attn_implementation = original
    return None


def _pads_well(padded: PaddedRuntime, probe: list[int], expected: Floats) -> bool:
    """Beside a longer row, which then finishes first."""
    try:
        padded.forward([Chunk(0, 0, probe[::-1] * 2, 1), Chunk(1, 0, probe[:-1], 1)])
        found = padded.forward([Chunk(1, len(probe) - 1, probe[-1:], 1)]).row(0)
    except Exception:
        return False
    return _agree(found, expected, padded.model)


def _rotates_by_length(model: Any, runtime: Runtime) -> bool:
    """Dynamic RoPE does, once a sequence is longer than the model was trained on."""
    trained = getattr(model.config.get_text_config(), "max_position_embeddings", 0)
    return rope_type(model) == "dynamic" and runtime.context > trained


def _agree(found: Floats, expected: Floats, model: Any) -> bool:
    exact = model.dtype == torch.float32 and not getattr(model, "is_quantized", False)
    return bool(np.std(found - expected) <= (1e-3 if exact else 0.25) * expected.std())
