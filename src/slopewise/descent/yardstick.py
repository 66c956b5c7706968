"""The optimum that a descent is measured against, in no more time than the descent takes.

Times are predicted from sizes, not measured, so that a run always gives the same result.
"""

from __future__ import annotations

from slopewise.arrays import Array
from slopewise.descent.settings import Descent
from slopewise.solve.exact import Exact, solve
from slopewise.solve.hessian import hessian_cost_in_passes
from slopewise.solve.loop import Result, minimise
from slopewise.solve.methods.quasi_newton import first_order
from slopewise.solve.problem import Problem

#: The seconds that the search may take, however short the descent.
MIN_SECONDS = 0.2
#: The seconds for a call into NumPy's loops, for a row's loss, and for a cell of X.
CALL, ROW, CELL = 4e-5, 8e-9, 6e-10
#: The passes of conjugate gradients, and of an interior point method in Hessians.
MATRIX_FREE_PASSES, INTERIOR_POINT_STEPS = 300, 25


def _pass_seconds(problem: Problem) -> float:
    design, outputs = problem.design, problem.outputs
    cells = design.rows.storage.row_bytes / 8 * (1 + outputs / 5)
    return CALL + design.count * (ROW * outputs + CELL * cells)


def _exact_passes(problem: Problem) -> float:
    if problem.loss.quadratic and not problem.wide:  # all targets share one Gram matrix
        return 2 + hessian_cost_in_passes(problem, outputs=1)
    if not problem.factorable:
        return MATRIX_FREE_PASSES
    hessian = hessian_cost_in_passes(problem, problem.outputs)
    return 12 + hessian * (10 if problem.loss.smooth else INTERIOR_POINT_STEPS)


def _allowed_passes(settings: Descent, problems: list[Problem]) -> float:
    """For each problem. An epoch of batches takes a pass for its steps, and one for its cost."""
    spent = settings.epochs * (2 if settings.batch_size else 1)
    return max(spent, MIN_SECONDS / sum(map(_pass_seconds, problems)))


def exact_optimum(settings: Descent, problems: list[Problem]) -> list[Result] | None:
    """None if it would take too long."""
    if _exact_passes(problems[0]) > _allowed_passes(settings, problems):
        return None
    return [solve(problem, Exact().tol, polish=True, with_limit=True) for problem in problems]


def lower_point(settings: Descent, problems: list[Problem], theta: Array) -> list[Result]:
    """A few quasi-Newton steps on from `theta`, of which each takes a pass or two."""
    steps, found = max(int(_allowed_passes(settings, problems) / 2), 2), []
    for k, problem in enumerate(problems):
        start = problem.design.shifted(theta if len(problems) == 1 else theta[k : k + 1])
        found.append(minimise(problem, first_order(problem, start), 0.0, steps))
    return found
