"""The level coder: from the cells of a column to the number of each one's level.

It serves text features, classes, fixed effects, clusters and times. A label is never converted to a
float, so identifiers of any length, and labels such as "1.1" and "1.10", stay apart. Only "1.0"
is the same as "1", because programs write integers so once their column has a missing value.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.parts import Parts
from slopewise.readers.cells import as_text
from slopewise.readers.columns import MAX_EXACT_INTEGER, label_of
from slopewise.readers.table import Column, Part, Text, fold, tidy

MAX_LEVELS = 10_000_000
#: The code of a cell that is missing, or is none of the levels.
UNKNOWN = -1
#: Integers are looked up in a table, and not searched for, if it has no more than this many
#: entries for each of them, or is small anyway.
MAX_TABLE_ENTRIES_PER_LEVEL, SMALL_TABLE = 16, 10_000
_INTEGER_AS_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")


@dataclass(frozen=True, eq=False)
class Levels:
    """A column's distinct values: either `numbers`, which are sorted, or `labels`."""

    numbers: Array | None = None
    labels: list[str] | None = None

    @classmethod
    def of(cls, parts: Parts[Part], column: Callable[[Part], Column]) -> Levels:
        """The values in the rows that have weight. One part may hold numbers and another text."""

        def on_part(part: Part) -> Any:
            cells, weights = _exact(column(part)), to_host(part.weights)
            if isinstance(cells, Text):
                return set(map(tidy, compress(cells.labels, cells.counts(weights).tolist())))
            return _distinct(cells if weights is None else cells[weights > 0])

        found = parts.gather(on_part)
        if not any(isinstance(values, set) for values in found) and _share_a_type(found):
            return cls(found[0] if len(found) == 1 else _distinct(np.concatenate(found)))
        labels: set[str] = set()
        for values in found:
            labels.update(values if isinstance(values, set) else map(label_of, values.tolist()))
        respelt = integer_spellings(labels)
        labels.difference_update(respelt)
        labels.update(respelt.values())
        return cls(labels=in_order(labels))

    def __len__(self) -> int:
        return len(self.labels or ()) if self.numbers is None else len(self.numbers)

    @cached_property
    def names(self) -> list[str]:
        if self.numbers is None:
            return self.labels or []
        return [label_of(number) for number in self.numbers.tolist()]

    def codes(self, column: Column, missing: int = UNKNOWN) -> Array:
        """Each row's level. A missing cell of a text column gets the code `missing`."""
        column = _exact(column)
        if self.numbers is not None and not isinstance(column, Text):
            return self._codes_of_numbers(self.numbers, column)
        text = as_text(column)
        return text.spread(np.array([self.find(label) for label in text.labels], np.intp), missing)

    def find(self, label: str) -> int:
        """The level that a label stands for.

        Failing an exact match, padding is ignored, then an integer's ".0", then case, and then how
        a number is written: a spreadsheet may have turned "007" into 7. None is ignored if it tells
        two levels apart.
        """
        for spelling in (str, tidy, without_point_zero, fold, exact_number):
            place = self._places_by(spelling).get(spelling(label))
            if place is not None:
                return place
        return UNKNOWN

    def _places_by(self, spelling: Callable[[str], Hashable]) -> dict[Hashable, int]:
        if spelling not in self._places:
            places = {spelling(name): place for place, name in enumerate(self.names)}
            self._places[spelling] = places if len(places) == len(self) else {}
        return self._places[spelling]

    @cached_property
    def _places(self) -> dict[Any, dict[Hashable, int]]:
        return {}

    def _codes_of_numbers(self, levels: Array, values: Array) -> Array:
        if not len(levels):
            return np.full(len(values), UNKNOWN)
        if levels.dtype.kind == "i" and values.dtype.kind == "f":
            whole = _is_int64(values)
            codes = self._codes_of_numbers(levels, np.where(whole, values, 0).astype(np.int64))
            return np.where(whole, codes, UNKNOWN)
        if self._table is not None:
            # A difference that overflows lands outside the table, as any unknown value does.
            return self._table.take(values - (levels[0] - 1), mode="clip")
        places = np.minimum(np.searchsorted(levels, values), len(levels) - 1)
        return np.where(levels[places] == values, places, UNKNOWN)

    @cached_property
    def _table(self) -> Array | None:
        """The code of each integer, from one below the least level to one above the greatest."""
        levels = self.numbers
        if levels is None or not _suits_a_table(levels):
            return None
        table = np.full(levels[-1] - levels[0] + 3, UNKNOWN)
        table[levels - levels[0] + 1] = np.arange(len(levels))
        return table


def without_point_zero(label: str) -> str:
    """The tidy label, with "7" for "7.0". No program writes 7 as "07.0" or "7.00" unasked."""
    label = tidy(label)
    if label.endswith(".0") and _INTEGER_AS_FLOAT.fullmatch(label):
        return label.removesuffix(".0")
    return label


def integer_spellings(labels: Collection[str]) -> dict[str, str]:
    """For each tidy label such as "7.0" its "7", if the column has some integer in both forms.

    Otherwise there is nothing to merge, and the levels keep their names.
    """
    candidates = {label: without_point_zero(label) for label in labels if label.endswith(".0")}
    respelt = {label: integer for label, integer in candidates.items() if integer != label}
    if any(integer in labels for integer in respelt.values()):
        return respelt
    return {}


def exact_number(label: str) -> Decimal | str:
    """The number that a label spells, to its last digit, or else the label."""
    try:
        number = Decimal(label)
    except InvalidOperation:
        return label
    return number if number.is_finite() and "_" not in label else label


def in_order(labels: Iterable[str]) -> list[str]:
    """By value if they all spell numbers, and otherwise alphabetically."""
    ordered = sorted(labels)
    if all(isinstance(exact_number(label), Decimal) for label in ordered):
        ordered.sort(key=Decimal)
    return ordered


def _exact(column: Column) -> Column:
    """As int64 or float64 if that holds each value as its source shows it, or else as text."""
    if isinstance(column, Text):
        return column
    values: Array = to_host(column)
    if values.dtype == np.uint64 and values.max(initial=0) > np.iinfo(np.int64).max:
        return as_text(values)
    if values.dtype.kind != "f":
        return values.astype(np.int64, copy=False)
    if values.dtype.itemsize < 8 and (values % 1 > 0).any():  # in float32, 0.1 is 0.100000001
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct.astype(str).astype(float)[codes]
    return values.astype(float, copy=False)


def _is_int64(values: Array) -> Array:
    return (values == np.floor(values)) & (np.abs(values) < 2.0**63)


def _share_a_type(arrays: list[Array]) -> bool:
    """Whether joining them loses nothing, as it would if floats met integers beyond 2⁵³."""
    if len({array.dtype for array in arrays}) == 1:
        return True
    return all(np.abs(array).max(initial=0) <= MAX_EXACT_INTEGER for array in arrays)


def _suits_a_table(values: Array) -> bool:
    """Whether they are integers in a short range."""
    if values.dtype.kind != "i" or not len(values):
        return False
    low, high = int(values.min()), int(values.max())
    short = high - low < MAX_TABLE_ENTRIES_PER_LEVEL * len(values) + SMALL_TABLE
    return short and abs(low) < 2**62


def _distinct(values: Array) -> Array:
    """Sorted, without NaN, and as integers if they all are."""
    if values.dtype.kind == "f":
        values = values[values == values]
        if _is_int64(values).all():
            values = values.astype(np.int64)
    if not _suits_a_table(values):
        return np.unique(values)
    low = values.min()
    seen = np.zeros(values.max() - low + 1, bool)
    seen[values - low] = True
    return np.flatnonzero(seen) + low
