"""The log loss, of two classes and of many."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import EPSILON, LOG_2, Array, array_module
from slopewise.losses.base import Loss, Targets


class LogLoss(Loss):
    classifies = separable = True

    def null_cost(self, targets: Targets, intercept: Array | None) -> Array:
        if targets.has_offset:
            return super().null_cost(targets, intercept)
        shares = targets.mean if self.coupled else np.append(1 - targets.mean, targets.mean)
        return np.array([np.log(len(shares)) if intercept is None else -shares @ np.log(shares)])

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return float(np.vdot(targets.mean, 1 - targets.mean)) / len(targets.mean)

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float:
        return -cost


@dataclass(frozen=True)
class Logistic(LogLoss):
    name = "logistic"
    title = "Logistic regression"
    curvature_bound = 0.25
    ratio = "odds ratio"

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        # Built on the odds of the wrong class, so that a sure row keeps its tiny slope.
        sign = 1.0 - 2.0 * y
        margin = sign * score
        capped = np.minimum(margin, 700.0)  # beyond this the loss is straight, and exp overflows
        odds = np.exp(capped)
        total = 1.0 + odds
        return np.log(total + total) - LOG_2 + (margin - capped), sign * odds / total

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        wrong = np.abs(slope)
        return wrong * (1 + EPSILON - wrong)  # never 0 where there is a slope

    def mean(self, score: Array) -> Array:
        tail = np.exp(-np.abs(score))
        return np.where(score > 0, 1.0, tail) / (1.0 + tail)

    def mean_slope(self, score: Array) -> Array:
        return self.mean(score) * self.mean(-score)

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def intercept_only(self, targets: Targets) -> Any:
        centre = targets.average(lambda y, offset: offset[None]) if targets.has_offset else 0.0
        return self.link(targets.mean) - centre


@dataclass(frozen=True)
class Softmax(LogLoss):
    """One score per class. `y` is a single row of class numbers."""

    name = "softmax"
    title = "Softmax regression"
    coupled = True
    curvature_bound = 0.5

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        """One class's share, from its log-probability and whether it is the row's class."""
        return -y * score, np.exp(score) - y

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        own = _own_class(y)
        slope = (score - score.max(axis=0)).astype(float, order="C", copy=False)
        cells = slope.reshape(-1)
        margin = cells[own]
        np.exp(slope, out=slope)
        share = cells[own]
        cells[own] = 0.0
        rivals = slope.sum(axis=0)  # summed apart, so that a sure row keeps its tiny slope
        cells[own] = -rivals
        total = rivals + share
        slope *= 1.0 / total
        return (np.log(total + total) - LOG_2 - margin)[None], slope

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        """The probabilities p. The second derivative is the matrix diag(p) − pp'."""
        probability = slope.copy(order="C")
        probability.reshape(-1)[_own_class(y)] += 1 + EPSILON
        return probability

    def hessian_product(self, curvature: Array, change: Array) -> Array:
        return curvature * (change - (curvature * change).sum(axis=-2, keepdims=True))

    def mean(self, score: Array) -> Array:
        share = np.exp(score - score.max(axis=0))
        return share / share.sum(axis=0)

    def mean_gradient(self, score: Array, output: int) -> Array:
        share = self.mean(score)
        gradient = -share * share[output]
        gradient[output] += share[output]
        return gradient

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean()


def _own_class(y: Array) -> Array:
    """Where each row's own class lies in a flattened (classes, rows) array."""
    rows = y.shape[1]
    return y[0].astype(np.intp) * rows + array_module(y).arange(rows)
