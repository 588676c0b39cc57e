"""Putting PEFT adapters on a model, so that it computes what PEFT does with them unmerged."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper, ModulesToSaveWrapper

from evalkit.errors import InputError
from evalkit.models.hf import offloading
from evalkit.models.hf.layouts import fit_layout
from evalkit.models.hf.loading import explained, refuse_misfit
from evalkit.models.hf.products import is_packed

# PEFT has no way to skip a saved weight, so one that is not wanted gets this name, which no model has.
_SKIPPED = "evalkit_skipped"
_WHOLE = re.compile(r"(\.token_adapter)?(\.base_layer)?\.weight$")


@dataclass
class _Adapter:
    folder: Path
    config: Any
    # From each weight's name in the file to its name in the model.
    names: dict[str, str]
    # The weights that it holds whole and not as an update, by their layer's name.
    whole: dict[str, torch.Tensor]


def add_adapters(
    model: Any, folders: tuple[Path, ...], tokens: int, before_change: Callable[[set[Any]], None] = lambda layers: None
) -> None:
    """Each adapter goes on top of the ones before it. `tokens` is the tokenizer's size.

    `before_change` is given the layers whose weights are about to be written, or read in torch's own layout.
    """
    # Merging into fewer than 32 bits rounds part of an adapter away, and an offloaded weight is read-only.
    merge = (
        model.dtype == torch.float32
        and not getattr(model, "is_quantized", False)
        and not any(map(offloading.is_offloaded, model.modules()))
    )
    adapters: list[_Adapter] = []
    for folder in folders:
        with explained(folder):
            adapters.append(_read(folder, model))
    weights = [name for adapter in adapters for name in adapter.names.values()]
    with explained(folders[-1]):
        offloading.keep_loaded(model, weights)
        packed = {layer for layer in offloading.changed_layers(model, weights) if is_packed(layer)}
        before_change(offloading.changed_layers(model, weights, merge) | packed)
    for adapter in adapters[1:]:
        with explained(adapter.folder):
            _skip_stock_embeddings(adapter, model)
    for adapter in adapters:
        with explained(adapter.folder):
            earlier = _lift_layers(model)
            _fit_embeddings(adapter, model, tokens, stacked=adapter is not adapters[0])
            _load(adapter, model)
            _put_beneath(earlier, adapter, model)
            if merge or adapter is not adapters[-1]:
                _merge(model, everything=merge)
    for layer in model.modules():
        if hasattr(layer, "init_8bit_state"):
            layer.register_forward_pre_hook(_keep_scales)


def _keep_scales(layer: Any, _: object) -> None:
    """On a CPU, DoRA makes an 8-bit weight anew without its scales, and the layer would then drop its own."""
    if layer.weight.SCB is None:
        layer.weight.SCB = layer.state.SCB


def _read(folder: Path, model: Any) -> _Adapter:
    config = peft.PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning:
        raise InputError(f"{folder} is a prompt-learning adapter, which evalkit cannot run.")
    config.inference_mode = True
    saved = peft.load_peft_weights(str(folder), device="cpu")
    weights = {name.removeprefix("base_model.model."): tensor for name, tensor in saved.items()}
    names = fit_layout(config, weights, model)
    layers = dict(model.named_modules())
    by_layer = {_WHOLE.sub("", names[name]): tensor for name, tensor in weights.items()}
    return _Adapter(folder, config, names, {name: tensor for name, tensor in by_layer.items() if name in layers})


def _embedding_names(model: Any) -> list[str]:
    """Of the input's embeddings, then of the output's."""
    names = {module: name for name, module in model.named_modules()}
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    return [names[layer] for layer in layers if layer is not None]


def _skip_stock_embeddings(adapter: _Adapter, model: Any) -> None:
    """PEFT saves frozen embeddings too. If they are the base model's, they would only undo an earlier adapter."""
    trained = tuple(getattr(adapter.config, "modules_to_save", None) or ())
    if trained and getattr(adapter.config, "ensure_weight_tying", False):
        return
    for layer in _embedding_names(model):
        if layer not in adapter.whole or layer.endswith(trained):
            continue
        saved, stock = adapter.whole[layer], model.get_submodule(layer).weight.cpu()
        if torch.equal(saved.to(stock), stock) or torch.equal(saved, stock.to(saved)):
            del adapter.whole[layer]
            adapter.names |= {name: _SKIPPED for name, ours in adapter.names.items() if _WHOLE.sub("", ours) == layer}


def _fit_embeddings(adapter: _Adapter, model: Any, tokens: int, stacked: bool) -> None:
    rows = len(model.get_input_embeddings().weight)
    names = _embedding_names(model)
    first, last = adapter.whole.get(names[0]), adapter.whole.get(names[-1])
    if first is not None:
        if len(first) != rows:
            model.resize_token_embeddings(len(first), mean_resizing=False)
    elif tokens > rows and any("trainable_tokens" in name for name in adapter.names):
        model.resize_token_embeddings(tokens, mean_resizing=False)
    # It was trained after an earlier adapter had parted the two matrices.
    if stacked and first is not None and last is not None and not torch.equal(first, last):
        _own_weight(model.get_output_embeddings())
        model.config.tie_word_embeddings = False


def _load(adapter: _Adapter, model: Any) -> None:
    tuned = peft.PeftModel(model, adapter.config)
    for module in model.modules():
        if isinstance(module, BaseTunerLayer):
            offloading.make_room(module)
    renames = {f"^{re.escape(name)}$": ours for name, ours in adapter.names.items() if name != ours}
    with offloading.staying_in_place(model):
        outcome = tuned.load_adapter(str(adapter.folder), "default", key_mapping=renames)
    refuse_misfit(
        f"{adapter.folder} does not fit its base model",
        missing=outcome.missing_keys,
        unexpected=[name for name in outcome.unexpected_keys if _SKIPPED not in name],
    )
    # To PEFT, the next adapter is then the model's first.
    del model.peft_config


def _adapted_layers(module: Any, prefix: str = "") -> dict[str, Any]:
    """By name, the outermost of PEFT's wrappers."""
    found = {}
    for name, child in module.named_children():
        if isinstance(child, BaseTunerLayer | AuxiliaryTrainingWrapper):
            found[prefix + name] = child
        else:
            found |= _adapted_layers(child, f"{prefix}{name}.")
    return found


def _lift_layers(model: Any) -> dict[str, Any]:
    """Take out the unmerged adapters, so that the next one finds the plain layers that it was saved for."""
    layers = _adapted_layers(model)
    for name, layer in layers.items():
        model.set_submodule(name, layer.get_base_layer())
    return layers


def _put_beneath(earlier: dict[str, Any], adapter: _Adapter, model: Any) -> None:
    """Put back what `_lift_layers` took out: a LoRA adds to the output of the layer that it wraps, whatever that is."""
    for name, lifted in earlier.items():
        if name in adapter.whole:
            continue
        layer = model.get_submodule(name)
        if layer is lifted.get_base_layer():
            model.set_submodule(name, lifted)
            continue
        if not isinstance(layer, BaseTunerLayer) or adapter.config.peft_type != "LORA" or adapter.config.use_dora:
            raise InputError(
                f"{adapter.folder} changes {name} in a way that needs the adapters before it merged. That is exact "
                "only with 'dtype: float32' and no quantization. Set that, or merge them and name the result."
            )
        while isinstance(layer.base_layer, BaseTunerLayer):
            layer = layer.base_layer
        layer.base_layer = lifted


def _merge(model: Any, everything: bool) -> None:
    """Whole layers and whole rows that an adapter replaces are exact in any precision, so they are always merged."""
    embeddings = [model.get_submodule(name) for name in _embedding_names(model)]
    changed = False
    for name, layer in _adapted_layers(model).items():
        if isinstance(layer, BaseTunerLayer) and not everything:
            continue
        if any(part in embeddings for part in layer.modules()):
            changed = True
            # An update to one of two tied matrices must not reach the other.
            if not isinstance(layer, ModulesToSaveWrapper):
                _own_weight(getattr(layer, "token_adapter", layer).get_base_layer())
        while isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper):
            layer = _merged(layer)
        model.set_submodule(name, layer)
    if changed:
        _note_tying(model)


def _merged(layer: Any) -> Any:
    if hasattr(layer, "unload_and_optionally_merge_module"):
        return layer.unload_and_optionally_merge_module(merge=True, safe_merge=False, adapter_names=None)
    layer.merge()
    return layer.base_layer


def _own_weight(layer: Any) -> None:
    layer.weight = torch.nn.Parameter(layer.weight.detach().clone(), requires_grad=False)


def _note_tying(model: Any) -> None:
    """Tied matrices that changed alike share their memory again. Others must stay apart when they are resized."""
    if not getattr(model.config, "tie_word_embeddings", False):
        return
    first, last = (
        layer.get_base_layer() if isinstance(layer, BaseTunerLayer) else layer
        for layer in (model.get_input_embeddings(), model.get_output_embeddings())
    )
    if torch.equal(first.weight, last.weight.to(first.weight.device)):
        last.weight = first.weight
    else:
        model.config.tie_word_embeddings = False
