"""How a study names a model, as an arm or as a judge. Each engine adds its own options in its own folder."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from evalkit.frozen import Frozen
from evalkit.privacy import public_path

# The options that change no answer.
LOGISTICS = {"concurrency", "timeout", "batch", "price"}


@dataclass(frozen=True)
class Abilities:
    # It can give the probability of any text, which suites and gates need.
    logits: bool = False
    # evalkit loads and hashes its weights, so a report can vouch for what answered.
    verified: bool = False
    # Its calls can be spread over Ray workers.
    ray: bool = False
    # As a judge, it answers in a JSON schema, or is read from the probabilities of its labels.
    judge: Literal["schema", "labels"] | None = None


class ModelSpec(Frozen):
    # The class in the engine's backend.py, and the libraries that it needs from the extra of the engine's name.
    backend: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]] = ()
    can: ClassVar[Abilities] = Abilities()

    model: str
    system: str | None = None

    @property
    def engine(self) -> str:
        return self.model.partition(":")[0]

    @property
    def target(self) -> str:
        return self.model.partition(":")[2].strip()

    @property
    def options(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        return self.model_dump(exclude_defaults=True, exclude={"model"})

    def locations(self) -> list[str]:
        """Every path or address that it names."""
        return [self.target]

    def public(self) -> Self:
        """Without the machine's paths, or what an address may hide."""
        return self.model_copy(update={"model": self.model.replace(self.target, public_path(self.target))})
