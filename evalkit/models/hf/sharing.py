"""One loaded base for many arms. Each arm gets modules of its own around the base's tensors, which nobody writes."""

import copy
import weakref
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import torch

from evalkit.models.hf.checkpoint import adapter_settings
from evalkit.models.hf.products import LENDER, unpack
from evalkit.models.local.machine import memory

# The rest of a device's memory is for the cache and the activations.
_SHARE_FOR_WEIGHTS = {"cpu": 0.5, "cuda": 0.7}


def leaves_the_base_alone(adapter: Path) -> bool:
    """A LoRA changes only the layers that its file names. Some ways to start one, such as PiSSA, rewrite the base."""
    settings = adapter_settings(adapter)
    plain_start = settings.get("init_lora_weights", True) in (True, False, "gaussian", "eva", "orthogonal")
    return settings.get("peft_type") == "LORA" and plain_start and not settings.get("layer_replication")


def borrow(base: Any) -> Any:
    """A model that computes what `base` does, with no weights of its own. None if no copy is sure to do that."""
    if any(map(_is_patched, base.modules())) or not all(map(_is_known, base.parameters())):
        return None
    # What `deepcopy` finds here, it takes as copied already.
    copies: dict[int, Any] = {}
    for weight in base.parameters():
        copies[id(weight)] = torch.Tensor._make_subclass(type(weight), weight.detach(), weight.requires_grad)
        # bitsandbytes keeps its scales on the weight.
        held = [*vars(weight).values(), *getattr(getattr(weight, "quant_state", None), "__dict__", {}).values()]
        copies |= {id(tensor): tensor for tensor in held if type(tensor) is torch.Tensor}
    try:
        model = copy.deepcopy(base, copies)
        for weight in base.parameters():
            vars(copies[id(weight)]).update(copy.deepcopy(vars(weight), copies))
    except Exception:
        # A user's own code can keep anything on a model.
        return None
    uses = Counter(id(weight) for _, weight in base.named_parameters(remove_duplicate=False))
    for layer in base.modules():
        if type(layer) is torch.nn.Linear and uses[id(layer.weight)] == 1:
            setattr(copies[id(layer)], LENDER, weakref.ref(layer))
    return model


def _is_patched(module: Any) -> bool:
    """A copy of a hook or of a closure would still call the original's layers. accelerate patches in this way too."""
    cells = [cell for value in vars(module).values() for cell in getattr(value, "__closure__", None) or ()]
    holds_layers = any(isinstance(cell.cell_contents, torch.nn.Module) for cell in cells)
    return bool("forward" in vars(module) or module._forward_hooks or module._forward_pre_hooks or holds_layers)


def _is_known(weight: Any) -> bool:
    return type(weight) is torch.nn.Parameter or type(weight).__name__ in ("Params4bit", "Int8Params")


def has_room(model: Any, layers: Iterable[Any]) -> bool:
    """Whether a second copy of these layers fits beside the base."""
    own = {weight for layer in layers for weight in layer.parameters(recurse=False)}
    # On some processors, bitsandbytes lays 4-bit weights out anew.
    own |= {layer.weight for layer in model.modules() if _repacks_4_bits(layer)}
    if not own:
        return True
    device = next(iter(own)).device
    total = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else memory()
    needed = sum(weight.numel() * weight.element_size() for weight in (*model.parameters(), *own))
    return bool(needed < total * _SHARE_FOR_WEIGHTS.get(device.type, _SHARE_FOR_WEIGHTS["cpu"]))


def _repacks_4_bits(layer: Any) -> bool:
    return bool(getattr(layer, "support_avx512bf16_for_cpu", False) and layer.weight.is_cpu)


def make_writable(layers: Collection[Any]) -> None:
    """Give these layers weights of their own. Tied ones stay tied."""
    for weight in {weight for layer in layers for weight in layer.parameters(recurse=False) if not weight.is_mkldnn}:
        weight.data = _copy_of(weight.data)
    for layer in layers:
        unpack(layer)


def _copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """Aligned like the original, which may be mapped from a file: a product's rounding can depend on that."""
    shift = tensor.data_ptr() % 64 // tensor.element_size()
    if not shift or not tensor.is_contiguous():
        return tensor.clone()
    return tensor.new_empty(shift + tensor.numel())[shift:].view(tensor.shape).copy_(tensor)


def dismantle(model: Any) -> None:
    """Frees what a borrowed model owns at once. A garbage collection would take longer than the next swap."""
    for module in list(model.modules()):
        vars(module).clear()
