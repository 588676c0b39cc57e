"""Rows from tables: delimited text, spreadsheets and Parquet."""

import csv
import math
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from evalkit.disk import check_size, open_text, reading
from evalkit.errors import InputError, require
from evalkit.readers.columns import MAX_ROW_CHARACTERS, Columns, Records, repeated, tidy_key
from evalkit.readers.sheet_size import check_extent

HEADER_SEARCH_ROWS = 50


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
            twice = repeated(tidy_key(str(name)) for name in header if _filled(name))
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


def delimited(path: Path, columns: Columns) -> Records:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    with open_text(path) as file:
        top = list(islice(file, HEADER_SEARCH_ROWS))
        file.seek(0)

        def header_width(delimiter: str) -> int:
            split = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in top)
            headers = (cells for cells in split if columns.is_header(cells))
            # The first may be only a title.
            return max(map(len, islice(headers, 2)), default=0)

        likeliest_first = ",;\t|" if path.suffix.lower() == ".csv" else "\t,;|"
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


def spreadsheet(path: Path, columns: Columns) -> Records:
    from python_calamine import CalamineError, CalamineWorkbook

    check_size(path)
    with reading(path):
        check_extent(path)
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


def parquet(path: Path, columns: Columns) -> Records:
    require("parquet", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        with reading(path), pyarrow.parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(batch_size=512) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield f"row {number}", {name: None if _is_nan(cell) else cell for name, cell in row.items()}
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a Parquet file that can be read: {error}") from None


def _is_nan(cell: Any) -> bool:
    return isinstance(cell, float) and math.isnan(cell)
