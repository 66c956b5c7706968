"""What the curvature says about a descent: which rates are safe."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.block import Block
from slopewise.solve.problem import Problem

POWER_STEPS = 30


def curvature_bound(problem: Problem) -> float:
    """On the loss's second derivative, or for a loss with a corner its typical size."""
    loss, start = problem.loss, problem.start[:, :1]
    if loss.curvature_bound or not loss.smooth:
        return loss.curvature_bound or problem.typical_curvature

    def largest(block: Block) -> list[Array]:
        """It has no bound, but a descent stays between its start and a perfect fit."""
        ends = [0 * block.y, to_device_of(start, block.y) + 0 * block.y]
        ends = [*(end + block.offset for end in ends), loss.saturated_score(block.y)]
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
