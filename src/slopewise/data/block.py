"""A run of rows: X with its targets, weights and offsets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import EPSILON, Array, array_module, on_gpu, row_sums, to_device_of, to_host
from slopewise.data.matrix import Dense, Matrix, Sparse
from slopewise.losses import Loss

#: A block stays in the processor's cache between the two products of a pass. A GPU instead needs
#: blocks large enough to hide the cost of launching each operation.
BLOCK_BYTES = 3_500_000
GPU_BLOCK_BYTES = 1 << 30
#: With fewer rows than this, adding up the blocks' results costs more than making them.
MIN_ROWS = 512
ROWS_PER_COLUMN = 2.5


class Evaluation(NamedTuple):
    """A loss at one point: the scores, the summed loss of each target, and the slopes."""

    scores: Array
    cost: Array
    slope: Array


class Block:
    """Rows of X, with a value for each of them under each name in `columns`.

    "target" is (targets, rows). These may be absent: "offset"; "weight", which includes the
    "count" of observations in the row; the numbers of its "cluster" (one for each way of
    clustering) and its "time"; and "fold", as `Split` labels it.
    Parameters, `theta`, are (outputs, 1 + p) with the intercept first.
    """

    __slots__ = ("X", "_cached", "_cached_outputs", "columns", "precision", "weights", "y")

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
        self._cached: list[tuple[bytes, Loss, Evaluation]] = []

    @classmethod
    def unlabelled(cls, X: Any) -> Block:
        module = array_module(X.values) if isinstance(X, Dense) else np
        return cls(X, {"target": module.empty((0, X.shape[0]))})

    def __len__(self) -> int:
        return self.y.shape[1]

    @property
    def offset(self) -> Any:
        return self.columns.get("offset", 0.0)

    def changed(self, X: Any = None, **columns: Array | None) -> Block:
        return Block(self.X if X is None else X, self.columns | columns, self.precision)

    def caching(self, outputs: int) -> Block:
        return Block(self.X, self.columns, self.precision, outputs)

    def with_cache_of(self, other: Block) -> Block:
        """For rows that are made anew from `other` on every pass."""
        self._cached_outputs, self._cached = other._cached_outputs, other._cached
        return self

    def without_features(self) -> Block:
        return self.changed(Dense(self.y[:0].T))

    def take(self, rows: slice | Array) -> Block:
        near = rows if isinstance(rows, slice) else to_device_of(rows, self.y)
        columns = {name: column[..., near] for name, column in self.columns.items()}
        return Block(self.X.take(rows), columns, self.precision)

    def where(self, mask: Any) -> Block:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def among(self, folds: Array, in_place: bool = False) -> Block:
        """The observations in the folds that a mask marks. `in_place` leaves the other rows where
        they are with a weight of 0, which spares a copy."""
        labels, chosen = self.columns["fold"], to_device_of(folds, self.y)
        if labels.ndim == 1 and in_place and "count" not in self.columns:
            return self.changed(weight=self.weigh(1.0 * chosen[labels]))
        if labels.ndim == 1:
            return self.where(chosen[labels])
        count = (chosen[:, None] * labels).sum(axis=0) * 1.0
        return self.changed(weight=self.unit * count, count=count).where(count > 0)

    def ready(self, shift: Array | None = None) -> Block:
        X = self.X.ready(shift)
        return self if X is self.X else self.changed(X)

    def float32(self) -> Block:
        """For sums that need only seven digits."""
        return self.changed(self.X.float32())

    def moved(self, move: Any = to_host) -> Block:
        return self.changed(self.X.moved(move), **{n: move(c) for n, c in self.columns.items()})

    @property
    def best_length(self) -> int:
        """How many such rows to work on at once."""
        width, row_bytes = self.X.shape[1], self.X.row_bytes + 16
        budget = GPU_BLOCK_BYTES if on_gpu(self.y) else BLOCK_BYTES
        # Adding up the blocks' results must cost less than making them. Each result is as long as
        # a dense row, or for a Gram matrix, which none is formed of past 4,096, as many of them.
        if isinstance(self.X, Sparse):
            return max(int(max(8 * budget, 400 * width) / row_bytes), 1)
        if row_bytes < 8 * width:
            gram = 2 * width**2 if width <= 4096 else 0
            return int(max(max(2 * budget, gram) / row_bytes, 2 * width))
        fewest = min(max(MIN_ROWS, ROWS_PER_COLUMN * width), 2 * budget // (width + 1))
        return max(int(budget / row_bytes), int(fewest), 1)

    def split(self, outputs: int = 1) -> list[Block]:
        length = self.best_length
        if outputs > self.X.shape[1] + 1 and not on_gpu(self.y):  # the scores outweigh X
            length = min(length, max(BLOCK_BYTES // (16 * outputs), MIN_ROWS))
        count = -(-len(self) // length)
        if count <= 1:
            return [self]
        count += count % 2  # pieces share out evenly among threads
        ends = [len(self) * piece // count for piece in range(count + 1)]
        return [self.take(slice(*pair)) for pair in pairwise(ends)]

    @staticmethod
    def stack(blocks: Sequence[Block]) -> Block:
        first = blocks[0]
        if len(blocks) == 1:
            return first
        columns = {n: np.concatenate([b.columns[n] for b in blocks], -1) for n in first.columns}
        return first.changed(first.X.stacked([block.X for block in blocks[1:]]), **columns)

    def matvec(self, direction: Array) -> Array:
        """The product of [1, X] with each row of `direction`: how it changes the scores."""
        product = self.X.matvec(direction[:, 1:])
        # A single number is added in a third of the time that a column of one takes.
        product += (
            direction[0, 0] if len(direction) == 1 else to_device_of(direction[:, :1], product)
        )
        return product

    def scores(self, theta: Array) -> Array:
        return cached[2].scores if (cached := self._at(theta)) else self._scores(theta)

    def _at(self, theta: Any) -> tuple[bytes, Loss, Evaluation] | None:
        """The cached evaluation, if it was at these very values. They are compared in place."""
        for cached in self._cached:
            if len(cached[0]) == theta.nbytes and cached[0].startswith(theta.ravel()):
                return cached
        return None

    def _scores(self, theta: Array) -> Array:
        scores = self.matvec(theta)
        if "offset" in self.columns:
            scores += self.offset
        return scores

    def evaluate(self, loss: Loss, theta: Array, keep: bool = True) -> Evaluation:
        """Its arrays may be shared with other callers, and are then read-only."""
        cached = self._at(theta)
        if cached and cached[1] is loss:
            return cached[2]
        scores = cached[2].scores if cached else self._scores(theta)
        value, slope = loss.value_and_gradient(scores, self.y)
        found = Evaluation(scores, self.total(value), slope)
        if keep and len(theta) <= self._cached_outputs:
            for array in found if type(scores) is np.ndarray else ():
                array.setflags(write=False)
            self._cached[:] = [(theta.tobytes(), loss, found)]
        return found

    def weigh(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def total(self, values: Array) -> Array:
        """The weighted sum along the rows."""
        return row_sums(self.weigh(values))

    def class_totals(self, classes: int) -> Array | None:
        """The weight of each class, where `y` holds class numbers. None if there are no rows."""
        return np.bincount(self.y[0].astype(np.intp), self.weights, classes) if len(self) else None

    @property
    def weight(self) -> Any:
        return float(len(self)) if self.weights is None else self.weights.sum()

    @property
    def observations(self) -> Any:
        return self.columns["count"].sum() if "count" in self.columns else len(self)

    @property
    def unit(self) -> Any:
        """The weight of a single observation in each row."""
        weights = 1.0 if self.weights is None else self.weights
        return weights / self.columns["count"] if "count" in self.columns else weights

    def rmatvec(self, values: Array) -> Array:
        """The weighted product of `values` with [1, X]: for slopes, the gradient."""
        values = self.weigh(values)
        return np.concatenate((row_sums(values)[:, None], self.X.rmatvec(values)), 1)

    def gram(self, factors: Array | None = None) -> Array:
        """The Gram matrix of [1, X], with each row's weight times its factor."""
        width = self.X.shape[1] + 1
        gram = array_module(self.y).empty((width, width))
        weights = self.weights if factors is None else self.weigh(factors)
        gram[1:, 1:] = self.X.gram(weights)
        if weights is None:
            weights = array_module(self.y).ones(len(self))
        gram[0, 0] = row_sums(weights)
        gram[0, 1:] = gram[1:, 0] = self.X.rmatvec(weights[None])[0]
        return gram

    def moments(self, factors: Array) -> tuple[Array, Array]:
        """The first row and the diagonal of `gram`, for each row of `factors`."""
        first, squares = self.rmatvec(factors), self.X.sums_of_squares(self.weigh(factors))
        return first, np.concatenate((first[:, :1], squares), 1)
