"""What a server's error means. Providers agree on neither status codes nor words, so both are read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evalkit.calls import Reply
from evalkit.models.remote.pacing import hinted_wait
from evalkit.models.thinking import split_reasoning
from evalkit.text import encodable

OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|prompt is too long|maximum model length|request_too_large|`inputs` ", re.I
)
FILTERED = re.compile(r"content.(filter|policy|management)|invalid_prompt|flagged_input|input was flagged", re.I)
# One request that is larger than a whole minute's allowance. No wait helps.
OVER_ALLOWANCE = re.compile(r"Request too large.*per min.*Limit (\d+), Requested (\d+)")
BAD_KEY = re.compile(r"API.key.(not valid|invalid)|pass a valid API key|Incorrect API key", re.I)
_SPENT = re.compile(r"insufficient_quota|credit balance|billing_|spend.limit", re.I)
_DAILY = re.compile(r"per.?day", re.I)
# How llama.cpp's server fails on a reply that is not UTF-8. The first form quotes the reply, with U+FFFD in it.
_INVALID_BYTES = re.compile(r"Failed to parse input at pos \d+: (.*\ufffd.*)|invalid UTF-8 byte at index", re.S)

# The context and the input's size, as vLLM, OpenRouter, TGI and Anthropic state them.
_SIZES = [
    r"context length is (?P<context>\d+) tokens.*?(?P<input>\d+) (in the messages|of text input)",
    r"context length is (?P<context>\d+) tokens and your request has (?P<input>\d+) input tokens",
    r"must be <= (?P<context>\d+)\. Given: (?P<input>\d+) `inputs` tokens",
    r"exceed context limit: (?P<input>\d+) \+ \d+ > (?P<context>\d+)",
]
# With less than this, no judge could finish an answer.
_LEAST_ROOM = 128
# As a token limit: send none, and the server allows what its context has left.
NO_LIMIT = 0


@dataclass
class Refused(Exception):
    status: int
    error: Any
    headers: Mapping[str, str] = field(default_factory=dict)


def raise_error_inside(response: Any) -> None:
    """OpenRouter has sent its 200 by the time that the model fails."""
    match response:
        case {"error": dict(error)} | {"choices": [{"error": dict(error)}, *_]} if error:
            code = error.get("code")
            raise Refused(code if isinstance(code, int) and 400 <= code < 600 else 502, error)


def spent_quota(status: int, said: str) -> str | None:
    """What has run out, if waiting a minute will not bring it back."""
    if status == 429 and re.search(r"\blimit: 0\b", said):
        return "your plan has no quota for this model. Choose another model, or another plan."
    # Gemini says "retry in 20s" of its daily quota too.
    if status == 429 and _DAILY.search(said):
        return "today's quota is spent. Run again tomorrow to continue."
    # OpenAI's words for an empty account are Gemini's for a full minute.
    if status == 402 or _SPENT.search(said) or ("exceeded your current quota" in said and hinted_wait(said) is None):
        return "the quota or credit is spent. Top it up."
    return None


def room_left(said: str, asked: int) -> int | None:
    """A smaller token limit with which the request would fit, if there is one."""
    if asked == NO_LIMIT:
        return None
    if sizes := next(filter(None, (re.search(pattern, said) for pattern in _SIZES)), None):
        room = int(sizes["context"]) - int(sizes["input"])
    elif over := OVER_ALLOWANCE.search(said):
        room = asked - (int(over[2]) - int(over[1]))
    elif re.search(r"context length is \d+ tokens. However, you requested \d+ output tokens", said):
        # Later versions of vLLM stop counting the input as soon as it is too long.
        return NO_LIMIT
    else:
        return None
    return room if _LEAST_ROOM <= room < asked else None


def as_reply(refused: Refused, unmatched: tuple[str, ...]) -> Reply | None:
    """Some errors are really what became of the reply. As failures, or after a retry, they would escape the count."""
    error = refused.error
    if refused.status == 403 and FILTERED.search(str(error)):
        return Reply("", "filtered")
    # Groq checks a judge's JSON afterwards, and keeps a bad answer back.
    if refused.status == 400 and "json_validate_failed" in str(error):
        return Reply("", "stop", unmatched=unmatched)
    while isinstance(error, dict):
        error = error.get("error") or error.get("message")
    if refused.status != 500 or not (found := _INVALID_BYTES.search(str(error))):
        return None
    answer, reasoning = split_reasoning(encodable(found[1] or "\ufffd"))
    return Reply(answer, "stop", reasoning, unmatched=unmatched)
