"""Models that a command's flags or a function's arguments name, as a study file has them."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalkit.errors import InputError
from evalkit.models import file, registry
from evalkit.models.file.published import PublishedArm, published_arm
from evalkit.models.openai.providers import PROVIDERS
from evalkit.models.remote.spec import RemoteSpec, web_address
from evalkit.privacy import is_private_path, path_parts
from evalkit.readers.yaml_file import parse_yaml
from evalkit.study.load import on_command_line, validate

# The paths under which servers and gateways offer these APIs.
_USUAL_PATH = re.compile(r"(/(v\d\w{0,6}|api|openai|anthropic|inference|engines|llama\.cpp|compatible-mode|chat))*/?")

# A model as a study file has it: a string, or a mapping with options.
Written = Any

log = logging.getLogger(__name__)


def written_model(flag: Written) -> Written:
    """`hf:me/model`, or `{model: "hf:me/model", dtype: float32}` as text or as a dict."""
    is_yaml = isinstance(flag, str) and flag.lstrip().startswith("{")
    written = parse_yaml(flag, Path(flag)).data if is_yaml else flag
    spec = validate(registry.parse, on_command_line(written))
    prefix = spec.engine.upper()
    # The saved study must name the endpoint that the SDK's own variable points to.
    follows_sdk = isinstance(spec, RemoteSpec) and not spec.base_url and spec.engine not in PROVIDERS
    if follows_sdk and (url := os.environ.get(f"{prefix}_BASE_URL")):
        log.info(f"{spec.model} is asked at {prefix}_BASE_URL, with no key unless 'api_key_env' names one.")
        return {
            "model": spec.model,
            "base_url": _without_secrets(url, prefix),
            **(written if isinstance(written, dict) else {}),
        }
    return written


def _without_secrets(url: str, prefix: str) -> str:
    """A study file gets shared and committed."""
    parts = web_address(url.strip())
    if not (parts and _USUAL_PATH.fullmatch(parts.path)):
        raise InputError(
            f"{prefix}_BASE_URL is not a plain address such as http://127.0.0.1:8080/v1, and may hold a secret, so it "
            "was not copied into a study. Unset it, or give the model a 'base_url' yourself."
        )
    if "@" in parts.netloc or parts.query or parts.fragment:
        log.info(f"The password or query in {prefix}_BASE_URL is left out of the study.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _distinct_ending(target: str, targets: Sequence[str]) -> str:
    """Of a path outside the project, only as much as tells it from the others."""
    if not is_private_path(target):
        return target
    parts, others = path_parts(target), [path_parts(other) for other in targets if other != target]
    size = next((n for n in range(1, len(parts)) if all(parts[-n:] != other[-n:] for other in others)), len(parts))
    return "/".join(parts[-size:])


def published_in(written: Written) -> PublishedArm | None:
    spec = registry.parse(written)
    return published_arm(spec, Path()) if isinstance(spec, file.Spec) else None


def named_models(flags: Sequence[Written]) -> dict[str, Written]:
    """Each flag is a model, or NAME=MODEL."""
    given = [flag.split("=", 1) if re.match(r"[^=:{]+=", str(flag)) else ["", flag] for flag in flags]
    models = [written_model(model) for _, model in given]
    targets = [registry.parse(model).target.rstrip("/") for model in models]
    short = [re.sub(r"\.(gguf|jsonl?|csv|tsv|xlsx)$", "", Path(target).name) or target for target in targets]
    # Two models whose last parts are the same keep more of their names.
    clashes = Counter(ending for ending, _ in set(zip(short, targets, strict=True)))
    seen: Counter[str] = Counter()
    arms = {}
    for (name, _), model, ending, target in zip(given, models, short, targets, strict=True):
        if not name and (published := published_in(model)):
            name = published.name
        name = name or (ending if clashes[ending] == 1 else _distinct_ending(target, targets))
        seen[name] += 1
        arms[name if seen[name] == 1 else f"{name} ({seen[name]})"] = model
    return arms
