"""Excel files."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import InputError, Notes, listing, option, suggestion
from slopewise.readers.columns import from_polars
from slopewise.readers.formats.layout import Row, find_layout
from slopewise.readers.formats.lines import HEAD_ROWS
from slopewise.readers.formats.totals import Summaries
from slopewise.readers.table import Format, Part


class Workbook:
    separator = None

    def __init__(
        self, path: Path, title: str, options: Format, known: Collection[str], notes: Notes
    ) -> None:
        import fastexcel

        self.notes, self.decimal = notes, options.decimal or "."
        try:
            book = fastexcel.read_excel(path.read_bytes())
            name = self._choose(book, options.sheet, title)
            # Cells as text show the layout and stray words, but round numbers; so read both ways.
            self.text, self.numbers = (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()
                for kind in ("string", "float")
            )
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise InputError(
                f"{title} cannot be read as a workbook ({reason}). If it is a zip archive, unpack "
                "it."
            ) from error
        self.title = f'{title}, sheet "{name}"'
        first = self.text.head(HEAD_ROWS + (options.skip or 0)).rows()
        rows = [
            Row(n, n, [(cell or "").strip() for cell in cells]) for n, cells in enumerate(first, 1)
        ]
        self.layout = find_layout(rows, self.title, options, known, notes)

    def _choose(self, book: Any, sheet: str | int | None, title: str) -> str:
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
                self.notes.append(
                    f'Read sheet "{best.name}", not {others}. Choose with '
                    f"{option('sheet', 'NAME')}."
                )
            return str(best.name)
        if str(sheet) in names:
            return str(sheet)
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
            return names[int(sheet) - 1]
        raise InputError(f'{title} has no sheet "{sheet}". {suggestion(sheet, names)}')

    def parts(self, wanted: list[str], as_text: Collection[str]) -> Iterator[Part]:
        blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        rows = np.flatnonzero(~self.text.select(blank).to_series().to_numpy())
        rows = rows[rows >= self.layout.above]
        names = self.layout.names
        frame = pl.DataFrame(
            {name: self._column(names.index(name), rows, name in as_text) for name in names}
        )
        frame, rows = Summaries("row", self.notes).removed(frame, rows + 1, last=True)
        columns = {name: from_polars(frame[name]) for name in wanted}
        yield Part(columns, len(rows), f"{self.title}, row", rows)

    def _column(self, place: int, rows: Array, as_text: bool) -> pl.Series:
        text, numbers = self.text.to_series(place)[rows], self.numbers.to_series(place)[rows]
        rounded = text.cast(float, strict=False)
        if rounded.null_count() == text.null_count() and not as_text:
            return numbers
        text = numbers.cast(str).zip_with((rounded != numbers).fill_null(False), text)
        if not as_text:  # real numbers, beside text that spells others with the user's mark
            text = text.str.replace(".", self.decimal, literal=True).zip_with(
                rounded.is_not_null(), text
            )
        return _durations(text).str.replace(r"^1899-12-3[01] ", "")  # a time of no day


def _durations(text: pl.Series) -> pl.Series:
    """A duration of a day or more comes as a date in January 1900. Spell it in hours instead."""
    if (text.str.contains(r"^\d{4}-") & ~text.str.contains("^1899-12-3|^1900-01")).any():
        return text  # among real dates, that is one too
    day, hour, rest = text.str.extract_groups(r"^1900-01-(\d\d) (\d\d)(:.*)").struct.unnest()
    hours = 24 * day.cast(int) + hour.cast(int)
    return (hours.cast(str) + rest).zip_with(rest.is_not_null(), text)
