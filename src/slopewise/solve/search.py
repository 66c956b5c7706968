"""The steps of Newton's method, with as few Hessians as the problem allows.

Between Hessians, L-BFGS corrects the last one. A new one is taken when it costs less than the
passes that it saves.
"""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import Array, row_sums
from slopewise.solve.anchor import Anchor
from slopewise.solve.curvature import Factored, Implicit, price, restraint
from slopewise.solve.problem import Point, Problem

MEMORY = 20
#: The Gram matrix is the Hessian of the intercept-only model. From any other start, a Hessian that
#: costs no more than this many passes is taken at once.
CHEAP = 3
#: Below this gap, a step that is still long is running down an exponential tail.
CLOSE = 1e-6


class Search:
    """A point, the step that is proposed from it, and the share of the objective it would gain."""

    def __init__(self, problem: Problem, point: Point, anchor: Anchor | None = None) -> None:
        self.price = price(problem)
        gram_will_do = point.theta is problem.start or self.price > CHEAP
        if anchor is None and problem.factorable and gram_will_do:
            anchor = Anchor.of_gram(problem)
        self.problem, self.point, self.anchor = problem, point, anchor
        self.rough = problem.design.single_precision_pays
        #: The changes of the parameters and of the gradient since the anchor, with their products.
        self.memory: list[tuple[Array, Array, float]] = []
        self.age, self.must_renew = 0, False
        #: By what factor the anchor's bound is expected to exceed `gap`.
        self.doubt = anchor.thinning if anchor else 1.0
        self.step, self.gap, self.last_gap = point.gradient, math.inf, math.inf
        #: Whether `step` is Newton's own, from a Hessian of all the rows at this very point.
        self.exact = False

    def propose(self, goal: float) -> None:
        """Set `step` and `gap`, for a search that is to end at a gap of `goal`."""
        if self.anchor and not self.must_renew:
            self._set(self._two_loop(self.anchor.hessian), exact=False)
            if not self._is_slow(goal):
                return
        self.renew(goal)

    def _is_slow(self, goal: float) -> bool:
        """Whether a new Hessian would cost less than the passes that it saves."""
        aim, rate = goal / self.doubt, self.gap / self.last_gap if self.last_gap else 1.0
        if not aim > 0:
            return True
        if self.age < self.price / 2 or self.gap <= aim:
            return False
        return rate >= 1 or (rate > 0 and math.log(aim / self.gap, rate) > self.price + 2)

    def prove(self, goal: float) -> bool:
        """Whether the anchor bounds the gap by `goal`. If not, aim lower or take a new Hessian."""
        problem, anchor, (theta, _, objective, gradient) = self.problem, self.anchor, self.point
        if anchor is None or self.exact or self.gap * self.doubt > goal:
            return False
        enough = goal * problem.gap_unit(objective)
        gain, move = anchor.bound(theta, gradient)
        excess = gain / enough
        if anchor.problem is problem:
            excess = max(excess, min(move / problem.loss.stride, 1e100) ** 2)
        elif excess > self.doubt:  # a sample's Hessian is cheap to bring up to date
            self.anchor = anchor = anchor.moved_to(theta)
            excess = anchor.bound(theta, gradient)[0] / enough
        if excess <= 1:
            return True
        self.doubt = 2 * excess * goal / self.gap if self.gap else math.inf
        if self._is_slow(goal):
            self.renew(goal)
        return False

    def renew(self, goal: float) -> None:
        """Take the Hessian here, and its step."""
        problem, (theta, _, objective, gradient) = self.problem, self.point
        if self.anchor and not problem.known_basis:  # independent in a sample, so in the whole
            problem.known_basis = self.anchor.problem.basis
        floor = restraint(problem, gradient)
        if problem.factorable:
            hessian = Factored.at(problem, theta, self.rough, floor)
            self.anchor, self.rough = Anchor(problem, theta, hessian), hessian.rough
            step = hessian.solve(gradient)
        else:
            enough = goal * problem.gap_unit(objective)
            step = Implicit(problem, theta, floor).solve(gradient, enough=enough)
        self.memory, self.age, self.doubt = [], 0, 1.0
        self._set(step, exact=True)
        # A rare level hardly shows in the changes that L-BFGS learns from, so it would lag behind.
        self.must_renew = floor is not None and self.price <= CHEAP and self.gap > 30 * goal

    def _set(self, step: Array, exact: bool) -> None:
        if self.problem.design.classes:  # a shift common to all classes would be slow to undo
            step = step - row_sums(step.T) / len(step)
        gain = 0.5 * float(np.vdot(self.point.gradient, step))
        self.step, self.exact = step, exact
        self.gap = max(gain / self.problem.gap_unit(self.point.objective), 0.0)

    def advance(self) -> bool:
        """Move along `step`. False if not even Newton's own step leads lower."""
        problem, point = self.problem, self.point
        trusted = self.exact or point.theta is problem.start
        eager = problem.loss.separable and trusted and (self.gap <= CLOSE or self.price > 1.5)
        following = _line_search(problem, point, self.step, eager)
        if following is None:
            self.must_renew = True
            return not self.exact
        moved, turned = following.theta - point.theta, following.gradient - point.gradient
        if (product := float(np.vdot(moved, turned))) > 0:
            self.memory = [*self.memory[-MEMORY:], (moved, turned, product)]
        self.point, self.last_gap, self.age = following, self.gap, self.age + 1
        return True

    def _two_loop(self, hessian: Factored) -> Array:
        """The L-BFGS step, with `hessian` as the matrix that the remembered changes correct."""
        gradient, shares = self.point.gradient, []
        for moved, turned, product in reversed(self.memory):
            shares.append(np.vdot(moved, gradient) / product)
            gradient = gradient - shares[-1] * turned
        step = hessian.solve(gradient)
        if self.memory:
            _, turned, product = self.memory[-1]
            step *= product / hessian.inverse_form(turned)
        for (moved, turned, product), share in zip(self.memory, reversed(shares), strict=True):
            step += (share - np.vdot(turned, step) / product) * moved
        return step


def _line_search(problem: Problem, point: Point, step: Array, eager: bool) -> Point | None:
    """A lower point along −step. It goes by slopes, which keep their digits when costs do not.

    An exponential tail gives up one unit of score to each Newton step; `eager` doubles through it.
    """
    first = -float(np.vdot(point.gradient, step))
    low, low_slope, best = 0.0, first, None
    high = high_slope = math.inf
    if not first < 0:
        return None
    # No cost is negative, so a step that promises many times the objective is far too long.
    length = min(1.0, 10 * problem.gap_unit(point.objective) / -first)
    for _ in range(40):
        trial = problem.at(point.theta - length * step)
        finite = math.isfinite(trial.objective)
        slope = -float(np.vdot(trial.gradient, step)) if finite else math.inf
        if slope <= 0:
            low, low_slope, best = length, slope, trial
            # Go on while this share of the first slope is left.
            share = 0.9 if high < math.inf or not eager else 0.25 if length == 1 else 0.0
            if length >= 64 or slope >= share * first:
                break
        else:
            if slope < -0.9 * first and trial.objective <= (best or point).objective * (1 + 1e-12):
                return trial
            if low >= 1:
                break
            high, high_slope = length, slope
        if high == math.inf:
            length *= 2
        else:
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return best
