"""The append-only file that is the cache, the checkpoint and the provenance. docs/formats.md describes it."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from evalkit.calls import Result
from evalkit.disk import reading
from evalkit.errors import InputError, Stopped, some
from evalkit.store.index import Index
from evalkit.store.lines import (
    HEADER,
    RESULT_TYPES,
    VOTE_TYPES,
    Record,
    entry_tag,
    intact,
    line_for,
    pair_tag,
    read_result,
    stamp_of,
    tags_of,
)
from evalkit.store.watch import Watch

__all__ = ["Store", "Stored", "read_result"]

VERSION = 2
# So that a large study's lines are not all in memory beside its results.
_KEYS_AT_ONCE = 2000
_TYPE_NAMES = {kind: name for name, kind in RESULT_TYPES.items()}

log = logging.getLogger(__name__)


class Stored(NamedTuple):
    result: Result
    # The line's checksum. Stores that were joined can hold several results under one key, and this tells them apart.
    stamp: str
    line: int
    model: str


class _Entry(NamedTuple):
    line: bytes
    number: int
    # That of the first line with its name, which gives entries their order.
    first_number: int


class Store:
    """Results by key, and other entries (models, runs, batches, votes) by type and name. The latest line wins.

    A line is parsed when it is first asked for, and is then kept. So what a run has used outlives the file.
    """

    def __init__(self, path: Path, file: BinaryIO | None = None, *, warn: bool = True, index: bool = True) -> None:
        """Without `index`, no file beside the store is read or written."""
        self.path = path
        self._file, self._warn, self._saves_index = file, warn, index
        # The ids of the models that have results here.
        self.models: set[str] = set()
        # The numbers of the lines that fail their checksum.
        self.damaged: list[int] = []
        self._versions: dict[str, list[Stored]] = {}
        self._entries: dict[tuple[str, str], _Entry | None] = {}
        # By tag, the names of the entries that have had it: those that were in the file, and those that we put.
        self._found: dict[str, set[str]] = {}
        self._put: dict[str, set[str]] = defaultdict(set)
        self._index = found = Index(path.absolute(), VERSION)
        if path.exists():
            if index:
                found.load()
            self._take(found)
        self._lines, self._torn, self._version = len(found.ends) - 1, found.torn, found.facts.version
        self._watch = Watch(file, found.facts.signature if index and found.is_worth_saving else None) if file else None

    def _take(self, index: Index) -> None:
        index.update(save=self._saves_index)
        self._index, known, self.damaged = index, self.damaged, index.facts.damaged
        self.models.update(index.facts.models)
        if self._warn and self.damaged and self.damaged != known:
            lines = some(self.damaged)
            log.warning(f"{self.path}: line {lines} is damaged and was skipped. A run makes its call again.")

    @classmethod
    @contextmanager
    def writable(cls, path: Path) -> Iterator[Store]:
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
            yield (store := cls(path, file))
            store._index_appended()

    def _index_appended(self) -> None:
        """Spares the next command a checksum of the whole file."""
        if self._watch and not self._index.torn and (signature := self._watch.settle()):
            with suppress(InputError):
                self._index.update(save=True, only_appended=signature)

    def add(self, key: str, model: str, result: Result) -> None:
        versions = self.versions(key)
        line = self._append({"type": _TYPE_NAMES[type(result)], "key": key, "model": model, "result": result})
        versions.append(Stored(result, stamp_of(line), self._lines, model))
        self.models.add(model)

    @property
    def results(self) -> Mapping[str, Result]:
        """The latest under each key. Going through them all reads the whole store."""
        return _Latest(self)

    def versions(self, key: str) -> list[Stored]:
        """Every result under a key, the oldest first."""
        if key not in self._versions:
            if not self._index.lines_with(key):
                return self._versions.setdefault(key, [])
            self._read_results([key])
        return self._versions[key]

    def stamped(self, stamps: Mapping[str, str]) -> dict[str, Stored]:
        """The very results that a run used, as far as they are still here."""
        unread = [key for key in stamps if key not in self._versions]
        for keys in batched(unread, _KEYS_AT_ONCE, strict=False):
            self._read_results(keys)
        return {key: found for key, stamp in stamps.items() for found in self._versions[key] if found.stamp == stamp}

    def _read_results(self, keys: Iterable[str]) -> None:
        found: dict[str, list[Stored]] = {key: [] for key in keys}
        for number, line in self._lines_with(found).items():
            record = orjson.loads(line)
            if (versions := found.get(record.get("key", ""))) is not None and record["type"] in RESULT_TYPES:
                result = read_result(RESULT_TYPES[record["type"]], record["result"])
                versions.append(Stored(result, stamp_of(line), number, record["model"]))
        self._versions |= found

    def put(self, kind: str, name: str, value: Any) -> None:
        """Record an entry, unless it stands there already."""
        record, held = {"type": kind, "name": name, "value": value}, self._entry(kind, name)
        if held is None or held.line != line_for(record):
            line = self._append(record)
            self._entries[kind, name] = _Entry(line, self._lines, held.first_number if held else self._lines)
            for tag in tags_of(record):
                self._put[tag].add(name)

    def get(self, kind: str, name: str) -> Any:
        return orjson.loads(entry.line)["value"] if (entry := self._entry(kind, name)) else None

    def line_of(self, kind: str, name: str) -> int:
        if (entry := self._entry(kind, name)) is None:
            raise KeyError(name)
        return entry.number

    def names(self, kind: str) -> list[str]:
        if kind == "run":
            return list(dict.fromkeys([*self._index.facts.runs, *self._in_order(kind, self._put[kind])]))
        return self._tagged(kind, [kind])

    def entries(self, kind: str) -> dict[str, Any]:
        return {name: self.get(kind, name) for name in self.names(kind)}

    def has_votes(self) -> bool:
        return any(self._put[kind] or self._index.lines_with(kind) for kind in VOTE_TYPES)

    def votes_on(self, kind: str, pairs: Iterable[str]) -> list[Any]:
        """The entries that have, or once had, a vote on any of these pairs."""
        return [self.get(kind, name) for name in self._tagged(kind, [pair_tag(kind, pair) for pair in pairs])]

    def open_batches(self, model: str) -> dict[str, list[str]]:
        """The keys of each batch that the model has still to answer."""
        names = {name for name, owner in self._index.facts.open_batches.items() if owner == model}
        batches = {name: self.get("batch", name) for name in self._in_order("batch", names | self._put["batch"])}
        return {name: batch["keys"] for name, batch in batches.items() if batch["model"] == model and batch["keys"]}

    def _tagged(self, kind: str, tags: Collection[str]) -> list[str]:
        found: dict[str, set[str]] = {tag: set() for tag in tags if tag not in self._found}
        for record in map(orjson.loads, self._lines_with(found).values()):
            for tag in found.keys() & tags_of(record) if record["type"] == kind else ():
                found[tag].add(record["name"])
        self._found |= found
        return self._in_order(kind, {name for tag in tags for name in (*self._found[tag], *self._put.get(tag, ()))})

    def _in_order(self, kind: str, names: Iterable[str]) -> list[str]:
        places = {name: entry.first_number for name in names if (entry := self._entry(kind, name))}
        return sorted(places, key=places.__getitem__)

    def _entry(self, kind: str, name: str) -> _Entry | None:
        if (kind, name) not in self._entries:
            self._entries[kind, name] = self._read_entry(kind, name)
        return self._entries[kind, name]

    def _read_entry(self, kind: str, name: str) -> _Entry | None:
        lines = self._lines_with([tag := entry_tag(kind, name)])
        records = ((number, orjson.loads(lines[number])) for number in reversed(lines))
        newest_first = ((number, record["value"]) for number, record in records if tag in tags_of(record))
        if kind in VOTE_TYPES:
            # In stores that were joined, the order of the lines does not say which vote, or withdrawal, came last.
            latest = max(newest_first, key=lambda found: found[1]["time"], default=None)
        else:
            latest = next(newest_first, None)
        return _Entry(lines[latest[0]], latest[0], min(lines)) if latest else None

    def _lines_with(self, tags: Collection[str]) -> dict[int, bytes]:
        """By number, the lines that have these tags, and perhaps a few others."""
        if (lines := self._index.read(tags)) is None:
            # The file was edited or replaced after we opened it.
            self._take(Index(self._index.path, VERSION))
            lines = self._index.read(tags)
        if lines is None:
            raise InputError(f"{self.path} keeps changing while it is read. Try again when nothing else writes to it.")
        return lines

    def _append(self, record: Record) -> bytes:
        assert self._file and self._watch, "the store was opened for reading"
        line = line_for(record)
        header = b"" if self._version == VERSION else line_for({"type": HEADER, "version": VERSION})
        rest = (b"\n" if self._torn else b"") + header + line
        self._torn = True
        self._watch.before_write()
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise Stopped(f"Cannot write {self.path}: {error.strerror}. Finished calls are kept.") from None
        self._watch.after_write()
        self._torn, self._version = False, VERSION
        self._lines += 2 if header else 1
        return line


class _Latest(Mapping[str, Result]):
    def __init__(self, store: Store) -> None:
        self._store = store

    def __getitem__(self, key: str) -> Result:
        if versions := self._store.versions(key):
            return versions[-1].result
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        with reading(self._store.path), self._store.path.open("rb") as file:
            records = (orjson.loads(line) for raw in file if (line := intact(raw)))
            keys = dict.fromkeys(record["key"] for record in records if record["type"] in RESULT_TYPES)
        return (key for key in keys if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
