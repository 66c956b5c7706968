"""The variables of a formula: the operands that its `+`, `:` and `*` combine into terms."""

from __future__ import annotations

import re

from slopewise.errors import InputError
from slopewise.readers.table import Table
from slopewise.spec.calendar import PARTS
from slopewise.spec.evaluation import FUNCTIONS, check_calls
from slopewise.spec.expressions import (
    Call,
    Constant,
    Expression,
    Name,
    constant_number,
    unbracketed,
)
from slopewise.spec.parser import parse

#: A term, before anything is learnt: the product of some variables.
type Product = tuple[Expression, ...]

MAX_POWER = 20
FACTOR_SPELLINGS = ("factor", "as.factor", "C", "as.character")
#: The functions whose result is a column of levels.
LEVEL_FUNCTIONS = ("factor", *PARTS)
#: The functions that make a kind of term, such as "curve". Each class of term adds its own.
TERM_FUNCTIONS: list[str] = []


def as_variable(written: Expression, table: Table) -> Expression:
    """In the one spelling that results use: `I(x^2)` is `x^2`, and `C(g)` is `factor(g)`."""
    variable = _simplified(written, table)
    if isinstance(variable, Call) and variable.function in TERM_FUNCTIONS:
        for argument in (*variable.arguments, *variable.keywords.values()):
            _check(argument)
    else:
        _check(variable)
    if not variable.columns:
        raise InputError(f'"{written.name}" names no column.')
    return variable


def _check(expression: Expression) -> None:
    check_calls(_without_levels(expression), [*TERM_FUNCTIONS, *LEVEL_FUNCTIONS])


def _without_levels(expression: Expression) -> Expression:
    """With its argument in place of each call that makes levels."""
    if not isinstance(expression, Call):
        return expression
    if expression.function not in LEVEL_FUNCTIONS:
        return expression.with_each(_without_levels)
    if len(expression.arguments) != 1 or expression.keywords:
        raise InputError(
            f"{expression.function}(...) takes one column. To choose the baseline, pass reference."
        )
    return _without_levels(expression.arguments[0])


def _simplified(expression: Expression, table: Table) -> Expression:
    if isinstance(expression, Constant) and expression.text in table.names:
        return Name(expression.text)  # a column such as 2019, where a number would make no sense
    if not isinstance(expression, Call):
        return expression
    function, arguments = expression.function, list(expression.arguments)
    if function == "as.Date" and len(arguments) == 1 and not expression.keywords:
        return _simplified(arguments[0], table)  # a date is written as text
    if function in FACTOR_SPELLINGS:
        function = "factor"
    takes_a_column = function in (*FUNCTIONS, *LEVEL_FUNCTIONS, *TERM_FUNCTIONS)
    if takes_a_column and len(arguments) == 1:
        arguments[0] = _simplified(arguments[0], table)
    elif arguments:
        arguments = [_simplified(a, table) if isinstance(a, Call) else a for a in arguments]
    if function == "I" and len(arguments) == 1 and _stands_alone(arguments[0]):
        return arguments[0]
    return Call(function, arguments, expression.keywords)


def _stands_alone(expression: Expression) -> bool:
    """Whether it means the same outside `I()`."""
    if not isinstance(expression, Call):
        return True
    if expression.function != "^":
        return expression.function in FUNCTIONS
    base, exponent = expression.arguments
    is_plain = isinstance(base, Name) or base.is_call(*FUNCTIONS)
    return is_plain and isinstance(exponent, Constant) and exponent.value in range(2, MAX_POWER + 1)


def whole_power(exponent: Expression) -> int:
    power = constant_number(exponent)
    if power is None or power < 1 or power % 1:
        raise InputError("A power is a whole number, as in x^2. For another, write I(x^0.5).")
    return int(power)


def raised(variable: Expression, power: int) -> Expression:
    if power == 1:
        return variable
    if variable.is_call(*TERM_FUNCTIONS):
        raise InputError(f'"{variable.name}" has no powers.')
    if isinstance(variable, Call) and variable.function == "^":
        base, exponent = variable.arguments
        variable, power = base, power * whole_power(exponent)
    if power > MAX_POWER:
        raise InputError(f'The power of "{variable.name}" must be from 1 to {MAX_POWER}.')
    return Call("^", [variable, Constant(power)])


def parse_variable(text: str, table: Table, what: str) -> Expression:
    """A keyword's value, such as a target or an offset. A column's own name always wins."""
    variable = _with_bare_names(text, table)
    if variable is not None:
        return variable
    if not re.search(r"[(+*/^<>=`-]", text):
        table.require(text)
    try:
        written = unbracketed(parse(text, table))
        if isinstance(written, Call) and not written.function[0].isalpha():
            written = Call("I", [written])
        return as_variable(written, table)
    except InputError as error:
        raise InputError(f'Cannot read {what} "{text[:200]}". {error}') from None


def split_product(text: str, table: Table) -> Product | None:
    """A product such as "a:log(b)" whose names need no backticks, whatever signs they hold."""
    pieces, variables = text.split(":"), []
    if len(pieces) > MAX_POWER:
        return None
    while pieces:
        for count in range(len(pieces), 0, -1):
            variable = _with_bare_names(":".join(pieces[:count]), table)
            if variable is not None:
                break
        else:
            return None
        variables.append(variable)
        pieces = pieces[count:]
    return tuple(variables)


def _with_bare_names(text: str, table: Table, depth: int = 0) -> Expression | None:
    """A column, or functions and whole powers of one. None if it is anything else."""
    name = table.find(text)
    if name is not None:
        return Name(name)
    power = re.fullmatch(r"(.+)\^\s*([1-9][0-9]{0,2})\s*", text)
    call = re.fullmatch(r"\s*([\w.]+)\((.+)\)\s*", text)
    if depth > 3 or not (power or call):
        return None
    inner = _with_bare_names(power[1] if power else call[2], table, depth + 1)  # type: ignore[index]
    if inner is None:
        return None
    if power:
        return raised(inner, int(power[2]))
    return as_variable(Call(call[1], [inner]), table)  # type: ignore[index]
