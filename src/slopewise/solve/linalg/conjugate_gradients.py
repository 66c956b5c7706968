"""Preconditioned conjugate gradients (Nocedal and Wright, algorithm 5.3)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.arrays import Array

Operator = Callable[[Array], Array]


def column_dots(left: Array, right: Array) -> Array:
    """The inner product of each column of `left` with the same column of `right`."""
    if left.shape[1] == 1:  # BLAS is several times as fast
        return np.dot(left.T, right)[0]
    return np.einsum("ij,ij->j", left, right)


class ConjugateGradients:
    """Solves Ax = b for every column b of `sides` at once. The caller says when each is done."""

    def __init__(self, matvec: Operator, precondition: Operator, sides: Array) -> None:
        self._matvec = matvec
        self.solution = np.zeros_like(sides)
        self.residual = sides.copy()
        #: Marks the columns that a step still changes.
        self.active = np.ones(sides.shape[1], bool)
        self.restart(precondition)

    def restart(self, precondition: Operator) -> None:
        """Go on from the solution so far, with the preconditioner M⁻¹."""
        self._precondition = precondition
        self.direction = precondition(self.residual)
        #: r'M⁻¹r, for the residual r of each column.
        self.residual_size = column_dots(self.residual, self.direction)

    def step(self, least_curvature: Array) -> None:
        """A column ends where d'Ad, along its direction d, is not above `least_curvature`."""
        product = self._matvec(self.direction)
        curvature = column_dots(self.direction, product)
        self.active &= curvature > least_curvature
        length = self._ratio_where_active(self.residual_size, curvature)
        self.solution += length * self.direction
        self.residual -= length * product

        preconditioned = self._precondition(self.residual)
        residual_size = column_dots(self.residual, preconditioned)
        momentum = self._ratio_where_active(residual_size, self.residual_size)
        self.direction = preconditioned + momentum * self.direction
        self.residual_size = residual_size

    def _ratio_where_active(self, numerator: Array, denominator: Array) -> Array:
        defined = self.active & (denominator != 0)
        return np.divide(numerator, denominator, where=defined, out=np.zeros(len(numerator)))
