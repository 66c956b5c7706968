"""Exact quantile fits on any number of rows (after Portnoy and Koenker, 1997).

Only the rows near the fitted plane decide where it lies. A sample and a rounded loss find the plane
roughly; the rows clearly above or below it are folded into one sum; the interior point method
solves for the rest. A last pass measures the duality gap on all rows; the band widens if it must.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.arrays import EPSILON, Array, quantile
from slopewise.data.block import Block
from slopewise.losses import Quantile, SmoothedPinball
from slopewise.solve.design import Design
from slopewise.solve.newton import approach
from slopewise.solve.problem import Problem, Solution, Trace
from slopewise.solve.quantile.interior import interior_point
from slopewise.solve.quantile.simplex import best_vertex

#: The interior point method aims here, so that the answer is a vertex to working precision.
FINE = 1e-12
#: A pull toward the starting point, too weak to move the optimum, keeps every subproblem bounded.
TETHER = 1e-13
#: The share of the rows over which the corner is first rounded.
FIRST_BAND = 0.1
#: The simplex method beats the interior point method up to about this many parameters, and beats
#: taking a sample first up to about this many cells.
MAX_PIVOTED = 12
MAX_PIVOTED_CELLS = 100_000


def solve_quantile(problem: Problem, tol: float) -> Solution:
    design, trace = problem.design, Trace()
    loss, parameters = SmoothedPinball.of(problem.loss), design.width + 1
    rarity = 0.5 / min(loss.q, 1 - loss.q)
    band = int(max(1500, 30 * parameters, np.sqrt(design.count * parameters)))
    few_cells = design.count * parameters <= MAX_PIVOTED_CELLS
    if design.count <= 4 * band or (few_cells and _pivots_are_quicker(problem)):
        return _on_all(problem, trace, FINE)

    sample = design.sample(int(min(band * np.sqrt(rarity), design.count / 2)))
    guide = _on_all(replace(problem, design=sample), Trace(), 1e-3)
    theta = _round_off(problem, guide.theta, _width(sample, guide.theta, loss, FIRST_BAND / rarity))
    trace.add(problem.start, float(problem.null[0]), 1.0)
    wanted = min(tol, 100 * FINE)
    while design.count > 2 * band:
        share = band / 3 / design.count
        sample = design.sample(min(5000 + int(7 / share), 100_000))
        width = _width(sample, theta, loss, share)
        theta = _round_off(problem, theta, width)
        solution = _on_band(problem, theta, replace(loss, width=width), band, trace)
        if solution.gap <= wanted:
            return solution
        band, wanted = 3 * band, min(tol, 10 * wanted)  # it may be rounding that stands in the way
    return _on_all(problem, trace, FINE)


def _width(sample: Design, theta: Array, loss: SmoothedPinball, share: float) -> float:
    """The width of the band around the plane that holds `share` of the rows."""
    errors = np.concatenate(sample.rows.reduce(lambda b: [(b.scores(theta) - b.y)[0]]))
    distance = np.abs(errors)
    skipped = (sample.width + 1) / len(errors)  # a sample's own fit passes through this many
    width = 2 * quantile(distance, None, min(share + skipped * (share > 0.02), 1.0))
    floor = 1e-7 * float(distance.mean()) + 1e3 * EPSILON * float(np.abs(sample.mean[0]))
    return max(width, floor, loss.width) or 1.0


def _round_off(problem: Problem, theta: Array, width: float) -> Array:
    """Move toward the optimum of the loss with its corner rounded, until well within the width."""
    rounded = problem.changed(loss=replace(SmoothedPinball.of(problem.loss), width=width))
    rounded.known_basis = problem.basis
    close = (
        0.003 * (width * rounded.typical_curvature / SmoothedPinball.of(problem.loss).height) ** 2
    )
    return approach(rounded, theta, close)


def _on_all(problem: Problem, trace: Trace, goal: float) -> Solution:
    block, basis = problem.design.rows.collect(), problem.basis
    residual = block.y - problem.start[0, 0]
    pulled = block.rmatvec(residual) * (problem.typical_curvature / problem.design.weight)
    start = problem.start + (pulled @ basis.root) @ basis.root.T  # least squares
    theta, slopes = _minimise(problem, block, start, np.zeros_like(start), goal, trace)
    value, unexplained = _duality(SmoothedPinball.of(problem.loss), block, theta, slopes)
    return _judged(problem, theta, value, unexplained, block.rmatvec(slopes[None]), trace)


def _on_band(
    problem: Problem, start: Array, rounded: SmoothedPinball, band: int, trace: Trace
) -> Solution:
    """Solve with every row outside the band held to the slope that it has under `rounded`."""
    design, loss = problem.design, SmoothedPinball.of(problem.loss)
    middle, reach = (0.5 - loss.q) * rounded.width, 1.5 * rounded.width

    def near(block: Block) -> Array:
        return np.flatnonzero(np.abs(block.fitted(rounded, start)[0] - block.y - middle) < reach)

    def survey(block: Block) -> tuple[int, Array]:
        return len(near(block)), block.rmatvec(block.fitted(rounded, start)[2])

    crowd, pulled = design.rows.reduce(survey)
    # Where very many rows tie, some of them are enough, and the others keep their rounded slopes.
    every = max(crowd // (2 * band), 1)
    block = design.rows.collect(lambda block: block.take(near(block)[::every]))
    held = rounded.value_and_gradient(block.scores(start), block.y)[1]
    folded = pulled - block.rmatvec(held)
    theta, slopes = (
        _minimise(problem, block, start, folded, FINE, None) if len(block) else (start, held[0])
    )

    def check(block: Block) -> tuple[Array, Array]:
        return _duality(loss, block, theta, block.fitted(rounded, start)[2][0])

    value, unexplained = design.rows.reduce(check)
    unexplained += (
        _duality(loss, block, theta, slopes)[1] - _duality(loss, block, theta, held[0])[1]
    )
    return _judged(problem, theta, value, unexplained, folded + block.rmatvec(slopes[None]), trace)


def _pivots_are_quicker(problem: Problem) -> bool:
    cornered = isinstance(problem.loss, Quantile) and problem.ridge is None
    return cornered and problem.design.width < MAX_PIVOTED


def _minimise(
    problem: Problem, block: Block, start: Array, folded: Array, goal: float, trace: Trace | None
) -> tuple[Array, Array]:
    """The best parameters for the block's rows and the `folded` gradient, and the rows' slopes."""
    axes, loss = problem.basis.root.T, SmoothedPinball.of(problem.loss)
    vertex = None
    if len(axes) and _pivots_are_quicker(problem):
        error, weights = (block.scores(start) - block.y)[0], block.weigh(np.ones(len(block)))
        tilt = axes @ folded[0] / loss.height
        vertex = best_vertex(block.scores(axes), error, weights, loss.q, tilt)
    if vertex is None:
        return _interior(problem, block, start, folded, goal, trace)
    *before, (moved, _) = vertex.path
    if trace is not None:
        for earlier, total in before:
            trace.add(start + earlier @ axes, loss.height * total / problem.design.weight, 1.0)
    return start + moved @ axes, loss.height * vertex.slopes


def _interior(
    problem: Problem, block: Block, start: Array, folded: Array, goal: float, trace: Trace | None
) -> tuple[Array, Array]:
    """The best parameters and slopes that the interior point method reaches."""
    basis, weight, loss = problem.basis, problem.design.weight, SmoothedPinball.of(problem.loss)
    bowl, tilt = TETHER * weight * basis.matrix, folded[0]
    if problem.ridge is not None:
        basis.axes.add_diagonal(bowl, weight * problem.ridge)
        tilt = tilt + weight * problem.ridge * start[0]
    tilt = tilt @ basis.axes.lift(np.eye(len(bowl)))
    best, cost = (np.inf, start, np.zeros(len(block))), float(problem.null[0])
    steps = interior_point(block, loss, basis.axes, start, tilt, bowl, problem.ridge is not None)
    for theta, slopes, slack in steps:
        if trace is not None:
            cost = float(block.fitted(loss, theta)[1][0] / weight)
        gap = slack / weight / problem.gap_unit(cost)
        if trace is not None:
            trace.add(theta, cost, gap)
        ended = gap <= goal / 10
        if gap <= max(goal, 1e-6):  # by now the slopes should balance too
            gap += _imbalance(problem, theta, folded + block.rmatvec(slopes[None]))
        if gap < best[0]:
            best = gap, theta, slopes
        if ended or gap <= goal:
            break
    return best[1:]


def _duality(
    loss: SmoothedPinball, block: Block, theta: Array, slopes: Array
) -> tuple[Array, Array]:
    """The summed loss, and by how much it exceeds the lower bound that `slopes` give."""
    scores = block.scores(theta)
    value = loss.value_and_gradient(scores, block.y)[0][0]
    bound = slopes * ((scores - block.y)[0] - 0.5 * loss.width / loss.height * slopes)
    return block.total(value), block.total(value - bound)


def _imbalance(problem: Problem, theta: Array, pulled: Array) -> float:
    """The relative gap that slopes which do not quite balance may hide."""
    design, ridge = problem.design, problem.ridge
    gradient = pulled[0] / design.weight + (0.0 if ridge is None else ridge * theta[0])
    root, sizes = problem.basis.root, np.sqrt(design.gram.diagonal())
    beyond_rounding = np.maximum(np.abs(gradient @ root) - 4 * EPSILON * sizes @ np.abs(root), 0)
    shares = beyond_rounding / np.sqrt(max(float(problem.null[0]), 1e-300))
    if ridge is None:
        return float(np.linalg.norm(shares))
    # A ridge takes up any imbalance but the intercept's, at a price of the second order.
    centred, held = gradient - design.intercept * gradient[0] * design.gram[0], ridge > 0
    price = 0.5 * (centred[held] ** 2 / ridge[held]).sum()
    taken_up = price / problem.gap_unit(problem.penalty(theta)[0]) + design.intercept * shares[0]
    return float(min(np.linalg.norm(shares), taken_up))


def _judged(
    problem: Problem, theta: Array, value: Array, unexplained: Array, pulled: Array, trace: Trace
) -> Solution:
    design = problem.design
    cost = float(value / design.weight)
    objective = cost + float(problem.penalty(theta)[0])
    sizes = np.sqrt(design.gram.diagonal())
    rounding = (
        SmoothedPinball.of(problem.loss).height * 4 * EPSILON * float(np.abs(theta[0]) @ sizes)
    )
    excess = float(unexplained / design.weight)
    excess += _imbalance(problem, theta, pulled) * problem.gap_unit(objective)
    gap = max(min(excess, objective) - rounding, 0.0) / problem.gap_unit(objective)
    trace.add(theta, cost, gap)
    return Solution(problem, theta, cost, gap, trace)


def robust_scale(problem: Problem) -> float:
    """The standard deviation of the errors, from the residuals of a median fit. Never zero."""
    design = problem.design
    sample = replace(problem, design=design.sample(max(5000, 10 * design.width)))
    # With few rows for each column, a median fit leaves no residuals to measure.
    fits = design.width < min(design.count / 2, 500)
    theta = _on_all(sample, Trace(), 1e-12).theta if fits else sample.start
    block = sample.design.rows.collect()
    distance = np.abs(block.scores(theta) - block.y)[0]
    size = float(sample.null[0])
    usual = quantile(np.abs(block.y[0] - sample.start[0, 0]), None, 0.9) or size
    off = distance > 1e-7 * min(size, usual)  # the fit passes through some rows, which say nothing
    if not off.any():
        return size or 1.0
    weights = None if block.weights is None else block.weights[off]
    return quantile(distance[off], weights, 0.5) / 0.6745
