"""The public Python functions, which the command line calls too. docs/python.md describes them."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.disk import from_folder
from evalkit.errors import InputError, Stopped
from evalkit.gate.request import GateRequest
from evalkit.replies.calls import known_gaps
from evalkit.report import layout_of
from evalkit.runner.runner import Runner
from evalkit.runs.folder import OutFolder, last_run
from evalkit.runs.pipeline import run_gate, run_study
from evalkit.runs.record import Run
from evalkit.runs.summary import StoredRun, Summary
from evalkit.serialise import plain
from evalkit.stats.tallies import PairResult
from evalkit.store import Store
from evalkit.study.load import StudyLike, document_or_name, load_study, study_document
from evalkit.study.spec import StudySpec
from evalkit.text import printable
from evalkit.writing.sets import WritingRequest, WrittenSet, draft_sets, save_set

if TYPE_CHECKING:
    from pandas import DataFrame

    from evalkit.runner.planner import Plan

PathLike = str | os.PathLike[str]
_SERVER_MESSAGES_SHOWN = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    stored: StoredRun = field(repr=False)
    report: Path

    @classmethod
    def written(cls, stored: StoredRun, out: OutFolder) -> "Results":
        return cls(stored, layout_of(stored).write(out))

    @property
    def figures(self) -> Summary:
        return self.stored.summary

    @cached_property
    def summary(self) -> dict[str, Any]:
        return dict(plain(self.figures))

    @property
    def complete(self) -> bool:
        return self.figures.complete

    @property
    def verdict(self) -> list[str]:
        return layout_of(self.stored).verdict()

    @cached_property
    def outputs(self) -> "DataFrame":
        return _frame(self.stored.output_rows())

    @cached_property
    def scores(self) -> "DataFrame":
        return _frame(row for judged in self.stored.judgements.values() for row in judged.score_rows())

    @cached_property
    def verdicts(self) -> "DataFrame":
        return _frame(row for judged in self.stored.judgements.values() for row in judged.verdict_rows())

    @cached_property
    def pairs(self) -> "DataFrame":
        return _pairs_frame({name: figures.judged.pairs for name, figures in self.figures.sets.items()})

    @cached_property
    def reference_pairs(self) -> "DataFrame":
        return _pairs_frame({name: figures.references.pairs for name, figures in self.figures.sets.items()})

    @cached_property
    def suites(self) -> "DataFrame":
        return _frame(
            {"task": task, "arm": arm, "metric": metric, **vars(estimate)}
            for task, by_arm in self.figures.suites.by_task.items()
            for arm, metrics in by_arm.items()
            for metric, estimate in metrics.items()
        )


def _frame(rows: Iterable[dict[str, Any]]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(list(rows))


def _pairs_frame(by_set: Mapping[str, Iterable[PairResult]]) -> "DataFrame":
    return _frame(
        {"set": name} | {key: value for key, value in plain(pair).items() if not isinstance(value, dict | list)}
        for name, pairs in by_set.items()
        for pair in pairs
    )


def run(study: StudyLike, out: PathLike = ".", *, max_cost: float | None = None, ray: str | None = None) -> Results:
    """Do all that the study asks, skipping what is stored. If `complete` is false, running again continues."""
    document, folder = study_document(study), OutFolder(Path(out))
    loaded, inputs = load_study(document), document.path.parent
    written_to = folder.results(loaded.spec.name).resolve()
    for arm in loaded.spec.arms.values():
        if arm.engine == "file" and from_folder(inputs, arm.target).resolve().parent == written_to:
            raise InputError(f"This run would overwrite {arm.target}. Copy it elsewhere, or change the study's 'name'.")
    with folder.runner(loaded.spec, inputs, max_cost, ray) as runner:
        return _finish(run_study(runner, loaded, document), runner, folder)


def gate(request: GateRequest, out: PathLike = ".", *, max_cost: float | None = None) -> Results:
    folder = OutFolder(Path(out))
    with folder.runner(request.study.spec, Path(), max_cost, ray=None) as runner:
        return _finish(run_gate(runner, request), runner, folder)


def _finish(record: Run, runner: Runner, folder: OutFolder) -> Results:
    """Results are written whatever stopped the run."""
    record.save(runner.store)
    results = Results.written(StoredRun(record, runner.store), folder)
    if isinstance(runner.stop, InputError):
        raise runner.stop
    for problem in results.figures.problems:
        log.warning(printable(problem))
    said = [cause.server_said for cause in (runner.stop, *runner.failures.values()) if cause and cause.server_said]
    for words in list(dict.fromkeys(said))[:_SERVER_MESSAGES_SHOWN]:
        log.warning(f"The server said: {printable(words)}")
    return results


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


def write_prompts(request: WritingRequest, out: PathLike = ".", *, max_cost: float | None = None) -> list[WrittenSet]:
    """Files are saved only once every call is made, so that nobody edits half a set."""
    spec = StudySpec(name=f"prompts-{request.lang}", arms={"writer": request.model})
    with OutFolder(Path(out)).runner(spec, Path(), max_cost, ray=None) as runner:
        drafts = draft_sets(runner, request)
    kept = "Finished calls are kept, and running again continues."
    if isinstance(runner.stop, InputError):
        raise runner.stop
    if cause := runner.stop or next(iter(runner.failures.values()), None):
        raise Stopped(f"{cause.message.rstrip('.')}. {kept}", cause.server_said)
    return [save_set(name, written, request, Path(out)) for name, written in drafts.items()]


def plan_prompts(request: WritingRequest, out: PathLike) -> "Plan":
    from evalkit.runner.planner import Planner

    folder = OutFolder(Path(out))
    planner = Planner(Store(folder.store), folder.workspace(Path(), offline=True))
    draft_sets(planner, request)
    return planner.plan({})


def rebuild(study: StudyLike, out: PathLike = ".") -> Results:
    """Write the results and the report again from the store, with no model and no network."""
    folder = OutFolder(Path(out))
    return Results.written(last_run(Store(folder.store), document_or_name(study)), folder)
