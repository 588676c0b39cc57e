"""Anthropic's models."""

from evalkit.models.remote.spec import RemoteSpec


class Spec(RemoteSpec):
    backend = "Anthropic"
