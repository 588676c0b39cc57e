"""Reading a trainer's output folder: its finished checkpoints, and the model that they started from."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from evalkit.disk import read_text
from evalkit.errors import InputError, require
from evalkit.models import hf
from evalkit.models.base import Workspace
from evalkit.models.hf.checkpoint import as_seen_from, checkpoint_steps, read_settings, weights_in
from evalkit.models.local.weights import file_hash, is_hub_id
from evalkit.models.spec import ModelSpec
from evalkit.text import digest

FINAL = "final"
# Every trainer writes this last.
_STATE = "trainer_state.json"
# In the model card that TRL, Axolotl and LLaMA-Factory leave.
_BASE_IN_CARD = re.compile(r"""^base_model:\s*(?:-\s+)?['"]?([^'"\r\n]+)""", re.M)


@dataclass(frozen=True)
class TrainingFolder:
    path: Path
    # By name, the earliest first.
    steps: dict[str, int]
    being_written: list[str]

    def path_of(self, name: str) -> Path:
        return self.path if name == FINAL else self.path / name

    @property
    def latest(self) -> Path:
        return self.path_of(list(self.steps)[-1])

    def history(self, step: int) -> str:
        """A hash of the training losses up to a step. It tells this run from an earlier one in the same folder."""
        log = read_settings(self.latest / _STATE).get("log_history", [])
        try:
            losses = [(int(entry["step"]), str(entry["loss"])) for entry in log if "loss" in entry]
        except KeyError, TypeError, ValueError:
            raise InputError(f"{self.latest / _STATE}: each loss in 'log_history' needs a whole 'step'.") from None
        return digest([[at, loss] for at, loss in losses if at <= step])

    def base(self, workspace: Workspace) -> str | None:
        """A folder or a hub id. A full fine-tune may not have recorded it."""
        card = self.path / "README.md"
        in_card = _BASE_IN_CARD.search(read_text(card)) if card.is_file() else None
        if named := read_settings(self.latest / "adapter_config.json").get("base_model_name_or_path"):
            return as_seen_from(self.latest, named, workspace)
        for named in (read_settings(self.latest / "config.json").get("_name_or_path"), in_card and in_card[1].strip()):
            found = named and as_seen_from(self.latest, named, workspace)
            if found and (is_hub_id(found) or workspace.path(found).is_dir()):
                return str(found)
        return None


def training_folder(spec: ModelSpec, workspace: Workspace) -> TrainingFolder | None:
    """A folder that is a finished model too means that model, unless its checkpoints are asked for."""
    if not isinstance(spec, hf.Spec):
        return None
    path = workspace.path(spec.target)
    steps = checkpoint_steps(path)
    if spec.checkpoints and not steps:
        raise InputError(
            f"{spec.target} has no checkpoint-N folders. Remove 'checkpoints', or name the trainer's output."
        )
    if not steps or (weights_in(path) and not spec.checkpoints):
        return None
    require("hf", "safetensors")
    expects_state = any((path / name / _STATE).exists() for name in steps)
    finished = {name: step for name, step in steps.items() if _is_finished(path / name, expects_state)}
    if not finished:
        raise InputError(f"No checkpoint in {spec.target} is completely written yet. Run again when one is.")
    return TrainingFolder(path, finished | _final(path, finished), [name for name in steps if name not in finished])


def _is_finished(folder: Path, expects_state: bool) -> bool:
    from safetensors import SafetensorError, safe_open

    files = weights_in(folder)
    try:
        if expects_state and not read_settings(folder / _STATE):
            return False
        for file in files:
            if file.suffix == ".safetensors":
                safe_open(file, "numpy")
            elif not zipfile.is_zipfile(file):
                return False
    except InputError, OSError, SafetensorError:
        return False
    # The index of several shards is written after them.
    in_shards = any("-of-" in file.name for file in files)
    return bool(files) and (not in_shards or any(folder.glob("*.index.json")))


def _final(folder: Path, steps: dict[str, int]) -> dict[str, int]:
    """The model that was saved when training ended, unless it is a copy of a checkpoint."""

    def hashes(path: Path) -> list[str]:
        return list(map(file_hash, weights_in(path)))

    if not _is_finished(folder, expects_state=False) or any(hashes(folder / name) == hashes(folder) for name in steps):
        return {}
    name, step = list(steps.items())[-1]
    ended = read_settings(folder / _STATE).get("global_step") or read_settings(folder / name / _STATE).get("max_steps")
    return {FINAL: max(step, ended or 0)}
