"""A run of rows: X with its targets, weights and offsets."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import (
    EPSILON,
    FLOAT_BYTES,
    Array,
    array_module,
    on_gpu,
    row_sums,
    to_device_of,
    to_host,
)
from slopewise.data import tuning
from slopewise.data.matrix import Dense, Matrix, Sparse
from slopewise.losses import Loss

#: What each output of a row takes in a pass: a score and a slope.
OUTPUT_BYTES = 2 * FLOAT_BYTES


class Evaluation(NamedTuple):
    """A loss at one point: the scores, the summed loss of each target, and the slopes."""

    scores: Array
    cost: Array
    slope: Array


class _Cached(NamedTuple):
    theta_bytes: bytes
    loss: Loss
    evaluation: Evaluation


class Block:
    """Rows of X, with a value for each of them under each name in `columns`.

    "target" is (targets, rows). These may be absent: "offset"; "weight", which includes the
    "count" of observations in the row; the numbers of its "cluster" (one for each way of
    clustering) and its "time"; and "fold", as `Split` labels it.
    Parameters, `theta`, are (outputs, 1 + p) with the intercept first.
    """

    __slots__ = ("X", "_cache", "_cached_outputs", "columns", "precision", "weights", "y")

    def __init__(
        self, X: Any, columns: Mapping[str, Any], precision: Any = EPSILON, cached_outputs: int = 0
    ) -> None:
        """Up to `cached_outputs`, the last `evaluate` is kept, which spares a read of X there."""
        self.X: Matrix = X
        self.columns = {name: column for name, column in columns.items() if column is not None}
        self.y: Array = columns["target"]
        self.weights: Array | None = columns.get("weight")
        #: The relative rounding of each column of X, as it was given.
        self.precision = precision
        self._cached_outputs = cached_outputs
        #: At most one item, in a list that another form of the same rows can share.
        self._cache: list[_Cached] = []

    @classmethod
    def unlabelled(cls, X: Any) -> Block:
        """Rows without a target, to be predicted."""
        module = np
        if isinstance(X, Dense):
            module = array_module(X.values)
        return cls(X, {"target": module.empty((0, X.shape[0]))})

    def __len__(self) -> int:
        return self.y.shape[1]

    # ---- Offsets, weights and counts

    @property
    def offset(self) -> Any:
        return self.columns.get("offset", 0.0)

    @property
    def weight(self) -> Any:
        """Of all the rows together."""
        if self.weights is None:
            return float(len(self))
        return self.weights.sum()

    @property
    def observations(self) -> Any:
        """The number of rows, each taken as often as its count says."""
        if "count" in self.columns:
            return self.columns["count"].sum()
        return len(self)

    @property
    def unit(self) -> Any:
        """The weight of a single observation in each row."""
        weights = self.columns.get("weight", 1.0)
        if "count" in self.columns:
            return weights / self.columns["count"]
        return weights

    def weigh(self, values: Array) -> Array:
        if self.weights is None:
            return values
        return values * self.weights

    def total(self, values: Array) -> Array:
        """The weighted sum along the rows."""
        return row_sums(self.weigh(values))

    def class_totals(self, classes: int) -> Array | None:
        """The weight of each class, where `y` holds class numbers. None if there are no rows."""
        if not len(self):
            return None
        return np.bincount(self.y[0].astype(np.intp), self.weights, classes)

    # ---- Other forms of the same rows

    def changed(self, X: Any = None, **columns: Array | None) -> Block:
        """With another X, or with other columns. A column that is given as None is removed."""
        if X is None:
            X = self.X
        return Block(X, self.columns | columns, self.precision)

    def caching(self, outputs: int) -> Block:
        """A twin that keeps its last evaluation, if that has at most so many outputs."""
        return Block(self.X, self.columns, self.precision, cached_outputs=outputs)

    def with_cache_of(self, other: Block) -> Block:
        """For rows that are made anew from `other` on every pass."""
        self._cached_outputs = other._cached_outputs
        self._cache = other._cache
        return self

    def without_features(self) -> Block:
        no_columns = self.y[:0].T  # (rows, 0), on the same device
        return self.changed(Dense(no_columns))

    def ready(self, shift: Array | None = None) -> Block:
        """With X less `shift`, in the form that the products need."""
        X = self.X.ready(shift)
        if X is self.X:
            return self
        return self.changed(X)

    def float32(self) -> Block:
        """For sums that need only seven digits."""
        return self.changed(self.X.float32())

    def moved(self, move: Any = to_host) -> Block:
        """With `move` applied to each array, to change device."""
        columns = {name: move(column) for name, column in self.columns.items()}
        return self.changed(self.X.moved(move), **columns)

    # ---- Choosing, cutting and joining rows

    def take(self, rows: slice | Array) -> Block:
        on_device = rows
        if not isinstance(rows, slice):
            on_device = to_device_of(rows, self.y)
        columns = {name: column[..., on_device] for name, column in self.columns.items()}
        return Block(self.X.take(rows), columns, self.precision)

    def where(self, mask: Any) -> Block:
        if mask.all():
            return self
        return self.take(np.flatnonzero(mask))

    def among(self, folds: Array, *, in_place: bool = False) -> Block:
        """The observations in the folds that a mask marks. `in_place` leaves the other rows where
        they are with a weight of 0, which spares a copy."""
        labels = self.columns["fold"]
        is_chosen = to_device_of(folds, self.y)
        if labels.ndim == 2:  # each row's count is divided among the folds
            count = np.where(is_chosen[:, None], labels, 0.0).sum(axis=0)
            return self.changed(weight=self.unit * count, count=count).where(count > 0)
        is_kept = is_chosen[labels]
        if in_place and "count" not in self.columns:
            return self.changed(weight=self.weigh(is_kept.astype(float)))
        return self.where(is_kept)

    @property
    def best_length(self) -> int:
        """How many such rows to work on at once: few enough to stay in the cache, but so many that
        adding up the blocks' results costs less than making them."""
        width = self.X.shape[1]
        row_bytes = self.X.row_bytes + OUTPUT_BYTES
        budget = tuning.BLOCK_BYTES
        if on_gpu(self.y):
            budget = tuning.GPU_BLOCK_BYTES

        if isinstance(self.X, Sparse):
            return _sparse_length(width, row_bytes, budget)
        if row_bytes < FLOAT_BYTES * width:
            return _coded_length(width, row_bytes, budget)
        return _dense_length(width, row_bytes, budget)

    def split(self, outputs: int = 1) -> list[Block]:
        """Equal pieces of at most `best_length`, or shorter if the scores outweigh X."""
        length = self.best_length
        if outputs > self.X.shape[1] + 1 and not on_gpu(self.y):
            rows_in_cache = tuning.BLOCK_BYTES // (OUTPUT_BYTES * outputs)
            length = min(length, max(rows_in_cache, tuning.MIN_BLOCK_ROWS))
        rows = len(self)
        if rows <= length:
            return [self]
        pieces = math.ceil(rows / length)
        pieces += pieces % 2  # an even number shares out better among threads
        ends = [rows * piece // pieces for piece in range(pieces + 1)]
        return [self.take(slice(start, stop)) for start, stop in pairwise(ends)]

    @staticmethod
    def stack(blocks: Sequence[Block]) -> Block:
        first = blocks[0]
        if len(blocks) == 1:
            return first
        columns = {}
        for name in first.columns:
            columns[name] = np.concatenate([block.columns[name] for block in blocks], axis=-1)
        X = first.X.stacked([block.X for block in blocks[1:]])
        return first.changed(X, **columns)

    # ---- Scores and losses

    def scores(self, theta: Array) -> Array:
        cached = self._cached_at(theta)
        if cached:
            return cached.evaluation.scores
        return self._fresh_scores(theta)

    def evaluate(self, loss: Loss, theta: Array, keep: bool = True) -> Evaluation:
        """Its arrays may be shared with other callers, and are then read-only. Without `keep`, it
        does not replace the evaluation in the cache."""
        cached = self._cached_at(theta)
        if cached is None:
            scores = self._fresh_scores(theta)
        elif cached.loss is loss:
            return cached.evaluation
        else:
            scores = cached.evaluation.scores
        value, slope = loss.value_and_gradient(scores, self.y)
        evaluation = Evaluation(scores, self.total(value), slope)

        if keep and len(theta) <= self._cached_outputs:
            if type(scores) is np.ndarray:  # CuPy has no read-only arrays
                for array in evaluation:
                    array.setflags(write=False)
            self._cache[:] = [_Cached(theta.tobytes(), loss, evaluation)]
        return evaluation

    def _cached_at(self, theta: Any) -> _Cached | None:
        """The cached evaluation, if it was at these very values."""
        for cached in self._cache:
            known = cached.theta_bytes
            # Unlike ==, `startswith` compares with an array's memory without copying it.
            if len(known) == theta.nbytes and known.startswith(theta.ravel()):
                return cached
        return None

    def _fresh_scores(self, theta: Array) -> Array:
        scores = self.matvec(theta)
        if "offset" in self.columns:
            scores += self.offset
        return scores

    # ---- Products with [1, X]

    def matvec(self, direction: Array) -> Array:
        """The product of [1, X] with each row of `direction`: how it changes the scores."""
        product = self.X.matvec(direction[:, 1:])
        if len(direction) == 1:  # a number is added in a third of the time that a column takes
            product += direction[0, 0]
        else:
            product += to_device_of(direction[:, :1], product)
        return product

    def rmatvec(self, values: Array) -> Array:
        """The weighted product of `values` with [1, X]: for slopes, the gradient."""
        values = self.weigh(values)
        return np.concatenate((row_sums(values)[:, None], self.X.rmatvec(values)), axis=1)

    def gram(self, factors: Array | None = None) -> Array:
        """[1, X]'W[1, X], where W holds each row's weight times its factor."""
        weights = self.weights
        if factors is not None:
            weights = self.weigh(factors)
        module = array_module(self.y)
        size = self.X.shape[1] + 1
        gram = module.empty((size, size))
        gram[1:, 1:] = self.X.gram(weights)
        if weights is None:
            weights = module.ones(len(self))
        gram[0, 0] = row_sums(weights)
        gram[0, 1:] = gram[1:, 0] = self.X.rmatvec(weights[None])[0]
        return gram

    def moments(self, factors: Array) -> tuple[Array, Array]:
        """The first row and the diagonal of `gram`, for each row of `factors`."""
        first_row = self.rmatvec(factors)
        squares = self.X.sums_of_squares(self.weigh(factors))
        return first_row, np.concatenate((first_row[:, :1], squares), axis=1)


def _dense_length(width: int, row_bytes: float, budget: int) -> int:
    """The rows that fill the budget of bytes. Wide rows may exceed it, so that the block outweighs
    its Gram matrix, but only up to two cells for each byte."""
    wanted = max(tuning.MIN_BLOCK_ROWS, tuning.MIN_ROWS_PER_COLUMN * width)
    affordable = 2 * budget // (width + 1)
    return int(max(budget / row_bytes, min(wanted, affordable), 1))


def _coded_length(width: int, row_bytes: float, budget: int) -> int:
    """Rows of level codes are far smaller than their gradient or Gram matrix, so it takes more of
    them to outweigh those: twice the budget, two rows a column, and two bytes a cell of X'X."""
    block_bytes = 2 * budget
    if width <= tuning.MAX_GRAM_COLUMNS:
        block_bytes = max(block_bytes, 2 * width**2)
    return int(max(block_bytes / row_bytes, 2 * width))


def _sparse_length(width: int, row_bytes: float, budget: int) -> int:
    block_bytes = max(tuning.SPARSE_BLOCK_FACTOR * budget, tuning.SPARSE_BYTES_PER_COLUMN * width)
    return max(int(block_bytes / row_bytes), 1)
