"""Delimited text, a chunk at a time."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.data import threads
from slopewise.errors import InputError, counted, option
from slopewise.readers.formats.base import File, Reader
from slopewise.readers.formats.grammar import UNDIVIDED, Grammar, find_separator, last_lines
from slopewise.readers.formats.layout import find_layout, is_comment
from slopewise.readers.formats.text import chunks, decode
from slopewise.readers.inference import evident_numbers
from slopewise.readers.marks import MISSING, PASSED_OVER, TEXT_MISSING, is_figure
from slopewise.readers.table import Wanted, fold

#: A quote that is still open this many bytes later is a stray one.
MAX_QUOTED = 1 << 20


class _BadRow(Exception):
    """With its line within the chunk, and what is wrong."""


def names_one_column(head: str, known: Collection[str]) -> bool:
    """Whether the first line is the name of a model's only input, and nothing else."""
    return len(known) == 1 and fold(head.lstrip().partition("\n")[0].replace('"', "")) in known


class Delimited(Reader):
    unit = "line"

    def __init__(self, file: File, head: str) -> None:
        options, known = file.options, file.known
        given = options.sep
        if given is None and names_one_column(head, known):
            given = UNDIVIDED
        separator, rows = find_separator(head, options.skip or 0, given)
        self.path, self.grammar = file.path, Grammar(separator)
        self.table, self.layout = find_layout(rows, file.title, options, known, separator)
        self.figures, names = self.layout.figures, self.layout.header
        #: Files that were joined end to end repeat this line.
        self.header = head.split("\n", names)[names - 1] if names and separator != UNDIVIDED else ""

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Array]]:
        table, line, sample = self.table, self.layout.above, self.layout.sample
        cells = [
            {c for row in sample for c in row.cells[j : j + 1]} for j in range(len(table.names))
        ]
        numbers = evident_numbers(
            table, dict(zip(table.names, cells, strict=True)), wanted.verbatim
        )
        try:
            parsed = threads.imap(partial(self._parse, numbers, wanted.labelled), self._body())
            for frame, lines, count, passed_over in parsed:
                if passed_over and PASSED_OVER not in table.notes:
                    table.notes.append(PASSED_OVER)
                yield frame, lines + line
                line += count
        except _BadRow as error:
            raise InputError(f"{self.origin} {line + error.args[0]}: {error.args[1]}") from None

    def _body(self) -> Iterator[tuple[bytes, bytes]]:
        """Whole rows from below the header, each chunk with the line that came before it."""
        above, rest, before, done = self.layout.above, b"", b"", False
        for chunk in chunks(self.path, self.table.title, self.table.format.encoding):
            if above:
                *skipped, chunk = chunk.split(b"\n", above)
                above -= len(skipped)
            chunk, rest = rest + chunk if rest else chunk, b""
            if chunk.find(b'"', -MAX_QUOTED) >= 0:
                rest = self.grammar.unfinished(self._decoded(chunk)).encode()
                rest *= len(rest) <= MAX_QUOTED
            if chunk := chunk[: len(chunk) - len(rest)]:
                yield chunk, before
                before, done = chunk[chunk.rfind(b"\n", 0, -1) + 1 :], True
        if rest or not done:
            yield rest, before

    def _decoded(self, chunk: bytes) -> str:
        return decode(chunk, self.table.title, self.table.format.encoding)

    def _parse(
        self, numbers: dict[str, Any], labelled: bool, piece: tuple[bytes, bytes]
    ) -> tuple[pl.DataFrame, Array, int, bool]:
        """The rows, the line of each, the number of lines, and whether any was passed over."""
        chunk, width = self._without_headers(*piece), len(self.table.names)
        count = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == 10))
        # The parser knows no comments, and takes a start of "x^" for compressed data.
        odd = chunk.startswith((b"#", b"x^")) or (b"#" in chunk and b"\n#" in chunk)
        plain = 0 < count * width <= 2 * len(chunk) and not odd
        frame = self._by_parser(chunk, numbers) if plain and self.grammar.is_plain(chunk) else None
        lines, rows = np.arange(1, count + 1), count
        if frame is None or len(frame) != count:
            frame, lines, rows = self._by_grammar(self._decoded(chunk))

        # A line of separators is a row that lacks every value, and so also lacks a target.
        first = frame.to_series(0)
        if first.has_nulls() or first.dtype == pl.String:
            empty = pl.col(pl.String).str.strip_chars().fill_null("") == ""
            blank = frame.select(pl.all_horizontal(empty, pl.exclude(pl.String).is_null()))
            suspects = np.flatnonzero(blank.to_series().to_numpy())
            if len(suspects) and (labelled or width > 1):
                text = pl.Series([self._decoded(chunk)]).str.split("\n")[0][lines[suspects] - 1]
                marks = " " + (self.grammar.separator + '\t"') * labelled
                kept = np.ones(len(frame), bool)
                kept[suspects] = (text.str.strip_chars(marks) != "").to_numpy()
                frame, lines = frame.filter(kept), lines[kept]
        converted = [_as_numbers(frame[n], kind) for n, (kind, *_) in numbers.items()]
        frame = frame.with_columns([series for series in converted if series is not None])
        return frame, lines, count, len(frame) < rows

    def _without_headers(self, chunk: bytes, before: bytes) -> bytes:
        """With a comment for each repeat of the header. Below a title, one starts another table."""
        header = self.header.encode()
        if not header or header + b"\n" not in chunk:
            return chunk
        repeat, marks = rb"^(\xef\xbb\xbf)?%b$" % re.escape(header), self.grammar.marks.encode()
        title = rb"(?m)^(?!#)[^%b\n]*[%b ]*\n%b" % (marks, marks, repeat)
        if second := re.search(title, before + chunk):
            raise _BadRow(
                (before + chunk).count(b"\n", len(before), second.end()) + 1,
                "a second table starts here. Save each table in a file of its own, or delete the "
                "lines between them to fit them as one.",
            )
        return re.sub(b"(?m)" + repeat, b"##", chunk)

    def _by_parser(self, chunk: bytes, numbers: dict[str, Any]) -> pl.DataFrame | None:
        names, separator = self.table.names, self.grammar.separator
        known = {str(j): numbers[n] for j, n in enumerate(names) if n in numbers and numbers[n][2]}
        for typed in [known, {}] if known else [{}]:
            schema = {str(j): typed.get(str(j), [pl.String])[0] for j in range(len(names))}
            marks = {place: mark for place, (_, mark, _) in typed.items()} or None
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    chunk, has_header=False, schema=schema, separator=separator, null_values=marks
                )
                return frame.rename(dict(zip(schema, names, strict=True)))
        return None

    def _by_grammar(self, text: str) -> tuple[pl.DataFrame, Array, int]:
        """The rows without comments, the line of each, and their number with comments."""
        names, records = self.table.names, self.grammar.records(text)
        width, ends, rows = len(names), last_lines(records), len(records)
        lines = np.append(0, ends)[:-1] + 1
        for row in np.flatnonzero(ends > lines).tolist():
            self._refuse_joined_rows(records[row], lines[row])
        kept = records.str.contains(r"[^ \n]").to_numpy() | (width == 1)
        records, lines = records.filter(kept), lines[kept]
        cells, counts = self.grammar.cells(records)
        starts, kept = counts.cumsum() - counts, np.ones(len(counts), bool)
        for row in np.flatnonzero(cells[starts].str.starts_with("#").to_numpy()).tolist():
            kept[row] = not is_comment(cells.slice(starts[row], counts[row]).to_list(), width)
        filled = np.append(0, (cells.str.strip_chars() != "").to_numpy().cumsum())
        beyond = filled[starts + counts] > filled[starts + np.minimum(counts, width)]
        short = (counts < width / 50) & (len(counts) * width > 50 * max(len(cells), 1e6))
        for row in np.flatnonzero((beyond | short) & kept)[:1]:
            raise _BadRow(
                lines[row],
                f"this row has {counted(counts[row], 'cell')} but the table has "
                f"{counted(width, 'column')}. Put cells that hold {self.grammar.separator!r} in "
                f"quotes and close every quote, or name the separator with {option('sep', ';')}.",
            )
        starts, counts, none = starts[kept], counts[kept], len(cells)
        cells = cells.extend_constant(None, 1)
        columns = {n: cells[np.where(j < counts, starts + j, none)] for j, n in enumerate(names)}
        return pl.DataFrame(columns), lines[kept], rows

    def _refuse_joined_rows(self, record: str, line: int) -> None:
        """Two stray quotes can look like one cell of several lines, if each line is a whole row."""
        width, separator = len(self.table.names), self.grammar.separator
        rows = [one.split(separator) for one in record.splitlines()]
        if width > 1 and all(len(cells) == width for cells in rows):
            figures = [cells[j].strip(' "') for cells in rows for j in self.figures or ()]
            if all(cell in MISSING or is_figure(cell) for cell in figures):
                raise _BadRow(
                    line,
                    f"a quote opens here and closes {counted(len(rows) - 1, 'line')} below, but "
                    'each of those lines is a whole row. Remove it, or write the cell as """text".',
                )


def _as_numbers(series: pl.Series, kind: Any) -> pl.Series | None:
    """What the parser gives for a column of plain numbers, for one that it had to read as text."""
    if series.dtype == kind:
        return None
    text = series.str.strip_chars()
    numbers, missing = text.cast(kind, strict=False), text.fill_null("").is_in(list(TEXT_MISSING))
    plain = (numbers.is_not_null() | missing).all() and not text.str.contains(r"^0\d+$").any()
    return numbers if plain else None
