"""Tables from one file or many, held in memory, spilled to disk or read by a cluster."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from slopewise import progress
from slopewise.data.cluster import Cluster
from slopewise.data.parts import Local, Parts
from slopewise.data.spill import Spilled
from slopewise.errors import InputError, Notes, listing
from slopewise.readers.cells import as_text
from slopewise.readers.formats.delimited import Delimited
from slopewise.readers.formats.libsvm import Libsvm, is_libsvm
from slopewise.readers.formats.lines import HEAD_BYTES, chunks, decode
from slopewise.readers.formats.parquet import Parquet
from slopewise.readers.formats.workbook import Workbook
from slopewise.readers.table import Column, Format, Kind, Part, Table, Text

Reader: TypeAlias = Delimited | Parquet | Workbook | Libsvm

#: A table that takes more memory than this goes to disk instead.
MEMORY_BYTES = 450_000_000


def _reader(
    path: Path, title: str, options: Format, known: Collection[str], notes: Notes
) -> Reader:
    """By the file's content, since names mislead."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            return Parquet(path, title)
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return Workbook(path, title, options, known, notes)
        head = b""
        for chunk in chunks(path, title, options.encoding, HEAD_BYTES):
            head += chunk
            if head.count(b"\n") > (options.skip or 0) + 20:
                break
    except OSError as error:
        raise InputError(f"Cannot read {title}: {error.strerror}.") from error
    text = decode(head, title, options.encoding)
    if not options.sep and is_libsvm(text):
        return Libsvm(path, title, options.encoding)
    return Delimited(path, title, text, options, known, notes)


def file_table(
    paths: dict[str, Path], options: Format, known: Collection[str], on_cluster: bool
) -> Table:
    """`paths` has each file under the name that messages give it."""
    notes = Notes()
    readers = [_reader(path, title, options, known, notes) for title, path in paths.items()]
    first, layout = readers[0], readers[0].layout
    for other in readers[1:]:
        if odd := sorted(set(other.layout.names) ^ set(layout.names)):
            raise InputError(f"{other.title} and {first.title} differ in columns {listing(odd)}.")
    notes[:] = dict.fromkeys(notes)

    def read(wanted: list[str], as_text: Collection[str]) -> Parts[Part]:
        if on_cluster:
            parts = Cluster.of_results(lambda one: _joined([*one.parts(wanted, as_text)]), readers)
            return parts.keep()
        return _hold(chain.from_iterable(one.parts(wanted, as_text) for one in readers))

    kind: Kind = (
        "libsvm" if isinstance(first, Libsvm) else "named" if layout.headed else "headerless"
    )
    return Table(
        layout.names, read, first.title, kind, 0, layout.unnamed, options, first.separator, notes
    )


def _hold(parts: Iterator[Part]) -> Parts[Part]:
    held: list[Part] = []
    size = rows = 0
    progress.tell(stage="Reading")

    def counting() -> Iterator[Part]:
        nonlocal rows
        for part in parts:
            rows += part.length
            progress.tell(rows=rows)
            yield part

    counted = counting()
    for part in counted:
        held.append(part)
        size += part.length * (
            8 * len(part.columns) + int(part.matrix.row_bytes if part.matrix else 0)
        )
        size += sum(60 * len(c.labels) for c in part.columns.values() if isinstance(c, Text))
        if size > MEMORY_BYTES:
            return Spilled.of(chain((held.pop(0) for _ in range(len(held))), counted))
    return Local(held)


def _joined(parts: list[Part]) -> Part:
    """The parts of one file as one, since a task on a cluster has a single result."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if first.matrix:
        raise InputError(
            f"{first.place(0)}: a cluster reads LIBSVM files of up to 16 MB. Split it."
        )
    columns: dict[str, Column] = {}
    for name in first.columns:
        pieces: list[Any] = [part.columns[name] for part in parts]
        texts = any(isinstance(piece, Text) for piece in pieces)
        columns[name] = (
            _joined_text([as_text(piece) for piece in pieces]) if texts else np.concatenate(pieces)
        )
    numbers = np.concatenate([np.asarray(part.numbers) for part in parts])
    return Part(columns, len(numbers), first.origin, numbers)


def _joined_text(pieces: list[Text]) -> Text:
    numbers: dict[str, int] = {}
    codes = [
        p.spread(np.array([numbers.setdefault(label, len(numbers)) for label in p.labels], int), -1)
        for p in pieces
    ]
    return Text(np.concatenate(codes), list(numbers), pieces[0].declared)
