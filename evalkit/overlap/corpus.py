"""A training corpus as a stream of blocks, which workers turn into documents."""

import codecs
import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from evalkit.disk import reading
from evalkit.errors import InputError, require, some
from evalkit.readers.rows import parse_json

BLOCK_BYTES = 2 << 20
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_KINDS = (".txt", ".jsonl", ".ndjson", ".json", ".parquet")


@dataclass(frozen=True)
class Block:
    path: Path
    # The number of its first line or row.
    first: int
    # Whole lines, which are parsed by whoever scans them, or else rows.
    content: bytes | list[Any]

    def documents(self, fields: Sequence[str]) -> Iterator[tuple[int, str]]:
        """A document is a line or a row: all of its text, or else that of the given fields."""
        for number, row in self._rows():
            if fields and isinstance(row, dict):
                if lacking := [name for name in fields if name not in row]:
                    raise InputError(f"{self.path}, row {number} has no '{lacking[0]}'. It has: {', '.join(row)}.")
                row = [row[name] for name in fields]
            yield number, _all_text(row)

    def _rows(self) -> Iterator[tuple[int, Any]]:
        if isinstance(self.content, list):
            yield from enumerate(self.content, self.first)
            return
        plain = _kind(self.path) == ".txt"
        if b"\0" in self.content:
            raise InputError(f"{self.path} holds a NUL byte. Save it as UTF-8 text.")
        with reading(self.path):
            for number, line in enumerate(self.content.splitlines(), self.first):
                line = line.removeprefix(codecs.BOM_UTF8).strip()
                if line:
                    yield number, line.decode() if plain else self._parse(line, number)

    def _parse(self, line: bytes, number: int) -> Any:
        try:
            return orjson.loads(line)
        except orjson.JSONDecodeError:
            # Corpora hold NaN and lone surrogates, which only the slower parser takes. It also gives the better error.
            return parse_json(line.decode(), self.path, number)


def _all_text(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(map(_all_text, value.values()))
    if isinstance(value, list):
        return "\n".join(map(_all_text, value))
    return value if isinstance(value, str) else ""


def _kind(path: Path) -> str:
    if path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return path.suffix.lower()


def corpus_files(written: Sequence[str]) -> list[Path]:
    """Files, folders and patterns. A file that was left out would make the corpus look cleaner than it is."""
    files: list[Path] = []
    for entry in written:
        found = [entry] if Path(entry).exists() else sorted(glob.glob(entry, recursive=True))  # noqa: PTH207
        inside = []
        for path in map(Path, found):
            if path.is_dir():
                inside += _visible(path)
            else:
                inside.append(path)
        if not inside:
            raise InputError(f"{entry} is not a corpus file, and holds none.")
        files += inside
    if unknown := [file for file in files if _kind(file) not in _KINDS]:
        raise InputError(
            f"{some(unknown)}: a corpus file's name ends in one of {', '.join(_KINDS)}. Convert it or leave it out."
        )
    # A file that was named twice is read once.
    return list({file.resolve(): file for file in files}.values())


def _visible(folder: Path) -> list[Path]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".md")
    return [path for path in files if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


def read_blocks(path: Path) -> Iterator[Block]:
    return _parquet_blocks(path) if _kind(path) == ".parquet" else _line_blocks(path)


def _line_blocks(path: Path) -> Iterator[Block]:
    from xopen import xopen

    first = 1
    with reading(path), xopen(path, "rb", threads=0) as file:
        while content := file.read(BLOCK_BYTES) + file.readline():
            # A .json file is one list of rows, or, as `datasets` saves it, a row on each line.
            if first == 1 and _kind(path) == ".json" and content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
                yield Block(path, 1, parse_json((content + file.read()).decode("utf-8-sig"), path))
                return
            yield Block(path, first, content)
            first += content.count(b"\n")


def _parquet_blocks(path: Path) -> Iterator[Block]:
    require("parquet", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    first = 1
    try:
        with reading(path), pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=BLOCK_BYTES) as file:
            for batch in file.iter_batches(batch_size=512):
                yield Block(path, first, batch.to_pylist())
                first += len(batch)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a Parquet file that can be read: {error}") from None
