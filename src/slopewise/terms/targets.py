"""A model's target, and the way back from its logarithm."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopewise.arrays import Array
from slopewise.readers.cells import ColumnType
from slopewise.spec.expressions import Expression
from slopewise.terms.base import Spell

type Label = bool | int | float | str


@dataclass(frozen=True)
class Target:
    """One target column. With `log` its logarithm is fitted, and with `plus_one` that of 1 + y."""

    column: str
    reading: ColumnType
    log: bool = False
    plus_one: bool = False
    #: Whether it holds the share or the number of successes among each row's count of trials.
    trials: Literal["shares", "successes"] | None = None
    #: The one-hot columns that it was given as. Its classes are their names, or else their places.
    members: tuple[str, ...] = ()

    @classmethod
    def of(cls, variable: Expression, reading: ColumnType) -> Target:
        """Of a column, or its logarithm."""
        (column,) = variable.columns
        return cls(column, reading, variable.is_call("log", "log1p"), variable.is_call("log1p"))

    def spelled(self, spell: Spell) -> str:
        if not self.log:
            return spell(self.column)
        return f"{'log1p' if self.plus_one else 'log'}({spell(self.column)})"

    @property
    def name(self) -> str:
        return self.spelled(str)

    def has_no_logarithm(self, values: Array) -> Array:
        return values <= (-1 if self.plus_one else 0)

    def logarithm(self, values: Array) -> Array:
        return (np.log1p if self.plus_one else np.log)(values, dtype=float)

    def in_own_units(self, values: Array) -> Array:
        if not self.log:
            return values
        return np.expm1(values) if self.plus_one else np.exp(values)


def in_own_units(values: Array, targets: list[Target]) -> Array:
    """(targets, rows) with any logarithm undone."""
    if not any(target.log for target in targets):
        return values
    return np.stack([target.in_own_units(row) for target, row in zip(targets, values, strict=True)])
