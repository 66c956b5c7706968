"""A rough minimum of a quadratic plus an L1 penalty, by accelerated soft thresholding.

A step costs one product with the matrix, where a guess of the signs costs a solve. From a cold
start, a few dozen steps get most of the signs right (Beck and Teboulle, 2009).
"""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array

#: What is left of a diagonal entry below this, once the free parameters are taken out, is rounding.
MIN_LEFT = 1e-9
#: Beyond this, many columns move as one. Short steps then spread a coefficient over all of them.
MAX_EIGENVALUE = 15


def rough_minimum(unit: Array, start: Array, gradient: Array, l1: Array, free: Array) -> Array:
    """`unit` has a diagonal of ones, and `free` lists the parameters that move without a penalty.
    Any other without one, such as the intercept of a model that has none, stays as it is."""
    # Uncentred columns all lean on the intercept, which would allow only tiny steps. So the free
    # parameters follow the others exactly, and drop out.
    edge = unit[free]
    solved = np.linalg.solve(edge[:, free], np.column_stack([gradient[free], edge]))
    own, follow = solved[:, 0], solved[:, 1:]
    matrix, slope = unit - np.dot(edge.T, follow), gradient - np.dot(own, edge)
    moving = (matrix.diagonal() > MIN_LEFT) & (l1 > 0)
    size = np.sqrt(np.where(moving, matrix.diagonal(), 1.0))
    matrix *= moving / size
    matrix *= (moving / size)[:, None]
    slope *= moving / size

    if not (top := _largest_eigenvalue(matrix, slope)) < MAX_EIGENVALUE:
        return start
    rate, point = 0.9 / top, start * size
    base, reach = rate * (np.dot(matrix, point) - slope), rate * l1 * moving / size
    carry, ahead = np.multiply(matrix, -rate, dtype=np.float32), point
    carry.flat[:: len(carry) + 1] += 1
    for step in range(min(20 + len(matrix) // 2, 100)):
        moved = np.dot(carry, ahead.astype(np.float32)) + base
        moved -= np.minimum(np.maximum(moved, -reach), reach)
        point, ahead = moved, moved + step / (step + 4) * (moved - point)
    point = np.where(moving, point / size, start)
    point[free] -= own + np.dot(follow, point - start)
    return point


def _largest_eigenvalue(matrix: Array, vector: Array) -> float:
    """A few steps of the power method, which comes from below."""
    for _ in range(5):
        vector = np.dot(matrix, vector / np.sqrt(np.vdot(vector, vector)))
    return np.sqrt(np.vdot(vector, vector))
