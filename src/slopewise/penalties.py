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


class Smooth(NamedTuple):
    """The parameters of a curve or a pool, with the S of each of its strengths."""

    parameters: slice
    matrices: list[Array]


class Penalty:
    """Σ l1·|θ| + θ'Qθ/2 on each output's `size` parameters, where Q is the sum of the `blocks`."""

    def __init__(self, size: int, l1: Array | None, blocks: Sequence[Quadratic]) -> None:
        self.size, self.l1, self.blocks = size, l1, tuple(blocks)
        #: The blocks that are not diagonal, and the sum of those that are.
        self.coupling = [block for block in blocks if block.matrix.ndim == 2]
        self.ridge = np.zeros(size) if blocks else None
        for parameters, matrix, strength in blocks:
            if self.ridge is not None and matrix.ndim == 1:
                self.ridge[parameters] += strength * matrix

    def __bool__(self) -> bool:
        return self.l1 is not None or self.ridge is not None

    def with_ridge(self, weights: Array, strength: float) -> Penalty:
        block = Quadratic(slice(None), weights, strength)
        return Penalty(len(weights), self.l1, (*self.blocks, block))

    def __add__(self, other: Penalty) -> Penalty:
        """At most one has an L1 part."""
        l1, blocks = other.l1 if self.l1 is None else self.l1, (*self.blocks, *other.blocks)
        return Penalty(self.size, l1, blocks) if self and other else self or other

    def restricted(self, chosen: Array) -> Penalty:
        """On the parameters that the mask `chosen` marks, with the others at zero."""
        l1, places = None if self.l1 is None else self.l1[chosen], np.cumsum(chosen) - 1
        blocks = []
        for parameters, matrix, strength in self.blocks:
            kept = chosen[parameters]
            matrix = matrix[np.ix_(*[kept] * matrix.ndim)]
            blocks.append(Quadratic(places[parameters][kept], matrix, strength))
        return Penalty(int(places[-1]) + 1, l1, blocks)

    def matvec(self, theta: Array) -> Any:
        """Qθ for each row of `theta`: the gradient of the quadratic part."""
        product = 0.0 if self.ridge is None else self.ridge * theta
        for parameters, matrix, strength in self.coupling:
            product[:, parameters] += strength * np.dot(theta[:, parameters], matrix)  # type: ignore[index]
        return product

    def matrix(self) -> Array:
        """Q."""
        matrix = np.diag(np.zeros(self.size) if self.ridge is None else self.ridge)
        for parameters, own, strength in self.coupling:
            places = np.arange(self.size)[parameters]
            matrix[
                (parameters,) * 2 if isinstance(parameters, slice) else np.ix_(places, places)
            ] += strength * own
        return matrix

    def diagonal(self) -> Array | float:
        """Of Q."""
        diagonal = 0.0 if self.ridge is None else self.ridge.copy()
        for parameters, matrix, strength in self.coupling:
            diagonal[parameters] += strength * matrix.diagonal()  # type: ignore[index]
        return diagonal

    def value(self, theta: Array) -> Array:
        """For each output."""
        if self.ridge is None:
            return np.zeros(len(theta)) if self.l1 is None else np.dot(np.abs(theta), self.l1)
        value = np.vecdot(theta, self.matvec(theta)) / 2
        return value if self.l1 is None else value + np.dot(np.abs(theta), self.l1)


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
        return {0: "ridge", 1: "lasso"}.get(self.l1_ratio, "elastic net")  # type: ignore[call-overload]

    def over(self, scale: Array, alpha: float) -> Penalty:
        """At `alpha`, for parameters with columns of the given scale. Scale 0 goes unpenalised."""
        if not scale.any():
            return NO_PENALTY
        l1 = alpha * self.l1_ratio * scale if self.l1_ratio else None
        ridge = Quadratic(slice(None), scale**2, alpha * (1 - self.l1_ratio))
        return Penalty(len(scale), l1, [ridge] * (self.l1_ratio < 1))


@dataclass(frozen=True)
class Ridge(ElasticNet):
    """Shrinks every coefficient toward zero."""

    l1_ratio: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """Sets the coefficients of the least useful columns to exactly zero."""

    l1_ratio: float = field(default=1.0, init=False, repr=False)
