"""The key under which a result is stored. A change here throws away what users have paid for: tests pin each key."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from evalkit.calls import Generate, Message, Recorded, Request, Sampling, Score, ScoreText, Trace
from evalkit.text import digest

# Each type's name in a key, and the fields that every key has held since the first release.
_RELEASED: dict[type, tuple[str, tuple[str, ...]]] = {
    Generate: ("Generate", ("prompt", "sampling", "stop", "schema")),
    Score: ("Score", ("prompt", "continuations")),
    ScoreText: ("ScoreText", ("text", "overlap")),
    Trace: ("Trace", ("prompt", "text", "reference")),
    Recorded: ("Recorded", ("text", "finish")),
    Message: ("Message", ("role", "content")),
    Sampling: (
        "Sampling",
        ("temperature", "top_p", "top_k", "min_p", "repeat_penalty", "max_tokens", "seed", "thinking"),
    ),
}


def request_key(model_id: str, request: Request, fixes: Sequence[str] = ()) -> str:
    """`fixes` names the corrections to evalkit itself that change this result."""
    kind, _ = _RELEASED[type(request)]
    return digest(model_id, kind, _serialise(request), *fixes)


def _serialise(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_serialise(part) for part in value]
    if type(value) not in _RELEASED:
        return value
    _, released = _RELEASED[type(value)]
    # A field that was added later counts only when it is used, so adding one keeps every stored key.
    return {
        field.name: _serialise(getattr(value, field.name))
        for field in fields(value)
        if field.name in released or getattr(value, field.name) != field.default
    }
