"""A training folder's arms. In the rest of a study, the folder's name stands for the checkpoint that is chosen."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.checkpoints.folder import FINAL, TrainingFolder, training_folder
from evalkit.checkpoints.race import ROUNDS
from evalkit.errors import EvalkitError, InputError, some
from evalkit.models import registry
from evalkit.models.base import Workspace
from evalkit.models.hf.checkpoint import adapter_settings
from evalkit.models.local.backend import Local
from evalkit.models.spec import ModelSpec
from evalkit.study.prompts import Item, units
from evalkit.study.spec import Pairs, SetSpec, Study
from evalkit.text import digest

BASE = "base"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    # The arm that names the folder.
    name: str
    spec: ModelSpec
    folder: TrainingFolder

    def checkpoint(self, name: str) -> ModelSpec:
        model = self.spec.model if name == FINAL else f"{self.spec.model.rstrip('/')}/{name}"
        return self.spec.model_copy(update={"model": model, "checkpoints": False})


def find_training(study: Study, workspace: Workspace) -> Training | None:
    arms = study.spec.arms
    found = [
        Training(name, spec, folder) for name, spec in arms.items() if (folder := training_folder(spec, workspace))
    ]
    if len(found) > 1:
        raise InputError(
            f"{some(one.spec.target for one in found)} are all training folders, and a study follows one. "
            "Compare each alone, and then the checkpoints that they name."
        )
    if found and (taken := (arms.keys() - {found[0].name}) & found[0].folder.steps.keys()):
        raise InputError(f"'{min(taken)}' is also a checkpoint in {found[0].spec.target}. Give that arm another name.")
    return found[0] if found else None


def with_checkpoints(study: Study, training: Training, names: Sequence[str], workspace: Workspace) -> Study:
    """With an arm for the base, where it is known, and one for each of these checkpoints."""
    others = {name: spec for name, spec in study.spec.arms.items() if name != training.name}
    base = others.pop(BASE, None) or _base(training, workspace)
    arms = {BASE: _with_template(base, training, workspace)} if base else {}
    arms |= {name: training.checkpoint(name) for name in names}
    return study.model_copy(
        update={"spec": study.spec.model_copy(update={"arms": arms | others}), "written": study.spec}
    )


def _base(training: Training, workspace: Workspace) -> ModelSpec | None:
    if not (target := training.folder.base(workspace)):
        log.warning(f"{training.spec.target} does not name its base model. Add it as an arm named base: base=hf:MODEL.")
        return None
    revision = adapter_settings(training.folder.latest).get("revision")
    unset = {"checkpoints": False, "tokenizer": None, "adapters": ()}
    return training.spec.model_copy(update={"model": f"hf:{target}", "revision": revision, **unset})


def _with_template(base: ModelSpec, training: Training, workspace: Workspace) -> ModelSpec:
    """A base with no chat template is asked in the format that its checkpoints were trained on."""
    ours, theirs = (
        registry.create(spec, workspace) for spec in (base, training.checkpoint(list(training.folder.steps)[-1]))
    )
    if not (isinstance(ours, Local) and isinstance(theirs, Local)) or ours.template:
        return base
    try:
        if ours.load_vocabulary().chat_template:
            return base
        return base.model_copy(update={"template": theirs.template or theirs.load_vocabulary().chat_template})
    except EvalkitError:
        # Opening the arm says what is wrong with it.
        return base


def choosing_set(study: Study, arm: str) -> str | None:
    """The first of the arm's sets that has references, or else its first."""
    names = [name for name in study.sets if arm in study.arms_of(name)]
    return min(
        names, key=lambda name: not any(item.turns[0].reference for item in study.sets[name].items), default=None
    )


def split(study: Study, name: str) -> Study:
    """Sets aside half of the prompts to choose on. The halves depend on the prompts' text, and on nothing measured."""
    items = study.sets[name].items
    unit_of = units(items)
    firsts = sorted((item for item in items if unit_of[item.id] == item.id), key=_shuffled)
    if len(firsts) < 2:
        raise InputError(f"The set '{name}' needs some prompts to choose a checkpoint on, and others to confirm it.")
    chosen = firsts[: min(len(firsts) // 2, ROUNDS[-1])]
    ids = {item.id for item in chosen}
    repeats = [item for item in items if unit_of[item.id] in ids and item.id not in ids]
    rest = study.sets[name].model_copy(update={"items": tuple(item for item in items if unit_of[item.id] not in ids)})
    return study.model_copy(update={"sets": study.sets | {name: rest}, "set_aside": (*chosen, *repeats)})


def _shuffled(item: Item) -> str:
    return digest([turn.message for turn in item.turns])


def with_finalists(study: Study, training: Training, finalists: Sequence[str], confirming: str | None) -> Study:
    """The first finalist takes the folder's place, and meets the base. The others meet both on the confirming set."""
    assert study.written
    written = study.model_copy(update={"spec": study.written})
    leader, *runners_up = finalists
    base = [BASE] if BASE in study.spec.arms else []

    def renamed(arm: str) -> str:
        return leader if arm == training.name else arm

    def with_leader(pairs: Sequence[tuple[str, str]], rivals: Sequence[str]) -> Pairs:
        ours = [(leader, rival) for rival in base] + [(one, rival) for one in rivals for rival in (leader, *base)]
        theirs = [(renamed(a), renamed(b)) for a, b in pairs]
        return (*ours, *(pair for pair in theirs if pair not in ours and pair[::-1] not in ours))

    def entry(name: str, spec: SetSpec) -> SetSpec:
        arms, pairs = written.arms_of(name), written.pairs_of(name)
        if training.name not in arms:
            return spec.model_copy(update={"arms": tuple(arms), "pairs": tuple(pairs)})
        rivals = runners_up if name == confirming else []
        arms = list(dict.fromkeys([*base, *map(renamed, arms), *rivals]))
        return spec.model_copy(update={"arms": tuple(arms), "pairs": with_leader(pairs, rivals)})

    update = {
        "sets": {name: entry(name, spec) for name, spec in study.written.sets.items()},
        "pairs": with_leader(written.pairs(list(study.written.arms)), []),
        "baseline": study.spec.baseline and renamed(study.spec.baseline),
    }
    return study.model_copy(update={"spec": study.spec.model_copy(update=update)})
