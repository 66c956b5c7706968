"""The one factorisation: an inverse Cholesky factor that passes over dependent columns.

Every dense Hessian is factored by `whiten`, and every test of rank is made on what it returns.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.threads import import_linear_algebra
from slopewise.solve import tuning


class Whitened(NamedTuple):
    """A transform T of a matrix A, with T'AT = I in all the columns that are not `weak`."""

    #: Upper triangular. A weak column holds the coefficients of its residual on the strong columns
    #: before it.
    transform: Array
    #: The columns that were passed over, because the earlier ones all but explain them.
    weak: list[int]
    #: The largest variance inflation factor of a column on those before it.
    max_vif: float

    @property
    def root(self) -> Array:
        """R, for which RR' is the inverse of A without its weak columns."""
        if not self.weak:
            return self.transform
        return np.delete(self.transform, self.weak, axis=1)

    def log_determinant(self) -> float:
        """Of A without its weak columns."""
        return log_determinant_of_root(np.delete(self.transform.diagonal(), self.weak))


def log_determinant_of_root(diagonal: Array) -> float:
    """log|A|, from the diagonal of a triangular R with A⁻¹ = RR'."""
    return -2 * float(np.log(diagonal).sum())


def whiten(matrix: Array, vif_limit: float) -> Whitened:
    """Factor in column order, passing over each column whose variance inflation is too large."""
    transform = _factor_in_one_call(matrix)
    if transform is not None:
        inflation = np.dot(matrix.diagonal(), transform * transform)
        max_vif = max(inflation.tolist())
        if max_vif < vif_limit:
            return Whitened(transform, [], max_vif)
    return _whiten_by_panels(matrix, vif_limit)


def _factor_in_one_call(matrix: Array) -> Array | None:
    """None if the matrix is not positive definite, or if panels are faster at its size."""
    size = len(matrix)
    if 0 < size <= tuning.MAX_BORDERED_SIZE:
        return _factor_bordered(matrix)
    if size >= tuning.MIN_LAPACK_SIZE:
        return _factor_by_lapack(matrix)
    return None


def _factor_bordered(matrix: Array) -> Array | None:
    """The Cholesky factor of [[A, I], [I, huge]] holds the inverse of A's, and beats `inv`."""
    size = len(matrix)
    bordered = _border(size).copy()
    bordered[:size, :size] = matrix
    try:
        return np.linalg.cholesky(bordered)[size:, :size].copy()
    except np.linalg.LinAlgError:
        return None


@lru_cache(maxsize=4)
def _border(size: int) -> Array:
    return 1e200 * np.eye(2 * size) + np.eye(2 * size, k=-size)


def _factor_by_lapack(matrix: Array) -> Array | None:
    lapack = import_linear_algebra("scipy.linalg.lapack")
    factor, failed = lapack.dpotrf(matrix.T, clean=True)
    if failed:
        return None
    return lapack.dtrtri(factor, overwrite_c=True)[0]


def _whiten_by_panels(matrix: Array, vif_limit: float) -> Whitened:
    """Block Gram–Schmidt. Only a panel with a weak column is taken column by column."""
    size = len(matrix)
    diagonal = matrix.diagonal()
    inverse_scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    correlation = matrix * inverse_scale * inverse_scale[:, None]
    transform = np.eye(size)
    weak: list[int] = []
    max_vif = 1.0
    for start in range(0, size, tuning.PANEL_COLUMNS):
        panel = slice(start, min(start + tuning.PANEL_COLUMNS, size))
        residual_gram = correlation[panel, panel]
        if start:  # take out the panel's projection on the strong columns before it
            earlier = transform[:start, :start]
            overlap = earlier.T @ correlation[:start, panel]
            overlap[weak] = 0.0
            transform[:start, panel] = -earlier @ overlap
            residual_gram = residual_gram - overlap.T @ overlap

        vectors = transform[: panel.stop, panel]
        factor = _factor_bordered(residual_gram)
        if factor is not None:
            orthonormal = vectors @ factor
            panel_vif = np.einsum("ij,ij->j", orthonormal, orthonormal).max()
            if panel_vif < vif_limit:
                vectors[:] = orthonormal
                max_vif = max(max_vif, panel_vif)
                continue
        passed_over = _orthonormalise_in_place(vectors, residual_gram, vif_limit)
        weak += [start + column for column in passed_over]
        max_vif = np.inf
    return Whitened(transform * inverse_scale[:, None], weak, max_vif)


def _orthonormalise_in_place(vectors: Array, gram: Array, vif_limit: float) -> list[int]:
    """Gram–Schmidt on `vectors`, whose inner products are `gram`. Returns those passed over."""
    passed_over = []
    for column in range(len(gram)):
        vector = vectors[:, column]
        pivot = gram[column, column]
        if not pivot * vif_limit > vector @ vector:
            passed_over.append(column)
            continue
        later = slice(column + 1, None)
        multipliers = gram[column, later] / pivot
        vectors[:, later] -= vector[:, None] * multipliers
        gram[later, later] -= gram[later, column, None] * multipliers
        vector /= np.sqrt(pivot)
    return passed_over
