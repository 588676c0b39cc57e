"""The options of every model that evalkit loads itself."""

from typing import Self

from pydantic import Field

from evalkit.frozen import Strings
from evalkit.models.spec import Abilities, ModelSpec
from evalkit.privacy import public_path


class LocalSpec(ModelSpec):
    can = Abilities(logits=True, verified=True, ray=True, judge="labels")

    revision: str | None = None
    template: str | None = None
    stop: Strings = ()
    context: int | None = Field(None, ge=8, lt=2**31)

    def locations(self) -> list[str]:
        return [*super().locations(), self.template or ""]

    def public(self) -> Self:
        if self.template and "{" not in self.template:
            return super().public().model_copy(update={"template": public_path(self.template)})
        return super().public()
