"""Chat Completions: OpenAI's own models, and any compatible server under its own parameter names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from evalkit.calls import PENALTY_WINDOW, Failure, Generate, Reply, Result, Sampling, Usage, token_count
from evalkit.models.base import Unreachable
from evalkit.models.openai import Spec
from evalkit.models.remote.backend import Body, Remote
from evalkit.models.thinking import split_reasoning
from evalkit.text import encodable

_OWNERS = {"llamacpp": "llama-server", "vllm": "vllm", "library": "ollama", "organization_owner": "lmstudio"}
# What a model's entry says of its weights. Most servers fill `created` with the present time.
_IDENTITY = ("id", "owned_by", "root", "parent", "meta", "max_model_len")
_FINISHES = {"length": "length", "content_filter": "filtered"}


class OpenAI(Remote):
    spec: Spec

    hosted_url = "https://api.openai.com/v1"
    prefix = "OPENAI"
    client_name = "OpenAI"
    path = "/chat/completions"
    essential = frozenset({"model", "messages", "response_format"})

    server: str | None = None

    @property
    def sdk(self) -> Any:
        import openai

        return openai

    def fingerprint(self) -> dict[str, Any]:
        entry = {} if self.hosted else self._listed_entry()
        self.server = "openai" if self.hosted else self.spec.server or _OWNERS.get(str(entry.get("owned_by")))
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

    def _listed_entry(self) -> dict[str, Any]:
        if self.workspace.offline:
            raise Unreachable(f"{self.public_url} was not asked")
        try:
            listing = self.get("/models")
        except (self.sdk.APIConnectionError, TimeoutError, ValueError):
            raise Unreachable(
                f"nothing answers at {self.public_url}. Start the server, or correct 'base_url'."
            ) from None
        except self.sdk.APIStatusError as error:
            if error.status_code in (404, 405, 501):
                return {}
            self._raise_if_fatal(error.status_code, said := self.redact(str(error)))
            raise Unreachable(f"{self.public_url} is not ready (HTTP {error.status_code}).", said) from None
        match listing:
            case {"data": [*entries]} if all(isinstance(entry, dict) for entry in entries):
                names = (self.spec.target, f"{self.spec.target}:latest")
                named = [entry for entry in entries if entry.get("id") in names]
                # llama-server answers to any name with its one model.
                only = [entry for entry in entries if entry.get("owned_by") == "llamacpp" and len(entries) == 1]
                return dict(next(iter(named + only), {}))
        return {}

    def parameters(self, request: Generate) -> tuple[Body, list[str]]:
        assert not isinstance(request.prompt, str)
        sampling = request.sampling
        renamed = self.server == "openai" or "max_tokens" in self.rejected
        body: Body = {
            "model": self.spec.target,
            "messages": [vars(message) for message in request.prompt],
            "max_completion_tokens" if renamed else "max_tokens": sampling.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "frequency_penalty": 0,
            "presence_penalty": 0,
            "seed": sampling.seed,
        }
        samplers, unmatched = _dialect(self.server, sampling)
        body |= samplers
        if self.spec.effort:
            body["reasoning_effort"] = self.spec.effort
        elif not sampling.thinking and self.server in ("openai", "ollama", "lmstudio"):
            body["reasoning_effort"] = "none"
        if request.schema:
            schema = {"name": "judgement", "schema": orjson.loads(request.schema), "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body, unmatched

    def read(self, response: Any) -> Result:
        choice = response["choices"][0]
        message = choice["message"]
        if choice.get("finish_reason") in ("error", "abort"):
            return Failure("the server gave up on the reply")
        answer, inline = split_reasoning(encodable(message.get("refusal") or message.get("content") or ""))
        reasoning = encodable(message.get("reasoning_content") or message.get("reasoning") or inline)
        finish = "refusal" if message.get("refusal") else _FINISHES.get(choice.get("finish_reason"), "stop")
        counts = response.get("usage") or {}
        details = counts.get("prompt_tokens_details") or {}
        usage = Usage(
            token_count(counts.get("prompt_tokens")),
            token_count(counts.get("completion_tokens")),
            token_count(details.get("cached_tokens")),
            token_count(details.get("cache_write_tokens")),
        )
        return Reply(answer, finish, reasoning, usage)

    def result(self, response: Any, body: Body, unmatched: tuple[str, ...]) -> Result:
        result = super().result(response, body, unmatched)
        if self.server == "ollama" and "response_format" in body and isinstance(result, Reply):
            # Ollama cuts input to its context with no error, and the only sign is a count that fills the context.
            counted = result.usage.input
            if counted >= 2047 and 1 in (counted.bit_count(), (counted + 1).bit_count()):
                return Failure(f"Ollama cut the input to its context of {counted} tokens. Raise that", "overflow")
        return result

    def batch_api(self, client: Any) -> "_Batches":
        return _Batches(client, self.sdk)


def _dialect(server: str | None, sampling: Sampling) -> tuple[Body, list[str]]:
    """The samplers beyond OpenAI's, under the server's own names, and what that server cannot do."""
    samples, penalised = sampling.temperature > 0, sampling.repeat_penalty != 1
    cutoffs = {"top_k": sampling.top_k, "min_p": sampling.min_p}
    thinking = {"chat_template_kwargs": {"enable_thinking": sampling.thinking}}
    penalty = {"repeat_penalty": sampling.repeat_penalty}
    body: Body = {}
    match server:
        case "llama-server":
            order = ["penalties", "top_k", "top_p", "min_p", "temperature"]
            body = {**cutoffs, **penalty, **thinking, "repeat_last_n": PENALTY_WINDOW, "samplers": order}
            gaps = {}
        case "vllm":
            body = {**cutoffs, **thinking, "repetition_penalty": sampling.repeat_penalty}
            gaps = {
                f"vLLM's repeat penalty sees all tokens, not the last {PENALTY_WINDOW}": penalised,
                "vLLM applies temperature before top_p and min_p, not after": samples
                and (sampling.top_p < 1 or sampling.min_p > 0),
            }
        case "ollama":
            gaps = {
                "Ollama ignores repeat_penalty and uses the Modelfile's": True,
                "Ollama ignores top_k and min_p and uses the Modelfile's": samples,
            }
        case "lmstudio":
            body = {**cutoffs, **penalty}
            gaps = {"LM Studio may ignore min_p": samples, "LM Studio may ignore the thinking setting": True}
        case "openai":
            gaps = {
                "the API has no top_k": samples and sampling.top_k > 0,
                "the API has no min_p": samples and sampling.min_p > 0,
                "the API has no repeat_penalty": penalised,
            }
        case _:
            body = {**cutoffs, **penalty, **thinking, "repetition_penalty": sampling.repeat_penalty}
            gaps = {"the server is of an unknown kind, and may ignore top_k, min_p, repeat_penalty and thinking": True}
    return body, [gap for gap, matters in gaps.items() if matters]


@dataclass
class _Batches:
    client: Any
    sdk: Any
    max_requests: int = 50_000
    max_bytes: int = 200_000_000

    def submit(self, bodies: dict[str, Body]) -> str:
        url = "/v1/chat/completions"
        lines = (orjson.dumps({"custom_id": key, "method": "POST", "url": url, "body": b}) for key, b in bodies.items())
        file = self.client.files.create(file=("requests.jsonl", b"\n".join(lines)), purpose="batch")
        # A retry after a lost answer would submit it twice.
        once = self.client.with_options(max_retries=0)
        return str(once.batches.create(input_file_id=file.id, endpoint=url, completion_window="24h").id)

    def results(self, batch_id: str) -> Iterator[tuple[str, Any, str | None]] | None:
        try:
            batch = self.client.batches.retrieve(batch_id)
            if batch.status not in ("completed", "failed", "expired", "cancelled"):
                return None
            files = [self.client.files.content(name) for name in (batch.output_file_id, batch.error_file_id) if name]
        except self.sdk.NotFoundError:
            return iter(())
        return (_item(orjson.loads(line)) for file in files for line in file.content.splitlines() if line.strip())


def _item(line: dict[str, Any]) -> tuple[str, Any, str | None]:
    response = line.get("response") or {}
    if response.get("status_code") == 200:
        return line["custom_id"], response["body"], None
    return line["custom_id"], None, str(line.get("error") or response.get("body"))
