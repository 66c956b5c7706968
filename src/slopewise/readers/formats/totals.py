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
LAST_ROWS = 4
FIRST_ROWS = 50
#: The labels of subtotals are learnt from this many rows, or from fewer that have this many cells.
SAMPLE_ROWS = 5000
SAMPLE_CELLS = 100_000
#: Fewer rows than these are not taken to be summed up: by a row that is labelled as a total, and
#: by one that only holds their sums, which may be chance.
MIN_ROWS_OF_LABELLED = 2
MIN_ROWS_OF_SUM = 4
#: A sum tells something only if it is this many times the largest value of its column.
MIN_SUM_RATIO = 1.5


class _Row(NamedTuple):
    line: int
    cells: tuple[Any, ...]
    figures: Array


class Totals:
    """Is shown all the rows in order, and then names them. A label among `levels` is data.

    Those that it names are left out, unless they are `kept` because each row gets a prediction.
    Subtotals that only their sums show are also kept if the user made their column `categorical`.
    """

    def __init__(
        self, levels: Collection[str], categorical: Collection[str], *, kept: bool
    ) -> None:
        self.levels = levels
        self.categorical = categorical
        self.kept = kept
        #: The names of the columns, and the places of those that hold figures.
        self.names: list[str] = []
        self.figures: list[int] = []
        #: The lines of the subtotals, which count towards none of the following.
        self.subtotals: list[int] = []
        self.rows = 0
        self.sums = np.zeros(1)
        self.first: list[_Row] = []
        self.last: list[_Row] = []
        #: How often a word such as "Total" has come, by its column's place and its spelling.
        self.labels: Counter[tuple[int, str]] = Counter()
        #: The first rows wait here until there are enough to learn the labels of subtotals.
        self.waiting: list[tuple[pl.DataFrame, Array]] = []
        self.subtotal_labels: list[Label] | None = None
        #: The lines among the first rows that may be subtotals.
        self.suspects: list[int] = []

    def see(self, frame: pl.DataFrame, lines: Array, figures: list[int]) -> None:
        self.figures = figures
        self.names = frame.columns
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
            if column.dtype == pl.String:
                self._count_labels(column, place, is_subtotal)
                is_subtotal[self._group_totals(column, place)] = True
        if is_subtotal.any():
            self.subtotals += lines[is_subtotal].tolist()
            frame = frame.filter(~is_subtotal)
            lines = lines[~is_subtotal]

        values = frame[:, self.figures].cast(pl.Float64, strict=False)
        self.first += _rows_at(slice(FIRST_ROWS - len(self.first)), frame, lines, values)
        self.last += _rows_at(slice(-LAST_ROWS, None), frame, lines, values)
        self.last = self.last[-LAST_ROWS:]
        self.rows += len(frame)
        self.sums = self.sums + [column.sum() for column in values]

    def _count_labels(self, column: pl.Series, place: int, is_subtotal: Array) -> None:
        is_label = column.str.contains(TOTAL_LABEL)
        if is_label.any():
            labels = column.filter(is_label & pl.Series(~is_subtotal))
            self.labels.update((place, label) for label in labels)

    def _group_totals(self, column: pl.Series, place: int) -> list[int]:
        """The rows such as "North Total", with which a spreadsheet ends those of "North"."""
        ends_in_total = column.str.contains(" [Tt]otal$")
        if not ends_in_total.any():
            return []
        cell_before = None
        if self.last:
            cell_before = str(self.last[-1].cells[place])
        group = column.str.head(-len(" Total"))
        is_below_group = group == column.shift(1, fill_value=cell_before)
        rows = (ends_in_total & is_below_group).arg_true()
        return [row for row in rows if column[row] not in self.levels]

    def lines(self, unit: str, notes: Notes) -> list[int]:
        """The subtotals, and the rows at either end that are labelled as totals or hold sums."""
        self._count_waiting()
        totals = sorted(self._labelled_ends() | self._summing_ends())
        if self.kept:
            self._note_predicted(totals, unit, notes)
        else:
            self._note_left_out(totals, unit, notes)
            self._note_doubtful(totals, unit, notes)
        return [*self.subtotals, *totals]

    def _note_predicted(self, totals: list[int], unit: str, notes: Notes) -> None:
        if self.subtotals:
            where = _first_of(unit, self.subtotals)
            notes.warn(f"Predicted the subtotals in {where} like any other row.")
        for line in totals:
            notes.warn(f"Predicted {unit} {line}, which sums up the others, like any other row.")

    def _note_left_out(self, totals: list[int], unit: str, notes: Notes) -> None:
        if self.subtotals:
            note = f"Left out the subtotals in {_first_of(unit, self.subtotals)}."
            if self.subtotal_labels:
                column = self.names[self.subtotal_labels[0].place]
                note += f" To keep them, pass {option('categorical', column)}."
            notes.warn(note)
        for line in totals:
            notes.warn(f"Left out {unit} {line}, which sums up the others.")

    def _note_doubtful(self, totals: list[int], unit: str, notes: Notes) -> None:
        suspects = sorted(set(self.suspects) - {*self.subtotals, *totals})
        labels = self._remaining_labels(totals)
        if suspects:
            notes.warn(
                f"Kept {_first_of(unit, suspects)}, which in some columns hold the sums of the "
                "rows beside them. If they are subtotals, delete them."
            )
        elif labels:
            notes.warn(
                f"Kept the rows labelled {listing(labels)}. If they sum up others, delete them."
            )

    def _remaining_labels(self, left_out: list[int]) -> list[str]:
        """The words such as "Total" that stand in rows which are not left out."""
        ends = {row.line: row for row in self.first + self.last if row.line in left_out}
        gone = Counter(cell for row in ends.values() for cell in enumerate(row.cells))
        labels = {label for _, label in self.labels - gone if label not in self.levels}
        return sorted(filter(is_sum_word, labels))

    def _last_rows(self, spared: int) -> list[_Row]:
        """From the end upwards, those that have at least `spared` rows above them."""
        return self.last[::-1][: max(self.rows - spared, 0)]

    def _labelled_ends(self) -> set[int]:
        if self.kept:
            ends = self.first[:1] + self.last
        elif self.rows >= LAST_ROWS:
            ends = self.first[:1] + self._last_rows(spared=MIN_ROWS_OF_LABELLED)
        else:
            ends = []
        return {row.line for row in ends if self._is_labelled(row.cells)}

    def _summing_ends(self) -> set[int]:
        found = set()
        sums_above = self.sums
        for row in self._last_rows(spared=MIN_ROWS_OF_SUM):
            sums_above = sums_above - np.nan_to_num(row.figures)
            usual = np.array([other.figures for other in self.first if other.line < row.line])
            if _is_sum(row.figures, sums_above, usual):
                found.add(row.line)
        if self.rows > MIN_ROWS_OF_SUM and not found:
            top, *below = self.first
            usual = np.array([row.figures for row in below])
            if _is_sum(top.figures, self.sums - np.nan_to_num(top.figures), usual):
                found.add(top.line)
        return found

    def _is_labelled(self, cells: tuple[Any, ...]) -> bool:
        """By its first text. A word such as "Average" is data if it comes more than once."""
        for place, cell in enumerate(cells):
            if isinstance(cell, str) and cell.strip():
                return self.labels[place, cell] == 1 and cell not in self.levels
        return False


def _rows_at(rows: slice, frame: pl.DataFrame, lines: Array, values: pl.DataFrame) -> list[_Row]:
    """`values` holds the frame's figures as numbers."""
    lines = lines[rows]
    figures = np.empty((len(lines), 0))
    if values.width:
        figures = values[rows].to_numpy()
    return list(map(_Row, lines.tolist(), frame[rows].rows(), figures))


def _sample_rows(frame: pl.DataFrame) -> int:
    return min(SAMPLE_ROWS, max(SAMPLE_CELLS // frame.width, FIRST_ROWS))


def _first_of(unit: str, lines: list[int]) -> str:
    if len(lines) == 1:
        return f"{unit} {lines[0]}"
    return f"{unit} {lines[0]} and {len(lines) - 1:,} more"


def _is_sum(row: Array, sums: Array, usual: Array) -> bool:
    """Whether the row holds the `sums`, beyond chance. `usual` holds some of the summed rows."""
    given = np.isfinite(row + sums)
    if not np.allclose(row[given], sums[given], rtol=TOLERANCE, atol=1e-9):
        return False
    # By chance a row may match sums that are no larger than a row, or multiples of one sum.
    usual = np.nan_to_num(usual[:, given], posinf=0, neginf=0)
    largest = np.abs(usual).max(axis=0, initial=0)
    telling = usual[:, np.abs(sums[given]) > MIN_SUM_RATIO * largest]
    return telling.shape[1] > 1 and bool(np.linalg.matrix_rank(telling) > 1)
