"""Least squares residuals and gradient in twice the working precision.

With large residuals on nearly dependent columns, the rounding of X'r alone costs half the digits.
Each number here is a pair (high, low): its rounded value, and the error of that.
"""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array

#: Multiplying by this splits a float into two halves of 26 bits, whose products are exact.
_SPLITTER = 2.0**27 + 1


def _split(value: Array) -> tuple[Array, Array]:
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high


def _product(left: Array, right: Array) -> tuple[Array, Array]:
    """The rounded product and its exact error (Dekker, 1971)."""
    left_high, left_low = _split(left)
    right_high, right_low = _split(right)
    product = left * right
    error = left_high * right_high - product
    error += left_high * right_low
    error += left_low * right_high
    error += left_low * right_low
    return product, error


def _sum(high: Array, low: Array, *, axis: int) -> tuple[Array, Array]:
    """The sum of high + low along an axis."""
    bound = 4 * np.abs(high).sum(axis=axis, keepdims=True)
    coarse = (high + bound) - bound  # all on one grid, so they add without error
    coarse_sum = coarse.sum(axis=axis)
    fine_sum = ((high - coarse) + low).sum(axis=axis)
    total = coarse_sum + fine_sum
    return total, (coarse_sum - total) + fine_sum


def sums(X: Array, y: Array, weights: Array | None, theta: Array) -> tuple[Array, Array]:
    """The weighted sums of r² and of r·[1, x], for r = theta·[1, x] − y."""
    columns = np.vstack([np.ones(len(X)), X.T, y])
    coefficients = np.append(theta, -1.0)[:, None]
    residual, residual_low = _sum(*_product(columns, coefficients), axis=0)

    weighted, weighted_low = residual, residual_low
    if weights is not None:
        weighted, error = _product(residual, weights)
        weighted_low = error + residual_low * weights

    features = columns[:-1]
    terms, error = _product(features, weighted)
    gradient, _ = _sum(terms, error + features * weighted_low, axis=1)
    return residual @ weighted, gradient
