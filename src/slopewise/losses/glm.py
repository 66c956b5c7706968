"""The loss of a generalized linear model: any family with any link that keeps it convex."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.errors import InputError
from slopewise.losses.base import Loss, Targets
from slopewise.losses.conjugate_gaps import convex_gap
from slopewise.losses.families import FAMILIES, Family
from slopewise.losses.links import LINKS, Link, ProbabilityLink


class BaseGLM(Loss):
    """Half the deviance of `family`, at the mean that `link` gives.

    Nothing here assumes more than convexity. A pair with a name of its own is a subclass, which
    may fuse the two into one fast formula and state a sharper certificate.
    """

    family: Family

    # ---- Names and facts, which are the family's

    @property
    def name(self) -> str:
        return f"{self.family.name}({self.link.name})"

    @property
    def title(self) -> str:
        return f"{self.family.title} ({self.link.name} link)"

    @property
    def extra_parameters(self) -> tuple[float, ...]:
        return astuple(self.family)

    @property
    def classifies(self) -> bool:
        return self.family.classifies

    @property
    def domain(self) -> str:
        return self.family.domain

    @property
    def separable(self) -> bool:
        return self.family.separable

    @property
    def errors(self) -> tuple[str, ...]:
        return self.family.errors

    @property
    def dispersed(self) -> bool:
        return self.family.dispersed

    @property
    def deviance(self) -> bool:
        return self.family.deviance

    def invalid(self, y: Array) -> Array | None:
        return self.family.invalid(y)

    def check(self, targets: Targets) -> None:
        self.family.check(targets)

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        return self.family.log_likelihood(targets, cost, dispersion)

    # ---- Derivatives

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        value, slope, _ = self.family.derivatives(self.link, score, y)
        return value, slope

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        _, _, curvature = self.family.derivatives(self.link, score, y)
        # Where the loss is nearly straight, rounding could leave a slope with no curvature.
        return np.maximum(curvature, EPSILON * np.abs(slope))

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        return self.family.information(self.link, score)

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        return float(self.family.information(self.link, self.link(targets.mean))[0])

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        def slope_at(other_score: Array) -> Array:
            return self.value_and_gradient(other_score, y)[1]

        return convex_gap(slope_at, score, slope, self.curvature(score, y, slope), change)

    # ---- Constant fits

    def intercept_only(self, targets: Targets) -> Any:
        score = self.link(targets.mean)
        if not targets.has_offset:
            return score
        mean_offset = targets.average(lambda y, offset: offset[None])
        return score - mean_offset

    def saturated_score(self, y: Array) -> Array:
        return self.link(self.family.nearest_mean(y))

    # ---- Two classes

    def probabilities(self, score: Array) -> Array:
        return cast(ProbabilityLink, self.link).probabilities(score)

    def classify(self, score: Array, threshold: float | None = None) -> Array:
        if threshold is None:
            is_second = score[0] > self._even_score
        else:
            is_second = score[0] >= float(self.link(threshold))
        return is_second.astype(np.intp)

    @cached_property
    def _even_score(self) -> float:
        """The score at which both classes are equally likely."""
        return float(self.link(0.5))


@dataclass(frozen=True)
class GLM(BaseGLM):
    """Any family with any link, as in `GLM(BinomialFamily(), Logit())`."""

    family: Family
    link: Link

    def __post_init__(self) -> None:
        family = self.family
        link = self.link
        if not (isinstance(family, Family) and isinstance(link, Link)):
            raise InputError("GLM takes a family and a link, as in GLM(BinomialFamily(), Logit()).")
        FAMILIES.require(family)
        LINKS.require(link)
        if not family.is_convex_with(link):
            raise InputError(
                f"The {family.name} loss is not known to be convex under the {link.name} link, so "
                "its optimum could not be certified. Choose another link, or state in this one's "
                "class which of log_concave, convex and log_convex hold."
            )
