"""Reading a chat completion, in the shapes that providers really send."""

from typing import Any

from evalkit.calls import Failure, Reply, Result, Usage, token_count
from evalkit.models.thinking import split_reasoning
from evalkit.text import encodable

_FINISHES = {
    "length": "length",
    "model_length": "context",
    "content_filter": "filtered",
    # Gemini's own names for a block.
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii"), "filtered"),
}


def read_completion(response: Any) -> Result:
    choice = response["choices"][0]
    # Gemini adds the cause, as in "content_filter: PROHIBITED_CONTENT".
    reason = str(choice.get("finish_reason")).partition(":")[0].lower()
    if reason in ("error", "abort", "insufficient_system_resource"):
        return Failure("the server gave up on the reply")
    finish = _FINISHES.get(reason, "stop")
    # It sends no message with a block, or when thinking took every token.
    message = choice["message"] if finish == "stop" else choice.get("message") or {}
    content = message.get("content") or ""
    answer, inline = split_reasoning(encodable(message.get("refusal") or _text(content)))
    reasoning = encodable(message.get("reasoning_content") or message.get("reasoning") or _thinking(content) or inline)
    return Reply(answer, "refusal" if message.get("refusal") else finish, reasoning, _usage(response))


def unseen_thinking(response: Any) -> bool:
    """Whether the counts show thinking, which the reply itself need not."""
    counts = response.get("usage") or {}
    details = counts.get("completion_tokens_details") or {}
    written = token_count(counts.get("completion_tokens"))
    return token_count(details.get("reasoning_tokens")) > 0 or _usage(response).output > written


def _text(content: Any) -> str:
    """Mistral's content can be a list of parts."""
    return content if isinstance(content, str) else "".join(part["text"] for part in content if part["type"] == "text")


def _thinking(content: Any) -> str:
    parts = [] if isinstance(content, str) else content
    return "".join(_text(part["thinking"]) for part in parts if part["type"] == "thinking")


def _usage(response: Any) -> Usage:
    counts = response.get("usage") or {}
    details = counts.get("prompt_tokens_details") or {}
    sent, written = token_count(counts.get("prompt_tokens")), token_count(counts.get("completion_tokens"))
    if sent:
        # Gemini charges for thinking, but counts it only in the total.
        written = max(written, token_count(counts.get("total_tokens")) - sent)
    read = token_count(details.get("cached_tokens"))
    return Usage(sent, written, read, token_count(details.get("cache_write_tokens")))
