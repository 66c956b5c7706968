"""Which of the first rows name the columns, and which others belong to the header."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from itertools import pairwise, zip_longest

from slopewise.errors import Notes, counted, listing, option
from slopewise.readers.formats.headings import repeats_under_headings, spans_any_of, stacked_names
from slopewise.readers.formats.rows import Row, Shape, below, recurs
from slopewise.readers.marks import is_figure, is_unit
from slopewise.readers.table import Format, fold, unique_names

#: A model's names are looked for in this many rows, and export details end within this many.
SEARCHED_ROWS = 50
MAX_DETAIL_ROWS = 15
#: The most rows of units, questions or codes below the names. Survey tools write up to three.
MAX_DESCRIPTION_ROWS = 3
#: A first row is no data if the chance of one so unlike the others is below this.
UNLIKELY = 0.01


def find_names(
    rows: list[Row], shape: Shape, options: Format, known: Collection[str], notes: Notes
) -> tuple[list[Row], list[str]]:
    """The rows that name the columns, if any do, and those names."""
    if options.header is False:
        return [], []
    header = _row_with_known_names(rows, known) or _find_header(rows, shape, options)
    stack, stacked = _find_stack(rows, header, shape)
    if not stack:
        if header is None:
            return [], []
        return [header], header.cells
    stack, stacked = _with_index_names(stack, stacked, rows)
    names = _preferred_names(stacked, stack, known)
    joined = [name for name in names if not any(name in row.cells for row in stack)]
    if joined and not known:
        notes.append(f"Joined {len(stack)} header rows into names like {listing(joined[:1])}.")
    return stack, names


def rest_of_header(
    body: list[Row], shape: Shape, options: Format, notes: Notes, *, is_new_data: bool
) -> list[Row]:
    """The first rows below the names, if they are no data either."""
    descriptions = _description_rows(body, shape)
    if descriptions:
        count = counted(len(descriptions), "row")
        notes.warn(f"Took {count} below the names as part of the header.")
        return descriptions
    if options.header is None and _is_subheading(body, shape, is_new_data=is_new_data):
        notes.warn(
            f"Took line {body[0].first} as a second row of the header. If it is data, pass "
            f"{option('header', True)}."
        )
        return body[:1]
    if options.header is None and _starts_with_unlikely_years(body):
        notes.warn(
            f"Line {body[0].first} was read as data, but looks like a second header row of years. "
            f"If it is one, delete it or join it to the names. If it is data, pass "
            f"{option('header', True)}."
        )
    return []


def commented_names(comment: Row, shape: Shape) -> list[str]:
    """The names in a last comment line such as "# x,y,z", if that is what it holds."""
    cells = [comment.cells[0].lstrip("# "), *comment.cells[1:]]
    if len(cells) > shape.width and not cells[0]:  # spaces separate the "#" from the first name
        cells = cells[1:]
    is_complete = len(cells) == shape.width and all(cells[1:])
    if is_complete and shape.is_names(comment._replace(cells=cells)):
        return cells
    return []


def _row_with_known_names(rows: list[Row], known: Collection[str]) -> Row | None:
    """The first that holds most of the names that a model expects."""
    if not known:
        return None
    for row in rows[:SEARCHED_ROWS]:
        if 2 * len(set(map(fold, row.cells)).intersection(known)) > len(known):
            return row
    return None


def _first_below_titles(rows: list[Row], shape: Shape) -> Row:
    return next((row for row in rows if not shape.is_title(row)), rows[0])


def _find_header(rows: list[Row], shape: Shape, options: Format) -> Row | None:
    if options.skip is not None and (options.header or shape.figures):
        rows = rows[:1]  # the user has said where the table starts
    first = _first_below_titles(rows, shape)
    if shape.figures:
        header = _header_over_figures(rows, shape)
        if header:
            return header
    elif not _has_cell_again(first, rows):  # in a table of words, only a header's are unique
        return first
    if options.header:
        return first
    return None


def _has_cell_again(row: Row, rows: list[Row]) -> bool:
    """Whether any cell, even an empty one, comes again below it in the same column."""
    for later in below(rows, row):
        if any(upper == lower for upper, lower in zip(row.cells, later.cells, strict=False)):
            return True
    return False


def _header_over_figures(rows: list[Row], shape: Shape) -> Row | None:
    for row, following in zip_longest(rows, rows[1:]):
        if following and _is_detail(row, rows, shape):
            continue
        if not shape.is_names(row):
            if shape.is_full(row) and len(row.cells) == shape.width:
                return None  # the data has begun
            continue
        if following is None or not _is_better_header(following, row, shape):
            return row
        descriptions = _description_rows(below(rows, row), shape)
        if any(_cannot_be_names(description, shape) for description in descriptions):
            return row
    return None


def _cannot_be_names(row: Row, shape: Shape) -> bool:
    """Whether it is a lone label or a row of units, or holds a question or a code in braces."""
    if row.filled == 1 or _is_units(row, shape):
        return True
    return any("?" in cell or "{" in cell for cell in row.cells)


def _is_units(row: Row, shape: Shape) -> bool:
    return all(is_unit(cell) or cell in shape.missing for cell in row.cells)


def _is_detail(row: Row, rows: list[Row], shape: Shape) -> bool:
    """Above a table of two columns, export details ("Source,ACME") look like rows of it."""
    return shape.used <= 2 and (row.cells[0].endswith(":") or _ends_a_block(row, rows, shape))


def _is_better_header(row: Row, above: Row, shape: Shape) -> bool:
    has_names = shape.is_names(row) and shape.words(row) > 0
    return has_names and (shape.used <= 2 or row.filled > above.filled)


def _ends_a_block(row: Row, rows: list[Row], shape: Shape) -> bool:
    """Whether an empty line and then a row of names come soon after."""
    for upper, lower in pairwise([row, *below(rows[:MAX_DETAIL_ROWS], row)]):
        is_after_gap = lower.first > upper.last + 1
        if is_after_gap and shape.is_names(lower) and shape.words(lower) == len(shape.figures):
            return True
    return False


def _description_rows(body: list[Row], shape: Shape) -> list[Row]:
    """Units, questions or codes below the names: words that never recur, where figures belong."""
    found = []
    for row in body[:MAX_DESCRIPTION_ROWS]:
        has_figures = any(map(is_figure, shape.at_figures(row)))
        if has_figures or not shape.words(row) or recurs(row, body):
            break
        found.append(row)
    words = {cell for row in found for cell in shape.at_figures(row)} - shape.missing
    # One word alone may be a mark for a missing value.
    is_clear = len(words) > 1 or all(_is_units(row, shape) for row in found)
    if not is_clear or len(found) == len(body):
        return []
    return found


def _is_subheading(body: list[Row], shape: Shape, *, is_new_data: bool) -> bool:
    """Whether the first row holds labels such as "Response", as a survey's second header does.

    It has no figure, and its labels do not come again in columns whose other values do. That must
    be too unlikely for a row of data. In a table too short to tell, the row must have one label
    twice, and leave a column empty that every other row fills.
    """
    if len(body) < 2 or body[0].has_figures or recurs(body[0], body):
        return False
    first, *others = body
    chance = 1.0
    has_only_gap = False
    has_unlikely_label = False
    for place, cell in enumerate(first.cells):
        column = Counter(row.cell(place) for row in others)
        if cell in shape.missing:
            alike = sum(column[mark] for mark in shape.missing)
            has_only_gap |= alike == 0
        elif place in shape.figures:
            alike = 0
        else:  # a new label is as likely as one that comes once (Good and Turing)
            alike = column[cell] + list(column.values()).count(1)
            has_unlikely_label |= cell not in column and 2 * alike < len(others)
        chance *= (alike + 1) / len(body)

    labels = [cell for cell in first.cells if cell not in shape.missing]
    if has_only_gap and len(set(labels)) < len(labels):
        return True
    if is_new_data and len(labels) < 2:  # one new level among missing values gets a prediction
        return False
    return has_unlikely_label and chance < UNLIKELY


def _is_row_of_years(row: Row, later_rows: list[Row]) -> bool:
    """Whether its only figures are two or more years, where most later rows hold other things."""
    places = row.year_places
    if len(places) < 2 or sum(map(is_figure, row.cells)) > len(places):
        return False
    alike = sum(later.year_places >= places for later in later_rows)
    return 2 * alike < len(later_rows)


def _starts_with_unlikely_years(body: list[Row]) -> bool:
    """Whether the first row holds years, in columns where those are too rare for it to be data."""
    if not body or not _is_row_of_years(body[0], body[1:]):
        return False
    years = Counter(place for row in body for place in row.year_places)
    chance = math.prod(years[place] / len(body) for place in body[0].year_places)
    return chance < UNLIKELY


def _find_stack(rows: list[Row], header: Row | None, shape: Shape) -> tuple[list[Row], list[str]]:
    """Two or three rows around the header that name the columns together, and those names."""
    place = rows.index(header or _first_below_titles(rows, shape))
    for size in (3, 2):
        for start in range(max(place - size + 1, 0), place + 1):
            stack = rows[start : start + size]
            pairs = list(pairwise(stack))
            if len(stack) < size or any(lower.first > upper.last + 1 for upper, lower in pairs):
                continue
            names = stacked_names([row.cells for row in stack], shape.width)
            if names and all(_labels_columns(upper, lower, rows, shape) for upper, lower in pairs):
                return stack, names
    return [], []


def _with_index_names(
    stack: list[Row], names: list[str], rows: list[Row]
) -> tuple[list[Row], list[str]]:
    """Below stacked names, pandas writes a row that names only the columns of its index."""
    row = next(iter(below(rows, stack[-1])), None)
    if row is None or len(row.cells) != len(names) or row.has_figures:
        return stack, names
    pairs = list(zip(names, row.cells, strict=True))
    if any(name and cell for name, cell in pairs):
        return stack, names
    return [*stack, row], [name or cell for name, cell in pairs]


def _labels_columns(upper: Row, row: Row, rows: list[Row], shape: Shape) -> bool:
    """Whether a row below one of headings holds labels, and is not the first row of data."""
    are_years = not upper.has_figures and _is_row_of_years(row, below(rows, row))
    if are_years and spans_any_of(upper.cells, row.cells, shape.width, row.year_places):
        return True
    if recurs(row, rows):
        return False
    if row.has_figures:
        return not upper.has_figures and repeats_under_headings(upper.cells, row.cells, shape.width)
    if shape.words(row) > 0:
        return True
    return _is_subheading([row, *below(rows, row)], shape, is_new_data=False)


def _preferred_names(stacked: list[str], stack: list[Row], known: Collection[str]) -> list[str]:
    """A model may know the columns by one of the rows alone."""

    def matches(cells: list[str]) -> int:
        names, _ = unique_names(cells)
        return len(set(map(fold, names)).intersection(known))

    return max([stacked, *(row.cells for row in stack)], key=matches)
