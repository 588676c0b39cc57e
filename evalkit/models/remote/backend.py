"""What all HTTP models share: keys, concurrency, bounded retries, and adapting to rejected parameters."""

import asyncio
import json
import os
import random
import re
import time
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from queue import SimpleQueue
from threading import Thread
from typing import Any, ClassVar

from evalkit.calls import Call, Failure, Generate, Message, Reply, Result, Sampling
from evalkit.errors import InputError, Stopped
from evalkit.models.base import Backend, Feed, Served, Unreachable
from evalkit.models.remote.batches import BatchApi, serve_in_batches
from evalkit.models.remote.spec import RemoteSpec
from evalkit.models.thinking import split_reasoning
from evalkit.privacy import is_private_path, public_path, public_url
from evalkit.text import digest, encodable

ATTEMPTS = 6
FIRST_WAIT = 0.5
LONGEST_WAIT = 120
# After this many calls in a row have used up their attempts, the server is taken to be down.
FAILURES_IN_A_ROW = 16

_SPENT = re.compile(r"insufficient_quota|exceeded your current quota|credit balance|billing_|spend.limit", re.I)
_OVERFLOW = re.compile(
    r"context.(length|size|window)|prompt is too long|maximum model length|too.large\b.*request", re.I
)
_FILTERED = re.compile(r"content.(filter|policy|management)|invalid_prompt", re.I)
# How llama.cpp's server fails on a reply that is not UTF-8. The first form quotes the reply, with U+FFFD in it.
_INVALID_BYTES = re.compile(r"Failed to parse input at pos \d+: (.*\ufffd.*)|invalid UTF-8 byte at index", re.S)
# A server may echo part of a key. Shorter runs of its letters are common words.
_KEY_PART = 8

Body = dict[str, Any]


class Remote(Backend):
    spec: RemoteSpec

    hosted_url: ClassVar[str]
    # The prefix of the SDK's environment variables.
    prefix: ClassVar[str]
    # The name of the SDK's client class.
    client_name: ClassVar[str]
    path: ClassVar[str]
    # What a request cannot do without. Any other parameter is dropped if the model rejects it.
    essential: ClassVar[frozenset[str]]

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.url = self.spec.base_url or self.hosted_url
        self.public_url = public_url(self.url)
        self.hosted = self.url == self.hosted_url
        self.key_variable = self.spec.api_key_env or (f"{self.prefix}_API_KEY" if self.hosted else None)
        self.rejected: set[str] = set()
        # Set after any time in which the server could have been started again unseen.
        self.may_have_restarted = True

    @property
    @abstractmethod
    def sdk(self) -> Any:
        """The official SDK's module. Importing it is slow, and a finished study does not need it."""

    @abstractmethod
    def parameters(self, request: Generate) -> tuple[Body, list[str]]:
        """The request's body, and the settings that it cannot carry."""

    @abstractmethod
    def read(self, response: Any) -> Result:
        """The result in a response's body."""

    @abstractmethod
    def batch_api(self, client: Any) -> BatchApi: ...

    def check(self, chat: bool) -> None:
        redirected = os.environ.get(f"{self.prefix}_BASE_URL", "").rstrip("/")
        if not self.spec.base_url and redirected not in ("", self.hosted_url):
            raise InputError(
                f"{self.prefix}_BASE_URL is set, but evalkit talks only to the endpoints that the study names. "
                f"Give {self.spec.model} a 'base_url' and an 'api_key_env', or unset the variable."
            )
        if self.key_variable and not re.fullmatch(r"[!-~]+", self._key):
            raise InputError(f"{self.spec.model} needs a key: set the environment variable {self.key_variable} to it.")

    @property
    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip() if self.key_variable else "no-key"

    def client(self, asynchronous: bool = False, **options: Any) -> Any:
        sdk, name = self.sdk, self.client_name
        # A redirect would carry the prompt, and perhaps the key, to a host that the study does not name.
        http = (sdk.DefaultAioHttpClient if asynchronous else sdk.DefaultHttpxClient)(
            follow_redirects=False, verify=_certificates()
        )
        options = {"api_key": self._key, "base_url": self.url, "timeout": self.spec.timeout, **options}
        with _hidden_variables(() if self.hosted else (f"{self.prefix}_",)):
            return getattr(sdk, f"Async{name}" if asynchronous else name)(http_client=http, **options)

    def get(self, path: str) -> Any:
        """One small document. The SDK's own timeout is for each read, which a trickle never reaches."""

        async def fetch() -> Any:
            limit = min(self.spec.timeout, 30)
            async with self.client(asynchronous=True, max_retries=3) as client, asyncio.timeout(limit + 5):
                return await client.get(path, cast_to=object, options={"timeout": limit})

        # On a thread, because a notebook has an event loop running already.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, fetch()).result()

    def ask_name(self) -> str:
        """The name under which the model answers just now, from one very short reply."""
        if self.workspace.offline:
            raise Unreachable(f"{self.public_url} was not asked")
        feed = Feed("")
        feed.waiting.append(Call("name", Generate((Message("user", "Hello"),), Sampling(max_tokens=16))))
        ((_, result),) = self._serve_concurrently(feed)
        if not isinstance(result, Reply):
            raise Unreachable(f"{self.public_url} gives no reply. Start the server, or correct 'base_url'.")
        return result.answered_as

    def body(self, request: Generate) -> tuple[Body, tuple[str, ...]]:
        body, unmatched = self.parameters(request)
        for name in sorted(self.rejected & body.keys()):
            del body[name]
            unmatched.append(f"the model rejects {name}")
        return body, tuple(unmatched)

    def unmatched(self, sampling: Sampling) -> list[str]:
        return self.parameters(Generate((Message("user", ""),), sampling))[1]

    def result(self, response: Any, body: Body, unmatched: tuple[str, ...]) -> Result:
        try:
            result = self.read(response)
        except (LookupError, TypeError, AttributeError):
            message = f"{self.public_url} answered with something other than a reply"
            return Failure(message, server_said=self.redact(str(response)))
        if not isinstance(result, Reply):
            return result
        sent = {name: value for name, value in body.items() if name not in self.essential}
        return replace(result, setup=sent, unmatched=unmatched, answered_as=_served_name(response))

    def redact(self, said: str) -> str:
        """A server's words, fit for the terminal."""
        said = " ".join(encodable(said).split())[:1000].replace(self.url, self.public_url)
        key = self._key if self.key_variable else ""
        parts = {key[start : start + _KEY_PART] for start in range(max(1, len(key) - _KEY_PART + 1))} - {""}
        return re.sub(r"[\w*.+/=-]+", lambda word: "[key]" if any(p in word[0] for p in parts) else word[0], said)[:400]

    def serve(self, feed: Feed) -> Served:
        self.may_have_restarted = True
        if self.spec.batch or any(feed.batches.values()):
            with self.client(max_retries=ATTEMPTS) as client:
                try:
                    yield from serve_in_batches(self, self.batch_api(client), feed)
                except self.sdk.APIError as error:
                    said = self.redact(str(error))
                    self._raise_if_fatal(getattr(error, "status_code", 0), said)
                    raise Stopped(f"{self.spec.model}: the batch API failed.", said) from None
        yield from self._serve_concurrently(feed)

    def _serve_concurrently(self, feed: Feed) -> Served:
        # The event loop has its own thread, so this also works where one is running already, as in a notebook.
        loop = asyncio.new_event_loop()
        thread = Thread(target=loop.run_forever, daemon=True)
        client = self.client(asynchronous=True, max_retries=0)
        finished: SimpleQueue[tuple[Call, Result | Exception]] = SimpleQueue()
        tasks: set[asyncio.Task[None]] = set()

        async def make(call: Call) -> None:
            try:
                finished.put((call, await self._call(client, call)))
            except Exception as error:
                finished.put((call, error))

        def start(call: Call) -> None:
            tasks.add(task := loop.create_task(make(call)))
            task.add_done_callback(tasks.discard)

        async def shut_down() -> None:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await client.close()

        thread.start()
        in_flight = failures = 0
        fatal: Exception | None = None
        try:
            while True:
                while not fatal and in_flight < self.spec.concurrency and (call := feed.take()):
                    loop.call_soon_threadsafe(start, call)
                    in_flight += 1
                if not in_flight:
                    break
                call, result = finished.get()
                in_flight -= 1
                if isinstance(result, _GaveUp):
                    failures += 1
                    if failures >= FAILURES_IN_A_ROW:
                        fatal = fatal or Stopped(
                            f"{self.spec.model} keeps failing: {result.failure.message}.", result.failure.server_said
                        )
                    yield call, result.failure
                elif isinstance(result, Exception):
                    # Start nothing new, but keep what is in flight: it is paid for.
                    fatal = fatal or result
                else:
                    failures = 0
                    yield call, result
        finally:
            asyncio.run_coroutine_threadsafe(shut_down(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
        if fatal:
            raise fatal

    async def _call(self, client: Any, call: Call) -> Result:
        assert isinstance(call.request, Generate)
        attempts = count(1)
        while True:
            body, unmatched = self.body(call.request)
            wait = 0.0
            try:
                async with asyncio.timeout(self.spec.timeout):
                    # The typed methods walk every body against their type hints, which costs more than the call.
                    raw = await client.post(self.path, body=body, cast_to=bytes)
                return self.result(json.loads(raw.decode(errors="replace")), body, unmatched)
            except self.sdk.APIStatusError as error:
                if corrupt := _corrupt_reply(error.status_code, error.body, unmatched):
                    return corrupt
                status = error.status_code
                failure = Failure(f"the server answered with HTTP {status}", server_said=self.redact(str(error.body)))
                self._raise_if_fatal(status, failure.server_said)
                if status not in (408, 409, 429) and status < 500:
                    if result := self.adapt(failure, body):
                        return result
                    continue
                wait = _retry_after(error.response.headers.get("retry-after", ""))
            except (TimeoutError, self.sdk.APITimeoutError):
                failure = Failure(f"no whole answer from {self.public_url} in {self.spec.timeout:g} s. Raise 'timeout'")
            except (self.sdk.APIConnectionError, ValueError):
                failure = Failure(f"no answer from {self.public_url}")
            self.may_have_restarted = True
            if wait > LONGEST_WAIT:
                raise Stopped(f"{self.spec.model} asks for a wait of {wait:.0f} s.", failure.server_said)
            if (attempt := next(attempts)) == ATTEMPTS:
                raise _GaveUp(failure)
            await asyncio.sleep(max(wait, FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.5, 1)))

    def adapt(self, rejection: Failure, body: Body) -> Result | None:
        """Drop the parameter that a rejection names, so that the call can be made again. Otherwise give its result."""
        message = rejection.server_said
        if _FILTERED.search(message):
            return Reply("", "filtered")
        if _OVERFLOW.search(message):
            return Failure("the input does not fit the model's context. Raise that on the server", "overflow", message)
        optional = body.keys() - self.essential - {"max_completion_tokens"}
        named = {name: found.start() for name in optional if (found := re.search(rf"\b{name}\b", message))}
        # Only a message that offers the newer name is about the limit's name, and not about its size.
        if "max_completion_tokens" not in message:
            named.pop("max_tokens", None)
        if not named:
            return rejection
        self.rejected.add(min(named, key=named.__getitem__))
        return None

    def _raise_if_fatal(self, status: int, said: str) -> None:
        model, url = self.spec.model, self.public_url
        if status == 402 or _SPENT.search(said):
            raise Stopped(f"{model}: the quota or credit is spent. Top it up.", said)
        if status in (401, 403):
            fix = f"Check {self.key_variable}." if self.key_variable else "Name its key's variable with 'api_key_env'."
            raise InputError(f"{model}: {url} refused the key (HTTP {status}). {fix}")
        if status == 404 or 300 <= status < 400:
            raise InputError(f"{model} is not at {url} (HTTP {status}). Check the model's name and 'base_url'.", said)


@dataclass
class _GaveUp(Exception):
    """A call has used up its attempts."""

    failure: Failure


@cache
def _certificates() -> Any:
    """Loading them takes longer than a call does, and every client would do it again."""
    import httpx2

    return httpx2.create_ssl_context()


def _served_name(response: Any) -> str:
    """Some servers name a model by its file's path. Its hash then stands in for the folders."""
    name = encodable(str(response.get("model") or ""))
    return f"{public_path(name)}#{digest(name)[:8]}" if is_private_path(name) else name


def _corrupt_reply(status: int, error: Any, unmatched: tuple[str, ...]) -> Reply | None:
    """Bytes that are no text are the model's fault. As a failure, or after a retry, they would escape the count."""
    while isinstance(error, dict):
        error = error.get("error") or error.get("message")
    if status != 500 or not (found := _INVALID_BYTES.search(str(error))):
        return None
    answer, reasoning = split_reasoning(encodable(found[1] or "\ufffd"))
    return Reply(answer, "stop", reasoning, unmatched=unmatched)


def _retry_after(header: str) -> float:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return float(header)
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0


@contextmanager
def _hidden_variables(prefixes: tuple[str, ...]) -> Iterator[None]:
    """The SDKs read more credentials from the environment (headers, organisation), with no way to turn that off."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefixes)}
    try:
        yield
    finally:
        os.environ.update(hidden)
