"""Which character separates the cells of delimited text."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from slopewise.readers.formats.grammar import SPACES, TABS, UNDIVIDED, Grammar
from slopewise.readers.formats.rows import Row, is_comment, usual_width
from slopewise.readers.marks import MISSING, is_figure

#: In the order in which they win a tie.
CANDIDATES = ("\t", ";", "|", ",", TABS, SPACES)
#: Those that seldom occur inside a cell, and so win if they cut this share of the most lines that
#: any separator cuts alike.
RARE = ("\t", ";", "|", TABS)
ENOUGH_LINES = 0.8
#: In a text of more rows than this, titles are few, so a separator must cut most rows alike.
FEW_ROWS = 20
#: The share of figures is taken from this many rows and columns.
SCORED_ROWS = 20
SCORED_COLUMNS = 500

#: A whole cell in quotes, under any of the candidates.
_QUOTED_CELL = re.compile(r'(?<![^,;|\t\n ])("[^"]*+(?:""[^"]*+)*+")(?= *(?:[,;|\t\n]|$))')
#: The signs of several figures that were left in one cell.
_UNCUT = re.compile(r"\s\s|\t|,\s|,$|\.\d+ ")


class _Merit(NamedTuple):
    """The lines that a separator cuts alike, and the share of their cells that are figures."""

    lines: int
    figures: float


_NO_MERIT = _Merit(0, 0.0)


def find_separator(text: str, skip: int, given: str | None) -> tuple[str, list[Row]]:
    """That which cuts most lines alike and then leaves most figures whole, with its first rows."""
    first_rows = cache(lambda separator: Grammar(separator).first_rows(text, skip))
    if given:
        return given, first_rows(given)

    pieces = _QUOTED_CELL.split(text)  # by turns outside and inside quotes
    outside = "".join(pieces[::2])
    inside = "".join(pieces[1::2])
    merits = {}
    for separator in CANDIDATES:
        if separator not in outside:
            continue
        if separator[0] in inside:
            rows = Grammar(separator).first_rows(_masked(pieces, separator[0]), skip)
        else:
            rows = first_rows(separator)
        merits[separator] = _merit(rows)
    best = _choose(merits)
    return best, first_rows(best)


def _masked(pieces: list[str], character: str) -> str:
    """The text without that character in its quoted cells, which a wrong separator would cut."""
    masked = pieces.copy()
    masked[1::2] = [cell.replace(character, "0") for cell in pieces[1::2]]
    return "".join(masked)


def _merit(first_rows: list[Row]) -> _Merit:
    rows = [row.cells for row in first_rows if row.filled]
    rows = [cells for cells in rows if not is_comment(cells, len(cells))] or rows
    if not rows:
        return _NO_MERIT
    width = usual_width(rows[len(rows) // 2 :])
    alike = [cells for cells in rows if len(cells) == width]
    if width == 1 or (2 * len(alike) < len(rows) and len(rows) > FEW_ROWS):
        return _NO_MERIT
    cells = [cell for row in alike[-SCORED_ROWS:] for cell in row[:SCORED_COLUMNS]]
    cells = [cell for cell in cells if cell not in MISSING]
    figures = sum(is_figure(cell) and not _UNCUT.search(cell) for cell in cells)
    return _Merit(len(alike), round(figures / max(len(cells), 1), 1))


def _choose(merits: dict[str, _Merit]) -> str:
    """A comma or a space also occurs inside cells, so it must do better than the others to win."""
    most_lines = max(merits.values(), default=_NO_MERIT).lines
    if not most_lines:
        return UNDIVIDED
    comma = merits.get(",", _NO_MERIT)
    preferred = []
    for separator in RARE:
        merit = merits.get(separator, _NO_MERIT)
        loses_to_comma = merit.lines < comma.lines and merit.figures < comma.figures
        if merit.lines >= ENOUGH_LINES * most_lines and not loses_to_comma:
            preferred.append(separator)
    best = max(preferred or merits, key=lambda separator: merits[separator])
    if best in ("\t", TABS) and merits.get(SPACES, _NO_MERIT) > merits[best]:
        return SPACES
    return best
