"""Coordinates for a Hessian: columns of [1, X], of which some are replaced by their residuals."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.penalties import Penalty


class Axes(NamedTuple):
    """An axis is a column, or what a nearly dependent column adds to those before it."""

    #: The column of [1, X] that each axis stands for.
    columns: Array
    #: The axes that are residualised, and for each of them a row of coefficients on [1, X].
    residualised: Array
    coefficients: Array

    @classmethod
    def plain(cls, columns: Array, parameters: int) -> Axes:
        """Some of so many columns, each as it is."""
        return cls(columns, columns[:0], np.empty((0, parameters)))

    def restrict(self, matrix: Array) -> Array:
        """The rows and columns of a matrix over the parameters that the axes stand for."""
        if len(self.columns) == len(matrix):
            return matrix
        return matrix[self.columns][:, self.columns]

    def gram(self, block: Block, factors: Array | None = None) -> Array:
        """`Block.gram` in these coordinates."""
        gram = self.restrict(block.gram(factors))
        if len(self.residualised):
            rows = self.residualised_gram(block, factors)
            gram[self.residualised] = rows
            gram[:, self.residualised] = rows.T
        return gram

    def residualised_gram(self, block: Block, factors: Array | None = None) -> Array:
        """The rows of `gram` that belong to the residualised axes."""
        residuals = block.matvec(self.coefficients)
        scaled = residuals
        if factors is not None:
            scaled = residuals * factors
        rows = block.rmatvec(scaled)[:, self.columns]
        rows[:, self.residualised] = np.dot(block.weigh(scaled), residuals.T)
        return rows

    def lift(self, vectors: Array) -> Array:
        """Column vectors in these coordinates, as parameters."""
        parameters = self.coefficients.shape[1]
        if len(self.columns) == parameters and not len(self.residualised):
            return vectors
        lifted = np.zeros((parameters, vectors.shape[1]))
        lifted[self.columns] = vectors
        lifted[self.columns[self.residualised]] = 0.0
        return lifted + self.coefficients.T @ vectors[self.residualised]

    def lift_outputs(self, vectors: Array, outputs: int) -> Array:
        """`lift` for vectors that run over all the axes of one output, then of the next."""
        if outputs == 1:
            return self.lift(vectors)
        return np.vstack([self.lift(part) for part in np.split(vectors, outputs)])

    def as_parameters(self) -> Array:
        """The (parameters, axes) matrix that `lift` multiplies by."""
        return self.lift(np.eye(len(self.columns)))

    def add_diagonal(self, matrix: Array, diagonal: Array) -> None:
        """Add a diagonal matrix over the parameters to a `matrix` in these coordinates."""
        if len(self.residualised):
            lifted = self.as_parameters()
            matrix += lifted.T @ (diagonal[:, None] * lifted)
        else:
            matrix.flat[:: len(matrix) + 1] += diagonal[self.columns]

    def add_penalty(self, matrix: Array, penalty: Penalty) -> None:
        """Add the penalty's Q to a `matrix` in these coordinates, once for each output in it."""
        if penalty.ridge is None or not len(self.columns):
            return
        size = len(self.columns)
        for start in range(0, len(matrix), size):
            block = matrix[start : start + size, start : start + size]
            if not penalty.coupling:
                self.add_diagonal(block, penalty.ridge)
            elif len(self.residualised):
                lifted = self.as_parameters()
                block += penalty.matvec(lifted.T) @ lifted
            else:
                block += self.restrict(penalty.matrix())

    def without(self, places: list[int]) -> Axes:
        """Without the axes at some places."""
        stays = ~np.isin(self.residualised, places)
        old_places = self.residualised[stays]
        new_places = old_places - np.searchsorted(sorted(places), old_places)
        return Axes(np.delete(self.columns, places), new_places, self.coefficients[stays])
