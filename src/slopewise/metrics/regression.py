"""The errors of predicted values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.metrics.results import Errors, Metrics, mean_of
from slopewise.terms.targets import Target, in_own_units

#: A target whose standard deviation is below this share of its mean varies only by rounding.
CONSTANT_WITHIN = 1e-15


@dataclass(slots=True)
class _Sums:
    """Over some rows. The arrays have an item for each target."""

    observations: int
    weight: float
    squared_error: Array
    absolute_error: Array
    mean: Array
    #: The sum of squares about `mean`, in which a target far from zero keeps its digits.
    scatter: Array

    def __add__(self, other: _Sums) -> _Sums:
        """The means and scatters are merged as by Chan, Golub and LeVeque (1979)."""
        weight = self.weight + other.weight
        share = other.weight / weight
        difference = other.mean - self.mean
        return _Sums(
            observations=self.observations + other.observations,
            weight=weight,
            squared_error=self.squared_error + other.squared_error,
            absolute_error=self.absolute_error + other.absolute_error,
            mean=self.mean + share * difference,
            scatter=self.scatter + other.scatter + self.weight * share * difference**2,
        )

    def errors(self, target: int) -> Errors:
        mse = self.squared_error.item(target) / self.weight
        if not math.isfinite(mse):
            raise NotFinite
        variance = self.scatter.item(target) / self.weight
        r2 = None
        if variance > (CONSTANT_WITHIN * self.mean.item(target)) ** 2:
            r2 = 1 - mse / variance
        mae = self.absolute_error.item(target) / self.weight
        return {"mse": mse, "rmse": math.sqrt(mse), "mae": mae, "r2": r2}


def regression(rows: Rows, theta: Array, loss: Loss, targets: list[Target]) -> Metrics:
    """MSE, RMSE, MAE and R², averaged over the targets and, where there are several, for each.

    A target whose logarithm was fitted is scored in its own units.
    """

    def sums_of(block: Block) -> Any:
        if not len(block):
            return None
        actual = in_own_units(block.y, targets)
        predicted = in_own_units(loss.mean(block.scores(theta)), targets)
        error = np.abs(predicted - actual)
        weight = float(block.weight)
        mean = block.total(actual) / weight
        deviation = actual - mean[:, None]
        totals = block.total(error * error), block.total(error), mean, block.total(deviation**2)
        return _Sums(int(block.observations), weight, *to_host(totals))

    sums: _Sums = rows.reduce(sums_of)
    metrics: Any = {"rows": sums.observations}
    if len(targets) == 1:
        return metrics | sums.errors(0)

    by_target: list[Any] = [sums.errors(target) for target in range(len(targets))]
    for figure in ("mse", "rmse", "mae", "r2"):
        metrics[figure] = mean_of([errors[figure] for errors in by_target])
    names = [target.name for target in targets]
    metrics["targets"] = dict(zip(names, by_target, strict=True))
    return metrics
