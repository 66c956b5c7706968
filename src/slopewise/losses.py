"""The losses. Each sees scores and targets, as (outputs, rows) arrays, and never X.

`formula` uses nothing but arithmetic and ufuncs, so one text serves NumPy, CuPy and, on single
numbers, the compiled descent loop. Its `parameter` is the loss's parameter, if it has one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError, require_choice, require_number

#: log(x) is taken as log(2x) − LOG_2 where x is often near 1. Libraries take logarithms there by a
#: branch that doubles their time.
LOG_2 = math.log(2)


@dataclass(frozen=True)
class Loss:
    name: ClassVar[str]
    title: ClassVar[str]
    classifies: ClassVar[bool] = False
    #: Whether the cost can fall for ever along a direction, leaving no finite optimum.
    separable: ClassVar[bool] = False
    #: Whether it depends on score − target alone, so that the target's origin is free.
    residual: ClassVar[bool] = False
    #: Multiplies the penalty: alpha is stated for half the squared error, the cost for all of it.
    penalty_factor: ClassVar[float] = 1.0
    #: The largest second derivative in the score, where one exists.
    steepest: ClassVar[float | None] = None

    @property
    def parameter(self) -> float:
        return 0.0

    @property
    def stride(self) -> float:
        """How far a score may move before the curvature there can no longer be trusted."""
        return 0.25 if self.separable else float("inf")

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        """The loss of each row, and its slope in the score."""
        raise NotImplementedError

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        return self.formula(score, y, self.parameter)

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        """The second derivative in the score."""
        raise NotImplementedError

    def hessian_product(self, curvature: Array, change: Array) -> Array:
        """How the slope answers a small change of the score."""
        return curvature * change

    def link(self, mean: Array) -> Array:
        """The score that predicts `mean`."""
        return mean

    def mean(self, score: Array) -> Array:
        """The prediction that a score stands for."""
        return score


@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
    title = "Least squares"
    residual = True
    penalty_factor = 2.0
    steepest = 2.0

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        return error * error, error + error

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return np.full_like(score, 2.0)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, whose optimum is the `q` quantile of the target."""

    q: float
    name = "quantile"
    title = "Quantile regression"
    residual = True
    #: The cost is `height` times the pinball loss.
    height: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        require_number("The quantile", self.q, 0, 1)

    @property
    def parameter(self) -> float:
        return self.q

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        slope = (error > 0) * (1.0 - parameter) - (error < 0) * parameter
        return slope * error, slope


@dataclass(frozen=True)
class Absolute(Quantile):
    q: float = 0.5
    name = "absolute"
    title = "Median regression"
    height = 2.0

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        return np.abs(error), (error > 0) * 1.0 - (error < 0) * 1.0


@dataclass(frozen=True)
class Huber(Loss):
    """Half the squared error up to `delta`, and straight beyond it.

    `None` takes 1.345 robust standard deviations of the residuals, for each target.
    """

    delta: float | None = None
    name = "huber"
    title = "Huber regression"
    residual = True
    steepest = 1.0

    def __post_init__(self) -> None:
        if self.delta is not None:
            require_number("Huber's delta", self.delta, 0)

    @property
    def parameter(self) -> float:
        assert self.delta is not None, "the threshold is settled before the loss is used"
        return self.delta

    @property
    def stride(self) -> float:
        return (
            1e-6 * self.parameter
        )  # the curvature jumps, so only a vanishing step proves anything

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        slope = np.minimum(np.maximum(error, -parameter), parameter)
        return slope * (error - 0.5 * slope), slope

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return (np.abs(slope) < self.parameter) * 1.0


@dataclass(frozen=True)
class SmoothedPinball(Loss):
    """A pinball loss with its corner rounded over `width`: the family that holds both the quantile
    losses (no width) and Huber's (the median, with a width and height of 2·delta)."""

    q: float
    height: float
    width: float
    residual = True

    @classmethod
    def of(cls, loss: Loss) -> SmoothedPinball:
        if isinstance(loss, Quantile):
            return cls(loss.q, loss.height, 0.0)
        return cls(0.5, 2 * loss.parameter, 2 * loss.parameter)

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        error = score - y
        if self.width:
            tilt = np.clip(error / self.width, -self.q, 1 - self.q)
        else:
            tilt = (error > 0) - self.q
        slope = self.height * tilt
        return slope * (error - 0.5 * self.width * tilt), slope

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        inside = (slope > self.height * -self.q) & (slope < self.height * (1 - self.q))
        return inside * (self.height / self.width)


@dataclass(frozen=True)
class Poisson(Loss):
    name = "poisson"
    title = "Poisson regression"
    separable = True

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        slope = np.exp(score) - y
        return slope - y * (score - (np.log(y + y + 1e-300) - LOG_2)), slope  # half the deviance

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return slope + y

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, score: Array) -> Array:
        return np.exp(score)


@dataclass(frozen=True)
class Logistic(Loss):
    name = "logistic"
    title = "Logistic regression"
    classifies = True
    separable = True
    steepest = 0.25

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
        return wrong - wrong * wrong

    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def mean(self, score: Array) -> Array:
        tail = np.exp(-np.abs(score))
        return np.where(score > 0, 1.0, tail) / (1.0 + tail)


@dataclass(frozen=True)
class Softmax(Loss):
    """One score per class. `y` is a single row of class numbers."""

    name = "softmax"
    title = "Softmax regression"
    classifies = True
    separable = True
    steepest = 0.5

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
        probability.reshape(-1)[_own_class(y)] += 1.0
        return probability

    def hessian_product(self, curvature: Array, change: Array) -> Array:
        return curvature * (change - (curvature * change).sum(axis=0))

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean()

    def mean(self, score: Array) -> Array:
        share = np.exp(score - score.max(axis=0))
        return share / share.sum(axis=0)


def _own_class(y: Array) -> Array:
    """Where each row's own class lies in a flattened (classes, rows) array."""
    rows = y.shape[1]
    return y[0].astype(np.intp) * rows + np.arange(rows, like=y)


NAMED: dict[str, type[Loss]] = {
    kind.name: kind for kind in (Squared, Absolute, Huber, Poisson, Logistic, Softmax)
}


def as_loss(loss: str | Loss) -> Loss | None:
    """The loss that the user named, or None for "auto"."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss == "quantile":
        raise InputError("Say which quantile, as in loss=sw.Quantile(0.9).")
    require_choice("loss", loss, ["auto", *NAMED])
    return None if loss == "auto" else NAMED[loss]()
