"""What may be asked of a Hessian, however it is held."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.basis import Basis
from slopewise.solve.curvature import Curvature
from slopewise.solve.problem import TINY, Problem
from slopewise.solve.redundancy import Independent, Redundant

#: Past this variance inflation, a direction's curvature is lost in rounding. It is then given the
#: inverse of this as a share of its columns' curvature, so that a slope along it is still followed.
LOST_VIF = 1e13
#: Without a factor, each direction is taken to have at least this share of its columns' curvature.
MIN_CURVATURE = 1e-9
#: A row with less slope and curvature than this has been fitted perfectly.
SATURATED = 1e-7
#: What rounding may hide in a gradient, as a share of its typical term, with room to spare.
GRADIENT_ROUNDING = 4e-14


def lost_curvature(problem: Problem) -> float:
    """That of a row so far down a tail that its slope is lost in the sum of the others'."""
    return GRADIENT_ROUNDING * problem.design.count * problem.typical_curvature


def saturation_level(problem: Problem) -> float:
    """The curvature below which a row may have run off to infinity, or 0 if none can."""
    if not problem.may_separate:
        return 0.0
    return max(SATURATED * min(problem.typical_curvature, 1.0), lost_curvature(problem))


class Hessian:
    """Of the rows of `problem`, which may be a sample of those being fitted.

    Gradients and directions are (outputs, 1 + features). Redundant columns are no part of H, and
    nor is a shift common to all of softmax's classes. This class alone knows H only by its products
    and a bound, which is all that a certificate needs.
    """

    #: Whether some direction has too little curvature for a short step to prove an optimum finite.
    near_singular = False
    #: Whether its sums are in single precision.
    float32 = False
    #: The independent columns beside eliminated levels, if it has any.
    independent: Independent | None = None

    def __init__(self, problem: Problem, curvature: Curvature, basis: Basis | None = None) -> None:
        """`basis` has the independent axes that it works in, if those have been looked for."""
        self.problem = problem
        self.curvature = curvature
        self.basis = basis

    @property
    def redundant(self) -> Redundant:
        """A method that needed no basis has stored no column as 0."""
        if self.basis is None:
            return {}
        return self.basis.redundant

    def matvec(self, direction: Array) -> Array:
        """H·direction."""
        design, curvature, float32 = self.problem.design, self.curvature, self.float32

        def on_block(block: Block) -> Array:
            values = curvature(block)
            if float32:
                block = block.float32()
            return block.rmatvec(curvature.times(values, block.matvec(direction)))

        return design.rows.reduce(on_block) / design.weight + self.problem.penalty.matvec(direction)

    def solve(self, gradient: Array) -> Array:
        """H⁻¹·gradient."""
        raise NotImplementedError

    def inverse_products(self, gradients: Array) -> Array:
        """G·H⁻¹·G', for rows G of gradients of one output."""
        return np.inner(gradients, self.solve(gradients))

    def inverse_block(self, parameters: Array | slice) -> Array:
        """The rows and columns of H⁻¹ for some parameters.

        Where outputs are coupled, parameters are numbered through one output after another.
        Otherwise all outputs have the same H, and this and the next two methods are of one.
        """
        raise NotImplementedError

    def inverse_diagonal(self, parameters: Array | slice) -> Array:
        """The diagonal of `inverse_block`, for one term's parameters, however many they are."""
        return self.inverse_block(parameters).diagonal()

    @property
    def estimates_diagonal(self) -> bool:
        """Whether `inverse_diagonal` is an estimate, as `LevelSystem.inverse_diagonal` states."""
        return False

    def log_determinant(self) -> float:
        """log|H|. Where that would take too long, a `FitError` says so at once."""
        raise NotImplementedError

    def inverse_form(self, gradient: Array) -> float:
        """g'H⁻¹g, or without a factor a bound on it."""
        centres, diagonal = self.diagonal_bound
        centred = gradient - centres * gradient[:, :1]
        return float(np.vdot(centred, centred / diagonal))

    def is_exact(self, problem: Problem, theta: Array) -> bool:
        """Whether it is factored, and is the problem's very Hessian at `theta`."""
        return False

    def known_product(self, direction: Array) -> Array | None:
        """For least squares: X'AX·direction in full precision, or None if that takes a pass."""
        design = self.problem.design
        if design.has_gram and not design.known.float32:
            return 2 * np.dot(direction, design.gram)
        return None

    @cached_property
    def diagonal_bound(self) -> tuple[Array, Array]:
        """The columns' centres, and a diagonal that is taken to lie below H on centred columns."""
        centres, diagonal = self._typical_diagonal
        return centres, self._least_curvature(diagonal)

    @cached_property
    def _typical_diagonal(self) -> tuple[Array, Array]:
        """The columns' centres, and their variances times the typical curvature."""
        design = self.problem.design
        mean, square = design.moments
        variance = np.append(1.0, np.where(design.spread > 0, design.spread**2, square))
        centres = np.zeros(design.width + 1)
        if design.intercept:
            centres[1:] = mean
        return centres, self.problem.typical_curvature * variance

    def _least_curvature(self, diagonal: Array) -> Array:
        """The ridge, or `MIN_CURVATURE` of the diagonal if that is more."""
        ridge = self.problem.penalty.ridge
        if ridge is None:
            return np.maximum(MIN_CURVATURE * diagonal, TINY)
        return np.maximum(MIN_CURVATURE * diagonal, ridge + TINY)


class Factored(Hessian, ABC):
    """A Hessian with H⁻¹ = RR' + D⁻¹, where D is the block of any eliminated levels."""

    #: R, over the parameters.
    root: Array

    def _is_at(self, problem: Problem, theta: Array) -> bool:
        same_point = problem.loss.quadratic or self.curvature.theta is theta
        return same_point and self.problem is problem and not self.curvature.damping

    @abstractmethod
    def rank(self) -> int:
        """The number of independent columns, eliminated levels included."""

    @abstractmethod
    def level_rank(self, columns: Sequence[int]) -> int:
        """That of the constant and the levels of some eliminated columns."""

    @abstractmethod
    def null_space(self) -> Array:
        """For each redundant column, a change of the parameters that are not eliminated which
        changes no score, or none that the levels cannot undo."""

    @abstractmethod
    def variance_inflation(self) -> Array:
        """1 / (1 − R²) of each feature on the others, within any eliminated levels."""

    @abstractmethod
    def within_form(self, theta: Array) -> float:
        """θ'Hθ for one output's parameters, with the eliminated levels moved to make it least."""

    def connected_sets(self, first: int, second: int) -> tuple[Array, Array] | None:
        """The connected set of each level of two eliminated columns, or None if there is one set.

        A level without rows has −1. It takes no pass.
        """
        return None

    def level_leverage(self) -> Array | None:
        """Parameters whose score stands for a row's x'D⁻¹x, if there are eliminated levels."""
        return None


class Diagonal(Hessian):
    """As if the centred columns were uncorrelated, and all rows of the typical curvature."""

    def solve(self, gradient: Array) -> Array:
        centres, diagonal = self._typical_diagonal
        centred = gradient - centres * gradient[:, :1]
        step = centred / (diagonal + self.problem.penalty.diagonal() + TINY)
        step[:, 0] -= step @ centres
        return step

    def inverse_form(self, gradient: Array) -> float:
        return float(np.vdot(gradient, self.solve(gradient)))
