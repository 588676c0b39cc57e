"""Chat Completions: OpenAI's own models, the providers in providers.py, and any compatible server."""

from typing import Literal, Self

from pydantic import model_validator

from evalkit.models.openai.providers import PROVIDERS, Provider
from evalkit.models.remote.spec import RemoteSpec


class Spec(RemoteSpec):
    backend = "OpenAI"

    server: Literal["llama-server", "vllm", "ollama", "lmstudio", "openai"] | None = None

    @property
    def provider(self) -> Provider | None:
        return PROVIDERS.get(self.engine)

    @property
    def priced_as(self) -> str:
        return self.provider.priced_as if self.provider else self.engine

    @model_validator(mode="after")
    def _fits_the_provider(self) -> Self:
        if self.provider and (self.batch or self.server):
            option = "batch" if self.batch else "server"
            raise ValueError(f"'{option}' does not apply to {self.engine}: models. Remove it")
        return self
