"""From a text file's bytes to chunks of whole lines, and from its first lines to a separator."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slopewise.errors import InputError, option
from slopewise.readers.formats.layout import Row
from slopewise.readers.marks import MISSING, is_figure

CHUNK_BYTES = 16 << 20
HEAD_BYTES = 1 << 18
HEAD_ROWS = 200
MAX_LINE_BYTES = 64 << 20
#: In order of preference. A space stands for any run of spaces and tabs.
SEPARATORS = ("\t", ";", "|", ",", " ")
#: For a file of one column, a separator that no text holds.
UNDIVIDED = "\x1f"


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
                if len(rest) > MAX_LINE_BYTES:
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
        f"{title} is not {encoding or 'UTF-8'} text. If it is text, name its encoding, as in "
        f"{option('encoding', 'utf-8' if encoding else 'cp1252')}: cp1252 is Western European "
        'Windows, cp949 Korean, and utf-16 a spreadsheet\'s "Unicode text". Of other files, gzip, '
        "Parquet and Excel are read."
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


def without_runs(text: str) -> str:
    """Runs of spaces and tabs as one space, outside quotes."""
    pieces = re.split(r'("[^"\n]*")', re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text))
    pieces[::2] = [re.sub(r"[ \t]+", " ", piece) for piece in pieces[::2]]
    return "".join(pieces)


def parse_rows(text: str, separator: str) -> Iterator[Row]:
    """The tolerant parser, for the first rows and for chunks that Polars refuses."""
    if separator == " ":
        text = without_runs(text)
    if "#" in text:  # a lone quote in a comment must not open a cell
        text = re.sub(r"(?m)^#.*", lambda c: c[0].replace('"', "'", c[0].count('"') % 2 * -1), text)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=separator != " "
    )
    line = 1
    for cells in reader:
        yield Row(line, reader.line_num, [cell.strip() for cell in cells] or [""])
        line = reader.line_num + 1


def first_rows(text: str, separator: str, skip: int) -> list[Row]:
    rows: list[Row] = []
    plain = 0
    try:
        for row in parse_rows(text, separator):
            rows.append(row)
            plain += bool(row.first > skip and row.filled and not row.cells[0].startswith("#"))
            if plain == HEAD_ROWS or (plain * len(row.cells) > 20_000 and plain > 10):
                break
    except csv.Error:
        pass  # what is wrong is said when the data is read
    return rows


def guess_separator(text: str, skip: int) -> str:
    """The one that cuts most lines alike, and among those, leaves most figures whole."""

    def merit(separator: str) -> tuple[int, float]:
        rows = [r.cells for r in first_rows(text, separator, skip) if r.first > skip and r.filled]
        rows = [cells for cells in rows if not cells[0].startswith("#")] or rows or [[""]]
        width = Counter(map(len, reversed(rows[len(rows) // 2 :]))).most_common(1)[0][0]
        alike = [cells for cells in rows if len(cells) == width > 1]
        if 2 * len(alike) < len(rows) and len(rows) > 20:
            return 0, 0.0
        cells = [cell for cells in alike[-20:] for cell in cells if cell not in MISSING]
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
    return max(merits, key=merits.__getitem__) if most else UNDIVIDED
