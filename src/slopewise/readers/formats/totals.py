"""Rows that sum up a table rather than belong to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.errors import Notes, listing, option
from slopewise.readers.formats.subtotals import TOLERANCE, Label, find_subtotals
from slopewise.readers.marks import TOTAL_LABEL, is_sum_word

#: How many rows at the end are looked at, beside the first; and how many show the usual sizes.
LAST_ROWS, FIRST_ROWS = 4, 50
#: The labels of subtotals are learnt from this many rows, or from fewer that have this many cells.
SAMPLE_ROWS, SAMPLE_CELLS = 5000, 100_000


class _Row(NamedTuple):
    line: int
    cells: tuple[Any, ...]
    figures: Array


class Totals:
    """Is shown all the rows in order, and then names them. A label among `levels` is data.

    Those that it names are left out, unless they are `kept` because each row gets a prediction.
    Subtotals that only their sums show are also kept if the user made their column `categorical`.
    """

    def __init__(self, levels: Collection[str], categorical: Collection[str], kept: bool) -> None:
        self.levels, self.categorical, self.kept = levels, categorical, kept
        self.names: list[str] = []
        self.rows, self.subtotals = 0, list[int]()
        self.labels, self.sums = Counter[tuple[int, str]](), np.zeros(1)
        self.first: list[_Row] = []
        self.last: list[_Row] = []
        self.figures: list[int] = []
        #: The first rows wait here until there are enough to learn the labels of subtotals.
        self.waiting: list[tuple[pl.DataFrame, Array]] = []
        self.subtotal_labels: list[Label] | None = None
        #: The lines among the first rows that may be subtotals.
        self.suspects: list[int] = []

    def see(self, frame: pl.DataFrame, lines: Array, figures: list[int]) -> None:
        self.figures, self.names = figures, frame.columns
        self.waiting.append((frame, lines))
        enough = sum(len(lines) for _, lines in self.waiting) >= _sample_rows(frame)
        if enough or self.subtotal_labels is not None:
            self._count_waiting()

    def _count_waiting(self) -> None:
        if self.waiting and self.subtotal_labels is None:
            self._learn_labels()
        for frame, lines in self.waiting:
            self._count(frame, lines)
        self.waiting = []

    def _learn_labels(self) -> None:
        size = _sample_rows(self.waiting[0][0])
        heads = [frame.head(size) for frame, _ in self.waiting]
        sample = pl.concat(heads, how="vertical_relaxed").head(size)
        lines = np.concatenate([lines[:size] for _, lines in self.waiting])[:size]
        certain, suspect = find_subtotals(sample, self.figures)
        self.subtotal_labels = []
        for label in certain + suspect:
            if label.word in self.levels:
                continue
            if label in certain and self.names[label.place] not in self.categorical:
                self.subtotal_labels.append(label)
            else:
                self.suspects += lines[label.rows(sample)].tolist()

    def _count(self, frame: pl.DataFrame, lines: Array) -> None:
        is_subtotal = np.zeros(len(frame), bool)
        for label in self.subtotal_labels or ():
            is_subtotal |= label.rows(frame)
        for place, column in enumerate(frame):
            if column.dtype != pl.String:
                continue
            if (labelled := column.str.contains(TOTAL_LABEL)).any():
                labels = column.filter(labelled & pl.Series(~is_subtotal))
                self.labels.update((place, cell) for cell in labels)
            # A spreadsheet ends the rows of "North" with one of "North Total".
            if (ends := column.str.contains(" [Tt]otal$")).any():
                before = str(self.last[-1].cells[place]) if self.last else None
                below = column.str.head(-6) == column.shift(1, fill_value=before)
                rows = [row for row in (ends & below).arg_true() if column[row] not in self.levels]
                is_subtotal[rows] = True
        if is_subtotal.any():
            self.subtotals += lines[is_subtotal].tolist()
            frame, lines = frame.filter(~is_subtotal), lines[~is_subtotal]
        values = frame[:, self.figures].cast(pl.Float64, strict=False)

        def some(rows: slice) -> list[_Row]:
            numbers = values[rows].to_numpy() if self.figures else np.empty((len(lines[rows]), 0))
            return list(map(_Row, lines[rows].tolist(), frame[rows].rows(), numbers))

        self.first += some(slice(FIRST_ROWS - len(self.first)))
        self.last = (self.last + some(slice(-LAST_ROWS, None)))[-LAST_ROWS:]
        self.rows += len(frame)
        self.sums = self.sums + [column.sum() for column in values]

    def lines(self, unit: str, notes: Notes) -> list[int]:
        """The subtotals, and the rows at either end that are labelled as totals or hold sums."""
        self._count_waiting()
        totals = sorted(self._labelled_ends() | self._summing_ends())
        verb = "Predicted like any other row" if self.kept else "Left out"
        if self.subtotals:
            note = f"{verb} the subtotals in {_first_of(unit, self.subtotals)}."
            if self.subtotal_labels and not self.kept:
                column = self.names[self.subtotal_labels[0].place]
                note += f" To keep them, pass {option('categorical', column)}."
            notes.warn(note)
        for line in totals:
            notes.warn(f"{verb} {unit} {line}, which sums up the others.")
        suspects = sorted(set(self.suspects) - {*self.subtotals, *totals})
        if suspects and not self.kept:
            notes.warn(
                f"Kept {_first_of(unit, suspects)}, which in some columns hold the sums of the "
                "rows beside them. If they are subtotals, delete them."
            )
        elif not self.kept and (labels := self._remaining_labels(totals)):
            notes.warn(
                f"Kept the rows labelled {listing(labels)}. If they sum up others, delete them."
            )
        return [*self.subtotals, *totals]

    def _remaining_labels(self, left_out: list[int]) -> list[str]:
        ends = {row.line: row for row in self.first + self.last if row.line in left_out}
        gone = Counter(cell for row in ends.values() for cell in enumerate(row.cells))
        labels = {label for _, label in self.labels - gone if label not in self.levels}
        return sorted(filter(is_sum_word, labels))

    def _labelled_ends(self) -> set[int]:
        ends = self.first[:1] + self.last
        if not self.kept:  # in a short table, too few rows would be left to sum up
            ends = self.first[:1] + self.last[max(6 - self.rows, 0) :] if self.rows >= 4 else []
        return {row.line for row in ends if self._is_labelled(row.cells)}

    def _summing_ends(self) -> set[int]:
        found, rest = set(), self.sums
        for row in self.last[::-1][: max(self.rows - 4, 0)]:
            rest = rest - np.nan_to_num(row.figures)
            usual = np.array([other.figures for other in self.first if other.line < row.line])
            if _is_sum(row.figures, rest, usual):
                found.add(row.line)
        if self.rows > 4 and not found:
            top, *below = self.first
            usual = np.array([row.figures for row in below])
            if _is_sum(top.figures, self.sums - np.nan_to_num(top.figures), usual):
                found.add(top.line)
        return found

    def _is_labelled(self, cells: tuple[Any, ...]) -> bool:
        """A word such as "Average" is a level of the data if it comes more than once."""
        words = [
            (j, cell) for j, cell in enumerate(cells) if isinstance(cell, str) and cell.strip()
        ]
        return any(self.labels[word] == 1 and word[1] not in self.levels for word in words[:1])


def _sample_rows(frame: pl.DataFrame) -> int:
    return min(SAMPLE_ROWS, max(SAMPLE_CELLS // frame.width, FIRST_ROWS))


def _first_of(unit: str, lines: list[int]) -> str:
    if len(lines) == 1:
        return f"{unit} {lines[0]}"
    return f"{unit} {lines[0]} and {len(lines) - 1:,} more"


def _is_sum(row: Array, sums: Array, usual: Array) -> bool:
    given = np.isfinite(row + sums)
    if not np.allclose(row[given], sums[given], rtol=TOLERANCE, atol=1e-9):
        return False
    # By chance a row may match sums that are no larger than a row, or multiples of one sum.
    usual = np.nan_to_num(usual[:, given], posinf=0, neginf=0)
    telling = usual[:, np.abs(sums[given]) > 1.5 * np.abs(usual).max(axis=0, initial=0)]
    return telling.shape[1] > 1 and bool(np.linalg.matrix_rank(telling) > 1)
