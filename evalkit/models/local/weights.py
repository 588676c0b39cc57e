"""Finding model files, on disk or on the hub, and hashing them."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from evalkit.disk import reading, write_text
from evalkit.errors import InputError, Stopped
from evalkit.models.base import Unreachable, Workspace
from evalkit.text import digest

_SMALL = 1 << 20


def file_stamp(path: Path) -> tuple[int, int, int, str]:
    """Changes whenever the file is written. A copy can keep a size and a modification time, but no change time."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, str(stat.st_ino)


def file_hash(path: Path) -> str:
    """SHA-256. That of a large file is remembered until the file is next written."""
    with reading(path):
        size = path.stat().st_size
        note = user_cache_path("evalkit") / "hashes" / digest(str(path.resolve()), *file_stamp(path))
        with suppress(OSError):
            return note.read_text("ascii")
        with path.open("rb") as file:
            value = hashlib.file_digest(file, "sha256").hexdigest()
    if size > _SMALL:
        with suppress(Stopped):
            write_text(note, value)
    return value


def is_hub_id(written: str) -> bool:
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", written))


def download(repo: str, revision: str | None, patterns: list[str], workspace: Workspace) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with _hub_errors(repo, workspace):
        options: dict[str, Any] = {
            "revision": revision,
            "allow_patterns": patterns,
            "ignore_patterns": ["*/*/*", "onnx/*", "runs/*"],
        }
        cached = None
        with disable_progress_bars(), suppress(OSError):
            cached = snapshot_download(repo, local_files_only=True, **options)
        if workspace.offline:
            if cached is None:
                raise Unreachable(f"{repo} is not downloaded yet")
            return Path(cached)
        # A bar is shown only for a first download, not for confirming the cached copy.
        with disable_progress_bars() if cached else nullcontext():
            return Path(snapshot_download(repo, **options))


@contextmanager
def _hub_errors(repo: str, workspace: Workspace) -> Iterator[None]:
    import httpx2

    try:
        yield
    except (OSError, ValueError, httpx2.HTTPError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"'{repo}' is not at {workspace.path(repo)}, and the model hub did not give it ({cause}). "
            "Check the name; a private or gated model needs HF_TOKEN."
        ) from None
