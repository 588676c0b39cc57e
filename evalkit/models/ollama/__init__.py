"""Models in Ollama, through its own API."""

from evalkit.models.remote.spec import RemoteSpec


class Spec(RemoteSpec):
    backend = "Ollama"
