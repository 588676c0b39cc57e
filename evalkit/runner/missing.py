"""The results that a run used, and why any is missing. A failure never becomes a number, and always has a cause."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.calls import Failure, Reply, Result
from evalkit.store import Store


@dataclass(frozen=True)
class Cause:
    text: str
    # What the user can do, where the run itself has not said so. With one, the run is incomplete.
    remedy: str = ""


FILTERED = Cause("the provider's content filter blocked it")
DROPPED_HISTORY = Cause("the server dropped history", "Raise the server's context, and run again.")
NO_REPLY = Cause("a reply to judge is missing")
_MORE_CONTEXT = "Raise the judge's context or choose another judge, and run again."


class UsedResults:
    """Only the very results that a run used, whatever else the store has come to hold under their keys."""

    def __init__(self, run: "Run", store: Store) -> None:
        self._run = run
        self._stored = store.stamped(run.used)
        self.lost = len(run.used) - len(self._stored)

    def __getitem__(self, key: str) -> Result:
        if key in self._stored:
            return self._stored[key].result
        if key in self._run.used:
            return Failure("the store has lost it")
        return Failure(self._run.failures.get(key, "the run ended without it"))


def why_no_judgement(results: Sequence[Result]) -> Cause:
    """For a judge's results that could not be read."""
    for result in results:
        if isinstance(result, Failure) and result.kind == "overflow":
            return Cause("the input does not fit the judge's context", _MORE_CONTEXT)
        if isinstance(result, Failure):
            return Cause(result.message)
        if isinstance(result, Reply) and result.filled_context:
            return Cause("the judge's context filled up before it had answered", _MORE_CONTEXT)
        if isinstance(result, Reply) and result.filtered:
            return FILTERED
        if isinstance(result, Reply) and result.finish == "refusal":
            return Cause("the judge refused to answer")
    return Cause("the judge gave no valid answer")
