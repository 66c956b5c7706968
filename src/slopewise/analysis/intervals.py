"""The confidence interval of the mean, and the prediction interval for a new row's target."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from slopewise.analysis.estimates import covariance_root
from slopewise.analysis.record import Record
from slopewise.analysis.scoring import Scorer
from slopewise.arrays import Array, to_device_of, to_host
from slopewise.data.block import Block
from slopewise.errors import InputError, option, require_choice, require_number
from slopewise.inference.results import ESTIMABLE, NORMAL, Inference, critical
from slopewise.readers.table import Part
from slopewise.terms.new_rows import Surprises, unknown_rows

#: Critical values are interpolated on this grid of 1/dof, in which they are nearly straight.
INVERSE_DOF_GRID = np.append(1 / NORMAL, np.geomspace(1e-4, 1, 400))
#: No real 1/dof is this large. It shows a row that draws on a coefficient without an error.
MAX_INVERSE_DOF = 1e3


class IntervalScorer(Scorer):
    """Its scores are the lower ends for all outputs, and then the upper ends.

    An end is x'θ ± t·√(x'Vx + σ²), for the coefficients' covariance V. The error variance σ² is
    left out of the interval of the mean. For softmax the ends are of each class's log-odds against
    the rest. They are NaN for rows that training says nothing of.
    """

    def __init__(self, model: Record, level: float, kind: str) -> None:
        super().__init__(model.encoding, model.parameters, model.loss_function(), model.classes)
        require_number("The interval's level", level, 0, 1)
        require_choice("kind", kind, ["prediction", "mean"])
        self.is_prediction = kind == "prediction"
        if self.is_prediction and not (model.inference and self.loss.quadratic):
            raise InputError(
                "Prediction intervals need an exact, unpenalised least squares fit with standard "
                "errors. Fit two quantiles, or ask for the band of the mean: "
                f"{option('kind', 'mean')}."
            )
        if model.encoding.absorbed:
            raise InputError("Absorbed effects have no errors, so the model has no intervals.")
        inference, roots = covariance_root(model, "An interval")
        self.weighed = self.is_prediction and inference.mean_weight is not None

        # Each of these is laid out like θ, so that a block multiplies it by its rows.
        widen = self.encoding.widen
        self.roots = [widen(root.T) for root in roots]
        self.dof_weights = [widen(weights) for weights in inference.dof_weights]
        self.null_space = None
        if inference.null_space is not None:
            self.null_space = widen(inference.null_space)
        if self.is_prediction:
            noise = _error_variance_coefficients(inference)
            self.noise = widen(np.vstack([np.nan_to_num(noise), np.isnan(noise)]))

        self.dof_varies = inference.dofs is not None or inference.thin.any()
        self.critical_value = float(critical(level, inference.dof or NORMAL))
        self.critical_value_grid = critical(level, 1 / INVERSE_DOF_GRID)

    @cached_property
    def plan(self) -> None:
        """Every row takes the general route, which gives the blocks that the errors need."""
        return None

    def on_part(self, part: Part, finish: Callable[[Array], Array]) -> tuple[Array, Surprises]:
        if self.weighed and part.weights is None:
            raise InputError(
                "The model has weights, so a prediction interval needs those of the new rows. Add "
                f"their column, or pass {option('weights', 'COLUMN')}."
            )
        ends, surprises = super().on_part(part, finish)
        ends[part.near(unknown_rows(self.encoding, part))] = np.nan
        withheld = 0
        if len(ends) > 0:
            ends_by_row = ends.reshape(len(ends), -1)
            withheld = int(np.isnan(ends_by_row).any(axis=1).sum())
        return ends, surprises | {("", "withheld"): (withheld, [])}

    def finished(self, block: Block, scores: Array) -> Array:
        # With V = CC', the variance x'Vx of a row's score is ‖C'x‖².
        projections = [block.matvec(root) for root in self.roots]
        if self.loss.coupled:
            scores, projections = _log_odds_against_rest(scores, np.stack(projections))
        variance = np.stack([np.einsum("rn,rn->n", each, each) for each in projections])

        squares = block.changed(block.X.squared())
        withheld = np.zeros_like(scores, bool)
        if self.null_space is not None:
            # A row is estimable only if it is at right angles to the null space.
            rounding = ESTIMABLE**2 * squares.matvec(self.null_space**2)
            withheld |= (block.matvec(self.null_space) ** 2 > rounding).any(axis=0)

        critical_value: float | Array = self.critical_value
        if self.dof_varies:
            inverse_dof = self._inverse_dof(squares)
            lacks_error = inverse_dof > MAX_INVERSE_DOF
            if self.loss.coupled:  # each log-odds draws on the scores of all classes
                lacks_error = lacks_error.any(axis=0)
            withheld |= lacks_error
            if not self.is_prediction:
                values = np.interp(to_host(inverse_dof), INVERSE_DOF_GRID, self.critical_value_grid)
                critical_value = to_device_of(values, scores)

        if self.is_prediction:
            error_variance, unknown_share = np.split(block.matvec(self.noise), 2)
            withheld |= (unknown_share > 0) | (error_variance < 0)
            if self.weighed:
                error_variance = error_variance / block.unit
            variance += error_variance

        half_width = np.where(withheld, np.nan, critical_value * np.sqrt(variance))
        return np.concatenate([scores - half_width, scores + half_width])

    def interval(self, scores: Array) -> Array:
        """The ends as predictions or probabilities, with (lower, upper) along the last axis."""
        lower, upper = np.split(scores, 2)
        return np.stack([self._in_own_units(lower), self._in_own_units(upper)], axis=-1)

    def _in_own_units(self, scores: Array) -> Array:
        if self.loss.coupled:
            probabilities = 1 / (1 + np.exp(-scores))
            return probabilities.T
        return self.values(scores)

    def _inverse_dof(self, squares: Block) -> Array:
        """Each row's 1/dof: the mean of the coefficients' 1/dof, weighted by x²·(std err)²."""
        variances, variances_over_dof = self.dof_weights
        total_weight = np.maximum(squares.matvec(variances), 1e-300)  # for a row of zeros
        return squares.matvec(variances_over_dof) / total_weight


def _error_variance_coefficients(inference: Inference) -> Array:
    """Coefficients c such that x'c is the error variance of a row of weight 1. NaN is unknown.

    Unless rows with missing values have a variance of their own, it is a constant.
    """
    if inference.noise is not None:
        return inference.noise
    coefficients = np.zeros(inference.std_err.shape)
    coefficients[:, 0] = [(target.residual_sd or 0) ** 2 for target in inference.statistics]
    return coefficients * (inference.mean_weight or 1)


def _log_odds_against_rest(scores: Array, projections: Array) -> tuple[Array, list[Array]]:
    """Each class's log-odds against all others, with its projections by the delta method.

    The log-odds of class k is s_k − log Σ exp(s_j), over j ≠ k. Changes d of the scores move it by
    d_k − Σ q_j·d_j, where q is the softmax of those other scores. `projections` holds such changes,
    as (classes, rank, rows).
    """
    log_odds = np.empty_like(scores)
    log_odds_projections = []
    for k in range(len(scores)):
        others = [j for j in range(len(scores)) if j != k]
        largest = scores[others].max(axis=0)  # taken out, so that exp cannot overflow
        exponentials = np.exp(scores[others] - largest)
        total = exponentials.sum(axis=0)
        log_odds[k] = scores[k] - largest - np.log(total)
        mean_of_others = np.einsum("krn,kn->rn", projections[others], exponentials / total)
        log_odds_projections.append(projections[k] - mean_of_others)
    return log_odds, log_odds_projections
