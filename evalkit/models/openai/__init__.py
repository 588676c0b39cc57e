"""Chat Completions: OpenAI's own models, and any compatible server."""

from typing import Literal

from evalkit.models.remote.spec import RemoteSpec


class Spec(RemoteSpec):
    backend = "OpenAI"

    server: Literal["llama-server", "vllm", "ollama", "lmstudio", "openai"] | None = None
