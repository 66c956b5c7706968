"""Names that take several rows, where a heading spans the columns below it as a merged cell does.

    stop,morning,,noon,
    ,in,out,in,out

These give "stop", "morning in", "morning out", "noon in" and "noon out".
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from slopewise.readers.table import PANDAS_BLANK


def stacked_names(rows: Sequence[list[str]], width: int) -> list[str] | None:
    """The columns' names, or None if the last row does without the others, or they do not help."""
    *uppers, names = (_padded(row, width) for row in rows)
    if _is_title(uppers[0], names):
        return None
    for upper in reversed(uppers):
        pairs = zip(upper, names, strict=True)
        fills_a_gap = any(heading and not name for heading, name in pairs)
        spans = _spans(upper, names)
        if not (fills_a_gap or _has_repeats(names)) or all(len(span) == 1 for span in spans):
            return None
        names = _joined(upper, names, spans)
    if _has_repeats(names):
        return None
    return names


def repeats_under_headings(upper: list[str], lower: list[str], width: int) -> bool:
    """Whether two or more headings each stand over the same different labels, such as years."""
    upper = _padded(upper, width)
    lower = _padded(lower, width)
    groups = [tuple(lower[j] for j in span) for span in _spans(upper, lower) if len(span) > 1]
    return len(groups) > 1 and len(set(groups)) == 1 and not _has_repeats(groups[0])


def spans_any_of(upper: list[str], lower: list[str], width: int, places: set[int]) -> bool:
    """Whether a heading stands over several columns, all of which are among `places`."""
    spans = _spans(_padded(upper, width), _padded(lower, width))
    return any(len(span) > 1 and places.issuperset(span) for span in spans)


def _padded(cells: list[str], width: int) -> list[str]:
    cells = ["" if cell.startswith(PANDAS_BLANK) else cell for cell in cells[:width]]
    return cells + [""] * (width - len(cells))


def _has_repeats(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(set(filled)) < len(filled)


def _is_title(upper: list[str], lower: list[str]) -> bool:
    """A title, or a detail such as "Source,ACME", may stand over a header with an unnamed index."""
    if not any(upper[1:]):
        return True
    return not any(upper[2:]) and not _has_repeats(lower)


def _spans(upper: list[str], lower: list[str]) -> list[range]:
    """The columns under each heading, which is followed by empty cells or by copies of itself."""
    starts = []
    heading = ""
    for j, cell in enumerate(upper):
        continues = bool(heading) and cell in ("", heading) and lower[j] and lower[j - 1]
        if not continues:
            starts.append(j)
            heading = cell
    return [range(start, stop) for start, stop in pairwise([*starts, len(upper)])]


def _joined(upper: list[str], lower: list[str], spans: list[range]) -> list[str]:
    """A heading over one column is its name, unless its label is one that wider spans have too."""
    shared = {lower[j] for span in spans if len(span) > 1 for j in span}
    names = []
    for span in spans:
        heading = upper[span.start]
        for j in span:
            if heading and lower[j] in shared:
                names.append(f"{heading} {lower[j]}")
            else:
                names.append(heading or lower[j])
    return names
