"""Loading weights, and refusing a model that did not get exactly the weights in its checkpoint."""

import logging
import re
import runpy
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers

from evalkit.errors import EvalkitError, InputError, some
from evalkit.models.hf import Spec
from evalkit.models.hf.signatures import parameters
from evalkit.models.hf.vocabulary import explain
from evalkit.models.local.vocabulary import Vocabulary

# Parts that text generation never runs, and buffers that older versions saved.
_UNUSED = re.compile(
    r"(^|\.)(vision_\w+|visual|audio_\w+|embed_(vision|audio)|multi_modal_projector|mtp)\."
    r"|\.(inv_freq|attn\.bias|masked_bias)$"
)


def import_bitsandbytes() -> None:
    """Before PEFT or transformers does. On some processors it would fetch code from the hub, and run it."""
    if not find_spec("bitsandbytes"):
        return
    # It warns that it has to do without.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    fetcher = sys.modules.get("kernels")
    # None makes its import fail.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        if fetcher:
            sys.modules["kernels"] = fetcher


def load_model(folder: Path, spec: Spec, dtype: str, device: str, loader: tuple[Path, str] | None) -> tuple[Any, Any]:
    """The model, and its tokenizer if the user's loader gives one."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {
        "dtype": getattr(torch, dtype),
        "device_map": "auto" if device == "cuda" else device,
        "trust_remote_code": spec.trust_remote_code,
    }
    if spec.quantization:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_8bit=spec.quantization == "int8",
            load_in_4bit=spec.quantization == "nf4",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=options["dtype"],
        )
    if loader is None:
        with explained(spec.model):
            model_class, own_options = _model_class(folder, spec.trust_remote_code)
            model, _ = _load_checked(model_class.from_pretrained, spec.model, folder, **options, **own_options)
        return model, None
    with explained(spec.model), _checking_every_load(spec.model):
        function = runpy.run_path(str(loader[0])).get(loader[1])
        if not callable(function):
            raise InputError(f"{loader[0]} has no function '{loader[1]}'.")
        if any(taken.kind is taken.VAR_KEYWORD for taken in parameters(function).values()):
            loaded = function(str(folder), **options)
        elif spec.dtype or spec.quantization or spec.device:
            raise InputError(f"{spec.loader} must take **options to receive dtype, device and quantization.")
        else:
            loaded = function(str(folder))
    model, tokenizer = loaded if isinstance(loaded, tuple) else (loaded, None)
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"{spec.loader} must return the model, or the model and its tokenizer.")
    return model, tokenizer


def _model_class(folder: Path, trust_remote_code: bool) -> tuple[Any, dict[str, Any]]:
    """The class that generates text from a checkpoint, and any options that it needs."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    # Only its vision tower needs timm, and text never runs that.
    if config.model_type == "gemma3n" and not find_spec("timm"):
        text = config.get_text_config()
        if quantization := getattr(config, "quantization_config", None):
            text.quantization_config = quantization
        return transformers.AutoModelForCausalLM, {"config": text}
    own_class = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    causal = own_class or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if not causal and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText, {}
    return transformers.AutoModelForCausalLM, {}


def compute_in(model: Any, dtype: str) -> None:
    """A 4-bit checkpoint names the dtype of its products, and transformers prefers that to the one it is given."""
    for module in model.modules():
        if hasattr(module, "compute_dtype"):
            module.compute_dtype = getattr(torch, dtype)


@contextmanager
def explained(name: object) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except EvalkitError:
        raise
    except Exception as error:
        raise InputError(f"Cannot load {name}: {explain(error)}") from None


def _load_checked(from_pretrained: Any, name: str, /, *args: Any, **options: Any) -> tuple[Any, Any]:
    """By itself, `from_pretrained` only logs that weights were missing or left over."""
    model, info = from_pretrained(*args, **options | {"output_loading_info": True, "ignore_mismatched_sizes": True})
    refuse_misfit(
        f"{name} does not fit {type(model).__name__}",
        missing=info["missing_keys"],
        unexpected=info["unexpected_keys"],
        mismatched=[key for key, *_ in info["mismatched_keys"]],
    )
    return model, info


@contextmanager
def _checking_every_load(name: str) -> Iterator[None]:
    """For the calls in a user's loader. transformers has no hook for them, and keeps no record of them on the model."""
    original = vars(transformers.PreTrainedModel)["from_pretrained"]

    def checked(cls: Any, /, *args: Any, output_loading_info: bool = False, **options: Any) -> Any:
        model, info = _load_checked(original.__func__, name, cls, *args, **options)
        return (model, info) if output_loading_info else model

    transformers.PreTrainedModel.from_pretrained = classmethod(checked)
    try:
        yield
    finally:
        transformers.PreTrainedModel.from_pretrained = original


def refuse_misfit(what: str, **keys: Iterable[str]) -> None:
    wrong = {kind: used for kind, names in keys.items() if (used := sorted(n for n in names if not _UNUSED.search(n)))}
    if not wrong:
        return
    if "mismatched" in wrong:
        cause = "config.json gives other sizes than the weights have, as when the vocabulary was grown"
    elif any("lora_" in key for key in wrong.get("unexpected", ())):
        cause = "an adapter was saved without being merged, or is for another base model"
    elif "unexpected" in wrong:
        cause = "it was saved from another model class. Check model_type in config.json, or give a 'loader'"
    else:
        cause = "the checkpoint is incomplete, or was saved from another model class"
    listed = "; ".join(f"{len(names)} {kind} ({some(names, 3)})" for kind, names in wrong.items())
    raise InputError(f"{what}. Weights: {listed}. Likely cause: {cause}.")


def check_embeddings(model: Any, vocabulary: Vocabulary) -> None:
    rows = model.get_input_embeddings().weight.shape[0]
    if beyond := [token for token in range(rows, vocabulary.size) if not _is_control(vocabulary, token)]:
        raise InputError(
            f"The tokenizer has {len(beyond)} tokens beyond the model's {rows} embeddings. "
            "Save the grown embeddings with the adapter (modules_to_save), or use the original tokenizer."
        )


def _is_control(vocabulary: Vocabulary, token: int) -> bool:
    return vocabulary.piece(token).decode(errors="replace") in vocabulary.control_tokens
