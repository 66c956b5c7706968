"""Terms of levels: a factor's indicators, and a random intercept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.spec.expressions import Call, Name
from slopewise.terms.base import NEW_LEVEL, NO_FEATURE, Entry, Inputs, Spell, Term, Training
from slopewise.terms.inputs import MISSING_LEVEL, Cells

#: "contrast" leaves the baseline out. "full" keeps every level, and so does "baseline last": of
#: dependent features the last is dropped, so the baseline is the one that goes if any must.
type Coding = Literal["contrast", "full", "baseline last"]


@dataclass(frozen=True)
class Factor(Term):
    column: str
    #: The number of its levels.
    count: int
    coding: Coding = "contrast"
    #: What its features are named after, if not the column: "year" for `factor(year)`.
    stem: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def factors(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return self.count - 1 if self.coding == "contrast" else self.count

    @property
    def _feature_levels(self) -> Array:
        """The level of each feature."""
        levels = np.arange(self.count)
        if self.coding == "contrast":
            return levels[1:]
        return np.roll(levels, -1) if self.coding == "baseline last" else levels

    def spelled(self, spell: Spell) -> str:
        return spell(self.column)

    def feature_names(self, inputs: Inputs) -> list[str]:
        levels, stem = inputs[self.column].levels, self.stem or self.column
        return [f"{stem}={levels[level]}" for level in self._feature_levels.tolist()]

    def entries(self, cells: Cells) -> list[Entry]:
        places = np.full(self.count + 1, NO_FEATURE)
        places[self._feature_levels] = np.arange(self.width)
        places[-1] = NEW_LEVEL  # which the code −1 picks
        return [Entry(places.take(cells[self.column]))]

    def level_shares(self, inputs: Inputs) -> Array:
        return np.array(inputs[self.column].shares)[self._feature_levels]

    def level_coding(self, inputs: Inputs) -> Array:
        return np.eye(self.count)[:, self._feature_levels]

    def baselines(self, inputs: Inputs) -> dict[str, str]:
        if self.coding == "full":
            return {}
        return {self.stem or self.column: inputs[self.column].levels[0]}

    def missing_feature(self, inputs: Inputs) -> int | None:
        if self.count == 1 or inputs[self.column].levels[-1] != MISSING_LEVEL:
            return None
        return int(self._feature_levels.argmax())

    @property
    def is_plain(self) -> bool:
        return True

    def check(self, inputs: Inputs) -> bool:
        return self.column in inputs and len(inputs[self.column].levels) == self.count > 0


@dataclass(frozen=True)
class Pool(Factor):
    """A random intercept: an effect for each level, shrunk toward the others."""

    function = "pool"

    coding: Coding = "full"

    @classmethod
    def learn(cls, call: Call, training: Training) -> Pool:
        column = only_column(call)
        return cls(column, len(training.inputs[column].levels))

    def spelled(self, spell: Spell) -> str:
        return f"pool({spell(self.column)})"

    @property
    def is_smooth(self) -> bool:
        return True

    @property
    def is_plain(self) -> bool:
        return False


def only_column(call: Call) -> str:
    argument, *others = (*call.arguments, *call.keywords.values())
    if others or not isinstance(argument, Name):
        raise InputError(f'{call.function} takes one column as it is, and not "{call.name}".')
    return argument.column
