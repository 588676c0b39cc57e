"""Driving jobs: stored results are handed back at once, and each new one is stored before its job goes on."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from evalkit.calls import Call, Failure, Generate, Reply, Result, Usage
from evalkit.errors import EvalkitError, InputError, Stopped
from evalkit.models.base import Feed, Workspace
from evalkit.models.remote.backend import Remote
from evalkit.models.remote.schemas import with_answer_in_place
from evalkit.models.remote.spec import RemoteSpec
from evalkit.models.spec import ModelSpec
from evalkit.models.thinking import with_trace_apart
from evalkit.runner.identity import Models
from evalkit.runner.jobs import Again, Done, Job, Model, Outcomes, Task
from evalkit.runner.prices import worst_cost
from evalkit.runner.progress import Bar, bar_display
from evalkit.store import Store, Stored

Executed = Generator[tuple[Model, Call, Result]]
Executor = Callable[[Mapping[Model, Feed]], Executed]


def in_this_process(feeds: Mapping[Model, Feed]) -> Executed:
    """One model at a time, so that only one is ever in memory."""
    for model in _by_base(feeds):
        backend = model.backend
        # A server that takes no key, such as Ollama, may load its model on this machine.
        if isinstance(backend, Remote) and not backend.key_variable:
            backend.workspace.shared.free_base()
        with closing(backend), closing(backend.serve(feeds[model])) as served:
            for call, result in served:
                yield model, call, result


def _by_base(models: Iterable[Model]) -> list[Model]:
    """Models with one base become neighbours. Those whose base is still loaded go first."""
    loaded: list[Model] = []
    groups: dict[Hashable, list[Model]] = defaultdict(list)
    for model in models:
        key = model.backend.base_key()
        is_loaded = key is not None and key == model.backend.workspace.shared.base_key
        (loaded if is_loaded else groups[key or model]).append(model)
    return [*loaded, *chain.from_iterable(groups.values())]


@dataclass
class _Budget:
    """Each call in flight holds the most that it could cost, so the limit is never passed."""

    limit: float | None
    spent: float = 0


class _Feed(Feed):
    def __init__(self, model: Model, store: Store, budget: _Budget) -> None:
        super().__init__(model.id)
        self.model, self.store, self.budget = model, store, budget
        self.held: dict[str, float] = {}
        self.batches = store.open_batches(model.id)
        # What an open batch was sent without. Direct calls learn it again at once, so a server's upgrade is noticed.
        if isinstance(model.backend, Remote) and (model.backend.spec.batch or self.batches):
            model.backend.rejected.update(store.get("rejected", model.id) or ())

    def take(self) -> Call | None:
        if self.waiting and self.budget.limit is not None and (price := self.model.price):
            call = self.waiting[0]
            assert call.request
            worst = worst_cost(call.request, self.model.spec, price)
            self.held.pop(call.key, None)
            if worst and self.budget.spent + sum(self.held.values()) + worst > self.budget.limit:
                return None
            self.held[call.key] = worst
        return super().take()

    def settle(self, key: str, result: Result) -> None:
        self.held.pop(key, None)
        if self.budget.limit is not None and isinstance(result, Reply) and self.model.price:
            self.budget.spent += self.model.price.of(result.usage)

    def note_batch(self, batch_id: str, keys: list[str]) -> None:
        if isinstance(backend := self.model.backend, Remote) and backend.rejected:
            self.store.put("rejected", self.model.id, sorted(backend.rejected))
        self.store.put("batch", batch_id, {"model": self.model.id, "keys": keys})
        super().note_batch(batch_id, keys)


class _Running(NamedTuple):
    task: Task[Any, Any]
    label: Hashable
    job: Job[Any]


class Runner:
    """After a stop it makes no more calls, but still finishes every job from the store, so that results get written."""

    def __init__(
        self, store: Store, workspace: Workspace, max_cost: float | None = None, executor: Executor = in_this_process
    ) -> None:
        self.store = store
        self.workspace = workspace
        self.models = Models(store, workspace)
        self.stop: EvalkitError | None = None
        # The calls that failed and that the next run will try again, by key.
        self.failures: dict[str, Failure] = {}
        # The tokens of every reply that the jobs used, stored or new, by model and key.
        self.usage: dict[Model, dict[str, Usage]] = defaultdict(dict)
        # By key, the stamp of each result that the jobs used.
        self.used: dict[str, str] = {}
        self._preferred: dict[str, Stored] = {}
        self._made: set[str] = set()
        self._budget = _Budget(max_cost)
        self._executor = executor
        self._feeds: dict[Model, _Feed] = {}
        self._waiting: dict[str, list[_Running]] = {}
        self._from_store: Counter[Task[Any, Any]] = Counter()
        self._returned: dict[Task[Any, Any], dict[Hashable, Any]] = {}

    def prefer(self, stamps: Mapping[str, str]) -> None:
        """Where a key has several results, as in stores that were joined, go on with those of an earlier run."""
        self._preferred = self.store.stamped(stamps)

    def open(self, spec: ModelSpec, chat: bool) -> Model:
        model = self.models.open(spec, chat)
        # A server that takes no key cannot send a bill.
        billed = isinstance(model.backend, Remote) and model.backend.key_variable
        if self._budget.limit is not None and billed and model.price is None:
            raise InputError(
                f"--max-cost needs the price of {spec.model}. Give it 'price: [INPUT, OUTPUT]' per million."
            )
        return model

    def run(self, tasks: Sequence[Task[Any, Any]]) -> Outcomes:
        self._feeds, self._from_store, self._returned = {}, Counter(), {task: {} for task in tasks}
        for task in tasks:
            for label, job in task.jobs.items():
                self._advance(_Running(task, label, job), None)
        if self._waiting and not self.stop:
            try:
                self._make_calls(tasks)
            except EvalkitError as error:
                self.stop = error
            except KeyboardInterrupt:
                self.stop = Stopped("Interrupted.")
        while self._waiting:
            key = next(iter(self._waiting))
            self._deliver(Done(key, None))
        return Outcomes(self._returned)

    def excuse(self, failure: Failure) -> None:
        """For a failure that is a finding, and that another run would not mend."""
        self.failures = {key: other for key, other in self.failures.items() if other != failure}

    def _make_calls(self, tasks: Sequence[Task[Any, Any]]) -> None:
        unreachable = [reason for model in self._feeds if (reason := self.models.unreachable.get(model.id))]
        feeds = {model: feed for model, feed in self._feeds.items() if model.id not in self.models.unreachable}
        busy = {running.task for jobs in self._waiting.values() for running in jobs}
        with bar_display() as display, closing(self._executor(feeds)) as executed:
            bars = {
                task: Bar(f"{task.stage}: {task.name}", task.size - self._from_store[task], display)
                for task in tasks
                if task in busy
            }
            since = time.monotonic()
            for model, call, result in executed:
                self._record(model, call.key, result)
                feeds[model].settle(call.key, result)
                for running in self._waiting.get(call.key, ()):
                    bars[running.task].advance(since)
                since = time.monotonic()
                self._deliver(Done(call.key, self.failures.get(call.key, result)))
        if unreachable:
            raise Stopped(unreachable[0])
        if self._waiting:
            spent, limit = self._budget.spent, self._budget.limit
            raise Stopped(f"Stopped at ${spent:.2f}, because the next call could pass --max-cost {limit}.")

    def _record(self, model: Model, key: str, result: Result) -> None:
        spec = model.spec
        self.models.served_names.confirm(model, result)
        if _is_lasting(model, result):
            self.store.add(key, model.id, result)
            self._made.add(key)
            self._preferred.pop(key, None)
            if key in self._waiting:
                self.used[key] = self.store.versions(key)[-1].stamp
        elif isinstance(result, Failure):
            self.failures[key] = replace(result, message=f"{spec.public().model}: {result.message}")
            self.used.pop(key, None)

    def _deliver(self, done: Done) -> None:
        for running in self._waiting.pop(done.key, ()):
            self._advance(running, done)

    def _advance(self, running: _Running, done: Done | None) -> None:
        task, label, job = running
        follows_on = done is not None
        while True:
            if done and isinstance(done.result, Reply):
                self.usage[task.model][done.key] = done.result.usage
            try:
                asked = job.send(done) if done else next(job)
            except StopIteration as finished:
                self._returned[task][label] = finished.value
                return
            request = asked.request if isinstance(asked, Again) else asked
            call = Call(task.model.key(request), request)
            if (result := self._known(task, call, again=isinstance(asked, Again))) is None:
                break
            self._from_store[task] += 1
            done = Done(call.key, result)
        if call.key not in self._waiting:
            if task.model not in self._feeds:
                self._feeds[task.model] = _Feed(task.model, self.store, self._budget)
            waiting = self._feeds[task.model].waiting
            # A conversation's next turn goes first, while its cache is still warm.
            (waiting.appendleft if follows_on else waiting.append)(call)
        self._waiting.setdefault(call.key, []).append(running)

    def _known(self, task: Task[Any, Any], call: Call, again: bool) -> Result | None:
        if call.key in self.failures:
            return self.failures[call.key]
        stored = self._stored(task.model, call)
        if stored is None or (again and call.key not in self._made):
            return None
        if (mended := with_answer_in_place(call.request, with_trace_apart(stored.result))) != stored.result:
            self.store.add(call.key, task.model.id, mended)
            self._preferred.pop(call.key, None)
            stored = self.store.versions(call.key)[-1]
        self.used[call.key] = stored.stamp
        return stored.result

    def _stored(self, model: Model, call: Call) -> Stored | None:
        for stored in filter(None, [self._preferred.get(call.key), *reversed(self.store.versions(call.key))]):
            result = stored.result
            sound = _is_lasting(model, result) and not _had_cut_input(model, call, result)
            if sound and self.models.served_names.is_from(model, result):
                return stored
        return None


def _had_cut_input(model: Model, call: Call, result: Result) -> bool:
    """An earlier release may have stored it without noticing."""
    if isinstance(model.backend, Remote) and isinstance(call.request, Generate) and isinstance(result, Reply):
        return not model.backend.saw_all(call.request, result)
    return False


def _is_lasting(model: Model, result: Result) -> bool:
    """A server's context can be raised with no change to its identity, so only a local model's overflow lasts."""
    if not isinstance(result, Failure):
        return True
    return result.kind == "overflow" and not isinstance(model.spec, RemoteSpec)
