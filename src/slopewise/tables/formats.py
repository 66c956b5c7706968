"""Parquet and Excel files."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import InputError, Notes, listing, option, suggestion
from slopewise.tables.frames import from_polars
from slopewise.tables.layout import Layout, Row, find_layout
from slopewise.tables.lines import HEAD_ROWS
from slopewise.tables.table import Format, Part, unique_names
from slopewise.tables.totals import without_summaries

#: A Parquet file is read in runs of about this many cells.
CHUNK_CELLS = 4_000_000


class Parquet:
    separator = None

    def __init__(self, path: Path, title: str) -> None:
        self.path, self.title = path, title
        self.stored = self._ask(lambda scan: scan.collect_schema().names())
        self.rows: int = self._ask(lambda scan: scan.select(pl.len()).collect().item())
        names, unnamed = unique_names(
            ["" if n.startswith("__index_level_") else n for n in self.stored]
        )
        # pandas stores its index after the columns, where it must not be taken for the target.
        pandas = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))
        unnamed |= {name for name in names if name in pandas.get("index_columns", [])}
        self.layout = Layout(0, names, unnamed, True, [])

    def _ask(self, question: Any) -> Any:
        try:
            return question(pl.scan_parquet(self.path, glob=False))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"{self.title} is a damaged Parquet file: {error}") from error

    def parts(self, wanted: list[str], as_text: Collection[str]) -> Iterator[Part]:
        stored = dict(zip(self.layout.names, self.stored, strict=True))
        chosen = pl.selectors.by_name(*(stored[name] for name in wanted))
        step = max(CHUNK_CELLS // max(len(wanted), 1), 10_000)
        for start in range(0, max(self.rows, 1), step):
            frame = self._ask(
                lambda scan, start=start: scan.select(chosen).slice(start, step).collect()
            )
            columns = {name: from_polars(frame[stored[name]]) for name in wanted}
            lines = range(start + 1, min(start + step, self.rows) + 1)
            yield Part(columns, len(lines), f"{self.title}, row", lines)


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
        frame, rows = without_summaries(frame, rows + 1, "row", True, self.notes)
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
        return text.str.replace(r"^1899-12-3[01] ", "")  # a time of no day
