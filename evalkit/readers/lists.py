"""Rows that were given in Python. They pass through a file, so that every layout is read exactly as in one."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalkit.disk import write_text
from evalkit.errors import InputError, some


@contextmanager
def as_file(rows: Any, name: str) -> Iterator[Path]:
    """`rows` is a list, a Hugging Face dataset or a DataFrame. Messages call the file `name`."""
    if isinstance(rows, Mapping):
        raise InputError(f"'{name}' must be a list of rows, or one split of a dataset. This has the keys {some(rows)}.")
    if not isinstance(rows, Iterable) or isinstance(rows, bytes | set | frozenset):
        raise InputError(f"'{name}' must be a file, a list or a dataset, not {type(rows).__name__}.")
    listed = rows.to_dict("records") if hasattr(rows, "iterrows") else rows  # type: ignore[attr-defined]
    # A bare list of messages is one conversation.
    records = [{"messages": row} if isinstance(row, list) else row for row in listed]
    try:
        text = json.dumps(records, default=_plain)
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' cannot be read as rows: {error}.") from None
    with tempfile.TemporaryDirectory() as folder:
        write_text(path := Path(folder) / f"{name}.json", text)
        try:
            yield path
        except InputError as error:
            raise InputError(error.message.replace(str(path), name), error.server_said) from None


def _plain(value: Any) -> Any:
    """An object that is not data, such as a dataset's image, is an empty cell: its text could hold its address."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else None
