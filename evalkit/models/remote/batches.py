"""Providers' batch APIs: half the price, within a day."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

import orjson

from evalkit.calls import Call, Failure, Generate, Reply, Request, Result
from evalkit.models.base import Feed, Served
from evalkit.models.remote.spec import RemoteSpec

FIRST_POLL = 1.0
LONGEST_POLL = 60.0
SUBMISSIONS = 3
# In place of a key, with an error that failed every request.
WHOLE_BATCH = ""

log = logging.getLogger(__name__)


class BatchApi(Protocol):
    max_requests: int
    max_bytes: int

    def submit(self, bodies: dict[str, dict[str, Any]]) -> str:
        """Start a batch, and give its id."""

    def results(self, batch_id: str) -> Iterator[tuple[str, Any, str | None]] | None:
        """Each key, in any order, with its response or its error. None while the batch runs."""


class Endpoint(Protocol):
    @property
    def spec(self) -> RemoteSpec: ...

    def body(self, request: Generate) -> tuple[dict[str, Any], tuple[str, ...]]: ...
    def serve_one(self, call: Call) -> Served: ...
    def answer(
        self, request: Request | None, response: Any, body: dict[str, Any], unmatched: tuple[str, ...]
    ) -> Result: ...
    def adapt(self, rejection: Failure, body: dict[str, Any]) -> Result | None: ...
    def redact(self, said: str) -> str: ...


def serve_in_batches(backend: Endpoint, api: BatchApi, feed: Feed) -> Served:
    submissions: dict[str, int] = {}
    sent: dict[str, Call] = {}
    tried_one = False
    while True:
        # What an earlier run submitted is collected, never submitted again.
        open_keys = {key for keys in feed.batches.values() for key in keys}
        sent |= {call.key: call for call in feed.waiting if call.key in open_keys}
        feed.waiting = deque(call for call in feed.waiting if call.key not in open_keys)
        if backend.spec.batch and not tried_one and (first := feed.take()):
            # A direct call shows in seconds which parameters the model rejects. A batch takes a day for each.
            tried_one = True
            yield from backend.serve_one(first)
            continue
        for calls in _chunks(backend, api, feed) if backend.spec.batch else ():
            batch_id = api.submit({call.key: _body(backend, call)[0] for call in calls})
            feed.note_batch(batch_id, [call.key for call in calls])
            sent |= {call.key: call for call in calls}
        if not sent:
            return
        bodies = {key: _body(backend, call) for key, call in sent.items()}
        for batch_id, keys in list(feed.batches.items()):
            if sent.keys().isdisjoint(keys):
                continue
            errors = dict.fromkeys(keys, "the batch ended without it")
            for key, response, error in _wait(api, batch_id):
                if key == WHOLE_BATCH:
                    errors = dict.fromkeys(errors, said := backend.redact(str(error)))
                    log.warning(f"Batch {batch_id} failed as a whole. The server said: {said}")
                    continue
                if error is not None:
                    errors[key] = backend.redact(error)
                    continue
                errors.pop(key, None)
                # A result that this study no longer asks for is paid for all the same, so it is kept.
                call = sent.pop(key, None) or Call(key, None)
                result = backend.answer(call.request, response, *bodies.get(key, ({}, ())))
                if isinstance(result, Reply):
                    result = replace(result, usage=replace(result.usage, batched=True))
                yield call, result
            feed.note_batch(batch_id, [])
            for key in sorted(errors.keys() & sent.keys()):
                outcome = backend.adapt(Failure("it failed in a batch", server_said=errors[key]), bodies[key][0])
                submissions[key] = submissions.get(key, 0) + (outcome is not None)
                passing = isinstance(outcome, Failure) and outcome.kind == "error"
                if outcome and (not passing or submissions[key] == SUBMISSIONS):
                    yield sent.pop(key), outcome
                else:
                    feed.waiting.append(sent.pop(key))


def _body(backend: Endpoint, call: Call) -> tuple[dict[str, Any], tuple[str, ...]]:
    assert isinstance(call.request, Generate)
    return backend.body(call.request)


def _chunks(backend: Endpoint, api: BatchApi, feed: Feed) -> Iterator[list[Call]]:
    calls: list[Call] = []
    size = 0
    while call := feed.take():
        # Escaped to ASCII, a letter can take three times its UTF-8 size.
        needed = 3 * len(orjson.dumps(_body(backend, call)[0])) + 200
        if calls and (len(calls) == api.max_requests or size + needed > api.max_bytes):
            yield calls
            calls, size = [], 0
        calls.append(call)
        size += needed
    if calls:
        yield calls


def _wait(api: BatchApi, batch_id: str) -> Iterator[tuple[str, Any, str | None]]:
    pause = FIRST_POLL
    while (results := api.results(batch_id)) is None:
        if pause == FIRST_POLL:
            log.info(f"Waiting for batch {batch_id}, for up to a day. You can stop now: the next run collects it.")
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_POLL)
    return results
