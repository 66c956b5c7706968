"""The penalties that users choose, and `Penalty`, which is what a solver sees of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import require_choice, require_number


class Quadratic(NamedTuple):
    """strength/2 · w'Sw, for the parameters w of one term. A 1-D `matrix` is the diagonal of S."""

    parameters: slice | Array
    matrix: Array
    strength: float

    @property
    def is_diagonal(self) -> bool:
        return self.matrix.ndim == 1


class Smooth(NamedTuple):
    """The parameters of a spline or a random effect, with the S of each of its strengths."""

    parameters: slice
    matrices: list[Array]


class Penalty:
    """Σ l1·|θ| + θ'Qθ/2 on each output's `size` parameters, where Q is the sum of the `blocks`."""

    def __init__(self, size: int, l1: Array | None, blocks: Sequence[Quadratic]) -> None:
        self.size = size
        self.l1 = l1
        self.blocks = tuple(blocks)
        #: The blocks that are not diagonal.
        self.coupling: list[Quadratic] = []
        #: The sum of those that are, or None if there is no block of either kind.
        self.ridge: Array | None = None
        if not blocks:
            return
        self.ridge = np.zeros(size)
        for block in blocks:
            if block.is_diagonal:
                self.ridge[block.parameters] += block.strength * block.matrix
            else:
                self.coupling.append(block)

    def __bool__(self) -> bool:
        return self.l1 is not None or self.ridge is not None

    def with_ridge(self, weights: Array, strength: float) -> Penalty:
        block = Quadratic(slice(None), weights, strength)
        return Penalty(len(weights), self.l1, (*self.blocks, block))

    def __add__(self, other: Penalty) -> Penalty:
        """At most one of the two may have an L1 part."""
        if not self:
            return other
        if not other:
            return self
        l1 = self.l1
        if l1 is None:
            l1 = other.l1
        return Penalty(self.size, l1, self.blocks + other.blocks)

    def restricted(self, chosen: Array) -> Penalty:
        """On the parameters that the mask `chosen` marks, with the others at zero."""
        new_places = np.cumsum(chosen) - 1
        blocks = []
        for block in self.blocks:
            kept = chosen[block.parameters]
            matrix = block.matrix[kept]
            if not block.is_diagonal:
                matrix = matrix[:, kept]
            blocks.append(Quadratic(new_places[block.parameters][kept], matrix, block.strength))
        l1 = self.l1
        if l1 is not None:
            l1 = l1[chosen]
        return Penalty(int(new_places[-1]) + 1, l1, blocks)

    def matvec(self, theta: Array) -> Any:
        """Qθ for each row of `theta`: the gradient of the quadratic part. Without one, 0.0."""
        if self.ridge is None:
            return 0.0
        product = self.ridge * theta
        for parameters, matrix, strength in self.coupling:
            product[:, parameters] += strength * np.dot(theta[:, parameters], matrix)
        return product

    def matrix(self) -> Array:
        """Q."""
        if self.ridge is None:
            return np.zeros((self.size, self.size))
        whole = np.diag(self.ridge)
        for parameters, matrix, strength in self.coupling:
            if isinstance(parameters, slice):
                whole[parameters, parameters] += strength * matrix
            else:
                whole[np.ix_(parameters, parameters)] += strength * matrix
        return whole

    def diagonal(self) -> Array | float:
        """Of Q. Without a quadratic part, 0.0."""
        if self.ridge is None:
            return 0.0
        diagonal = self.ridge.copy()
        for parameters, matrix, strength in self.coupling:
            diagonal[parameters] += strength * matrix.diagonal()
        return diagonal

    def value(self, theta: Array) -> Array:
        """For each output."""
        value = np.zeros(len(theta))
        if self.ridge is not None:
            value = np.vecdot(theta, self.matvec(theta)) / 2
        if self.l1 is not None:
            value += np.dot(np.abs(theta), self.l1)
        return value


NO_PENALTY = Penalty(0, None, ())


@dataclass(frozen=True)
class ElasticNet:
    """alpha·(l1_ratio·|w|₁ + (1 − l1_ratio)/2·|w|²). `alpha="cv"` chooses by cross-validation.

    With `standardize`, each coefficient is penalised in standard deviations of its column.
    """

    alpha: float | Literal["cv"]
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.alpha, str):
            require_choice("alpha", self.alpha, ["cv"])
        else:
            require_number("alpha", self.alpha, 0, ends="[)")
        require_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")

    @property
    def name(self) -> str:
        if self.l1_ratio == 0:
            return "ridge"
        if self.l1_ratio == 1:
            return "lasso"
        return "elastic net"

    def over(self, scale: Array, alpha: float) -> Penalty:
        """At `alpha`, for parameters with columns of the given scale. Scale 0 goes unpenalised."""
        if not scale.any():
            return NO_PENALTY
        l1 = None
        if self.l1_ratio > 0:
            l1 = alpha * self.l1_ratio * scale
        blocks = []
        if self.l1_ratio < 1:
            blocks.append(Quadratic(slice(None), scale**2, alpha * (1 - self.l1_ratio)))
        return Penalty(len(scale), l1, blocks)


@dataclass(frozen=True)
class Ridge(ElasticNet):
    """Shrinks every coefficient toward zero."""

    l1_ratio: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """Sets the coefficients of the least useful columns to exactly zero."""

    l1_ratio: float = field(default=1.0, init=False, repr=False)
