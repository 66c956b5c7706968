"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import InputError, Notes, listing, option, suggestion
from slopewise.readers.formats.base import Reader
from slopewise.readers.formats.layout import HEAD_ROWS, Row, find_layout
from slopewise.readers.table import Format, Wanted


class Workbook(Reader):
    def __init__(self, content: bytes, title: str, options: Format, known: Collection[str]) -> None:
        import fastexcel

        notes = Notes()
        try:
            book = fastexcel.read_excel(content)
            name = self._choose(book, options.sheet, title, notes)
            # Cells as text show the layout and stray words, but round numbers, and in an ODS file
            # lack times.
            kinds: list[Any] = ["string", "float", "duration"][
                : 2 + (b"opendocument" in content[:99])
            ]
            self.text, self.numbers, *self.times = (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()
                for kind in kinds
            )
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{title} cannot be read as a workbook ({reason}).") from error
        for times in self.times:
            clocks = [time.dt.total_seconds() for time in times]
            clocks = [
                (s // 3600).cast(str) + (s % 3600 * 10**9).cast(pl.Time).dt.to_string(":%M:%S")
                for s in clocks
            ]
            self.text = pl.DataFrame(list(map(pl.Series.fill_null, self.text, clocks)))
        first = enumerate(self.text.head(HEAD_ROWS + (options.skip or 0)).rows(), 1)
        rows = [Row(n, n, [(cell or "").strip() for cell in cells]) for n, cells in first]
        self.table, self.layout = find_layout(
            rows, f'{title}, sheet "{name}"', options, known, None
        )
        self.table.notes.absorb(notes)
        self.figures = self.layout.figures

    def _choose(self, book: Any, sheet: str | int | None, title: str, notes: Notes) -> str:
        names: list[str] = book.sheet_names
        if sheet is None:
            sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
            used = [s for s in sheets if s.height and s.visible == "visible"] or sheets
            # A cover sheet has one column, or hardly any rows.
            best = next(
                (s for s in used if s.width > 1 and s.height > 5), max(used, key=lambda s: s.height)
            )
            if len(used) > 1:
                others = listing(s.name for s in used if s is not best)
                notes.append(
                    f'Read sheet "{best.name}", not {others}. Choose with '
                    f"{option('sheet', 'NAME')}."
                )
            return str(best.name)
        if str(sheet) in names:
            return str(sheet)
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
            return names[int(sheet) - 1]
        raise InputError(f'{title} has no sheet "{sheet}". {suggestion(sheet, names)}')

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


def _durations(text: pl.Series) -> pl.Series:
    """A time or a duration comes as a date in the first month of the workbook's calendar."""
    early = text.str.contains("^1899-12-3|^190[04]-01")
    if not early.any() or (text.str.contains(r"^\d{4}-") & ~early).any():
        return text.str.replace(r"^1899-12-3[01] ", "")  # among real dates, the others are too
    year, day, hour, rest = text.str.extract_groups(r"^(\d+)-..-(..) (..)(:.*)").struct.unnest()
    days = (day.cast(int) - (year == "1904").cast(int)) * (year != "1899").cast(int)
    return ((24 * days + hour.cast(int)).cast(str) + rest).zip_with(rest.is_not_null(), text)
