"""The log loss, of two classes and of many."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import EPSILON, LOG_2, Array, array_module
from slopewise.losses.base import Loss, Targets
from slopewise.losses.conjugate_gaps import self_concordant_gap
from slopewise.losses.families import BinomialFamily
from slopewise.losses.glm import BaseGLM
from slopewise.losses.links import Logit, MultinomialLogit

#: Beyond this margin the logistic loss is straight, and soon exp would overflow.
MAX_MARGIN = 700.0


@dataclass(frozen=True)
class Logistic(BaseGLM):
    """The binomial family with the logit link."""

    name = "logistic"
    title = "Logistic regression"
    format_version = 1
    family = BinomialFamily()
    link = Logit()
    canonical = True
    compilable = True
    curvature_bound = 0.25

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        # The loss is log(1 + odds), for the odds of the wrong class. Built on those, a row that is
        # surely right keeps its tiny slope.
        sign = 1.0 - 2.0 * y
        margin = sign * score
        capped = np.minimum(margin, MAX_MARGIN)
        odds = np.exp(capped)
        total = 1.0 + odds
        return np.log(total + total) - LOG_2 + (margin - capped), sign * odds / total

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        return self.formula(score, y, 0.0)

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        """μ·(1 − μ), and never 0 where there is a slope."""
        wrong_probability = np.abs(slope)
        return wrong_probability * (1 + EPSILON - wrong_probability)

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        return self.curvature(score, y, slope)

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return _mean_variance(targets.mean)

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        return self_concordant_gap(self.curvature(score, y, slope), change)

    def null_cost(self, targets: Targets, intercept: Array | None) -> Array:
        if targets.has_offset:
            return super().null_cost(targets, intercept)
        shares = np.concatenate([1 - targets.mean, targets.mean])
        return _constant_log_loss(shares, has_intercept=intercept is not None)


@dataclass(frozen=True)
class Softmax(Loss):
    """One score for each class. `y` is a single row of class numbers."""

    name = "softmax"
    title = "Softmax regression"
    format_version = 1
    link = MultinomialLogit()
    errors = ("classical", "robust")
    classifies = True
    coupled = True
    separable = True
    canonical = True
    compilable = True
    curvature_bound = 0.5

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        """One class's share. `score` is its log-probability, and `y` is 1 if it is the row's."""
        return -y * score, np.exp(score) - y

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        # One array holds in turn the scores less their largest, the odds and the slopes.
        slope = (score - score.max(axis=0)).astype(float, order="C", copy=False)
        cells = slope.reshape(-1)
        true_cells = _true_class_cells(y)
        true_score = cells[true_cells]
        np.exp(slope, out=slope)
        true_odds = cells[true_cells]

        # The other classes are summed apart, so that a row that is surely right keeps its slope.
        cells[true_cells] = 0.0
        rival_odds = slope.sum(axis=0)
        cells[true_cells] = -rival_odds
        total = rival_odds + true_odds
        slope *= 1.0 / total
        value = np.log(total + total) - LOG_2 - true_score
        return value[None], slope

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        """The probabilities p. The second derivative is the matrix diag(p) − pp'."""
        probability = slope.copy(order="C")
        probability.reshape(-1)[_true_class_cells(y)] += 1 + EPSILON
        return probability

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        return self.curvature(score, y, slope)

    def hessian_product(self, curvature: Array, change: Array) -> Array:
        mean_change = (curvature * change).sum(axis=-2, keepdims=True)
        return curvature * (change - mean_change)

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return _mean_variance(targets.mean)

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        return self_concordant_gap(self.curvature(score, y, slope), change)

    def intercept_only(self, targets: Targets) -> Any:
        return self.link(targets.mean)

    def null_cost(self, targets: Targets, intercept: Array | None) -> Array:
        if targets.has_offset:
            return super().null_cost(targets, intercept)
        return _constant_log_loss(targets.mean, has_intercept=intercept is not None)

    def mean_gradient(self, score: Array, output: int) -> Array:
        probability = self.mean(score)
        gradient = -probability * probability[output]
        gradient[output] += probability[output]
        return gradient

    def probabilities(self, score: Array) -> Array:
        return self.link.mean(score)

    def classify(self, score: Array, threshold: float | None = None) -> Array:
        return score.argmax(axis=0)

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float:
        return -cost


def _true_class_cells(y: Array) -> Array:
    """Where each row's class lies in a flattened (classes, rows) array."""
    rows = y.shape[1]
    return y[0].astype(np.intp) * rows + array_module(y).arange(rows)


def _mean_variance(shares: Array) -> float:
    """The mean of p·(1 − p) over the classes' shares p."""
    return float(np.vdot(shares, 1 - shares)) / len(shares)


def _constant_log_loss(shares: Array, *, has_intercept: bool) -> Array:
    """An intercept predicts the shares, at the cost of their entropy. Scores of 0 make all
    classes equally likely."""
    if has_intercept:
        return np.array([-shares @ np.log(shares)])
    return np.array([np.log(len(shares))])
