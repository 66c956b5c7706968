"""Least squares under a ridge, where one eigendecomposition for each fold serves every alpha."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.data.block import Block
from slopewise.selection.fold import FOLD_TOL, Fold, SolvedFold
from slopewise.selection.gram_folds import GramFold, Moments
from slopewise.solve.problem import GAP_FLOOR

#: The eigenvalues are used where their rounding changes the fit by less than this share.
MAX_ROUNDING = FOLD_TOL / 10


class RidgeFold:
    """The coefficients at any alpha are C·diag(d)·B, with d = 1 / (eigenvalues + alpha).

    C, the `loadings`, has a row for each target, and B, the `basis`, has one for each eigenvalue.
    The held-out cost is then a quadratic form in d, however many targets there are. An alpha that
    is too small for the eigenvalues' rounding is left to the `fallback`.
    """

    def __init__(
        self, eigenvalues: Array, loadings: Array, basis: list[Array], held: Moments, fallback: Fold
    ) -> None:
        """`basis` lists the matrices whose product is B. `held` is of the columns B·x."""
        self.eigenvalues = np.maximum(eigenvalues, 0)
        self.loadings = loadings
        self.basis = basis
        self.fallback = fallback
        self.weight = fallback.weight

        self._constant = held.square
        self._linear = -2 * np.einsum("tk,tk->k", loadings, held.cross)
        self._quadratic = np.dot(loadings.T, loadings)
        self._quadratic *= held.gram
        self._least_alpha = 0.0
        if len(eigenvalues):
            rounding = EPSILON * self.eigenvalues[-1]
            self._least_alpha = rounding / MAX_ROUNDING - self.eigenvalues[0]

    def _is_accurate(self, alpha: float) -> bool:
        """Whether the matrix plus alpha is so well conditioned that its eigenvalues are enough."""
        return alpha >= self._least_alpha

    def fit(self, alpha: float) -> float:
        if not self._is_accurate(alpha):
            return self.fallback.fit(alpha)
        return self._held_out_cost(alpha)

    def probe(self, alpha: float) -> float:
        if not self._is_accurate(alpha):
            return self.fallback.probe(alpha)
        return self._held_out_cost(alpha)

    def _held_out_cost(self, alpha: float) -> float:
        d = 1 / (self.eigenvalues + alpha)
        summed = self._constant + float(d @ (self._quadratic @ d + self._linear))
        return summed / len(self.loadings)

    def coef(self, alphas: Sequence[float], features: Array | slice) -> Array:
        coef = self._spectral_coef(alphas, features)
        for place, alpha in enumerate(alphas):
            if not self._is_accurate(alpha):
                coef[place] = self.fallback.coef([alpha], features)[0]
        return coef

    def _spectral_coef(self, alphas: Sequence[float], features: Array | slice) -> Array:
        """d multiplies whichever of C and B is the smaller."""
        d = 1 / np.add.outer(alphas, self.eigenvalues)
        basis = [*self.basis[:-1], self.basis[-1][:, features]]
        targets, size = self.loadings.shape
        if basis[-1].shape[1] < targets:
            return self.loadings @ (d[:, :, None] * reduce(np.dot, basis))
        shrunk = (self.loadings * d[:, None, :]).reshape(len(alphas) * targets, size)
        coef = np.linalg.multi_dot([shrunk, *basis])
        return coef.reshape(len(alphas), targets, coef.shape[1])


class ColumnRidgeFold(RidgeFold):
    """From the Gram matrix X'X = VΛV'. Then C = y'XV and B = V'."""

    def __init__(self, fold: GramFold) -> None:
        self.train = fold.train
        eigenvalues, self.vectors = np.linalg.eigh(self.train.gram)
        gram, cross, square = fold.held
        held = Moments(self.vectors.T @ gram @ self.vectors, cross @ self.vectors, square)
        loadings = self.train.cross @ self.vectors
        super().__init__(eigenvalues, loadings, [self.vectors.T * fold.unit], held, fold)

    def _is_accurate(self, alpha: float) -> bool:
        """On columns of very different sizes, the eigenvectors are often far better than the
        condition number says. So the gap is measured too, as ‖gradient‖² / (2·alpha)."""
        if super()._is_accurate(alpha):
            return True
        d = 1 / (self.eigenvalues + alpha)
        explained, unsolved = self._gap_terms
        left = self.train.square - float(explained @ d)
        objective = max(left, GAP_FLOOR * self.train.square) / 2
        return bool(abs(d @ unsolved @ d) / (2 * alpha) <= FOLD_TOL * objective)

    @cached_property
    def _gap_terms(self) -> tuple[Array, Array]:
        """The objective falls by explained·d / 2, and ‖gradient‖² is d'·unsolved·d."""
        products = self.loadings.T @ self.loadings
        residuals = self.train.gram @ self.vectors - self.vectors * self.eigenvalues
        return products.diagonal(), products * (residuals.T @ residuals)


class RowRidgeFold(RidgeFold):
    """From XX' = UΛU', the smaller where columns outnumber rows. Then C = y'U and B = U'X.

    The fold's ridge must be the same on every column.
    """

    def __init__(self, fold: SolvedFold) -> None:
        design = fold.train.design
        x_centre = np.zeros(design.width)
        if design.intercept:
            x_centre = design.moments[0]
        y_centre = fold.train.start[:, :1]
        X, y = _centred(design.rows.collect(), x_centre, y_centre)
        held_X, held_y = _centred(fold.held.design.rows.collect(), x_centre, y_centre)

        eigenvalues, vectors = np.linalg.eigh(np.dot(X, X.T))
        projected = held_X @ X.T @ vectors
        square = float(np.vdot(held_y, held_y))
        held = Moments(np.dot(projected.T, projected), held_y @ projected, square)
        super().__init__(eigenvalues, y @ vectors, [vectors.T, X], held, fold)


def _centred(block: Block, x_centre: Array, y_centre: Array) -> tuple[Array, Array]:
    """X and y, with each row scaled so that their products are weighted means."""
    root_weights = np.sqrt(block.weigh(np.ones(len(block))) / block.weight)
    X = block.X.dense() - x_centre
    X *= root_weights[:, None]
    return X, (block.y - y_centre) * root_weights
