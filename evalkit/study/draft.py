"""Studies made from a command's flags, or from a function's arguments."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from evalkit.disk import from_folder, read_text, write_text
from evalkit.errors import InputError
from evalkit.language.codes import language_name
from evalkit.models import file, registry
from evalkit.models.file.published import PublishedArm, PublishedRun, published_arm
from evalkit.models.hf.checkpoint import checkpoint_steps
from evalkit.models.openai.providers import PROVIDERS
from evalkit.models.remote.spec import RemoteSpec, web_address
from evalkit.privacy import is_private_path, path_parts
from evalkit.readers.yaml_file import Document, parse_yaml
from evalkit.study import builtin, keyless
from evalkit.study.load import load_study, on_command_line, validate
from evalkit.study.public import AYA, public_set
from evalkit.study.spec import Study

ENGLISH_PROMPTS = 20
_CONVERSATIONS_PER_PROMPT = 20 / 150
# By the variable that holds the key, in order of choice.
HOSTED_JUDGES = {
    "ANTHROPIC_API_KEY": "anthropic:claude-opus-5-6",
    "OPENAI_API_KEY": "openai:gpt-6.2-sol",
    **{provider.key_variable: f"{name}:{provider.judge}" for name, provider in PROVIDERS.items()},
}
# The paths under which servers and gateways offer these APIs.
_USUAL_PATH = re.compile(r"(/(v\d\w{0,6}|api|openai|anthropic|inference|engines|llama\.cpp|compatible-mode|chat))*/?")

# A model as a study file has it: a string, or a mapping with options.
Written = Any

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judging:
    judge: Written
    # For a judge that evalkit chose: which, and why.
    why: str = ""
    # Set if that is the keyless one.
    local: keyless.LocalJudge | None = None

    def study_keys(self) -> dict[str, Any]:
        """For a study. Rubric scores would be most of a local judge's time, and name no winner."""
        return {"judge": self.judge, "skip_unfit_judge": True} | ({"scores": False} if self.local else {})


def default_judge() -> Judging:
    for variable, model in HOSTED_JUDGES.items():
        if os.environ.get(variable, "").strip():
            return Judging(written_model(model), f"{model}, because {variable} is set")
    local, why = keyless.choose()
    return Judging(local.model, why, local)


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


def _published(written: Written) -> PublishedArm | None:
    spec = registry.parse(written)
    return published_arm(spec, Path()) if isinstance(spec, file.Spec) else None


def _with_published_arm(name: str, written: Written) -> Written:
    """NAME=file:FOLDER takes the arm of that name, if the folder has one."""
    spec = registry.parse(written)
    if isinstance(spec, file.Spec) and spec.arm is None:
        folder = from_folder(Path(), spec.target)
        if folder.is_dir() and name in PublishedRun(folder).arms:
            return {"model": spec.model, "arm": name}
    return written


def _published_sets(arm: PublishedArm, limit: int | None, max_tokens: int | None) -> dict[str, Any]:
    log.info(f"The prompts and the settings are those that were published in {arm.folder}.")
    sets = {}
    for one in arm.sets:
        entry = {
            "prompts": (arm.folder / one.prompts_file).as_posix(),
            "rubric": (arm.folder / one.rubric_file).as_posix(),
            "settings": one.settings | ({"max_tokens": max_tokens} if max_tokens else {}),
            "system": one.system,
            "lang": one.lang,
            "limit": limit,
        }
        sets[one.name] = {key: value for key, value in entry.items() if value}
    return sets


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
        if not name and (published := _published(model)):
            name = published.name
        name = name or (ending if clashes[ending] == 1 else _distinct_ending(target, targets))
        seen[name] += 1
        arms[name if seen[name] == 1 else f"{name} ({seen[name]})"] = model
    return arms


def has_prompts(lang: str) -> bool:
    return f"{lang}/single" in builtin.prompt_sets()


def _judging(flags: Sequence[Written] | None, is_alone: bool) -> Judging:
    if flags is not None:
        panel = [written_model(flag) for flag in flags if flag != "none"]
        return Judging(panel[0] if len(panel) == 1 else panel)
    chosen = default_judge()
    # The keyless judge only compares. Of a training folder, it would take far longer than all the rest.
    if chosen.local and is_alone:
        log.info("There is no judge, since no API key is set. Name one to get its opinion too.")
        return Judging([])
    log.info(f"The judge is {chosen.why}.")
    return chosen


@dataclass(frozen=True)
class Comparison:
    # As a study file has it, without its name.
    study: dict[str, Any]
    name: str
    judging: Judging

    @property
    def document(self) -> Document:
        return on_command_line({"name": self.name, **self.study})

    def load(self) -> Study:
        loaded = load_study(self.document)
        if self.judging.local:
            time = keyless.likely_time(self.judging.local, keyless.judge_calls(loaded))
            log.info(f"Judging will take {time}. --limit shortens it, and '--judge none' skips it.")
        return loaded


def comparison(
    arms: dict[str, Written],
    *,
    prompts: str | None,
    lang: str | None,
    judge: Sequence[Written] | None,
    limit: int | None,
    max_tokens: int | None,
    name: str | None,
) -> Comparison:
    """What `compare` runs. With no `lang`, ready prompts are English, and the user's own may be in any language."""
    arms = {arm: _with_published_arm(arm, model) for arm, model in arms.items()}
    published = list(filter(None, map(_published, arms.values())))
    if published and not prompts:
        sets, ending = _published_sets(published[0], limit, max_tokens), "published"
    else:
        sets = own_set(prompts, lang, limit) if prompts else ready_sets(lang or "en", limit)
        if lang != "en" and (lang or prompts):
            sets |= english_for(arms, limit)
        sets, ending = limited(sets, max_tokens), lang or "en"
    name = name or re.sub(r"[^A-Za-z0-9_.-]+", "-", f"{'-vs-'.join(arms)[:80]}-{ending}").lstrip("-._")
    if len(arms) == 1:
        arms = {arm: _with_checkpoints(model) for arm, model in arms.items()}
    judging = _judging(judge, is_alone=len(arms) == 1)
    # A published model calls itself what it did in its own study, and the judge must not see that here either.
    mask = sorted({word for arm in published for word in arm.run.mask})
    study = {"arms": arms, **judging.study_keys(), "sets": sets} | ({"mask": mask} if mask else {})
    return Comparison(study, name, judging)


def _with_checkpoints(written: Written) -> Written:
    """A training folder that is named alone means its checkpoints, even if the finished model is there too."""
    spec = registry.parse(written)
    if not (spec.engine == "hf" and checkpoint_steps(from_folder(Path(), spec.target))):
        return written
    return {"model": spec.model, "checkpoints": True} | (written if isinstance(written, dict) else {})


def builtin_sets(lang: str, limit: int | None) -> dict[str, Any]:
    if not has_prompts(lang):
        raise InputError(
            f"There are no built-in prompts in {language_name(lang)}. "
            f"--prompts takes your own, 'evalkit prompts --lang {lang} --with MODEL' has a model write some, "
            f"and 'evalkit init --lang {lang}' starts a set for you to edit."
        )
    return {
        "single": {"prompts": f"{lang}/single", "limit": limit},
        "chat": {"prompts": f"{lang}/chat", "limit": limit and math.ceil(limit * _CONVERSATIONS_PER_PROMPT)},
    }


def ready_sets(lang: str, limit: int | None) -> dict[str, Any]:
    """The language's built-in sets, or else the best public one."""
    if has_prompts(lang) or not (public := public_set(lang)):
        return builtin_sets(lang, limit)
    log.info(f"The {language_name(lang)} prompts are from {AYA} on the hub: {public.written_by}.")
    return own_set(public.source, lang, limit)


def english_set(limit: int | None) -> dict[str, Any]:
    size = min(limit or ENGLISH_PROMPTS, ENGLISH_PROMPTS)
    return {"prompts": "en/single", "lang": "en", "only_lang": True, "limit": size}


def english_for(arms: dict[str, Written], limit: int | None) -> dict[str, Any]:
    """Some English, to show whether it was kept. A file of replies cannot be asked anything new."""
    able = [name for name, model in arms.items() if registry.parse(model).engine != "file"]
    return {"english": english_set(limit) | {"arms": able if len(able) < len(arms) else None}} if able else {}


def own_set(prompts: str, lang: str | None, limit: int | None) -> dict[str, Any]:
    return {"single": {"prompts": prompts, "lang": lang, "limit": limit}}


def limited(sets: dict[str, Any], max_tokens: int | None) -> dict[str, Any]:
    settings = {"settings": {"max_tokens": max_tokens}} if max_tokens else {}
    return {name: {key: value for key, value in entry.items() if value} | settings for name, entry in sets.items()}


def save(drafted: Comparison, folder: Path) -> Path:
    """Only a study that loads, and never over a file that says something else."""
    drafted.load()
    stem, study = drafted.name, drafted.study
    for number in count(1):
        free = stem if number == 1 else f"{stem}-{number}"
        text = yaml.safe_dump({"name": free, **_rebased(study, folder)}, sort_keys=False, allow_unicode=True)
        if not (path := folder / f"{free}.yaml").exists() or read_text(path) == text:
            break
    write_text(path, text)
    return path


def _rebased(written: Any, folder: Path, key: str = "model") -> Any:
    """A study's paths start from its own folder, and a flag's from the working directory."""
    if isinstance(written, dict):
        return {name: _rebased(value, folder, "model" if key == "arms" else name) for name, value in written.items()}
    if isinstance(written, list):
        return [_rebased(value, folder, key) for value in written]
    if key not in ("model", "judge", "prompts", "rubric", "adapters", "tokenizer", "template", "loader"):
        return written
    found = re.fullmatch(r"((?:hf|gguf|file):)?(.*?)((?<=\.py):\w+)?", written, re.S)
    assert found
    prefix, path, suffix = found.groups("")
    relative = (
        len(path) < 256 and not Path(path).is_absolute() and path not in builtin.prompt_sets() and Path(path).exists()
    )
    return prefix + Path(os.path.relpath(path, folder)).as_posix() + suffix if relative else written
