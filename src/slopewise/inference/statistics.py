"""Figures about a fit as a whole: dispersion, R², likelihood and the influence of single rows."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.errors import Notes, counted, option
from slopewise.inference.covariance import CLASSICAL, mean_pearson_squares
from slopewise.inference.projection import LEVERAGE_ROUNDING, Projection
from slopewise.inference.results import Statistics
from slopewise.losses import Loss
from slopewise.solve.hessian import Factored
from slopewise.solve.loop import Result
from slopewise.solve.problem import TINY

#: With fewer rows per coefficient than this, training R² flatters and is checked by leave-one-out.
FEW_ROWS_PER_COEFFICIENT = 10
#: A note says so if the two differ by more than this.
NOTABLE_R2_DROP = 0.02
#: Leverages take twice the work of the normal equations. Up to this much, every fit looks at them.
MAX_INFLUENCE_WORK = 2e7
#: A row with a Cook's distance above this moves the estimates beyond their 50% region.
INFLUENTIAL = 1.0


class Dispersion(NamedTuple):
    """Of one target."""

    #: Σ slope²/information over the residual degrees of freedom, if the loss has a use for it.
    pearson: float | None
    #: As in `Statistics`. It is 1 unless `is_estimated`.
    scale: float
    is_estimated: bool

    @classmethod
    def of_targets(cls, result: Result, residual_dof: float, *, weighted: bool) -> list[Dispersion]:
        design, loss = result.problem.design, result.problem.loss
        # Weights have no scale, so with them even a count's variance is estimated.
        is_estimated = loss.dispersed or (weighted and CLASSICAL in loss.errors)
        if not (is_estimated or loss.deviance):
            return [cls(None, 1.0, is_estimated=False)]
        dispersions = []
        for mean_square in mean_pearson_squares(result).tolist():
            pearson = mean_square * design.observations / residual_dof
            scale = 1.0
            if is_estimated:
                scale = float(pearson * design.weight / design.observations)
            dispersions.append(cls(pearson, scale, is_estimated))
        return dispersions


def statistics_of(
    result: Result,
    hessian: Factored,
    rank: float,
    target: int,
    dispersion: Dispersion,
    notes: Notes,
    *,
    weighted: bool,
) -> Statistics:
    """All but the tests."""
    problem = result.problem
    design, loss = problem.design, problem.loss
    count = design.observations
    cost = float(result.costs()[target])
    null_cost = float(problem.null[target])
    variance = (dispersion.pearson or 0.0) / loss.penalty_factor

    r2 = adjusted_r2 = within_r2 = leave_one_out_r2 = None
    if loss.quadratic and null_cost > 0:
        r2 = 1 - cost / null_cost
        adjusted_r2 = 1 - (1 - r2) * (count - int(design.intercept)) / (count - rank)
        if design.absorbed:
            explained = hessian.within_form(result.theta[0]) / 2  # by the features alone
            within_r2 = explained / (explained + cost or 1.0)

    may_flatter = r2 is not None and rank > 1 and count < FEW_ROWS_PER_COEFFICIENT * rank
    has_residuals = cost > 1e-20 * null_cost
    checks_rows = may_flatter or (has_residuals and _cooks_distance_is_cheap(result, rank))
    if checks_rows and not design.eliminated:
        influence = _Influence.of(result, hessian, target, dispersion.scale)
        influence.note_influential_row(notes)
        if may_flatter and r2 is not None:
            leave_one_out_r2 = influence.leave_one_out_r2(r2, null_cost, notes)

    log_likelihood = aic = bic = None
    # Weights are no part of any likelihood.
    per_row = None
    if not weighted:
        per_row = loss.log_likelihood(design, cost, variance)
    if per_row is not None:
        coefficients = rank * design.free_scores
        log_likelihood = count * per_row
        aic = 2 * coefficients - 2 * log_likelihood
        bic = math.log(count) * coefficients - 2 * log_likelihood

    residual_sd = shown_dispersion = deviance = None
    if loss.quadratic:
        residual_sd = math.sqrt(variance)
    if loss.dispersed or loss.deviance:
        shown_dispersion = variance
    if loss.deviance:
        deviance = 2 * count * max(cost, 0.0)

    return Statistics(
        adjusted_r2=adjusted_r2,
        log_likelihood=log_likelihood,
        aic=aic,
        bic=bic,
        leave_one_out_r2=leave_one_out_r2,
        residual_sd=residual_sd,
        overall=None,
        joint={},
        dispersion=shown_dispersion,
        r2=r2,
        deviance=deviance,
        scale=dispersion.scale,
        within_r2=within_r2,
    )


def has_cooks_distance(loss: Loss) -> bool:
    return CLASSICAL in loss.errors and not loss.coupled


def cooks_distance(pearson: Array, leverage: Array, rank: int, scale: float) -> Array:
    """r²·h / ((1 − h)²·rank·scale), for squared Pearson residuals r². NaN at leverage 1."""
    residual_share = np.where(leverage < 1 - LEVERAGE_ROUNDING, 1 - leverage, np.nan)
    return pearson * leverage / (residual_share * residual_share * rank * scale)


def _cooks_distance_is_cheap(result: Result, rank: float) -> bool:
    problem, design = result.problem, result.problem.design
    work = design.count * rank**2 * problem.outputs
    return has_cooks_distance(problem.loss) and design.rows.local and work <= MAX_INFLUENCE_WORK


class _Influence(NamedTuple):
    """What leaving out single observations would do to a fit."""

    max_cooks_distance: float
    observations_per_coefficient: float
    #: The mean squared error of each row's prediction by the fit without it, over the rows that
    #: have one. Those of leverage 1 do not.
    held_out_cost: float | None
    exactly_fitted_rows: int

    @classmethod
    def of(cls, result: Result, hessian: Factored, target: int, scale: float) -> _Influence:
        """One pass. The error of a row that is left out is its residual over 1 − leverage."""
        design, loss, theta = result.problem.design, result.problem.loss, result.theta
        projection = Projection.of(result, hessian)
        rank = len(projection.directions)

        def sums(block: Block, projections: Array) -> tuple[Any, ...]:
            leverage = projection.leverage(block, projections)
            scores, _, slope = block.evaluate(loss, theta)
            pearson = slope * slope / (loss.information(scores, block.y, slope) + TINY)
            distances = cooks_distance(pearson[target] * block.unit, leverage, rank, scale)
            is_exact = leverage >= 1 - LEVERAGE_ROUNDING
            errors = (scores - block.y)[target] / np.where(is_exact, np.inf, 1 - leverage)
            largest = float(np.nan_to_num(distances).max())
            return [largest], block.total(errors**2), block.total(~is_exact), is_exact.sum()

        distances, squares, weight, exact_rows = projection.reduce(design.rows, sums)
        held_out_cost = None
        if weight:
            held_out_cost = float(squares / weight)
        return cls(
            max(distances), design.observations / max(rank, 1), held_out_cost, int(exact_rows)
        )

    def note_influential_row(self, notes: Notes) -> None:
        """With hardly more rows than coefficients, every row is influential and none is named."""
        if self.max_cooks_distance > INFLUENTIAL and self.observations_per_coefficient > 3:
            notes.append(
                "One row moves the fit a long way: its Cook's distance is "
                f"{self.max_cooks_distance:.5g}. The model's diagnose method shows which."
            )

    def leave_one_out_r2(self, r2: float, null_cost: float, notes: Notes) -> float | None:
        """With a note if it is well below the training `r2`."""
        if self.held_out_cost is None:
            return None
        held_out_r2 = 1 - self.held_out_cost / null_cost
        if r2 - held_out_r2 > NOTABLE_R2_DROP:
            notes.append(
                f"There are few rows per coefficient, so the training R² of {r2:.3f} flatters the "
                f"fit: its leave-one-out R² is {held_out_r2:.3f}. To predict, compare it with "
                f"{option('Ridge', 'cv')}."
            )
        if self.exactly_fitted_rows:
            notes.append(
                f"The leave-one-out R² omits {counted(self.exactly_fitted_rows, 'row')} of "
                "leverage 1, which the model fits exactly."
            )
        return held_out_r2
