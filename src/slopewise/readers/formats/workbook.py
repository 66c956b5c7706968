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
from slopewise.readers.formats.layout import find_layout
from slopewise.readers.formats.merged import find_merges, looks_merged, source_rows
from slopewise.readers.formats.native import Sheet, read_sheet
from slopewise.readers.formats.rows import HEAD_ROWS, Row
from slopewise.readers.table import Wanted

#: A stray cell far to the right of a table makes many empty columns, and each costs time.
MAX_EMPTY_COLUMNS = 500
MAX_EMPTY_CELLS = 2_000_000
#: An OpenDocument file names its type within this many bytes.
MEDIA_TYPE_BYTES = 99


class Workbook(Reader):
    """The sheet is held twice: with all its cells as `text`, and with all as `numbers`."""

    def __init__(self, file: File) -> None:
        content = read_whole(file.path, file.title)
        sheet = _read(content, file)
        name = str(sheet["name"])
        title = f'{file.title}, sheet "{name}"'
        _refuse_stray_cells(sheet["cells"][0], title)
        self.text, self.numbers, *durations = map(pl.DataFrame, sheet["cells"])
        if durations:
            self.text = _with_times(self.text, durations[0])

        rows = []
        head = self.text.head(HEAD_ROWS + (file.options.skip or 0))
        for number, cells in enumerate(head.rows(), 1):
            rows.append(Row(number, number, [(cell or "").strip() for cell in cells]))
        self.table, self.layout = find_layout(rows, title, file.options, file.known, separator=None)
        self.figures = self.layout.figures
        self.merges = find_merges(content, name)
        self.margin = sheet["margin"]
        if sheet["others"]:
            self.table.notes.append(
                f'Read sheet "{name}", not {listing(sheet["others"])}. Choose with '
                f"{option('sheet', 'NAME')}."
            )

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Array]]:
        is_blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        rows = np.flatnonzero(~self.text.select(is_blank).to_series().to_numpy())
        if not wanted.labelled:  # an empty row within the table gets a prediction too
            rows = np.arange(rows[-1] + 1)
        rows = rows[rows >= self.layout.above]
        columns = {}
        repeated = []
        for place, name in enumerate(self.table.names):
            sources = source_rows(self._merged_ranges(place), rows)
            columns[name] = self._column(place, sources, verbatim=name in wanted.verbatim)
            if name in wanted.names and (sources != rows).any():
                repeated.append(name)
        if repeated:
            self.table.notes.append(
                f"Repeated the merged cells of {listing(repeated)} in each row that they span."
            )
        if self.merges is None:
            self._warn_of_merged_labels(columns, wanted)
        yield pl.DataFrame(columns), rows + 1

    def _merged_ranges(self, place: int) -> list[tuple[int, int]]:
        """Those of a column that start below the header."""
        ranges = (self.merges or {}).get(self.margin + place, [])
        return [(first, last) for first, last in ranges if first >= self.layout.above]

    def _warn_of_merged_labels(self, columns: dict[str, pl.Series], wanted: Wanted) -> None:
        """Labels that span rows stand in the first columns, as the levels of pandas' index do."""
        suspects = []
        for name, cells in columns.items():
            if not looks_merged(cells.is_not_null().to_numpy()):
                break
            if name in wanted.names:
                suspects.append(name)
        if suspects:
            self.table.notes.warn(
                f"The empty cells of {listing(suspects)} were read as missing, but may be merged "
                "cells. If so, save the workbook as xlsx, whose merged cells are repeated, or "
                "write it from pandas with merge_cells=False."
            )

    def _column(self, place: int, rows: Array, *, verbatim: bool) -> pl.Series:
        """Numbers if all its cells are, and otherwise text in which they keep every digit."""
        text = self.text.to_series(place)[rows]
        numbers = self.numbers.to_series(place)[rows]
        if text.str.contains(r"^-?\d+\.\d\d0$").any():  # no real number ends so; it may be 3,750
            return text
        rounded = text.cast(float, strict=False)
        if rounded.null_count() == text.null_count() and not verbatim:
            return numbers
        text = numbers.cast(str).zip_with((rounded != numbers).fill_null(False), text)
        if not verbatim:  # real numbers, beside text that spells others with the user's mark
            marked = text.str.replace(".", self.table.format.decimal or ".", literal=True)
            text = marked.zip_with(rounded.is_not_null(), text)
        return _durations(text)


def _with_times(text: pl.DataFrame, durations: pl.DataFrame) -> pl.DataFrame:
    """OpenDocument's times have no text, so they are filled in as "25:30:00"."""
    columns = []
    for cells, times in zip(text, durations, strict=True):
        seconds = times.dt.total_seconds()
        hours = seconds // 3600
        rest = (seconds % 3600 * 10**9).cast(pl.Time)  # from nanoseconds
        columns.append(cells.fill_null(hours.cast(str) + rest.dt.to_string(":%M:%S")))
    return pl.DataFrame(columns)


def _read(content: bytes, file: File) -> Sheet:
    wanted = file.options.sheet
    if content.startswith(ZIP):
        check_zip(content, file.title)
    # Cells as text show the layout and stray words, but round numbers, and in ODS lack times.
    types = ["string", "float"]
    if b"opendocument" in content[:MEDIA_TYPE_BYTES]:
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
    is_early = text.str.contains("^1899-12-3|^190[04]-01")
    if not is_early.any() or (text.str.contains(r"^\d{4}-") & ~is_early).any():
        return text.str.replace(r"^1899-12-3[01] ", "")  # among real dates, the others are too
    year, day, hour, rest = text.str.extract_groups(r"^(\d+)-..-(..) (..)(:.*)").struct.unnest()
    # Day 0 is the last of 1899 in the usual calendar, and the first of 1904 in the other.
    days = day.cast(int)
    days = (days - 1).zip_with(year == "1904", days).set(year == "1899", 0)
    hours = 24 * days + hour.cast(int)
    return (hours.cast(str) + rest).zip_with(rest.is_not_null(), text)
