"""L-BFGS on top of a Hessian from an earlier point, from a sample, or of a simpler form."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array, row_sums
from slopewise.solve import tuning
from slopewise.solve.certificate import Certificate, certify
from slopewise.solve.hessian import Cholesky, Diagonal, Hessian
from slopewise.solve.loop import Step
from slopewise.solve.methods import line_search
from slopewise.solve.problem import Point, Problem

#: Below this gap, a step that is still long is running down an exponential tail.
TAIL_GAP = 1e-6


class Proposal(NamedTuple):
    step: Array
    #: The share of the objective that it promises: g'H⁻¹g/2, the Newton decrement.
    estimate: float


def propose(problem: Problem, point: Point, step: Array) -> Proposal:
    """From the step H⁻¹g."""
    if problem.design.classes:  # a shift common to all classes would be slow to undo
        step = step - row_sums(step.T) / len(step)
    gain = 0.5 * float(np.vdot(point.gradient, step))
    return Proposal(step, max(gain / problem.gap_unit(point.objective), 0.0))


def searches_eagerly(problem: Problem, hessian_cost: float, estimate: float) -> bool:
    """Whether the line search should look beyond the full step."""
    return problem.loss.separable and (estimate <= TAIL_GAP or hessian_cost > tuning.DEAR_HESSIAN)


class _Secant(NamedTuple):
    """What one step showed of the Hessian."""

    theta_change: Array
    gradient_change: Array
    #: Their inner product.
    curvature: float


class QuasiNewton:
    """A Hessian, corrected by the steps that have been taken since."""

    def __init__(self, problem: Problem, hessian: Hessian, hessian_cost: float = 0.0) -> None:
        """`hessian_cost` is that of a new one, in passes."""
        self.problem = problem
        self.hessian = hessian
        self.hessian_cost = hessian_cost
        self._secants: list[_Secant] = []
        self._age = 0
        self._last_estimate = math.inf
        #: How far the measured gap is expected to exceed the estimate. Rows outside a sample may
        #: have no curvature at all.
        self._bound_ratio = problem.design.weight / hessian.problem.design.weight

    def remember(self, point: Point, following: Point, estimate: float) -> None:
        """Learn from a step, which had promised `estimate`."""
        theta_change = following.theta - point.theta
        gradient_change = following.gradient - point.gradient
        curvature = float(np.vdot(theta_change, gradient_change))
        if curvature > 0:
            del self._secants[: -tuning.MEMORY]
            self._secants.append(_Secant(theta_change, gradient_change, curvature))
        self._age += 1
        self._last_estimate = estimate

    def propose(self, point: Point) -> Proposal:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        gradient = point.gradient
        weights = []
        for theta_change, gradient_change, curvature in reversed(self._secants):
            weight = float(np.vdot(theta_change, gradient)) / curvature
            gradient = gradient - weight * gradient_change
            weights.append(weight)
        step = self.hessian.solve(gradient)
        if self._secants:  # scale the Hessian to fit the latest step
            latest = self._secants[-1]
            step *= latest.curvature / self.hessian.inverse_form(latest.gradient_change)
        for theta_change, gradient_change, curvature in self._secants:
            correction = float(np.vdot(gradient_change, step)) / curvature
            step += (weights.pop() - correction) * theta_change
        return propose(self.problem, point, step)

    def advance(self, point: Point, proposal: Proposal, *, eager: bool = False) -> Point | None:
        """A lower point along the proposed step, if there is one."""
        following, _ = line_search.by_slopes(self.problem, point, proposal.step, eager=eager)
        if following is not None:
            self.remember(point, following, proposal.estimate)
        return following

    def steps(self, point: Point, goal: float) -> Generator[Step, None, Point]:
        """Toward a gap of `goal`, while they beat a new Hessian. Returns the last point."""
        problem = self.problem
        while True:
            proposal = self.propose(point)
            estimate = proposal.estimate
            if self._is_slow(estimate, goal):
                return point
            yield Step(point.theta, point.cost, estimate, hessian=self.hessian)
            if estimate * self._bound_ratio <= goal:
                yield from self._measure(point, estimate, goal)
                if self._is_slow(estimate, goal):
                    return point
            is_first = point.theta is problem.start
            eager = is_first and searches_eagerly(problem, self.hessian_cost, estimate)
            following = self.advance(point, proposal, eager=eager)
            if following is None:
                return point
            point = following

    def _is_slow(self, estimate: float, goal: float) -> bool:
        """Whether a new Hessian would cost less than the passes that it saves."""
        needed_estimate = goal / self._bound_ratio
        if not needed_estimate > 0:
            return True
        if self._age < self.hessian_cost / 2 or estimate <= needed_estimate:
            return False
        if estimate >= self._last_estimate:
            return True
        rate = estimate / self._last_estimate
        if not rate > 0:  # there is no earlier step to judge by
            return False
        steps_left = math.log(needed_estimate / estimate, rate)
        return steps_left > self.hessian_cost + 2  # a new Hessian still needs two steps

    def _measure(self, point: Point, estimate: float, goal: float) -> Iterator[Step]:
        """Yields the point if this Hessian bounds its gap by `goal`. If not, it will aim lower."""
        problem, hessian = self.problem, self.hessian
        found = self._certify(point)
        is_of_sample = hessian.problem is not problem and hessian.basis is not None
        if is_of_sample and found.gap > goal * self._bound_ratio:
            assert hessian.basis is not None
            curvature = problem.curvature(point.theta)  # a sample's is cheap to bring up to date
            self.hessian = Cholesky.at(
                hessian.problem, curvature, hessian.basis, float32=hessian.float32
            )
            found = self._certify(point)
        if found.gap <= goal:
            yield Step(point.theta, point.cost, estimate, found.gap, found.finite, self.hessian)

        # Aim at half of what would just do. A bound that failed altogether tells nothing of that.
        gap = found.gap
        if not found.finite:
            gap = min(gap, 16 * goal)
        if estimate:
            self._bound_ratio = 2 * gap / estimate
        else:
            self._bound_ratio = math.inf

    def _certify(self, point: Point) -> Certificate:
        return certify(self.problem, point, self.hessian.solve(point.gradient), self.hessian)


def first_order(problem: Problem, theta: Array) -> Iterator[Step]:
    """L-BFGS from the columns' variances, with no Hessian and so no gap. Its steps get lower."""
    method = QuasiNewton(problem, Diagonal(problem, problem.curvature(theta)))
    best = problem.first_point(theta)
    point: Point | None = best
    while point is not None:
        if point.objective < best.objective:
            best = point
        yield Step(best.theta.copy(), best.cost / len(problem.null), estimate=1.0)
        point = method.advance(point, method.propose(point))
