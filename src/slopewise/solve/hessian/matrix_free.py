"""A Hessian that is too large to form: known only by its products, each of which is a pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.errors import FitError
from slopewise.solve import tuning
from slopewise.solve.curvature import Curvature
from slopewise.solve.design import CONSTANT_SHARE
from slopewise.solve.hessian.base import Hessian, saturation_level
from slopewise.solve.hessian.cholesky import Cholesky
from slopewise.solve.linalg.conjugate_gradients import ConjugateGradients
from slopewise.solve.problem import MAX_FACTORED, TINY, Problem

#: A solve that has not ended by then is a poor step, and Newton's method goes on from it.
MAX_PRODUCTS = 2000
#: The share of r'M⁻¹r that a solve leaves: for a step that is not the last, for one that may be,
#: and for a column of the inverse.
ROUGH_RESIDUAL = 1e-3
FINE_RESIDUAL = 1e-12
EXACT_RESIDUAL = 1e-24


class MatrixFree(Hessian):
    """Inverted by conjugate gradients.

    The preconditioner is the Gram matrix if there can be one, and otherwise the diagonal for
    centred columns, since uncentred ones all lean on the intercept.
    """

    #: Each solve takes many passes, which an active-set method does better to spend on a new model.
    rounds = 3

    def __init__(
        self, problem: Problem, curvature: Curvature, enough: float, floor: Array | None = None
    ) -> None:
        """A solve that gains no more than `enough` may be the last, and is done with care.
        `floor` is the least that each entry of the diagonal may be."""
        super().__init__(problem, curvature)
        self.enough = enough
        self._gram: Cholesky | None = None
        if not problem.wide and problem.penalty.l1 is None:
            self._gram = Cholesky.of_gram(problem)
            self.basis = problem.basis
            many_classes = problem.design.classes >= tuning.FLOAT32_PRODUCT_CLASSES
            self.float32 = self._gram.float32 and many_classes and not problem.may_separate

        sums, squares, saturated_rows = self._moments()
        self.near_singular = bool(saturated_rows)
        self.diagonal = squares + problem.penalty.diagonal()
        self._raised_by: Any = 0.0
        if floor is not None:
            self._raised_by = np.maximum(floor - self.diagonal, 0.0)
        self._centre_diagonal(sums, squares)

    def _moments(self) -> tuple[Array, Array, float]:
        """One pass: the first row and the diagonal of each output's X'AX, and the share of the
        scores that are saturated."""
        design, curvature, float32 = self.problem.design, self.curvature, self.float32
        classes = design.classes
        level = saturation_level(self.problem)

        def on_block(block: Block) -> tuple[Any, ...]:
            values = curvature(block)
            saturated = 0
            if level:
                saturated = (values < level).sum()
            if classes:  # they are probabilities
                values = values * (1 - values)
            if float32:
                block = block.float32()
            return *block.moments(values), saturated

        sums, squares, saturated = design.rows.reduce(on_block)
        return sums / design.weight, squares / design.weight, saturated / design.weight

    def _centre_diagonal(self, sums: Array, squares: Array) -> None:
        """Set the diagonal preconditioner, and from the same sums the `diagonal_bound`."""
        intercept = self.problem.design.intercept
        self._centres = np.zeros_like(sums)
        if intercept:
            self._centres[:, 1:] = sums[:, 1:] / np.maximum(sums[:, :1], TINY)
        centred = self.diagonal - self._centres * sums
        varies = centred > CONSTANT_SHARE * squares
        # An L1 penalty keeps the usual bound, which also holds for columns outside a working set.
        if self.problem.penalty.l1 is None:
            bound = self._least_curvature(np.where(varies, centred, squares))
            bound[:, 0] = squares[:, 0] + TINY
            self.diagonal_bound = self._centres, bound
        varies[:, 0] &= intercept
        self._inverse_centred = np.divide(
            1.0, centred + self._raised_by, where=varies, out=np.zeros_like(centred)
        )

    def _precondition(self, residual: Array, free: Array | None) -> Array:
        if self._gram:
            return self._gram.solve(residual)
        centred = residual - self._centres * residual[:, :1]
        step = _only(centred * self._inverse_centred, free)
        step[:, 0] -= (self._centres * step).sum(axis=1)
        return step

    def _solver(self, gradient: Array, free: Array | None) -> ConjugateGradients:
        """It sees all the parameters as one column."""
        shape = gradient.shape

        def matvec(column: Array) -> Array:
            direction = column.reshape(shape)
            product = self.matvec(direction) + self._raised_by * direction
            return _only(product, free).reshape(-1, 1)

        def precondition(column: Array) -> Array:
            return self._precondition(column.reshape(shape), free).reshape(-1, 1)

        return ConjugateGradients(matvec, precondition, _only(gradient, free).reshape(-1, 1))

    def solve(self, gradient: Array, free: Array | None = None) -> Array:
        """For the parameters that `free` marks, with the others held.

        Conjugate gradients understate the gain until they converge. So a small gain is pursued
        until the residual cannot hide much more, or where it may hide a run to infinity, further.
        """
        solver = self._solver(gradient, free)
        first_size = solver.residual_size.item()
        for _ in range(MAX_PRODUCTS):
            gain = 0.5 * float(np.vdot(gradient, solver.solution))
            may_be_last = gain <= self.enough
            share = ROUGH_RESIDUAL
            if may_be_last:
                share = FINE_RESIDUAL
            if solver.residual_size.item() <= share * first_size:
                break
            if may_be_last and not self.problem.may_separate:
                hidden_gain = 0.5 * self.inverse_form(solver.residual.reshape(gradient.shape))
                if gain + hidden_gain <= self.enough:
                    break
            solver.step(least_curvature=1e-20 * solver.residual_size)
            if not solver.active.item():  # the cost is straight along this direction
                if not solver.solution.any():
                    return solver.direction.reshape(gradient.shape)
                break
        return solver.solution.reshape(gradient.shape)

    def inverse_block(self, parameters: Array | slice) -> Array:
        """It takes a whole solve for each parameter."""
        columns = []
        for parameter in np.arange(self.diagonal.size)[parameters]:
            unit = np.zeros(self.diagonal.shape)
            unit.flat[parameter] = 1.0
            columns.append(self._solve_exactly(unit).ravel()[parameters])
        return np.array(columns)

    def _solve_exactly(self, side: Array) -> Array:
        softmax = bool(self.problem.design.classes)
        if softmax:
            side = side - side.mean(axis=0)
        solver = self._solver(side, None)
        enough = EXACT_RESIDUAL * solver.residual_size.item()
        for _ in range(MAX_PRODUCTS):
            if solver.residual_size.item() <= enough:
                solution = solver.solution.reshape(side.shape)
                if softmax:
                    return solution - solution.mean(axis=0)
                return solution
            solver.step(least_curvature=np.zeros(1))
            if not solver.active.item():
                break
        raise FitError("The Hessian is too near to singular to be inverted without a factor.")

    def log_determinant(self) -> float:
        raise FitError(
            f"A determinant takes up to {MAX_FACTORED:,} coefficients, and this model has "
            f"{self.diagonal.size:,}."
        )


def _only(values: Array, free: Array | None) -> Array:
    """With zeros outside the mask `free`, if there is one."""
    if free is None:
        return values
    return np.where(free, values, 0.0)
