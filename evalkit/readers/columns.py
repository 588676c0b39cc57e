"""A row under our field names, whatever its file calls the columns."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from evalkit.errors import InputError
from evalkit.text import encodable

MAX_ROW_CHARACTERS = 64 << 20


@dataclass(frozen=True, eq=False)
class Columns:
    """What one kind of file holds."""

    # Our name for each field, with the other names that it goes by.
    names: Mapping[str, Sequence[str]]
    # A table's header must hold one of these fields. A line of plain text fills the first.
    main: Sequence[str]
    # Other tools' names for fields. They rank last, and a column that only resembles one is no misspelling.
    borrowed: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @cached_property
    def aliases(self) -> dict[str, tuple[str, int]]:
        """Each spelling's field, and its rank where a row has two spellings of one field."""
        aliases = {}
        for name in {**self.names, **self.borrowed}:
            ours = [name, *self.names[name]] if name in self.names else []
            for rank, alias in enumerate([*ours, *self.borrowed.get(name, [])]):
                aliases[alias] = (name, rank)
        return aliases

    def is_header(self, cells: Sequence[Any]) -> bool:
        for cell in cells:
            spelling = tidy_key(str(cell))
            if spelling in self.aliases:
                name, _ = self.aliases[spelling]
                if name in self.main:
                    return True
        return False


@dataclass(frozen=True)
class Row:
    where: str
    fields: dict[str, Any]
    # The column that each field came from, and the row as it was written.
    sources: dict[str, str] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)

    def source(self, name: str) -> str:
        return tidy_key(self.sources.get(name, ""))

    def taking(self, column: str, **fields: Any) -> Row:
        """With these fields, which were found in that column."""
        return Row(self.where, self.fields | fields, self.sources | dict.fromkeys(fields, column), self.record)

    def without(self, *names: str) -> Row:
        if self.fields.keys().isdisjoint(names):
            return self
        fields = {name: value for name, value in self.fields.items() if name not in names}
        return replace(self, fields=fields, sources={name: key for name, key in self.sources.items() if name in fields})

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


def to_row(where: str, record: Any, columns: Columns) -> Row:
    if isinstance(record, str):
        return Row(where, {columns.main[0]: record})
    if not isinstance(record, dict):
        raise InputError(f"{where}: expected an object with '{columns.main[0]}'.")
    try:
        names = _field_names(tuple(record), columns)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    return Row(where, {name: record[key] for name, key in names.items()}, names, record)


@lru_cache(maxsize=1024)
def tidy_key(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip().lower())


@lru_cache(maxsize=256)
def _field_names(keys: tuple[str, ...], columns: Columns) -> dict[str, str]:
    """Our fields' keys in a row. Other keys are the user's own, unless they look like a misspelling."""
    tidied = {tidy_key(key): key for key in keys}
    if len(tidied) < len(keys):
        raise ValueError(f"the key '{repeated(map(tidy_key, keys))}' appears twice.")
    known = sorted((columns.aliases[tidy], key) for tidy, key in tidied.items() if tidy in columns.aliases)
    # In reverse, so that of two spellings of a field the better ranked is written last, and stays.
    names = {name: key for (name, _), key in reversed(known)}
    absent = [alias for name, others in columns.names.items() if name not in names for alias in (name, *others)]
    for tidy, key in tidied.items():
        if tidy in columns.aliases:
            continue
        for close in difflib.get_close_matches(tidy, absent, cutoff=0.74):
            # A longer name, such as `context_id`, is another column.
            if abs(len(close) - len(tidy)) <= 1:
                raise ValueError(f"unknown key '{key}'. Did you mean '{close}'?")
    return names


def repeated(names: Iterable[str]) -> str | None:
    seen = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None
