"""The constants of `scale(x)`, which are learnt from the training rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.errors import InputError
from slopewise.readers.cells import ColumnType
from slopewise.readers.table import Part
from slopewise.spec.evaluation import evaluate, kind_of
from slopewise.spec.expressions import Call, Constant, Expression, constant_number
from slopewise.spec.literals import with_typed_literals


def sums_over(
    parts: Parts[Part], variable: Expression, summands: Callable[[Array], list[Array]]
) -> Array:
    """Of some functions of a variable, over the observations in which it is finite. As in R,
    sampling weights play no part."""

    def on_part(part: Part) -> Array:
        values = evaluate(variable, part.columns)
        counts = part.observations
        known = np.isfinite(values) & (counts > 0)
        return np.array(summands(values[known])) @ counts[known].astype(float)

    return parts.reduce(on_part)


def with_scales(
    expression: Expression, parts: Parts[Part], types: Mapping[str, ColumnType]
) -> Expression:
    """With its literals typed, and each `scale(x)` as `scale(x, center = 3.2, scale = 1.7)`."""
    expression = with_typed_literals(expression, types)
    if kind_of(expression, types) == "text" and expression.is_call("I", "("):
        raise InputError(f'The term "{expression.name}" needs numbers, but it holds text.')
    return _learnt(expression, parts)


def _learnt(expression: Expression, parts: Parts[Part]) -> Expression:
    if not isinstance(expression, Call):
        return expression
    call = expression.with_each(lambda argument: _learnt(argument, parts))
    if call.function != "scale":
        return call
    variable, *positional = call.arguments
    options = dict(zip(("center", "scale"), positional, strict=False)) | call.keywords
    count, total = sums_over(parts, variable, lambda x: [np.ones_like(x), x])
    center = _option(options, "center", total / count, otherwise=0.0)
    (squares,) = sums_over(parts, variable, lambda x: [(x - center) ** 2])
    scale = _option(options, "scale", np.sqrt(squares / (count - 1)), otherwise=1.0)
    if not (math.isfinite(center) and math.isfinite(scale) and scale):
        raise InputError(f'"{expression.name}" needs a column that varies. Remove the term.')
    return Call("scale", [variable], {"center": Constant(center), "scale": Constant(scale)})


def _option(options: dict[str, Expression], name: str, learnt: float, otherwise: float) -> float:
    """TRUE, which is the default, asks for the learnt value. A number is taken as it is."""
    given = options.get(name, Constant(True))
    if isinstance(given, Constant) and isinstance(given.value, bool):
        return float(learnt) if given.value else otherwise
    number = constant_number(given)
    if number is None:
        raise InputError(f"In scale(...), {name} must be TRUE, FALSE or a number.")
    return number
