"""Where a published file is not the one that was rebuilt, with both values."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

import orjson

from evalkit.text import common_prefix

# The fields that tell a row from the others of its file.
_NAMING = ("kind", "set", "arm", "a", "b", "A", "B", "id", "turn", "criterion", "reviewer")
_SHOWN = 100
_NOTHING = object()


def differences(name: str, published: bytes, rebuilt: bytes) -> Iterator[str]:
    if published == rebuilt:
        return
    try:
        if name.endswith(".json"):
            found = list(_values("", orjson.loads(published), orjson.loads(rebuilt)))
        elif name.endswith(".jsonl"):
            found = list(_rows(_by_name(published), _by_name(rebuilt)))
        else:
            found = list(_lines(published, rebuilt))
    except orjson.JSONDecodeError:
        found = list(_lines(published, rebuilt))
    yield from (f"{name}, {one}" for one in found)


def _by_name(lines: bytes) -> dict[str, Any]:
    rows = {}
    seen: Counter[str] = Counter()
    for row in map(orjson.loads, filter(bytes.strip, lines.split(b"\n"))):
        fields = row if isinstance(row, dict) else {}
        name = ", ".join(f"{field} {fields[field]}" for field in _NAMING if field in fields) or "a row"
        seen[name] += 1
        rows[name if seen[name] == 1 else f"{name} (again, {seen[name]})"] = row
    return rows


def _rows(published: dict[str, Any], rebuilt: dict[str, Any]) -> Iterator[str]:
    for name in rebuilt | published:
        found = _values("", published.get(name, _NOTHING), rebuilt.get(name, _NOTHING))
        yield from (f"{name}, {one}" for one in found)


def _values(key: str, published: Any, rebuilt: Any) -> Iterator[str]:
    if isinstance(published, dict) and isinstance(rebuilt, dict):
        for name in rebuilt | published:
            inner = f"{key}.{name}" if key else name
            yield from _values(inner, published.get(name, _NOTHING), rebuilt.get(name, _NOTHING))
    elif isinstance(published, list) and isinstance(rebuilt, list) and len(published) == len(rebuilt):
        for index, both in enumerate(zip(published, rebuilt, strict=True)):
            yield from _values(f"{key}[{index}]", *both)
    elif published != rebuilt and not same_number(published, rebuilt):
        yield f"{key or 'as a whole'}: {_both(_written(published), _written(rebuilt))}"


def same_number(a: object, b: object) -> bool:
    """Another processor can round the last digits in another way."""
    return isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)


def _written(value: Any) -> str:
    return "" if value is _NOTHING else json.dumps(value, ensure_ascii=False)


def _lines(published: bytes, rebuilt: bytes) -> Iterator[str]:
    ours, theirs = (text.decode(errors="replace").split("\n") for text in (published, rebuilt))
    for kind, start, end, other_start, other_end in SequenceMatcher(None, ours, theirs).get_opcodes():
        if kind != "equal":
            here, there = "\n".join(ours[start:end]), "\n".join(theirs[other_start:other_end])
            yield f"line {start + 1}: {_both(here, there)}"


def _both(published: str, rebuilt: str) -> str:
    """Of long texts, the part where they first differ."""
    same = common_prefix(published, rebuilt)
    start = max(0, same - _SHOWN // 3) if max(len(published), len(rebuilt)) > _SHOWN else 0

    def part(text: str) -> str:
        return "…" * bool(start) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN) or "nothing"

    return f"the file has {part(published)}, but the store gives {part(rebuilt)}"
