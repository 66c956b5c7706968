"""Rows that sum up a table rather than belong to it."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import Notes

_LABEL = re.compile(
    r"(?i)((grand "
    r"|sub)?totals?|sums?|summe|gesamt|totale|합계|총계|合計|合计|average|mean|all)\b\W*(\(.*\))?"
)
#: How many rows at the end are looked at, beside the first.
LAST_ROWS = 4


def without_summaries(
    frame: pl.DataFrame, numbers: Array, unit: str, whole: bool, notes: Notes
) -> tuple[pl.DataFrame, Array]:
    """The other rows and their `numbers`, with a warning that names each line or row left out."""
    for row in reversed(_summary_rows(frame, whole)):
        notes.warn(f"Left out {unit} {numbers[row]}, which sums up the others.")
        frame, numbers = pl.concat([frame[:row], frame[row + 1 :]]), np.delete(numbers, row)
    return frame, numbers


def _summary_rows(frame: pl.DataFrame, whole: bool) -> list[int]:
    """Those labelled as totals, or if this is the `whole` table, that hold the sums above them."""
    if len(frame) < 4:
        return []
    last = range(max(len(frame) - LAST_ROWS, 2), len(frame))
    found = {row for row in [*[0] * whole, *last] if _is_labelled(frame, row)}
    numbers = frame.select(pl.selectors.numeric())
    if whole and numbers.width > 1:
        values = numbers.cast(pl.Float64).to_numpy()
        found |= {row for row in last if row > 3 and _is_sum(values[row], values[:row])}
    return sorted(found)


def _is_labelled(frame: pl.DataFrame, row: int) -> bool:
    """A word such as "Average" is a level of the data if it comes more than once."""
    for place, cell in enumerate(frame.row(row)):
        if isinstance(cell, str) and cell.strip():
            return (
                bool(_LABEL.fullmatch(cell.strip())) and (frame.to_series(place) == cell).sum() == 1
            )
    return False


def _is_sum(row: Array, above: Array) -> bool:
    given = np.isfinite(row)
    above = np.nan_to_num(above[:, given], posinf=0, neginf=0)
    sums = above.sum(axis=0)
    if not np.allclose(row[given], sums, rtol=1e-4, atol=1e-9):
        return False
    # By chance a row may match sums that are no larger than a row, or multiples of one sum.
    telling = above[:, np.abs(sums) > 1.5 * np.abs(above).max(axis=0)]
    return telling.shape[1] > 1 and np.linalg.matrix_rank(telling) > 1
