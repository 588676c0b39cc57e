"""Writing a run's evidence into a folder that may hold other things too."""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.disk import write_file
from evalkit.errors import InputError, some
from evalkit.models.file.published import MANIFEST, STORE
from evalkit.publishing.evidence import write_evidence
from evalkit.publishing.files import write_derived
from evalkit.publishing.manifest import Manifest, file_hash
from evalkit.runs.record import Run
from evalkit.runs.summary import StoredRun
from evalkit.store import Store


def publish_run(stored: StoredRun, folder: Path) -> None:
    with TemporaryDirectory() as temporary:
        draft = Path(temporary)
        write_evidence(stored, draft / STORE)
        # From the new store alone, just as `verify` will.
        store = Store(draft / STORE, index=False)
        write_derived(StoredRun(Run.load(store, stored.name), store), draft)
        hashes = {path.name: file_hash(path) for path in sorted(draft.iterdir())}
        _update(folder, draft, Manifest(evalkit=version("blind-evalkit"), study=stored.name, sha256=hashes))


def _update(folder: Path, draft: Path, new: Manifest) -> None:
    old = Manifest.read(folder)
    _check_free(folder, old, new)
    earlier = old.sha256 if old else {}
    # First, so that every file of ours is listed even if this is cut short.
    new.model_copy(update={"sha256": earlier | new.sha256}).write(folder)
    for name in new.sha256:
        write_file(folder / name, [(draft / name).read_bytes()])
    for name in earlier.keys() - new.sha256.keys():
        # One that somebody has changed since is theirs.
        if (folder / name).is_file() and file_hash(folder / name) == earlier[name]:
            (folder / name).unlink()
    new.write(folder)


def _check_free(folder: Path, old: Manifest | None, new: Manifest) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder, such as eval/.")
    if old and old.study != new.study:
        raise InputError(f"{folder} holds the published study '{old.study}'. Give '{new.study}' a folder of its own.")
    listed = {MANIFEST, *old.sha256} if old else set()

    def is_taken(name: str) -> bool:
        path = folder / name
        # Writing to a link would change the file that it leads to.
        if path.is_symlink() or path.is_dir():
            return True
        return path.exists() and name not in listed and file_hash(path) != new.sha256.get(name)

    if taken := list(filter(is_taken, [MANIFEST, *new.sha256])):
        raise InputError(
            f"{folder} holds {some(taken)}, which 'evalkit publish' did not write, so nothing was changed. "
            "Move them, or name another folder."
        )
