"""The precision in which a model runs, where the study does not say."""

from math import prod

from evalkit.models.hf.checkpoint import Checkpoint, tensor_headers
from evalkit.models.local.machine import memory

# Their activations exceed float16's range, by vLLM's and Unsloth's lists. Unsloth also lists Gemma 4, Qwen3.5 and
# some mixtures of experts, but for their gradients, which evalkit never computes.
_OVERFLOW_FLOAT16 = {"gemma2", "gemma3", "gemma3_text", "gemma3n", "gemma3n_text", "glm4", "gpt_oss", "plamo2"}
# The rest of a GPU is for the cache and the activations.
_SHARE_FOR_WEIGHTS = 0.7
_BYTES_PER_WEIGHT = {None: 4, "int8": 1, "nf4": 0.5625}


def choose_dtype(checkpoint: Checkpoint, device: str, quantization: str | None) -> str:
    """On a CPU, float32 where it fits: it is fast there, and its greedy text does not depend on the batch."""
    import torch

    if device == "cpu":
        return "float32" if quantization or _files_as_float32(checkpoint) < memory() // 2 else "bfloat16"
    if not device.startswith("cuda") or torch.cuda.is_bf16_supported(including_emulation=False):
        return "bfloat16"
    if checkpoint.model_types.isdisjoint(_OVERFLOW_FLOAT16):
        return "float16"
    # Such a GPU only emulates bfloat16, so that is the last resort. Plain "cuda" spreads a model over every GPU.
    gpus = range(torch.cuda.device_count()) if device == "cuda" else [int(device.partition(":")[2])]
    room = _SHARE_FOR_WEIGHTS * sum(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)
    return "float32" if _loaded_as_float32(checkpoint, quantization) < room else "bfloat16"


def _files_as_float32(checkpoint: Checkpoint) -> int:
    return sum(file.stat().st_size for file in checkpoint.weight_files) * (1 if checkpoint.dtype == "float32" else 2)


def _loaded_as_float32(checkpoint: Checkpoint, quantization: str | None) -> float:
    """In bytes. Embeddings are never quantised, and they are a large part of a Gemma."""
    total = 0.0
    for file in checkpoint.weight_files:
        for name, header in tensor_headers(file).items():
            count = prod(header["shape"])
            if header["dtype"] in ("U8", "I8"):
                total += count
            elif "embed" in name or "lm_head" in name or checkpoint.quantization:
                total += count * 4
            else:
                total += count * _BYTES_PER_WEIGHT[quantization]
    return total or _files_as_float32(checkpoint)
