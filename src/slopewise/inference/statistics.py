"""Figures about a fit as a whole: likelihoods, influence and checks against flattery."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.errors import Notes, counted, option
from slopewise.inference.covariance import CLASSICAL, projection_of
from slopewise.inference.results import Statistics
from slopewise.inference.sandwich import EXACT
from slopewise.losses import Loss
from slopewise.solve.hessian import Factored, Schur
from slopewise.solve.loop import Result

#: With fewer rows per coefficient than this, training R² flatters and is checked by leave-one-out.
FEW_ROWS = 10
#: Leverages take twice the work of the normal equations. Up to this much, every fit looks at them.
MAX_INFLUENCE_WORK = 2e7
#: A row with a Cook's distance above this moves the estimates beyond their 50% region.
INFLUENTIAL = 1.0


def statistics_of(
    result: Result, hessian: Factored, rank: float, target: int, pearson: float | None,
    scale: float, weighted: bool, notes: Notes,
) -> Statistics:  # fmt: skip
    """All but the tests. `pearson` is slope² / information, summed over the residual dof."""
    problem = result.problem
    design, loss, count = problem.design, problem.loss, problem.design.observations
    cost, null = float(result.costs()[target]), float(problem.null[target])
    dispersion = None if pearson is None else float(pearson) / loss.penalty_factor
    r2 = 1 - cost / null if loss.quadratic and null > 0 else None
    few = r2 is not None and count < FEW_ROWS * rank and rank > 1
    cheap = design.count * rank**2 * problem.outputs <= MAX_INFLUENCE_WORK and design.rows.local
    held_out = within = None
    if isinstance(hessian, Schur):
        theta = result.theta[0, hessian.others]
        explained = float(theta @ hessian.matrix @ theta) / 2  # by the features, beyond the levels
        within = (
            explained / (explained + cost or 1.0) if design.absorbed and r2 is not None else None
        )
    elif few or (cheap and has_cooks_distance(loss) and cost > 1e-20 * null):
        held_out = _influence(result, hessian, target, scale, r2 if few else None, notes)
    # Weights are no part of any likelihood.
    each = None if weighted else loss.log_likelihood(design, cost, dispersion or 0.0)
    likelihood, size = None if each is None else count * each, rank * max(design.classes - 1, 1)
    return Statistics(
        None if r2 is None else 1 - (1 - r2) * (count - design.intercept) / (count - rank),
        likelihood,
        None if likelihood is None else 2 * size - 2 * likelihood,
        None if likelihood is None else math.log(count) * size - 2 * likelihood,
        held_out,
        math.sqrt(dispersion or 0.0) if loss.quadratic else None,
        None,
        {},
        dispersion if loss.dispersed or loss.deviance else None,
        r2,
        2 * count * max(cost, 0.0) if loss.deviance else None,
        scale,
        within,
    )


def has_cooks_distance(loss: Loss) -> bool:
    return CLASSICAL in loss.errors and not loss.coupled


def cooks_distance(pearson: Array, leverage: Array, rank: int, scale: float) -> Array:
    """r²·h / ((1 − h)²·rank·scale), for squared Pearson residuals r². NaN at leverage 1."""
    room = np.where(leverage < 1 - EXACT, 1 - leverage, np.nan)
    return pearson * leverage / (room * room * rank * scale)


def _influence(
    result: Result, hessian: Factored, target: int, scale: float, r2: float | None, notes: Notes
) -> float | None:
    """Notes the largest Cook's distance. Given the training `r2`, returns the R² of each row's
    prediction by the fit without it, over the rows that have one."""
    problem, theta, projection = result.problem, result.theta, projection_of(result, hessian)
    loss, rank = problem.loss, len(projection.directions)

    def sums(block: Block, projections: Array) -> tuple[Any, ...]:
        leverage = projection.leverage(block, projections)
        scores, _, slope = block.evaluate(loss, theta)
        pearson = (slope * slope / (loss.information(scores, block.y, slope) + 1e-300))[target]
        cooks = np.nan_to_num(cooks_distance(pearson * block.unit, leverage, rank, scale))
        alone = leverage >= 1 - EXACT
        error = (scores - block.y)[target] / np.where(alone, np.inf, 1 - leverage)
        return [float(cooks.max())], block.total(error**2), block.total(~alone), alone.sum()

    cooks, press, weight, alone = projection.reduce(problem.design.rows, sums)
    if max(cooks) > INFLUENTIAL and problem.design.observations > 3 * rank:
        notes.append(
            f"One row moves the fit a long way: its Cook's distance is {max(cooks):.5g}. The "
            "model's diagnose method shows which."
        )
    if r2 is None or not weight:
        return None
    held_out = float(1 - press / weight / problem.null[target])
    if r2 - held_out > 0.02:
        notes.append(
            f"There are few rows per coefficient, so the training R² of {r2:.3f} flatters the "
            f"fit: its leave-one-out R² is {held_out:.3f}. To predict, compare it with "
            f"{option('Ridge', 'cv')}."
        )
    if alone:
        notes.append(
            f"The leave-one-out R² omits {counted(int(alone), 'row')} of leverage 1, which the "
            "model fits exactly."
        )
    return held_out
