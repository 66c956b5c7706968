"""Tables from one file or many, held in memory, spilled to disk or read by a cluster."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from slopewise import progress
from slopewise.data.cluster import Cluster
from slopewise.data.parts import Local, Parts
from slopewise.data.spill import Spilled
from slopewise.errors import InputError, Notes, listing
from slopewise.readers.columns import require_unforked
from slopewise.readers.folders import Found, partition_keys
from slopewise.readers.formats.base import File, Reader
from slopewise.readers.formats.columnar import Columnar, declare_folder_levels
from slopewise.readers.formats.totals import Totals
from slopewise.readers.opening import open_file
from slopewise.readers.table import Format, Part, Table, Text, Wanted

#: A table that takes more memory than this goes to disk instead.
MEMORY_BYTES = 450_000_000
#: What a cell takes in an array, and roughly what a label takes as a Python string.
CELL_BYTES = 8
LABEL_BYTES = 60


def file_table(
    found: Found,
    options: Format,
    trained: Format | None,
    known: Collection[str],
    *,
    on_cluster: bool,
) -> Table:
    """`trained` is how a model's training file was read, and `known` its folded column names."""
    require_unforked()
    readers = [open_file(file, trained or Format()) for file in _files(found, options, known)]
    declare_folder_levels([reader for reader in readers if isinstance(reader, Columnar)])
    first = readers[0].table
    for reader in readers[1:]:
        unshared = sorted(set(reader.table.names) ^ set(first.names))
        if unshared:
            raise InputError(
                f"{reader.table.title} and {first.title} differ in columns {listing(unshared)}."
            )

    def read(wanted: Wanted, notes: Notes) -> Parts[Part]:
        fitting = trained is None
        if on_cluster:
            read_file = partial(_read_as_one_part, wanted=wanted, fitting=fitting)
            return Cluster.of_results(read_file, readers).keep()
        return _read_here(readers, wanted, notes, fitting=fitting)

    declared = {reader.origin: reader.table.declared.get(reader.origin, {}) for reader in readers}
    return replace(first, read=read, declared=declared)


def _files(found: Found, options: Format, known: Collection[str]) -> Iterator[File]:
    outer_keys = partition_keys(found.root)
    for title, path in found.paths.items():
        folder = Path(os.path.abspath(path)).parent
        if folder.is_relative_to(found.root):
            folder = folder.relative_to(found.root)
        yield File(path, title, options, known, partition_keys(folder), outer_keys)


def _read_here(
    readers: list[Reader], wanted: Wanted, notes: Notes, *, fitting: bool
) -> Parts[Part]:
    searches = {reader: _search_for_totals(wanted, fitting=fitting) for reader in readers}
    parts = _hold(part for reader in readers for part in reader.parts(wanted, searches[reader]))
    for reader in readers:
        notes.absorb(reader.table.notes)
    total_lines = {}
    for reader, totals in searches.items():
        if totals is not None:
            total_lines[reader.origin] = totals.lines(reader.unit, notes)
    if not any(total_lines.values()):
        return parts
    return parts.map(lambda part: _apply_totals(part, total_lines[part.origin], wanted))


def _read_as_one_part(reader: Reader, wanted: Wanted, *, fitting: bool) -> Part:
    totals = _search_for_totals(wanted, fitting=fitting)
    (part,) = reader.parts(wanted, totals, whole=True)
    if totals is None:
        return part
    return _apply_totals(part, totals.lines(reader.unit, Notes()), wanted)


def _search_for_totals(wanted: Wanted, *, fitting: bool) -> Totals | None:
    """None if every row must be fitted, because its target comes beside the file."""
    if not fitting:
        return Totals(wanted.levels, categorical=(), kept=not wanted.labelled)
    if not wanted.labelled:
        return None
    categorical = set(wanted.verbatim) - set(wanted.labels)
    return Totals(wanted.levels, categorical, kept=False)


def _apply_totals(part: Part, total_lines: list[int], wanted: Wanted) -> Part:
    """Totals are left out of a fit or a score, but only marked where each row gets a prediction."""
    if wanted.labelled:
        return part.without(total_lines)
    return part.changed(totals=total_lines)


def _hold(parts: Iterator[Part]) -> Parts[Part]:
    """In memory, or on disk if they turn out to be too large."""
    parts = _with_progress(parts)
    held = []
    size = 0.0
    for part in parts:
        held.append(part)
        size += _bytes_of(part)
        if size > MEMORY_BYTES:
            released = (held.pop(0) for _ in range(len(held)))  # each is freed once it is written
            return Spilled.of(chain(released, parts))
    return Local(held)


def _with_progress(parts: Iterator[Part]) -> Iterator[Part]:
    rows = 0
    for part in parts:
        rows += part.length
        progress.tell(stage="Reading", rows=rows)
        yield part


def _bytes_of(part: Part) -> float:
    row_bytes: float = CELL_BYTES * len(part.columns)
    if part.matrix is not None:
        row_bytes += part.matrix.row_bytes
    labels = sum(len(column.labels) for column in part.columns.values() if isinstance(column, Text))
    return part.length * row_bytes + LABEL_BYTES * labels
