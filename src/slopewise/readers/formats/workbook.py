"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import InputError, listing, option, suggestion
from slopewise.readers.formats.archives import ZIP, check_zip, read_whole
from slopewise.readers.formats.base import File, Reader
from slopewise.readers.formats.isolation import ReaderFailed, call_isolated
from slopewise.readers.formats.layout import HEAD_ROWS, Row, find_layout
from slopewise.readers.formats.native import Sheet, read_sheet
from slopewise.readers.table import Wanted

#: A stray cell far to the right of a table makes many empty columns, and each costs time.
MAX_EMPTY_COLUMNS, MAX_EMPTY_CELLS = 500, 2_000_000


class Workbook(Reader):
    def __init__(self, file: File) -> None:
        options, sheet = file.options, _read(file)
        name, others = sheet["name"], sheet["others"]
        title = f'{file.title}, sheet "{name}"'
        _refuse_stray_cells(sheet["cells"][0], title)
        self.text, self.numbers, *self.times = map(pl.DataFrame, sheet["cells"])
        for times in self.times:
            clocks = [time.dt.total_seconds() for time in times]
            clocks = [
                (s // 3600).cast(str) + (s % 3600 * 10**9).cast(pl.Time).dt.to_string(":%M:%S")
                for s in clocks
            ]
            self.text = pl.DataFrame(list(map(pl.Series.fill_null, self.text, clocks)))
        first = enumerate(self.text.head(HEAD_ROWS + (options.skip or 0)).rows(), 1)
        rows = [Row(n, n, [(cell or "").strip() for cell in cells]) for n, cells in first]
        self.table, self.layout = find_layout(rows, title, options, file.known, None)
        self.figures = self.layout.figures
        if others:
            self.table.notes.append(
                f'Read sheet "{name}", not {listing(others)}. Choose with '
                f"{option('sheet', 'NAME')}."
            )

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Array]]:
        blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        rows = np.flatnonzero(~self.text.select(blank).to_series().to_numpy())
        rows = rows if wanted.labelled else np.arange(rows[-1] + 1)
        rows, names = rows[rows >= self.layout.above], enumerate(self.table.names)
        yield (
            pl.DataFrame({n: self._column(j, rows, n in wanted.verbatim) for j, n in names}),
            rows + 1,
        )

    def _column(self, place: int, rows: Array, as_text: bool) -> pl.Series:
        text, numbers = self.text.to_series(place)[rows], self.numbers.to_series(place)[rows]
        if text.str.contains(r"^-?\d+\.\d\d0$").any():  # no real number ends so; it may be 3,750
            return text
        rounded = text.cast(float, strict=False)
        if rounded.null_count() == text.null_count() and not as_text:
            return numbers
        text = numbers.cast(str).zip_with((rounded != numbers).fill_null(False), text)
        if not as_text:  # real numbers, beside text that spells others with the user's mark
            marked = text.str.replace(".", self.table.format.decimal or ".", literal=True)
            text = marked.zip_with(rounded.is_not_null(), text)
        return _durations(text)


def _read(file: File) -> Sheet:
    content, wanted = read_whole(file.path, file.title), file.options.sheet
    if content.startswith(ZIP):
        check_zip(content, file.title)
    # Cells as text show the layout and stray words, but round numbers, and in ODS lack times.
    types = ["string", "float"]
    if b"opendocument" in content[:99]:
        types.append("duration")
    try:
        sheet = call_isolated(
            read_sheet, content, wanted, types, libraries=["fastexcel", "pyarrow"]
        )
    except ReaderFailed as error:
        raise InputError(f"{file.title} cannot be read as a workbook ({error}).") from error
    if sheet["name"] is None:
        advice = suggestion(wanted, sheet["names"])
        raise InputError(f'{file.title} has no sheet "{wanted}". {advice}')
    return sheet


def _refuse_stray_cells(cells: Any, title: str) -> None:
    empty = sum(column.null_count == len(column) for column in cells.columns)
    if empty > MAX_EMPTY_COLUMNS or empty * cells.num_rows > MAX_EMPTY_CELLS:
        raise InputError(
            f"{title} spans {cells.num_rows:,} rows and {cells.num_columns:,} columns, of which "
            f"{empty:,} are empty. Delete the cells that lie far from the table."
        )


def _durations(text: pl.Series) -> pl.Series:
    """A time or a duration comes as a date in the first month of the workbook's calendar."""
    early = text.str.contains("^1899-12-3|^190[04]-01")
    if not early.any() or (text.str.contains(r"^\d{4}-") & ~early).any():
        return text.str.replace(r"^1899-12-3[01] ", "")  # among real dates, the others are too
    year, day, hour, rest = text.str.extract_groups(r"^(\d+)-..-(..) (..)(:.*)").struct.unnest()
    days = (day.cast(int) - (year == "1904").cast(int)) * (year != "1899").cast(int)
    return ((24 * days + hour.cast(int)).cast(str) + rest).zip_with(rest.is_not_null(), text)
