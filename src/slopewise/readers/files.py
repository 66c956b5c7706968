"""Tables from one file or many, held in memory, spilled to disk or read by a cluster."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from slopewise import progress
from slopewise.data.cluster import Cluster
from slopewise.data.parts import Local, Parts
from slopewise.data.spill import Spilled
from slopewise.errors import InputError, Notes, listing
from slopewise.readers.columns import require_unforked
from slopewise.readers.formats import columnar
from slopewise.readers.formats.base import Reader
from slopewise.readers.formats.delimited import Delimited
from slopewise.readers.formats.libsvm import Libsvm, is_libsvm
from slopewise.readers.formats.text import MAX_LINE_BYTES, chunks, decode, unpacked
from slopewise.readers.formats.totals import Totals
from slopewise.readers.formats.workbook import Workbook
from slopewise.readers.table import Format, Part, Table, Text, Wanted

#: A table that takes more memory than this goes to disk instead.
MEMORY_BYTES = 450_000_000
HEAD_BYTES = 1 << 18

#: By how a file starts, since names mislead: its format, and how to read it if that can be done.
FORMATS: list[tuple[bytes, str, Any]] = [
    (rb"PAR1[^\n]*[\0\x15]", "Parquet", columnar.parquet),
    (rb"ARROW1\0", "Arrow", partial(columnar.arrow, "open_file")),
    (rb"\xff\xff\xff\xff", "Arrow", partial(columnar.arrow, "open_stream")),
    (rb'\s*\{ *"[^"]*" *:', "JSON lines", columnar.json_rows),
    (rb"\s*\[\s*\{", "JSON", columnar.json_rows),
    (rb"(?i)(\s|%[^\n]*\n)*@relation\s", "ARFF", columnar.arff),
    (rb"<stata_dta>|[h-s][\x01\x02]\x01\0", "Stata", partial(columnar.statistical, "read_dta")),
    (rb"\$FL[23]@", "SPSS", partial(columnar.statistical, "read_sav")),
    (rb"\0{12}\xc2\xea\x81\x60", "SAS", partial(columnar.statistical, "read_sas7bdat")),
    (rb"HEADER RECORD\*{7}LIB", "SAS transport", partial(columnar.statistical, "read_xport")),
    (rb"\x89HDF", "HDF5", None), (rb"SQLite format", "SQLite", None), (rb"%PDF-", "PDF", None),
    (rb"\x93NUMPY", "NumPy", None), (rb"\x80[\x02-\x05]", "pickle", None),
    (rb"(RDX\d\n)?X\n\0", "R data", None), (rb"ORC[\0-\x1f]\0", "ORC", None),
    (rb"Obj\x01", "Avro", None), (rb"7z\xbc\xaf", "7-Zip", None), (rb"Rar!\x1a", "RAR", None),
    (rb"\x28\xb5\x2f\xfd", "Zstandard", None), (rb"(?s).{257}ustar", "tar", None),
    (rb"(?i)\s*<(\?xml|!doctype|html|table)", "XML or HTML", None),
    (rb'\s*\{\s*\n\s*"', "nested JSON", None), (rb"MATLAB \d", "MATLAB", None),
]  # fmt: skip


def _reader(path: Path, title: str, options: Format, known: Collection[str], many: bool) -> Reader:
    with unpacked(path, title) as stream:
        start = stream.read(HEAD_BYTES)
        stream.seek(0)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return Workbook(stream.read(), title, options, known)
        for pattern, kind, read in FORMATS:
            if not re.match(pattern, start.removeprefix(b"\xef\xbb\xbf")):
                continue
            if read is None:
                raise InputError(
                    f"{title} is {kind}, which is not read. Save it as CSV or Parquet."
                )
            lazy = kind == "Parquet" and isinstance(stream, io.BufferedReader)
            source = path if lazy else io.BytesIO(stream.read().removeprefix(b"\xef\xbb\xbf"))
            return columnar.Columnar(source, title, kind, read, options, many)
    head = b""
    for chunk in chunks(path, title, options.encoding, HEAD_BYTES):
        head += chunk
        if head.count(b"\n") > (options.skip or 0) + 20 or len(head) > MAX_LINE_BYTES:
            break
    text = decode(head, title, options.encoding)
    if not options.sep and is_libsvm(text):
        return Libsvm(path, title, options)
    return Delimited(path, title, text, options, known)


def file_table(
    paths: dict[str, Path], options: Format, known: Collection[str], on_cluster: bool, many: bool
) -> Table:
    """`paths` has each file under the name that messages give it. `many`: a folder or glob did."""
    require_unforked()
    readers = [_reader(path, title, options, known, many) for title, path in paths.items()]
    first = readers[0].table
    for other in (reader.table for reader in readers[1:]):
        if odd := sorted(set(other.names) ^ set(first.names)):
            raise InputError(f"{other.title} and {first.title} differ in columns {listing(odd)}.")

    def read(wanted: Wanted, notes: Notes) -> Parts[Part]:
        def whole(reader: Reader) -> Part:
            (part,) = reader.parts(wanted, totals := Totals(wanted.levels), whole=True)
            return part.without(totals.lines(reader.unit, Notes()))

        if on_cluster:
            return Cluster.of_results(whole, readers).keep()
        each = [(reader, Totals(wanted.levels)) for reader in readers]
        parts = _hold(chain.from_iterable(reader.parts(wanted, totals) for reader, totals in each))
        for reader in readers:
            notes.absorb(reader.table.notes)
        gone = {reader.origin: totals.lines(reader.unit, notes) for reader, totals in each}
        return parts.map(lambda p: p.without(gone[p.origin])) if any(gone.values()) else parts

    return replace(first, read=read)


def _hold(parts: Iterator[Part]) -> Parts[Part]:
    def counted(rows: int = 0) -> Iterator[Part]:
        for part in parts:
            progress.tell(stage="Reading", rows=(rows := rows + part.length))
            yield part

    held, size, stream = list[Part](), 0.0, counted()
    for part in stream:
        held.append(part)
        size += part.length * (
            8 * len(part.columns) + (part.matrix.row_bytes if part.matrix else 0)
        )
        size += sum(60 * len(c.labels) for c in part.columns.values() if isinstance(c, Text))
        if size > MEMORY_BYTES:
            return Spilled.of(chain((held.pop(0) for _ in range(len(held))), stream))
    return Local(held)
