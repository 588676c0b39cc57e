"""Adapters on a model that does not fit its device. accelerate keeps only placeholders for the layers it offloads."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


def is_offloaded(module: Any) -> bool:
    return bool(getattr(getattr(module, "_hf_hook", None), "offload", False))


def changed_layers(model: Any, weights: Iterable[str], merged: bool = True) -> set[Any]:
    """The layers whose own weights change under an adapter with these `weights`, and both embeddings or neither."""
    modules = dict(model.named_modules())
    embeddings = {model.get_input_embeddings(), model.get_output_embeddings()} - {None}
    changed = set()
    for weight in weights:
        owner = weight
        while owner not in modules:
            owner = owner.rpartition(".")[0]
        if modules[owner] in embeddings:
            changed |= embeddings
        elif merged or "lora_" not in weight:
            changed.add(modules[owner])
    return changed


def keep_loaded(model: Any, weights: Collection[str]) -> None:
    """Bring back for good the layers whose own `weights` an adapter replaces, and the embeddings if it touches them."""
    embeddings = [model.get_input_embeddings(), model.get_output_embeddings()]
    needed = (weight for weight in weights if "lora_magnitude" in weight)
    wanted = set(filter(is_offloaded, changed_layers(model, weights, merged=False) | changed_layers(model, needed)))
    for module in wanted:
        module._hf_hook.pre_forward(module)
        module._hf_hook.offload = False
    if wanted.intersection(embeddings):
        model.tie_weights()


def make_room(layer: Any) -> None:
    """PEFT puts an adapter beside the weight that it adapts, which for an offloaded layer is nowhere."""
    base = layer.get_base_layer()
    if is_offloaded(base):
        for name in layer.adapter_layer_names:
            getattr(layer, name).to_empty(device=base._hf_hook.execution_device)


@contextmanager
def staying_in_place(model: Any) -> Iterator[None]:
    """PEFT would spread a model that has a device map anew, by rewriting its checkpoint."""
    device_map = vars(model).pop("hf_device_map", None)
    try:
        yield
    finally:
        if device_map:
            model.hf_device_map = device_map
