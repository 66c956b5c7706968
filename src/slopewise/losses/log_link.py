"""Half the deviance of a target whose mean μ is exp(score), and whose variance is φ·μ^power."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slopewise.arrays import LOG_2, Array, to_device_of, to_host
from slopewise.errors import InputError, require_number
from slopewise.losses.base import Loss, Targets


class LogLink(Loss):
    """The slope is (μ − y)·μ^(1 − power). For a power from 1 to 2 the loss is convex."""

    power: float
    errors = ("robust", "classical")
    deviance = True
    ratio: ClassVar[str] = "ratio"
    separable: ClassVar[bool] = True  # rows of zero can be fitted ever better

    def invalid(self, y: Array) -> Array:
        return y < 0

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        return np.exp((2 - self.power) * score)

    def mean(self, score: Array) -> Array:
        return np.exp(score)

    mean_slope = mean

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def intercept_only(self, targets: Targets) -> Any:
        if not targets.has_offset:
            return np.log(targets.mean)
        p = self.power  # the slopes sum to zero where exp(intercept) is this ratio
        observed = targets.average(lambda y, offset: y * np.exp((1 - p) * offset))
        return np.log(observed / targets.average(lambda y, offset: np.exp((2 - p) * offset)))

    def check(self, targets: Targets) -> None:
        if not targets.mean.all():
            raise InputError("The target is 0 in every row, so there is no rate to fit.")

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return float(targets.mean[0]) ** (2 - self.power)


@dataclass(frozen=True)
class Poisson(LogLink):
    name = "poisson"
    title = "Poisson regression"
    domain = "takes counts, which are never negative"
    power, ratio = 1.0, "rate ratio"

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        slope = np.exp(score) - y
        return slope - y * (score - (np.log(y + y + 1e-300) - LOG_2)), slope

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return slope + y * (1 + 1e-15)  # never 0, even where the mean is lost beside y

    information = curvature

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float:
        from scipy.special import gammaln

        def saturated(y: Array, offset: Any) -> Array:
            return y * np.log(y + (y == 0)) - y - to_device_of(gammaln(to_host(y) + 1), y)

        return float(targets.average(saturated)[0]) - cost


@dataclass(frozen=True)
class Gamma(LogLink):
    name = "gamma"
    title = "Gamma regression"
    domain = 'takes only numbers above 0. With zeros, use the "tweedie" loss'
    power, format_version = 2.0, 2
    separable, dispersed = False, True

    def invalid(self, y: Array) -> Array:
        return y <= 0

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        log_ratio = np.log(y) - score
        excess = np.expm1(log_ratio)  # y/μ − 1
        return excess - log_ratio, -excess

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return y * np.exp(-score)

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        if not dispersion > 1e-14:
            return None
        shape, log_y = 1 / dispersion, float(targets.average(lambda y, offset: np.log(y))[0])
        return shape * (math.log(shape) - 1 - cost) - math.lgamma(shape) - log_y


@dataclass(frozen=True)
class Tweedie(LogLink):
    """For amounts that are often exactly zero. Power 1 is the Poisson loss, and 2 the Gamma."""

    power: float = 1.5
    name = "tweedie"
    title = "Tweedie regression"
    option = "power"
    domain = "takes amounts, which are never negative"
    dispersed, format_version = True, 2

    def __post_init__(self) -> None:
        require_number("Tweedie's power", self.power, 1, 2, ends="[]")

    @property
    def parameter(self) -> float:
        return self.power

    @property
    def heading(self) -> str:
        return f"{self.title} (power {self.power:g})"

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        # With t = log(μ/y), a = 2 − power and b = power − 1, the loss is y^a·((e^at − 1)/a +
        # (e^−bt − 1)/b), which keeps its digits near t = 0. At y = 0 it is μ^a/a.
        a, b, zero = 2 - parameter, parameter - 1, 1.0 * (y == 0)
        log_y = np.log(y + zero)
        t = score - log_y
        up, down = np.expm1(a * t * (1 - zero)), np.expm1(-b * t * (1 - zero))
        size = np.exp(a * (log_y + zero * t))
        return size * ((up + zero) / a + down / b), size * (up + zero - down)

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return self.information(score, y, slope) - (self.power - 1) * slope
