"""The identity of a model in memory. Every byte is read each time, since an edit through `.data` leaves no trace."""

import hashlib
import json
from typing import Any

import torch
import transformers

from evalkit.models.memory.twin import is_quantization_state

# Weights come from a GPU this many bytes at a time.
_CHUNK = 64 << 20
# Settings that training or loading changes, and that change no reply.
_IDLE = {
    *("training", "gradient_checkpointing", "use_cache", "neftune_noise_alpha", "compute_type_is_set"),
    *("name_or_path", "_name_or_path", "transformers_version", "warnings_issued", "model_tags", "module"),
}
_PRIVATE_SETTINGS = ("_parameters", "_buffers", "_active_adapter", "_disable_adapters")


def model_hash(model: Any) -> str:
    """Of each layer's kind, tensors and plain settings, among which are an adapter's scale and whether it is on."""
    hashed: dict[int, Any] = {}
    layers = {
        name: [type(module).__name__, _described(_settings(module), hashed)] for name, module in model.named_modules()
    }
    return _hash([layers, _described(model.config.to_dict(), hashed), model.config._attn_implementation])


def tokenizer_hash(tokenizer: Any) -> str:
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        # These two only remember the last call.
        rules = json.loads(backend.to_str()) | {"truncation": None, "padding": None}
    else:
        rules = tokenizer.get_vocab() | {"": type(tokenizer).__name__}
    return _hash([rules, tokenizer.encode("a"), _described(tokenizer.special_tokens_map, {}), tokenizer.chat_template])


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _settings(holder: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(holder).items() if name[0] != "_" or name in _PRIVATE_SETTINGS}


def _described(value: Any, hashed: dict[int, Any]) -> Any:
    """As JSON. An object of any other kind is left out, because its text may hold its address."""
    if isinstance(value, torch.Tensor):
        if id(value) not in hashed:
            hashed[id(value)] = [str(value.dtype), list(value.shape), _tensor_hash(value)]
        # A quantised weight carries its scales as attributes.
        return [hashed[id(value)], _described(_settings(value), hashed)]
    if is_quantization_state(value):
        return _described(_settings(value), hashed)
    if isinstance(value, transformers.PreTrainedConfig):
        return value._attn_implementation
    if isinstance(value, dict):
        parts = {str(name): _described(part, hashed) for name, part in value.items() if name not in _IDLE}
        return {name: part for name, part in parts.items() if part is not None}
    if isinstance(value, list | tuple):
        return [_described(part, hashed) for part in value]
    if isinstance(value, torch.dtype):
        return str(value)
    return value if isinstance(value, str | int | float) else None


def _tensor_hash(tensor: Any) -> str:
    if hasattr(tensor, "__tensor_flatten__"):
        # A subclass, such as torchao's, that keeps its bytes in other tensors.
        return _hash([_tensor_hash(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0]])
    found = hashlib.sha256()
    for chunk in tensor.data.contiguous().reshape(-1).view(torch.uint8).split(_CHUNK):
        found.update(chunk.cpu().numpy())
    return found.hexdigest()
