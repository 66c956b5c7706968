"""Groupings of the rows, such as clusters and fixed effects, numbered alike in every part."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.parts import Parts
from slopewise.errors import InputError, listing
from slopewise.readers.cells import ColumnType, as_text, present, without_missing_numbers
from slopewise.readers.marks import MISSING
from slopewise.readers.table import Column, Format, Part, Text
from slopewise.terms.levels import Levels


def labels_of(name: str) -> str:
    """Under this key a part holds a grouping column's labels. The column may be a number too."""
    return f"\1{name}"


def as_labels(raw: Column, reading: ColumnType, options: Format) -> Column:
    """A column that was read as numbers, with its missing values marked and nothing else parsed."""
    if not options.na and not isinstance(raw, Text):
        return raw
    if not isinstance(raw, Text) and raw.dtype.kind == "f":
        return without_missing_numbers(to_host(raw), options.na)
    text = as_text(raw)
    kept = present(text, MISSING, options)
    if options.na:  # which is compared as a number
        marks = reading.parse(list(options.na))
        kept &= ~np.isin(reading.parse(text.labels), marks)
    return Text(text.spread(np.where(kept, np.arange(len(kept)), -1), -1), text.labels)


@dataclass(frozen=True, eq=False)
class Grouping:
    """The combinations of some columns' values that occur."""

    columns: tuple[str, ...]
    values: list[Levels]
    #: For several columns: each combination's place in the table of all possible ones.
    cells: Levels | None = None

    @classmethod
    def of(cls, parts: Parts[Part], columns: tuple[str, ...]) -> Grouping:
        values = [Levels.of(parts, partial(_column, name)) for name in columns]
        if math.prod(map(len, values)) >= 2**62:
            raise InputError(f"{listing(columns)} have too many combinations. Cross fewer columns.")
        all_possible = cls(columns, values)
        if len(columns) == 1:
            return all_possible
        return cls(columns, values, Levels.of(parts, all_possible.codes))

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def __len__(self) -> int:
        return len(self.values[0] if self.cells is None else self.cells)

    def codes(self, part: Part) -> Array:
        """Each row's group, or −1."""
        codes = self.values[0].codes(_column(self.columns[0], part))
        for name, values in zip(self.columns[1:], self.values[1:], strict=True):
            inner = values.codes(_column(name, part))
            codes = np.where((codes < 0) | (inner < 0), -1, codes * len(values) + inner)
        return codes if self.cells is None else self.cells.codes(codes)


def _column(name: str, part: Part) -> Column:
    return part.columns.get(labels_of(name), part.columns[name])
