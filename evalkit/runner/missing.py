"""The results that a run used, and why any is missing. A failure never becomes a number, and always has a cause."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evalkit.calls import Failure, Result
from evalkit.store import Store


@dataclass(frozen=True)
class Cause:
    text: str
    # What the user can do, where the run itself has not said so. With one, the run is incomplete.
    remedy: str = ""


FILTERED = Cause("the provider's content filter blocked it")


def counted(causes: Iterable[Cause]) -> dict[str, int]:
    return dict(Counter(cause.text for cause in causes))


class UsedResults:
    """Only the very results that a run used, whatever else the store has come to hold under their keys."""

    def __init__(self, store: Store, stamps: Mapping[str, str], failures: Mapping[str, str]) -> None:
        self._stamps, self._failures = stamps, failures
        self._stored = store.stamped(stamps)
        self.lost = len(stamps) - len(self._stored)

    def __getitem__(self, key: str) -> Result:
        if key in self._stored:
            return self._stored[key].result
        if key in self._stamps:
            return Failure("the store has lost it")
        return Failure(self._failures.get(key, "the run ended without it"))
