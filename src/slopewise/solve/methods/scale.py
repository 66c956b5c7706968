"""The size of the errors, for a loss whose parameter follows it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.arrays import Array, quantile
from slopewise.losses import Absolute, Loss
from slopewise.solve.design import Design
from slopewise.solve.loop import approach
from slopewise.solve.methods.newton import Aim, newton
from slopewise.solve.methods.quantile.band import fit_in_memory
from slopewise.solve.problem import Problem

#: Beyond this many columns, a median fit takes many times as long as the fit that it serves.
MAX_MEDIAN_COLUMNS = 500
#: The median of the absolute value of a standard normal variable.
NORMAL_MAD = 0.6745


def robust_scale(design: Design, loss: Loss) -> float:
    """The errors' standard deviation, from the median size of a robust fit's residuals. Never 0."""
    sample = Problem(design.sample(max(5000, 10 * design.width)), Absolute())
    block, size = sample.design.rows.collect(), float(sample.null[0])
    usual = quantile(np.abs(block.y[0] - sample.start[0, 0]), block.weights, 0.9) or size

    def measured(theta: Array, fitted: int = 0) -> float:
        """Without the rows that the fit passes through, or near: one for each `fitted` column."""
        distance = np.abs(block.scores(theta) - block.y)[0]
        off = distance > max(1e-7 * min(size, usual), np.sort(distance)[fitted] * (fitted > 0))
        weights = None if block.weights is None else block.weights[off]
        return quantile(distance[off], weights, 0.5) / NORMAL_MAD if off.any() else size or 1.0

    if design.width >= design.observations / 2:  # a fit would leave no residuals to measure
        return measured(sample.start)
    if design.width < MAX_MEDIAN_COLUMNS:
        sample = Problem(replace(sample.design, eliminated=()), Absolute())
        return measured(fit_in_memory(sample, 1e-12))
    # Alternate between the loss's own fit and the scale of its residuals (Huber, 1981, §7.8).
    theta, scale = sample.start, measured(sample.start)
    for _ in range(20):
        basis = sample.basis if sample.factorable else None
        problem = Problem(sample.design, loss.scaled(scale), given_basis=basis)
        theta = approach(newton(problem, Aim(1e-4, 1e-4), theta), 1e-4)
        scale, before = measured(theta, design.width // 2), scale
        if scale > 0.95 * before:
            break
    return scale
