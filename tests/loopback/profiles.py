"""What each provider does differently, in the words of its source, its docs or bug reports about it.

A profile takes the server and a request's body, and gives the answer. A test sets one as `server.profile`.
"""

import json
import math
import time
from dataclasses import dataclass, field

from tests.loopback.rules import OPENAI_FIELDS, Refusal, demand

STANDARD = OPENAI_FIELDS | {"max_tokens"}
GRAMMAR_PROPERTIES = 68
HIDDEN_THINKING = 2000


def form(body):
    return body.get("response_format", {}).get("type")


def _properties(schema):
    return sum(1 + _properties(child) for child in schema.get("items", schema).get("properties", {}).values())


@dataclass
class Anthropic:
    properties: int = GRAMMAR_PROPERTIES

    def __call__(self, server, body):
        config = body.get("output_config", {})
        demand(
            _properties(config.get("format", {}).get("schema", {})) <= self.properties,
            "The compiled grammar is too large, which would cause performance issues. "
            "Simplify your tool schemas or reduce the number of strict tools.",
        )
        demand(
            not ("haiku" in body["model"] and "effort" in config), "This model does not support the effort parameter."
        )
        return server.message(body)


@dataclass
class Window:
    """So many requests in each "minute", which is short here."""

    requests: float = math.inf
    seconds: float = 0.1
    started: float = 0
    used: int = 0
    refused: int = 0

    def wait(self, server):
        """0 if the request is let in."""
        with server.lock:
            now = time.monotonic()
            if now - self.started >= self.seconds:
                self.started, self.used = now, 0
            self.used += 1
            self.refused += self.used > self.requests
            return self.left if self.used > self.requests else 0

    @property
    def left(self):
        return max(0.001, self.started + self.seconds - time.monotonic())


@dataclass
class Gemini:
    window: Window = field(default_factory=Window)
    daily: float = math.inf
    blocks: str = "no such words"

    def __call__(self, server, body):
        for name in body.keys() - (STANDARD - {"seed", "frequency_penalty"}):
            self.refuse(400, f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')
        if body.get("reasoning_effort") == "none":
            self.refuse(400, "Budget 0 is invalid. This model only works in thinking mode.")
        if len(server.calls) >= self.daily:
            self.over_quota("Day", 20)
        if wait := self.window.wait(server):
            self.over_quota("Minute", wait)
        answer = server.chat_completion(body)
        answer["usage"]["total_tokens"] += min(HIDDEN_THINKING, body["max_tokens"] // 2)
        if self.blocks in str(body["messages"]):
            answer["choices"] = [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]
        return answer

    def refuse(self, code, message, **more):
        raise Refusal(code, message, body=[{"error": {"code": code, "message": message, **more}}])

    def over_quota(self, period, wait):
        message = (
            "You exceeded your current quota, please check your plan and billing details. For more information on "
            "this error, head to: https://ai.google.dev/gemini-api/docs/rate-limits. To monitor your current usage, "
            "head to: https://ai.dev/rate-limit. \n* Quota exceeded for metric: generativelanguage.googleapis.com/"
            f"generate_content_free_tier_requests, limit: 5, model: gemini\nPlease retry in {wait:.6f}s."
        )
        violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
        self.refuse(429, message, status="RESOURCE_EXHAUSTED", details=[{"violations": [violation]}])


@dataclass
class Groq:
    tokens_a_minute: int = 8000
    window: Window = field(default_factory=Window)

    def __call__(self, server, body):
        for name in body:
            demand(name in STANDARD, f"property '{name}' is unsupported")
        asked = server.count_tokens(body["messages"]) + body["max_tokens"]
        demand(
            asked <= self.tokens_a_minute,
            f"Request too large for model `{body['model']}` in organization `org_1` service tier `on_demand` on tokens "
            f"per minute (TPM): Limit {self.tokens_a_minute}, Requested {asked}, please reduce your message size and "
            "try again. Need more tokens? Upgrade to Dev Tier today at https://console.groq.com/settings/billing",
            413,
        )
        if wait := self.window.wait(server):
            raise Refusal(429, f"Rate limit reached on requests per minute (RPM). Please try again in {wait:.3f}s.")
        server.answer_headers = {
            "x-ratelimit-remaining-requests": max(0, min(1000, self.window.requests - self.window.used)),
            "x-ratelimit-reset-requests": f"{math.ceil(self.window.left * 1000)}ms",
        }
        return server.chat_completion(body)


@dataclass
class Vllm:
    context: int
    # Later versions stop counting a prompt once it is too long.
    counts_input: bool = True

    def __call__(self, server, body):
        sent, limit = server.count_tokens(body["messages"]), body.get("max_tokens", 0)
        if self.counts_input:
            sizes = f"{sent + limit} tokens ({sent} in the messages, {limit} in the completion)"
        else:
            sizes = f"{limit} output tokens and your prompt contains at least {self.context - limit + 1} input tokens"
        message = f"This model's maximum context length is {self.context} tokens. However, you requested {sizes}."
        demand(sent + limit <= self.context, message)
        return server.chat_completion(body)


def tgi(server, body):
    answer = server.chat_completion(body)
    if "presence_penalty" in body:
        answer["choices"][0]["message"]["content"] = f"Garbled by a penalty of {body['presence_penalty'] + 2}."
    return answer


def deepseek(server, body):
    demand(form(body) != "json_schema", "This response_format type is unavailable now")
    demand(not form(body) or "json" in str(body["messages"]).lower(), "Prompt must contain the word 'json'")
    return server.chat_completion(body)


def no_json(server, body):
    demand(not form(body), "response_format is not supported by this model")
    return server.chat_completion(body)


def mlx_lm(server, body):
    """It takes `response_format`, and does nothing with it."""
    return server.chat_completion({name: value for name, value in body.items() if name != "response_format"})


def lm_studio(server, body):
    demand(form(body) != "json_object", "'response_format.type' must be 'json_schema' or 'text'")
    answer = server.chat_completion(body)
    if form(body):
        message = answer["choices"][0]["message"]
        message |= {"content": "", "reasoning_content": message["content"]}
    return answer


def mistral(server, body):
    for name in body.keys() - (STANDARD - {"seed"} | {"random_seed"}):
        raise Refusal(422, json.dumps({"detail": [{"type": "extra_forbidden", "loc": ["body", name]}]}))
    answer = server.chat_completion(body)
    choice = answer["choices"][0]
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Let me see."}]}
    choice["message"] = {"content": [thinking, {"type": "text", "text": choice["message"]["content"]}]}
    choice["finish_reason"] = choice["finish_reason"].replace("length", "model_length")
    return answer


@dataclass
class OpenRouter:
    # The codes of the errors that the next answers hold, each inside a 200.
    errors: list = field(default_factory=list)
    flags: str = "no such words"

    def __call__(self, server, body):
        if self.flags in (text := body["messages"][-1]["content"]):
            message = f'{body["model"]} requires moderation on OpenAI. Your input was flagged for "harassment".'
            metadata = {"reasons": ["harassment"], "flagged_input": text[:100]}
            raise Refusal(403, message, body={"error": {"code": 403, "message": message, "metadata": metadata}})
        if self.errors:
            return {"error": {"code": self.errors.pop(), "message": "Provider returned error"}}
        return server.chat_completion(body)


@dataclass
class Ollama:
    """Its /v1 address, which keeps half of the context when the input does not fit."""

    context: int = 4096

    def __call__(self, server, body):
        answer = server.chat_completion(body)
        usage = answer["usage"]
        if usage["prompt_tokens"] > self.context:
            usage["prompt_tokens"] = self.context // 2 + 2
            usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
        return answer
