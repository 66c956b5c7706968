"""Values that come beside the data, as `y` or `weights`, joined to its parts."""

from __future__ import annotations

from collections.abc import Collection
from itertools import accumulate, pairwise, permutations
from typing import Any

from slopewise.data.parts import Parts
from slopewise.errors import InputError, counted, option
from slopewise.readers.columns import library
from slopewise.readers.frames import side_columns
from slopewise.readers.table import Column, Part, Text, length_of, take

#: An index of up to so many unnamed levels is compared in every order of them.
MAX_PERMUTED_LEVELS = 4


def require_aligned(data: Any, *beside: Any) -> None:
    """Rows are paired by position, which is in doubt if pandas labels them in another order."""
    if not _is_pandas(data):
        return
    for values in filter(_is_pandas, beside):
        _require_same_order(data.index, values.index)


def _require_same_order(index: Any, other: Any) -> None:
    pairs = _comparable_indexes(index, other)
    if any(left.equals(right) for left, right, _ in pairs):
        return
    for left, right, remedy in pairs:
        if left.symmetric_difference(right).empty:
            raise InputError(
                "The data and its target or weights have the same index in different orders. "
                f"Align them with {remedy}, or pair them by position with .to_numpy()."
            )


def _comparable_indexes(index: Any, other: Any) -> list[tuple[Any, Any, str]]:
    """Both indexes, for each way in which their levels may correspond, and how to align them.

    Levels correspond by name if they can, and otherwise in any order.
    """
    by_label = ".loc[data.index]"
    names, other_names = list(index.names), list(other.names)
    if names == other_names and _are_distinct_names(names):
        return [(index, other, by_label)]
    if _are_distinct_names(names) and _are_distinct_names(other_names):
        shared = [name for name in names if name in other_names]
        if len(shared) == len(names) == len(other_names):
            return [(index, _levels(other, names), f".reorder_levels({names}){by_label}")]
        if len(shared) == min(len(names), len(other_names)):
            return [(_levels(index, shared), _levels(other, shared), "the same index levels")]
    pairs = [(index, other, by_label)]
    if 1 < len(names) == len(other_names) <= MAX_PERMUTED_LEVELS and not index.equals(other):
        _, *other_orders = map(list, permutations(range(len(names))))
        unnamed = other.set_names([None] * len(names))  # a level may be named by a number
        for order in other_orders:
            reordered = unnamed.reorder_levels(order)
            pairs.append((index, reordered, f".reorder_levels({order}){by_label}"))
    return pairs


def _are_distinct_names(names: list[Any]) -> bool:
    return None not in names and len(set(names)) == len(names)


def _levels(index: Any, names: list[Any]) -> Any:
    """The index with only these levels, in this order."""
    if len(names) == 1:
        return index.get_level_values(names[0])
    unwanted = [name for name in index.names if name not in names]
    return index.droplevel(unwanted).reorder_levels(names)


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
