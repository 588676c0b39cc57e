"""What Ollama says of a model that it holds."""

import json
import re
from dataclasses import dataclass
from typing import Any

# A value that Go has quoted runs to the end of its line.
_STOP = re.compile(r'^stop\s+(".*")$', re.M)
_NUM_CTX = re.compile(r"^num_ctx\s+(\d+)$", re.M)
_OTHER_PARAMETER = re.compile(r"^(?!stop\b|num_ctx\b)(\w+)\s+(\S+)$", re.M)


@dataclass(frozen=True)
class Manifest:
    digest: str
    bytes: int
    # From the Modelfile.
    system: str
    has_messages: bool
    stops: tuple[str, ...]
    num_ctx: int | None
    other_parameters: tuple[tuple[str, str], ...]
    # One of Ollama's built-in formats, which takes the place of any TEMPLATE.
    has_renderer: bool
    thinks: bool
    # From the weights' file.
    longest_context: int | None
    stop_ids: frozenset[int]


def read_manifest(listed: dict[str, Any], shown: dict[str, Any]) -> Manifest:
    """From the model's entry in /api/tags, and its /api/show."""
    parameters, info = shown.get("parameters") or "", shown.get("model_info") or {}
    num_ctx = _NUM_CTX.search(parameters)
    ends = [info.get(f"tokenizer.ggml.{name}_token_id") for name in ("eos", "eot", "eom")]
    ends += info.get("tokenizer.ggml.eos_token_ids") or []
    return Manifest(
        digest=listed["digest"],
        bytes=listed["size"],
        system=shown.get("system") or "",
        has_messages=bool(shown.get("messages")),
        stops=tuple(map(_unquoted, _STOP.findall(parameters))),
        num_ctx=int(num_ctx[1]) if num_ctx else None,
        other_parameters=tuple(sorted(_OTHER_PARAMETER.findall(parameters))),
        has_renderer=bool(re.search(r"^RENDERER \S+$", shown.get("modelfile") or "", re.M)),
        thinks="thinking" in (shown.get("capabilities") or ()),
        longest_context=info.get(f"{info.get('general.architecture')}.context_length"),
        stop_ids=frozenset(token for token in ends if token is not None),
    )


def _unquoted(written: str) -> str:
    try:
        return str(json.loads(written))
    except ValueError:
        # Go has a few escapes that JSON lacks.
        return written[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")


def full_name(name: str) -> str:
    """One spelling for all those that Ollama takes as the same model."""
    name = name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"
