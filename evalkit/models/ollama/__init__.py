"""Models in Ollama, through its own API."""

from typing import Literal

from pydantic import Field, field_validator

from evalkit.models.remote.spec import Dollars, RemoteSpec


class Spec(RemoteSpec):
    backend = "Ollama"

    # Ollama answers one call at a time unless it is told otherwise, and the wait counts towards the timeout.
    concurrency: int = Field(2, ge=1, le=1000)
    timeout: float = Field(900, gt=0, le=10**9)
    effort: Literal["none", "low", "medium", "high"] | None = None
    price: tuple[Dollars, Dollars] | None = (0, 0)
    context: int | None = Field(None, ge=8, lt=2**31)

    @field_validator("batch")
    @classmethod
    def _no_batches(cls, batch: bool) -> bool:
        if batch:
            raise ValueError("cannot be used, because Ollama has no batch API. Remove it")
        return batch
