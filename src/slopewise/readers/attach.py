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
    for values in beside if library(data) == "pandas" else ():
        if library(values) != "pandas" or not hasattr(values, "iloc") or not hasattr(data, "iloc"):
            continue
        if (
            not data.index.equals(values.index)
            and data.index.symmetric_difference(values.index).empty
        ):
            raise InputError(
                "The data and its target or weights have the same index in different orders. "
                "Align them with .loc[data.index], or pair them by position with .to_numpy()."
            )


def attach(
    parts: Parts[Part], values: Any, stem: str, taken: Collection[str]
) -> tuple[Parts[Part], list[str]]:
    """The parts with the columns of `values` beside their own, and the names that these got."""
    what = stem.strip("()")

    def named(name: str) -> str:
        if stem != what:  # the name of a series such as 1 / frame.x says nothing
            return stem
        if name in taken and name != stem:
            raise InputError(
                f'y is named "{name}", and so is a column of the data, which would be an input. '
                f"Pass {option('target', name)} instead of y, or {option('drop', name)} with it."
            )
        return f"({name})" if name in taken else name

    def require_length(columns: dict[str, Column], rows: int) -> None:
        length = length_of(next(iter(columns.values())))
        if length != rows:
            raise InputError(
                f"The data has {counted(rows, 'row')} but {what} has {length:,}. Give one value "
                "for each row."
            )

    def join(part: Part, columns: dict[str, Column]) -> Part:
        require_length(columns, part.length)
        moved = {named(n): c if isinstance(c, Text) else part.near(c) for n, c in columns.items()}
        return part.changed(columns=part.columns | moved)

    if library(values) == "dask":
        from slopewise.readers.distributed import beside_partitions

        parts, names = beside_partitions(parts, values, stem, join)
        return parts, [named(name) for name in names]
    columns = side_columns(values, stem)
    if stem != what and len(columns) > 1:
        raise InputError(f"{what} must be a single column.")
    ends = list(accumulate(parts.gather(lambda part: part.length), initial=0))
    require_length(columns, ends[-1])
    pieces = [{n: take(c, slice(*span)) for n, c in columns.items()} for span in pairwise(ends)]
    return parts.map(join, pieces), [named(name) for name in columns]
