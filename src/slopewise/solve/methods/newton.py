"""Newton's method for the smooth losses, with as few Hessians as the problem allows.

Between Hessians, L-BFGS corrects the last one, which may be the Gram matrix or a sample's. A new
one is taken when it costs less than the passes that it saves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from slopewise.arrays import Array
from slopewise.solve import tuning
from slopewise.solve.certificate import certified_step
from slopewise.solve.hessian import Cholesky, Hessian, MatrixFree, hessian_cost_in_passes
from slopewise.solve.loop import Aim, Step
from slopewise.solve.methods import line_search
from slopewise.solve.methods.quasi_newton import QuasiNewton, propose, searches_eagerly
from slopewise.solve.methods.step_hessians import EliminatedHessians, damped_curvature, next_damping
from slopewise.solve.problem import Point, Problem

#: Steps that still move scores although all rows together gain less than this go on for ever.
EXHAUSTED_GAIN = 1e-11


def newton(
    problem: Problem, aim: Aim, start: Cholesky | Array | None = None, *, patient: bool = False
) -> Iterator[Step]:
    """From a point, or from where a sample's Hessian was taken.

    It gives up on a cost that seems to fall for ever, unless it is `patient`.
    """
    hessian_cost = hessian_cost_in_passes(problem, problem.outputs)
    point, first_hessian = _begin(problem, start, hessian_cost)
    hessians = _Hessians(problem, aim, first_hessian)
    quasi_newton = None
    if first_hessian:
        quasi_newton = QuasiNewton(problem, first_hessian, hessian_cost)
    previous_estimate = math.inf
    damping = 0.0
    if problem.loss.damped and not problem.factorable:
        damping = 1.0
    while True:
        if quasi_newton:
            point = yield from quasi_newton.steps(point, aim.goal)
        floor = problem.diagonal_floor(point.gradient)
        hessian = hessians.at(point, damping, floor, previous_estimate)
        step, estimate = propose(problem, point, hessian.solve(point.gradient))
        yield Step(point.theta, point.cost, estimate, hessian=hessian)

        may_end = estimate <= aim.goal or aim.has_stalled(estimate, previous_estimate)
        if may_end:
            yield certified_step(problem, point, estimate, step, hessian)
            if not patient and _seems_to_fall_for_ever(problem, point, estimate):
                return
        eager = searches_eagerly(problem, hessian_cost, estimate)
        following, length = line_search.by_slopes(problem, point, step, eager=eager)
        if following is None:
            if not may_end:
                yield certified_step(problem, point, estimate, step, hessian)
            return

        # Only Newton's own steps get down a tail, and a rare level hardly shows in the changes
        # that L-BFGS learns from.
        is_cheap = hessian_cost <= tuning.CHEAP_HESSIAN
        rare_levels_lag = floor is not None and is_cheap and estimate > 30 * aim.goal
        quasi_newton = None
        if problem.factorable and not (may_end or rare_levels_lag):
            quasi_newton = QuasiNewton(problem, hessian, hessian_cost)
            quasi_newton.remember(point, following, estimate)
        point = following
        previous_estimate = estimate
        damping = next_damping(problem, damping, length)


def _begin(
    problem: Problem, start: Cholesky | Array | None, hessian_cost: float
) -> tuple[Point, Cholesky | None]:
    """The first point, and a Hessian that is had without a pass there, if one will do."""
    if isinstance(start, Cholesky):
        point = problem.first_point(start.curvature.theta)
        if point.theta is not problem.start:
            return point, start
    else:
        point = problem.first_point(start)
    gram_will_do = point.theta is problem.start or hessian_cost > tuning.CHEAP_HESSIAN
    if problem.factorable and gram_will_do:
        return point, Cholesky.of_gram(problem)
    return point, None


def _seems_to_fall_for_ever(problem: Problem, point: Point, estimate: float) -> bool:
    """For a point whose certificate has failed."""
    summed_gain = estimate * problem.gap_unit(point.objective) * problem.design.count
    return problem.may_separate and summed_gain / problem.typical_curvature <= EXHAUSTED_GAIN


class _Hessians:
    """Makes each step's Hessian by the problem's route, from what the earlier ones found out."""

    def __init__(self, problem: Problem, aim: Aim, first: Cholesky | None) -> None:
        self._problem = problem
        self._goal = aim.goal
        # What is independent in a sample is so in the whole.
        self._basis = None
        if first:
            self._basis = first.basis
        self._float32 = problem.design.float32_pays(problem.outputs)
        self._eliminated = EliminatedHessians(problem)
        self._reused_last = False

    def at(self, point: Point, damping: float, floor: Array | None, last_gap: float) -> Hessian:
        problem = self._problem
        if problem.factorable:
            return self._factored(point.theta, damping, floor)
        if problem.design.eliminated:
            return self._with_levels_eliminated(point.theta, damping, floor, last_gap)
        curvature = damped_curvature(problem, point.theta, damping)
        return MatrixFree(problem, curvature, self._goal * problem.gap_unit(point.objective), floor)

    def _factored(self, theta: Array, damping: float, floor: Array | None) -> Hessian:
        problem = self._problem
        curvature = problem.curvature(theta, damping)
        basis = self._basis or problem.basis
        hessian = Cholesky.at(problem, curvature, basis, float32=self._float32, floor=floor)
        self._basis = hessian.basis
        self._float32 = hessian.float32
        return hessian

    def _with_levels_eliminated(
        self, theta: Array, damping: float, floor: Array | None, last_gap: float
    ) -> Hessian:
        """Near the optimum a Hessian serves two steps. Only those that may be the last are fine,
        and a step about squares the gap."""
        is_near = self._goal**0.5 < last_gap < tuning.REUSE_BELOW
        self._reused_last = is_near and not damping and not self._reused_last
        if self._reused_last and self._eliminated.last:
            return self._eliminated.last
        return self._eliminated.at(theta, damping, floor, rough=last_gap > self._goal**0.75)
