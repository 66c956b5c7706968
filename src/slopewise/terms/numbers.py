"""Terms of numbers: columns as they stand, expressions, and marks of missing values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.spec.evaluation import STEPS, evaluate, is_computable, kind_of, require_defined
from slopewise.spec.expressions import Call, Expression, Name, constant_number, logged_column
from slopewise.terms.base import Entry, Inputs, Spell, Term, Training
from slopewise.terms.inputs import MISSING_LEVEL, Cells
from slopewise.terms.scaling import with_scales


@dataclass(frozen=True)
class Numbers(Term):
    """A run of number columns, each a feature. A wide table is one such term."""

    names: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names

    @property
    def width(self) -> int:
        return len(self.names)

    def spelled(self, spell: Spell) -> str:
        return " + ".join(map(spell, self.names))

    def feature_names(self, inputs: Inputs) -> list[str]:
        return list(self.names)

    def entries(self, cells: Cells) -> list[Entry]:
        return [Entry(place, cells[name]) for place, name in enumerate(self.names)]

    def arrays(self, cells: Cells) -> list[Array]:
        return list(map(cells.values.__getitem__, self.names))

    def level_coding(self, inputs: Inputs) -> Array | None:
        is_flag = self.width == 1 and inputs[self.names[0]].reading.kind == "boolean"
        return _truth_coding((True,)) if is_flag else None

    @property
    def elements(self) -> tuple[Term, ...]:
        return tuple(Numbers((name,)) for name in self.names)

    @property
    def is_plain(self) -> bool:
        return True


@dataclass(frozen=True)
class Computed(Term):
    """One feature, such as `log(area)` or `I(age > 50)`."""

    written: Expression
    #: The same, with the constants of any `scale` written in.
    expression: Expression

    @classmethod
    def of(cls, written: Expression, training: Training) -> Term:
        if isinstance(written, Name):
            return Numbers((written.column,))
        return cls(written, with_scales(written, training.all_rows, training.types))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.written.columns

    def spelled(self, spell: Spell) -> str:
        return self.written.spelled(spell)

    def entries(self, cells: Cells) -> list[Entry]:
        if cells.unchanged:  # a derivative that does not exist is reported as NaN
            tested = cells.unchanged.operands(self.columns)
            return [Entry(0, evaluate(self.expression, cells.operands(self.columns), tested))]
        values = evaluate(self.expression, cells.operands(self.columns))
        require_defined(self.written, values, cells.part)
        return [Entry(0, values)]

    def level_coding(self, inputs: Inputs) -> Array | None:
        types = {name: inputs[name].reading for name in self.columns}
        return _truth_coding((True,)) if kind_of(self.expression, types) == "boolean" else None

    @property
    def is_single_effect(self) -> bool:
        return logged_column(self.written) is not None

    @property
    def has_pole(self) -> bool:
        return any(map(_has_pole, self.written.walk()))

    @property
    def has_jumps(self) -> bool:
        return any(part.is_call(*STEPS, "%%") for part in self.written.walk())

    def check(self, inputs: Inputs) -> bool:
        names = self.expression.columns
        if not names or names != self.columns or not inputs.keys() >= set(names):
            return False
        if not is_computable(self.expression):
            return False
        try:
            return kind_of(self.expression, {n: inputs[n].reading for n in names}) != "text"
        except InputError:
            return False


def _truth_coding(marked: tuple[bool, ...]) -> Array:
    """The indicators of the `marked` values, at false and at true."""
    return np.equal.outer([False, True], marked) * 1.0


def _has_pole(expression: Expression) -> bool:
    if not isinstance(expression, Call):
        return False
    if expression.function == "^":
        power = constant_number(expression.arguments[1])
        return power is None or power < 0 or power % 1 != 0
    if expression.function == "/":
        return bool(expression.arguments[1].columns)
    return expression.is_call("log", "log2", "log10", "log1p", "sqrt")


@dataclass(frozen=True)
class TruthValues(Term):
    """The indicators of false and true, where a true/false variable is coded as a factor.

    With false as its baseline it is just the variable, and needs no such term.
    """

    variable: Term
    #: In the order of the features.
    values: tuple[bool, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.variable.columns

    @property
    def width(self) -> int:
        return len(self.values)

    def spelled(self, spell: Spell) -> str:
        return self.variable.spelled(spell)

    def feature_names(self, inputs: Inputs) -> list[str]:
        return [f"{self.name}={str(value).lower()}" for value in self.values]

    def entries(self, cells: Cells) -> list[Entry]:
        true = np.asarray(self.variable.entries(cells)[0].value, float)
        return [
            Entry(place, true if value else 1 - true) for place, value in enumerate(self.values)
        ]

    def level_coding(self, inputs: Inputs) -> Array:
        return _truth_coding(self.values)

    @property
    def has_jumps(self) -> bool:
        return self.variable.has_jumps

    def check(self, inputs: Inputs) -> bool:
        return self.variable.width == 1 and self.variable.check(inputs)


@dataclass(frozen=True)
class MissingIndicator(Term):
    """Marks the rows in which a column's value was filled in. Beside a curve, it is shrunk too."""

    column: str
    shrunk: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def spelled(self, spell: Spell) -> str:
        name = f"curve({spell(self.column)})" if self.shrunk else spell(self.column)
        return f"{name} {MISSING_LEVEL}"

    def entries(self, cells: Cells) -> list[Entry]:
        return [Entry(0, cells.part.incomplete([self.column]))]

    def missing_feature(self, inputs: Inputs) -> int:
        return 0

    @property
    def in_formula(self) -> bool:
        return False

    @property
    def is_curve(self) -> bool:
        return self.shrunk

    @property
    def is_smooth(self) -> bool:
        return self.shrunk
