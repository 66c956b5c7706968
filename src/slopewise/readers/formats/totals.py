"""Rows that sum up a table rather than belong to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import Notes

_WORDS = "(grand |sub)?totals?|sums?|summe|gesamt|totale|합계|총계|合計|合计|average|mean|all"
_LABEL = rf"(?i)^\s*({_WORDS})\b\W*(\(.*\))?\s*$"
#: How many rows at the end are looked at, beside the first; and how many show the usual sizes.
LAST_ROWS, FIRST_ROWS = 4, 50


class Totals:
    """Is shown all the rows in order, and then names them. A label among `levels` is data."""

    def __init__(self, levels: Collection[str]) -> None:
        self.levels, self.rows, self.subtotals = levels, 0, list[int]()
        self.labels, self.sums = Counter[tuple[int, str]](), np.zeros(1)
        #: Some rows, each as its number, its cells and its figures.
        self.first: list[tuple[int, tuple[Any, ...], Array]] = []
        self.last = self.first[:]

    def see(self, frame: pl.DataFrame, lines: Array, figures: list[int]) -> None:
        kept, columns = np.ones(len(frame), bool), frame.get_columns()
        for place, column in enumerate(columns):
            if column.dtype != pl.String:
                continue
            self.labels.update((place, cell) for cell in column.filter(column.str.contains(_LABEL)))
            # A spreadsheet ends the rows of "North" with one of "North Total".
            if (ends := column.str.contains(" [Tt]otal$")).any():
                before = str(self.last[-1][1][place]) if self.last else None
                below = column.str.head(-6) == column.shift(1, fill_value=before)
                kept[[r for r in (ends & below).arg_true() if column[r] not in self.levels]] = False
        self.subtotals += lines[~kept].tolist()
        if not kept.all():
            frame, lines = frame.filter(kept), lines[kept]
        values = frame[:, figures].cast(pl.Float64, strict=False)

        def some(rows: slice) -> list[Any]:
            numbers = values[rows].to_numpy() if figures else np.empty((len(lines[rows]), 0))
            return list(zip(lines[rows].tolist(), frame[rows].rows(), numbers, strict=True))

        self.first += some(slice(FIRST_ROWS - len(self.first)))
        self.last = (self.last + some(slice(-LAST_ROWS, None)))[-LAST_ROWS:]
        self.rows, self.sums = self.rows + len(frame), self.sums + [one.sum() for one in values]

    def lines(self, unit: str, notes: Notes) -> list[int]:
        """Those labelled as totals at either end, and last rows that hold the sums of all above."""
        if self.subtotals:
            more = f" and {len(self.subtotals) - 1:,} more" * (len(self.subtotals) > 1)
            notes.warn(f"Left out the subtotals in {unit} {self.subtotals[0]}{more}.")
        ends = self.first[:1] + self.last[max(6 - self.rows, 0) :] if self.rows >= 4 else []
        found, above = {line for line, cells, _ in ends if self._is_labelled(cells)}, self.sums
        for line, _, row in self.last[::-1][: max(self.rows - 4, 0)]:
            above = above - np.nan_to_num(row)
            usual = np.array([values for other, _, values in self.first if other < line])
            found |= {line} if _is_sum(row, above, usual) else set()
        for line in sorted(found):
            notes.warn(f"Left out {unit} {line}, which sums up the others.")
        return [*self.subtotals, *found]

    def _is_labelled(self, cells: tuple[Any, ...]) -> bool:
        """A word such as "Average" is a level of the data if it comes more than once."""
        words = [
            (j, cell) for j, cell in enumerate(cells) if isinstance(cell, str) and cell.strip()
        ]
        return any(self.labels[word] == 1 and word[1] not in self.levels for word in words[:1])


def _is_sum(row: Array, sums: Array, usual: Array) -> bool:
    given = np.isfinite(row + sums)
    if not np.allclose(row[given], sums[given], rtol=1e-4, atol=1e-9):
        return False
    # By chance a row may match sums that are no larger than a row, or multiples of one sum.
    usual = np.nan_to_num(usual[:, given], posinf=0, neginf=0)
    telling = usual[:, np.abs(sums[given]) > 1.5 * np.abs(usual).max(axis=0, initial=0)]
    return telling.shape[1] > 1 and bool(np.linalg.matrix_rank(telling) > 1)
