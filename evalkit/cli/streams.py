"""Output that nobody reads must neither stop a run nor change its exit status."""

import io
import os
import sys
from pathlib import Path
from typing import Any, BinaryIO, TextIO


class _Unbreakable(io.BufferedIOBase):
    """Once its reader has gone, as `head` does, it writes to nowhere."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def write(self, data: Any) -> int:
        try:
            self._stream.write(data)
            self._stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(data)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()


def _protected(stream: TextIO | None) -> TextIO:
    # A closed stream's number must be taken, or the store would get it, and with it what libraries print.
    target = stream.buffer if stream else Path(os.devnull).open("wb")  # noqa: SIM115
    # Welsh and Nepali must survive an ASCII locale and a Windows pipe.
    return io.TextIOWrapper(_Unbreakable(target), "utf-8", "backslashreplace", write_through=True)  # type: ignore[type-var]


def protect_streams() -> None:
    sys.stdout, sys.stderr = _protected(sys.stdout), _protected(sys.stderr)
