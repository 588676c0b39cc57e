"""Typed figures as plain JSON."""

from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel

# As a field's metadata: its own fields stand among those of the object that holds it.
# A field whose released name in the JSON is another has {"key": NAME}.
INLINE = {"inline": True}
_ALREADY_PLAIN = frozenset({str, int, float, bool, type(None)})


def plain(value: Any) -> Any:
    if type(value) in _ALREADY_PLAIN:
        return value
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if not is_dataclass(value):
        return value
    written: dict[str, Any] = {}
    for field in fields(value):
        part = plain(getattr(value, field.name))
        written = _merged(written, part if field.metadata == INLINE else {field.metadata.get("key", field.name): part})
    return written


def _merged(first: Any, second: Any) -> Any:
    """Two features can each have figures for one arm, which then stand together. Otherwise the later one counts."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {key: _merged(first.get(key), part) for key, part in second.items()}
