"""Making a factored Hessian by whichever route a problem takes, and what that costs."""

from __future__ import annotations

from collections.abc import Callable

from slopewise.penalties import Penalty
from slopewise.solve import tuning
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian.base import Factored, Hessian
from slopewise.solve.hessian.cholesky import Cholesky
from slopewise.solve.hessian.dense_sums import sum_by_class, sum_dense
from slopewise.solve.hessian.level_sums import sum_levels
from slopewise.solve.hessian.schur import Schur
from slopewise.solve.problem import Problem
from slopewise.solve.redundancy import Independent


def constant_hessian(problem: Problem, earlier: Hessian | None = None) -> Factored:
    """With the typical curvature in every row, in the axes of any `earlier` Hessian."""
    if problem.design.eliminated:
        return Schur.of_gram(problem)
    return Cholesky.of_gram(problem, earlier.basis if earlier else None)


def factored_hessian(
    problem: Problem, curvature: Curvature, earlier: Hessian | None = None
) -> Factored:
    """One pass, in full precision, over the columns that an `earlier` Hessian found independent."""
    if problem.design.eliminated:
        independent = earlier.independent if earlier else None
        return Schur(problem, curvature, independent or Schur.of_gram(problem).independent)
    basis = earlier.basis if earlier else None
    return Cholesky.at(problem, curvature, basis or problem.basis)


def for_any_penalty(problem: Problem, curvature: Curvature) -> Callable[[Penalty], list[Factored]]:
    """Sum X'AX once. The function that is returned factors it under a penalty like the problem's.

    It gives a Hessian for each output. Softmax's classes are taken to be uncoupled, as
    `sum_by_class` states, which costs a K-th of the pass and a K²-th of the factoring.
    """
    if problem.design.eliminated:
        return _eliminated_for_any_penalty(problem, curvature)
    design, basis = problem.design, problem.basis
    if curvature.theta is None:
        matrices = [curvature.constant * basis.gram] * problem.outputs
    elif design.classes:
        matrices = sum_by_class(design, basis.axes, curvature)
    else:
        matrices = [sum_dense(design, basis.axes, curvature)]

    def factor(penalty: Penalty) -> list[Factored]:
        penalised = problem.changed(penalty=penalty)
        return [Cholesky.of_sums(penalised, curvature, basis, sums) for sums in matrices]

    return factor


def _eliminated_for_any_penalty(
    problem: Problem, curvature: Curvature
) -> Callable[[Penalty], list[Factored]]:
    sums = sum_levels(problem, curvature)
    independent: Independent | None = None

    def factor(penalty: Penalty) -> list[Factored]:
        nonlocal independent
        hessian = Schur(problem.changed(penalty=penalty), curvature, independent, sums=sums)
        independent = hessian.independent
        return [hessian]

    return factor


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
