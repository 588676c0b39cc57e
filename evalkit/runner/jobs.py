"""The work that features hand to the runner."""

from collections.abc import Generator, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from evalkit.calls import Request, Result
from evalkit.keys import request_key
from evalkit.models.base import Backend
from evalkit.models.spec import ModelSpec
from evalkit.runner.prices import Price, find_price

Keys = list[str]


@dataclass(frozen=True, eq=False)
class Model:
    """A backend with its identity. Arms that share weights share one."""

    backend: Backend
    fingerprint: dict[str, Any]
    id: str

    @property
    def spec(self) -> ModelSpec:
        return self.backend.spec

    @property
    def identity(self) -> dict[str, Any]:
        """As a record holds it."""
        return self.fingerprint | {"id": self.id}

    @cached_property
    def price(self) -> Price | None:
        return find_price(self.spec)

    def key(self, request: Request) -> str:
        return request_key(self.id, request, self.backend.fixes(request))


class Done(NamedTuple):
    key: str
    # None if the run stopped before this call.
    result: Result | None


class Again(NamedTuple):
    """Asks for a request anew, unless this run made its result: what an earlier run stored will not do."""

    request: Request


# A job yields a request and is sent its result. It may ask for more, such as the next turn, before it returns.
type Job[Outcome] = Generator[Request | Again, Done, Outcome]


def once(request: Request | Again) -> Job[Done]:
    return (yield request)


@dataclass(frozen=True, eq=False)
class Task[Label: Hashable, Outcome]:
    """One model's jobs, under labels of the feature's choice. It is one line of the progress display and the plan."""

    stage: str
    name: str
    model: Model
    jobs: Mapping[Label, Job[Outcome]]
    # How many calls the jobs make, retries apart.
    size: int


class Outcomes:
    """What the jobs returned."""

    def __init__(self, returned: Mapping[Task[Any, Any], Mapping[Any, Any]]) -> None:
        self._returned = returned

    def __getitem__[Label: Hashable, Outcome](self, task: Task[Label, Outcome]) -> dict[Label, Outcome]:
        return {label: self._returned[task][label] for label in task.jobs}
