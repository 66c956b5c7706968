"""What the curvature says about a descent: which rates are safe, and why it fell short."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.block import Block
from slopewise.descent.settings import Descent
from slopewise.errors import option
from slopewise.solve.problem import Problem

POWER_STEPS = 30
FAR_TOO_SMALL = 50
#: An excess within this many times what the batches' noise explains is put down to that.
NOISE_MARGIN = 3
NOISY = (
    "The cost has levelled off above the optimum: the step is too large for the noise of "
    "row-by-row or small-batch updates. Use a smaller lr or a larger batch."
)


def curvature_bound(problem: Problem) -> float:
    """On the loss's second derivative, or for a loss with a corner its typical size."""
    loss, start = problem.loss, problem.start[:, :1]
    if loss.curvature_bound or not loss.smooth:
        return loss.curvature_bound or problem.typical_curvature

    def largest(block: Block) -> list[Array]:
        """It has no bound, but a descent stays between its start and a perfect fit."""
        ends = [0 * block.y, to_device_of(start, block.y) + 0 * block.y]
        ends = [*(end + block.offset for end in ends), loss.link(block.y + 1e-300)]
        slopes = (loss.value_and_gradient(end, block.y)[1] for end in ends)
        pairs = zip(ends, slopes, strict=True)
        return [loss.curvature(end, block.y, slope).max() for end, slope in pairs if len(block)]

    return float(max(problem.design.rows.reduce_targets(largest)))


def sharpness(problem: Problem, batch: int | None, centre: Array, scale: Array) -> float:
    """The largest curvature that a step meets on the columns (x − centre) / scale.

    Plain descent on the squared loss is stable exactly when its rate is below 2 over this.
    """
    design = problem.design
    lean, stretch = np.append(0.0, centre), np.append(design.intercept, 1 / scale)

    def product(vectors: Array) -> Array:
        theta = vectors * stretch
        theta[:, 0] -= theta @ lean
        if problem.wide:
            sums = design.rows.reduce(lambda b: b.rmatvec(b.matvec(theta))) / design.weight
        else:
            sums = theta @ design.gram
        return (sums - sums[:, :1] * lean) * stretch

    if problem.wide:
        vector = np.random.default_rng(0).normal(size=(1, len(lean)))
        for _ in range(POWER_STEPS):
            vector = product(vector / np.linalg.norm(vector))
        top = 1.1 * float(np.linalg.norm(vector))  # the power method comes from below
    else:
        top = float(np.linalg.eigvalsh(product(np.eye(len(lean))))[-1])
    if batch:
        top += _longest_row(problem, centre, scale) / batch
    ridge = float((problem.penalty.diagonal() * stretch**2).max())
    return (curvature_bound(problem) * top + ridge) / (1 if design.classes else problem.outputs)


def safe_rate(
    problem: Problem, batch: int | None, adam: bool, centre: Array, scale: Array
) -> float:
    if not adam:
        return 1 / (sharpness(problem, batch, centre, scale) or 1.0)
    # Adam's steps have the length of its rate, so the rate takes the target's unit.
    scaled = problem.loss.shift_invariant
    unit = np.sqrt(problem.null.max() / problem.typical_curvature) if scaled else 1.0
    return float(0.1 * unit / np.sqrt(len(scale) + 1))


def _longest_row(problem: Problem, centre: Array, scale: Array) -> float:
    """The largest squared length of a row, times its weight relative to the mean one."""
    design = problem.design
    theta = np.append(1 + ((centre / scale) ** 2).sum(), -2 * centre / scale**2)[None]

    def longest(block: Block) -> list[Array]:
        lengths = block.matvec(theta) + block.X.squared().matvec(scale[None] ** -2.0)
        return [block.weigh(lengths).max()] if len(block) else []

    return float(max(design.rows.reduce(longest))) * design.count / design.weight


def explain(
    problem: Problem, settings: Descent, costs: Array, excess: float, batch: int | None
) -> str:
    """Why a descent ended `excess` above the optimum."""
    design, noisy, raw = problem.design, bool(batch), settings.lr
    late = costs[len(costs) // 2 :]
    if raw and settings.optimizer == "sgd" and design.gram_is_cheap and design.width <= 100:
        if batch and (np.ptp(late) < excess if len(late) > 1 else 100 * excess < np.ptp(costs)):
            # Noise holds the cost about lr·tr(H)·cost / (2·batch) above the optimum.
            trace = problem.typical_curvature * np.trace(design.gram) / (1 - settings.momentum)
            if excess < NOISE_MARGIN * raw * trace * costs[-1] / (2 * batch):
                return NOISY
        safe = safe_rate(problem, batch, False, np.zeros(design.width), np.ones(design.width))
        if raw < (safe := safe * (1 - settings.momentum)) / FAR_TOO_SMALL:
            return f"lr {raw:g} is far too small: {safe:.2g} is still safe."
    halves = np.array_split(late, 2)
    level = len(late) > 3 and halves[0].mean() - halves[1].mean() < 0.01 * excess
    bouncing = (np.diff(late) > 1e-12 * late[1:]).any()
    if level and noisy and raw and (bouncing or np.ptp(late) < 1e-4 * excess):
        return NOISY
    if level and bouncing and raw:
        return "The step is too large to settle, so the cost bounces. Use a smaller lr."
    sizes = np.sqrt(design.moments[1])
    varied = design.spread > 0
    extremes = np.concatenate([sizes[varied], design.spread[varied], [1.0] * design.intercept])
    if raw and len(costs) > 20 and extremes.max() > 30 * extremes.min():
        return (
            "The columns are of very different scale, or far from zero: a step that is safe for "
            "the largest hardly moves the others. Standardise them, or leave out lr."
        )
    more = option("epochs", 10 * max(len(costs) - 1, 1))
    return f"It ran too few epochs: the cost was still falling. Try {more}."
