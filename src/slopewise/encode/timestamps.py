"""The check that timestamps which label groups stay apart once they are read as numbers.

Dates are read as days in a float, which tells microseconds apart but not nanoseconds. So the
nanoseconds are set aside before the cells are parsed, and compared afterwards.
"""

from __future__ import annotations

import re

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.errors import InputError
from slopewise.readers.table import Column, Part, Text

#: The seventh to ninth decimals of the seconds.
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}(\d{1,3})")


def with_nanoseconds(parts: Parts[Part], names: list[str]) -> Parts[Part]:
    """Raw parts, with a further column for each of `names`, which `require_apart` takes out."""
    if not names:
        return parts

    def on_part(part: Part) -> Part:
        added = {_key(name): _nanoseconds(part.columns[name]) for name in names}
        return part.changed(columns=part.columns | added)

    return parts.map(on_part)


def require_apart(parts: Parts[Part], names: list[str]) -> Parts[Part]:
    """Refuses typed parts in which different timestamps have become one number."""
    if not names:
        return parts
    for name in names:
        if _has_merged(parts, name):
            raise InputError(
                f'"{name}" has timestamps less than a microsecond apart, which would fall into one '
                'group. To keep them apart, pass them as integers, as with .astype("int64"). To '
                'merge them, round them, as with .dt.round("us").'
            )
    added = set(map(_key, names))

    def on_part(part: Part) -> Part:
        kept = {name: column for name, column in part.columns.items() if name not in added}
        return part.changed(columns=kept)

    return parts.map(on_part)


def _key(name: str) -> str:
    return f"\2{name}"


def _nanoseconds(column: Column) -> Array:
    """For each row, those past the last whole microsecond."""
    if isinstance(column, Text):
        matches = map(_NANOSECONDS.search, column.labels)
        counts = [int(match[1].ljust(3, "0")) if match else 0 for match in matches]
        return column.spread(counts, 0).astype(np.int16)
    if column.dtype.kind not in "mM" or np.datetime_data(column.dtype)[0] != "ns":
        return np.zeros(len(column), np.int16)
    counts_of_all = column.view(np.int64) % 1000
    return np.where(np.isnat(column), 0, counts_of_all).astype(np.int16)


def _has_merged(parts: Parts[Part], name: str) -> bool:
    """Whether one number stands for timestamps with different nanoseconds."""
    if not parts.reduce(lambda part: int(part.array(_key(name)).any())):
        return False

    def distinct_pairs(part: Part) -> Array:
        pairs = part.array(name) + 1j * part.array(_key(name))  # which sort faster than rows
        return np.unique(pairs[~np.isnan(pairs)])

    pairs = np.unique(np.concatenate(parts.gather(distinct_pairs)))
    return len(np.unique(pairs.real)) < len(pairs)
