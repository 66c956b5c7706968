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
#: The time of a call into NumPy's loops, of a row's loss, and of a cell of X.
SECONDS_PER_CALL, SECONDS_PER_ROW, SECONDS_PER_CELL = 4e-5, 8e-9, 6e-10
#: A typical solve takes this many passes by conjugate gradients. Otherwise it takes some passes
#: for gradients and line searches, and a Hessian for each Newton or interior point step.
MATRIX_FREE_PASSES, GRADIENT_PASSES = 300, 12
NEWTON_STEPS, INTERIOR_POINT_STEPS = 10, 25


def _pass_seconds(problem: Problem) -> float:
    """The time of one pass over the rows."""
    design, outputs = problem.design, problem.outputs
    cells_per_row = design.rows.storage.row_bytes / 8 * (1 + outputs / 5)
    row_seconds = SECONDS_PER_ROW * outputs + SECONDS_PER_CELL * cells_per_row
    return SECONDS_PER_CALL + design.count * row_seconds


def _exact_passes(problem: Problem) -> float:
    """The work of an exact solve, in passes over the rows."""
    if problem.loss.quadratic and not problem.wide:  # all targets share one Gram matrix
        return 2 + hessian_cost_in_passes(problem, outputs=1)
    if not problem.factorable:
        return MATRIX_FREE_PASSES
    hessian_passes = hessian_cost_in_passes(problem, problem.outputs)
    if problem.loss.smooth:
        return GRADIENT_PASSES + hessian_passes * NEWTON_STEPS
    return GRADIENT_PASSES + hessian_passes * INTERIOR_POINT_STEPS


def _allowed_passes(settings: Descent, problems: list[Problem]) -> float:
    """The passes that the search may take on each problem."""
    descent_passes = settings.epochs
    if settings.batch_size:  # an epoch takes a pass for its steps, and one for its cost
        descent_passes *= 2
    seconds_per_pass = sum(_pass_seconds(problem) for problem in problems)
    return max(descent_passes, MIN_SECONDS / seconds_per_pass)


def exact_optimum(settings: Descent, problems: list[Problem]) -> list[Result] | None:
    """Each problem's solution, or None if that would take too long."""
    if _exact_passes(problems[0]) > _allowed_passes(settings, problems):
        return None
    return [solve(problem, Exact().tol, polish=True, with_limit=True) for problem in problems]


def approximate_optimum(settings: Descent, problems: list[Problem], theta: Array) -> list[Result]:
    """A few quasi-Newton steps on from `theta`, of which each takes a pass or two."""
    steps = max(int(_allowed_passes(settings, problems) / 2), 2)
    results = []
    for output, problem in enumerate(problems):
        start = theta
        if len(problems) > 1:  # each target is a problem of its own
            start = theta[output : output + 1]
        method = first_order(problem, problem.design.shifted(start))
        results.append(minimise(problem, method, 0.0, steps))
    return results
