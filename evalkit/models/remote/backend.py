"""What all HTTP models share: keys, bounded retries, and adapting to rejected parameters."""

import asyncio
import json
import os
import random
import re
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar

from evalkit.calls import Call, Failure, Generate, Message, Reply, Request, Result, Sampling
from evalkit.errors import InputError, Stopped
from evalkit.models.base import Backend, Feed, Served, Unreachable
from evalkit.models.remote import refusals, schemas
from evalkit.models.remote.batches import BatchApi, serve_in_batches
from evalkit.models.remote.concurrency import GaveUp, serve_concurrently
from evalkit.models.remote.pacing import LONGEST_WAIT, Pace, asked_wait
from evalkit.models.remote.refusals import Refused
from evalkit.models.remote.spec import RemoteSpec
from evalkit.privacy import is_private_path, public_path, public_url
from evalkit.text import digest, encodable

ATTEMPTS = 6
# At a rate limit, with no other call answered meanwhile. The waits between them outlast a minute's window.
RATE_LIMIT_ATTEMPTS = 10
FIRST_WAIT = 0.5
LONGEST_BACKOFF = 60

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
        # What the model turned down: parameters, forms of JSON, and the hashes of schemas that were too large.
        self.rejected: set[str] = set()
        self.pace = Pace(self.spec.model)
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

    def schema_in(self, body: Body) -> Any:
        """The schema that a body imposes, for an engine that can do without it."""
        return None

    def takes_schema(self, schema: Any) -> bool:
        return self.rejected.isdisjoint({"json_schema", digest(schema)})

    def review(self, request: Generate, response: Any, reply: Reply) -> Reply:
        """Note what shows only when a reply is set beside its request."""
        return reply

    def saw_all(self, request: Generate, reply: Reply) -> bool:
        """False for a stored reply to input that the server had cut."""
        return True

    def check(self, chat: bool) -> None:
        redirected = os.environ.get(f"{self.prefix}_BASE_URL", "").rstrip("/")
        if self.hosted and not self.spec.base_url and redirected not in ("", self.hosted_url):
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
        hello = Generate((Message("user", "Hello"),), Sampling(max_tokens=16))
        ((_, result),) = self.serve_one(Call("name", hello))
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
        except LookupError, TypeError, AttributeError:
            message = f"{self.public_url} answered with something other than a reply"
            return Failure(message, server_said=self.redact(str(response)))
        if not isinstance(result, Reply):
            return result
        sent = {name: value for name, value in body.items() if name not in self.essential}
        return replace(result, setup=sent, unmatched=unmatched, answered_as=_served_name(response))

    def answer(self, request: Request | None, response: Any, body: Body, unmatched: tuple[str, ...]) -> Result:
        result = schemas.with_answer_in_place(request, self.result(response, body, unmatched))
        if isinstance(request, Generate) and isinstance(result, Reply):
            return self.review(request, response, result)
        return result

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

    def serve_one(self, call: Call) -> Served:
        feed = Feed("")
        feed.waiting.append(call)
        return self._serve_concurrently(feed)

    def _serve_concurrently(self, feed: Feed) -> Served:
        client = self.client(asynchronous=True, max_retries=0)
        return serve_concurrently(self.spec, feed, partial(self._call, client), client.close)

    async def _post(self, client: Any, body: Body) -> Any:
        import httpx2

        await self.pace.turn()
        try:
            async with asyncio.timeout(self.spec.timeout):
                # The typed methods walk every body against their type hints, which costs more than the call.
                raw = await client.post(self.path, body=body, cast_to=httpx2.Response)
        except self.sdk.APIStatusError as error:
            raise Refused(error.status_code, error.body, error.response.headers) from None
        response = json.loads(raw.content.decode(errors="replace"))
        refusals.raise_error_inside(response)
        self.pace.note_answer(raw.headers)
        return response

    async def _call(self, client: Any, call: Call) -> Result:
        assert isinstance(call.request, Generate)
        request, attempt, answered = call.request, 0, self.pace.answered
        while True:
            body, unmatched = self.body(request)
            wait, limited = 0.0, False
            try:
                result = self.answer(request, await self._post(client, body), body, unmatched)
                if request is not call.request and isinstance(result, Reply) and result.cut:
                    return replace(result, finish="context")
                return result
            except Refused as refused:
                if reply := refusals.as_reply(refused, unmatched):
                    return reply
                status, said = refused.status, str(refused.error)
                failure = Failure(f"the server answered with HTTP {status}", server_said=self.redact(said))
                self._raise_if_fatal(status, said)
                # An arm's token limit is a setting, but a judge's is only a ceiling.
                if request.schema and (room := refusals.room_left(said, request.sampling.max_tokens)) is not None:
                    request = replace(request, sampling=replace(request.sampling, max_tokens=room))
                    continue
                if (status not in (408, 409, 429) and status < 500) or refusals.OVER_ALLOWANCE.search(said):
                    if outcome := self.adapt(failure, body):
                        return outcome
                    continue
                wait, limited = asked_wait(refused.headers, said), status == 429
            except TimeoutError, self.sdk.APITimeoutError:
                failure = Failure(f"no whole answer from {self.public_url} in {self.spec.timeout:g} s. Raise 'timeout'")
            except self.sdk.APIConnectionError, ValueError:
                failure = Failure(f"no answer from {self.public_url}")
            self.may_have_restarted = True
            if wait > LONGEST_WAIT:
                raise Stopped(f"{self.spec.model} asks for a wait of {wait:.0f} s.", failure.server_said)
            # A call that only lost its turn to others has not failed.
            attempt = 1 if limited and self.pace.answered > answered else attempt + 1
            answered = self.pace.answered
            if attempt >= (RATE_LIMIT_ATTEMPTS if limited else ATTEMPTS):
                raise GaveUp(failure)
            wait = max(wait, min(LONGEST_BACKOFF, FIRST_WAIT * 2 ** (attempt - 1)) * random.uniform(0.5, 1))
            if limited:
                self.pace.pause(wait)
            else:
                await asyncio.sleep(wait)

    def adapt(self, rejection: Failure, body: Body) -> Result | None:
        """Drop the parameter that a rejection names, so that the call can be made again. Otherwise give its result."""
        message = rejection.server_said
        if refusals.FILTERED.search(message):
            return Reply("", "filtered")
        if refusals.OVER_ALLOWANCE.search(message):
            return replace(rejection, message="the request is larger than your plan's limit of tokens a minute")
        if refusals.OVERFLOW.search(message):
            return Failure("the input does not fit the model's context. Raise that on the server", "overflow", message)
        if (schema := self.schema_in(body)) and schemas.TOO_LARGE.search(message):
            self.rejected.add(digest(schema))
            return None
        if schema and schemas.UNSUPPORTED.search(message):
            self.rejected.add("json_schema")
            return None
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
        quoted = self.redact(said)
        if spent := refusals.spent_quota(status, said):
            raise Stopped(f"{model}: {spent}", quoted)
        if status in (401, 403) or (status == 400 and refusals.BAD_KEY.search(said)):
            fix = f"Check {self.key_variable}." if self.key_variable else "Name its key's variable with 'api_key_env'."
            raise InputError(f"{model}: {url} refused the key (HTTP {status}). {fix}")
        if status == 404 or 300 <= status < 400:
            raise InputError(f"{model} is not at {url} (HTTP {status}). Check the model's name and 'base_url'.", quoted)


@cache
def _certificates() -> Any:
    """Loading them takes longer than a call does, and every client would do it again."""
    import httpx2

    return httpx2.create_ssl_context()


def _served_name(response: Any) -> str:
    """Some servers name a model by its file's path. Its hash then stands in for the folders."""
    name = encodable(str(response.get("model") or ""))
    return f"{public_path(name)}#{digest(name)[:8]}" if is_private_path(name) else name


@contextmanager
def _hidden_variables(prefixes: tuple[str, ...]) -> Iterator[None]:
    """The SDKs read more credentials from the environment (headers, organisation), with no way to turn that off."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefixes)}
    try:
        yield
    finally:
        os.environ.update(hidden)
