"""The simplex method for the pinball loss, on a few columns in memory.

An optimal plane passes through as many rows as it has parameters. Each pivot lets go of one such
row, and slides past all the rows that it pays to cross (after Barrodale and Roberts, 1973). With
few parameters there are few pivots, and each costs a tenth of an interior point step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array

PIVOTS_PER_PARAMETER = 20
#: Ties could make the pivots go round in a circle. Errors are shaken by this share to break them.
SHAKE = 1e-12
#: A slope this near its bound, relatively, may be on it, and then the optimum is not unique.
MARGIN = 1e-9
#: A slide seldom crosses more rows than this, so the others are not sorted.
NEAREST = 100


class Vertex(NamedTuple):
    #: The change of the parameters, and the summed loss, before each pivot and at the end.
    path: list[tuple[Array, float]]
    #: Each row's slope in its score. Together they balance the linear term.
    slopes: Array


def best_vertex(
    Z: Array, error: Array, weights: Array, q: float, linear_term: Array
) -> Vertex | None:
    """Minimise the weighted pinball loss of error + d·Z, plus linear_term·d.

    Z is (parameters, rows), and about orthonormal. None if the minimum is not one point.
    """
    size, count = Z.shape
    shaken = error + SHAKE * (np.abs(error).sum() / count) * np.sin(np.arange(1.0, count + 1) ** 2)
    slopes = weights * ((shaken > 0) - q)  # each row's weighted slope; 0 while the plane holds it
    # The plane starts out held by its own coordinates, as if by rows of no weight.
    held, room, edges = np.full(size, -1), np.zeros(size), np.eye(size)
    moved, path = np.zeros(size), []
    for _ in range(PIVOTS_PER_PARAMETER * size):
        path.append((moved, float(np.dot(slopes, shaken))))
        lean = np.dot(edges, np.dot(Z, slopes) + linear_term)  # what the held rows must balance
        beyond = np.maximum(lean - q * room, (q - 1) * room - lean)
        j = int((beyond / np.sqrt(np.einsum("ij,ij->i", edges, edges))).argmax())
        if beyond[j] <= MARGIN * room[j]:
            break
        sign = -1.0 if lean[j] > 0 else 1.0
        change = np.dot(sign * edges[j], Z)
        shaken[held[held >= 0]] = np.inf
        crossed = _crossings(change / shaken, change, weights, beyond[j])
        if crossed is None:
            return None
        row, length = crossed[-1], -shaken[crossed[-1]] / change[crossed[-1]]
        shaken[held[held >= 0]] = 0.0
        shaken += length * change
        moved = moved + length * sign * edges[j]
        slopes[crossed] += np.copysign(weights[crossed], change[crossed])
        if held[j] >= 0:
            slopes[held[j]] = room[j] * ((sign > 0) - q)
        held[j], room[j], slopes[row] = row, weights[row], 0.0
        overlap = np.dot(edges, Z[:, row])
        edge = edges[j] / overlap[j]
        edges -= overlap[:, None] * edge
        edges[j] = edge
    if not (beyond < -MARGIN * room).all():
        return None
    # The pivots have gathered rounding errors, and the rows were shaken, so solve once more.
    corner = Z[:, held]
    moved = moved - np.dot(error[held] + np.dot(moved, corner), edges)
    slopes[held] = -lean
    slopes[held] -= np.dot(edges, np.dot(Z, slopes) + linear_term)
    return Vertex([*path[:-1], (moved, path[-1][1])], slopes / weights)


def _crossings(rate: Array, change: Array, weights: Array, violation: float) -> Array | None:
    """The rows that a slide crosses, in order, until their slopes have used up its `violation`."""
    for most in (NEAREST, 30 * NEAREST, len(rate)):
        near = np.argpartition(rate, most)[:most] if 3 * most < len(rate) else np.arange(len(rate))
        near = near[rate[near].argsort()]
        last = (weights[near] * np.abs(change[near])).cumsum().searchsorted(violation)
        if last < len(near):
            return near[: last + 1] if rate[near[last]] < 0 else None
    return None
