"""Checking a published folder from that folder alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.errors import EvalkitError, InputError, some
from evalkit.models.file.published import MANIFEST, STORE
from evalkit.publishing.differences import differences
from evalkit.publishing.files import write_derived
from evalkit.publishing.manifest import Manifest, content, file_hash
from evalkit.publishing.recorded import suite_differences, taken_on_trust
from evalkit.render.numbers import plural
from evalkit.runs.record import Run
from evalkit.runs.summary import StoredRun
from evalkit.store import Store
from evalkit.text import printable

_PROVES = (
    "This proves that every figure, table and plot follows from the replies, verdicts and votes in the folder, "
    "and that no file was edited or lost on its own."
)
_CANNOT_PROVE = (
    "It cannot prove that the named models wrote those replies, that a judge or a person gave those verdicts, or that "
    "this was the only study run: someone can forge a whole consistent folder. To test that, run the models yourself."
)
_SHOWN_FOR_A_FILE = 10


@dataclass(frozen=True, repr=False)
class Verification:
    ok: bool
    # Each starts with its file's name.
    differences: list[str]
    # The figures that the run recorded, and that the folder cannot give again.
    taken_on_trust: list[str]
    # Versions of evalkit. The first is None if the manifest is lost.
    published_with: str | None
    verified_with: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.sentences()))

    def sentences(self) -> Iterator[str]:
        if self.ok:
            yield from ("Verified: all agrees.", _PROVES, _CANNOT_PROVE)
            if self.taken_on_trust:
                yield f"Taken on trust, as the run recorded them: {'; '.join(self.taken_on_trust)}."
        else:
            yield f"Not verified: {plural(len(self.differences), 'difference')}."
            by_file: dict[str, list[str]] = {}
            for difference in self.differences:
                by_file.setdefault(difference.split()[0].rstrip(",:"), []).append(difference)
            for name, found in by_file.items():
                yield from found[:_SHOWN_FOR_A_FILE]
                if rest := found[_SHOWN_FOR_A_FILE:]:
                    yield f"{name}: {len(rest)} more, which --json lists."
        if self.published_with not in (None, self.verified_with):
            advice = "" if self.ok else " Figures and wording can change between versions, so verify it with that one."
            yield f"The folder was made by evalkit {self.published_with}, and this is {self.verified_with}.{advice}"


def verify_folder(folder: Path) -> Verification:
    manifest = Manifest.read(folder)
    if not (manifest or all((folder / name).is_file() for name in (STORE, "summary.json"))):
        raise InputError(f"{folder} is no folder that 'evalkit publish' wrote: it has no {MANIFEST} of evalkit's.")
    found = list(_changed_files(folder, manifest)) if manifest else [f"{MANIFEST}: it is missing or damaged"]
    trusted: list[str] = []
    if (folder / STORE).is_file():
        try:
            store = Store(folder / STORE, warn=False, index=False)
            if len(names := store.names("run")) != 1:
                raise InputError(f"it holds the intact records of {plural(len(names), 'run')}")
            run = Run.load(store, names[0])
            found += _changed_lines(run, store)
            stored = StoredRun(_with_edited_results(run, store), store)
            found += (f"{STORE}, {difference}" for difference in suite_differences(stored))
            found += _changed_figures(stored, folder, manifest)
            trusted += taken_on_trust(run)
        # A store that was edited can be wrong in any way, and that is a finding and no fault of ours.
        except (EvalkitError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, AssertionError) as e:
            found.append(f"{STORE}: its one run cannot be rebuilt ({' '.join(str(e).split())[:200]})")
    found = list(dict.fromkeys(found))
    return Verification(not found, found, trusted, manifest.evalkit if manifest else None, version("blind-evalkit"))


def _missing(name: str) -> str:
    return f"{name}: it is missing"


def _changed_files(folder: Path, manifest: Manifest) -> Iterator[str]:
    for name in dict.fromkeys([STORE, *manifest.sha256]):
        if not (path := folder / name).is_file():
            yield _missing(name)
        elif name not in manifest.sha256:
            yield f"{MANIFEST}: it does not list {name}"
        elif content(path).startswith(b"version https://git-lfs"):
            yield f"{name}: it is only a pointer to the file. Fetch that with 'git lfs pull'"
        elif file_hash(path) != manifest.sha256[name]:
            yield f"{name}: it has changed since it was published, by its hash in {MANIFEST}"


def _changed_lines(run: Run, store: Store) -> Iterator[str]:
    if store.damaged:
        yield f"{STORE}, line {some(store.damaged)}: it fails its checksum"
    intact = store.stamped(run.used)
    for key in (key for key in run.used if key not in intact):
        if versions := store.versions(key):
            yield f"{STORE}, line {versions[-1].line}: it is not the result that the run used"
        else:
            yield f"{STORE}: it lacks the result {key}"


def _with_edited_results(run: Run, store: Store) -> Run:
    """Taking them as they now stand shows which rows they are, and what they have become."""
    used = {key: store.versions(key)[-1].stamp if store.versions(key) else stamp for key, stamp in run.used.items()}
    return run.model_copy(update={"used": used})


def _changed_figures(stored: StoredRun, folder: Path, manifest: Manifest | None) -> Iterator[str]:
    with TemporaryDirectory() as temporary:
        write_derived(stored, Path(temporary))
        rebuilt = {path.name: content(path) for path in sorted(Path(temporary).iterdir())}
    # The rows first: they say where a difference comes from.
    for name in sorted(rebuilt, key=lambda name: (not name.endswith(".jsonl"), not name.endswith(".json"))):
        if (folder / name).is_file():
            yield from differences(name, content(folder / name), rebuilt[name])
        else:
            yield _missing(name)
    if manifest:
        if manifest.study != stored.name:
            yield f"{MANIFEST}, study: the file has {manifest.study}, but the store gives {stored.name}"
        yield from (f"{MANIFEST}: it does not list {name}" for name in rebuilt if name not in manifest.sha256)
        yield from (
            f"{name}: the store gives no such file" for name in manifest.sha256 if name not in (STORE, *rebuilt)
        )
