"""Newton's method for the smooth losses, with as few Hessians as the problem allows.

Between Hessians, L-BFGS corrects the last one, which may be the Gram matrix or a sample's. A new
one is taken when it costs less than the passes that it saves.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array, row_sums
from slopewise.solve import tuning
from slopewise.solve.certificate import certify
from slopewise.solve.hessian import (
    Cholesky,
    Diagonal,
    Hessian,
    MatrixFree,
    damped_curvature,
    hessian_cost_in_passes,
    next_damping,
)
from slopewise.solve.loop import Step
from slopewise.solve.methods import line_search
from slopewise.solve.problem import Point, Problem
from slopewise.solve.schur import Schur

#: Steps that still move scores although all rows together gain less than this go on for ever.
EXHAUSTED = 1e-11
#: Below this gap, a step that is still long is running down an exponential tail.
CLOSE = 1e-6


class Aim(NamedTuple):
    """A method offers a measured gap once it expects `goal`, or stalls anywhere below `tol`."""

    tol: float
    goal: float

    def has_stalled(self, estimate: float, before: float) -> bool:
        return before / 2 < estimate <= self.tol


def measured(
    problem: Problem, point: Point, estimate: float, step: Array, hessian: Hessian
) -> Step:
    """The point, with the gap that `step` certifies."""
    return Step(point.theta, point.cost, estimate, *certify(problem, point, step, hessian), hessian)


class _Reference:
    """A Hessian from an earlier point or from a sample, and the steps taken since."""

    def __init__(self, problem: Problem, hessian: Hessian, cost: float) -> None:
        self.problem, self.hessian, self.cost = problem, hessian, cost
        #: The changes of the parameters and of the gradient, with their products.
        self.pairs: list[tuple[Array, Array, float]] = []
        self.age, self.last_estimate = 0, math.inf
        #: How far its measured gap is expected to exceed the estimate. Rows outside a sample may
        #: have no curvature at all.
        self.bound_ratio = problem.design.weight / hessian.problem.design.weight

    def remember(self, point: Point, following: Point, estimate: float) -> None:
        moved, turned = following.theta - point.theta, following.gradient - point.gradient
        if (product := float(np.vdot(moved, turned))) > 0:
            self.pairs = [*self.pairs[-tuning.MEMORY :], (moved, turned, product)]
        self.age, self.last_estimate = self.age + 1, estimate

    def solve(self, gradient: Array) -> Array:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        shares = []
        for moved, turned, product in reversed(self.pairs):
            shares.append(float(np.vdot(moved, gradient)) / product)
            gradient = gradient - shares[-1] * turned
        step = self.hessian.solve(gradient)
        if self.pairs:
            _, turned, product = self.pairs[-1]
            step *= product / self.hessian.inverse_form(turned)
        for (moved, turned, product), share in zip(self.pairs, reversed(shares), strict=True):
            step += (share - float(np.vdot(turned, step)) / product) * moved
        return step

    def is_slow(self, estimate: float, goal: float) -> bool:
        """Whether a new Hessian would cost less than the passes that it saves."""
        goal, rate = goal / self.bound_ratio, estimate / (self.last_estimate or estimate or 1.0)
        if not goal > 0:
            return True
        if self.age < self.cost / 2 or estimate <= goal:
            return False
        return rate >= 1 or (rate > 0 and math.log(goal / estimate, rate) > self.cost + 2)

    def measure(self, point: Point, estimate: float, goal: float) -> Iterator[Step]:
        """Yields the point if this Hessian bounds its gap by `goal`. If not, it will aim lower."""
        problem, hessian = self.problem, self.hessian
        found = certify(problem, point, hessian.solve(point.gradient), hessian)
        sampled = hessian.problem is not problem
        if found.gap > goal * self.bound_ratio and sampled and isinstance(hessian, Cholesky):
            curvature = problem.curvature(point.theta)  # a sample's is cheap to bring up to date
            hessian = Cholesky.at(hessian.problem, curvature, hessian.basis, hessian.float32)
            found = certify(problem, point, hessian.solve(point.gradient), hessian)
        if found.gap <= goal:
            yield Step(point.theta, point.cost, estimate, *found, hessian)
        ratio = 2 * min(found.gap, math.inf if found.finite else 16 * goal)
        self.hessian, self.bound_ratio = hessian, ratio / estimate if estimate else math.inf


def _proposal(problem: Problem, point: Point, step: Array) -> tuple[Array, float]:
    """The step, and the share of the objective that it promises: g'H⁻¹g/2, the Newton decrement."""
    if problem.design.classes:  # a shift common to all classes would be slow to undo
        step = step - row_sums(step.T) / len(step)
    gain = 0.5 * float(np.vdot(point.gradient, step))
    return step, max(gain / problem.gap_unit(point.objective), 0.0)


def _quasi_newton(reference: _Reference, point: Point, goal: float) -> Generator[Step, None, Point]:
    """Steps with the reference for as long as they pay. Returns the last point."""
    problem = reference.problem
    while True:
        step, estimate = _proposal(problem, point, reference.solve(point.gradient))
        if reference.is_slow(estimate, goal):
            return point
        yield Step(point.theta, point.cost, estimate, hessian=reference.hessian)
        if estimate * reference.bound_ratio <= goal:
            yield from reference.measure(point, estimate, goal)
            if reference.is_slow(estimate, goal):
                return point
        eager = point.theta is problem.start and _is_eager(reference.cost, problem, estimate)
        following = line_search.by_slopes(problem, point, step, eager)[0]
        if following is None:
            return point
        reference.remember(point, following, estimate)
        point = following


def first_order(problem: Problem, theta: Array) -> Iterator[Step]:
    """L-BFGS from the columns' variances, with no Hessian and so no gap. Its steps get lower."""
    reference = _Reference(problem, Diagonal(problem, problem.curvature(theta)), 0)
    point = best = problem.first_point(theta)
    while True:
        yield Step(best.theta.copy(), best.cost / len(problem.null), 1.0)
        step = _proposal(problem, point, reference.solve(point.gradient))[0]
        if (following := line_search.by_slopes(problem, point, step, False)[0]) is None:
            return
        reference.remember(point, following, 1.0)
        point, best = following, min(best, following, key=lambda one: one.objective)


def _is_eager(cost: float, problem: Problem, estimate: float) -> bool:
    return problem.loss.separable and (estimate <= CLOSE or cost > 1.5)


def eliminating(
    problem: Problem, theta: Array, damping: float, last: Schur | None, floor: Array | None = None,
    rough: bool = False,
) -> Schur:  # fmt: skip
    """The first, of constant curvature, finds the independent columns and may serve as it is."""
    at_start = last is None and theta is problem.start and not problem.design.has_offset
    last = last or Schur.of_gram(problem)
    if problem.loss.quadratic or (at_start and not problem.loss.damped):
        return last
    curvature = damped_curvature(problem, theta, damping)
    return Schur(problem, curvature, last.independent, floor, rough=rough)


def newton(
    problem: Problem, aim: Aim, start: Cholesky | Array | None = None, patient: bool = False
) -> Iterator[Step]:
    """From a point, or from where a sample's Hessian was taken.

    It gives up on a cost that seems to fall for ever, unless it is `patient`.
    """
    cost = hessian_cost_in_passes(problem, problem.outputs)
    known = start if isinstance(start, Cholesky) else None
    point = problem.first_point(start.curvature.theta if isinstance(start, Cholesky) else start)
    if point.theta is problem.start or not known:
        gram_will_do = point.theta is problem.start or cost > tuning.CHEAP_HESSIAN
        known = Cholesky.of_gram(problem) if problem.factorable and gram_will_do else None
    reference = known and _Reference(problem, known, cost)
    last: Schur | None = None
    stale = False
    float32, before = problem.design.float32_pays(problem.outputs), math.inf
    damping = float(problem.loss.damped and not problem.factorable)
    while True:
        if reference:
            point = yield from _quasi_newton(reference, point, aim.goal)
        theta, unit = point.theta, problem.gap_unit(point.objective)
        floor = problem.diagonal_floor(point.gradient)
        hessian: Hessian
        if problem.factorable:
            # What is independent in a sample is so in the whole.
            basis = known.basis if known else problem.basis
            curvature = problem.curvature(theta, damping)
            hessian = known = Cholesky.at(problem, curvature, basis, float32, floor)
            reference, float32 = _Reference(problem, known, cost), known.float32
        elif problem.design.eliminated:
            # Near the optimum, a Hessian serves two steps.
            stale = not stale and aim.goal**0.5 < before < tuning.REUSE_BELOW and not damping
            if not (stale and last):
                last = eliminating(problem, theta, damping, last, floor, before > aim.goal**0.75)
            hessian = last
        else:
            curvature = damped_curvature(problem, theta, damping)
            hessian = MatrixFree(problem, curvature, aim.goal * unit, floor)
        step, estimate = _proposal(problem, point, hessian.solve(point.gradient))
        yield Step(theta, point.cost, estimate, hessian=hessian)

        ending = estimate <= aim.goal or aim.has_stalled(estimate, before)
        if ending:
            yield measured(problem, point, estimate, step, hessian)
            gain = estimate * unit * problem.design.count / problem.typical_curvature
            if problem.may_separate and gain <= EXHAUSTED and not patient:
                return
        eager = _is_eager(cost, problem, estimate)
        following, length = line_search.by_slopes(problem, point, step, eager)
        if following is None:
            if not ending:
                yield measured(problem, point, estimate, step, hessian)
            return
        # Only Newton's own steps get down a tail, and a rare level hardly shows in the changes
        # that L-BFGS learns from.
        lagging = floor is not None and cost <= tuning.CHEAP_HESSIAN and estimate > 30 * aim.goal
        if ending or lagging:
            reference = None
        elif reference:
            reference.remember(point, following, estimate)
        point, before, damping = following, estimate, next_damping(problem, damping, length)
