"""The losses of the error, score − target."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import require_number
from slopewise.losses.base import Loss, Targets

#: Huber's threshold in standard deviations. It gives 95% efficiency when the errors are normal.
HUBER_THRESHOLD = 1.345


@dataclass(frozen=True)
class Squared(Loss):
    name = "squared"
    title = "Least squares"
    shift_invariant = quadratic = dispersed = True
    penalty_factor = curvature_bound = 2.0

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        return error * error, error + error

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return np.full_like(score, 2.0)

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        return 0.25 * change * change, 0.0

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        return -0.5 * (math.log(2 * math.pi * cost) + 1) if cost > 0 else None


class Pinball(Loss):
    """`height` times the pinball loss of the quantile `q`, its corner rounded over `width`.

    The slope is height·error/width, clipped to the range from −height·q to height·(1 − q).
    """

    q: float
    height: Any
    width: Any
    shift_invariant = True
    errors = ("robust",)

    def smoothed(self, width: float) -> SmoothedPinball:
        return SmoothedPinball(self.q, self.height, width)

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        inside = (slope > self.height * -self.q) & (slope < self.height * (1 - self.q))
        return inside * (self.height / self.width)

    def damped_curvature(self, score: Array, y: Array, slope: Array, damping: float) -> Array:
        # slope / error is the weight of reweighted least squares.
        secant = np.abs(slope) / (np.abs(score - y) + 1e-300)
        return np.maximum(self.curvature(score, y, slope), damping * secant)

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        """Exact, as ℓ*(u) = u·y + softness·u²/2 for u in the slopes' range."""
        softness, dual = self.width / self.height, slope - change
        gap = np.abs(change * (score - y - softness * slope)) + 0.5 * softness * change * change
        reach = max(float(dual.max()) / (1 - self.q), -float(dual.min()) / self.q) / self.height
        return gap, reach - 1 if reach > 1 + 1e-15 else 0.0

    def intercept_only(self, targets: Targets) -> Any:
        return targets.quantile(self.q)

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return self.curvature_bound or self.height**2 / (4 * cost() or 1.0)


@dataclass(frozen=True)
class Quantile(Pinball):
    """The pinball loss, whose optimum is the `q` quantile of the target."""

    q: float
    name = "quantile"
    title = "Quantile regression"
    option: ClassVar[str | None] = "quantile"
    smooth = False
    height, width = 1.0, 0.0

    def __post_init__(self) -> None:
        require_number("The quantile", self.q, 0, 1)

    @property
    def parameter(self) -> float:
        return self.q

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.q:g})" if self.option else self.title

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
    option = None
    height = 2.0

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        return np.abs(error), (error > 0) * 1.0 - (error < 0) * 1.0


@dataclass(frozen=True)
class Huber(Pinball):
    """Half the squared error up to `delta`, and straight beyond it.

    `None` takes 1.345 robust standard deviations of the residuals, for each target.
    """

    delta: float | None = None
    name = "huber"
    title = "Huber regression"
    option = "delta"
    per_target = damped = True
    curvature_bound = 1.0
    q = 0.5

    def __post_init__(self) -> None:
        if self.delta is not None:
            require_number("Huber's delta", self.delta, 0)

    @property
    def parameter(self) -> Any:
        return self.delta

    height = width = property(lambda self: 2 * self.delta)

    @property
    def needs_scale(self) -> bool:
        return self.delta is None

    def scaled(self, scale: float) -> Huber:
        return Huber(HUBER_THRESHOLD * scale)

    def scale_note(self, parameters: Sequence[float]) -> str:
        return (
            f"Huber's threshold is {', '.join(f'{delta:.4g}' for delta in parameters)}: "
            f"{HUBER_THRESHOLD} robust standard deviations of the residuals."
        )

    def joined(self, others: Sequence[Loss]) -> Loss:
        column: Any = np.array([[loss.parameter] for loss in (self, *others)])
        return _HuberByTarget(column) if others else self

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        slope = np.minimum(np.maximum(error, -parameter), parameter)
        return slope * (error - 0.5 * slope), slope


@dataclass(frozen=True)
class _HuberByTarget(Huber):
    def __post_init__(self) -> None:
        """`delta` is a column, of thresholds that have been checked."""


@dataclass(frozen=True)
class SmoothedPinball(Pinball):
    q: float
    height: float
    width: float
    damped = True

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        error = score - y
        share = np.clip(error / self.width, -self.q, 1 - self.q)
        slope = self.height * share
        return slope * (error - 0.5 * self.width * share), slope
