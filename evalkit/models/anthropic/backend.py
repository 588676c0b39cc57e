"""Anthropic's Messages API."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import orjson

from evalkit.calls import (
    ALWAYS_THINKS,
    EFFORT_DROPPED,
    FORMAT_DESCRIBED,
    Failure,
    Generate,
    Reply,
    Result,
    Usage,
    token_count,
)
from evalkit.models.remote.backend import Body, Remote
from evalkit.models.remote.schemas import described
from evalkit.text import encodable

_FINISHES = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "context",
    # Anthropic's classifiers stop a reply in this way. The model's own refusal is an ordinary reply.
    "refusal": "filtered",
}


class Anthropic(Remote):
    hosted_url = "https://api.anthropic.com"
    prefix = "ANTHROPIC"
    client_name = "Anthropic"
    path = "/v1/messages"
    essential = frozenset({"model", "messages", "system", "output_config"})

    @property
    def sdk(self) -> Any:
        import anthropic

        return anthropic

    def fingerprint(self) -> dict[str, Any]:
        spec = self.spec
        return {
            "engine": "anthropic",
            "url": self.url,
            "model": spec.target,
            "revision": spec.revision,
            "effort": spec.effort,
        }

    def parameters(self, request: Generate) -> tuple[Body, list[str]]:
        assert not isinstance(request.prompt, str)
        unmatched = ["the API has no sampling controls and no seed, so it cannot be made greedy"]
        prompt = request.prompt
        schema = orjson.loads(request.schema) if request.schema else None
        if schema and not self.takes_schema(schema):
            prompt, schema = described(request), None
            unmatched.append(FORMAT_DESCRIBED)
        body: Body = {
            "model": self.spec.target,
            "max_tokens": request.sampling.max_tokens,
            # The API refuses an empty message. Left out, the user's turns around it are read as one.
            "messages": [vars(m) for m in prompt if m.role != "system" and m.content.strip()],
        }
        if prompt[0].role == "system":
            cached = {"cache_control": {"type": "ephemeral"}} if request.schema else {}
            body["system"] = [{"type": "text", "text": prompt[0].content, **cached}]
        output: Body = {}
        if "effort" in self.rejected:
            unmatched.append(EFFORT_DROPPED)
        elif self.spec.effort:
            output["effort"] = self.spec.effort
        if schema:
            output["format"] = {"type": "json_schema", "schema": schema}
        if not request.schema:
            body["thinking"] = {"type": "adaptive" if request.sampling.thinking else "disabled"}
        if output:
            body["output_config"] = output
        return body, unmatched

    def schema_in(self, body: Body) -> Any:
        return body.get("output_config", {}).get("format", {}).get("schema")

    def adapt(self, rejection: Failure, body: Body) -> Result | None:
        if "effort" in body.get("output_config", {}) and "effort" in rejection.server_said:
            self.rejected.add("effort")
            return None
        return super().adapt(rejection, body)

    def review(self, request: Generate, response: Any, reply: Reply) -> Reply:
        # The text of its thinking may be withheld. A visible trace is counted elsewhere.
        thought = any("thinking" in block["type"] for block in response["content"])
        if thought and not reply.reasoning and not request.sampling.thinking:
            return replace(reply, unmatched=(*reply.unmatched, ALWAYS_THINKS))
        return reply

    def read(self, response: Any) -> Result:
        def joined(kind: str) -> str:
            return encodable("".join(block[kind] for block in response["content"] if block["type"] == kind))

        counts = response["usage"]
        fresh, output = token_count(counts.get("input_tokens")), token_count(counts.get("output_tokens"))
        read = token_count(counts.get("cache_read_input_tokens"))
        written = token_count(counts.get("cache_creation_input_tokens"))
        usage = Usage(fresh + read + written, output, read, written)
        reason = response["stop_reason"]
        return Reply(joined("text"), _FINISHES.get(reason, str(reason)), joined("thinking"), usage)

    def batch_api(self, client: Any) -> _Batches:
        return _Batches(client, self.sdk)


@dataclass
class _Batches:
    client: Any
    sdk: Any
    max_requests: int = 100_000
    max_bytes: int = 256_000_000

    def submit(self, bodies: dict[str, Body]) -> str:
        requests = [{"custom_id": key, "params": body} for key, body in bodies.items()]
        # A retry after a lost answer would submit it twice.
        return str(self.client.with_options(max_retries=0).messages.batches.create(requests=requests).id)

    def results(self, batch_id: str) -> Iterator[tuple[str, Any, str | None]] | None:
        batches = self.client.messages.batches
        try:
            if batches.retrieve(batch_id).processing_status != "ended":
                return None
            # By path, because `results_url` could send the key to another host.
            lines = self.client.get(f"/v1/messages/batches/{batch_id}/results", cast_to=bytes).splitlines()
        except self.sdk.NotFoundError:
            return iter(())
        return (_item(orjson.loads(line)) for line in lines if line.strip())


def _item(line: dict[str, Any]) -> tuple[str, Any, str | None]:
    result = line["result"]
    if result["type"] == "succeeded":
        return line["custom_id"], result["message"], None
    return line["custom_id"], None, str(result.get("error") or result["type"])
