"""Delimited text. Polars parses it, a chunk at a time; this module decides how to ask."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.data import threads
from slopewise.errors import InputError, Notes, counted
from slopewise.readers.columns import from_polars
from slopewise.readers.formats.layout import Row, find_layout, is_comment
from slopewise.readers.formats.lines import (
    UNDIVIDED,
    chunks,
    decode,
    first_rows,
    guess_separator,
    parse_rows,
    without_runs,
)
from slopewise.readers.formats.totals import Summaries
from slopewise.readers.marks import PASSED_OVER, TEXT_MISSING
from slopewise.readers.table import Format, Part, fold

_DECIMAL_COMMA = re.compile(r"^\W*[\d.]+,(\d\d?|\d{4,})\W*$")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?([1-9]\d{0,2}\.\d{3}|\d+)")  # 1.234 may be over a thousand


class Delimited:
    """One file, with its layout settled from its first rows."""

    def __init__(
        self,
        path: Path,
        title: str,
        head: str,
        options: Format,
        known: Collection[str],
        notes: Notes,
    ) -> None:
        self.path, self.title, self.options, self.notes = path, title, options, notes
        alone = len(known) == 1 and fold(head.lstrip().partition("\n")[0].replace('"', "")) in known
        self.separator = options.sep or (
            UNDIVIDED if alone else guess_separator(head, options.skip or 0)
        )
        rows = first_rows(head, self.separator, options.skip or 0)
        self.layout = find_layout(rows, title, options, known, notes)
        #: Files that were joined end to end repeat this line.
        self.header = b""
        if self.layout.headed and (above := self.layout.above):
            self.header = head.split("\n", above)[above - 1].rstrip("\r").encode()

    def parts(self, wanted: list[str], as_text: Collection[str]) -> Iterator[Part]:
        names, sample = self.layout.names, self.layout.sample
        schema: dict[str, Any] = dict.fromkeys(names, pl.String)
        seen = {n: {r.cells[j] for r in sample if j < len(r.cells)} for j, n in enumerate(names)}
        points = self.separator == "," and not any(
            map(_DECIMAL_COMMA.search, set().union(*seen.values()))
        )
        gaps = {}
        for name in set(names) - set(as_text):
            schema[name] = self._fast_type(seen[name] - TEXT_MISSING, points)
            gaps[name] = min(seen[name] & TEXT_MISSING - {""}, default="NA")

        def parse(piece: tuple[bytes, bool]) -> tuple[Any, Array, int, bool]:
            return *self._parse(piece[0], schema, gaps), piece[1]

        line, summaries = self.layout.above, Summaries("line", self.notes)
        for frame, lines, count, last in threads.imap(parse, self._body()):
            if isinstance(frame, Row):
                raise InputError(
                    f"{self.title}, line {line + frame.first}: this row has "
                    f"{counted(len(frame.cells), 'cell')} but the table has "
                    f"{counted(len(names), 'column')}. Put cells that hold {self.separator!r} in "
                    "quotes, and close every quote."
                )
            passed_over = (np.diff(lines) > 1).any() and not _has_line_breaks(frame)
            if passed_over and PASSED_OVER not in self.notes:
                self.notes.append(PASSED_OVER)
            frame, lines = summaries.removed(frame, lines + line, last)
            columns = {name: from_polars(frame[name]) for name in wanted}
            yield Part(columns, len(frame), f"{self.title}, line", lines)
            line += count

    def _fast_type(self, cells: set[str], points: bool) -> Any:
        """The type that Polars may parse a column as, where its first cells leave no doubt.

        `points` says that a point is the file's decimal mark even before three digits.
        """
        options = self.options
        if not cells or options.date_format or not all(map(_PLAIN.fullmatch, cells)):
            return pl.String
        if options.decimal != "," and (points or not all(map(_GROUPED.fullmatch, cells))):
            return pl.Float64
        return pl.String if any("." in cell for cell in cells) else pl.Int64

    def _body(self) -> Iterator[tuple[bytes, bool]]:
        """The chunks below the header, and whether each is the last."""
        above, waiting = self.layout.above, b""
        for chunk in chunks(self.path, self.title, self.options.encoding):
            start = 0
            while above and start < len(chunk):
                start, above = chunk.find(b"\n", start) + 1 or len(chunk), above - 1
            if start < len(chunk):
                if waiting:
                    yield waiting, False
                waiting = chunk[start:]
        yield waiting, True

    def _parse(
        self, chunk: bytes, schema: dict[str, Any], gaps: dict[str, str]
    ) -> tuple[Any, Array, int]:
        """The chunk's rows (or one that is too long), the line of each, and the number of lines."""
        if self.separator.encode() in self.header and self.header in chunk:
            chunk = re.sub(rb"(?m)^(\xef\xbb\xbf)?%b(?=\r?$)" % re.escape(self.header), b"", chunk)
        if self.separator == " ":
            chunk = without_runs(decode(chunk, self.title, self.options.encoding)).encode()
        as_text = dict.fromkeys(schema, pl.String)
        commented = b"#" in chunk and (chunk.startswith(b"#") or b"\n#" in chunk)
        for types in () if commented else (schema, as_text):
            try:
                frame = pl.read_csv(
                    chunk, has_header=False, schema=types, separator=self.separator,
                    null_values=gaps or None, missing_columns="insert",
                )  # fmt: skip
            except pl.exceptions.PolarsError:
                continue
            count = len(frame)
            if b'"' in chunk and (
                count != chunk.count(b"\n") + (not chunk.endswith(b"\n"))
                or self.separator.encode() + b' "' in chunk
            ):
                break  # a cell runs over several lines, or its quote comes after a space
            used = self._not_blank(frame, chunk)
            frame = frame if used.all() else frame.filter(used)
            return _as_numbers(frame, schema), np.flatnonzero(used) + 1, count
        return self._parse_slowly(decode(chunk, self.title, self.options.encoding), schema)

    def _not_blank(self, frame: pl.DataFrame, chunk: bytes) -> Array:
        """A row of gap marks is a row; one of separators alone is not."""
        used = np.ones(len(frame), bool)
        blank = (
            pl.col(pl.String).str.strip_chars().fill_null("") == "",
            pl.exclude(pl.String).is_null(),
        )
        first = frame.to_series(0)
        if first.dtype != pl.String and not first.has_nulls():
            return used
        suspects = np.flatnonzero(frame.select(pl.all_horizontal(*blank)).to_series().to_numpy())
        if len(suspects):
            lines = chunk.split(b"\n")
            marks = self.separator.encode() + b" \t\r" + b'"' * (frame.width > 1)
            used[suspects] = [bool(lines[row].strip(marks)) for row in suspects]
        return used

    def _parse_slowly(self, text: str, schema: dict[str, Any]) -> tuple[Any, Array, int]:
        width, rows = len(schema), []
        try:
            for row in parse_rows(text, self.separator):
                if is_comment(row.cells, width) or not row.filled:
                    continue
                unclosed = (
                    row.last > row.first and text.count('"') % 2 and row.last >= text.count("\n")
                )
                if any(row.cells[width:]) or unclosed:
                    return row, np.arange(0), 0
                rows.append(row)
        except csv.Error as error:
            raise InputError(
                f"{self.title} cannot be read ({error}). Is a quote left open?"
            ) from error
        cells = [(row.cells + [""] * width)[:width] for row in rows]
        frame = pl.DataFrame(cells, dict.fromkeys(schema, pl.String), orient="row")
        return (
            _as_numbers(frame, schema),
            np.array([row.first for row in rows], int),
            text.count("\n"),
        )


def _has_line_breaks(frame: pl.DataFrame) -> bool:
    return any(column.str.contains("\n").any() for column in frame if column.dtype == pl.String)


def _as_numbers(frame: pl.DataFrame, schema: dict[str, Any]) -> pl.DataFrame:
    """The frame with each column of plain numbers as such, however the chunk had to be read."""
    for name, kind in schema.items():
        if frame[name].dtype != kind:
            text = frame[name].str.strip_chars()
            numbers = text.cast(kind, strict=False)
            if (numbers.is_not_null() | text.fill_null("").is_in(list(TEXT_MISSING))).all():
                frame = frame.with_columns(numbers)
    return frame
