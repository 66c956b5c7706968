"""Where the table lies among the first rows of a file or sheet, and whether it has a header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from slopewise.errors import InputError, Notes, counted, option
from slopewise.tables.marks import GAPS, is_figure
from slopewise.tables.table import Format, fold, unique_names


class Row(NamedTuple):
    #: The lines on which it starts and ends, from 1.
    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Layout(NamedTuple):
    #: The lines above the first row of data.
    above: int
    names: list[str]
    unnamed: set[str]
    headed: bool
    #: The first rows of data.
    sample: list[Row]


def is_comment(cells: Sequence[str], width: int) -> bool:
    """A row that starts with "#" is data all the same if it is full, as with a colour."""
    if not cells or not cells[0].startswith("#"):
        return False
    spaced = cells[0][1:2] in (" ", "#", "\t") or (
        cells[0] == "#" and not any(map(is_figure, cells))
    )
    return spaced or len(cells) != width or not any(cells[1:])


def find_layout(
    rows: list[Row], title: str, options: Format, known: Collection[str], notes: Notes
) -> Layout:
    """`known` holds the folded names that a model expects, which mark a header anywhere."""
    rows = [row for row in rows if row.filled and row.first > (options.skip or 0)]
    plain = [row for row in rows if not row.cells[0].startswith("#")] or rows
    if not rows:
        raise InputError(f"{title} holds no data.")
    late = plain[len(plain) // 2 :]
    width = Counter(len(row.cells) for row in reversed(late)).most_common(1)[0][0]
    comments = [row for row in rows if is_comment(row.cells, width)]
    rows = [row for row in rows if row not in comments]
    if not rows:
        raise InputError(f"{title} holds nothing but comments.")
    shape = _Shape(late, width, options.na)

    header = None
    if options.header is not False:
        header = next((row for row in rows[:50] if _names_known(row, known)), None)
        header = header or _find_header(rows, shape, options)
    if header:
        body = [row for row in rows if row.first > header.last]
        cells = header.cells
    else:
        start = (
            0
            if options.skip is not None
            else next((i for i, r in enumerate(rows) if not shape.is_title(r)), 0)
        )
        body = rows[start:]
        above = [
            row for row in comments if row.first < body[0].first and options.header is not False
        ]
        cells = _commented_names(above[-1], shape) if above else []
    if not body:
        raise InputError(f"{title} has a header but no rows of data.")

    if skipped := sum(row.first < (header or body[0]).first for row in rows):
        notes.append(f"Skipped {counted(skipped, 'line')} above the table.")
    headed = bool(cells)
    if (
        len(cells) == width - 1
        and len({r.cells[0] for r in body}) == len(body)
        and all(len(r.cells) == width and r.cells[-1] for r in body)
    ):
        cells = ["", *cells]  # R writes no name over its row names
    names, unnamed = unique_names(cells + [""] * (width - len(cells)))
    if not headed and options.header is None:
        notes.append(
            f"Found no header, so the columns are c1 to c{width}. "
            f"If line {body[0].first} names them, pass {option('header', True)}."
        )
    if not headed:  # then only the empty columns, such as a trailing separator makes, are nameless
        unnamed = {
            name for j, name in enumerate(names) if not any(any(r.cells[j : j + 1]) for r in body)
        }
    return Layout(body[0].first - 1, names, unnamed, headed, body)


class _Shape:
    """What the rows of data look like."""

    def __init__(self, rows: list[Row], width: int, na: Collection[str]) -> None:
        self.rows, self.width, self.gaps = rows, width, GAPS | set(na)
        columns = [
            [c for r in rows if j < len(r.cells) and (c := r.cells[j]) not in self.gaps]
            for j in range(width)
        ]
        self.used = sum(map(bool, columns))
        self.figures = [
            j for j, cells in enumerate(columns) if 2 * sum(map(is_figure, cells)) > len(cells)
        ]

    def words(self, row: Row) -> int:
        """How many cells hold a word where the data holds figures."""
        cells = (row.cells[j] for j in self.figures if j < len(row.cells))
        return sum(cell not in self.gaps and not is_figure(cell) for cell in cells)

    def is_full(self, row: Row) -> bool:
        return row.filled >= max(0.6 * self.used, min(self.used - (not row.cells[0]), 2))

    def is_title(self, row: Row) -> bool:
        odd = len(row.cells) != self.width or not any(map(is_figure, row.cells))
        return odd and not self.is_full(row)

    def is_names(self, row: Row) -> bool:
        words = self.words(row)
        if not self.is_full(row) or len(row.cells) < self.used - 1:
            return False
        if 2 * words >= len(self.figures):
            return True
        # Years, or the numbers that pandas gives to columns without names.
        counts = [int(cell) for cell in row.cells if cell.isascii() and cell.isdigit()]
        if len(counts) + words < len(self.figures) or len(counts) < 2:
            return False
        running = all(b == a + 1 for a, b in pairwise(counts))
        whole = all(
            c.isdigit() for r in self.rows for j in self.figures for c in r.cells[j : j + 1]
        )
        years = 1900 <= counts[0] <= 2100
        return running and (years or words > 0 or (counts[0] == 0 and not whole))


def _names_known(row: Row, known: Collection[str]) -> bool:
    return bool(known) and 2 * len({fold(cell) for cell in row.cells} & set(known)) > len(known)


def _find_header(rows: list[Row], shape: _Shape, options: Format) -> Row | None:
    if options.skip is not None:
        rows = rows[:1] if options.header or shape.figures else rows
    full = next((row for row in rows if not shape.is_title(row)), rows[0])
    if not shape.figures:  # all text: a header's words do not come again below it
        below = [row.cells for row in rows if row.first > full.first]
        again = any(
            cell == own for cells in below for cell, own in zip(cells, full.cells, strict=False)
        )
        return full if options.header or not again else None
    # Above a table of two columns, export details ("Source,ACME") look like rows of it.
    detail_width = shape.used <= 2
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        set_apart = (
            following is not None
            and detail_width
            and (row.cells[0].endswith(":") or _ends_a_block(row, rows, shape))
        )
        if shape.is_names(row):
            again = (
                following is not None and shape.is_names(following) and shape.words(following) > 0
            )
            if not (
                set_apart
                or (again and following and (detail_width or following.filled > row.filled))
            ):
                return row
        elif shape.is_full(row) and len(row.cells) == shape.width and not set_apart:
            break  # the data has begun
    return (rows[0] if options.skip is not None else full) if options.header else None


def _ends_a_block(row: Row, rows: list[Row], shape: _Shape) -> bool:
    """Whether an empty line and then a row of names come soon after."""
    after = [other for other in rows[:15] if other.first >= row.first]
    return any(
        b.first > a.last + 1 and shape.is_names(b) and shape.words(b) == len(shape.figures)
        for a, b in pairwise(after)
    )


def _commented_names(comment: Row, shape: _Shape) -> list[str]:
    """The names in a last comment line such as "# x,y,z", if that is what it holds."""
    cells = [comment.cells[0].lstrip("# "), *comment.cells[1:]]
    cells = cells[1:] if len(cells) > shape.width and not cells[0] else cells
    row = comment._replace(cells=cells)
    whole = len(cells) == shape.width and all(cells[1:])
    return cells if whole and shape.is_names(row) else []
