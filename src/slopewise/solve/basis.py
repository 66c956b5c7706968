"""Which columns are independent, and coordinates in which they are well conditioned.

A Gram matrix squares the condition number, so it cannot tell a column that is nearly a combination
of others from one that is. For such a column alone, `Basis` goes back to the data and measures what
is left of it after the earlier columns are taken out. If that is rounding, the column is redundant;
otherwise the remainder stands in for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.data.block import Block
from slopewise.data.threads import import_linear_algebra
from slopewise.errors import InputError
from slopewise.penalties import Penalty
from slopewise.solve.design import Design

#: The largest variance inflation taken from a Gram matrix as it is: it leaves eight digits.
MAX_VIF = 1e8
#: An inflation that leaves digits to spare: two or three even in single precision.
TAME_VIF = 1e3
#: Text files round to 15 digits, so a remainder within this many rounding steps is nothing.
NOISE_STEPS = 50
#: Each round's remainders may show further columns to be weak. One that still is after so many is
#: taken for rounding.
ROUNDS = 40
#: A column with less than this share in a dependence is not its cause. Up to so many that are get
#: dropped instead, each with a new start.
MIN_SHARE, MAX_CULPRITS = 1e-6, 30
PANEL = 64
#: Up to the first size, one call beats panels. From the second, SciPy repays its import.
SMALL, LAPACK_SIZE = 110, 250


class Whitened(NamedTuple):
    #: Upper triangular. Its columns make the matrix the identity, but for those that are `weak`,
    #: which hold the column less its projection on the strong ones before it.
    transform: Array
    weak: list[int]
    max_vif: float

    @property
    def root(self) -> Array:
        return np.delete(self.transform, self.weak, axis=1) if self.weak else self.transform


def whiten(matrix: Array, limit: float) -> Whitened:
    """The inverse Cholesky factor, in column order, passing over columns that would spoil it."""
    size = len(matrix)
    diagonal = matrix.diagonal()
    factor_whole = _inverse_factor if size <= SMALL else _by_lapack if size >= LAPACK_SIZE else None
    if size and factor_whole and (whole := factor_whole(matrix)) is not None:
        max_vif = max(np.dot(diagonal, whole * whole).tolist())
        if max_vif < limit:
            return Whitened(whole, [], max_vif)

    inverse_scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    unit = matrix * inverse_scale * inverse_scale[:, None]
    transform, weak, max_vif = np.eye(size), list[int](), 1.0
    for start in range(0, size, PANEL):
        panel = slice(start, min(start + PANEL, size))
        rest = unit[panel, panel]
        if start:
            done = transform[:start, :start]
            overlap = done.T @ unit[:start, panel]
            overlap[weak] = 0.0
            transform[:start, panel] = -done @ overlap
            rest = rest - overlap.T @ overlap
        vectors = transform[: panel.stop, panel]
        factor = _inverse_factor(rest)
        whole = None if factor is None else vectors @ factor
        if whole is not None and (vif := np.einsum("ij,ij->j", whole, whole).max()) < limit:
            vectors[:], max_vif = whole, max(max_vif, vif)
        else:
            weak += [start + j for j in _one_by_one(vectors, rest, limit)]
            max_vif = np.inf
    return Whitened(transform * inverse_scale[:, None], weak, max_vif)


def _inverse_factor(matrix: Array) -> Array | None:
    """The Cholesky factor of [[A, I], [I, huge]] holds the inverse of A's, and beats `inv`."""
    size = len(matrix)
    bordered = _border(size).copy()
    bordered[:size, :size] = matrix
    try:
        return np.linalg.cholesky(bordered)[size:, :size].copy()
    except np.linalg.LinAlgError:
        return None


def _by_lapack(matrix: Array) -> Array | None:
    lapack = import_linear_algebra("scipy.linalg.lapack")
    factor, failed = lapack.dpotrf(matrix.T, clean=True)
    return None if failed else lapack.dtrtri(factor, overwrite_c=True)[0]


@lru_cache(maxsize=4)
def _border(size: int) -> Array:
    return 1e200 * np.eye(2 * size) + np.eye(2 * size, k=-size)


def _one_by_one(vectors: Array, rest: Array, limit: float) -> Iterator[int]:
    """Orthonormalise `vectors`, whose Gram matrix is `rest`, in place. Yields those passed over."""
    for j in range(len(rest)):
        vector, later = vectors[:, j], slice(j + 1, None)
        if not rest[j, j] * limit > vector @ vector:
            yield j
            continue
        row = rest[j, later] / rest[j, j]
        vectors[:, later] -= vector[:, None] * row
        rest[later, later] -= rest[later, j, None] * row
        vector /= np.sqrt(rest[j, j])


class Axes(NamedTuple):
    """Some columns of [1, X], of which those at the places `mixed` give way to `recipes`."""

    columns: Array
    mixed: Array
    recipes: Array

    @classmethod
    def plain(cls, columns: Array, width: int) -> Axes:
        return cls(columns, columns[:0], np.empty((0, width)))

    def restrict(self, matrix: Array) -> Array:
        if len(self.columns) == len(matrix):
            return matrix
        return matrix[self.columns][:, self.columns]

    def gram(self, block: Block, factors: Array | None = None) -> Array:
        gram = self.restrict(block.gram(factors))
        if len(self.mixed):
            gram[self.mixed] = crossed = self.crossed(block, factors)
            gram[:, self.mixed] = crossed.T
        return gram

    def crossed(self, block: Block, factors: Array | None) -> Array:
        """The rows of `gram` that belong to the recipes."""
        remainders = block.matvec(self.recipes)
        scaled = remainders if factors is None else remainders * factors
        crossed = block.rmatvec(scaled)[:, self.columns]
        crossed[:, self.mixed] = np.dot(block.weigh(scaled), remainders.T)
        return crossed

    def lift(self, vectors: Array) -> Array:
        """Column vectors in these coordinates, as parameters."""
        width = self.recipes.shape[1]
        if len(self.columns) == width and not len(self.mixed):
            return vectors
        lifted = np.zeros((width, vectors.shape[1]))
        lifted[self.columns] = vectors
        lifted[self.columns[self.mixed]] = 0.0
        return lifted + self.recipes.T @ vectors[self.mixed]

    def add_diagonal(self, matrix: Array, diagonal: Array) -> None:
        """Add a diagonal matrix over the parameters to a `matrix` in these coordinates."""
        if len(self.mixed):
            lifted = self.lift(np.eye(len(self.columns)))
            matrix += lifted.T @ (diagonal[:, None] * lifted)
        else:
            matrix.flat[:: len(matrix) + 1] += diagonal[self.columns]

    def add_penalty(self, matrix: Array, penalty: Penalty) -> None:
        """Add the penalty's quadratic part to a `matrix` in these coordinates."""
        if penalty.coupling and len(self.mixed):
            lifted = self.lift(np.eye(len(self.columns)))
            matrix += penalty.matvec(lifted.T) @ lifted
        elif penalty.coupling:
            matrix += self.restrict(penalty.matrix())
        elif penalty.ridge is not None:
            self.add_diagonal(matrix, penalty.ridge)

    def without(self, places: list[int]) -> Axes:
        kept = ~np.isin(self.mixed, places)
        mixed = self.mixed[kept] - np.searchsorted(sorted(places), self.mixed[kept])
        return Axes(np.delete(self.columns, places), mixed, self.recipes[kept])


class Basis:
    """Independent axes for curvature·Gram + Q, which is `matrix` in them.

    Its inverse is `inner`·`inner`' in those axes, and `root`·`root`' over the parameters.
    """

    def __init__(
        self, design: Design, curvature: float, penalty: Penalty, limit: float = MAX_VIF
    ) -> None:
        self.limit = limit
        self.design, self.curvature, self.penalty = design, curvature, penalty
        columns, culprits = np.arange(not design.intercept, design.width + 1), dict[int, Array]()
        self._settle(columns)
        while len(culprits) < MAX_CULPRITS and (vector := self._hidden_dependence()) is not None:
            shares = np.abs(vector) * self._rounding()
            column = np.flatnonzero(shares > 0.1 * shares.max())[-1]
            columns, culprits[column] = columns[columns != column], vector / vector[column]
            self._settle(columns)
        if culprits:
            self._record(np.array(list(culprits)), np.array(list(culprits.values())))

    def _settle(self, columns: Array) -> None:
        """Take the columns in order, and drop each that the earlier ones explain."""
        design, limit = self.design, self.limit
        self.axes = Axes.plain(columns, design.width + 1)
        #: For each column stored as 0, the earlier columns that it repeats (−1 is the intercept).
        self.redundant: dict[int, list[int]] = {}
        #: For each of them, the change of the parameters that changes no score.
        self.null_space: list[Array] = []
        self.matrix = self._penalised(self.axes.restrict(design.gram))
        whitened = whiten(self.matrix, limit)
        if design.known.float32 and not whitened.max_vif < TAME_VIF:
            design.forget_float32_gram()
            self.matrix = self._penalised(self.axes.restrict(design.gram))
            whitened = whiten(self.matrix, limit)
        for _ in range(ROUNDS):
            if not whitened.weak:
                break
            self._look_closer(whitened)
            whitened = whiten(self.matrix, limit)
        if whitened.weak and limit < MAX_VIF:  # being merely inconvenient, they stay
            whitened = whiten(self.matrix, MAX_VIF)
        self.inner = (
            np.delete(whitened.root, whitened.weak, axis=0) if whitened.weak else whitened.root
        )
        if whitened.weak:
            self._drop(whitened.weak, self.axes.lift(whitened.transform[:, whitened.weak]).T)
        self.root = self.axes.lift(self.inner)
        self.max_vif = np.inf if len(self.axes.mixed) else whitened.max_vif

    def _hidden_dependence(self) -> Array | None:
        """Parameters whose scores are rounding, though no single column was found to be at fault.

        Remainders of remainders can multiply up to that (Kahan, 1966). It shows as an axis that is
        lost in its own rounding, or as a dropped column with hardly a share in its null vector.
        """
        if not len(self.axes.mixed):
            return None
        rounding = self._rounding()
        for column, vector in zip(self.redundant, self.null_space, strict=True):
            shares = np.abs(vector) * np.sqrt(self.design.gram.diagonal())
            if 0 < shares[column + 1] < MIN_SHARE * shares.max():
                return vector
        lost = self.curvature * (rounding @ np.abs(self.root)) ** 2 >= 1
        return self.root[:, lost.argmax()] if lost.any() else None

    def _penalised(self, gram: Array) -> Array:
        matrix = self.curvature * gram
        self.axes.add_penalty(matrix, self.penalty)
        return matrix

    def _look_closer(self, whitened: Whitened) -> None:
        """Replace each weak column by its remainder, and drop those of which nothing remains."""
        design, weak, old = self.design, whitened.weak, self.axes
        recipes = old.lift(whitened.transform[:, weak]).T
        others = ~np.isin(old.mixed, weak)
        mixed = np.concatenate([old.mixed[others], weak])
        axes = self.axes = Axes(old.columns, mixed, np.vstack([old.recipes[others], recipes]))
        crossed = design.rows.reduce(lambda block: axes.crossed(block, None)) / design.weight
        gram = axes.restrict(design.gram).copy()
        gram[mixed], gram[:, mixed] = crossed, crossed.T
        self.matrix = self._penalised(gram)

        # A recipe taken from the Gram matrix is itself inexact; project its error out too.
        earlier = np.delete(np.arange(len(gram)), weak)[:, None] < np.array(weak)
        overlap = (whitened.root.T @ self.matrix[:, weak]) * earlier
        left = self.matrix.diagonal()[weak] - (overlap**2).sum(axis=0)
        recipes = recipes - old.lift(whitened.root @ overlap).T
        noise = self.curvature * (np.abs(recipes) @ self._rounding()) ** 2
        gone = left <= noise
        self._drop(np.array(weak)[gone].tolist(), recipes[gone])

    def _rounding(self) -> Array:
        """The rounding error of each column, from its magnitude and precision as it was given."""
        sizes = np.sqrt(self.design.gram.diagonal())
        if self.design.x_shift is not None:
            sizes[1:] += np.abs(self.design.x_shift)
        sizes[0] *= NOISE_STEPS * EPSILON
        sizes[1:] *= np.maximum(NOISE_STEPS * EPSILON, self.design.precision)
        return sizes

    def _drop(self, places: list[int], recipes: Array) -> None:
        if not places:
            return
        design = self.design
        magnitudes = np.abs(design.pilot.X.numbers()[1]).max(axis=0, initial=0)
        if ((magnitudes > 0) & (magnitudes < 1e-140)).any():  # their squares vanish
            raise InputError(
                "A column holds only numbers below 1e-140, too small to fit. Rescale it."
            )
        self._record(self.axes.columns[places], recipes)
        self.axes = self.axes.without(places)
        self.matrix = np.delete(np.delete(self.matrix, places, axis=0), places, axis=1)

    def _record(self, columns: Array, recipes: Array) -> None:
        design = self.design
        shares = np.abs(recipes) * np.sqrt(design.gram.diagonal())
        noise = 1e3 * (np.abs(recipes) * self._rounding()).max(axis=1, keepdims=True)
        least = np.clip(
            noise, *(share * shares.max(axis=1, keepdims=True) for share in (1e-6, 1e-4))
        )
        shares[range(len(columns)), columns] = np.inf
        self.null_space += list(recipes * (shares > least))
        shares[range(len(columns)), columns] = 0.0
        for column, repeats in zip(columns.tolist(), shares > least, strict=True):
            self.redundant[column - 1] = (np.flatnonzero(repeats) - 1).tolist()
