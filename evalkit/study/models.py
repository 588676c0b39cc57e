"""How a study names a model, as an arm or as a judge."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, NonNegativeFloat, field_validator, model_validator

from evalkit.judging.rubric import Frozen


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_as_list)
Strings = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMore]

_LOCAL = {"system", "revision", "template", "stop", "context"}
_API = {"system", "revision", "base_url", "api_key_env", "concurrency", "timeout", "batch", "effort", "price"}
OPTIONS = {
    "hf": _LOCAL | {"dtype", "device", "quantization", "adapters", "tokenizer", "loader", "trust_remote_code"},
    "gguf": _LOCAL | {"gpu_layers"},
    "openai": _API | {"server"},
    "anthropic": _API,
    "file": {"arm"},
}
# The options that change no answer.
LOGISTICS = {"concurrency", "timeout", "batch", "price"}


class ModelSpec(Frozen):
    model: str
    system: str | None = None
    revision: str | None = None

    template: str | None = None
    stop: Strings = ()
    context: int | None = Field(None, ge=8)

    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    device: str | None = None
    quantization: Literal["nf4", "int8"] | None = None
    adapters: Strings = ()
    tokenizer: str | None = None
    loader: str | None = None
    trust_remote_code: bool = False
    gpu_layers: int = -1

    base_url: str | None = None
    api_key_env: str | None = None
    server: Literal["llama-server", "vllm", "ollama", "lmstudio", "openai"] | None = None
    concurrency: int = Field(8, ge=1, le=1000)
    timeout: float = Field(300, gt=0)
    batch: bool = False
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    # US dollars for a million tokens, in and out.
    price: tuple[NonNegativeFloat, NonNegativeFloat] | None = None

    arm: str | None = None

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0]

    @property
    def target(self) -> str:
        return self.model.partition(":")[2].strip()

    @property
    def local(self) -> bool:
        return self.provider in ("hf", "gguf")

    @property
    def remote(self) -> bool:
        return self.provider in ("openai", "anthropic")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True, exclude={"model"})

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        if self.provider not in OPTIONS or not self.target:
            prefixes = ", ".join(f"{name}:" for name in OPTIONS)
            raise ValueError(f"'{self.model}' must start with one of {prefixes} as in hf:OWNER/REPO")
        if foreign := self.options.keys() - OPTIONS[self.provider]:
            raise ValueError(f"'{min(foreign)}' does not apply to {self.provider}: models. Remove it")
        return self

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an address such as http://127.0.0.1:8080/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("is written to the results, so it cannot hold a password or a query. Use api_key_env")
        return url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("must be the name of an environment variable, in capitals, and not the key itself")
        return name
