"""What the curvature says about a descent: which rates are safe, and why it fell short."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.errors import option
from slopewise.losses import Poisson
from slopewise.solve.problem import Problem

POWER_STEPS = 30


def steepest(problem: Problem) -> float:
    """A bound on the loss's second derivative, or for a loss with a corner its typical size."""
    if isinstance(problem.loss, Poisson):  # it is the fitted mean, which stays near the counts
        tops = problem.design.rows.reduce_targets(lambda b: [b.y.max()] if len(b) else [])
        return max(1.0, *map(float, tops))
    return problem.loss.steepest or problem.typical_curvature


def sharpness(problem: Problem, batch: int | None, centre: Array, scale: Array) -> float:
    """The largest curvature that a step meets on the columns (x − centre) / scale.

    Plain descent on the squared loss is stable exactly when its rate is below 2 over this.
    """
    design = problem.design
    lean, stretch = np.append(0.0, centre), np.append(design.intercept, 1 / scale)

    def times(vectors: Array) -> Array:
        theta = vectors * stretch
        theta[:, 0] -= theta @ lean
        if problem.wide:
            pulled = design.rows.reduce(lambda b: b.rmatvec(b.scores(theta))) / design.weight
        else:
            pulled = theta @ design.gram
        return (pulled - pulled[:, :1] * lean) * stretch

    if problem.wide:
        vector = np.random.default_rng(0).normal(size=(1, len(lean)))
        for _ in range(POWER_STEPS):
            vector = times(vector / np.linalg.norm(vector))
        top = 1.1 * float(np.linalg.norm(vector))  # the power method comes from below
    else:
        top = float(np.linalg.eigvalsh(times(np.eye(len(lean))))[-1])
    if batch:
        top += _longest_row(problem, centre, scale) / batch
    ridge = 0.0 if problem.ridge is None else float((problem.ridge * stretch**2).max())
    return (steepest(problem) * top + ridge) / (1 if design.classes else problem.outputs)


def safe_rate(
    problem: Problem, batch: int | None, adam: bool, centre: Array, scale: Array
) -> float:
    if not adam:
        return 1 / (sharpness(problem, batch, centre, scale) or 1.0)
    # Adam's steps have the length of its rate, so the rate takes the target's unit.
    unit = np.sqrt(problem.null.max() / problem.typical_curvature) if problem.loss.residual else 1.0
    return float(0.1 * unit / np.sqrt(len(scale) + 1))


def _longest_row(problem: Problem, centre: Array, scale: Array) -> float:
    """The largest squared length of a row, times its weight relative to the mean one."""
    design = problem.design
    theta = np.append(1 + ((centre / scale) ** 2).sum(), -2 * centre / scale**2)[None]

    def longest(block: Block) -> list[Array]:
        lengths = block.scores(theta) + block.X.squared().times(scale[None] ** -2.0)
        return [block.weigh(lengths).max()] if len(block) else []

    return float(max(design.rows.reduce(longest))) * design.count / design.weight


def explain(problem: Problem, costs: Array, excess: float, noisy: bool, raw: bool) -> str:
    """Why a descent ended `excess` above the optimum. `raw`: it took the columns as given."""
    design = problem.design
    late = costs[len(costs) // 2 :]
    halves = np.array_split(late, 2)
    level = len(late) > 3 and halves[0].mean() - halves[1].mean() < 0.01 * excess
    bouncing = (np.diff(late) > 1e-12 * late[1:]).any()
    if level and noisy and raw and (bouncing or np.ptp(late) < 1e-4 * excess):
        return (
            "The cost has levelled off above the optimum: the step is too large for the noise of "
            "row-by-row or small-batch updates. Use a smaller lr or a larger batch."
        )
    if level and bouncing and raw:
        return "The step is too large to settle, so the cost bounces. Use a smaller lr."
    sizes = np.sqrt(design.moments[1])
    varied = design.spread > 0
    extremes = np.concatenate([sizes[varied], design.spread[varied], [1.0] * design.intercept])
    if raw and extremes.max() > 30 * extremes.min():
        return (
            "The columns are of very different scale, or far from zero: a step that is safe for "
            "the largest hardly moves the others. Standardise them, or leave out lr."
        )
    more = option("epochs", 10 * max(len(costs) - 1, 1))
    return f"It ran too few epochs: the cost was still falling. Try {more}."
