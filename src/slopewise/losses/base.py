"""What the rest of slopewise may ask of a loss. A loss sees scores and targets, and never X."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from slopewise.arrays import Array, to_device_of

#: Every loss that a model can have, by name. A subclass enters itself.
NAMED: dict[str, type[Loss]] = {}
#: The largest change of a slope, over its curvature, for which `conjugate_gap` gives a bound.
TRUST_RADIUS = 0.5


class Targets(Protocol):
    """The targets of the rows being fitted."""

    @property
    def mean(self) -> Array:
        """The mean of each target, or the share of each class."""

    @property
    def has_offset(self) -> bool: ...

    def average(self, function: Callable[[Array, Any], Array]) -> Array:
        """The weighted mean of function(y, offset), for each target."""

    def quantile(self, q: float) -> list[float]:
        """Of each target, from a sample."""


@dataclass(frozen=True)
class Loss:
    """Scores, targets and slopes are (outputs, rows) arrays. No loss is ever negative."""

    name: ClassVar[str]
    title: ClassVar[str]
    #: The option that sets `parameter`, and whether each target has a value of its own.
    option: ClassVar[str | None] = None
    per_target: ClassVar[bool] = False
    #: Why the loss refuses the targets that `invalid` marks.
    domain: ClassVar[str] = ""

    #: The first format of the model file that knows it.
    format_version: ClassVar[int] = 1

    classifies: ClassVar[bool] = False
    #: Whether a row has a score for each class, of which only the differences matter.
    coupled: ClassVar[bool] = False
    #: Whether the cost can fall for ever along a direction, leaving no finite optimum.
    separable: ClassVar[bool] = False
    #: Whether it depends on score − target alone, so that the target's origin is free.
    shift_invariant: ClassVar[bool] = False
    #: Whether it has a second derivative, and whether that is a constant.
    smooth: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    #: Whether the second derivative is zero over whole ranges, so that Newton's steps need damping.
    damped: ClassVar[bool] = False
    #: The largest second derivative in the score, where one exists.
    curvature_bound: ClassVar[float | None] = None
    #: Multiplies the penalty: alpha is stated for half the squared error, the cost for all of it.
    penalty_factor: ClassVar[float] = 1.0

    #: The kinds of standard errors that it has, the default first.
    errors: ClassVar[tuple[str, ...]] = ("classical", "robust")
    #: Whether the variance has a free scale, which is estimated from the residuals.
    dispersed: ClassVar[bool] = False
    #: Whether it is half a deviance that is worth showing, with the dispersion.
    deviance: ClassVar[bool] = False
    #: What exp(coefficient) is called, where that means something.
    ratio: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            NAMED[cls.name] = cls

    @property
    def parameter(self) -> Any:
        return 0.0

    @property
    def heading(self) -> str:
        return self.title

    @property
    def needs_scale(self) -> bool:
        """Whether `parameter` is still to be set, by `scaled`, from the size of the residuals."""
        return False

    def scaled(self, scale: float) -> Loss:
        return self

    def scale_note(self, parameters: Sequence[float]) -> str:
        raise NotImplementedError

    def joined(self, others: Sequence[Loss]) -> Loss:
        """One loss for all the targets, from this one of the first and those of the others."""
        return self

    def invalid(self, y: Array) -> Array | None:
        """Marks the targets that are impossible under this loss."""
        return None

    def check(self, targets: Targets) -> None:
        """Refuse targets that are each possible, but leave nothing to fit."""

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any) -> tuple[Any, Any]:
        """The loss of each row, and its slope in the score.

        Arithmetic and ufuncs alone, so one text serves NumPy, CuPy and the compiled descent loop.
        """
        raise NotImplementedError

    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        return self.formula(score, y, self.parameter)

    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        """The second derivative in the score."""
        raise NotImplementedError

    def damped_curvature(self, score: Array, y: Array, slope: Array, damping: float) -> Array:
        """`curvature`, moved by the share `damping` toward that of a parabola above the loss."""
        return self.curvature(score, y, slope)

    def information(self, score: Array, y: Array, slope: Array) -> Array:
        """The curvature to be expected if the model is true. A canonical link has no other."""
        return self.curvature(score, y, slope)

    def hessian_product(self, curvature: Array, change: Array) -> Array:
        """How the slope answers a small change of the score."""
        return curvature * change

    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        """A bound on each row's Fenchel–Young gap ℓ(score) + ℓ*(u) − u·score at u = slope − change,
        and by what share of itself u lies outside the domain of ℓ*.

        This one holds where |ℓ‴| ≤ ℓ″ = h, and for softmax with h a class's probability. With
        r = |change| / h the gap is at most h·((1 − r)·log(1 − r) + r) ≤ h·r²(1 + r)/2.
        """
        size = np.abs(change)
        ratio = size / (self.curvature(score, y, slope) + 1e-300)
        return 0.5 * size * ratio * (1 + ratio), 0.0 if ratio.max() <= TRUST_RADIUS else np.inf

    def mean(self, score: Array) -> Array:
        """The prediction that a score stands for."""
        return score

    def mean_gradient(self, score: Array, output: int) -> Array:
        """The derivative of one output's prediction in each of the scores."""
        gradient = np.zeros_like(score)
        gradient[output] = self.mean_slope(score[output])
        return gradient

    def mean_slope(self, score: Array) -> Any:
        return 1.0

    def link(self, mean: Array) -> Array:
        """The score that predicts `mean`."""
        return mean

    def intercept_only(self, targets: Targets) -> Any:
        """The best constant score for each output, or one near it."""
        return self.link(targets.mean)

    def null_cost(self, targets: Targets, intercept: Array | None) -> Array:
        """The cost of each target at a column of constant scores, or without one at zero."""
        constant = np.zeros((1, 1)) if intercept is None else intercept
        return targets.average(
            lambda y, offset: self.value_and_gradient(to_device_of(constant, y) + offset, y)[0]
        )

    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        """A rough mean of the second derivative, to weigh the data against a penalty."""
        return self.curvature_bound or 1.0

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        """Of one observation, on average."""
        return None
