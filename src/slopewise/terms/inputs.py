"""The columns that a model reads, as training saw them and as its terms get them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from slopewise.arrays import Array
from slopewise.readers.cells import ColumnType
from slopewise.readers.table import Column, Part, Text, take
from slopewise.terms.levels import UNKNOWN, Levels, exact_number

MISSING_LEVEL = "(missing)"


# A wide table has one for each column, and a struct is made ten times as fast as a dataclass.
class Input(Struct, frozen=True, dict=True):
    """A column as training saw it: a number's mean and range, or each level's share of the rows."""

    column: str
    reading: ColumnType
    mean: float = 0.0
    #: The baseline comes first.
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    range: tuple[float, float] | None = None

    @property
    def has_numbered_levels(self) -> bool:
        """Whether a table would give it as numbers, unless a formula says `factor`."""
        labels = [level for level in self.levels if level != MISSING_LEVEL]
        return bool(labels) and not any(isinstance(exact_number(label), str) for label in labels)

    @cached_property
    def _coder(self) -> Levels:
        return Levels(labels=list(self.levels))

    @cached_property
    def _missing_code(self) -> int:
        return self.levels.index(MISSING_LEVEL) if MISSING_LEVEL in self.levels else UNKNOWN

    def values(self, part: Part) -> Array:
        """The numbers with missing ones filled, or the levels, with −1 for a new one."""
        column = part.columns[self.column]
        if isinstance(column, Text):
            return self._coder.codes(column, missing=self._missing_code)
        part.require_finite(self.column)
        return np.where(column != column, self.mean, column)


class Cells:
    """The inputs of some rows. `cells[name]` is a column's numbers, or the codes of its levels."""

    def __init__(
        self, part: Part, values: Mapping[str, Any], unchanged: Cells | None = None
    ) -> None:
        """For a derivative by differences, `unchanged` has the rows before the step."""
        self.part, self.values, self.unchanged = part, values, unchanged

    def __getitem__(self, name: str) -> Array:
        return self.values[name]

    def operands(self, names: tuple[str, ...]) -> dict[str, Column]:
        """As an expression reads them. Missing text is a label of its own."""
        columns: dict[str, Column] = {}
        for name in names:
            column = self.part.columns[name]
            if isinstance(column, Text):
                codes = np.where(column.codes < 0, len(column.labels), column.codes)
                columns[name] = Text(codes, [*column.labels, MISSING_LEVEL])
            else:
                columns[name] = self.values[name]
        return columns

    def rows(self, rows: slice, names: list[str]) -> Cells:
        """A run of the rows, of some columns, without a copy."""
        part = self.part
        lines = (range(part.length) if part.lines is None else part.lines)[rows]
        columns = {name: take(part.columns[name], rows) for name in names}
        weights = None if part.weights is None else part.weights[rows]
        return Cells(
            Part(columns, len(lines), part.origin, lines, weights=weights),
            {name: self.values[name][rows] for name in names},
            self.unchanged and self.unchanged.rows(rows, names),
        )
