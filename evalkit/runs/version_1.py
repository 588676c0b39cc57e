"""Reading the runs in a store of version 1, which left out their defaults and which results they had used."""

import re
from collections.abc import Iterator
from typing import Any

from evalkit.store import Store

Record = dict[str, Any]

# The defaults of that version. Never change these.
_SETTINGS = {
    "temperature": 0.0,
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "repeat_penalty": 1.0,
    "max_tokens": 1024,
    "seed": 0,
    "thinking": False,
}
_API = {"concurrency": 8, "timeout": 300, "batch": False}
_MODELS = {"hf": {"trust_remote_code": False}, "gguf": {"gpu_layers": -1}, "openai": _API, "anthropic": _API}
_SUITES = {"chat_template": False}
_RUBRIC = {"compare": "Which answer serves the user better?"}
_CRITERION = {"needs_language": False, "from_turn": 1}

# In that version's messages, what follows these is a server's own words.
_SERVER_WORDS = re.compile(r"(HTTP \d{3}|other than a reply|batch API failed|is not ready): .*|: ?[{\[].*", re.S)


def upgrade_run(record: Record, store: Store, name: str) -> Record:
    spec = record["study"]["spec"]
    _fill(spec.setdefault("suites", {}), _SUITES)
    for entry in spec.get("sets", {}).values():
        _fill(entry.setdefault("settings", {}), _SETTINGS)
    for model in [*spec["arms"].values(), *spec.get("judge", [])]:
        _fill(model, _MODELS.get(model["model"].partition(":")[0], {}))
    for prompts in record["study"]["sets"].values():
        _fill(prompts["rubric"], _RUBRIC)
        for criterion in prompts["rubric"]["criteria"].values():
            _fill(criterion, _CRITERION)
    problems = [_SERVER_WORDS.sub(r"\1", problem) for problem in record.get("problems", [])]
    return record | {"problems": problems, "used": results_used(record, store, name)}


def _fill(written: Record, defaults: Any) -> None:
    for name, default in defaults.items():
        written.setdefault(name, default)


def results_used(record: Record, store: Store, name: str) -> dict[str, str]:
    """A run's line follows its results, also in stores that were joined. So it used the last ones before that line."""
    run_line = store.line_of("run", name)
    models = record.get("gate", {}).get("models", {})
    # Otherwise every call had a result, and one that is not here has been lost.
    some_calls_failed = record.get("problems") or any(model.get("mismatches") for model in models.values())
    used = {}
    for key in _keys([record.get("sets"), record.get("controls"), [model.get("traces") for model in models.values()]]):
        versions = store.versions(key)
        if earlier := [stored for stored in versions if stored.line < run_line]:
            used[key] = earlier[-1].stamp
        elif not some_calls_failed:
            # A damaged line that was made again stands after the run's, which was not written twice.
            used[key] = versions[0].stamp if versions else "lost"
    return used


def _keys(part: Any) -> Iterator[str]:
    """In these parts of a record, every text in a list is a key."""
    for child in part.values() if isinstance(part, dict) else part or ():
        if isinstance(child, dict | list):
            yield from _keys(child)
        elif isinstance(part, list) and isinstance(child, str) and child:
            yield child
