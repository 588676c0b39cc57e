"""The append-only file that is the cache, the checkpoint and the provenance. docs/formats.md describes it."""

import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from evalkit.calls import Divergence, Failure, Likelihoods, Reply, Result, Usage, token_count
from evalkit.disk import reading
from evalkit.errors import InputError, Stopped, some

VERSION = 2
_RESULT_TYPES: dict[str, type[Result]] = {
    "reply": Reply,
    "likelihoods": Likelihoods,
    "divergence": Divergence,
    "failure": Failure,
}
_TYPE_NAMES = {kind: name for name, kind in _RESULT_TYPES.items()}
_CHECKSUM_BYTES = len(b',"crc":"00000000"}\n')

log = logging.getLogger(__name__)


class Stored(NamedTuple):
    result: Result
    # The line's checksum. Stores that were joined can hold several results under one key, and this tells them apart.
    stamp: str
    line: int
    model: str


class Store:
    """Results by key, and other entries (models, runs, batches, votes) by type and name. The latest line wins."""

    def __init__(self, path: Path, file: BinaryIO | None = None, *, warn: bool = True) -> None:
        self.path = path
        self.results: dict[str, Result] = {}
        # The ids of the models that have results here.
        self.models: set[str] = set()
        # The numbers of the lines that fail their checksum.
        self.damaged: list[int] = []
        self._versions: dict[str, list[Stored]] = defaultdict(list)
        # By type and name, the entry's line and that line's number.
        self._entries: dict[str, dict[str, tuple[bytes, int]]] = defaultdict(dict)
        self._file = file
        self._lines = 0
        self._torn = False
        self._version = 0
        if path.exists():
            self._load()
        if self.damaged and warn:
            log.warning(f"{path}: line {some(self.damaged)} is damaged and was skipped. A run makes its call again.")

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
        line = self._append({"type": _TYPE_NAMES[type(result)], "key": key, "model": model, "result": result})
        self._keep(key, Stored(result, _stamp(line), self._lines, model))

    def _keep(self, key: str, stored: Stored) -> None:
        self._versions[key].append(stored)
        self.results[key] = stored.result
        self.models.add(stored.model)

    def versions(self, key: str) -> list[Stored]:
        """Every result under a key, the oldest first."""
        return self._versions.get(key, [])

    def stamped(self, stamps: Mapping[str, str]) -> dict[str, Stored]:
        """The very results that a run used, as far as they are still here."""
        return {key: found for key, stamp in stamps.items() for found in self.versions(key) if found.stamp == stamp}

    def put(self, kind: str, name: str, value: Any) -> None:
        """Record an entry, unless it stands there already."""
        record = {"type": kind, "name": name, "value": value}
        if name not in self._entries[kind] or self._entries[kind][name][0] != _line(record):
            self._entries[kind][name] = self._append(record), self._lines

    def get(self, kind: str, name: str) -> Any:
        return orjson.loads(self._entries[kind][name][0])["value"] if name in self._entries[kind] else None

    def line_of(self, kind: str, name: str) -> int:
        return self._entries[kind][name][1]

    def names(self, kind: str) -> list[str]:
        return list(self._entries[kind])

    def entries(self, kind: str) -> dict[str, Any]:
        return {name: self.get(kind, name) for name in self._entries[kind]}

    def _append(self, record: dict[str, Any]) -> bytes:
        assert self._file, "the store was opened for reading"
        line = _line(record)
        header = b"" if self._version == VERSION else _line({"type": "evalkit-store", "version": VERSION})
        rest = memoryview((b"\n" if self._torn else b"") + header + line)
        self._torn = True
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise Stopped(f"Cannot write {self.path}: {error.strerror}. Finished calls are kept.") from None
        self._torn, self._version = False, VERSION
        self._lines += 1
        return line

    def _load(self) -> None:
        with reading(self.path), self.path.open("rb") as file:
            for raw in file:
                self._lines += 1
                self._torn = not raw.endswith(b"\n")
                # Git and editors on Windows change line ends, and may add a byte-order mark.
                line = raw.removeprefix(b"\xef\xbb\xbf").rstrip() + b"\n"
                if line == _checksummed(line[:-_CHECKSUM_BYTES]):
                    self._take(orjson.loads(line), line)
                elif line.strip():
                    self.damaged.append(self._lines)

    def _take(self, record: dict[str, Any], line: bytes) -> None:
        kind = record["type"]
        if kind in _RESULT_TYPES:
            result = read_result(_RESULT_TYPES[kind], record["result"])
            self._keep(record["key"], Stored(result, _stamp(line), self._lines, record["model"]))
        elif kind != "evalkit-store":
            if not (kind in ("vote", "votes") and self._has_later_vote(record)):
                self._entries[kind][record["name"]] = line, self._lines
        elif record["version"] > VERSION:
            raise InputError(f"{self.path} has format version {record['version']}. Upgrade evalkit to open it.")
        else:
            self._version = record["version"]

    def _has_later_vote(self, record: dict[str, Any]) -> bool:
        """In stores that were joined, the order of the lines does not say which vote, or withdrawal, came last."""
        held = self.get(record["type"], record["name"])
        return held is not None and held["time"] > record["value"]["time"]


def read_result(kind: type[Result], written: dict[str, Any]) -> Result:
    fields: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in written.items()}
    # Version 1 stored a server's counts unchecked, and its words about an overflow.
    if "usage" in fields:
        batched = fields["usage"].pop("batched")
        fields["usage"] = Usage(**{name: token_count(n) for name, n in fields["usage"].items()}, batched=batched)
    if kind is Failure:
        fields["message"] = fields["message"].partition(" (")[0]
    return kind(**fields)


def _stamp(line: bytes) -> str:
    return line.rpartition(b'"crc":"')[2][:8].decode()


def _line(record: dict[str, Any]) -> bytes:
    return _checksummed(orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)[:-1])


def _checksummed(open_object: bytes) -> bytes:
    return b'%b,"crc":"%08x"}\n' % (open_object, zlib.crc32(open_object))
