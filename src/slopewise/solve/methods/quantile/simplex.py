"""The simplex method for the pinball loss, on a few columns in memory.

An optimal plane passes through as many rows as it has parameters: the basic rows. Each pivot lets
go of one, and slides past all the rows that it pays to cross (after Barrodale and Roberts, 1973).
With few parameters there are few pivots, and each costs a tenth of an interior point step.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.solve import tuning

#: Several times what is usual. After that, the interior point method takes over.
PIVOTS_PER_PARAMETER = 20
#: Ties could make the pivots cycle. Errors are perturbed by this share to break them.
PERTURBATION = 1e-12
#: A slope this near its bound, relatively, may be on it, and then the optimum is not unique.
BOUND_MARGIN = 1e-9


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
    plane = _Plane(Z, error, weights, q)
    path = []
    for _ in range(PIVOTS_PER_PARAMETER * len(Z)):
        path.append((plane.moved, float(np.dot(plane.slopes, plane.errors))))
        # A basic row's slope may lie anywhere from −q to 1 − q times its weight.
        imbalance = plane.imbalance(linear_term)
        room = plane.basic_weights
        violations = np.maximum(imbalance - q * room, (q - 1) * room - imbalance)
        edge_lengths = np.sqrt(np.einsum("ij,ij->i", plane.edges, plane.edges))
        steepest = int((violations / edge_lengths).argmax())
        if violations[steepest] <= BOUND_MARGIN * room[steepest]:
            break
        sign = math.copysign(1.0, -imbalance[steepest])
        if not plane.pivot(steepest, sign, violations[steepest]):
            return None
    if not (violations < -BOUND_MARGIN * plane.basic_weights).all():
        return None

    # The pivots have gathered rounding errors, and the rows were perturbed, so solve once more.
    basic_errors = error[plane.basic] + np.dot(plane.moved, Z[:, plane.basic])
    path[-1] = plane.moved - np.dot(basic_errors, plane.edges), path[-1][1]
    plane.slopes[plane.basic] = -imbalance
    plane.slopes[plane.basic] -= plane.imbalance(linear_term)
    return Vertex(path, plane.slopes / weights)


class _Plane:
    """A vertex. It starts out held by its own coordinates, as if by basic rows of no weight."""

    def __init__(self, Z: Array, error: Array, weights: Array, q: float) -> None:
        size, count = Z.shape
        self._Z, self._weights, self._q = Z, weights, q
        noise = np.sin(np.arange(1.0, count + 1) ** 2)
        self.errors = error + PERTURBATION * (np.abs(error).sum() / count) * noise
        #: Each row's weighted slope, or 0 while it is basic.
        self.slopes = weights * np.where(self.errors > 0, 1 - q, -q)
        #: The basic rows, with −1 for a coordinate.
        self.basic = np.full(size, -1)
        self.basic_weights = np.zeros(size)
        #: For each basic row, the direction that raises its error by 1 and keeps the others at 0.
        self.edges = np.eye(size)
        #: The change of the parameters so far.
        self.moved = np.zeros(size)

    def imbalance(self, linear_term: Array) -> Array:
        """The slope along each edge, which its basic row must balance."""
        return np.dot(self.edges, np.dot(self._Z, self.slopes) + linear_term)

    def pivot(self, leaving: int, sign: float, violation: float) -> bool:
        """Slide along one edge for as long as the loss falls. False if that is for ever."""
        change = np.dot(sign * self.edges[leaving], self._Z)
        basic_rows = self.basic[self.basic >= 0]
        self.errors[basic_rows] = np.inf  # so that they are not crossed
        crossed = _crossings(change / self.errors, change, self._weights, violation)
        if crossed is None:
            return False
        entering = crossed[-1]
        length = -self.errors[entering] / change[entering]
        self.errors[basic_rows] = 0.0
        self.errors += length * change
        self.moved = self.moved + length * sign * self.edges[leaving]

        self.slopes[crossed] += np.copysign(self._weights[crossed], change[crossed])
        if self.basic[leaving] >= 0:
            if sign > 0:
                slope = 1 - self._q
            else:
                slope = -self._q
            self.slopes[self.basic[leaving]] = self.basic_weights[leaving] * slope
        self.slopes[entering] = 0.0
        self.basic[leaving] = entering
        self.basic_weights[leaving] = self._weights[entering]

        overlaps = np.dot(self.edges, self._Z[:, entering])
        new_edge = self.edges[leaving] / overlaps[leaving]
        self.edges -= overlaps[:, None] * new_edge
        self.edges[leaving] = new_edge
        return True


def _crossings(rates: Array, change: Array, weights: Array, violation: float) -> Array | None:
    """The rows that a slide crosses, in order, until their slopes have used up its `violation`.

    A row is crossed at the length −1/rate, so the most negative rates come first.
    """
    for most in (tuning.NEAREST_ROWS, 30 * tuning.NEAREST_ROWS, len(rates)):
        if 3 * most < len(rates):
            nearest = np.argpartition(rates, most)[:most]
            nearest = nearest[rates[nearest].argsort()]
        else:
            nearest = rates.argsort()
        used_up = (weights[nearest] * np.abs(change[nearest])).cumsum()
        last = used_up.searchsorted(violation)
        if last < len(nearest):
            lies_ahead = rates[nearest[last]] < 0
            if lies_ahead:
                return nearest[: last + 1]
            return None
    return None
