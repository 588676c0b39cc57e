"""Chat Completions: OpenAI's own models, and any compatible server under its own parameter names."""

import re
from dataclasses import replace
from typing import Any

import orjson

from evalkit.calls import (
    ALWAYS_THINKS,
    FORMAT_DESCRIBED,
    JSON_MODE,
    SCHEMA_IGNORED,
    Failure,
    Generate,
    Reply,
    Request,
    Result,
)
from evalkit.models.base import Unreachable
from evalkit.models.openai import Spec, servers
from evalkit.models.openai.batches import Batches
from evalkit.models.openai.reading import read_completion, unseen_thinking
from evalkit.models.remote import schemas
from evalkit.models.remote.backend import Body, Remote
from evalkit.models.remote.refusals import NO_LIMIT
from evalkit.privacy import public_url

# What a model's entry says of its weights. Most servers fill `created` with the present time.
_IDENTITY = ("id", "owned_by", "root", "parent", "meta", "max_model_len")


class OpenAI(Remote):
    spec: Spec

    hosted_url = "https://api.openai.com/v1"
    prefix = "OPENAI"
    client_name = "OpenAI"
    path = "/chat/completions"
    essential = frozenset({"model", "messages", "response_format"})

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.server: str | None = None
        self._is_tgi = False
        if provider := self.spec.provider:
            self.url, self.hosted = self.spec.base_url or provider.url, False
            self.public_url = public_url(self.url)
            self.key_variable = self.spec.api_key_env or (provider.key_variable if self.url == provider.url else None)

    @property
    def sdk(self) -> Any:
        import openai

        return openai

    def fingerprint(self) -> dict[str, Any]:
        named = self.hosted or self.spec.provider
        entry = {} if named else self._listed_entry()
        self.server = self.spec.engine if named else self.spec.server or servers.recognise(entry)
        self._is_tgi = servers.is_tgi(entry)
        names = (
            (*_IDENTITY, "created") if self.server == "ollama" and entry.get("owned_by") != "llamacpp" else _IDENTITY
        )
        return {
            "engine": self.server or "compatible server",
            "url": self.url,
            "model": self.spec.target,
            "reports": {name: entry[name] for name in names if name in entry},
            "revision": self.spec.revision,
            "effort": self.spec.effort,
        }

    def recall(self, fingerprint: dict[str, Any]) -> None:
        self.server = self.spec.server or fingerprint["engine"]
        self._is_tgi = servers.is_tgi(fingerprint.get("reports", {}))

    def fixes(self, request: Request) -> list[str]:
        # TGI made a repetition penalty of 2 out of the presence penalty of 0 that it used to be sent.
        return ["no zero penalties"] if self._is_tgi and self.server not in servers.KNOWN else []

    def _listed_entry(self) -> dict[str, Any]:
        if self.workspace.offline:
            raise Unreachable(f"{self.public_url} was not asked")
        try:
            listing = self.get("/models")
        except self.sdk.APIConnectionError, TimeoutError, ValueError:
            raise Unreachable(
                f"nothing answers at {self.public_url}. Start the server, or correct 'base_url'."
            ) from None
        except self.sdk.APIStatusError as error:
            if error.status_code in (404, 405, 501):
                return {}
            self._raise_if_fatal(error.status_code, str(error))
            said = self.redact(str(error))
            raise Unreachable(f"{self.public_url} is not ready (HTTP {error.status_code}).", said) from None
        match listing:
            case {"data": [*entries]} if all(isinstance(entry, dict) for entry in entries):
                names = (self.spec.target, f"{self.spec.target}:latest")
                named = [entry for entry in entries if entry.get("id") in names]
                # Ollama's names ignore case.
                folded = [name.lower() for name in names]
                named += [e for e in entries if servers.recognise(e) == "ollama" and str(e.get("id")).lower() in folded]
                # llama-server answers to any name with its one model.
                only = [entry for entry in entries if entry.get("owned_by") == "llamacpp" and len(entries) == 1]
                return dict(next(iter(named + only), {}))
        return {}

    def parameters(self, request: Generate) -> tuple[Body, list[str]]:
        assert not isinstance(request.prompt, str)
        sampling = request.sampling
        provider = self.spec.provider
        body: Body = {"model": self.spec.target, "messages": [vars(message) for message in request.prompt]}
        if sampling.max_tokens != NO_LIMIT:
            renamed = self.server == "openai" or "max_tokens" in self.rejected
            body["max_completion_tokens" if renamed else "max_tokens"] = sampling.max_tokens
        body |= {"temperature": sampling.temperature, "top_p": sampling.top_p}
        if self.server in servers.KNOWN:
            body |= {"frequency_penalty": 0, "presence_penalty": 0}
        body[provider.seed_name if provider else "seed"] = sampling.seed
        samplers, unmatched = servers.dialect(self.server, sampling)
        body |= samplers
        if self.server == "llama-server" and not request.schema:
            # What is in its cache changes the rounding, and with that a greedy reply.
            body["cache_prompt"] = False
        if self.spec.effort:
            body["reasoning_effort"] = self.spec.effort
        elif not sampling.thinking and (provider or self.server in ("openai", "ollama", "lmstudio")):
            body["reasoning_effort"] = "none"
        if request.schema:
            form, fallback = self._form(orjson.loads(request.schema))
            if form:
                body["response_format"] = form
            if fallback:
                body["messages"] = [vars(message) for message in schemas.described(request)]
                unmatched.append(fallback)
        return body, unmatched

    def _form(self, schema: Any) -> tuple[Body | None, str | None]:
        """The strictest `response_format` that the server takes, and what to report if that is no binding schema."""
        if self.takes_schema(schema):
            form = {"type": "json_schema", "json_schema": {"name": "judgement", "schema": schema, "strict": True}}
            return form, SCHEMA_IGNORED if SCHEMA_IGNORED in self.rejected else None
        if "json_object" not in self.rejected:
            return {"type": "json_object"}, JSON_MODE
        return None, FORMAT_DESCRIBED

    def schema_in(self, body: Body) -> Any:
        return body.get("response_format", {}).get("json_schema", {}).get("schema")

    def adapt(self, rejection: Failure, body: Body) -> Result | None:
        outcome = super().adapt(rejection, body)
        if outcome is not rejection:
            return outcome
        if body.get("response_format") == {"type": "json_object"} and schemas.UNSUPPORTED.search(rejection.server_said):
            self.rejected.add("json_object")
        elif "reasoning_effort" in body and re.search("thinking|reasoning", rejection.server_said, re.I):
            self.rejected.add("reasoning_effort")
        else:
            return rejection
        return None

    def read(self, response: Any) -> Result:
        return read_completion(response)

    def answer(self, request: Request | None, response: Any, body: Body, unmatched: tuple[str, ...]) -> Result:
        result = super().answer(request, response, body, unmatched)
        if isinstance(request, Generate) and isinstance(result, Reply) and not self.saw_all(request, result):
            return Failure(f"Ollama cut the input to {result.usage.input} tokens. Raise its context", "overflow")
        return result

    def saw_all(self, request: Generate, reply: Reply) -> bool:
        return not (self.server == "ollama" and request.schema and servers.ollama_cut(request, reply.usage.input))

    def review(self, request: Generate, response: Any, reply: Reply) -> Reply:
        unchecked = request.schema and reply.finish == "stop" and self.server not in servers.KNOWN
        if unchecked and not schemas.has_fields(reply.text, str(request.schema)):
            # As mlx-lm does. The judge asks again, and from now on the prompt describes the form.
            self.rejected.add(SCHEMA_IGNORED)
        # An arm's visible trace is counted elsewhere.
        thought = unseen_thinking(response) and not reply.reasoning and not request.sampling.thinking
        if thought or (self.spec.effort == "none" and (reply.reasoning or unseen_thinking(response))):
            return replace(reply, unmatched=(*reply.unmatched, ALWAYS_THINKS))
        return reply

    def batch_api(self, client: Any) -> Batches:
        return Batches(client, self.sdk)
