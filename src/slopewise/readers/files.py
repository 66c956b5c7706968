"""Tables from one file or many, held in memory, spilled to disk or read by a cluster."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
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
from slopewise.readers.formats.totals import Totals
from slopewise.readers.opening import open_file
from slopewise.readers.table import Format, Part, Table, Text, Wanted

#: A table that takes more memory than this goes to disk instead.
MEMORY_BYTES = 450_000_000


def file_table(
    found: Found, options: Format, trained: Format | None, known: Collection[str], on_cluster: bool
) -> Table:
    """`trained` is how a model's training file was read, and `known` its folded column names."""
    require_unforked()
    readers = []
    for title, path in found.paths.items():
        folder = Path(os.path.abspath(path)).parent
        below = folder.relative_to(found.root) if folder.is_relative_to(found.root) else folder
        file = File(path, title, options, known, partition_keys(below), partition_keys(found.root))
        readers.append(open_file(file, trained or Format()))
    first = readers[0].table
    for other in (reader.table for reader in readers[1:]):
        if odd := sorted(set(other.names) ^ set(first.names)):
            raise InputError(f"{other.title} and {first.title} differ in columns {listing(odd)}.")

    def read(wanted: Wanted, notes: Notes) -> Parts[Part]:
        predicting = trained is not None and not wanted.labelled
        categorical = set(wanted.verbatim) - set(wanted.labels) if trained is None else set()

        def new_totals() -> Totals | None:
            if wanted.labelled or predicting:
                return Totals(wanted.levels, categorical, kept=predicting)
            return None  # the rows are paired with values that come beside them

        def settled(part: Part, total_lines: list[int]) -> Part:
            return part.changed(totals=total_lines) if predicting else part.without(total_lines)

        def whole(reader: Reader) -> Part:
            totals = new_totals()
            (part,) = reader.parts(wanted, totals, whole=True)
            return settled(part, totals.lines(reader.unit, Notes()) if totals else [])

        if on_cluster:
            return Cluster.of_results(whole, readers).keep()
        each = [(reader, new_totals()) for reader in readers]
        parts = _hold(chain.from_iterable(reader.parts(wanted, totals) for reader, totals in each))
        for reader in readers:
            notes.absorb(reader.table.notes)
        lines = {r.origin: totals.lines(r.unit, notes) if totals else [] for r, totals in each}
        if not any(lines.values()):
            return parts
        return parts.map(lambda part: settled(part, lines[part.origin]))

    declared = {reader.origin: reader.table.declared.get(reader.origin, {}) for reader in readers}
    return replace(first, read=read, declared=declared)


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
