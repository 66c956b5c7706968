"""Values that come beside the data, as `y` or `weights`, joined to its parts."""

from __future__ import annotations

from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import Any

from slopewise.data.parts import Parts
from slopewise.errors import InputError, counted, option
from slopewise.readers.columns import library
from slopewise.readers.frames import side_columns
from slopewise.readers.table import Column, Part, Text, length_of, take


def require_aligned(data: Any, *beside: Any) -> None:
    """Rows are paired by position, which is in doubt if pandas labels them in another order."""
    if not _is_pandas(data):
        return
    for values in filter(_is_pandas, beside):
        if data.index.equals(values.index):
            continue
        if data.index.symmetric_difference(values.index).empty:
            raise InputError(
                "The data and its target or weights have the same index in different orders. "
                "Align them with .loc[data.index], or pair them by position with .to_numpy()."
            )


def _is_pandas(values: Any) -> bool:
    """A frame or a series, which have an index, and not one of pandas' arrays."""
    return library(values) == "pandas" and hasattr(values, "iloc")


def attach(
    parts: Parts[Part], values: Any, stem: str, taken: Collection[str]
) -> tuple[Parts[Part], list[str]]:
    """The parts with the columns of `values` beside their own, and the names that these got.

    `stem` is "y", or a role in brackets such as "(weights)". `taken` are the data's names.
    """

    def join(part: Part, columns: dict[str, Column]) -> Part:
        _require_length(columns, part.length, stem)
        joined = dict(part.columns)
        for name, column in columns.items():
            if not isinstance(column, Text):
                column = part.near(column)
            joined[_free_name(name, stem, taken)] = column
        return part.changed(columns=joined)

    if library(values) == "dask":
        from slopewise.readers.distributed import beside_partitions

        parts, names = beside_partitions(parts, values, stem, join)
        return parts, [_free_name(name, stem, taken) for name in names]

    columns = side_columns(values, stem)
    if _is_role(stem) and len(columns) > 1:
        raise InputError(f"{stem.strip('()')} must be a single column.")
    bounds = list(accumulate(parts.gather(lambda part: part.length), initial=0))
    _require_length(columns, bounds[-1], stem)
    pieces = []
    for start, stop in pairwise(bounds):
        pieces.append({name: take(column, slice(start, stop)) for name, column in columns.items()})
    return parts.map(join, pieces), [_free_name(name, stem, taken) for name in columns]


def _is_role(stem: str) -> bool:
    return stem.startswith("(")


def _free_name(name: str, stem: str, taken: Collection[str]) -> str:
    if _is_role(stem):  # the name of a series such as 1 / frame.x says nothing
        return stem
    if name not in taken:
        return name
    if name == stem:  # which the user did not choose
        return f"({name})"
    raise InputError(
        f'y is named "{name}", and so is a column of the data, which would be an input. '
        f"Pass {option('target', name)} instead of y, or {option('drop', name)} with it."
    )


def _require_length(columns: dict[str, Column], rows: int, stem: str) -> None:
    length = length_of(next(iter(columns.values())))
    if length != rows:
        raise InputError(
            f"The data has {counted(rows, 'row')} but {stem.strip('()')} has {length:,}. Give one "
            "value for each row."
        )
