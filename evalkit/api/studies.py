"""Running a study, and reading a run again."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.api.arguments import PathLike
from evalkit.api.results import Results, finish
from evalkit.disk import from_folder
from evalkit.errors import InputError
from evalkit.readers.yaml_file import Document
from evalkit.replies.calls import known_gaps
from evalkit.report.card import studies_in, update_card
from evalkit.runs.folder import OutFolder, last_run
from evalkit.runs.pipeline import run_study
from evalkit.runs.summary import StoredRun
from evalkit.serialise import plain
from evalkit.store import Store
from evalkit.study.load import StudyLike, document_or_name, load_study, study_document
from evalkit.study.spec import Study

if TYPE_CHECKING:
    from evalkit.runner.planner import Plan

log = logging.getLogger(__name__)


def run(study: StudyLike, out: PathLike = ".", *, max_cost: float | None = None, ray: str | None = None) -> Results:
    """Do all that the study asks, skipping what is stored. If `complete` is false, running again continues."""
    document = study_document(study)
    return run_loaded(load_study(document), document, out, max_cost, ray)


def run_loaded(loaded: Study, document: Document, out: PathLike, max_cost: float | None, ray: str | None) -> Results:
    folder, inputs = OutFolder(Path(out)), document.path.parent
    written_to = folder.results(loaded.spec.name).resolve()
    for arm in loaded.spec.arms.values():
        if arm.engine == "file" and from_folder(inputs, arm.target).resolve().parent == written_to:
            raise InputError(f"This run would overwrite {arm.target}. Copy it elsewhere, or change the study's 'name'.")
    with folder.runner(loaded.spec, inputs, max_cost, ray) as runner:
        return finish(run_study(runner, loaded, document), runner, folder)


def plan(study: StudyLike, out: PathLike = ".") -> dict[str, Any]:
    """The calls that a run would make, and their cost. It loads no weights and calls nothing."""
    return dict(plain(dry_run(study, out)))


def dry_run(study: StudyLike, out: PathLike) -> Plan:
    from evalkit.runner.planner import Planner

    document, folder = study_document(study), OutFolder(Path(out))
    loaded = load_study(document)
    planner = Planner(Store(folder.store), folder.workspace(document.path.parent, offline=True))
    run_study(planner, loaded, document)
    return planner.plan(known_gaps(loaded, planner))


def rebuild(study: StudyLike, out: PathLike = ".") -> Results:
    """Write the results and the report again from the store, with no model and no network."""
    folder = OutFolder(Path(out))
    return Results.written(last_run(Store(folder.store), document_or_name(study)), folder)


def card(
    study: Results | StudyLike | Sequence[Results | StudyLike],
    readme: PathLike = "README.md",
    *,
    arm: str | None = None,
    gate: Results | StudyLike | None = None,
    only: bool = False,
    out: PathLike = ".",
) -> bool:
    """Put studies, and a gate, into a model card. Gives whether the card changed.

    Unless `only`, the studies that it has already stay, if they are in the store and have the card's arm.
    """
    store = cache(lambda: Store(OutFolder(Path(out)).store))

    def stored(run: Results | StudyLike) -> StoredRun:
        return run.stored if isinstance(run, Results) else last_run(store(), document_or_name(run))

    given = study if isinstance(study, Sequence) and not isinstance(study, str) else [study]
    runs = {run.name: run for run in map(stored, [*given, gate] if gate else given)}
    if not only and any(not run.run.gate for run in runs.values()):
        earlier = {}
        for name in studies_in(Path(readme)):
            run = runs.get(name) or (last_run(store(), name) if name in store().names("run") else None)
            if run and (name in runs or arm is None or arm in run.run.arms):
                earlier[name] = run
            else:
                log.info(f"The study '{name}' is taken out of the card: it is not in this store, or lacks the arm.")
        runs = earlier | runs
    return update_card(Path(readme), list(runs.values()), arm)
