"""Telling that a file has not changed, without reading it. In any doubt there is no signature."""

import os
import time
from contextlib import suppress
from typing import BinaryIO

# A file's times come from a clock that ticks, so a second change within one tick would leave them the same.
_TICK = 0.02
# Some file systems keep only whole seconds, or even ones.
_COARSE_TICK = 3.0
# After so many, a checksum of the file costs little beside the run, and watching would slow it.
_MOST_WRITES = 5000


def settled_signature(file: BinaryIO) -> str | None:
    """Any change to the file from now on gives it another one."""
    now, status = time.time(), os.fstat(file.fileno())
    tick = _TICK if status.st_ctime_ns % 10**7 else _COARSE_TICK
    # A program can set an mtime back, but not a ctime. On Windows, though, that is only the time of creation.
    return _signature(status) if os.name != "nt" and now - status.st_ctime > tick else None


def _signature(status: os.stat_result) -> str:
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Watch:
    """Keeps a file's signature through our own appends, and loses it once anything else may have written."""

    def __init__(self, file: BinaryIO, signature: str | None) -> None:
        self._file, self._signature, self._writes = file, signature, 0

    def before_write(self) -> None:
        self._writes += 1
        if self._signature and (self._writes > _MOST_WRITES or self._signature != _signature(self._status())):
            self._signature = None

    def after_write(self) -> None:
        if not self._signature:
            return
        self._signature, mark = None, time.time_ns() | 1
        with suppress(OSError):
            # A time between two ticks, so that another's write shows even if it follows at once.
            os.utime(self._file.fileno(), ns=(mark, mark))
            if (status := self._status()).st_mtime_ns == mark:
                self._signature = _signature(status)

    def settle(self) -> str | None:
        """The file's signature after our last append, if there was one and the file was only appended to."""
        if not (self._signature and self._writes):
            return None
        time.sleep(_TICK)
        return self._signature

    def _status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())
