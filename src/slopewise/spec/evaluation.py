"""The functions and operators of an expression, as NumPy operations on columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.readers.cells import ColumnType, as_text
from slopewise.readers.table import Column, Part, Text, tidy
from slopewise.spec.calendar import PARTS, calendar_numbers
from slopewise.spec.expressions import Call, Constant, Expression, Name, logged_column

type Kind = Literal["number", "boolean", "text"]


class Function(NamedTuple):
    compute: Callable[..., Any]
    #: The parameters that may be left out or named, after the first. `variadic` takes any number.
    optional: tuple[str, ...] = ()
    variadic: bool = False


def _logarithm(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _rounded(x: Any, digits: Any = 0.0) -> Any:
    return np.round(x * 10**digits) / 10**digits


def _folded(operation: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: reduce(operation, operands)


def _minus(first: Any, *others: Any) -> Any:
    return reduce(np.subtract, others, first) if others else -first


FUNCTIONS = {
    "I": Function(lambda x: x),
    "sqrt": Function(np.sqrt),
    "exp": Function(np.exp),
    "abs": Function(np.abs),
    "log": Function(_logarithm, ("base",)),
    "log1p": Function(np.log1p),
    "log2": Function(np.log2),
    "log10": Function(np.log10),
    "round": Function(_rounded, ("digits",)),
    "floor": Function(np.floor),
    "ceiling": Function(np.ceil),
    "sign": Function(np.sign),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "pmin": Function(_folded(np.minimum), variadic=True),
    "pmax": Function(_folded(np.maximum), variadic=True),
    # `terms.scaling` learns the centre and the scale, and writes them into the call.
    "scale": Function(lambda x, center, scale: (x - center) / scale, ("center", "scale")),
}
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "(": lambda x: x,
    "+": _folded(np.add),
    "-": _minus,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
LOGIC: dict[str, Callable[..., Any]] = {
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
}
#: Those whose value moves in steps, and so has no slope.
STEPS = {*COMPARISONS, *LOGIC, *PARTS, "%in%", "%/%", "round", "floor", "ceiling", "sign"}
#: What R users may write, and the spelling to use here.
SPELLINGS = {
    **dict.fromkeys(["s", "bs", "ns", "rcs", "lo"], "curve(x)"),
    **dict.fromkeys(["te", "ti"], "curve(a):curve(b)"),
    **dict.fromkeys(["relevel", "fct_relevel"], "the column, and name its level in reference"),
    **dict.fromkeys(["as.numeric", "as.integer", "as.double"], "I(x)"),
    **dict.fromkeys(["mean", "sd"], "scale(x), or scale(x, scale = FALSE) to centre it"),
    "is.na": 'the column alone, with missing="fill", which marks its missing values',
    "ifelse": "I((condition) * a + (!(condition)) * b)",
    "cbind": 'successes/trials ~ ... with counts="trials", or y1 + y2 ~ ... for two targets',
    "interaction": "a:b",
    "i": "factor(g), or x:factor(g)",
    "ordered": "factor(x)",
    "cut": "curve(x), or I(x > 5)",
    "&&": "&",
    "||": "|",
}


def unknown_function(function: str, others: list[str]) -> InputError:
    """`others` are the functions that make terms."""
    if function in SPELLINGS:
        return InputError(f'There is no function "{function}". Write {SPELLINGS[function]}.')
    if function in (":", "~", ".", "["):
        return InputError(f'"{function}" cannot stand inside a function.')
    if function in others:
        return InputError(
            f"{function}(...) makes a term, and cannot stand inside another function."
        )
    known = ", ".join([*FUNCTIONS, *others])
    return InputError(
        f'There is no function "{function}". Compute such a column beforehand, or use one of '
        f"{known}."
    )


def check_calls(expression: Expression, term_functions: list[str]) -> None:
    """Refuse an unknown function, or arguments that it does not take."""
    if not isinstance(expression, Call):
        return
    name, arguments = expression.function, list(expression.arguments)
    if name == "%in%":
        choices = arguments.pop()
        if not all(isinstance(choice, Constant) for choice in _choices(choices)):
            raise InputError('%in% takes a list of values, as in g %in% c("a", "b").')
    elif name in COMPARISONS and arguments[0].is_call(*COMPARISONS):
        raise InputError(f'"{expression.name}" chains two comparisons. Write a < x & x < b.')
    elif name in PARTS:
        _check_arguments(expression, Function(calendar_numbers))
    elif name in FUNCTIONS:
        _check_arguments(expression, FUNCTIONS[name])
    elif name not in ARITHMETIC and name not in COMPARISONS and name not in LOGIC:
        raise unknown_function(name, term_functions)
    for argument in (*arguments, *expression.keywords.values()):
        check_calls(argument, term_functions)


def is_computable(expression: Expression) -> bool:
    """Whether one that was read from a file has known functions, and the constants of `scale`."""
    try:
        check_calls(expression, [])
    except InputError:
        return False
    calls = (part for part in expression.walk() if isinstance(part, Call))
    return all(len(call.keywords) == 2 for call in calls if call.function == "scale")


def _check_arguments(call: Call, function: Function) -> None:
    further = len(call.arguments) - 1
    if function.variadic and not call.keywords:
        return
    still_open = function.optional[further:]
    if further < 0 or further > len(function.optional) or set(call.keywords) - set(still_open):
        takes = ", and then " + " and ".join(function.optional) if function.optional else ""
        raise InputError(f'"{call.name}" is not right: {call.function} takes one value{takes}.')


def _choices(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Call) and expression.function == "c":
        return expression.arguments
    return (expression,)


def kind_of(expression: Expression, types: Mapping[str, ColumnType]) -> Kind:
    """What the expression gives. Text may only be compared for equality."""
    if isinstance(expression, Name):
        kind = types[expression.column].kind
        return kind if kind in ("text", "boolean") else "number"
    if isinstance(expression, Constant):
        if isinstance(expression.value, str):
            return "text"
        return "boolean" if isinstance(expression.value, bool) else "number"
    assert isinstance(expression, Call)
    if expression.function in ("(", "I"):
        return kind_of(expression.arguments[0], types)
    operands = (*expression.arguments, *expression.keywords.values())
    if expression.function == "%in%":
        kind_of(operands[0], types)
        return "boolean"
    for operand in operands:
        if kind_of(operand, types) == "text" and expression.function not in ("==", "!="):
            raise InputError(
                f'The term "{expression.name}" needs numbers, but "{operand.name}" holds text.'
            )
    tests = expression.function in COMPARISONS or expression.function in LOGIC
    return "boolean" if tests else "number"


def evaluate(
    expression: Expression,
    columns: Mapping[str, Column],
    tested: Mapping[str, Column] | None = None,
) -> Any:
    """An array of floats with NaN where a cell is missing, a text column, or a constant.

    Comparisons and other `STEPS` read the columns from `tested`, if it is given. So a derivative by
    differences does not see their jumps.
    """
    if isinstance(expression, Name):
        column = columns[expression.column]
        return column if isinstance(column, Text) else column.astype(float, copy=False)
    if isinstance(expression, Constant):
        value = expression.value
        return value if isinstance(value, str) else np.float64(value)
    assert isinstance(expression, Call)
    name, arguments = expression.function, expression.arguments
    if tested is not None and name in STEPS:
        return evaluate(expression, tested)
    if name in ("==", "!=", "%in%"):
        return _matches(expression, columns)
    operands = [evaluate(argument, columns, tested) for argument in arguments]
    if name in COMPARISONS or name in LOGIC:
        return _tested(name, operands)
    if name in PARTS:
        return calendar_numbers(name, operands[0])
    if name == "%%" and tested is not None:
        return operands[0] - operands[1] * evaluate(Call("%/%", arguments), tested)
    compute = FUNCTIONS[name].compute if name in FUNCTIONS else ARITHMETIC[name]
    keywords = {key: evaluate(value, columns, tested) for key, value in expression.keywords.items()}
    return compute(*operands, **keywords)


def _matches(call: Call, columns: Mapping[str, Column]) -> Array:
    """For `==`, `!=` and `%in%`. As in R, a missing value is not in any list."""
    left, right = call.arguments
    if isinstance(left, Constant) and call.function != "%in%":
        left, right = right, left
    values = evaluate(left, columns)

    def equals(other: Expression) -> Array:
        if isinstance(values, Text) and isinstance(other, Constant):
            return _equal(values, other.label)  # a long identifier keeps its digits
        return _equal(values, evaluate(other, columns))

    if call.function == "%in%":
        return np.nan_to_num(reduce(np.maximum, map(equals, _choices(right))))
    return equals(right) if call.function == "==" else 1 - equals(right)


def _tested(operator: str, operands: list[Any]) -> Array:
    """1 or 0, and NaN where a missing operand leaves that open."""
    test = COMPARISONS.get(operator) or LOGIC[operator]
    missing = reduce(np.logical_or, map(np.isnan, operands))
    if operator in ("&", "|"):  # one side may decide: false & missing is false, as in R
        deciding = operator == "|"
        for operand in operands:
            missing = missing & (np.isnan(operand) | ((operand != 0) != deciding))
    return np.where(missing, np.nan, test(*operands))


def _equal(left: Any, right: Any) -> Array:
    if not any(isinstance(side, Text | str) for side in (left, right)):
        return np.where(np.isnan(left) | np.isnan(right), np.nan, left == right)
    # Beside text, a number is compared as it is printed, as in R.
    numbers: dict[str, float] = {}

    def numbered(side: Any) -> Array:
        text = Text(np.zeros(1, int), [side]) if isinstance(side, str) else side
        text = text if isinstance(text, Text) else as_text(np.atleast_1d(text))
        found = [numbers.setdefault(tidy(label), float(len(numbers))) for label in text.labels]
        return text.spread(found, np.nan)

    return _equal(numbered(left), numbered(right))


def require_defined(expression: Expression, values: Array, part: Part, rows: Any = True) -> None:
    """Refuse the first of `rows` whose value is not finite, as the logarithm of 0 is not."""
    wrong = ~np.isfinite(values) & rows
    if not wrong.any():
        return
    for inner in expression.walk():
        column = logged_column(inner)
        if column is None:
            continue
        advice = ", or use log1p" if inner.is_call("log") else ""
        part.refuse(
            wrong & ~np.isfinite(evaluate(inner, part.columns)),
            f'column "{column}" is {{}}, which has no logarithm. Remove the row or the '
            f"term{advice}.",
            column,
        )
    column = expression.columns[0]
    part.refuse(
        wrong,
        f'"{expression.name}" is not a finite number in this row, where "{column}" is {{}}. Remove '
        "the row, or change the expression.",
        column,
    )
