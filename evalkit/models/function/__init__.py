"""A Python function from messages to text."""

from evalkit.models.live import LiveSpec


class Spec(LiveSpec):
    backend = "Function"
