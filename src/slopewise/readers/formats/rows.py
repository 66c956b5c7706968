"""The first rows of a file or sheet, and what those that hold data look like."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from slopewise.readers.marks import MISSING, is_figure

#: The layout is found from this many rows, not counting comments.
HEAD_ROWS = 200
#: A row that fills less than this share of the columns in use may be a title.
MIN_FILLED_SHARE = 0.6
#: Numbers in this range may be years that name columns.
YEARS = range(1700, 2101)


class Row(NamedTuple):
    #: The lines on which it starts and ends, from 1.
    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_figures(self) -> bool:
        return any(map(is_figure, self.cells))

    @property
    def year_places(self) -> set[int]:
        """The columns in which it holds what may be a year."""
        return {place for place, cell in enumerate(self.cells) if _is_year(cell)}

    def cell(self, place: int) -> str:
        """A short row's last cells are empty."""
        if place < len(self.cells):
            return self.cells[place]
        return ""


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and int(cell) in YEARS


def is_comment(cells: Sequence[str], width: int) -> bool:
    """A row that starts with "#" is data all the same if it has every cell, as with a colour."""
    if not cells[0].startswith("#"):
        return False
    if cells[0].startswith(("# ", "##", "#\t")) or len(cells) != width:
        return True
    return cells[0] == "#" and not any(map(is_figure, cells))


def below(rows: list[Row], row: Row) -> list[Row]:
    return [other for other in rows if other.first > row.last]


def recurs(row: Row, rows: list[Row]) -> bool:
    """Whether any of its cells comes again below it, in the same column.

    That does not count for a survey's tick box, whose column holds its own label or nothing.
    """
    later_rows = below(rows, row)
    for place, cell in enumerate(row.cells):
        column = {later.cells[place] for later in later_rows if place < len(later.cells)}
        if cell and cell in column and column != {cell, ""}:
            return True
    return False


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest number of cells. A tie goes to the later rows."""
    ((width, _),) = Counter(map(len, reversed(rows))).most_common(1)
    return width


class Shape:
    """What the rows of data look like."""

    def __init__(self, rows: list[Row], na: Collection[str]) -> None:
        self.missing = MISSING | set(na)
        self.rows = _typical_rows(rows)
        self.width = usual_width([row.cells for row in self.rows])
        #: The number of columns that hold anything, and those that mostly hold figures.
        self.used = 0
        self.figures = []
        for place in range(self.width):
            cells = [row.cell(place) for row in self.rows]
            cells = [cell for cell in cells if cell not in self.missing]
            if cells:
                self.used += 1
            if 2 * sum(map(is_figure, cells)) > len(cells):
                self.figures.append(place)

    def words(self, row: Row) -> int:
        """How many cells hold a word where the data holds figures."""
        cells = self.at_figures(row)
        return sum(cell not in self.missing and not is_figure(cell) for cell in cells)

    def at_figures(self, row: Row) -> list[str]:
        return [row.cells[place] for place in self.figures if place < len(row.cells)]

    def is_full(self, row: Row) -> bool:
        """Whether it fills most of the columns, and two if there are two."""
        expected = self.used
        if not row.cells[0]:  # an index need not have a name
            expected -= 1
        return row.filled >= max(MIN_FILLED_SHARE * self.used, min(expected, 2))

    def is_title(self, row: Row) -> bool:
        is_unlike_data = len(row.cells) != self.width or not row.has_figures
        return is_unlike_data and not self.is_full(row)

    def is_names(self, row: Row) -> bool:
        if not self.is_full(row) or len(row.cells) < self.used - 1:
            return False
        return 2 * self.words(row) >= len(self.figures) or self._is_numbered_names(row)

    def _is_numbered_names(self, row: Row) -> bool:
        """Years, or the numbers that pandas gives to columns without names."""
        words = self.words(row)
        numbers = [int(cell) for cell in row.cells if cell.isascii() and cell.isdigit()]
        if len(numbers) + words < len(self.figures) or len(numbers) < 2:
            return False
        are_consecutive = all(later == earlier + 1 for earlier, later in pairwise(numbers))
        are_years = numbers == sorted(set(numbers)) and all(number in YEARS for number in numbers)
        data_is_whole = all(cell.isdigit() for data in self.rows for cell in self.at_figures(data))
        if not are_consecutive:  # a census need not be yearly
            return are_years and words > 0 and not data_is_whole
        return are_years or words > 0 or (numbers[0] == 0 and not data_is_whole)


def _typical_rows(rows: list[Row]) -> list[Row]:
    """The later half, which lies below any titles. In a short table, only those with figures."""
    rows = [row for row in rows if not row.cells[0].startswith("#")] or rows
    later_half = rows[len(rows) // 2 :]
    if sum(row.has_figures for row in rows) < len(later_half):
        return [row for row in later_half if row.has_figures] or later_half
    return later_half
