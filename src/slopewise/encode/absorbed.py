"""Columns whose levels each get an effect that is fitted and saved, but is no feature."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.readers.cells import ColumnType
from slopewise.readers.table import Part
from slopewise.terms.groups import Grouping


@dataclass(frozen=True, eq=False)
class Absorbed:
    grouping: Grouping
    readings: list[ColumnType]
    #: The training rows of each level. One that is all one class, or all zero, has none.
    rows: Array
    #: (outputs, levels), which average to zero over the rows. None until the model is fitted.
    effects: Array | None = None

    def scores(self, codes: Array) -> Array:
        """A new level, of code −1, gets the average."""
        effects: Any = self.effects
        return np.where(codes < 0, 0.0, effects.take(codes, axis=1))

    def cell(self, part: Part, row: int) -> str:
        return ":".join(part.cell(name, row) for name in self.grouping.columns)

    def labels(self) -> Any:
        """Of the levels, as a Polars series."""
        import polars as pl

        grouping, names = self.grouping, []
        cells = np.arange(len(grouping)) if grouping.cells is None else grouping.cells.numbers
        places = np.unravel_index(np.asarray(cells), list(map(len, grouping.values)))
        for values, reading, own in zip(grouping.values, self.readings, places, strict=True):
            series = pl.Series(values.labels if values.numbers is None else values.numbers)
            if reading.kind == "date":
                series = (series * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
                series = series.dt.to_string("%F %T").str.strip_suffix(" 00:00:00")
            names.append(series.cast(str).gather(own))
        return pl.select(pl.concat_str(names, separator=":")).to_series()
