"""Where the table lies among the first rows of a file or sheet, and what its columns are called."""

from __future__ import annotations

from collections.abc import Collection
from itertools import dropwhile
from typing import NamedTuple

from slopewise.errors import InputError, Notes, counted, option
from slopewise.readers.formats.header import commented_names, find_names, rest_of_header
from slopewise.readers.formats.rows import Row, Shape, below, is_comment
from slopewise.readers.table import MAX_COLUMNS, Format, Table, unique_names


class Layout(NamedTuple):
    #: The lines above the data, and the line that has the names, or 0.
    above: int
    header: int
    #: The first rows of data, and the columns in which they mostly hold figures.
    sample: list[Row]
    figures: list[int]


def find_layout(
    rows: list[Row], title: str, options: Format, known: Collection[str], separator: str | None
) -> tuple[Table, Layout]:
    """`known` holds the folded names that a model expects, which mark a header anywhere."""
    rows = [row for row in rows if row.filled and row.first > (options.skip or 0)]
    if not rows:
        raise InputError(f"{title} holds no data.")
    if max(len(row.cells) for row in rows) > MAX_COLUMNS:
        raise InputError(f"{title} has a row of over {MAX_COLUMNS:,} cells, which is the limit.")
    shape = Shape(rows, options.na)
    comments = [row for row in rows if is_comment(row.cells, shape.width)]
    rows = [row for row in rows if not is_comment(row.cells, shape.width)]
    if not rows:
        raise InputError(f"{title} holds nothing but comments.")

    notes = Notes()
    header, cells = find_names(rows, shape, options, known, notes)
    if header:
        body = below(rows, header[-1])
        header += rest_of_header(body, shape, options, notes, is_new_data=bool(known))
        layout = Layout(header[-1].last, header[0].last, below(rows, header[-1]), shape.figures)
    else:
        layout, cells = _without_header_row(rows, comments, shape, options)
    if not layout.sample and not known:
        raise InputError(f"{title} has a header but no rows of data.")

    top = (header or layout.sample)[0]
    skipped = rows.index(top)
    if skipped:
        notes.append(f"Skipped {counted(skipped, 'line')} above the table.")
    if not cells and options.header is None:
        notes.append(
            f"Found no header, so the columns are c1 to c{shape.width}. "
            f"If line {top.first} names them, pass {option('header', True)}."
        )
    names, unnamed = _names(cells, layout.sample, shape.width)
    table = Table(
        names,
        title,
        kind="named" if cells else "headerless",
        unnamed=unnamed,
        untyped=set(names),
        format=options,
        separator=separator,
        notes=notes,
    )
    return table, layout


def _without_header_row(
    rows: list[Row], comments: list[Row], shape: Shape, options: Format
) -> tuple[Layout, list[str]]:
    """The layout, and the names if the last comment above the data holds them."""
    body = rows
    if options.skip is None:
        body = list(dropwhile(shape.is_title, rows)) or rows
    start = body[0].first
    names = []
    comments_above = [row for row in comments if row.first < start]
    if comments_above and options.header is not False:
        names = commented_names(comments_above[-1], shape)
    lines_above = [row.last for row in rows + comments if row.first < start]
    above = max(lines_above, default=options.skip or 0)
    return Layout(above, header=0, sample=body, figures=shape.figures), names


def _names(header: list[str], body: list[Row], width: int) -> tuple[list[str], set[str]]:
    """The columns' names, and those that count as nameless."""
    used = {place for row in body for place, cell in enumerate(row.cells) if cell}
    if len(header) == width - 1 and width - 1 in used:
        header = ["", *header]  # R writes no name over its row names
    names, unnamed = unique_names(header + [""] * (width - len(header)))
    if any(header):
        return names, unnamed
    # Without a header, only the empty columns, such as a trailing separator makes, are nameless.
    return names, {name for place, name in enumerate(names) if place not in used}
