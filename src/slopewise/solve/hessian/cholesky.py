"""A Hessian that is formed and factored whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.arrays import Array
from slopewise.penalties import NO_PENALTY
from slopewise.solve.basis import TAME_VIF, Basis
from slopewise.solve.curvature import Curvature
from slopewise.solve.design import Known
from slopewise.solve.hessian.base import LOST_VIF, Factored
from slopewise.solve.hessian.dense_sums import sum_dense, with_shift_curvature
from slopewise.solve.linalg.cholesky import Whitened, log_determinant_of_root, whiten
from slopewise.solve.problem import Problem

#: A step magnifies the rounding of a gradient by the variance inflation, harmless up to this.
TRUSTED_VIF = 1e10


class Cholesky(Factored):
    """H⁻¹ = RR'. Where outputs are not coupled, R has the rows of one and serves them all."""

    basis: Basis

    def __init__(
        self, problem: Problem, curvature: Curvature, basis: Basis, axes_root: Array, root: Array
    ) -> None:
        """R is `axes_root`, which is triangular, in the basis's axes."""
        super().__init__(problem, curvature, basis)
        self.axes_root = axes_root
        self.root = root

    @classmethod
    def of_gram(cls, problem: Problem, basis: Basis | None = None) -> Cholesky:
        """With one curvature for all rows, as in least squares or at the intercept-only model."""
        basis = basis or problem.basis
        curvature = Curvature(problem.loss, None, constant=basis.curvature)
        hessian = cls(problem, curvature, basis, basis.axes_root, basis.root)
        hessian.float32 = basis.design.known.float32
        return hessian

    @classmethod
    def of_sums(cls, problem: Problem, curvature: Curvature, basis: Basis, sums: Array) -> Cholesky:
        """From one output's X'AX in the basis's axes, which takes no pass."""
        matrix = sums.copy()
        basis.axes.add_penalty(matrix, problem.penalty)
        axes_root = _completed_root(whiten(matrix, LOST_VIF), matrix, basis)
        return cls(problem, curvature, basis, axes_root, basis.axes.lift(axes_root))

    @classmethod
    def at(
        cls,
        problem: Problem,
        curvature: Curvature,
        basis: Basis,
        *,
        float32: bool = False,
        floor: Array | None = None,
    ) -> Cholesky:
        """One pass. `floor` is the least that each entry of the diagonal may be."""
        design, axes = problem.design, basis.axes
        float32 = float32 and basis.max_vif < TAME_VIF
        matrix = sum_dense(design, axes, curvature, float32=float32)
        matrix = with_shift_curvature(matrix, design.classes)
        axes.add_penalty(matrix, problem.penalty)
        raised = floor is not None and _raise_diagonal(matrix, floor[:, axes.columns].ravel())

        whitened = whiten(matrix, LOST_VIF)
        if float32 and not whitened.max_vif < 10 * TAME_VIF:
            return cls.at(problem, curvature, basis, floor=floor)
        if whitened.weak and basis.max_vif > TAME_VIF and basis.vif_limit > TAME_VIF:
            # The columns have used up the digits that the curvature needs, so take better axes.
            better = Basis(basis.design, basis.curvature, basis.penalty, TAME_VIF)
            return cls.at(problem, curvature, better, floor=floor)

        axes_root = _completed_root(whitened, matrix, basis)
        root = axes.lift_outputs(axes_root, problem.outputs)
        hessian = cls(problem, curvature, basis, axes_root, root)
        hessian.float32 = float32
        hessian.near_singular = raised or bool(whitened.weak) or hessian._magnifies_rounding()
        return hessian

    def _magnifies_rounding(self) -> bool:
        """Whether the rounding of a gradient could hide a cost that falls for ever."""
        problem = self.problem
        if not problem.may_separate:
            return False
        squares = np.tile(self.basis.design.gram.diagonal(), problem.outputs)
        inflation = problem.typical_curvature * np.dot(squares, self.root * self.root)
        return bool(inflation.max() > TRUSTED_VIF)

    def solve(self, gradient: Array) -> Array:
        rows = gradient.reshape(-1, len(self.root))
        return np.dot(np.dot(rows, self.root), self.root.T).reshape(gradient.shape)

    def inverse_form(self, gradient: Array) -> float:
        whitened = np.dot(gradient.reshape(-1, len(self.root)), self.root)
        return float(np.vdot(whitened, whitened))

    def inverse_products(self, gradients: Array) -> Array:
        whitened = np.dot(gradients, self.root)
        return np.dot(whitened, whitened.T)

    def inverse_block(self, parameters: Array | slice) -> Array:
        rows = self._root_without_shift()[parameters]
        return rows @ rows.T

    def inverse_diagonal(self, parameters: Array | slice) -> Array:
        rows = self._root_without_shift()[parameters]
        return np.vecdot(rows, rows)

    def log_determinant(self) -> float:
        # Residualising a column is a change of coordinates with determinant 1.
        whole = log_determinant_of_root(self.axes_root.diagonal())
        classes = self._coupled_outputs
        if classes == 1:
            return whole
        # H splits into the differences between classes and their common shift. Take the shift out.
        shift_root = sum(np.split(self.axes_root, classes)) / np.sqrt(classes)
        return whole + float(np.linalg.slogdet(np.inner(shift_root, shift_root))[1])

    @property
    def _coupled_outputs(self) -> int:
        return len(self.root) // (self.problem.design.width + 1)

    def _root_without_shift(self) -> Array:
        classes = self._coupled_outputs
        if classes == 1:
            return self.root
        by_class = self.root.reshape(classes, -1, self.root.shape[1])
        return (by_class - by_class.mean(axis=0)).reshape(self.root.shape)

    def is_exact(self, problem: Problem, theta: Array) -> bool:
        return self._is_at(problem, theta) and not self.float32

    def rank(self) -> int:
        return len(self.basis.axes.columns)

    def level_rank(self, columns: Sequence[int]) -> int:
        return 1

    def null_space(self) -> Array:
        return np.reshape(self.basis.null_space, (-1, self.problem.design.width + 1))

    def variance_inflation(self) -> Array:
        design, basis = self.problem.design, self.basis
        is_of_these_rows_alone = basis.design is design and not basis.penalty
        if not is_of_these_rows_alone:
            if not design.has_gram and design.float32_pays():  # three digits are enough
                design = replace(design, known=Known(float32=True))
            basis = Basis(design, basis.curvature, NO_PENALTY)
        return basis.curvature * (basis.root[1:] ** 2).sum(axis=1) * design.spread**2

    def within_form(self, theta: Array) -> float:
        return float(np.vdot(theta, self.matvec(theta[None])))


def _raise_diagonal(matrix: Array, floor: Array) -> bool:
    """Bring the diagonal up to `floor`, in place, and say whether that changed it."""
    if not (matrix.diagonal() < floor).any():
        return False
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), floor))
    return True


def _completed_root(whitened: Whitened, matrix: Array, basis: Basis) -> Array:
    """A square root of the inverse, in which each weak direction has a little curvature."""
    root, weak = whitened.transform, whitened.weak
    if not weak:
        return root
    outputs = len(matrix) // len(basis.matrix)
    typical = np.tile(basis.matrix.diagonal(), outputs)
    diagonal = np.where(matrix.diagonal() > 0, matrix.diagonal(), typical)
    directions = root[:, weak]
    measured = np.maximum((directions * (matrix @ directions)).sum(axis=0), 0)
    root[:, weak] /= np.sqrt(measured + diagonal @ directions**2 / LOST_VIF)
    return root
