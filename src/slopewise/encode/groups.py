"""Numbers for the distinct values of columns, such as clusters and times, alike in every part."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, counted, listing
from slopewise.readers.table import Column, Part, Text, tidy

#: Whole numbers are looked up in a table, not searched for, if it has no more than this many
#: entries for each of them.
MAX_SPARSENESS = 16


@dataclass(frozen=True, eq=False)
class Distinct:
    """A column's values in order: its `numbers`, or its `labels`."""

    numbers: Array | None = None
    labels: list[str] | None = None

    @classmethod
    def of(cls, parts: Parts[Part], column: Callable[[Part], Column]) -> Distinct:
        def on_part(part: Part) -> Any:
            values, weights = to_host(column(part)), to_host(part.weights)
            if isinstance(values, Text):
                return set(map(tidy, compress(values.labels, values.counts(weights).tolist())))
            return _unique(values if weights is None else values[weights > 0])

        each = parts.gather(on_part)
        if isinstance(each[0], set):
            return cls(labels=sorted(set().union(*each)))
        return cls(each[0] if len(each) == 1 else _unique(np.concatenate(each)))

    def __len__(self) -> int:
        return len(self.labels or ()) if self.numbers is None else len(self.numbers)

    @cached_property
    def _places(self) -> Any:
        if self.numbers is None:
            return dict(zip(self.labels or (), range(len(self)), strict=True))
        if not _is_compact(self.numbers):
            return None
        table = np.full(int(self.numbers[-1] - self.numbers[0]) + 3, -1)
        table[(self.numbers - self.numbers[0] + 1).astype(int)] = np.arange(len(self))
        return table

    def codes(self, column: Column) -> Array:
        """Each row's place among the values, or −1."""
        if isinstance(column, Text):
            find = self._places.get
            return column.spread(np.array([find(tidy(one), -1) for one in column.labels], int), -1)
        values, numbers = to_host(column), np.asarray(self.numbers)
        if self._places is None:
            places = np.minimum(np.searchsorted(numbers, values), len(numbers) - 1)
            return np.where(numbers[places] == values, places, -1)
        whole = values.astype(np.intp, copy=False)
        codes = self._places.take(whole - (int(numbers[0]) - 1), mode="clip")
        return np.where(whole == values, codes, -1) if values.dtype.kind == "f" else codes


def _is_compact(values: Array) -> bool:
    """Whether they are whole numbers in a short range."""
    if not len(values) or (values.dtype.kind == "f" and (values != np.floor(values)).any()):
        return False
    low, high = float(values.min()), float(values.max())
    return high - low < MAX_SPARSENESS * len(values) + 10_000 and abs(low) < 2**52


def _unique(values: Array) -> Array:
    values = values.astype(float if values.dtype.kind == "f" else np.int64, copy=False)
    if not _is_compact(values):
        return np.unique(values[values == values])
    low = int(values.min())
    seen = np.zeros(int(values.max()) - low + 1, bool)
    seen[(values - low).astype(np.intp, copy=False)] = True
    return np.flatnonzero(seen) + low


@dataclass(frozen=True, eq=False)
class Grouping:
    """The combinations of some columns' values that occur."""

    columns: tuple[str, ...]
    values: list[Distinct]
    #: For several columns: each combination's place in the table of all possible ones.
    cells: Distinct | None = None

    @classmethod
    def of(cls, parts: Parts[Part], columns: tuple[str, ...]) -> Grouping:
        values = [Distinct.of(parts, partial(_column, name)) for name in columns]
        if math.prod(map(len, values)) >= 2**62:
            raise InputError(f"{listing(columns)} have too many combinations. Cross fewer columns.")
        every = cls(columns, values)
        return cls(columns, values, Distinct.of(parts, every.codes)) if columns[1:] else every

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def __len__(self) -> int:
        return len(self.values[0] if self.cells is None else self.cells)

    def codes(self, part: Part) -> Array:
        """Each row's group, or −1."""
        codes = self.values[0].codes(part.columns[self.columns[0]])
        for name, values in zip(self.columns[1:], self.values[1:], strict=True):
            own = values.codes(part.columns[name])
            codes = np.where((codes < 0) | (own < 0), -1, codes * len(values) + own)
        return codes if self.cells is None else self.cells.codes(codes)


def _column(name: str, part: Part) -> Column:
    return part.columns[name]


def complete(parts: Parts[Part], names: list[str], strict: bool, notes: Notes) -> Parts[Part]:
    """The parts without the rows that belong to no group, which if `strict` are refused."""

    def count(part: Part) -> tuple[int, int]:
        for name in names:
            part.require_finite(name, missing_too=strict)
        present = part.observations
        return int(present[part.incomplete(names)].sum()), int(present.sum())

    lost, rows = parts.reduce(count)
    if lost == rows:
        raise InputError(f"No row has a value in {listing(names)}. Name another column.")
    if lost:
        notes.warn(f"Left out {counted(lost, 'row')} with missing values in {listing(names)}.")
    return parts.map(lambda part: part.keeping(~part.incomplete(names))) if lost else parts


def numbered(parts: Parts[Part], clusters: list[tuple[str, ...]], time: str | None) -> Parts[Part]:
    """The parts with their rows' "time" and "cluster". The third way of two is their product."""
    ways = [*clusters, *[tuple(dict.fromkeys(sum(clusters, ())))] * (len(clusters) > 1)]
    groupings = [Grouping.of(parts, columns) for columns in ways]
    times = Grouping.of(parts, (time,)) if time else None
    if times is not None and times.values[0].labels is not None:
        raise InputError(
            f'time needs dates or numbers, but "{time}" holds text. If those are dates, give '
            "their date_format."
        )
    for one in [*groupings, *filter(None, [times])]:
        if len(one) < 2:
            what = "time" if one is times else "cluster"
            raise InputError(
                f'"{one.name}" has only one value, so there is only one {what}. Name a column '
                f"with more, or leave {what} out."
            )

    def number(part: Part) -> Part:
        if groupings:
            part = part.carrying(cluster=np.stack([one.codes(part) for one in groupings]))
        return part if times is None else part.carrying(time=times.codes(part))

    return parts.map(number)
