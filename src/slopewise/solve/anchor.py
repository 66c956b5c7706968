"""A Hessian taken earlier, or on a sample, and what it still proves at a later point.

Its step d says how the rows' slopes could change so that they balance: each by its curvature back
then, times x·d. Balanced slopes are a point of the dual problem, so the cost of those changes under
today's curvature bounds the gap. It takes one pass, where a new Hessian may take hundreds.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.curvature import Factored, curvatures
from slopewise.solve.problem import Problem

#: What rounding may hide in a gradient, as a share of its typical term, with room to spare.
GRADIENT_ROUNDING = 1e-14


class Anchor(NamedTuple):
    #: The problem whose rows the Hessian sums over, which may be a sample.
    problem: Problem
    #: Where it was taken. None stands for the Gram matrix, with one curvature for all rows.
    theta: Array | None
    hessian: Factored
    #: The weight of all the rows over that of these. The others may have no curvature at all.
    thinning: float = 1.0

    @classmethod
    def of_gram(cls, problem: Problem) -> Anchor:
        return cls(problem, None, Factored(problem.basis.root))

    def moved_to(self, theta: Array) -> Anchor:
        hessian = Factored.at(self.problem, theta, self.hessian.rough)
        return self._replace(theta=theta, hessian=hessian)

    def bound(self, theta: Array, gradient: Array) -> tuple[float, float]:
        """The most that the optimum can gain on `theta`, and the largest move of a score that this
        assumes. The bound holds, and the optimum is finite, if that is within the loss's stride."""
        problem, then, step = self.problem, self.theta, self.hessian.solve(gradient)
        gain = 0.5 * float(np.vdot(gradient, step))
        if self.hessian.flat or not math.isfinite(gain):
            return math.inf, math.inf
        whole = then is not None and self.thinning == 1
        if whole and is_short(problem, np.concatenate([theta - then, step])):
            return 2 * gain, 0.0  # within a stride, no row's curvature halves
        surplus, move = self._surplus(theta, step)
        # Curvature that has grown would lower the bound, but by a difference that may be rounding.
        gain += 0.5 * max(surplus, 0.0)
        return (self.thinning * gain, move) if math.isfinite(surplus) else (math.inf, math.inf)

    def _surplus(self, theta: Array, step: Array) -> tuple[float, float]:
        """What the step's changes of slope cost at `theta` beyond their cost at the anchor, and the
        largest move of a score that they stand for."""
        problem, then = self.problem, self.theta
        loss, now = problem.loss, curvatures(problem, theta)
        level = problem.basis.curvature if then is None else 0.0
        rounding = GRADIENT_ROUNDING * problem.design.count * problem.typical_curvature

        def on_block(block: Block) -> tuple[Array, list[Array]]:
            change, current = block.scores(step), now(block) + 1e-300
            earlier: Any = level
            if then is None:
                push = level * change
            else:
                scores = block.scores(then)
                earlier = loss.curvature(
                    scores, block.y, loss.value_and_gradient(scores, block.y)[1]
                )
                push = loss.hessian_product(earlier, change)
            # A row that has run so far that its slope is lost in the sum may be running still.
            move = (np.abs(push) + rounding * (earlier > 2 * current)) / current
            return block.total(push * (push / current - change)), [move.max()] if len(block) else []

        surplus, moves = problem.design.rows.reduce(on_block)
        return float(surplus.sum() / problem.design.weight), float(max(moves))


def is_short(problem: Problem, step: Array, exempt: Array | None = None) -> bool:
    """Whether a Newton step moves every score so little that the quadratic model holds.

    A small decrement alone proves nothing: it is also small on the way to infinity, and while one
    far-off row lends all the curvature. A short Newton step does prove a finite optimum.
    Rows with a score under the parameters `exempt` may move as they like.
    """
    stride = problem.loss.stride

    def too_far(block: Block) -> Array:
        far = np.abs(block.scores(step)) > stride
        return (far if exempt is None or not far.any() else far & (block.scores(exempt) == 0)).sum()

    return stride == math.inf or not problem.design.rows.reduce(too_far)
