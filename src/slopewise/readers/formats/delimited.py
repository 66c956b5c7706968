"""Delimited text, a chunk at a time."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.data import threads
from slopewise.errors import InputError, counted, option
from slopewise.readers.formats.base import File, Reader
from slopewise.readers.formats.grammar import UNDIVIDED, Grammar, last_lines
from slopewise.readers.formats.layout import find_layout
from slopewise.readers.formats.plain_numbers import PlainNumbers, find_plain_numbers
from slopewise.readers.formats.rows import is_comment
from slopewise.readers.formats.separator import find_separator
from slopewise.readers.formats.text import chunks, decode
from slopewise.readers.marks import MISSING, PASSED_OVER, is_figure
from slopewise.readers.table import Wanted, fold

#: A quote that is still open this many bytes later is a stray one.
MAX_QUOTED = 1 << 20
#: Short rows are filled up with missing cells, which may make a chunk this many times as large,
#: counting a small chunk as `SMALL_CELLS`.
MAX_FILLING = 50
SMALL_CELLS = 1_000_000


class _BadRow(Exception):
    def __init__(self, line: int, fault: str) -> None:
        """`line` counts from the start of the chunk."""
        self.line = line
        self.fault = fault


class _Chunk(NamedTuple):
    #: Whole rows, and the line that came before them.
    data: bytes
    line_before: bytes


class _Parsed(NamedTuple):
    frame: pl.DataFrame
    #: The line of each row, counted from the start of the chunk, and the chunk's number of lines.
    lines: Array
    line_count: int
    #: Whether any comment, header or empty line gave no row.
    passed_over: bool


def names_one_column(head: str, known: Collection[str]) -> bool:
    """Whether the first line is the name of a model's only input, and nothing else."""
    if len(known) != 1:
        return False
    first_line, _, _ = head.lstrip().partition("\n")
    return fold(first_line.replace('"', "")) in known


class Delimited(Reader):
    unit = "line"

    def __init__(self, file: File, head: str) -> None:
        given = file.options.sep
        if given is None and names_one_column(head, file.known):
            given = UNDIVIDED
        separator, rows = find_separator(head, file.options.skip or 0, given)
        self.path = file.path
        self.grammar = Grammar(separator)
        self.table, self.layout = find_layout(rows, file.title, file.options, file.known, separator)
        self.figures = self.layout.figures
        #: Files that were joined end to end repeat this line.
        self.header = b""
        if self.layout.header and separator != UNDIVIDED:
            lines = head.split("\n", self.layout.header)
            self.header = lines[self.layout.header - 1].encode()

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Array]]:
        numbers = find_plain_numbers(self.table, self.layout.sample, wanted.verbatim)
        parse = partial(self._parse, numbers=numbers, labelled=wanted.labelled)
        lines_before = self.layout.above
        try:
            for parsed in threads.imap(parse, self._chunks()):
                if parsed.passed_over and PASSED_OVER not in self.table.notes:
                    self.table.notes.append(PASSED_OVER)
                yield parsed.frame, lines_before + parsed.lines
                lines_before += parsed.line_count
        except _BadRow as error:
            raise InputError(f"{self.origin} {lines_before + error.line}: {error.fault}") from None

    def _chunks(self) -> Iterator[_Chunk]:
        """The rows below the header. There is at least one chunk, which may be empty."""
        lines_to_skip = self.layout.above
        unfinished = b""
        line_before = b""
        for data in chunks(self.path, self.table.title, self.table.format.encoding):
            if lines_to_skip:
                *skipped, data = data.split(b"\n", lines_to_skip)
                lines_to_skip -= len(skipped)
            data = unfinished + data
            unfinished = self._unfinished_row(data)
            data = data[: len(data) - len(unfinished)]
            if data:
                yield _Chunk(data, line_before)
                line_before = data[data.rfind(b"\n", 0, -1) + 1 :]
        if unfinished or not line_before:
            yield _Chunk(unfinished, line_before)

    def _unfinished_row(self, data: bytes) -> bytes:
        """The last row, if a quoted cell of it may go on in the next chunk."""
        if data.find(b'"', -MAX_QUOTED) < 0:
            return b""
        row = self.grammar.unfinished(self._decoded(data)).encode()
        if len(row) > MAX_QUOTED:
            return b""
        return row

    def _decoded(self, data: bytes) -> str:
        return decode(data, self.table.title, self.table.format.encoding)

    def _parse(self, chunk: _Chunk, numbers: dict[str, PlainNumbers], *, labelled: bool) -> _Parsed:
        data = self._without_headers(chunk)
        line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        frame = None
        if self._suits_parser(data, line_count):
            frame = self._by_parser(data, numbers)
        if frame is not None and len(frame) == line_count:
            lines = np.arange(1, line_count + 1)
            record_count = line_count
        else:
            records = self.grammar.records(self._decoded(data))
            frame, lines = self._by_grammar(records)
            record_count = len(records)

        if labelled or frame.width > 1:  # an empty line of one column is a row to predict
            frame, lines = self._without_empty_rows(frame, lines, data, labelled=labelled)
        converted = [
            plain.convert(frame[name])
            for name, plain in numbers.items()
            if frame[name].dtype != plain.dtype
        ]
        frame = frame.with_columns(converted)
        return _Parsed(frame, lines, line_count, passed_over=len(frame) < record_count)

    def _without_headers(self, chunk: _Chunk) -> bytes:
        """With a comment for each repeat of the header. Below a title, one starts another table."""
        if not self.header or self.header + b"\n" not in chunk.data:
            return chunk.data
        header = rb"^(\xef\xbb\xbf)?%b$" % re.escape(self.header)  # after any byte order mark
        marks = self.grammar.marks.encode()
        title = rb"^(?!#)[^%b\n]*[%b ]*\n" % (marks, marks)
        text = chunk.line_before + chunk.data
        second_table = re.search(title + header, text, re.MULTILINE)
        if second_table:
            raise _BadRow(
                text.count(b"\n", len(chunk.line_before), second_table.end()) + 1,
                "a second table starts here. Save each table in a file of its own, or delete the "
                "lines between them to fit them as one.",
            )
        return re.sub(header, b"##", chunk.data, flags=re.MULTILINE)

    def _suits_parser(self, data: bytes, line_count: int) -> bool:
        """Whether Polars' parser, which is much quicker than the grammar, gives the same cells."""
        cell_count = line_count * len(self.table.names)
        if not 0 < cell_count <= 2 * len(data):  # it would fill up short rows without any limit
            return False
        if data.startswith(b"x^"):  # which it takes for compressed data
            return False
        # The search for one byte is quick, and nearly always settles it.
        has_comments = b"#" in data and (data.startswith(b"#") or b"\n#" in data)
        return not has_comments and self.grammar.is_plain(data)

    def _by_parser(self, data: bytes, numbers: dict[str, PlainNumbers]) -> pl.DataFrame | None:
        """With the plain numbers converted, or else all as text. None if neither works."""
        certain = {name: plain for name, plain in numbers.items() if not plain.may_be_codes}
        if certain:
            with suppress(pl.exceptions.PolarsError):
                return self._read_csv(data, certain)
        with suppress(pl.exceptions.PolarsError):
            return self._read_csv(data, {})
        return None

    def _read_csv(self, data: bytes, numbers: dict[str, PlainNumbers]) -> pl.DataFrame:
        # The columns go by their places, since Polars takes some names for patterns.
        schema: dict[str, type[pl.DataType]] = {}
        missing_marks = {}
        for place, name in enumerate(self.table.names):
            schema[str(place)] = pl.String
            if name in numbers:
                schema[str(place)] = numbers[name].dtype
                missing_marks[str(place)] = numbers[name].missing_mark
        frame = pl.read_csv(
            data,
            has_header=False,
            schema=schema,
            separator=self.grammar.separator,
            null_values=missing_marks or None,
        )
        return frame.rename(dict(zip(schema, self.table.names, strict=True)))

    def _by_grammar(self, records: pl.Series) -> tuple[pl.DataFrame, Array]:
        """The rows without comments, and the line of each."""
        width = len(self.table.names)
        ends = last_lines(records)
        lines = np.append(0, ends)[:-1] + 1
        for row in np.flatnonzero(ends > lines).tolist():
            self._refuse_joined_rows(records[row], lines[row])
        if width > 1:
            is_filled = records.str.contains(r"[^ \n]").to_numpy()
            records = records.filter(is_filled)
            lines = lines[is_filled]

        cells, counts = self.grammar.cells(records)
        starts = counts.cumsum() - counts
        is_data = np.ones(len(counts), bool)
        for row in np.flatnonzero(cells[starts].str.starts_with("#").to_numpy()).tolist():
            is_data[row] = not is_comment(cells.slice(starts[row], counts[row]).to_list(), width)
        misfits = np.flatnonzero(_misfit_rows(cells, counts, width) & is_data)
        if len(misfits):
            raise _BadRow(lines[misfits[0]], self._wrong_length(counts[misfits[0]]))

        starts = starts[is_data]
        counts = counts[is_data]
        missing_cell = len(cells)
        cells = cells.extend_constant(None, 1)
        columns = {}
        for place, name in enumerate(self.table.names):
            columns[name] = cells[np.where(place < counts, starts + place, missing_cell)]
        return pl.DataFrame(columns), lines[is_data]

    def _wrong_length(self, cell_count: int) -> str:
        return (
            f"this row has {counted(cell_count, 'cell')} but the table has "
            f"{counted(len(self.table.names), 'column')}. Put cells that hold "
            f"{self.grammar.separator!r} in quotes and close every quote, or name the separator "
            f"with {option('sep', ';')}."
        )

    def _refuse_joined_rows(self, record: str, line: int) -> None:
        """Two stray quotes can look like one cell of several lines, if each line is a whole row."""
        width = len(self.table.names)
        rows = [text.split(self.grammar.separator) for text in record.splitlines()]
        if width == 1 or any(len(cells) != width for cells in rows):
            return
        figures = [cells[place].strip(' "') for cells in rows for place in self.layout.figures]
        if all(cell in MISSING or is_figure(cell) for cell in figures):
            raise _BadRow(
                line,
                f"a quote opens here and closes {counted(len(rows) - 1, 'line')} below, but each "
                'of those lines is a whole row. Remove it, or write the cell as """text".',
            )

    def _without_empty_rows(
        self, frame: pl.DataFrame, lines: Array, data: bytes, *, labelled: bool
    ) -> tuple[pl.DataFrame, Array]:
        """A line of separators alone gets a prediction, but is left out where targets are read."""
        first = frame.to_series(0)
        if not first.has_nulls() and first.dtype != pl.String:
            return frame, lines
        texts_are_empty = pl.col(pl.String).str.strip_chars().fill_null("") == ""
        is_blank = frame.select(pl.all_horizontal(texts_are_empty, pl.exclude(pl.String).is_null()))
        blank_rows = np.flatnonzero(is_blank.to_series().to_numpy())
        if not len(blank_rows):
            return frame, lines
        # Only its text tells an empty row from one of marks such as "NA".
        all_lines = pl.Series([self._decoded(data)]).str.split("\n")[0]
        ignored = " "
        if labelled:
            ignored += self.grammar.separator + '\t"'
        contents = all_lines[lines[blank_rows] - 1].str.strip_chars(ignored)
        kept = np.ones(len(frame), bool)
        kept[blank_rows] = (contents != "").to_numpy()
        return frame.filter(kept), lines[kept]


def _misfit_rows(cells: pl.Series, counts: Array, width: int) -> Array:
    """Which rows hold something beyond the last column, or are too short to be filled up."""
    starts = counts.cumsum() - counts
    filled_before = np.append(0, (cells.str.strip_chars() != "").to_numpy().cumsum())
    too_long = filled_before[starts + counts] > filled_before[starts + np.minimum(counts, width)]
    if len(counts) * width <= MAX_FILLING * max(len(cells), SMALL_CELLS):
        return too_long
    return too_long | (counts < width / MAX_FILLING)
