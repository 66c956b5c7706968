"""The Hessians that Newton's method and its proximal form take from step to step."""

from __future__ import annotations

from slopewise.arrays import Array
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian import Schur
from slopewise.solve.problem import Problem

#: Without a factor, a column with no curvature at all would never move.
MIN_DAMPING = 1e-12
#: A step that is cut to less than this length lacked curvature.
SHORT_STEP = 0.3
#: Damping moves by factors of ten. It sets in at the first of these, and ends below the second.
FIRST_DAMPING = 1e-2
LAST_DAMPING = 1e-6


def damped_curvature(problem: Problem, theta: Array, damping: float) -> Curvature:
    """With at least `MIN_DAMPING`, for a loss that is damped."""
    if problem.loss.damped:
        damping = max(damping, MIN_DAMPING)
    return problem.curvature(theta, damping)


def next_damping(problem: Problem, damping: float, length: float) -> float:
    """After a step was taken at `length` (Marquardt, 1963)."""
    if length < SHORT_STEP and problem.loss.damped:
        return min(max(10 * damping, FIRST_DAMPING), 1.0)
    if length < 1:
        return damping
    if damping > LAST_DAMPING:
        return damping / 10
    return 0.0


class EliminatedHessians:
    """Those of a problem with eliminated levels.

    The first has constant curvature. It finds the independent columns for all the others, and for
    least squares or at the intercept-only model it is the Hessian itself.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.last: Schur | None = None

    def at(
        self, theta: Array, damping: float, floor: Array | None = None, *, rough: bool = False
    ) -> Schur:
        problem = self.problem
        is_constant = problem.loss.quadratic
        if self.last is None:
            self.last = Schur.of_gram(problem)
            rows_are_alike = theta is problem.start and not problem.design.has_offset
            is_constant = is_constant or (rows_are_alike and not problem.loss.damped)
        if not is_constant:
            curvature = damped_curvature(problem, theta, damping)
            self.last = Schur(problem, curvature, self.last.independent, floor=floor, rough=rough)
        return self.last
