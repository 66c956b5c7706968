"""The losses of the error, score − target."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slopewise.arrays import TINY, Array
from slopewise.errors import require_number
from slopewise.losses.base import Loss, Targets
from slopewise.losses.links import Identity

#: Huber's threshold in standard deviations. It gives 95% efficiency when the errors are normal.
HUBER_THRESHOLD = 1.345
#: A slope that exceeds its range by no more than this share does so only by rounding.
RANGE_ROUNDING = 1e-15


class ResidualLoss(Loss):
    link = Identity()
    shift_invariant = True
    format_version = 1

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        return self.formula(score, y, self.parameter)

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        """The errors have no stated distribution, so the observed curvature stands in."""
        return self.curvature(score, y, slope)


@dataclass(frozen=True)
class Squared(ResidualLoss):
    name = "squared"
    title = "Least squares"
    errors = ("classical", "robust")
    quadratic = True
    canonical = True
    dispersed = True
    compilable = True
    penalty_factor = 2.0
    curvature_bound = 2.0

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        error = score - y
        return error * error, error + error

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return np.full_like(score, 2.0)

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return 2.0

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        """Exact, as ℓ*(u) = u·y + u²/4 for every u."""
        return 0.25 * change * change, 0.0

    def intercept_only(self, targets: Targets) -> Any:
        return targets.mean

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        """Of normal errors, at the variance that maximises it. A perfect fit has none."""
        if cost > 0:
            return -0.5 * (math.log(2 * math.pi * cost) + 1)
        return None


class Pinball(ResidualLoss):
    """`height` times the pinball loss of the quantile `q`, its corner rounded over `width`.

    The slope is height·error/width, clipped to the range from −height·q to height·(1 − q).
    """

    q: float
    errors = ("robust",)

    @property
    @abstractmethod
    def height(self) -> Any: ...

    @property
    @abstractmethod
    def width(self) -> Any: ...

    def smoothed(self, width: float) -> SmoothedPinball:
        return SmoothedPinball(self.q, self.height, width)

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        in_corner = (slope > self.height * -self.q) & (slope < self.height * (1 - self.q))
        return in_corner * (self.height / self.width)

    def damped_curvature(self, score: Array, y: Array, slope: Array, damping: float) -> Array:
        # slope / error is the weight of iteratively reweighted least squares.
        secant = np.abs(slope) / (np.abs(score - y) + TINY)
        return np.maximum(self.curvature(score, y, slope), damping * secant)

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        """The expected curvature is `height` times the errors' density at the corner. For Laplace
        errors and q = 1/2, that is height² / (4·cost)."""
        if self.curvature_bound is not None:
            return self.curvature_bound
        return self.height**2 / (4 * cost() or 1.0)

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        """Exact, as ℓ*(u) = u·y + softness·u²/2 for u in the slopes' range."""
        softness = self.width / self.height
        beyond_corner = score - y - softness * slope
        gaps = np.abs(change * beyond_corner) + 0.5 * softness * change * change

        dual = slope - change
        upper_share = float(dual.max()) / (1 - self.q)
        lower_share = -float(dual.min()) / self.q
        share_of_range = max(upper_share, lower_share) / self.height
        if share_of_range > 1 + RANGE_ROUNDING:
            return gaps, share_of_range - 1
        return gaps, 0.0

    def intercept_only(self, targets: Targets) -> Any:
        return targets.quantile(self.q)


@dataclass(frozen=True)
class Quantile(Pinball):
    """The pinball loss, whose optimum is the `q` quantile of the target."""

    q: float = 0.5

    name = "quantile"
    title = "Quantile regression"
    option: ClassVar[str | None] = "quantile"
    smooth = False
    compilable = True
    height = 1.0
    width = 0.0

    def __post_init__(self) -> None:
        require_number("The quantile", self.q, 0, 1)

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.q:g})"

    @property
    def extra_parameters(self) -> tuple[float, ...]:
        return (self.q,)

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
    """|error|, which is twice the pinball loss of the median."""

    name = "absolute"
    title = "Median regression"
    heading = title
    option = None
    extra_parameters = ()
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
    per_target = True
    damped = True
    compilable = True
    curvature_bound = 1.0
    q = 0.5

    def __post_init__(self) -> None:
        if self.delta is not None:
            require_number("Huber's delta", self.delta, 0)

    @property
    def extra_parameters(self) -> tuple[float, ...]:
        if self.delta is None:
            return ()
        return (self.delta,)

    @property
    def parameter(self) -> Any:
        return self.delta

    @property
    def height(self) -> Any:
        """The slope runs from −delta to delta."""
        return 2 * self.parameter

    @property
    def width(self) -> Any:
        """The corner is rounded for errors from −delta to delta."""
        return 2 * self.parameter

    @property
    def needs_scale(self) -> bool:
        return self.delta is None

    def scaled(self, scale: float) -> Huber:
        return Huber(HUBER_THRESHOLD * scale)

    def scale_note(self, parameters: Sequence[float]) -> str:
        thresholds = ", ".join(f"{delta:.4g}" for delta in parameters)
        return (
            f"Huber's threshold is {thresholds}: {HUBER_THRESHOLD} robust standard deviations of "
            "the residuals."
        )

    def joined(self, others: Sequence[Loss]) -> Loss:
        if not others:
            return self
        thresholds: Any = np.array([[loss.parameter] for loss in (self, *others)])
        return _HuberByTarget(thresholds)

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
    """A stand-in with curvature, by which a quantile fit finds the rows near its plane."""

    q: float = 0.5
    height: float = 1.0
    width: float = 1.0

    damped = True

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        error = score - y
        share = np.clip(error / self.width, -self.q, 1 - self.q)
        slope = self.height * share
        return slope * (error - 0.5 * self.width * share), slope
