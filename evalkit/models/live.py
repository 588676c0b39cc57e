"""Arms that are objects in the user's Python process."""

from typing import Any, Self

from pydantic import PrivateAttr

from evalkit.errors import InputError
from evalkit.models.spec import ModelSpec


class LiveSpec(ModelSpec):
    """Its object is no field, so it is never written anywhere. A stored run has only the name."""

    _held: Any = PrivateAttr(None)

    def holding(self, held: Any) -> Self:
        spec = self.model_copy()
        spec._held = held
        return spec

    @property
    def held(self) -> Any:
        if self._held is None:
            raise InputError(f"{self.model} is an object in Python. Pass it to evalkit.compare.")
        return self._held

    def public(self) -> Self:
        # Results that are kept must not keep a model in memory.
        return super().public().holding(None)
