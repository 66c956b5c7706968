"""What the readers of all the file formats share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.readers.columns import from_polars
from slopewise.readers.formats.totals import Totals
from slopewise.readers.table import Column, Format, Part, Table, Wanted


class File(NamedTuple):
    """A file to read, with all that its reader is told."""

    path: Path
    #: What messages call it.
    title: str
    options: Format
    #: The folded names of the columns that a model expects.
    known: Collection[str]
    #: The folders named "key=value" on the way to it: below the folder that was named, and above.
    keys: Mapping[str, str | None]
    outer_keys: Mapping[str, str | None]

    def read_with(self, **options: Any) -> File:
        return self._replace(options=replace(self.options, **options))


class Reader:
    """One file. `table` describes it, but for how to read it."""

    table: Table
    #: What a message calls a row, and the columns that mostly hold figures, if it may have totals.
    unit = "row"
    figures: list[int] | None = None

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Any]]:
        """Runs of rows, with the number of each."""
        raise NotImplementedError

    @property
    def origin(self) -> str:
        return f"{self.table.title}, {self.unit}"

    def parts(
        self, wanted: Wanted, totals: Totals | None, *, whole: bool = False
    ) -> Iterator[Part]:
        """All the rows, which `totals` is shown on the way. If `whole`, they come as one part."""
        runs: Iterable[tuple[pl.DataFrame, Any]] = self.frames(wanted)
        if whole:
            frames, numbers = zip(*runs, strict=True)
            runs = [(pl.concat(frames, how="vertical_relaxed"), np.concatenate(numbers))]
        for frame, lines in runs:
            if totals and self.figures is not None:
                totals.see(frame, lines, self.figures)
            yield Part(self._columns(frame, wanted), len(lines), self.origin, lines)

    def _columns(self, frame: pl.DataFrame, wanted: Wanted) -> dict[str, Column]:
        columns = {}
        for name in wanted.names:
            series = frame.get_column(name)
            if name in wanted.labels and name in self.table.untyped:
                series = _as_integers_if_exact(series)
            columns[name] = from_polars(series, self.table.categories.get(name))
        return columns


def _as_integers_if_exact(labels: pl.Series) -> pl.Series:
    """Integers are far quicker to code than text. They serve if each prints as it was written."""
    if labels.dtype != pl.String:
        return labels
    integers = labels.cast(pl.Int64, strict=False)
    if integers.has_nulls() or not integers.cast(pl.String).equals(labels):
        return labels
    return integers
