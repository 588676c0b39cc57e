"""The append-only file that is the cache, the checkpoint and the provenance. docs/formats.md describes it."""

import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from evalkit.calls import Divergence, Failure, Likelihoods, Reply, Result, Usage
from evalkit.errors import InputError, Stopped, some
from evalkit.files.io import reading

VERSION = 1
_RESULT_TYPES: dict[str, type[Result]] = {
    "reply": Reply,
    "likelihoods": Likelihoods,
    "divergence": Divergence,
    "failure": Failure,
}
_TYPE_NAMES = {kind: name for name, kind in _RESULT_TYPES.items()}
_CHECKSUM_BYTES = len(b',"crc":"00000000"}\n')

log = logging.getLogger(__name__)


class Store:
    """Results by key, and other entries (models, runs, batches, votes) by type and name. The latest line wins."""

    def __init__(self, path: Path, file: BinaryIO | None = None) -> None:
        self.path = path
        self.results: dict[str, Result] = {}
        # The ids of the models that have results here.
        self.models: set[str] = set()
        self._entries: dict[str, dict[str, bytes]] = defaultdict(dict)
        self._file = file
        self._torn = False
        self._versioned = False
        if path.exists():
            self._load()

    @classmethod
    @contextmanager
    def writable(cls, path: Path) -> Iterator["Store"]:
        from filelock import FileLock, Timeout

        with ExitStack() as stack:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=0))
                # Unbuffered, so that a line survives a kill as soon as it is written.
                file = stack.enter_context(path.open("ab", buffering=0))
            except Timeout:
                raise Stopped(f"Another evalkit is using {path}. Wait for it, or choose another --out.") from None
            except OSError as error:
                raise InputError(f"Cannot open {path} for writing: {error.strerror}.") from None
            stack.callback(os.fsync, file.fileno())
            yield cls(path, file)

    def add(self, key: str, model: str, result: Result) -> None:
        self._append({"type": _TYPE_NAMES[type(result)], "key": key, "model": model, "result": result})
        self.results[key] = result
        self.models.add(model)

    def put(self, kind: str, name: str, value: Any) -> None:
        """Record an entry, unless it stands there already."""
        record = {"type": kind, "name": name, "value": value}
        if self._entries[kind].get(name) != _line(record):
            self._entries[kind][name] = self._append(record)

    def get(self, kind: str, name: str) -> Any:
        line = self._entries[kind].get(name)
        return orjson.loads(line)["value"] if line else None

    def names(self, kind: str) -> list[str]:
        return list(self._entries[kind])

    def entries(self, kind: str) -> dict[str, Any]:
        return {name: self.get(kind, name) for name in self._entries[kind]}

    def _append(self, record: dict[str, Any]) -> bytes:
        assert self._file, "the store was opened for reading"
        line = _line(record)
        header = b"" if self._versioned else _line({"type": "evalkit-store", "version": VERSION})
        rest = memoryview((b"\n" if self._torn else b"") + header + line)
        self._torn = True
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise Stopped(f"Cannot write {self.path}: {error.strerror}. Finished calls are kept.") from None
        self._torn, self._versioned = False, True
        return line

    def _load(self) -> None:
        damaged = []
        with reading(self.path), self.path.open("rb") as file:
            for number, raw in enumerate(file, 1):
                self._torn = not raw.endswith(b"\n")
                # Git and editors on Windows change line ends, and may add a byte-order mark.
                line = raw.removeprefix(b"\xef\xbb\xbf").rstrip() + b"\n"
                if line == _checksummed(line[:-_CHECKSUM_BYTES]):
                    self._take(orjson.loads(line), line)
                elif line.strip():
                    damaged.append(number)
        if damaged:
            log.warning(f"{self.path}: line {some(damaged)} is damaged and was skipped. A run makes its call again.")

    def _take(self, record: dict[str, Any], line: bytes) -> None:
        kind = record["type"]
        if kind in _RESULT_TYPES:
            fields: dict[str, Any] = {
                name: tuple(v) if isinstance(v, list) else v for name, v in record["result"].items()
            }
            if "usage" in fields:
                fields["usage"] = Usage(**fields["usage"])
            self.results[record["key"]] = _RESULT_TYPES[kind](**fields)
            self.models.add(record["model"])
        elif kind != "evalkit-store":
            self._entries[kind][record["name"]] = line
        elif record["version"] > VERSION:
            raise InputError(f"{self.path} has format version {record['version']}. Upgrade evalkit to open it.")
        else:
            self._versioned = True


def _line(record: dict[str, Any]) -> bytes:
    return _checksummed(orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)[:-1])


def _checksummed(open_object: bytes) -> bytes:
    return b'%b,"crc":"%08x"}\n' % (open_object, zlib.crc32(open_object))
