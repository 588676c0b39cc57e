"""Opening and writing text files, with errors that name the file."""

import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import orjson

from evalkit.errors import InputError, Stopped

MAX_DOCUMENT_BYTES = 512 << 20
MAX_DEPTH = 50


def from_folder(folder: Path, written: str) -> Path:
    # Unlike Path's, this leaves an unknown ~name as it is.
    return folder / os.path.expanduser(written)  # noqa: PTH111


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8', or xlsx).") from None
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} levels deep.") from None
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with reading(path), path.open("rb") as raw:
        # UTF-8, unless a byte-order mark says otherwise.
        yield io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))


def check_size(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> None:
    with reading(path):
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over {limit >> 20} MB, the limit for this format. Use JSONL, which has none.")


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    check_size(path, limit)
    with open_text(path) as file:
        return file.read()


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the old one whole."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(chunks)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Stopped(
            f"Cannot write {path}: {error.strerror}. Nothing stored is lost; fix that and run again."
        ) from None


def write_text(path: Path, text: str) -> None:
    write_file(path, [text.encode()])


def write_json(path: Path, value: Any) -> None:
    write_file(path, [to_json(value, indent=True)])


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    write_file(path, map(to_json, rows))


def to_json(value: Any, indent: bool = False) -> bytes:
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY | (orjson.OPT_INDENT_2 if indent else 0)
    return orjson.dumps(value, option=options)
