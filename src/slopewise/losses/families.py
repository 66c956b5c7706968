"""Families: how a target is distributed about its mean μ, whichever link gives that mean."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slopewise.arrays import LOG_2, TINY, Array, to_device_of, to_host
from slopewise.errors import InputError, require_number
from slopewise.losses.base import Targets
from slopewise.losses.links import Derivatives, Link, PositiveLink, ProbabilityLink
from slopewise.losses.registry import Registry

FAMILIES = Registry()

#: A probability this near to 0 or 1 stands in for those, which no finite score predicts.
NEARLY_CERTAIN = 1e-3
#: A dispersion below this is that of a perfect fit, whose likelihood is unbounded.
MIN_DISPERSION = 1e-14
#: A share of y that is just beyond the rounding of μ − y.
CURVATURE_EXCESS = 1e-15


@dataclass(frozen=True)
class Family(ABC):
    """Its loss is half the deviance. Its fields are its extra parameters, which a model saves.

    The attributes and methods mean what those of `Loss` do.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    errors: ClassVar[tuple[str, ...]]
    classifies: ClassVar[bool]
    separable: ClassVar[bool]
    dispersed: ClassVar[bool]
    deviance: ClassVar[bool]
    domain: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        FAMILIES.enter(cls)

    @abstractmethod
    def is_convex_with(self, link: Link) -> bool:
        """Whether the facts that the link states make the loss convex in the score."""

    @abstractmethod
    def derivatives(self, link: Any, score: Array, y: Array) -> Derivatives:
        """The loss of each row, with its slope and its curvature in the score."""

    @abstractmethod
    def information(self, link: Any, score: Array) -> Array:
        """(dμ/ds)² / V(μ), for the family's variance function V."""

    @abstractmethod
    def nearest_mean(self, y: Array) -> Array:
        """The targets, moved just inside the range of the means."""

    def invalid(self, y: Array) -> Array | None:
        return None

    def check(self, targets: Targets) -> None:
        return

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        return None


@dataclass(frozen=True)
class BinomialFamily(Family):
    """A target of 0 or 1, with the loss −log μ for a 1 and −log(1 − μ) for a 0."""

    name = "binomial"
    title = "Binomial regression"
    errors = ("classical", "robust")
    classifies = True
    separable = True
    dispersed = False
    deviance = False

    def is_convex_with(self, link: Link) -> bool:
        return isinstance(link, ProbabilityLink) and link.log_concave

    def derivatives(self, link: ProbabilityLink, score: Array, y: Array) -> Derivatives:
        is_one = y > 0
        pairs = zip(link.log_mean(score), link.log_complement(score), strict=True)
        return Derivatives(*(-np.where(is_one, for_one, for_zero) for for_one, for_zero in pairs))

    def information(self, link: ProbabilityLink, score: Array) -> Array:
        # μ′² / (μ·(1 − μ)) is the product of (log μ)′ and −(log(1 − μ))′.
        _, log_mean_slope, _ = link.log_mean(score)
        _, log_complement_slope, _ = link.log_complement(score)
        return -log_mean_slope * log_complement_slope

    def nearest_mean(self, y: Array) -> Array:
        return np.clip(y, NEARLY_CERTAIN, 1 - NEARLY_CERTAIN)

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float:
        return -cost


class PositiveFamily(Family):
    """Counts or amounts, whose mean is above 0.

    A subclass gives its loss as a function of m = log μ, and the chain rule does the rest. Under
    the log link, m is the score itself.
    """

    errors: ClassVar[tuple[str, ...]] = ("robust", "classical")
    classifies = False
    deviance = True

    @abstractmethod
    def value_and_slope(self, log_mean: Array, y: Array) -> tuple[Array, Array]:
        """The loss of each row, and its derivative in m."""

    @abstractmethod
    def curvature(self, log_mean: Array, y: Array, slope: Array) -> Array:
        """The second derivative in m."""

    @abstractmethod
    def expected_curvature(self, log_mean: Array) -> Array:
        """`curvature` at y = μ, which is μ² / V(μ)."""

    def derivatives(self, link: PositiveLink, score: Array, y: Array) -> Derivatives:
        log_mean, first, second = link.log_mean(score)
        value, slope = self.value_and_slope(log_mean, y)
        curvature = self.curvature(log_mean, y, slope)
        return Derivatives(value, slope * first, curvature * first**2 + slope * second)

    def information(self, link: PositiveLink, score: Array) -> Array:
        log_mean, first, _ = link.log_mean(score)
        return self.expected_curvature(log_mean) * first**2

    def is_convex_with(self, link: Link) -> bool:
        """The loss is convex in m, and so in the score if m is a linear function of that."""
        return isinstance(link, PositiveLink) and link.log_concave and link.log_convex

    def nearest_mean(self, y: Array) -> Array:
        return y + TINY

    def invalid(self, y: Array) -> Array:
        return y < 0

    def check(self, targets: Targets) -> None:
        if not targets.mean.all():
            raise InputError("The target is 0 in every row, so there is no rate to fit.")


@dataclass(frozen=True)
class PoissonFamily(PositiveFamily):
    """V(μ) = μ. The loss is μ − y − y·log(μ/y)."""

    name = "poisson"
    title = "Poisson regression"
    domain = "takes counts, which are never negative"
    separable = True  # rows of zero can be fitted ever better
    dispersed = False

    @staticmethod
    def formula(log_mean: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        slope = np.exp(log_mean) - y
        log_y = np.log(y + y + TINY) - LOG_2
        return slope - y * (log_mean - log_y), slope

    def value_and_slope(self, log_mean: Array, y: Array) -> tuple[Array, Array]:
        return self.formula(log_mean, y, 0.0)

    def curvature(self, log_mean: Array, y: Array, slope: Array) -> Array:
        """μ, from slope = μ − y. The excess keeps it above 0 where μ is lost beside y."""
        return slope + y * (1 + CURVATURE_EXCESS)

    def expected_curvature(self, log_mean: Array) -> Array:
        return np.exp(log_mean)

    def is_convex_with(self, link: Link) -> bool:
        """Then both μ and −y·log μ are convex."""
        return isinstance(link, PositiveLink) and link.convex and link.log_concave

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float:
        from scipy.special import gammaln

        def saturated(y: Array, offset: Any) -> Array:
            """The log-likelihood at μ = y: y·log y − y − log y!."""
            log_y = np.log(np.where(y > 0, y, 1.0))
            log_factorial = to_device_of(gammaln(to_host(y) + 1), y)
            return y * log_y - y - log_factorial

        return float(targets.average(saturated)[0]) - cost


@dataclass(frozen=True)
class GammaFamily(PositiveFamily):
    """V(μ) = μ². The loss is y/μ − 1 − log(y/μ)."""

    name = "gamma"
    title = "Gamma regression"
    domain = 'takes only numbers above 0. With zeros, use the "tweedie" loss'
    separable = False
    dispersed = True

    @staticmethod
    def formula(log_mean: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        log_ratio = np.log(y) - log_mean
        excess = np.expm1(log_ratio)  # y/μ − 1
        return excess - log_ratio, -excess

    def value_and_slope(self, log_mean: Array, y: Array) -> tuple[Array, Array]:
        return self.formula(log_mean, y, 0.0)

    def curvature(self, log_mean: Array, y: Array, slope: Array) -> Array:
        return y * np.exp(-log_mean)

    def expected_curvature(self, log_mean: Array) -> Array:
        return np.ones_like(log_mean)

    def invalid(self, y: Array) -> Array:
        return y <= 0

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        if not dispersion > MIN_DISPERSION:
            return None
        shape = 1 / dispersion
        mean_log_y = float(targets.average(lambda y, offset: np.log(y))[0])
        return shape * (math.log(shape) - 1 - cost) - math.lgamma(shape) - mean_log_y


@dataclass(frozen=True)
class TweedieFamily(PositiveFamily):
    """V(μ) = μ^power, for a power between Poisson's 1 and Gamma's 2."""

    power: float = 1.5

    name = "tweedie"
    title = "Tweedie regression"
    domain = "takes amounts, which are never negative"
    separable = True
    dispersed = True

    def __post_init__(self) -> None:
        require_number("Tweedie's power", self.power, 1, 2)

    @staticmethod
    def formula(log_mean: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        # With t = log(μ/y), a = 2 − power and b = power − 1, the loss is
        #     y^a · ((exp(a·t) − 1)/a + (exp(−b·t) − 1)/b),
        # which keeps its digits near t = 0. At y = 0 it is μ^a / a.
        a = 2 - parameter
        b = parameter - 1
        is_zero = 1.0 * (y == 0)
        log_y = np.log(y + is_zero)
        t = log_mean - log_y
        rising = np.expm1(a * t * (1 - is_zero)) + is_zero
        falling = np.expm1(-b * t * (1 - is_zero))
        size = np.exp(a * (log_y + is_zero * t))
        return size * (rising / a + falling / b), size * (rising - falling)

    def value_and_slope(self, log_mean: Array, y: Array) -> tuple[Array, Array]:
        return self.formula(log_mean, y, self.power)

    def curvature(self, log_mean: Array, y: Array, slope: Array) -> Array:
        return self.expected_curvature(log_mean) - (self.power - 1) * slope

    def expected_curvature(self, log_mean: Array) -> Array:
        return np.exp((2 - self.power) * log_mean)
