"""Replies that were made elsewhere."""

from typing import Self

from pydantic import model_validator

from evalkit.models.spec import ModelSpec


class Spec(ModelSpec):
    backend = "File"

    # Which arm to take from a file, or a published folder, that holds several.
    arm: str | None = None

    @model_validator(mode="after")
    def _has_no_system(self) -> Self:
        if self.system is not None:
            raise ValueError("'system' does not apply to file: models. Remove it")
        return self
