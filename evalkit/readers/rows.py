"""The one reader for prompts, replies, votes and texts: JSONL, JSON, CSV, TSV, xlsx, YAML or plain lines."""

import csv
import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from evalkit.disk import MAX_DEPTH, check_size, open_text, read_text, reading
from evalkit.errors import InputError
from evalkit.readers.yaml_file import read_yaml
from evalkit.text import encodable

MAX_ROW_CHARACTERS = 64 << 20
HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True, eq=False)
class Columns:
    """What one kind of file holds."""

    # Our name for each field, with the other names that it goes by.
    names: Mapping[str, Sequence[str]]
    # A table's header must hold one of these fields. A line of plain text fills the first.
    main: Sequence[str]
    # If a row has two other names for the first main field: True makes that an error, False takes the earlier name.
    strict: bool = False

    @cached_property
    def aliases(self) -> dict[str, tuple[str, int]]:
        """Each spelling's field, and its rank where a row has two spellings of one field."""
        aliases = {}
        for name, other_names in self.names.items():
            for rank, alias in enumerate([name, *other_names]):
                aliases[alias] = (name, rank)
        return aliases

    def is_header(self, cells: Sequence[Any]) -> bool:
        for cell in cells:
            spelling = _tidy(str(cell))
            if spelling in self.aliases:
                name, _ = self.aliases[spelling]
                if name in self.main:
                    return True
        return False


@dataclass(frozen=True)
class Row:
    where: str
    fields: dict[str, Any]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.where}: {message}")

    def text(self, name: str) -> str | None:
        """A field as text, exactly as it stands."""
        value = self.fields.get(name)
        if isinstance(value, dict | list):
            raise self.error(f"'{name}' must be text.")
        return None if value is None else as_text(value)

    def label(self, name: str) -> str | None:
        """A field where blanks around it mean nothing."""
        return (self.text(name) or "").strip() or None

    def id(self, name: str = "id") -> str | None:
        """pandas writes the id 7 into a CSV as 7.0."""
        written = self.label(name)
        return written.removesuffix(".0") if written and re.fullmatch(r"\d+\.0", written) else written

    def number(self, name: str) -> float | None:
        written = self.label(name)
        if written is None:
            return None
        if not re.fullmatch(r"\d+(\.\d*)?([eE][-+]?\d+)?", written):
            raise self.error(f"'{name}' must be a plain number such as 2 or 0.5, not '{written}'.")
        return float(written)

    def count(self, name: str) -> int | None:
        written = self.id(name)
        if written is None:
            return None
        if not re.fullmatch(r"\d{1,18}", written):
            raise self.error(f"'{name}' must be a whole number with no separator, such as 1200, not '{written}'.")
        return int(written)


def as_text(value: Any) -> str:
    # Spreadsheets and pandas hold the id 7 as 7.0.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else encodable(str(value))


Records = Iterator[tuple[str, Any]]


def read_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Rows under our field names. JSONL, CSV, TSV and plain lines stream."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        with open_text(path):
            raise InputError(f"{path}: unknown kind of file. End its name in one of {', '.join(_READERS)}.")
    found = False
    for place, record in reader(path, columns):
        found = True
        yield to_row(f"{path}, {place}", record, columns)
    if not found:
        raise InputError(f"{path} has no rows.")


def to_row(where: str, record: Any, columns: Columns) -> Row:
    if isinstance(record, str):
        return Row(where, {columns.main[0]: record})
    if not isinstance(record, dict):
        raise InputError(f"{where}: expected an object with '{columns.main[0]}'.")
    try:
        names = _field_names(tuple(record), columns)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    return Row(where, {name: record[key] for name, key in names.items()})


def _tidy(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip().lower())


@lru_cache(maxsize=256)
def _field_names(keys: tuple[str, ...], columns: Columns) -> dict[str, str]:
    """Our fields' keys in a row. Other keys are the user's own, unless they look like a misspelling."""
    tidied = {_tidy(key): key for key in keys}
    if len(tidied) < len(keys):
        raise ValueError(f"the key '{_repeated(map(_tidy, keys))}' appears twice.")
    known = sorted((columns.aliases[tidy], key) for tidy, key in tidied.items() if tidy in columns.aliases)
    # In reverse, so that of two spellings of a field the better ranked is written last, and stays.
    names = {name: key for (name, _), key in reversed(known)}
    main = columns.main[0]
    rivals = [key for (name, _), key in known if name == main]
    if columns.strict and len(rivals) > 1 and main not in tidied:
        raise ValueError(f"'{rivals[0]}' and '{rivals[1]}' could each be the one to read. Name the right one '{main}'.")
    absent = [alias for alias, (name, _) in columns.aliases.items() if name not in names]
    for tidy, key in tidied.items():
        if tidy in columns.aliases:
            continue
        for close in difflib.get_close_matches(tidy, absent, cutoff=0.74):
            # A longer name, such as `context_id`, is another column.
            if abs(len(close) - len(tidy)) <= 1:
                raise ValueError(f"unknown key '{key}'. Did you mean '{close}'?")
    return names


def _repeated(names: Iterable[str]) -> str | None:
    seen = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key '{_repeated(key for key, _ in pairs)}' appears twice")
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
    _, rows = _listed(path, parse_json(read_text(path), path), columns)
    return ((f"item {number}", row) for number, row in enumerate(rows, 1))


def _yaml(path: Path, columns: Columns) -> Records:
    document = read_yaml(path)
    place, rows = _listed(path, document.data, columns)
    return ((f"line {document.lines.get((*place, index), 1)}", row) for index, row in enumerate(rows))


def _table(path: Path, rows: Iterable[Sequence[Any]], columns: Columns) -> Records:
    numbered = enumerate(rows, 1)
    header = next(cells for _, cells in numbered if columns.is_header(cells))
    started = False
    for number, cells in numbered:
        if not any(_filled(cell) for cell in cells):
            continue
        if not started:
            # What looked like a header of one cell was a title, such as "Prompt", if another header follows it.
            if sum(map(_filled, header)) == 1 and columns.is_header(cells):
                header = cells
                continue
            twice = _repeated(_tidy(str(name)) for name in header if _filled(name))
            if twice:
                raise InputError(f"{path}: the column '{twice}' appears twice.")
            started = True
        if any(map(_filled, cells[len(header) :])):
            raise InputError(
                f"{path}, row {number} has more cells than the header. Put text that holds the separator in quotes."
            )
        if list(cells) != list(header):
            yield f"row {number}", {str(name): cell for name, cell in zip(header, cells, strict=False) if _filled(name)}


def _filled(cell: Any) -> bool:
    return bool(str(cell).strip())


def _no_header(path: Path, columns: Columns) -> InputError:
    return InputError(
        f"{path}: none of the first {HEADER_SEARCH_ROWS} rows is a header. Name a column '{columns.main[0]}'."
    )


def _delimited(path: Path, columns: Columns) -> Records:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    with open_text(path) as file:
        top = list(islice(file, HEADER_SEARCH_ROWS))
        file.seek(0)

        def header_width(delimiter: str) -> int:
            split = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in top)
            headers = (cells for cells in split if columns.is_header(cells))
            # The first may be only a title.
            return max(map(len, islice(headers, 2)), default=0)

        likeliest_first = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
        delimiter = max(likeliest_first, key=header_width)
        if not header_width(delimiter):
            raise _no_header(path, columns)
        # Blanks after a separator are padding only if the header has them too; otherwise they belong to the text.
        padded = any(f"{delimiter} " in line for line in top if columns.is_header(line.split(delimiter)))
        reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=padded)
        try:
            yield from _table(path, reader, columns)
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: a quote is not closed properly ({error}). "
                'Put the whole cell in quotes, and write each quote inside it twice ("").'
            ) from None


def _cells(sheet: Any) -> list[list[Any]]:
    """A cell that is merged down several rows, such as their category, belongs to each of them."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    used = [any(map(_filled, cells)) for cells in rows]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for number in range(top + 1, min(bottom + 1, len(rows))):
            if used[number] and column < len(rows[number]):
                rows[number][column] = rows[top][column]
    return rows


def _spreadsheet(path: Path, columns: Columns) -> Records:
    from python_calamine import CalamineError, CalamineWorkbook

    check_size(path)
    with reading(path):
        try:
            book = CalamineWorkbook.from_path(path)
            sheets = {name: _cells(book.get_sheet_by_name(name, load_merged_cells=True)) for name in book.sheet_names}
        except CalamineError as error:
            raise InputError(f"{path} is not a spreadsheet that can be read: {error}.") from None
    ours = [name for name, rows in sheets.items() if any(map(columns.is_header, rows[:HEADER_SEARCH_ROWS]))]
    if not ours:
        raise _no_header(path, columns)
    if len(ours) > 1:
        raise InputError(f"{path}: the sheets {', '.join(ours)} each hold rows. Save the one you mean by itself.")
    return _table(path, sheets[ours[0]], columns)


_READERS: dict[str, Callable[[Path, Columns], Records]] = {
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".json": _json,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".xlsx": _spreadsheet,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".txt": _lines,
}
