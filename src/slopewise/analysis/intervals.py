"""The band of the mean, and the interval for a new row's target."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.analysis.estimates import covariance_root
from slopewise.analysis.record import Record
from slopewise.analysis.scoring import Scorer
from slopewise.arrays import Array, to_device_of, to_host
from slopewise.data.block import Block
from slopewise.errors import InputError, option, require_choice, require_number
from slopewise.inference.results import ESTIMABLE, critical
from slopewise.readers.table import Part
from slopewise.terms.new_rows import Surprises, unknown_rows

#: Critical values are interpolated on this grid of 1/dof, in which they are nearly straight.
_INVERSE_DOFS = np.append(1e-18, np.geomspace(1e-4, 1, 400))


class IntervalScorer(Scorer):
    """Its scores are the lower ends for all outputs, and then the upper ends. For softmax they are
    each class's log-odds against the rest. They are NaN for rows that training says nothing of."""

    def __init__(self, model: Record, level: float, kind: str) -> None:
        super().__init__(model.encoding, model.parameters, model.loss_function(), model.classes)
        require_number("The interval's level", level, 0, 1)
        require_choice("kind", kind, ["prediction", "mean"])
        self.predicts, inference, widen = kind == "prediction", model.inference, self.encoding.widen
        if self.predicts and not (inference and self.loss.quadratic):
            raise InputError(
                "Prediction intervals need an exact, unpenalised least squares fit with standard "
                "errors. Fit two quantiles, or ask for the band of the mean: "
                f"{option('kind', 'mean')}."
            )
        if model.encoding.absorbed:
            raise InputError("Absorbed effects have no errors, so the model has no intervals.")
        self.inference, roots = covariance_root(model, "An interval")
        inference = self.inference
        self.roots = [widen(root.T) for root in roots]
        self.null = None if inference.null_space is None else widen(inference.null_space)
        self.dof_weights = [widen(one) for one in inference.dof_weights]
        self.criticals = critical(level, 1 / _INVERSE_DOFS)
        self.critical = float(critical(level, inference.dof or 1e18))
        self.weighed = self.predicts and inference.mean_weight is not None
        if self.predicts:
            noise = np.zeros(model.parameters.shape)
            noise[:, 0] = [(one.residual_sd or 0) ** 2 for one in inference.statistics]
            noise = (
                noise * (inference.mean_weight or 1) if inference.noise is None else inference.noise
            )
            self.noise = widen(np.vstack([np.nan_to_num(noise), np.isnan(noise)]))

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
        ends, unseen = super().on_part(part, finish)
        ends[part.near(unknown_rows(self.encoding, part))] = np.nan
        unknown = int(np.isnan(ends.reshape(len(ends), -1)).any(axis=1).sum()) if len(ends) else 0
        return ends, unseen | {("", "withheld"): (unknown, [])}

    def finished(self, block: Block, middle: Array) -> Array:
        changes = [block.matvec(root) for root in self.roots]
        if self.loss.coupled:
            middle, changes = _against_the_rest(middle, np.stack(changes))
        variance = np.stack([np.einsum("rn,rn->n", change, change) for change in changes])
        unknown, inference = np.zeros_like(middle, bool), self.inference
        squares = block.changed(block.X.squared())
        if self.null is not None:
            bound = ESTIMABLE**2 * squares.matvec(self.null**2)
            unknown |= (block.matvec(self.null) ** 2 > bound).any(axis=0)
        multiple: Any = self.critical
        if inference.dofs is not None or inference.thin.any():
            first, second = (squares.matvec(one) for one in self.dof_weights)
            inverse = second / np.maximum(first, 1e-300)
            unknown |= (inverse > 1e3).any(axis=0) if self.loss.coupled else inverse > 1e3
            if not self.predicts:
                multiple = np.interp(to_host(inverse), _INVERSE_DOFS, self.criticals)
                multiple = to_device_of(multiple, middle)
        if self.predicts:
            noise, rare = np.split(block.matvec(self.noise), 2)
            variance += noise / (block.unit if self.weighed else 1.0)
            unknown |= (rare > 0) | (noise < 0)
        reach = np.where(unknown, np.nan, multiple * np.sqrt(variance))
        return np.concatenate([middle - reach, middle + reach])

    def interval(self, scores: Array) -> Array:
        def natural(ends: Array) -> Array:
            return (1 / (1 + np.exp(-ends))).T if self.loss.coupled else self.values(ends)

        return np.stack([natural(ends) for ends in np.split(scores, 2)], axis=-1)


def _against_the_rest(scores: Array, changes: Array) -> tuple[Array, list[Array]]:
    """Each class's log-odds, and how (classes, rank, rows) changes of the scores move them."""
    odds, moved = np.empty_like(scores), []
    for k in range(len(scores)):
        others = [other for other in range(len(scores)) if other != k]
        top = scores[others].max(axis=0)
        shares = np.exp(scores[others] - top)
        odds[k] = scores[k] - top - np.log(shares.sum(axis=0))
        moved.append(
            changes[k] - np.einsum("krn,kn->rn", changes[others], shares / shares.sum(axis=0))
        )
    return odds, moved
