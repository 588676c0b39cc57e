"""Ollama's own chat API, which takes every sampler and can be told never to cut its input."""

import math
import os
import re
from dataclasses import replace
from typing import Any, NoReturn

import orjson

from evalkit.calls import PENALTY_WINDOW, Failure, Generate, Reply, Result, Usage, token_count
from evalkit.errors import InputError, some
from evalkit.models.base import Unreachable
from evalkit.models.ollama import Spec
from evalkit.models.ollama.manifest import Manifest, full_name, read_manifest
from evalkit.models.remote.backend import Body, Remote
from evalkit.models.thinking import split_reasoning
from evalkit.text import encodable

# Older versions may ignore `truncate` and `shift`, and cut the input with no sign.
_OLDEST = (0, 13)
# Each new size of context loads the model again.
_CONTEXT_STEP = 4096
# Room for what a template adds: once, and for each message.
_TEMPLATE_TOKENS, _MESSAGE_TOKENS = 512, 16
_TOO_LONG = "the input does not fit the model's context. Shorten it, or raise 'context' if you set one"


class Ollama(Remote):
    spec: Spec

    hosted_url = "http://127.0.0.1:11434"
    # OpenAI's SDK carries the calls, so its variables are the ones to keep from the server.
    prefix = "OPENAI"
    client_name = "OpenAI"
    path = "/api/chat"
    essential = frozenset({"model", "messages", "format", "options", "stream", "think", "truncate", "shift"})

    # None until the server has been asked.
    manifest: Manifest | None = None
    _largest_context = 0

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.url = self.url.removesuffix("/v1").removesuffix("/api")
        self.hosted, self.key_variable = False, self.spec.api_key_env

    @property
    def sdk(self) -> Any:
        import openai

        return openai

    def batch_api(self, client: Any) -> NoReturn:
        raise InputError("Ollama has no batch API.")

    def check(self, chat: bool) -> None:
        if self.spec.base_url:
            super().check(chat)
        elif os.environ.get("OLLAMA_BASE_URL", "").rstrip("/") not in ("", self.hosted_url):
            raise InputError(
                "OLLAMA_BASE_URL is set, but evalkit talks only to the endpoints that the study names. "
                f"Give {self.spec.model} a 'base_url', or unset the variable."
            )

    def ask(self, path: str, body: Body | None = None) -> dict[str, Any]:
        """One call outside the runner, whose answer is not stored."""
        if self.workspace.offline:
            raise Unreachable(f"{self.public_url} was not asked")
        try:
            if body is None:
                answer = self.get(path)
            else:
                with self.client(max_retries=1) as client:
                    answer = client.post(path, body={"model": self.spec.target, **body}, cast_to=object)
        except self.sdk.APIConnectionError, TimeoutError, ValueError:
            raise Unreachable(f"nothing answers at {self.public_url}. Start Ollama, or correct 'base_url'.") from None
        except self.sdk.APIStatusError as error:
            self._raise_if_fatal(error.status_code, said := self.redact(str(error.body)))
            raise Unreachable(f"Ollama failed on {self.spec.model} (HTTP {error.status_code}).", said) from None
        if not isinstance(answer, dict):
            raise Unreachable(f"{self.public_url} is not Ollama. Correct 'base_url'.")
        return answer

    def fingerprint(self) -> dict[str, Any]:
        version = re.match(r"(\d+)\.(\d+)[\w.-]*", str(self.ask("/api/version").get("version")))
        if not version:
            raise Unreachable(f"{self.public_url} is not Ollama. Correct 'base_url'.")
        # A build from source calls itself 0.0.0.
        if (0, 0) < (int(version[1]), int(version[2])) < _OLDEST:
            raise InputError(f"Ollama {version[0]} may cut long input with no sign. Update it to 0.13 or later.")
        listed = self._listed()
        if not self.manifest or self.manifest.digest != listed["digest"]:
            self.manifest = read_manifest(listed, self.ask("/api/show", {}))
        # The digest covers the weights and all of the Modelfile.
        chosen = {name: getattr(self.spec, name) for name in ("revision", "effort", "context")}
        return {"engine": f"ollama {version[0]}", "digest": listed["digest"], **chosen}

    def _listed(self) -> dict[str, Any]:
        held = {full_name(entry["name"]): entry for entry in self.ask("/api/tags").get("models") or ()}
        if (entry := held.get(full_name(self.spec.target))) is None:
            raise Unreachable(
                f"Ollama at {self.public_url} has no model '{self.spec.target}'. "
                "Make it with 'ollama create' or 'ollama pull', or take a name from 'ollama list'.",
                self.redact(f"it has {some(held) or 'no models'}"),
            )
        if entry.get("remote_host"):
            raise InputError(f"{self.spec.model} runs in Ollama's cloud, and not here. Name it as an openai: model.")
        return dict(entry)

    def parameters(self, request: Generate) -> tuple[Body, list[str]]:
        assert not isinstance(request.prompt, str)
        sampling, manifest, effort = request.sampling, self.manifest, self.spec.effort
        think = effort != "none" and (effort or sampling.thinking)
        cannot_think = bool(manifest and not manifest.thinks)
        body: Body = {
            "model": self.spec.target,
            "messages": [vars(message) for message in request.prompt],
            "stream": False,
            "think": not cannot_think and think,
            # Otherwise Ollama drops the oldest turns, or the middle of the input, to make room.
            "truncate": False,
            "shift": False,
            # Any that is left out comes from the Modelfile. Only its stops are meant to.
            "options": {
                "temperature": sampling.temperature,
                "top_k": sampling.top_k,
                "top_p": sampling.top_p,
                "min_p": sampling.min_p,
                "typical_p": 1,
                "repeat_penalty": sampling.repeat_penalty,
                "repeat_last_n": PENALTY_WINDOW,
                "presence_penalty": 0,
                "frequency_penalty": 0,
                "seed": sampling.seed,
                "num_predict": sampling.max_tokens,
                "num_ctx": self.context_for([message.content for message in request.prompt], sampling.max_tokens),
            },
        }
        if request.schema:
            body["format"] = orjson.loads(request.schema)
        gaps = {
            "the Modelfile adds its default system prompt": manifest
            and manifest.system
            and request.prompt[0].role != "system",
            "the Modelfile adds its own messages": manifest and manifest.has_messages,
            "Ollama cannot turn this model's thinking on": think and cannot_think,
            # Ollama runs some models in llama.cpp and others in an engine of its own, and does not say which.
            "Ollama ignores repeat_penalty for some models": sampling.repeat_penalty != 1,
            "Ollama applies temperature before top_p and min_p for some models": sampling.temperature not in (0, 1)
            and (sampling.top_p < 1 or sampling.min_p > 0),
        }
        return body, [gap for gap, matters in gaps.items() if matters]

    def context_for(self, texts: list[str], max_tokens: int) -> int:
        """Large enough for certain, since no token is shorter than a byte, unless the model's own limit is lower."""
        manifest = self.manifest
        needed = sum(len(text.encode()) + _MESSAGE_TOKENS for text in [*texts, manifest.system if manifest else ""])
        steps = math.ceil((needed + _TEMPLATE_TOKENS + max_tokens) / _CONTEXT_STEP)
        self._largest_context = max(self._largest_context, steps * _CONTEXT_STEP)
        size = self.spec.context or self._largest_context
        return min(size, (manifest and manifest.longest_context) or size)

    def read(self, response: Any) -> Result:
        message = response["message"]
        if response.get("done_reason") not in ("stop", "length"):
            # As when one token repeats many times: Ollama ends the reply, and gives no counts.
            return Reply(encodable(message["content"]), "length") if message["content"] else Failure("Ollama gave up")
        answer, inline = split_reasoning(encodable(message["content"]))
        usage = Usage(token_count(response.get("prompt_eval_count")), token_count(response.get("eval_count")))
        return Reply(answer, response["done_reason"], encodable(message.get("thinking") or inline), usage)

    def result(self, response: Any, body: Body, unmatched: tuple[str, ...]) -> Result:
        # `ollama create` can replace a model at any moment, so its digest is checked before each reply is kept.
        self.may_have_restarted = True
        result = super().result(response, body, unmatched)
        if not isinstance(result, Reply):
            return result
        options, usage = body["options"], result.usage
        # Counts like these mean that the server made room after all. The last token is never read back.
        if usage.input >= options["num_ctx"] or usage.input + usage.output > options["num_ctx"] + 1:
            return Failure(_TOO_LONG, "overflow")
        filled = result.finish == "length" and 0 < usage.output < options["num_predict"]
        # Ollama only echoes the name that it was asked for.
        setup = options | {"think": body["think"]}
        return replace(result, finish="context" if filled else result.finish, setup=setup, answered_as="")

    def adapt(self, rejection: Failure, body: Body) -> Result | None:
        result = super().adapt(rejection, body)
        overflowed = isinstance(result, Failure) and result.kind == "overflow"
        return Failure(_TOO_LONG, "overflow", rejection.server_said) if overflowed else result
