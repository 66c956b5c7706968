"""Making a factored Hessian by whichever route a problem takes, and what that costs."""

from __future__ import annotations

from slopewise.solve import tuning
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian.base import Factored, Hessian
from slopewise.solve.hessian.cholesky import Cholesky
from slopewise.solve.hessian.schur import Schur
from slopewise.solve.problem import Problem


def constant_hessian(problem: Problem, earlier: Hessian | None = None) -> Factored:
    """With the typical curvature in every row, in the axes of any `earlier` Hessian."""
    if problem.design.eliminated:
        return Schur.of_gram(problem)
    if earlier is None:
        return Cholesky.of_gram(problem)
    return Cholesky.of_gram(problem, earlier.basis)


def factored_hessian(
    problem: Problem, curvature: Curvature, earlier: Hessian | None = None
) -> Factored:
    """One pass, in full precision, over the columns that an `earlier` Hessian found independent."""
    basis = independent = None
    if earlier is not None:
        basis, independent = earlier.basis, earlier.independent
    if problem.design.eliminated:
        return Schur(problem, curvature, independent or Schur.of_gram(problem).independent)
    return Cholesky.at(problem, curvature, basis or problem.basis)


def hessian_cost_in_passes(problem: Problem, outputs: int) -> float:
    """A rough time to sum and factor a dense Hessian, in that of a pass for the gradient.

    A pass is limited by memory, and a matrix product does about 30 operations for each cell read.
    """
    design = problem.design
    entries = design.rows.storage.row_bytes / 8 + 1
    gram_matrices = max(outputs * (outputs - 1) / 2, 1)
    summing = gram_matrices * entries / (30 * max(outputs / 3, 1))
    if entries < tuning.JOINT_GRAM_COLUMNS and outputs >= tuning.JOINT_GRAM_CLASSES:
        summing = min(summing, outputs * entries**2 / 400)  # a pass then goes to the exponentials
    factoring = (outputs * design.width) ** 3 / (30 * outputs * entries * design.count + 3e6)
    python_calls = 2e4 / (design.count * entries + 2e4)  # these decide on a small table
    reading = 0.6
    return reading + summing + factoring + python_calls
