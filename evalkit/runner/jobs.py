"""The work that stages hand to the runner."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from evalkit.calls import Request, Result
from evalkit.keys import request_key
from evalkit.models.base import Backend
from evalkit.runner.prices import Price, find_price


@dataclass(frozen=True, eq=False)
class Model:
    """A backend with its identity. Arms that share weights share one."""

    backend: Backend
    fingerprint: dict[str, Any]
    id: str

    @cached_property
    def price(self) -> Price | None:
        return find_price(self.backend.spec)

    def key(self, request: Request) -> str:
        return request_key(self.id, request, self.backend.fixes(request))


class Done(NamedTuple):
    key: str
    # None if the run stopped before this call.
    result: Result | None


class Again(NamedTuple):
    """Asks for a request anew, unless this run made its result: what an earlier run stored has a fault."""

    request: Request


# A job yields a request, gets its result, and may go on to ask for more, such as the next turn.
Job = Generator[Request | Again, Done, None]


@dataclass(frozen=True)
class Task:
    """One line of the progress display and of the plan."""

    stage: str
    name: str
    model: Model
    jobs: Iterable[Job]
    # How many calls the jobs make, retries apart.
    size: int
    # Whether a stored result must be made again.
    redo: Callable[[Request, Result], bool] = lambda request, stored: False


def once(request: Request, keep: Callable[[Done], object]) -> Job:
    keep((yield request))
