"""Delimited text. Polars parses it, a chunk at a time; this module decides how to ask."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import InputError, Notes, counted, option
from slopewise.rows import threads
from slopewise.tables.frames import from_polars
from slopewise.tables.layout import Row, find_layout, is_comment, is_total
from slopewise.tables.marks import GAPS, TEXT_GAPS, is_figure
from slopewise.tables.table import Format, Part

CHUNK_BYTES = 16 << 20
HEAD_BYTES = 1 << 18
HEAD_ROWS = 200
MOST_LINE_BYTES = 64 << 20
#: In order of preference. A space stands for any run of spaces and tabs.
SEPARATORS = ("\t", ";", "|", ",", " ")

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?([1-9]\d{0,2}\.\d{3}|\d+)")  # 1.234 may be over a thousand


def chunks(path: Path, title: str, encoding: str | None, size: int = 0) -> Iterator[bytes]:
    """The file as UTF-8, with "\\n" or "\\r\\n" line ends, cut between rows."""
    name = codecs.lookup(encoding or "utf-8").name
    decoder = None if name.startswith("utf-8") else codecs.getincrementaldecoder(name)()
    with path.open("rb") as file:
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        rest, start = b"", True
        try:
            while True:
                data = stream.read(size or CHUNK_BYTES)
                ended = len(data) < (size or CHUNK_BYTES)
                data = decoder.decode(data, ended).encode() if decoder else data
                if start:
                    data, start = data.removeprefix(codecs.BOM_UTF8), False
                    lone_return = b"\r" in data[:HEAD_BYTES] and b"\n" not in data[:HEAD_BYTES]
                data = data.replace(b"\r", b"\n") if lone_return else data
                if ended:
                    yield (rest + data).rstrip(b"\x1a")
                    return
                cut = _last_row_end(data, rest.count(b'"'))
                if cut:
                    yield b"".join([rest, memoryview(data)[:cut]])
                rest = data[cut:] if cut else rest + data
                if len(rest) > MOST_LINE_BYTES:
                    raise InputError(f"{title} has a line of over 64 MB, so it is not a table.")
        except UnicodeError as error:
            raise _undecodable(title, encoding) from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{title} is a damaged gzip file: {error}.") from error


def _last_row_end(data: bytes, quotes: int) -> int:
    """The place after the last line end that is outside quotes, of which some came before."""
    last = cut = data.rfind(b"\n") + 1
    quotes += data.count(b'"', 0, cut) if b'"' in data else 0
    for _ in range(1000):
        if quotes % 2 == 0 or not cut:
            return cut
        earlier = data.rfind(b"\n", 0, cut - 1) + 1
        quotes, cut = quotes - data.count(b'"', earlier, cut), earlier
    return last  # no cell is that long, so the odd quote is a stray one


def _undecodable(title: str, encoding: str | None) -> InputError:
    return InputError(
        f"{title} is not {encoding or 'UTF-8'} text. Name its encoding with "
        f"{option('encoding', 'cp1252')} "
        "(Western European Windows), or cp949 (Korean), utf-16 or another."
    )


def decode(data: bytes, title: str, encoding: str | None) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise _undecodable(title, encoding) from None
    if "\0" in text:
        raise InputError(
            f"{title} holds zero bytes, which text does not. If it is UTF-16, pass "
            f"{option('encoding', 'utf-16-le')}."
        )
    return text


def _without_runs(text: str) -> str:
    """Runs of spaces and tabs as one space, outside quotes."""
    pieces = re.split(r'("[^"\n]*")', re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text))
    pieces[::2] = [re.sub(r"[ \t]+", " ", piece) for piece in pieces[::2]]
    return "".join(pieces)


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The tolerant parser, for the first rows and for chunks that Polars refuses."""
    if separator == " ":
        text = _without_runs(text)
    if "#" in text:  # a lone quote in a comment must not open a cell
        text = re.sub(r"(?m)^#.*", lambda c: c[0].replace('"', "'", c[0].count('"') % 2 * -1), text)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=separator != " "
    )
    line = 1
    for cells in reader:
        yield Row(line, reader.line_num, [cell.strip() for cell in cells] or [""])
        line = reader.line_num + 1


def _first_rows(text: str, separator: str, skip: int) -> list[Row]:
    rows: list[Row] = []
    plain = 0
    try:
        for row in _rows(text, separator):
            rows.append(row)
            plain += bool(row.first > skip and row.filled and not row.cells[0].startswith("#"))
            if plain == HEAD_ROWS or (plain * len(row.cells) > 20_000 and plain > 10):
                break
    except csv.Error:
        pass  # what is wrong is said when the data is read
    return rows


def _guess_separator(text: str, skip: int) -> str:
    """The one that cuts most lines alike, and among those, leaves most figures whole."""

    def merit(separator: str) -> tuple[int, float]:
        rows = [r.cells for r in _first_rows(text, separator, skip) if r.first > skip and r.filled]
        rows = [cells for cells in rows if not cells[0].startswith("#")] or rows or [[""]]
        width = Counter(map(len, reversed(rows[len(rows) // 2 :]))).most_common(1)[0][0]
        alike = [cells for cells in rows if len(cells) == width > 1]
        if 2 * len(alike) < len(rows) and len(rows) > 20:
            return 0, 0.0
        cells = [cell for cells in alike[-20:] for cell in cells if cell not in GAPS]
        clean = sum(
            is_figure(cell) and not re.search(r"\s\s|\t|,\s|,$|\.\d+ ", cell) for cell in cells
        )
        return len(alike), round(clean / max(len(cells), 1), 1)

    merits = {separator: merit(separator) for separator in SEPARATORS if separator in text}
    most = max((alike for alike, _ in merits.values()), default=0)
    # A comma or a space also occurs inside cells, so it must do better than the others to win.
    rare = [s for s in "\t;|" if s in merits and merits[s][0] >= max(0.8 * most, 1)]
    if rare and not (rare == ["\t"] and merits.get(" ", (0, 0)) > merits["\t"]):
        return max(rare, key=merits.__getitem__)
    return max(merits, key=merits.__getitem__) if most else ","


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
        self.separator = options.sep or _guess_separator(head, options.skip or 0)
        rows = _first_rows(head, self.separator, options.skip or 0)
        self.layout = find_layout(rows, title, options, known, notes)

    def parts(self, wanted: list[str], as_text: Collection[str]) -> Iterator[Part]:
        names, sample = self.layout.names, self.layout.sample
        schema: dict[str, Any] = dict.fromkeys(names, pl.String)
        gaps = set()
        for place, name in enumerate(names):
            cells = {row.cells[place] for row in sample if place < len(row.cells)}
            if name not in as_text:
                schema[name] = self._fast_type(cells - TEXT_GAPS)
            gaps |= cells & TEXT_GAPS - {""}

        def parse(piece: tuple[bytes, bool]) -> tuple[Any, Array, int, bool]:
            return *self._parse(piece[0], schema, sorted(gaps)), piece[1]

        line = self.layout.above
        for frame, lines, count, last in threads.imap(parse, self._body()):
            if isinstance(frame, Row):
                raise InputError(
                    f"{self.title}, line {line + frame.first}: this row has "
                    f"{counted(len(frame.cells), 'cell')} but "
                    f"the table has {counted(len(names), 'column')}. Put cells that hold "
                    f"{self.separator!r} in quotes, and close every quote."
                )
            if last and len(frame) > 2 and is_total(frame.row(-1)) and not is_total(frame.row(-2)):
                self.notes.warn(f"Left out line {line + lines[-1]}, which holds totals.")
                frame, lines = frame[:-1], lines[:-1]
            columns = {name: from_polars(frame[name]) for name in wanted}
            yield Part(columns, len(frame), f"{self.title}, line", lines + line)
            line += count

    def _fast_type(self, cells: set[str]) -> Any:
        """The type that Polars may parse a column as, where its first cells leave no doubt."""
        options = self.options
        if not cells or options.date_format or not all(map(_PLAIN.fullmatch, cells)):
            return pl.String
        if options.decimal != "," and (
            self.separator == "," or not all(map(_GROUPED.fullmatch, cells))
        ):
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
        self, chunk: bytes, schema: dict[str, Any], gaps: list[str]
    ) -> tuple[Any, Array, int]:
        """The chunk's rows (or one that is too long), the line of each, and the number of lines."""
        if self.separator == " ":
            chunk = _without_runs(decode(chunk, self.title, self.options.encoding)).encode()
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
            lines, marks = chunk.split(b"\n"), self.separator.encode() + b' \t\r"'
            used[suspects] = [bool(lines[row].strip(marks)) for row in suspects]
        return used

    def _parse_slowly(self, text: str, schema: dict[str, Any]) -> tuple[Any, Array, int]:
        width, rows = len(schema), []
        try:
            for row in _rows(text, self.separator):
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


def _as_numbers(frame: pl.DataFrame, schema: dict[str, Any]) -> pl.DataFrame:
    """The frame with each column of plain numbers as such, however the chunk had to be read."""
    for name, kind in schema.items():
        if frame[name].dtype != kind:
            text = frame[name].str.strip_chars()
            numbers = text.cast(kind, strict=False)
            if (numbers.is_not_null() | text.fill_null("").is_in(list(TEXT_GAPS))).all():
                frame = frame.with_columns(numbers)
    return frame
