"""What the rest of slopewise may ask of a loss. A loss sees scores and targets, and never X."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.losses.links import Link
from slopewise.losses.registry import Registry

#: Every loss that has a name of its own. A subclass enters itself, and has a default for each of
#: its extra parameters.
NAMED = Registry()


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


class Loss(ABC):
    """A convex function ℓ(s, y) of a row's score and target, which is never negative.

    Scores, targets and slopes are (outputs, rows) arrays, of NumPy or of CuPy. What a result's
    truth rests on has no default: each loss states its link, its derivatives and its certificate.
    """

    link: Link

    def __init_subclass__(cls) -> None:
        NAMED.enter(cls)

    # ---- Names

    @property
    def name(self) -> str:
        """As it is passed to `fit`, and kept in a model."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        """Of the model, such as "Least squares"."""
        raise NotImplementedError

    @property
    def heading(self) -> str:
        """The title, with any extra parameter that the user chose."""
        return self.title

    @property
    def ratio(self) -> str:
        """What exp(coefficient) is called, where that means something."""
        return self.link.ratio

    @property
    def format_version(self) -> int:
        """The first format of the model file that knows it."""
        return 2

    # ---- Extra parameters: a quantile, a variance's power, Huber's threshold

    #: The option that sets the extra parameter.
    option: ClassVar[str | None] = None
    #: Whether each target has a value of its own.
    per_target: ClassVar[bool] = False

    @property
    def extra_parameters(self) -> tuple[float, ...]:
        """The numbers that a model keeps beside the name."""
        return ()

    @classmethod
    def from_parameters(cls, values: Sequence[float]) -> Self:
        """The loss that has these `extra_parameters`."""
        return cls(*values)

    @property
    def needs_scale(self) -> bool:
        """Whether a parameter is still to be set, by `scaled`, from the size of the residuals."""
        return False

    def scaled(self, scale: float) -> Loss:
        """The loss for residuals of this robust standard deviation."""
        return self

    def scale_note(self, parameters: Sequence[float]) -> str:
        """Tells the user what `scaled` chose for each target."""
        raise NotImplementedError

    def joined(self, others: Sequence[Loss]) -> Loss:
        """One loss for all the targets, from this one of the first and those of the others."""
        return self

    # ---- Targets

    #: Whether a row has a score for each class, of which only the differences matter.
    coupled: ClassVar[bool] = False

    @property
    def classifies(self) -> bool:
        """Whether the target is a single row of class numbers."""
        return False

    @property
    def binary(self) -> bool:
        """Whether it is of two classes, with one score for the second."""
        return self.classifies and not self.coupled

    @property
    def domain(self) -> str:
        """Why the loss refuses the targets that `invalid` marks."""
        return ""

    def invalid(self, y: Array) -> Array | None:
        """Marks the targets that are impossible under this loss."""
        return None

    def check(self, targets: Targets) -> None:
        """Refuse targets that are each possible, but leave nothing to fit."""
        return

    # ---- Derivatives

    #: Whether it depends on score − target alone, so that the target's origin is free.
    shift_invariant: ClassVar[bool] = False
    #: Whether it has a second derivative, and whether that is a constant.
    smooth: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    #: Whether the second derivative is zero over whole ranges, so that Newton's steps need damping.
    damped: ClassVar[bool] = False
    #: The largest second derivative in the score, where one is known.
    curvature_bound: ClassVar[float | None] = None
    #: Multiplies the penalty: alpha is stated for half the squared error, the cost for all of it.
    penalty_factor: ClassVar[float] = 1.0

    @property
    def separable(self) -> bool:
        """Whether the cost can fall for ever along a direction, leaving no finite optimum."""
        return False

    @abstractmethod
    def value_and_gradient(self, score: Array, y: Array) -> tuple[Array, Array]:
        """The loss of each row, and its slope in the score."""

    @abstractmethod
    def curvature(self, score: Array, y: Array, slope: Array) -> Array:
        """The second derivative in the score."""

    def damped_curvature(self, score: Array, y: Array, slope: Array, damping: float) -> Array:
        """`curvature`, moved by the share `damping` toward that of a parabola above the loss."""
        return self.curvature(score, y, slope)

    def hessian_product(self, curvature: Array, change: Array) -> Array:
        """How the slope answers a small change of the score."""
        return curvature * change

    @abstractmethod
    def typical_curvature(self, targets: Targets, cost: Callable[[], float]) -> float:
        """A rough mean of the second derivative, to weigh the data against a penalty.

        `cost` returns that of the intercept-only fit, which may take a pass.
        """

    @abstractmethod
    def conjugate_gap(self, score: Array, y: Array, slope: Array, change: Array) -> tuple[Any, Any]:
        """The loss's part of the certificate, for the dual slopes u = slope − change.

        Returns a bound on each row's Fenchel–Young gap ℓ(score) + ℓ*(u) − u·score, and the largest
        share of itself by which any u lies outside the domain of ℓ*. That is infinite if the
        bound does not hold.
        """

    # ---- The compiled descent loop

    #: Whether the loss has a `formula`.
    compilable: ClassVar[bool] = False

    @staticmethod
    def formula(score: Any, y: Any, parameter: Any, /) -> tuple[Any, Any]:
        """`value_and_gradient` in arithmetic and ufuncs alone, so that one text serves NumPy, CuPy
        and Numba. It therefore selects by multiplying with 0 or 1, and never by a branch."""
        raise NotImplementedError

    @property
    def parameter(self) -> Any:
        """The last argument of `formula`."""
        return 0.0

    # ---- Constant fits

    @abstractmethod
    def intercept_only(self, targets: Targets) -> Any:
        """The best constant score for each output, or one near it."""

    def null_cost(self, targets: Targets, intercept: Array | None) -> Array:
        """The cost of each target at a column of constant scores, or without one at zero."""
        constant = intercept
        if constant is None:
            constant = np.zeros((1, 1))

        def row_losses(y: Array, offset: Any) -> Array:
            values, _ = self.value_and_gradient(to_device_of(constant, y) + offset, y)
            return values

        return targets.average(row_losses)

    def saturated_score(self, y: Array) -> Array:
        """A finite score that fits each target perfectly, or very nearly."""
        return self.link(y)

    # ---- Predictions

    def mean(self, score: Array) -> Array:
        """The prediction that a score stands for."""
        return self.link.mean(score)

    def mean_slope(self, score: Array) -> Any:
        return self.link.mean_slope(score)

    def mean_gradient(self, score: Array, output: int) -> Array:
        """The derivative of one output's prediction in each of the scores."""
        gradient = np.zeros_like(score)
        gradient[output] = self.mean_slope(score[output])
        return gradient

    def probabilities(self, score: Array) -> Array:
        """Of a loss that classifies: (classes, rows)."""
        raise NotImplementedError

    def classify(self, score: Array, threshold: float | None = None) -> Array:
        """Of a loss that classifies: the number of each row's likeliest class. With two classes
        and a `threshold`, 1 where the second has at least that probability."""
        raise NotImplementedError

    # ---- Inference

    #: Whether `curvature` is the same for every target, and so equals `information`. Otherwise
    #: the observed and the expected Hessian differ.
    canonical: ClassVar[bool] = False

    @property
    @abstractmethod
    def errors(self) -> tuple[str, ...]:
        """The kinds of standard errors that it has, the default first."""

    @property
    def dispersed(self) -> bool:
        """Whether the variance has a free scale, which is estimated from the residuals."""
        return False

    @property
    def deviance(self) -> bool:
        """Whether it is half a deviance that is worth showing, with the dispersion."""
        return False

    @abstractmethod
    def information(self, score: Array, y: Array, slope: Array) -> Array:
        """The curvature to be expected if the model is true: the Fisher information."""

    def log_likelihood(self, targets: Targets, cost: float, dispersion: float) -> float | None:
        """Of one observation, on average. None where the loss is of no likelihood."""
        return None
