"""Where models run. Each provider's module, and its heavy libraries, load only when a study names it."""

from importlib import import_module

from evalkit.errors import require
from evalkit.models.base import Backend, Workspace
from evalkit.models.spec import ModelSpec

# provider: the class in the module of that name, and the libraries in the extra of that name
_PROVIDERS = {
    "hf": ("Transformers", ("torch", "transformers")),
    "gguf": ("Gguf", ("llama_cpp", "huggingface_hub")),
    "openai": ("OpenAI", ()),
    "anthropic": ("Anthropic", ()),
    "file": ("File", ()),
}


def create(spec: ModelSpec, workspace: Workspace) -> Backend:
    name, libraries = _PROVIDERS[spec.provider]
    require(spec.provider, *libraries)
    backend: Backend = getattr(import_module(f"evalkit.models.{spec.provider}.backend"), name)(spec, workspace)
    return backend
