"""A copy of a model that shares its tensors' memory and nothing else, so that running it cannot disturb the user's."""

import copy
from functools import partial
from types import MethodType
from typing import Any

import torch
import transformers

# What a wrapper puts on a module: accelerate's mixed precision and placement, `compile`, and fused kernels.
_WRAPPING = ("forward", "_original_forward", "_old_forward", "_hf_hook", "_compiled_call_impl")
_NO_HOOKS = {name: value for name, value in vars(torch.nn.Module()).items() if "hook" in name}
# Their hooks and forwards serve training or speed, and change no reply.
_LIBRARIES = ("accelerate", "liger_kernel", "peft", "torch", "transformers", "trl", "unsloth")


class _SharedLinear(torch.nn.Linear):
    """The runtime would repack the float32 weights of a plain Linear, which here would be a second copy."""


def is_quantization_state(value: Any) -> bool:
    return type(value).__name__ in ("QuantState", "MatmulLtState")


def twin_of(model: Any) -> Any:
    """In eval mode, with each module's own `forward` and no hooks."""
    return _copied(model, {})


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if id(value) in memo:
        return memo[id(value)]
    if isinstance(value, torch.nn.Module):
        return _module(value, memo)
    if isinstance(value, transformers.PreTrainedConfig | transformers.GenerationConfig):
        return copy.deepcopy(value, memo)
    if issubclass(type(value), torch.nn.Parameter) or is_quantization_state(value):
        is_tensor = isinstance(value, torch.Tensor)
        twin = memo[id(value)] = torch.Tensor._make_subclass(type(value), value.data) if is_tensor else copy.copy(value)
        vars(twin).update(_copied(vars(value), memo))
        return twin
    if isinstance(value, torch.Tensor):
        return value.detach()
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.update({key: _copied(part, memo) for key, part in value.items()})
        return twin
    if type(value) in (list, tuple, set):
        return type(value)(_copied(part, memo) for part in value)
    if isinstance(value, MethodType) and isinstance(value.__self__, torch.nn.Module):
        return MethodType(value.__func__, _copied(value.__self__, memo))
    if isinstance(value, partial):
        return partial(_copied(value.func, memo), *_copied(value.args, memo), **_copied(value.keywords, memo))
    return value


def _module(module: Any, memo: dict[int, Any]) -> Any:
    would_repack = type(module) is torch.nn.Linear and module.weight.dtype == torch.float32
    twin = memo[id(module)] = object.__new__(_SharedLinear if would_repack else type(module))
    state = {name: value for name, value in vars(module).items() if name not in _WRAPPING} | _NO_HOOKS
    vars(twin).update(_copied(state, memo), training=False)
    if "support_avx512bf16_for_cpu" in state:
        # bitsandbytes would repack its weights too.
        vars(twin)["support_avx512bf16_for_cpu"] = False
    if placement := vars(module).get("_hf_hook"):
        # For a model on several GPUs, this moves each layer's inputs to it.
        placement = copy.copy(placement)
        twin.register_forward_pre_hook(lambda m, args, kw: placement.pre_forward(m, *args, **kw), with_kwargs=True)
        twin.register_forward_hook(lambda m, args, output: placement.post_forward(m, output))
    return twin


def has_users_code(model: Any) -> bool:
    """Whether the twin leaves out a hook or a `forward` that may change what the model says."""
    for module in model.modules():
        added = [*module._forward_pre_hooks.values(), *module._forward_hooks.values(), vars(module).get("forward")]
        for function in filter(None, added):
            if not str(getattr(getattr(function, "func", function), "__module__", "")).startswith(_LIBRARIES):
                return True
    return False
