"""How a study names a model, as an arm or as a judge."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evalkit.frozen import Frozen
from evalkit.privacy import public_path, public_url


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_as_list)
Strings = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMore]
# The store and the engines hold numbers in 64 bits.
Count = Annotated[int, Field(ge=1, lt=2**63)]
Dollars = Annotated[float, Field(ge=0, le=1_000_000)]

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
    context: int | None = Field(None, ge=8, lt=2**31)

    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    device: str | None = None
    quantization: Literal["nf4", "int8"] | None = None
    adapters: Strings = ()
    tokenizer: str | None = None
    loader: str | None = None
    trust_remote_code: bool = False
    gpu_layers: int = Field(-1, ge=-(2**31), lt=2**31)

    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(8, ge=1, le=1000)
    timeout: float = Field(300, gt=0, le=10**9)
    batch: bool = False
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    # US dollars for a million tokens, in and out.
    price: tuple[Dollars, Dollars] | None = None
    server: Literal["llama-server", "vllm", "ollama", "lmstudio", "openai"] | None = None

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

    def public(self) -> Self:
        """Without the machine's paths, or what an address may hide."""
        template_is_file = self.template and "{" not in self.template
        return self.model_copy(
            update={
                "model": self.model.replace(self.target, public_path(self.target)),
                "adapters": tuple(map(public_path, self.adapters)),
                "tokenizer": self.tokenizer and public_path(self.tokenizer),
                "loader": self.loader and public_path(self.loader),
                "template": public_path(str(self.template)) if template_is_file else self.template,
                "base_url": self.base_url and public_url(self.base_url),
            }
        )

    def locations(self) -> list[str]:
        named = [self.target, *self.adapters, self.tokenizer, self.loader, self.template, self.base_url]
        return [location for location in named if location]

    def recorded(self) -> dict[str, Any]:
        """Every option that applies, stated or not, so that a later change of default cannot rewrite a run."""
        return self.model_dump(mode="json", include={"model", *OPTIONS[self.provider]})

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
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            # Its message would quote the address, password and all.
            usable = False
        if not usable:
            raise ValueError("must be an address such as http://127.0.0.1:8080/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("cannot hold a password or a query. Name the key's variable with api_key_env")
        return url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("must be the name of an environment variable, in capitals, and not the key itself")
        return name
