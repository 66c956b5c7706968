"""Numbers as they are printed. A number that is unknown is an empty cell."""

from __future__ import annotations

import math
from collections.abc import Iterable

#: From here on, a number is too long to write out in full, and gets an exponent.
MAX_WRITTEN_OUT = 1e12
#: The smallest p-value that four decimals can show.
MIN_P_VALUE = 1e-4


def figure(value: float | None, digits: int = 5) -> str:
    """To `digits` significant digits, or as a whole number if it has more before the point."""
    if value is None or math.isnan(value):
        return ""
    if 10**digits <= abs(value) < MAX_WRITTEN_OUT:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def figures(values: Iterable[float | None], digits: int) -> list[str]:
    return [figure(value, digits) for value in values]


def p_figure(value: float) -> str:
    if math.isnan(value):
        return ""
    if value < MIN_P_VALUE:
        return f"<{MIN_P_VALUE:.4f}"
    return f"{value:.4f}"


def statistic_figure(value: float) -> str:
    """A t or z statistic: two decimals, or an exponent from five digits on."""
    if math.isnan(value):
        return ""
    if abs(value) < 10_000:
        return f"{value:.2f}"
    return f"{value:.2g}"


def degrees_of_freedom(numerator: int, denominator: float | None) -> str:
    """Those of an F test, as in "2, 37.5", or without a denominator those of a χ² test."""
    if denominator:
        return f"{numerator}, {round(denominator, 1):.10g}"
    return str(numerator)
