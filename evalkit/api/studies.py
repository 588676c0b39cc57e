"""Running a study, and reading a run again."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.api.arguments import PathLike
from evalkit.api.results import Results, finish
from evalkit.disk import from_folder
from evalkit.errors import InputError
from evalkit.readers.yaml_file import Document
from evalkit.replies.calls import known_gaps
from evalkit.report import layout_of
from evalkit.report.card import update_card
from evalkit.runs.folder import OutFolder, last_run
from evalkit.runs.pipeline import run_study
from evalkit.runs.summary import StoredRun
from evalkit.serialise import plain
from evalkit.store import Store
from evalkit.study.load import StudyLike, document_or_name, load_study, study_document
from evalkit.study.spec import Study

if TYPE_CHECKING:
    from evalkit.runner.planner import Plan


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


def dry_run(study: StudyLike, out: PathLike) -> "Plan":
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
    study: Results | StudyLike,
    readme: PathLike = "README.md",
    *,
    arm: str | None = None,
    gate: Results | StudyLike | None = None,
    out: PathLike = ".",
) -> bool:
    """Put a run's tables, and a gate's, into a model card. Gives whether the card changed."""
    store = cache(lambda: Store(OutFolder(Path(out)).store))

    def stored(run: Results | StudyLike) -> StoredRun:
        return run.stored if isinstance(run, Results) else last_run(store(), document_or_name(run))

    runs = [(stored(study), arm)]
    if gate:
        runs.append((stored(gate), None))
    changed = [update_card(Path(readme), layout_of(run), cards_arm) for run, cards_arm in runs]
    return any(changed)
