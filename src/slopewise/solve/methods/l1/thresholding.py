"""A rough minimum of a quadratic plus an L1 penalty, by accelerated soft thresholding.

A step costs one product with the matrix, where a guess of the signs costs a solve. From a cold
start, a few dozen steps get most of the signs right (Beck and Teboulle, 2009).
"""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.solve import tuning

#: What is left of a diagonal entry below this, once the free parameters are taken out, is rounding.
MIN_RESIDUAL_VARIANCE = 1e-9


def rough_minimum(matrix: Array, start: Array, gradient: Array, l1: Array, free: Array) -> Array:
    """`matrix` has a diagonal of ones, and `free` lists the parameters that move without a penalty.
    Any other without one, such as the intercept of a model that has none, stays as it is."""
    # Uncentred columns all lean on the intercept, which would allow only tiny steps. So the free
    # parameters follow the others exactly, which leaves the others a Schur complement.
    free_rows = matrix[free]
    solved = np.linalg.solve(free_rows[:, free], np.column_stack([gradient[free], free_rows]))
    free_step, regression = solved[:, 0], solved[:, 1:]
    complement = matrix - np.dot(free_rows.T, regression)
    slope = gradient - np.dot(free_step, free_rows)

    # Standardise again. A parameter that stays gets a row and a column of zeros.
    moving = (complement.diagonal() > MIN_RESIDUAL_VARIANCE) & (l1 > 0)
    sizes = np.sqrt(np.where(moving, complement.diagonal(), 1.0))
    scale = np.where(moving, 1 / sizes, 0.0)
    complement *= scale
    complement *= scale[:, None]
    slope *= scale

    largest = _largest_eigenvalue(complement, slope)
    if not largest < tuning.MAX_THRESHOLDING_EIGENVALUE:
        return start
    standardised = _fista(complement, start * sizes, slope, l1 * scale, rate=0.9 / largest)
    point = np.where(moving, standardised / sizes, start)
    point[free] -= free_step + np.dot(regression, point - start)
    return point


def _fista(matrix: Array, start: Array, gradient: Array, l1: Array, *, rate: float) -> Array:
    """A gradient step from x leads to (I − rate·matrix)·x + constant, in single precision."""
    transition = np.multiply(matrix, -rate, dtype=np.float32)
    transition.flat[:: len(matrix) + 1] += 1
    constant = rate * (np.dot(matrix, start) - gradient)
    threshold = rate * l1
    point = extrapolated = start
    for step in range(min(20 + len(matrix) // 2, tuning.MAX_THRESHOLDING_STEPS)):
        following = np.dot(transition, extrapolated.astype(np.float32)) + constant
        following -= np.minimum(np.maximum(following, -threshold), threshold)
        extrapolated = following + step / (step + 4) * (following - point)
        point = following
    return point


def _largest_eigenvalue(matrix: Array, vector: Array) -> float:
    """A few steps of the power method, which comes from below."""
    for _ in range(5):
        vector = np.dot(matrix, vector / np.sqrt(np.vdot(vector, vector)))
    return np.sqrt(np.vdot(vector, vector))
