"""Asking Ollama what it really gives a model, since its settings do not always say."""

from collections.abc import Sequence
from typing import Any

from evalkit.calls import Message, token_count
from evalkit.errors import InputError
from evalkit.models.ollama.backend import Ollama
from evalkit.models.ollama.manifest import full_name


def rendered(ollama: Ollama, conversation: Sequence[Message], thinking: bool) -> str:
    """The prompt that the model would read, before any BOS is added."""
    options = {"num_ctx": ollama.context_for([message.content for message in conversation], 1), "num_predict": 1}
    body = {"messages": list(map(vars, conversation)), "think": thinking, "stream": False, "truncate": False}
    answer = ollama.ask("/api/chat", body | {"options": options, "_debug_render_only": True})
    if "_debug_info" not in answer:
        raise InputError(f"This version of Ollama does not show its prompts, so {ollama.spec.model} cannot be gated.")
    return str(answer["_debug_info"].get("rendered_template", ""))


def count_tokens(ollama: Ollama, text: str) -> int:
    """With any that Ollama adds."""
    return token_count(_continue(ollama, text).get("prompt_eval_count"))


def stops_after(ollama: Ollama, text: str) -> bool:
    answer = _continue(ollama, text)
    return answer.get("done_reason") == "stop" and not answer.get("response")


def _continue(ollama: Ollama, text: str) -> dict[str, Any]:
    options = {"num_ctx": ollama.context_for([text], 2), "num_predict": 2, "temperature": 0, "repeat_penalty": 1}
    return ollama.ask("/api/generate", {"prompt": text, "raw": True, "stream": False, "options": options})


def default_context(ollama: Ollama) -> int | None:
    """What a user gets who does not ask for a size. A request with no prompt only loads the model."""
    ollama.ask("/api/generate", {"stream": False})
    for loaded in ollama.ask("/api/ps").get("models") or ():
        if full_name(loaded["name"]) == full_name(ollama.spec.target):
            return token_count(loaded.get("context_length")) or None
    return None
