"""The Poisson, Gamma and Tweedie families with the log link."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import require_number
from slopewise.losses.base import Targets
from slopewise.losses.conjugate_gaps import self_concordant_gap
from slopewise.losses.families import GammaFamily, PoissonFamily, PositiveFamily, TweedieFamily
from slopewise.losses.glm import BaseGLM
from slopewise.losses.links import Log


class _PowerVariance(BaseGLM):
    """V(μ) = μ^power, for a power from 1 to 2. The slope is (μ − y)·μ^(1 − power).

    The score is log μ, so the family's formulas need no chain rule.
    """

    family: PositiveFamily
    power: float
    link = Log()
    compilable = True

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        return self.family.value_and_slope(score, y)

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        return self.family.curvature(score, y, slope)

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        return self.family.expected_curvature(score)

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return float(targets.mean[0]) ** (2 - self.power)

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        """The curvature is a sum of terms in exp(k·score) with |k| ≤ 1, so |ℓ‴| ≤ ℓ″."""
        return self_concordant_gap(self.curvature(score, y, slope), change)

    def intercept_only(self, targets: Targets) -> Any:
        if not targets.has_offset:
            return np.log(targets.mean)
        # The slopes sum to zero where exp(intercept) = observed / exposure.
        power = self.power
        observed = targets.average(lambda y, offset: y * np.exp((1 - power) * offset))
        exposure = targets.average(lambda y, offset: np.exp((2 - power) * offset))
        return np.log(observed / exposure)


@dataclass(frozen=True)
class Poisson(_PowerVariance):
    name = "poisson"
    title = PoissonFamily.title
    format_version = 1
    ratio = "rate ratio"
    family = PoissonFamily()
    formula = staticmethod(PoissonFamily.formula)
    power = 1.0
    canonical = True

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        return self.curvature(score, y, slope)


@dataclass(frozen=True)
class Gamma(_PowerVariance):
    name = "gamma"
    title = GammaFamily.title
    family = GammaFamily()
    formula = staticmethod(GammaFamily.formula)
    power = 2.0


@dataclass(frozen=True)
class Tweedie(_PowerVariance):
    """For amounts that are often exactly zero. Power 1 is the Poisson loss, and 2 the Gamma."""

    power: float = 1.5

    name = "tweedie"
    title = TweedieFamily.title
    option = "power"
    formula = staticmethod(TweedieFamily.formula)

    def __post_init__(self) -> None:
        require_number("Tweedie's power", self.power, 1, 2, ends="[]")

    @cached_property
    def family(self) -> TweedieFamily:  # type: ignore[override]
        return TweedieFamily(self.power)

    @property
    def parameter(self) -> float:
        return self.power

    @property
    def heading(self) -> str:
        return f"{self.title} (power {self.power:g})"
