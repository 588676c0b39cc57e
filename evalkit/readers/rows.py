"""The one reader for prompts, replies, votes and texts: JSONL, JSON, YAML, plain lines or a table."""

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalkit.disk import MAX_DEPTH, open_text, read_text
from evalkit.errors import InputError, some
from evalkit.readers.columns import MAX_ROW_CHARACTERS, Columns, Records, Row, repeated, tidy_key, to_row
from evalkit.readers.tables import delimited, parquet, spreadsheet
from evalkit.readers.yaml_file import read_yaml

log = logging.getLogger(__name__)

_TABBED_NAMES = re.compile(r'[\w "-]{0,40}(\t[\w "-]{0,40})+')
_OBJECT_ON_EACH_LINE = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")


def read_rows(path: Path, columns: Columns, adapt: Callable[[Row], Row] = lambda row: row) -> Iterator[Row]:
    """Rows under our field names, after `adapt` has seen to other tools' layouts. Most formats stream."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        with open_text(path):
            raise InputError(f"{path}: unknown kind of file. End its name in one of {', '.join(_READERS)}.")
    found = False
    for place, record in reader(path, columns):
        row = adapt(to_row(f"{path}, {place}", record, columns))
        if not found:
            _say_columns(path, row)
        found = True
        yield row
    if not found:
        raise InputError(f"{path} has no rows.")


def _say_columns(path: Path, row: Row) -> None:
    """A file that has only our own names needs no comment."""
    if all(row.source(tidy_key(column)) == tidy_key(column) for column in row.record):
        return
    used = [column if tidy_key(column) == name else f"{column} as {name}" for name, column in row.sources.items()]
    ignored = [column for column in row.record if column not in row.sources.values()]
    ignoring = f"; ignoring {some(ignored, 20)}" if ignored else ""
    log.info(f"{path.name}: using {', '.join(sorted(used)) or 'no column'}{ignoring}.")


@contextmanager
def columns_said_once() -> Iterator[None]:
    """For a command that reads a file more than once."""
    said: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        said[record.getMessage()] += 1
        return said[record.getMessage()] == 1

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key '{repeated(key for key, _ in pairs)}' appears twice")
    return record


_JSON = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=lambda _: None)


def parse_json(source: str, path: Path | str, first_line: int = 1) -> Any:
    try:
        return _JSON.decode(source)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}, column {error.colno}).") from None
    except RecursionError:
        raise InputError(f"{path}, line {first_line}: nested more than {MAX_DEPTH} levels deep.") from None
    except ValueError as error:
        raise InputError(f"{path}, line {first_line}: {error}.") from None


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1):
            if len(line) == MAX_ROW_CHARACTERS:
                raise InputError(f"{path}, line {number} is longer than {MAX_ROW_CHARACTERS:,} characters.")
            if stripped := line.strip():
                yield number, stripped


def _lines(path: Path, columns: Columns) -> Records:
    for number, line in _numbered_lines(path):
        if "\0" in line:
            raise InputError(f"{path}, line {number} holds a NUL byte. Save the file as UTF-8 text.")
        # Excel saves a table as .txt, with tabs between any columns.
        if number == 1 and _TABBED_NAMES.fullmatch(line) and columns.is_header(line.split("\t")):
            yield from delimited(path, columns)
            return
        if number > 1 or line.lower() != columns.main[0]:
            yield f"line {number}", line


def _jsonl(path: Path, columns: Columns) -> Records:
    return ((f"line {number}", parse_json(line, path, number)) for number, line in _numbered_lines(path))


def _listed(path: Path, data: Any, columns: Columns) -> tuple[tuple[str, ...], list[Any]]:
    """A document's rows and their place: the document itself, its one list, or its one row."""
    if isinstance(data, list):
        return (), data
    if isinstance(data, dict):
        lists = [key for key, value in data.items() if isinstance(value, list)]
        if columns.is_header(list(data)):
            return (), [data]
        if len(lists) == 1:
            return (lists[0],), data[lists[0]]
    raise InputError(f"{path} must hold a list of rows, each with '{columns.main[0]}'.")


def _json(path: Path, columns: Columns) -> Records:
    source = read_text(path)
    # As `datasets` saves a .json file.
    if _OBJECT_ON_EACH_LINE.match(source):
        return _jsonl(path, columns)
    _, rows = _listed(path, parse_json(source, path), columns)
    return ((f"item {number}", row) for number, row in enumerate(rows, 1))


def _yaml(path: Path, columns: Columns) -> Records:
    document = read_yaml(path)
    place, rows = _listed(path, document.data, columns)
    return ((f"line {document.lines.get((*place, index), 1)}", row) for index, row in enumerate(rows))


_READERS: dict[str, Callable[[Path, Columns], Records]] = {
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".json": _json,
    ".csv": delimited,
    ".tsv": delimited,
    ".xlsx": spreadsheet,
    ".parquet": parquet,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".txt": _lines,
}
