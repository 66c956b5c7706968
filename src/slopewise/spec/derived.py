"""Columns that are computed as a table is loaded: `month(date)`, `factor(age > 50)`, and a target
such as `I(a/b)`. From then on they are columns like any other, named as they were written."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from slopewise.errors import InputError
from slopewise.readers.cells import BOOLEAN, NUMBER, TEXT, ColumnType, as_text
from slopewise.readers.table import Column, Part, Text
from slopewise.spec.calendar import PARTS, calendar_levels
from slopewise.spec.evaluation import evaluate, kind_of, require_defined
from slopewise.spec.expressions import Call, Constant, Expression, Name
from slopewise.spec.literals import with_typed_literals
from slopewise.spec.variables import LEVEL_FUNCTIONS


@dataclass(frozen=True)
class Derived:
    name: str
    written: Expression
    #: The same, with the constants of any `scale` written in.
    expression: Expression
    #: Of each column that it reads. They are known once the table's types are.
    readings: dict[str, ColumnType] = field(default_factory=dict)

    @property
    def argument(self) -> Expression:
        """What is computed before any function that makes levels."""
        expression = self.expression
        if isinstance(expression, Call) and expression.function in LEVEL_FUNCTIONS:
            return expression.arguments[0]
        return expression

    @property
    def reading(self) -> ColumnType:
        kind = kind_of(self.argument, self.readings)
        if kind == "text" or self.expression.is_call(*LEVEL_FUNCTIONS):
            return TEXT
        return BOOLEAN if kind == "boolean" else NUMBER

    @property
    def stem(self) -> str:
        """What its levels are named after: `factor(year)` has "year=2020"."""
        argument = self.argument
        is_a_column = self.expression.is_call("factor") and isinstance(argument, Name)
        return argument.name if is_a_column else self.name

    def read_as(self, types: Mapping[str, ColumnType]) -> Derived:
        derived = replace(self, readings={name: types[name] for name in self.expression.columns})
        if self.expression.is_call(*PARTS) and derived._hours_per_unit is None:
            raise InputError(
                f'The term "{self.name}" needs dates, and "{self.argument.name}" was not read as '
                "such. Give its date_format, or make it categorical to use it as levels."
            )
        if self.expression.is_call(*PARTS):
            return derived
        return replace(derived, expression=with_typed_literals(self.expression, types))

    @property
    def _hours_per_unit(self) -> int | None:
        """Dates are days, and times of day are hours. None for anything else."""
        kind = self.readings[self.argument.name].kind if isinstance(self.argument, Name) else None
        if kind == "time" and self.expression.is_call("hour"):
            return 1
        return 24 if kind == "date" else None

    def added_to(self, part: Part) -> Part:
        with np.errstate(all="ignore"):
            return part.changed(columns=part.columns | {self.name: self._column(part)})

    def _column(self, part: Part) -> Column:
        expression, argument = self.expression, self.argument
        values = evaluate(argument, part.columns)
        if isinstance(values, Text):
            return values
        if isinstance(expression, Call) and expression.function in PARTS:
            return calendar_levels(expression.function, values * self._hours_per_unit)
        require_defined(argument, values, part, rows=~part.incomplete(argument.columns))
        if not expression.is_call("factor"):
            return values
        if kind_of(argument, self.readings) == "boolean":
            codes = np.where(np.isnan(values), -1, values).astype(int)
            return Text(codes, ["false", "true"], declared=True)
        return as_text(part.array(argument.column) if isinstance(argument, Name) else values)


class Deriver:
    """Puts a column's name in the place of each call that makes levels, and keeps the calls."""

    def __init__(self, quantities: Collection[str]) -> None:
        """`quantities` are the columns whose values are used as they stand."""
        self.quantities = quantities
        self.derived: dict[str, Derived] = {}
        #: The columns that are used only as levels, which are simply read as text.
        self.categorical: set[str] = set()

    def __call__(self, expression: Expression, as_levels: bool = True) -> Expression:
        """Inside arithmetic, where `as_levels` is False, the part of a date is a number."""
        if not isinstance(expression, Call):
            return expression
        takes_levels = expression.is_call("factor", "pool") or compares_text(expression)
        expression = expression.with_each(lambda argument: self(argument, takes_levels))
        if not (expression.function == "factor" or (expression.function in PARTS and as_levels)):
            return expression
        (argument,) = expression.arguments
        if expression.function == "factor" and isinstance(argument, Name):
            if argument.column in self.derived:
                return argument
            if argument.column not in self.quantities:
                self.categorical.add(argument.column)
                return argument
        return self.add(expression)

    def add(self, expression: Expression) -> Name:
        self.derived[expression.name] = Derived(expression.name, expression, expression)
        return Name(expression.name)


def compares_text(expression: Expression) -> bool:
    literals = (part for part in expression.walk() if isinstance(part, Constant))
    is_test = expression.is_call("==", "!=", "%in%")
    return is_test and any(isinstance(literal.value, str) for literal in literals)


def quantities_in(expression: Expression) -> set[str]:
    """The columns that it reads other than as the one argument of `factor`."""
    if not isinstance(expression, Call):
        return set(expression.columns)
    if expression.function == "factor" and isinstance(expression.arguments[0], Name):
        return set()
    return set().union(*map(quantities_in, (*expression.arguments, *expression.keywords.values())))
