"""Running a study and reading its results."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.disk import from_folder
from evalkit.errors import InputError
from evalkit.models.base import Workspace
from evalkit.readers.yaml_file import Document, read_yaml
from evalkit.report.files import check_writable, write_results
from evalkit.report.verdict import verdict
from evalkit.runner.runner import Executor, Runner, in_this_process
from evalkit.runs.record import Run
from evalkit.runs.session import Pipeline
from evalkit.runs.summary import Analysis
from evalkit.store import Store
from evalkit.study.load import changes, load_study, study_name
from evalkit.text import printable

if TYPE_CHECKING:
    from pandas import DataFrame

PathLike = str | os.PathLike[str]
# A study file, or the same as a dict, whose paths then start from the working directory.
StudyLike = PathLike | Mapping[str, Any]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    analysis: Analysis = field(repr=False)
    report: Path

    @property
    def summary(self) -> dict[str, Any]:
        return self.analysis.summary

    @property
    def complete(self) -> bool:
        return bool(self.summary["complete"])

    @property
    def verdict(self) -> list[str]:
        return verdict(self.summary)

    @cached_property
    def outputs(self) -> "DataFrame":
        return _frame(self.analysis.outputs())

    @cached_property
    def scores(self) -> "DataFrame":
        return _frame(row for row in self.analysis.scores() if row["kind"] == "score")

    @cached_property
    def verdicts(self) -> "DataFrame":
        return _frame(row for row in self.analysis.scores() if row["kind"] == "verdict")

    @cached_property
    def pairs(self) -> "DataFrame":
        return _frame(
            {"set": name} | {key: value for key, value in pair.items() if not isinstance(value, dict | list)}
            for name, figures in self.summary["sets"].items()
            for pair in figures["pairs"]
        )

    @cached_property
    def suites(self) -> "DataFrame":
        return _frame(
            {"task": task, "arm": arm, "metric": metric, **figure}
            for task, by_arm in self.summary["suites"].items()
            for arm, metrics in by_arm.items()
            for metric, figure in metrics.items()
        )


def _frame(rows: Iterator[dict[str, Any]]) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(list(rows))


def run(study: StudyLike, out: PathLike = ".", *, max_cost: float | None = None, ray: str | None = None) -> Results:
    """Do all that the study asks, skipping what is stored. If `complete` is false, running again continues."""
    return execute(_document(study), Path(out), Pipeline.run, max_cost, ray)


def execute(
    document: Document, out: Path, stages: Callable[[Pipeline], Run], max_cost: float | None, ray: str | None
) -> Results:
    if max_cost is not None and not max_cost >= 0:
        raise InputError(f"max_cost must be a number of dollars, 0 or more, not {max_cost}.")
    study = load_study(document)
    check_writable(study.spec.name, out)
    own = (out / "results" / study.spec.name).resolve()
    for arm in study.spec.arms.values():
        if arm.provider == "file" and from_folder(document.path.parent, arm.target).resolve().parent == own:
            raise InputError(f"This run would overwrite {arm.target}. Copy it elsewhere, or change the study's 'name'.")
    with Store.writable(store_path(out)) as store, _executor(ray) as executor:
        runner = Runner(store, _workspace(document, out, study.spec.batch_size), max_cost, executor)
        record = stages(Pipeline(study, document, runner)).public()
        record.save(store)
        results = write(Analysis(record, store), out)
    if isinstance(runner.stop, InputError):
        raise runner.stop
    for problem in results.summary["problems"]:
        log.warning(printable(problem))
    said = [cause.server_said for cause in (runner.stop, *runner.failures.values()) if cause and cause.server_said]
    for words in list(dict.fromkeys(said))[:3]:
        log.warning(f"The server said: {printable(words)}")
    return results


def plan(study: StudyLike, out: PathLike = ".") -> dict[str, Any]:
    """The calls that a run would make, and their cost. It loads no weights and calls nothing."""
    from evalkit.runner.planner import Planner

    document = _document(study)
    loaded = load_study(document)
    planner = Planner(Store(store_path(Path(out))), _workspace(document, Path(out), None, offline=True))
    pipeline = Pipeline(loaded, document, planner)
    pipeline.run()
    return planner.plan() | {"not_matched": pipeline.generation.unmatched(pipeline.arms)}


def rebuild(study: StudyLike, out: PathLike = ".") -> Results:
    """Write the results and the report again from the store, with no model and no network."""
    return write(analyse(study, Store(store_path(Path(out)))), Path(out))


def analyse(study: StudyLike, store: Store) -> Analysis:
    """The last run of a study, which may also be given by its name."""
    if not isinstance(study, Mapping) and not Path(study).is_file() and Path(study).suffix not in (".yaml", ".yml"):
        return Analysis(Run.load(store, str(study)), store)
    document = _document(study)
    record = Run.load(store, name := study_name(document))
    if changed := changes(document, record.study, record.locations):
        raise InputError(
            f"{document.path} differs in its {', '.join(changed)} from the last run named '{name}'. "
            f"Run it again, or give '{name}' in place of the file to get that run."
        )
    return Analysis(record, store)


def write(analysis: Analysis, out: Path) -> Results:
    return Results(analysis, write_results(analysis, out))


def store_path(out: Path) -> Path:
    return out / "results" / "store.jsonl"


def _document(study: StudyLike) -> Document:
    return Document(Path("study"), dict(study), {}) if isinstance(study, Mapping) else read_yaml(Path(study))


def _workspace(document: Document, out: Path, batch_size: int | None, offline: bool = False) -> Workspace:
    return Workspace(document.path.parent, (out / "results" / ".scratch").resolve(), batch_size, offline)


@contextmanager
def _executor(address: str | None) -> Iterator[Executor]:
    with ExitStack() as stack:
        if address is None:
            yield in_this_process
        else:
            from evalkit.runner.cluster import RayExecutor, connect

            yield RayExecutor(stack.enter_context(connect(address)))
