"""GGUF files, through llama.cpp."""

from pydantic import Field

from evalkit.models.local.spec import LocalSpec


class Spec(LocalSpec):
    backend = "Gguf"
    libraries = ("llama_cpp", "huggingface_hub")

    gpu_layers: int = Field(-1, ge=-(2**31), lt=2**31)
