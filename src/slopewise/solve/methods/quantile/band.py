"""Exact quantile fits on any number of rows (after Portnoy and Koenker, 1997).

Only the rows near the fitted plane decide where it lies. A sample and a smoothed loss find it
roughly; the rows clearly above or below it are folded into one sum; the simplex or interior point
method solves for the rest. A last pass measures the gap on all rows; the band widens if it must.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any, cast

import numpy as np

from slopewise.arrays import EPSILON, Array, quantile
from slopewise.data.block import Block
from slopewise.losses import Pinball
from slopewise.solve import tuning
from slopewise.solve.basis import TAME_VIF, Basis
from slopewise.solve.certificate import imbalance
from slopewise.solve.design import Design
from slopewise.solve.hessian import Hessian
from slopewise.solve.loop import Step, approach
from slopewise.solve.methods.l1.proximal import proximal_newton
from slopewise.solve.methods.newton import Aim, newton
from slopewise.solve.methods.quantile.interior import interior_point
from slopewise.solve.methods.quantile.simplex import best_vertex
from slopewise.solve.problem import Problem

#: The interior point method aims here, so that the answer is a vertex to working precision.
FINE = 1e-12
#: A pull toward the starting point, too weak to move the optimum, keeps every subproblem bounded.
TETHER = 1e-13
#: The share of the rows over which the corner is first smoothed.
FIRST_BAND = 0.1


def quantile_steps(problem: Problem, tol: float) -> Iterator[Step]:
    design, whole = problem.design, _Pinball(problem)
    loss, parameters = whole.loss, design.width + 1
    rarity = 0.5 / min(loss.q, 1 - loss.q)
    band = int(max(tuning.MIN_BAND, 30 * parameters, np.sqrt(design.count * parameters)))
    few_cells = design.count * parameters <= tuning.SIMPLEX_CELLS
    if design.count > 4 * band and not (few_cells and whole.pivots):
        yield Step(problem.start, float(problem.null[0]), 1.0)
        sample = design.sample(int(min(band * np.sqrt(rarity), design.count / 2)))
        theta = fit_in_memory(Problem(sample, loss, problem.penalty), 1e-3)
        theta = whole.smoothed_fit(theta, _width(sample, theta, loss, FIRST_BAND / rarity))
        wanted = min(tol, 100 * FINE)
        while design.count > 2 * band:
            share = band / 3 / design.count
            width = _width(design.sample(min(5000 + int(7 / share), 100_000)), theta, loss, share)
            theta = whole.smoothed_fit(theta, width)
            step = whole.on_band(theta, loss.smoothed(width), band)
            yield step if step.gap <= wanted else step._replace(gap=math.inf)
            band, wanted = 3 * band, min(tol, 10 * wanted)  # it may be rounding that is in the way
    yield from whole.on_all(FINE)


def fit_in_memory(problem: Problem, goal: float) -> Array:
    """Of a sample, for a start or a scale. Nothing is claimed of it."""
    return deque(_Pinball(problem).on_all(goal), 1)[0].theta


def _width(sample: Design, theta: Array, loss: Pinball, share: float) -> float:
    """The width of the band around the plane that holds `share` of the rows."""
    errors = np.concatenate(sample.rows.reduce(lambda b: [(b.scores(theta) - b.y)[0]]))
    distance = np.abs(errors)
    skipped = (sample.width + 1) / len(errors)  # a sample's own fit passes through this many
    width = 2 * quantile(distance, None, min(share + skipped * (share > 0.02), 1.0))
    floor = 1e-7 * float(distance.mean()) + 1e3 * EPSILON * float(np.abs(sample.mean[0]))
    return max(width, floor, loss.width) or 1.0


def _row_gaps(loss: Pinball, block: Block, theta: Array, slopes: Array) -> tuple[Array, Array]:
    """The summed loss, and the summed ℓ(s) + ℓ*(u) − u·s for the `slopes` u."""
    scores = block.scores(theta)
    value = loss.value_and_gradient(scores, block.y)[0][0]
    bound = slopes * ((scores - block.y)[0] - 0.5 * loss.width / loss.height * slopes)
    return block.total(value), block.total(value - bound)


class _Pinball:
    """A problem whose loss is of the pinball family."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.loss = problem, cast(Pinball, problem.loss)
        penalty, design = problem.penalty, problem.design
        if penalty.l1 is None:
            self.basis = problem.basis
        else:  # the penalty's own rows tell equal columns apart, so none is redundant
            curvature = problem.typical_curvature
            rows = penalty.with_ridge((penalty.l1 / self.loss.height) ** 2, curvature)
            self.basis = Basis(design, curvature, rows, TAME_VIF)
        self.hessian = Hessian(problem, problem.curvature(problem.start), self.basis)
        few = design.width < tuning.SIMPLEX_PARAMETERS
        self.pivots = few and not (penalty or self.loss.smooth) and bool(self.basis.root.size)

    def smoothed_fit(self, theta: Array, width: float) -> Array:
        """Move toward the optimum of the smoothed loss, until well within the width."""
        smoothed = self.problem.changed(loss=self.loss.smoothed(width), given_basis=self.basis)
        close = 0.003 * (width * smoothed.typical_curvature / self.loss.height) ** 2
        method: Any = newton if smoothed.penalty.l1 is None else proximal_newton
        return approach(method(smoothed, Aim(close, close), theta), close)

    def on_all(self, goal: float) -> Iterator[Step]:
        problem, root = self.problem, self.basis.root
        block = problem.design.rows.collect()
        start = problem.start
        if problem.penalty.l1 is None:  # least squares
            product = block.rmatvec(block.y - start[0, 0]) / problem.design.weight
            start = start + problem.typical_curvature * (product @ root) @ root.T
        theta, slopes = yield from self._solve(block, start, np.zeros_like(start), goal)
        sums = _row_gaps(self.loss, block, theta, slopes)
        yield self._measured(theta, *sums, block.rmatvec(slopes[None]))

    def on_band(self, start: Array, smoothed: Pinball, band: int) -> Step:
        """Solve with every row outside the band held to the slope that it has under `smoothed`."""
        rows, loss = self.problem.design.rows, self.loss
        middle, reach = (0.5 - loss.q) * smoothed.width, 1.5 * smoothed.width

        def near(block: Block) -> Array:
            scores = block.evaluate(smoothed, start).scores
            return np.flatnonzero(np.abs(scores - block.y - middle) < reach)

        crowd, gradient = rows.reduce(
            lambda block: (len(near(block)), block.rmatvec(block.evaluate(smoothed, start).slope))
        )
        # Where very many rows tie, some of them are enough, and the others keep their slopes.
        every = max(crowd // (2 * band), 1)
        block = rows.collect(lambda block: block.take(near(block)[::every]))
        held = block.evaluate(smoothed, start).slope
        folded, theta, slopes = gradient - block.rmatvec(held), start, held[0]
        if len(block):
            theta, slopes = _end_of(self._solve(block, start, folded, FINE))
        value, gaps = rows.reduce(
            lambda block: _row_gaps(loss, block, theta, block.evaluate(smoothed, start).slope[0])
        )
        gaps += _row_gaps(loss, block, theta, slopes)[1] - _row_gaps(loss, block, theta, held[0])[1]
        return self._measured(theta, value, gaps, folded + block.rmatvec(slopes[None]))

    def _solve(
        self, block: Block, start: Array, folded: Array, goal: float
    ) -> Generator[Step, None, tuple[Array, Array]]:
        """Returns the best parameters for the block and the `folded` gradient, and its slopes."""
        problem, loss, basis, axes = self.problem, self.loss, self.basis, self.basis.root.T
        weight, penalty = problem.design.weight, problem.penalty
        if self.pivots:
            error, weights = (block.scores(start) - block.y)[0], block.weigh(np.ones(len(block)))
            linear_term = axes @ folded[0] / loss.height
            if vertex := best_vertex(block.matvec(axes), error, weights, loss.q, linear_term):
                for moved, total in vertex.path[:-1]:
                    yield Step(start + moved @ axes, loss.height * total / weight, 1.0)
                return start + vertex.path[-1][0] @ axes, loss.height * vertex.slopes

        quadratic_term = TETHER * (1 if penalty.l1 is None else 1e-3) * basis.matrix
        basis.axes.add_penalty(quadratic_term, penalty)
        linear_term = (folded + weight * penalty.matvec(start))[0] @ basis.axes.lift(
            np.eye(len(axes))
        )
        l1 = np.zeros(start.size) if penalty.l1 is None else weight * penalty.l1
        best, whole = (math.inf, start, np.zeros(len(block))), len(block) == problem.design.count
        balanced: list[Array] = []
        for theta, slopes, slack in interior_point(
            block, loss, basis.axes, start, linear_term, weight * quadratic_term, l1,
            None if penalty.ridge is None else weight * penalty.ridge,
        ):  # fmt: skip
            cost = block.evaluate(loss, theta).cost.item() / weight if whole else problem.null[0]
            unit = problem.gap_unit(cost + penalty.value(theta).item())
            gap = promised = slack / weight / unit
            yield Step(theta, cost, gap)
            if promised > max(goal, 1e-6) and not balanced:
                best = best if best[0] < math.inf else (math.inf, theta, slopes)
                continue
            # Any slopes go with any point, and they may lose their last digits before it does.
            for duals in [slopes, *balanced]:
                excess = float(_row_gaps(loss, block, theta, duals)[1]) / weight
                gap = (excess + self._imbalance(theta, folded + block.rmatvec(duals[None]))) / unit
                best = min(best, (gap, theta, duals), key=lambda found: found[0])
            gap, balanced = best[0], [best[2]] * bool(penalty)
            if gap <= goal or promised <= goal / (10 if best[0] < 1e-9 else 1e13):
                break
        return best[1:]

    def _imbalance(self, theta: Array, sums: Array) -> float:
        balance = sums / self.problem.design.weight + self.problem.penalty.matvec(theta)
        return imbalance(self.hessian, theta, np.zeros_like(theta), balance)

    def _measured(self, theta: Array, value: Array, gaps: Array, sums: Array) -> Step:
        """From the rows' summed loss, their own gaps, and the product of their slopes with X."""
        problem, design = self.problem, self.problem.design
        cost = float(value / design.weight)
        objective = cost + problem.penalty.value(theta).item()
        excess = min(float(gaps / design.weight) + self._imbalance(theta, sums), objective)
        # Storing theta moves the scores by this much anyway.
        rounding = 4 * EPSILON * float(np.abs(theta[0]) @ np.sqrt(design.gram.diagonal()))
        gap = max(excess - self.loss.height * rounding, 0.0) / problem.gap_unit(objective)
        return Step(theta, cost, gap, gap, hessian=None if problem.penalty else self.hessian)


def _end_of(steps: Generator[Step, None, Any]) -> Any:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
