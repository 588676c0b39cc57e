"""The one interface behind every arm and every judge."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalkit.calls import Call, Request, Result, Sampling
from evalkit.disk import from_folder
from evalkit.errors import EvalkitError
from evalkit.models.shared import Shared
from evalkit.models.spec import ModelSpec

Served = Generator[tuple[Call, Result]]


class Unreachable(EvalkitError):
    """The model's identity cannot be learnt just now."""


@dataclass(frozen=True)
class Workspace:
    # Where relative paths start.
    folder: Path
    # Where disposable side files go.
    scratch: Path
    batch_size: int | None = None
    offline: bool = False
    shared: Shared = field(default_factory=Shared, compare=False, repr=False)

    def path(self, written: str) -> Path:
        return from_folder(self.folder, written)


class Feed:
    """The calls that wait for one model. A result can add more: the next turn goes to the front."""

    def __init__(self, model_id: str) -> None:
        self.model_id = model_id
        self.waiting: deque[Call] = deque()
        # Provider batches that were submitted and not yet collected, with their calls' keys.
        self.batches: dict[str, list[str]] = {}

    def take(self) -> Call | None:
        return self.waiting.popleft() if self.waiting else None

    def note_batch(self, batch_id: str, keys: list[str]) -> None:
        """Remember an open batch, or with no keys forget it."""
        self.batches[batch_id] = keys


class Backend(ABC):
    def __init__(self, spec: ModelSpec, workspace: Workspace) -> None:
        self.spec = spec
        self.workspace = workspace

    @abstractmethod
    def fingerprint(self) -> dict[str, Any]:
        """All that decides this model's answers, found without loading weights."""

    @abstractmethod
    def serve(self, feed: Feed) -> Served:
        """Yield each result as it finishes, until the feed has no more."""

    def version_1_fingerprint(self) -> dict[str, Any] | None:
        """Where it was made in another way for version 1 of the store, whose results still count."""
        return None

    def fixes(self, request: Request) -> list[str]:
        """The corrections to evalkit that change this request's result. They are part of its key."""
        return []

    def recall(self, fingerprint: dict[str, Any]) -> None:  # noqa: B027
        """Take a stored fingerprint in place of one that cannot be learnt just now."""

    def check(self, chat: bool) -> None:  # noqa: B027
        """Raise now, before any weights load or money is spent, what `serve` would raise later."""

    def unmatched(self, sampling: Sampling) -> list[str]:
        """The settings that cannot be applied, in words."""
        return []

    def base_key(self) -> Hashable:
        """Equal for models that can run on one loaded copy of their base's weights. None if it shares with none."""
        return None

    def kept_loaded(self) -> AbstractContextManager[None]:
        """Within it, `close` keeps the weights."""
        return nullcontext()

    def close(self) -> None:  # noqa: B027
        """Free the weights."""
