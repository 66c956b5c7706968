"""Where the table lies among the first rows of a file or sheet, and whether it has a header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from slopewise.errors import InputError, Notes, counted, listing, option
from slopewise.readers.formats.headings import repeats_under_headings, stacked_names
from slopewise.readers.marks import MISSING, is_figure
from slopewise.readers.table import MAX_COLUMNS, Format, Table, fold, unique_names

HEAD_ROWS = 200
#: A first row is no data if the chance of one so unlike the others is below this.
UNLIKELY = 0.01


class Row(NamedTuple):
    #: The lines on which it starts and ends, from 1.
    first: int
    last: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Layout(NamedTuple):
    #: The lines above the data, and the line that has the names, or 0.
    above: int
    header: int
    #: The first rows of data, and the columns in which they mostly hold figures.
    sample: list[Row]
    figures: list[int]


def is_comment(cells: Sequence[str], width: int) -> bool:
    """A row that starts with "#" is data all the same if it has every cell, as with a colour."""
    spaced = cells[0][1:2] in (" ", "#", "\t") or (
        cells[0] == "#" and not any(map(is_figure, cells))
    )
    return cells[0].startswith("#") and (spaced or len(cells) != width)


def find_layout(
    rows: list[Row], title: str, options: Format, known: Collection[str], separator: str | None
) -> tuple[Table, Layout]:
    """`known` holds the folded names that a model expects, which mark a header anywhere."""
    rows, notes = [row for row in rows if row.filled and row.first > (options.skip or 0)], Notes()
    if not rows:
        raise InputError(f"{title} holds no data.")
    if max(len(row.cells) for row in rows) > MAX_COLUMNS:
        raise InputError(f"{title} has a row of over {MAX_COLUMNS:,} cells, which is the limit.")
    shape = _Shape(rows, options.na)
    comments = [row for row in rows if is_comment(row.cells, shape.width)]
    rows = [row for row in rows if not is_comment(row.cells, shape.width)]
    if not rows:
        raise InputError(f"{title} holds nothing but comments.")

    stack, cells = _find_names(rows, shape, options, known, notes)
    header = stack[0] if stack else None
    if header:
        body = [row for row in rows if row.first > stack[-1].last]
        more = _rest_of_header(body, shape, options, bool(known), notes)
        body, above = body[len(more) :], [*stack, *more][-1].last
    else:
        body = rows if options.skip is not None else list(dropwhile(shape.is_title, rows)) or rows
        over = [row for row in comments if row.first < body[0].first]
        cells = _commented_names(over[-1], shape) if over and options.header is not False else []
        above = max([options.skip or 0, *(r.last for r in rows + over if r.first < body[0].first)])
    if not body and not known:
        raise InputError(f"{title} has a header but no rows of data.")

    if skipped := sum(row.first < (header or body[0]).first for row in rows):
        notes.append(f"Skipped {counted(skipped, 'line')} above the table.")
    if not cells and options.header is None:
        notes.append(
            f"Found no header, so the columns are c1 to c{shape.width}. "
            f"If line {body[0].first} names them, pass {option('header', True)}."
        )
    names, unnamed = _names(cells, body, shape.width)
    table = Table(
        names, title, "named" if cells else "headerless", unnamed=unnamed, untyped=set(names),
        format=options, separator=separator, notes=notes,
    )  # fmt: skip
    return table, Layout(above, header.last if header else 0, body, shape.figures)


def _find_names(
    rows: list[Row], shape: _Shape, options: Format, known: Collection[str], notes: Notes
) -> tuple[list[Row], list[str]]:
    """The rows that name the columns, if any do, and those names."""
    if options.header is False:
        return [], []
    header = next((row for row in rows[:50] if _names_known(row, known)), None)
    header = header or _find_header(rows, shape, options)
    stack, stacked = _find_stack(rows, header, shape)
    if stacked is None:
        return ([header], header.cells) if header else ([], [])
    stack, stacked = _with_index_names(stack, stacked, rows)
    names = _preferred_names(stacked, stack, known)
    joined = [name for name in names if not any(name in row.cells for row in stack)]
    if joined and not known:
        notes.append(f"Joined {len(stack)} header rows into names like {listing(joined[:1])}.")
    return stack, names


def _rest_of_header(
    body: list[Row], shape: _Shape, options: Format, is_new_data: bool, notes: Notes
) -> list[Row]:
    """The first rows below the names, if they are no data either."""
    if more := _more_headers(body, shape):
        notes.warn(f"Took {counted(len(more), 'row')} below the names as part of the header.")
        return more
    if options.header is None and _is_subheading(body, shape, is_new_data):
        notes.warn(
            f"Took line {body[0].first} as a second row of the header. If it is data, pass "
            f"{option('header', True)}."
        )
        return body[:1]
    return []


def _names(header: list[str], body: list[Row], width: int) -> tuple[list[str], set[str]]:
    """The columns' names, and those that count as nameless."""
    used = {j for row in body for j, cell in enumerate(row.cells) if cell}
    if len(header) == width - 1 and width - 1 in used:
        header = ["", *header]  # R writes no name over its row names
    names, unnamed = unique_names(header + [""] * (width - len(header)))
    # Without a header, only the empty columns, such as a trailing separator makes, are nameless.
    return names, unnamed if any(header) else {n for j, n in enumerate(names) if j not in used}


def _more_headers(body: list[Row], shape: _Shape) -> list[Row]:
    """Units, questions or codes below the names: words that never recur, where figures belong."""
    more: list[Row] = []
    for row in body[:3]:
        has_figures = any(map(is_figure, shape.at_figures(row)))
        if has_figures or not shape.words(row) or _recurs(row, body):
            break
        more.append(row)
    words = {cell for row in more for cell in shape.at_figures(row)} - shape.missing
    return more if len(words) > 1 and len(more) < len(body) else []


def _recurs(row: Row, rows: list[Row]) -> bool:
    """Whether any of its cells comes again below it, in the same column.

    That does not count for a survey's tick box, whose column holds its own label or nothing.
    """
    below = [other.cells for other in rows if other.first > row.first]
    for j, cell in enumerate(row.cells):
        column = {cells[j] for cells in below if j < len(cells)}
        if cell and cell in column and column != {cell, ""}:
            return True
    return False


def _is_subheading(body: list[Row], shape: _Shape, is_new_data: bool) -> bool:
    """Whether the first row holds labels such as "Response", as a survey's second header does.

    It has no figure, and its labels do not come again in columns whose other values do. That must
    be too unlikely for a row of data. In a table too short to tell, the row must have one label
    twice, and leave a column empty that every other row fills.
    """
    if len(body) < 2 or any(map(is_figure, body[0].cells)) or _recurs(body[0], body):
        return False
    labels = [cell for cell in body[0].cells if cell not in shape.missing]
    chance, has_gap, is_odd = 1.0, False, False
    for j, cell in enumerate(body[0].cells):
        column = Counter(row.cells[j] if j < len(row.cells) else "" for row in body[1:])
        blanks = sum(column[mark] for mark in shape.missing)
        if cell in shape.missing:
            alike = blanks
            has_gap |= not blanks
        elif j in shape.figures:
            alike = 0
        else:  # a new label is as likely as one that comes once (Good and Turing)
            alike = column[cell] + list(column.values()).count(1)
            is_odd |= 2 * alike < len(body) - 1 and not column[cell]
        chance *= (alike + 1) / len(body)
    if has_gap and len(set(labels)) < len(labels):
        return True
    # Each new row gets a prediction, so one new level among missing values is not enough.
    return is_odd and chance < UNLIKELY and (len(labels) > 1 or not is_new_data)


def _find_stack(
    rows: list[Row], header: Row | None, shape: _Shape
) -> tuple[list[Row], list[str] | None]:
    """Two or three rows around the header that name the columns together, and those names."""
    anchor = header or next((row for row in rows if not shape.is_title(row)), rows[0])
    place = rows.index(anchor)
    for size in (3, 2):
        for start in range(max(place - size + 1, 0), place + 1):
            stack = rows[start : start + size]
            if len(stack) < size or any(b.first > a.last + 1 for a, b in pairwise(stack)):
                continue
            names = stacked_names([row.cells for row in stack], shape.width)
            if names and all(_labels_columns(a, b, rows, shape) for a, b in pairwise(stack)):
                return stack, names
    return [], None


def _with_index_names(
    stack: list[Row], names: list[str], rows: list[Row]
) -> tuple[list[Row], list[str]]:
    """Below stacked names, pandas writes a row that names only the columns of its index."""
    row = next((row for row in rows if row.first > stack[-1].last), None)
    if row is None or len(row.cells) != len(names) or any(map(is_figure, row.cells)):
        return stack, names
    pairs = list(zip(names, row.cells, strict=True))
    if any(name and cell for name, cell in pairs):
        return stack, names
    return [*stack, row], [name or cell for name, cell in pairs]


def _labels_columns(upper: Row, row: Row, rows: list[Row], shape: _Shape) -> bool:
    """Whether a row below one of headings holds labels, and is not the first row of data."""
    if _recurs(row, rows):
        return False
    if any(map(is_figure, row.cells)):
        are_words = not any(map(is_figure, upper.cells))
        return are_words and repeats_under_headings(upper.cells, row.cells, shape.width)
    body = [other for other in rows if other.first >= row.first]
    return shape.words(row) > 0 or _is_subheading(body, shape, is_new_data=False)


def _preferred_names(stacked: list[str], stack: list[Row], known: Collection[str]) -> list[str]:
    """A model may know the columns by one of the rows alone."""

    def matches(cells: list[str]) -> int:
        return len(set(map(fold, unique_names(cells)[0])).intersection(known))

    return max([stacked, *(row.cells for row in stack)], key=matches)


class _Shape:
    """What the rows of data look like."""

    def __init__(self, rows: list[Row], na: Collection[str]) -> None:
        plain = [row for row in rows if not row.cells[0].startswith("#")] or rows
        self.rows, self.missing = plain[len(plain) // 2 :], MISSING | set(na)  # below any titles
        if sum(any(map(is_figure, row.cells)) for row in plain) < len(self.rows):
            self.rows = [row for row in self.rows if any(map(is_figure, row.cells))] or self.rows
        self.width = Counter(len(row.cells) for row in reversed(self.rows)).most_common(1)[0][0]
        columns = [
            [cell for row in self.rows for cell in row.cells[j : j + 1] if cell not in self.missing]
            for j in range(self.width)
        ]
        self.used = sum(map(bool, columns))
        self.figures = [
            j for j, cells in enumerate(columns) if 2 * sum(map(is_figure, cells)) > len(cells)
        ]

    def words(self, row: Row) -> int:
        """How many cells hold a word where the data holds figures."""
        return sum(c not in self.missing and not is_figure(c) for c in self.at_figures(row))

    def at_figures(self, row: Row) -> list[str]:
        return [row.cells[j] for j in self.figures if j < len(row.cells)]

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
        whole = all(cell.isdigit() for row in self.rows for cell in self.at_figures(row))
        years = counts[0] >= 1700 and counts[-1] <= 2100 and counts == sorted(set(counts))
        if years and words > 0 and not whole:  # as of a census, which need not be yearly
            return True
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
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        if following and _is_detail(row, rows, shape):
            continue
        if shape.is_names(row):
            # A question, a code in braces or a lone label is no name, so what is above it is.
            more = _more_headers([other for other in rows if other.first > row.first], shape)
            asks = any(r.filled == 1 or {"?", "{"} & set("".join(r.cells)) for r in more)
            if asks or not (following and _is_better_header(following, row, shape)):
                return row
        elif shape.is_full(row) and len(row.cells) == shape.width:
            break  # the data has begun
    return (rows[0] if options.skip is not None else full) if options.header else None


def _is_detail(row: Row, rows: list[Row], shape: _Shape) -> bool:
    """Above a table of two columns, export details ("Source,ACME") look like rows of it."""
    return shape.used <= 2 and (row.cells[0].endswith(":") or _ends_a_block(row, rows, shape))


def _is_better_header(row: Row, above: Row, shape: _Shape) -> bool:
    named = shape.is_names(row) and shape.words(row) > 0
    return named and (shape.used <= 2 or row.filled > above.filled)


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
