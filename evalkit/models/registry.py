"""The engines. Each is a folder whose `Spec` states its options and what it can do."""

from importlib import import_module
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, TypeAdapter

from evalkit.errors import require
from evalkit.models.base import Backend, Workspace
from evalkit.models.live import LiveSpec
from evalkit.models.openai.providers import PROVIDERS
from evalkit.models.spec import ModelSpec

ENGINES = [
    "hf",
    "gguf",
    "openai",
    "anthropic",
    "ollama",
    "memory",
    "function",
    "file",
]

SPECS: dict[str, type[ModelSpec]] = {engine: import_module(f"evalkit.models.{engine}").Spec for engine in ENGINES}
SPECS |= dict.fromkeys(PROVIDERS, SPECS["openai"])
ALL_OPTIONS = list(dict.fromkeys(option for spec in SPECS.values() for option in spec.model_fields))


def _engines_spec(written: Any) -> Any:
    if isinstance(written, str):
        written = {"model": written}
    if not (isinstance(written, dict) and isinstance(written.get("model"), str)):
        # pydantic then says what is wrong with it.
        return written
    engine, _, target = written["model"].partition(":")
    if engine not in SPECS or not target.strip():
        prefixes = ", ".join(f"{name}:" for name, spec in SPECS.items() if not issubclass(spec, LiveSpec))
        raise ValueError(f"'{written['model']}' must start with one of {prefixes} as in hf:OWNER/REPO")
    for option in written:
        if option in ALL_OPTIONS and option not in SPECS[engine].model_fields:
            raise ValueError(f"'{option}' does not apply to {engine}: models. Remove it")
    return SPECS[engine].model_validate(written)


# A field that takes a model of any engine, as a string or as a mapping with options.
AnyModel = SerializeAsAny[Annotated[ModelSpec, BeforeValidator(_engines_spec)]]


def parse(written: Any) -> ModelSpec:
    return TypeAdapter(AnyModel).validate_python(written)


def create(spec: ModelSpec, workspace: Workspace) -> Backend:
    """An engine's backend, with its heavy libraries, loads only when a study names it."""
    require(spec.engine, *spec.libraries)
    folder = SPECS[spec.engine].__module__
    backend: Backend = getattr(import_module(f"{folder}.backend"), spec.backend)(spec, workspace)
    return backend
