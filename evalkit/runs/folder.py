"""The folder that a run writes to: its store, its results and its reports."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from evalkit.errors import InputError
from evalkit.models.base import Workspace
from evalkit.readers.yaml_file import Document
from evalkit.replies.cache import Cache
from evalkit.runner.runner import Executor, Runner, in_this_process
from evalkit.runs.record import Run
from evalkit.runs.summary import StoredRun
from evalkit.store import Store
from evalkit.study.load import changes, study_name
from evalkit.study.spec import StudySpec

# File systems allow 255 bytes, and a file's name grows while it is being written.
_LONGEST_NAME = 235
_SCRATCH = ".scratch"


@dataclass(frozen=True)
class OutFolder:
    root: Path

    @property
    def store(self) -> Path:
        return self.root / "results" / "store.jsonl"

    def results(self, name: str) -> Path:
        return self.root / "results" / name

    def report(self, name: str) -> Path:
        return self.root / "reports" / f"{name}.md"

    def pages(self, name: str) -> Path:
        """For the report's plots and pages."""
        return self.root / "reports" / name

    def workspace(self, inputs: Path, batch_size: int | None = None, offline: bool = False) -> Workspace:
        return Workspace(inputs, (self.store.parent / _SCRATCH).resolve(), batch_size, offline)

    @contextmanager
    def runner(self, spec: StudySpec, inputs: Path, max_cost: float | None, ray: str | None) -> Iterator[Runner]:
        """With the store open for writing. Relative paths start from `inputs`."""
        if max_cost is not None and not max_cost >= 0:
            raise InputError(f"max_cost must be a number of dollars, 0 or more, not {max_cost}.")
        self._check_writable(spec.name)
        with ExitStack() as stack:
            store = stack.enter_context(Store.writable(self.store))
            executor: Executor = in_this_process
            if ray is not None:
                from evalkit.runner.cluster import RayExecutor, connect

                executor = RayExecutor(stack.enter_context(connect(ray)))
            workspace = self.workspace(inputs, spec.batch_size)
            stack.enter_context(workspace.shared.keeping_weights())
            yield Runner(store, workspace, max_cost, executor)

    def _check_writable(self, name: str) -> None:
        """Before any work is done, and not after it."""
        if name.casefold() in ("store.jsonl", "store.lock"):
            raise InputError(f"'{name}' is the name of one of evalkit's own files. Give the study another 'name'.")
        if len(name.encode()) > _LONGEST_NAME:
            raise InputError(
                f"The study's name is too long for a file. Give it a 'name' of under {_LONGEST_NAME} bytes."
            )
        if self.report(name).is_dir():
            raise InputError(f"{self.report(name)} is a folder, where the report must go. Change the study's 'name'.")
        for folder in (self.results(name), self.pages(name)):
            try:
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                raise InputError(f"Cannot write in {folder}: {error.strerror}. Change the 'name' or --out.") from None
            with suppress(OSError):
                folder.rmdir()


def cached_run(run: Run, store: Store) -> StoredRun:
    """Its flags and reference scores are kept beside the store."""
    return StoredRun(run, store, Cache(store.path.absolute().parent / _SCRATCH / "derived"))


def last_run(store: Store, study: Document | str) -> StoredRun:
    """By its name, or by its study, which must not have changed since."""
    if isinstance(study, str):
        return cached_run(Run.load(store, study), store)
    run = Run.load(store, name := study_name(study))
    if changed := changes(study, run.study, run.locations):
        raise InputError(
            f"{study.path} differs in its {', '.join(changed)} from the last run named '{name}'. "
            f"Run it again, or give '{name}' in place of the file to get that run."
        )
    return cached_run(run, store)
