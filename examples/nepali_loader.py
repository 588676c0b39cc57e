"""A loader, for a model that needs code of its own. The study's adapters are added to what it returns."""

from typing import Any

from transformers import AutoModelForCausalLM


def load(folder: str, **options: Any) -> Any:
    """`options` holds the dtype, device and quantization."""
    return AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager", **options)
