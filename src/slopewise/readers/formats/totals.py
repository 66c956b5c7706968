"""Rows that sum up a table rather than belong to it."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import Notes

_WORDS = "(grand |sub)?totals?|sums?|summe|gesamt|totale|합계|총계|合計|合计|average|mean|all"
_LABEL = re.compile(rf"(?i)({_WORDS})\b\W*(\(.*\))?")
#: How many rows at the end are looked at, beside the first.
LAST_ROWS = 4


class Summaries:
    """Is shown a table's chunks in order, and takes the summary rows out."""

    def __init__(self, unit: str, notes: Notes) -> None:
        #: What a row is called in a note: "line" or "row".
        self.unit, self.notes = unit, notes
        #: The sum of each column over the earlier chunks, or None before the first.
        self.earlier: Array | None = None
        #: The last cell so far of each text column.
        self.above: dict[str, str | None] = {}

    def removed(
        self, frame: pl.DataFrame, numbers: Array, last: bool
    ) -> tuple[pl.DataFrame, Array]:
        """The other rows and their `numbers`, with a warning that names the rows left out."""
        if subtotals := self._subtotals(frame):
            more = f" and {len(subtotals) - 1:,} more" * (len(subtotals) > 1)
            self.notes.warn(f"Left out the subtotals in {self.unit} {numbers[subtotals[0]]}{more}.")
            frame, numbers = _without(frame, numbers, subtotals)
        if not last:
            sums = [one.sum() if one.dtype.is_numeric() else np.nan for one in frame]
            self.earlier = np.array(sums, float) + (0 if self.earlier is None else self.earlier)
            return frame, numbers
        totals = self._totals(frame)
        for row in totals:
            self.notes.warn(f"Left out {self.unit} {numbers[row]}, which sums up the others.")
        return _without(frame, numbers, totals)

    def _subtotals(self, frame: pl.DataFrame) -> list[int]:
        """A spreadsheet ends the rows of "North" with one of "North Total"."""
        found: set[int] = set()
        for column in frame:
            if column.dtype == pl.String and len(column):
                ends = column.str.ends_with(" Total") | column.str.ends_with(" total")
                if ends.any():
                    above = column.shift(1, fill_value=self.above.get(column.name))
                    found.update((ends & (column.str.head(-6) == above)).arg_true())
                self.above[column.name] = column[-1]
        return sorted(found)

    def _totals(self, frame: pl.DataFrame) -> list[int]:
        """Those labelled as totals, and those that hold the sums of all the rows above them."""
        whole = self.earlier is None
        if whole and len(frame) < 4:
            return []
        last = range(max(len(frame) - LAST_ROWS, 2 * whole), len(frame))
        found = {row for row in [*[0] * whole, *last] if _is_labelled(frame, row)}
        numeric = [kind.is_numeric() for kind in frame.dtypes]
        if sum(numeric) > 1:
            values = frame[:, numeric].cast(pl.Float64).to_numpy()
            earlier = np.zeros(sum(numeric)) if self.earlier is None else self.earlier[numeric]
            late = (row for row in last if row > 3 or not whole)
            found |= {row for row in late if _is_sum(values[row], values[:row], earlier)}
        return sorted(found)


def _without(frame: pl.DataFrame, numbers: Array, rows: list[int]) -> tuple[pl.DataFrame, Array]:
    if not rows:
        return frame, numbers
    return frame[np.delete(np.arange(len(frame)), rows)], np.delete(numbers, rows)


def _is_labelled(frame: pl.DataFrame, row: int) -> bool:
    """A word such as "Average" is a level of the data if it comes more than once."""
    for place, cell in enumerate(frame.row(row)):
        if isinstance(cell, str) and cell.strip():
            return (
                bool(_LABEL.fullmatch(cell.strip())) and (frame.to_series(place) == cell).sum() == 1
            )
    return False


def _is_sum(row: Array, above: Array, earlier: Array) -> bool:
    given = np.isfinite(row + earlier)
    sums = (earlier + above.sum(axis=0, where=np.isfinite(above)))[given]
    if not np.allclose(row[given], sums, rtol=1e-4, atol=1e-9):
        return False
    # By chance a row may match sums that are no larger than a row, or multiples of one sum.
    above = np.nan_to_num(above[:, given], posinf=0, neginf=0)
    telling = above[:, np.abs(sums) > 1.5 * np.abs(above).max(axis=0, initial=0)]
    return telling.shape[1] > 1 and bool(earlier.any() or np.linalg.matrix_rank(telling) > 1)
