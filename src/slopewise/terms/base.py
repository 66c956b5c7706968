"""`Term`: one part of a model's score, which makes some features of some columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.readers.cells import ColumnType
from slopewise.readers.table import Part
from slopewise.spec.expressions import Call
from slopewise.spec.variables import TERM_FUNCTIONS
from slopewise.terms.inputs import Cells, Input

type Inputs = Mapping[str, Input]
#: How to write a column's name.
type Spell = Callable[[str], str]

#: The place of a row that has none of a term's features, such as a row at the baseline; and that
#: of a row whose level training never saw.
NO_FEATURE, NEW_LEVEL = -1, -2


class Entry(NamedTuple):
    """One value in each row of a term's features.

    A column of numbers has one place for all rows. An indicator has a place for each row and no
    value, which stands for 1. A spline has both.
    """

    place: int | Array
    value: Array | None = None


@dataclass(frozen=True)
class Training:
    """What a term may learn from."""

    inputs: Inputs
    types: Mapping[str, ColumnType]
    #: With weight on the rows that train, and the same before incomplete ones were left out.
    parts: Parts[Part]
    all_rows: Parts[Part]
    #: Of each column that has a curve.
    knots: Mapping[str, tuple[float, ...]]


class Term(ABC):
    """A kind of term is a frozen dataclass that extends this one, and nothing else asks its kind.

    Its fields are its saved form. If it names a `function`, formulas can call it.
    """

    #: Each kind by the name of its class, and those that formulas call by their function.
    kinds: ClassVar[dict[str, type[Term]]] = {}
    functions: ClassVar[dict[str, type[Term]]] = {}
    function: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        Term.kinds[cls.__name__] = cls
        if "function" in vars(cls):
            Term.functions[cls.function] = cls
            TERM_FUNCTIONS.append(cls.function)

    @classmethod
    def learn(cls, call: Call, training: Training) -> Term:
        """From a call of its `function`."""
        raise NotImplementedError

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The inputs that it reads."""

    @abstractmethod
    def spelled(self, spell: Spell) -> str:
        """As a formula writes it."""

    @abstractmethod
    def entries(self, cells: Cells) -> list[Entry]:
        """Its features in these rows. No two entries of a row have the same place."""

    def arrays(self, cells: Cells) -> list[Array]:
        """Its features as columns, if each entry has one place for all rows."""
        return [np.asarray(entry.value) for entry in self.entries(cells)]

    @property
    def width(self) -> int:
        """The number of its features."""
        return 1

    @property
    def name(self) -> str:
        return self.spelled(str)

    def feature_names(self, inputs: Inputs) -> list[str]:
        if self.width == 1:
            return [self.name]
        return [f"{self.name}[{number}]" for number in range(1, self.width + 1)]

    @property
    def elements(self) -> tuple[Term, ...]:
        """The terms that results list in its place, whose features make up its own."""
        return (self,)

    @property
    def margins(self) -> tuple[Term, ...]:
        """The terms that it is the product of."""
        return (self,)

    # What analyses and solvers ask. The defaults are those of an unpenalised column of numbers.

    @property
    def factors(self) -> tuple[str, ...]:
        """The columns whose levels it has indicators of. A row then has at most one level."""
        return ()

    def level_shares(self, inputs: Inputs) -> Array:
        """For each feature, the share of the training rows at its level."""
        return np.ones(self.width)

    def level_coding(self, inputs: Inputs) -> Array | None:
        """Of one factor or true/false variable: its features at each level, as (levels, width)."""
        return None

    def baselines(self, inputs: Inputs) -> dict[str, str]:
        """For each of its factors that leaves a level out, that level."""
        return {}

    @property
    def keeps_a_baseline(self) -> bool:
        """Whether it is a product with every level of some factor, so that one may be redundant."""
        return False

    def missing_feature(self, inputs: Inputs) -> int | None:
        """The place of the feature that marks a missing value, if it has one."""
        return None

    @property
    def in_formula(self) -> bool:
        """Whether a formula names it. If not, it follows from the data."""
        return True

    @property
    def is_curve(self) -> bool:
        """Whether it is a spline, or part of one."""
        return False

    @property
    def is_smooth(self) -> bool:
        """Whether it has `penalties`, whose strengths the data chooses."""
        return False

    def penalties(self) -> list[Array]:
        """Matrices over its features. One that is diagonal is given as its diagonal."""
        return [np.ones(self.width)] if self.is_smooth else []

    @property
    def is_plain(self) -> bool:
        """Whether it is a column as it stands, or its indicators."""
        return False

    @property
    def is_single_effect(self) -> bool:
        """Whether each of its coefficients can be read as an effect without the others."""
        return self.is_plain

    @property
    def has_pole(self) -> bool:
        """Whether it may be undefined near 0, so that a difference needs a relative step."""
        return False

    @property
    def has_jumps(self) -> bool:
        """Whether it moves in steps along a number, which a slope does not count."""
        return False

    def check(self, inputs: Inputs) -> bool:
        """Whether a term that was read from a file agrees with its inputs."""
        return bool(self.columns) and all(
            name in inputs and not inputs[name].levels for name in self.columns
        )

    def saved(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {"kind": type(self).__name__} | {key: _saved(value) for key, value in values.items()}


def _saved(value: Any) -> Any:
    if isinstance(value, tuple) and value and isinstance(value[0], Term):
        return [term.saved() for term in value]
    return value.saved() if isinstance(value, Term) else value
