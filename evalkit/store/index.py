"""Where each line of a store is, in 20 bytes a line. It is checked against the store before each use."""

import re
import sys
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import orjson

from evalkit.disk import reading, write_file
from evalkit.errors import InputError, Stopped
from evalkit.store.lines import HEADER, RESULT_TYPES, Record, as_written, intact, tags_of
from evalkit.store.watch import settled_signature

# Raise it when the layout, the facts or a line's tags change.
_FORMAT = 1
# A smaller store is scanned in a few milliseconds.
SMALLEST_SAVED = 1 << 20
# How we begin a result's line, which spares parsing it. A line that begins otherwise is parsed.
_RESULT_START = re.compile(rb'\{"type":"(?:%b)","key":"(\w+)","model":"(\w+)",' % "|".join(RESULT_TYPES).encode())


@dataclass
class Facts:
    # The signature that the store had when it was last known to begin with the indexed bytes, and their CRC-32.
    signature: str | None = None
    checksum: int = 0
    # That of the last header.
    version: int = 0
    damaged: list[int] = field(default_factory=list)
    # These two are sets that keep their order.
    models: dict[str, None] = field(default_factory=dict)
    runs: dict[str, None] = field(default_factory=dict)
    # The model of each batch that still has calls.
    open_batches: dict[str, str] = field(default_factory=dict)

    def note(self, record: Record) -> None:
        kind = record["type"]
        if kind in RESULT_TYPES:
            self.models[record["model"]] = None
        elif kind == HEADER:
            self.version = record["version"]
        elif kind == "run":
            self.runs[record["name"]] = None
        elif kind == "batch" and record["value"]["keys"]:
            self.open_batches[record["name"]] = record["value"]["model"]
        elif kind == "batch":
            self.open_batches.pop(record["name"], None)


def _hashed(tag: str) -> int:
    return zlib.crc32(tag.encode(errors="surrogatepass"))


class Index:
    def __init__(self, path: Path, known_version: int) -> None:
        """Of an empty store, until it is updated."""
        self.path, self._known_version = path, known_version
        self._saved = path.parent / ".scratch" / f"{path.stem}.index"
        self._clear()

    def _clear(self) -> None:
        self.facts = Facts()
        # Whether the last line has no end.
        self.torn = False
        # Line n is the bytes from ends[n - 1] to ends[n].
        self.ends = array("Q", [0])
        # The CRC-32 of each line's bytes, to know it again.
        self._checks = array("I", [0])
        # Sorted. Each is a tag's hash in its upper half, and a line's number in its lower.
        self._slots = array("Q")

    def lines_with(self, tag: str) -> list[int]:
        """Their numbers, in order. Rarely one has only another tag with the same hash."""
        slots, lowest = self._slots, _hashed(tag) << 32
        at, found = bisect_left(slots, lowest), []
        while at < len(slots) and (number := slots[at] - lowest) < 1 << 32:
            found.append(number)
            at += 1
        return found

    def read(self, tags: Iterable[str]) -> dict[int, bytes] | None:
        """The lines with these tags, by number and in order. None if any is no longer what it was."""
        numbers = sorted({number for tag in tags for number in self.lines_with(tag)})
        if not numbers:
            return {}
        ends, lines = self.ends, {}
        # A buffer only slows the reading of one line.
        with reading(self.path), self.path.open("rb", buffering=-1 if len(numbers) > 1 else 0) as file:
            for number in numbers:
                file.seek(start := ends[number - 1])
                raw = file.read(ends[number] - start)
                if zlib.crc32(raw) != self._checks[number]:
                    return None
                lines[number] = as_written(raw)
        return lines

    @property
    def is_worth_saving(self) -> bool:
        return self.ends[-1] >= SMALLEST_SAVED

    def load(self) -> None:
        """The saved index, unless it is missing or damaged, or is another release's."""
        with suppress(OSError, ValueError, TypeError, EOFError, OverflowError), self._saved.open("rb") as file:
            checksum, head = int(file.readline(20)), file.readline()
            written_by, lines, slots, facts = orjson.loads(head)
            if written_by != self._written_by() or file.tell() + 12 * lines + 8 * slots != self._saved.stat().st_size:
                return
            arrays = array("Q", [0]) * lines, array("I", [0]) * lines, array("Q", [0]) * slots
            for part in arrays:
                file.readinto(part)
            if checksum == _checksum([head, *(memoryview(part) for part in arrays)]):
                self.facts, (self.ends, self._checks, self._slots) = Facts(**facts), arrays

    def _save(self) -> None:
        head = orjson.dumps([self._written_by(), len(self.ends), len(self._slots), self.facts]) + b"\n"
        parts = [self.ends, self._checks, self._slots]
        checksum = _checksum([head, *(memoryview(part) for part in parts)])
        # In a folder that is read-only or full, the next command scans the store again.
        with suppress(Stopped):
            write_file(self._saved, chain([b"%d\n" % checksum, head], map(bytes, parts)))

    def _written_by(self) -> list[object]:
        return [_FORMAT, self._known_version, sys.byteorder]

    def update(self, *, save: bool, only_appended: str | None = None) -> None:
        """Take in the lines that were appended, or all of them if the store has changed in any other way.

        `only_appended` is a signature with which the store is known to begin with the indexed bytes.
        """
        with reading(self.path), self.path.open("rb") as file:
            # Before any reading, so that a change during it shows next time.
            signature = settled_signature(file)
            before = self.facts.signature, self.facts.checksum, self.ends[-1]
            unchanged = signature is not None and signature in (self.facts.signature, only_appended)
            if self.torn or not (unchanged or self._begins(file)):
                self._clear()
            file.seek(self.ends[-1])
            unfinished = self._scan(file)
        self.facts.signature = signature
        if save and self.is_worth_saving and before != (signature, self.facts.checksum, self.ends[-1]):
            self._save()
        # After saving, because the rest of this line may still come.
        if unfinished:
            self._scan([unfinished], whole_lines=False)
            self.torn = True

    def _begins(self, file: BinaryIO) -> bool:
        size, step = self.ends[-1], 1 << 18
        return self.facts.checksum == _checksum(file.read(min(step, size - at)) for at in range(0, size, step))

    def _scan(self, raws: Iterable[bytes], whole_lines: bool = True) -> bytes:
        """Gives back a last line that has no end."""
        facts, ends, slots, unfinished = self.facts, self.ends, array("Q"), b""
        for raw in raws:
            if whole_lines and not raw.endswith(b"\n"):
                unfinished = raw
                break
            number = len(ends)
            ends.append(ends[-1] + len(raw))
            self._checks.append(zlib.crc32(raw))
            facts.checksum = zlib.crc32(raw, facts.checksum)
            if not (line := intact(raw)):
                if as_written(raw).strip():
                    facts.damaged.append(number)
            elif result := _RESULT_START.match(line):
                slots.append(zlib.crc32(result[1]) << 32 | number)
                facts.models[result[2].decode()] = None
            else:
                facts.note(record := orjson.loads(line))
                if facts.version > self._known_version:
                    raise InputError(f"{self.path} has format version {facts.version}. Upgrade evalkit to open it.")
                slots.extend(_hashed(tag) << 32 | number for tag in tags_of(record))
        if slots:
            import numpy as np

            self._slots.extend(slots)
            # In place. This kind of sort is quick on what is mostly sorted.
            np.frombuffer(self._slots, np.uint64).sort(kind="stable")
        return unfinished


def _checksum(parts: Iterable[bytes | memoryview]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
