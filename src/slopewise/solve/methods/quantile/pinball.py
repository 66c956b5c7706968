"""Solving a pinball problem exactly on rows in memory: all of them, or a band around the plane."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterator
from typing import NamedTuple, cast

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.data.block import Block
from slopewise.losses import Pinball
from slopewise.solve import tuning
from slopewise.solve.basis import TAME_VIF, Basis
from slopewise.solve.certificate import imbalance
from slopewise.solve.hessian import Hessian
from slopewise.solve.loop import Step
from slopewise.solve.methods.quantile.interior import Subproblem, interior_point
from slopewise.solve.methods.quantile.simplex import best_vertex
from slopewise.solve.problem import Problem

#: The interior point method aims here, so that the answer is a vertex to working precision.
FINE_GAP = 1e-12
#: Its gap is measured on the rows once it claims to be below this.
MEASURED_GAP = 1e-6
#: A pull toward the starting point, too weak to move the optimum, keeps every subproblem bounded.
TETHER = 1e-13


class _Solution(NamedTuple):
    theta: Array
    #: Of the rows that were solved for.
    slopes: Array


def fit_in_memory(problem: Problem, goal: float) -> Array:
    """Of a sample, for a start or a scale. Nothing is claimed of it."""
    (last,) = deque(PinballSolver(problem).on_all(goal), maxlen=1)
    return last.theta


def _row_gaps(loss: Pinball, block: Block, theta: Array, slopes: Array) -> tuple[Array, Array]:
    """The summed loss, and the summed ℓ(s) + ℓ*(u) − u·s for the `slopes` u."""
    scores = block.scores(theta)
    values = loss.value_and_gradient(scores, block.y)[0][0]
    errors = (scores - block.y)[0]
    lower_bounds = slopes * (errors - 0.5 * loss.width / loss.height * slopes)
    return block.total(values), block.total(values - lower_bounds)


class PinballSolver:
    """For a problem whose loss is of the pinball family."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.loss = cast(Pinball, problem.loss)
        self.basis = self._find_basis()
        self._hessian = Hessian(problem, problem.curvature(problem.start), self.basis)
        has_few_parameters = problem.design.width < tuning.SIMPLEX_PARAMETERS
        is_linear_program = not (problem.penalty or self.loss.smooth)
        self.uses_simplex = has_few_parameters and is_linear_program and self.basis.root.size > 0

    def _find_basis(self) -> Basis:
        problem, l1 = self.problem, self.problem.penalty.l1
        if l1 is None:
            return problem.basis
        # The penalty's own rows tell equal columns apart, so none is redundant.
        curvature = problem.typical_curvature
        with_its_rows = problem.penalty.with_ridge((l1 / self.loss.height) ** 2, curvature)
        return Basis(problem.design, curvature, with_its_rows, TAME_VIF)

    def on_all(self, goal: float) -> Iterator[Step]:
        """The last step is measured."""
        problem, root = self.problem, self.basis.root
        block = problem.design.rows.collect()
        start = problem.start
        if problem.penalty.l1 is None:  # start from least squares
            cross = block.rmatvec(block.y - start[0, 0]) / problem.design.weight
            start = start + problem.typical_curvature * (cross @ root) @ root.T
        theta, slopes = yield from self._solve(block, start, np.zeros_like(start), goal)
        summed_loss, row_gaps = _row_gaps(self.loss, block, theta, slopes)
        yield self._measured(theta, summed_loss, row_gaps, block.rmatvec(slopes[None]))

    def on_band(self, start: Array, smoothed: Pinball, band_rows: int) -> Step:
        """Solve with every row outside the band held to the slope that it has under `smoothed`."""
        rows, loss = self.problem.design.rows, self.loss
        middle = (0.5 - loss.q) * smoothed.width
        reach = 1.5 * smoothed.width

        def in_band(block: Block) -> Array:
            scores = block.evaluate(smoothed, start).scores
            return np.flatnonzero(np.abs(scores - block.y - middle) < reach)

        def held_slopes(block: Block) -> Array:
            return block.evaluate(smoothed, start).slope

        count, gradient = rows.reduce(lambda b: (len(in_band(b)), b.rmatvec(held_slopes(b))))
        # Where very many rows tie, some of them are enough, and the others keep their slopes.
        every = max(count // (2 * band_rows), 1)
        band = rows.collect(lambda block: block.take(in_band(block)[::every]))
        first_slopes = held_slopes(band)
        outside_gradient = gradient - band.rmatvec(first_slopes)
        theta, slopes = start, first_slopes[0]
        if len(band):
            theta, slopes = _returned_by(self._solve(band, start, outside_gradient, FINE_GAP))

        # Measure all rows at their held slopes, and then exchange the band's for its new ones.
        summed_loss, row_gaps = rows.reduce(lambda b: _row_gaps(loss, b, theta, held_slopes(b)[0]))
        _, new_band_gaps = _row_gaps(loss, band, theta, slopes)
        _, held_band_gaps = _row_gaps(loss, band, theta, first_slopes[0])
        row_gaps += new_band_gaps - held_band_gaps
        gradient = outside_gradient + band.rmatvec(slopes[None])
        return self._measured(theta, summed_loss, row_gaps, gradient)

    def _solve(
        self, block: Block, start: Array, outside_gradient: Array, goal: float
    ) -> Generator[Step, None, _Solution]:
        """The optimum of the block's rows, beside the summed gradient of all the others."""
        if self.uses_simplex:
            solution = yield from self._by_simplex(block, start, outside_gradient)
            if solution is not None:
                return solution
        return (yield from self._by_interior_point(block, start, outside_gradient, goal))

    def _by_simplex(
        self, block: Block, start: Array, outside_gradient: Array
    ) -> Generator[Step, None, _Solution | None]:
        loss, axes = self.loss, self.basis.root.T
        errors = (block.scores(start) - block.y)[0]
        weights = block.weigh(np.ones(len(block)))
        linear_term = axes @ outside_gradient[0] / loss.height
        vertex = best_vertex(block.matvec(axes), errors, weights, loss.q, linear_term)
        if vertex is None:
            return None
        for moved, summed_loss in vertex.path[:-1]:
            cost = loss.height * summed_loss / self.problem.design.weight
            yield Step(start + moved @ axes, cost, estimate=1.0)
        moved, _ = vertex.path[-1]
        return _Solution(start + moved @ axes, loss.height * vertex.slopes)

    def _subproblem(self, block: Block, start: Array, outside_gradient: Array) -> Subproblem:
        """The problem in sums over the rows, where it has means."""
        penalty, weight, axes = self.problem.penalty, self.problem.design.weight, self.basis.axes
        tether, l1, ridge = TETHER, np.zeros(start.size), None
        if penalty.l1 is not None:
            tether = TETHER * 1e-3  # this basis's matrix is made large by the penalty's rows
            l1 = weight * penalty.l1
        if penalty.ridge is not None:
            ridge = weight * penalty.ridge
        quadratic_term = tether * self.basis.matrix
        axes.add_penalty(quadratic_term, penalty)
        gradient = outside_gradient + weight * penalty.matvec(start)
        linear_term = gradient[0] @ axes.as_parameters()
        return Subproblem(
            block, self.loss, axes, start, linear_term, weight * quadratic_term, l1, ridge
        )

    def _by_interior_point(
        self, block: Block, start: Array, outside_gradient: Array, goal: float
    ) -> Generator[Step, None, _Solution]:
        problem, loss = self.problem, self.loss
        weight = problem.design.weight
        has_all_rows = len(block) == problem.design.count
        best = _Solution(start, np.zeros(len(block)))
        best_gap = math.inf
        # Any slopes go with any point. Under a penalty they may lose their last digits before the
        # point does, so the best so far are tried again.
        earlier_slopes: list[Array] = []
        subproblem = self._subproblem(block, start, outside_gradient)
        for theta, slopes, summed_gap in interior_point(subproblem):
            cost = problem.null[0]
            if has_all_rows:
                cost = block.evaluate(loss, theta).cost.item() / weight
            unit = problem.gap_unit(cost + problem.penalty.value(theta).item())
            claimed_gap = summed_gap / weight / unit
            yield Step(theta, cost, estimate=claimed_gap)
            if claimed_gap > max(goal, MEASURED_GAP) and not earlier_slopes:
                if best_gap == math.inf:
                    best = _Solution(theta, slopes)
                continue

            for trial_slopes in [slopes, *earlier_slopes]:
                _, row_gaps = _row_gaps(loss, block, theta, trial_slopes)
                gradient = outside_gradient + block.rmatvec(trial_slopes[None])
                gap = self._excess(theta, row_gaps, gradient) / unit
                if gap < best_gap:
                    best, best_gap = _Solution(theta, trial_slopes), gap
            if problem.penalty:
                earlier_slopes = [best.slopes]
            # Once the claim is far below the goal, rounding is what keeps the measured gap above
            # it. That is accepted soon if the gap is small, and otherwise only at the very end.
            if best_gap < 1e-9:
                hopeless_below = goal / 10
            else:
                hopeless_below = goal / 1e13
            if best_gap <= goal or claimed_gap <= hopeless_below:
                break
        return best

    def _excess(self, theta: Array, row_gaps: Array, gradient: Array) -> float:
        """The certificate's bound, from the rows' summed gaps and their slopes' summed gradient."""
        weight = self.problem.design.weight
        balance = gradient / weight + self.problem.penalty.matvec(theta)
        no_step = np.zeros_like(theta)
        return float(row_gaps / weight) + imbalance(self._hessian, theta, no_step, balance)

    def _measured(self, theta: Array, summed_loss: Array, row_gaps: Array, gradient: Array) -> Step:
        problem, design = self.problem, self.problem.design
        cost = float(summed_loss / design.weight)
        objective = cost + problem.penalty.value(theta).item()
        excess = min(self._excess(theta, row_gaps, gradient), objective)
        # Storing theta moves the scores by this much anyway.
        rounding = 4 * EPSILON * float(np.abs(theta[0]) @ np.sqrt(design.gram.diagonal()))
        gap = max(excess - self.loss.height * rounding, 0.0) / problem.gap_unit(objective)
        hessian = None
        if not problem.penalty:
            hessian = self._hessian
        return Step(theta, cost, estimate=gap, gap=gap, hessian=hessian)


def _returned_by(steps: Generator[Step, None, _Solution]) -> _Solution:
    """Run through the steps, and keep only what comes after them."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
