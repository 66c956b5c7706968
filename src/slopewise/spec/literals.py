"""The values that a formula compares columns with, read as each column's type requires."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from slopewise.errors import InputError, option
from slopewise.readers.cells import ColumnType
from slopewise.readers.columns import MAX_EXACT_INTEGER
from slopewise.spec.calendar import PARTS
from slopewise.spec.evaluation import COMPARISONS
from slopewise.spec.expressions import Call, Constant, Expression, Name, unbracketed


def compared_literals(expression: Expression) -> Iterator[tuple[str, Constant]]:
    """Each column that is compared with a value, with that value."""
    for part in expression.walk():
        column = _compared_column(part)
        if column is not None:
            yield from ((column, value) for value in part.walk() if isinstance(value, Constant))


def _compared_column(expression: Expression) -> str | None:
    """The column, if the expression compares one as it stands with values alone."""
    if not (isinstance(expression, Call) and expression.is_call(*COMPARISONS, "%in%")):
        return None
    left, right = map(unbracketed, expression.arguments)
    for column, values in ((left, right), (right, left)):
        if isinstance(column, Name) and (isinstance(values, Constant) or values.is_call("c")):
            return column.column
    return None


def with_typed_literals(expression: Expression, types: Mapping[str, ColumnType]) -> Expression:
    """With "2021-01-01" as a number of days beside a date, "TRUE" as true, and so on."""
    if not isinstance(expression, Call):
        return expression
    if expression.function in PARTS:
        _require_dates(expression, types)
    column = _compared_column(expression)
    if column is None:
        return expression.with_each(lambda argument: with_typed_literals(argument, types))

    def typed(part: Expression) -> Expression:
        if isinstance(part, Constant):
            return _typed(part, column, types[column])
        return part.with_each(typed) if isinstance(part, Call) else part

    return expression.with_each(typed)


def _require_dates(call: Call, types: Mapping[str, ColumnType]) -> None:
    (argument,) = call.arguments
    if not (isinstance(argument, Name) and types[argument.column].kind == "date"):
        raise InputError(f'"{call.name}" needs dates, and "{argument.name}" was not read as such.')


def _typed(literal: Constant, column: str, reading: ColumnType) -> Constant:
    value = literal.value
    if reading.kind == "text":
        return literal
    if isinstance(value, str) and reading.kind != "number":
        number = float(ColumnType(reading.kind).parse([value])[0])
        if np.isnan(number):
            examples = {"date": '"2021-03-01"', "time": '"18:30"', "boolean": "TRUE"}
            raise InputError(
                f'Column "{column}" cannot be compared with {literal.text}. Write a value such as '
                f"{examples[reading.kind]}."
            )
        return Constant(number)
    is_identifier = literal.text.isdigit() and int(literal.text) > MAX_EXACT_INTEGER
    if isinstance(value, str) or is_identifier:
        raise InputError(
            f'Column "{column}" was read as numbers, and {literal.text} is a label. Compare it '
            f"with a number, or pass {option('categorical', column)}."
        )
    return literal
