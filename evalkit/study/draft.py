"""The study that `compare` makes from its flags or arguments, and saving it."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from evalkit.disk import from_folder, read_text, write_text
from evalkit.models import file, registry
from evalkit.models.file.published import PublishedRun
from evalkit.models.hf.checkpoint import checkpoint_steps
from evalkit.readers.yaml_file import Document
from evalkit.study import builtin, keyless
from evalkit.study.default_judge import Judging, chosen_judging
from evalkit.study.default_sets import english_for, limited, own_set, published_sets, ready_sets
from evalkit.study.load import load_study, on_command_line
from evalkit.study.spec import Study
from evalkit.study.written_models import Written, published_in

log = logging.getLogger(__name__)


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
    published = list(filter(None, map(published_in, arms.values())))
    if published and not prompts:
        sets, ending = published_sets(published[0], limit, max_tokens), "published"
    else:
        sets = own_set(prompts, lang, limit) if prompts else ready_sets(lang or "en", limit)
        if lang != "en" and (lang or prompts):
            sets |= english_for(arms, limit)
        sets, ending = limited(sets, max_tokens), lang or "en"
    name = name or re.sub(r"[^A-Za-z0-9_.-]+", "-", f"{'-vs-'.join(arms)[:80]}-{ending}").lstrip("-._")
    if len(arms) == 1:
        arms = {arm: _with_checkpoints(model) for arm, model in arms.items()}
    judging = chosen_judging(judge, is_alone=len(arms) == 1)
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


def _with_published_arm(name: str, written: Written) -> Written:
    """NAME=file:FOLDER takes the arm of that name, if the folder has one."""
    spec = registry.parse(written)
    if isinstance(spec, file.Spec) and spec.arm is None:
        folder = from_folder(Path(), spec.target)
        if folder.is_dir() and name in PublishedRun(folder).arms:
            return {"model": spec.model, "arm": name}
    return written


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
