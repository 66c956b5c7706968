"""Least squares residuals and gradient in twice the working precision.

With large residuals on nearly dependent columns, the rounding of X'r alone costs half the digits.
"""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array

_SPLITTER = 2.0**27 + 1


def _product(left: Array, right: Array) -> tuple[Array, Array]:
    """The rounded product and its exact error (Dekker, 1971)."""

    def halves(value: Array) -> tuple[Array, Array]:
        scaled = _SPLITTER * value
        high = scaled - (scaled - value)
        return high, value - high

    (a, b), (c, d) = halves(left), halves(right)
    product = left * right
    return product, ((a * c - product) + a * d + b * c) + b * d


def _sum(high: Array, low: Array, axis: int) -> tuple[Array, Array]:
    """The sum of high + low, as a rounded part and a correction."""
    bound = 4 * np.abs(high).sum(axis=axis, keepdims=True)
    coarse = (high + bound) - bound  # all on one grid, so they add without error
    first, second = coarse.sum(axis=axis), ((high - coarse) + low).sum(axis=axis)
    total = first + second
    return total, (first - total) + second


def sums(X: Array, y: Array, weights: Array | None, theta: Array) -> tuple[Array, Array]:
    """The weighted sums of r² and of r·[1, x], for r = theta·[1, x] − y."""
    columns = np.vstack([np.ones(len(X)), X.T, y])
    high, low = _sum(*_product(columns, np.append(theta, -1.0)[:, None]), axis=0)
    residual = high
    if weights is not None:
        high, error = _product(high, weights)
        low = error + low * weights
    product, error = _product(columns[:-1], high)
    return residual @ high, _sum(product, error + columns[:-1] * low, axis=1)[0]
