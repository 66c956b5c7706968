"""Fixed effects: each level of a grouping gets an effect that is fitted and saved, but not listed.

During a fit their indicators follow the features. Afterwards they add to the offset.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.readers.cells import ColumnType
from slopewise.readers.table import Part
from slopewise.terms.groups import Grouping
from slopewise.terms.levels import Levels

MILLISECONDS_A_DAY = 86_400_000


@dataclass(frozen=True, eq=False)
class FixedEffect:
    grouping: Grouping
    readings: list[ColumnType]
    #: The training rows of each level. One that is all one class, or all zero, has none.
    rows: Array
    #: (outputs, levels), which average to zero over the rows. None until the model is fitted.
    effects: Array | None = None
    #: The connected set of each level, if the levels of two fixed effects fall into several.
    connected_set: Array | None = None

    def scores(self, codes: Array) -> Array:
        """A new level, of code −1, gets the average."""
        assert self.effects is not None
        return np.where(codes < 0, 0.0, self.effects.take(codes, axis=1))

    def cell(self, part: Part, row: int) -> str:
        return ":".join(part.cell(name, row) for name in self.grouping.columns)

    def labels(self) -> Any:
        """Of the levels, as a Polars series."""
        import polars as pl

        grouping = self.grouping
        cells = np.arange(len(grouping)) if grouping.cells is None else grouping.cells.numbers
        places = np.unravel_index(np.asarray(cells), list(map(len, grouping.values)))
        each = zip(grouping.values, self.readings, places, strict=True)
        names = [_as_text(levels, reading).gather(chosen) for levels, reading, chosen in each]
        return pl.select(pl.concat_str(names, separator=":")).to_series()


def _as_text(levels: Levels, reading: ColumnType) -> Any:
    import polars as pl

    series = pl.Series(levels.labels if levels.numbers is None else levels.numbers)
    if reading.kind != "date":
        return series.cast(str)
    moments = (series * MILLISECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    return moments.dt.to_string("%F %T").str.strip_suffix(" 00:00:00")
