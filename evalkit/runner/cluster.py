"""Another executor behind the same runner: Ray workers that each keep one local model loaded."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from evalkit.calls import Call, Result
from evalkit.errors import EvalkitError, InputError, Stopped, require
from evalkit.models import registry
from evalkit.models.base import Backend, Feed, Workspace
from evalkit.models.spec import ModelSpec
from evalkit.runner.jobs import Model
from evalkit.runner.runner import Executed, in_this_process
from evalkit.text import digest

# A worker that dies loses at most this many calls.
SHARD_CALLS = 256
# Loading a model costs more than a few calls save.
MIN_SHARD_CALLS = 8
DEATHS_PER_CALL = 3
CPUS_PER_WORKER = 8

log = logging.getLogger(__name__)


@contextmanager
def connect(address: str) -> Iterator[Any]:
    require("ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    # A notebook may have its own connection already.
    if ray.is_initialized():
        yield ray
        return
    settings = {"include_dashboard": False} if address == "local" else {}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


class Worker:
    backend: Backend | None = None
    model_id = ""

    def serve(
        self, spec: ModelSpec, workspace: Workspace, model_id: str, fingerprint: dict[str, Any], calls: list[Call]
    ) -> list[tuple[Call, Result]] | EvalkitError:
        try:
            if self.backend is None or self.model_id != model_id:
                if self.backend:
                    self.backend.close()
                self.backend, self.model_id = registry.create(spec, workspace), model_id
                # By itself, a worker could choose another dtype than the driver did.
                self.backend.recall(fingerprint)
            if digest(self.backend.fingerprint()) != digest(fingerprint):
                raise InputError(
                    f"A Ray worker has other files or library versions for {spec.model} than this machine."
                )
            feed = Feed(model_id)
            feed.waiting.extend(calls)
            return [(Call(call.key, None), result) for call, result in self.backend.serve(feed)]
        except EvalkitError as error:
            # As a value, because Ray would wrap its message in a traceback.
            return error


@dataclass
class _Slot:
    actor: Any
    model: Model | None = None
    shard: list[Call] | None = None


class RayExecutor:
    def __init__(self, ray: Any) -> None:
        self.ray = ray
        resources = ray.cluster_resources()
        cpus, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        self.count = gpus or max(min(2, cpus), cpus // CPUS_PER_WORKER)
        if not self.count:
            raise InputError("The Ray cluster has no CPU and no GPU. Start its workers first.")
        smallest = min(int(cores) for node in ray.nodes() if node["Alive"] and (cores := node["Resources"].get("CPU")))
        each = min(smallest, CPUS_PER_WORKER, cpus // self.count)
        self._worker = ray.remote(num_cpus=each, num_gpus=int(bool(gpus)))(Worker)

    def __call__(self, feeds: Mapping[Model, Feed]) -> Executed:
        local = {model: feed for model, feed in feeds.items() if model.spec.can.ray}
        if local:
            slots = [_Slot(self._worker.remote()) for _ in range(self.count)]
            try:
                yield from self._spread(local, slots)
            finally:
                for slot in slots:
                    self.ray.kill(slot.actor)
        yield from in_this_process({model: feed for model, feed in feeds.items() if model not in local})

    def _spread(self, feeds: Mapping[Model, Feed], slots: list[_Slot]) -> Executed:
        running: dict[Any, _Slot] = {}
        deaths: Counter[str] = Counter()
        while True:
            for slot in slots:
                if slot.shard is None and (started := self._start(slot, feeds, slots)):
                    running[started] = slot
            if not running:
                return
            (ready,), _ = self.ray.wait(list(running))
            slot = running.pop(ready)
            model, shard, slot.shard = slot.model, slot.shard, None
            assert model and shard
            try:
                results = self.ray.get(ready)
            except self.ray.exceptions.RayActorError, self.ray.exceptions.OutOfMemoryError:
                deaths.update(call.key for call in shard)
                if max(deaths.values()) == DEATHS_PER_CALL:
                    raise Stopped(f"Ray workers keep dying on {model.spec.model}. Check their memory.") from None
                log.warning(f"A Ray worker died. Its {len(shard)} calls are made again.")
                feeds[model].waiting.extendleft(reversed(shard))
                slot.actor, slot.model = self._worker.remote(), None
                continue
            if isinstance(results, EvalkitError):
                raise results
            yield from ((model, call, result) for call, result in results)

    def _start(self, slot: _Slot, feeds: Mapping[Model, Feed], slots: list[_Slot]) -> Any:
        """A worker stays with its model, then takes one that nobody has, and then helps with the largest."""
        loaded = Counter(other.model for other in slots)
        wanted = [
            model
            for model, feed in feeds.items()
            if len(feed.waiting) > (MIN_SHARD_CALLS if loaded[model] and model is not slot.model else 0)
        ]
        if not wanted:
            return None
        model = slot.model = min(wanted, key=lambda m: (m is not slot.model, loaded[m], -len(feeds[m].waiting)))
        feed = feeds[model]
        size = min(SHARD_CALLS, max(MIN_SHARD_CALLS, len(feed.waiting) * len(wanted) // (2 * len(slots))))
        slot.shard = [call for _ in range(size) if (call := feed.take())]
        workspace = model.backend.workspace
        workspace = replace(workspace, folder=workspace.folder.resolve())
        return slot.actor.serve.remote(model.spec, workspace, model.id, model.fingerprint, slot.shard)
