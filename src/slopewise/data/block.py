"""A run of rows: X with its targets and weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, row_sums, to_device_of, to_host
from slopewise.data.matrix import Matrix, Sparse
from slopewise.losses import Loss

#: A block stays in the processor's cache between the two products of a pass. A GPU instead needs
#: blocks large enough to hide the cost of launching each operation.
BLOCK_BYTES = 3_500_000
GPU_BLOCK_BYTES = 1 << 30
#: With fewer rows than this, adding up the blocks' results costs more than making them.
MIN_ROWS = 512
ROWS_PER_COLUMN = 2.5


@dataclass(slots=True, eq=False)
class Block:
    """`y` is (targets, rows). Parameters, `theta`, are (outputs, 1 + p), intercept first."""

    X: Matrix
    y: Array
    weights: Array | None = None
    fold: Array | None = None
    #: Up to this many outputs, the last scores are kept, which spares a read of X at that point.
    remembers: int = 0
    _last: tuple[Any, ...] = (None, None)

    def __len__(self) -> int:
        return self.y.shape[1]

    def changed(self, **fields: Any) -> Block:
        own: dict[str, Any] = {"X": self.X, "y": self.y, "weights": self.weights, "fold": self.fold}
        return Block(**(own | fields))

    def take(self, rows: slice | Array) -> Block:
        near = rows if isinstance(rows, slice) else to_device_of(rows, self.y)
        weights = None if self.weights is None else self.weights[near]
        fold = None if self.fold is None else self.fold[near]
        return Block(self.X.take(rows), self.y[:, near], weights, fold)

    def where(self, mask: Any) -> Block:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def ready(self, shift: Array | None = None) -> Block:
        X = self.X.ready(shift)
        return self if X is self.X else Block(X, self.y, self.weights, self.fold)

    def float32(self) -> Block:
        """For sums that need only seven digits."""
        return self.changed(X=self.X.float32())

    def moved(self, move: Any = to_host) -> Block:
        weights, fold = (None if a is None else move(a) for a in (self.weights, self.fold))
        return Block(self.X.moved(move), move(self.y), weights, fold)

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
            return int(max(4 * budget, 2 * min(width, 4096) ** 2) / row_bytes)
        fewest = min(max(MIN_ROWS, ROWS_PER_COLUMN * width), 2 * budget // (width + 1))
        return max(int(budget / row_bytes), int(fewest), 1)

    def split(self) -> list[Block]:
        count = -(-len(self) // self.best_length)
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

        def joined(arrays: list[Any]) -> Array | None:
            return None if arrays[0] is None else np.concatenate(arrays)

        weights, fold = joined([b.weights for b in blocks]), joined([b.fold for b in blocks])
        X = first.X.stacked([block.X for block in blocks[1:]])
        return Block(X, np.concatenate([block.y for block in blocks], axis=1), weights, fold)

    def scores(self, theta: Array) -> Array:
        if self._last[0] is theta:
            return self._last[2]
        scores = self.X.times(theta[:, 1:])
        scores += to_device_of(theta[:, :1], scores)
        return scores

    def fitted(self, loss: Loss, theta: Array) -> tuple[Array, Array, Array]:
        """The scores, the summed loss of each target, and the slopes."""
        if self._last[0] is theta and self._last[1] is loss:
            return self._last[2:]
        scores = self.scores(theta)
        value, slope = loss.value_and_gradient(scores, self.y)
        result = scores, self.total(value), slope
        if len(theta) <= self.remembers:
            self._last = theta, loss, *result
        return result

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

    def rmatvec(self, values: Array) -> Array:
        """The weighted product of `values` with [1, X]: for slopes, the gradient."""
        values = self.weigh(values)
        return np.concatenate((row_sums(values)[:, None], self.X.rmatvec(values)), 1)

    def gram(self, factors: Array | None = None) -> Array:
        """The Gram matrix of [1, X], with each row's weight times its factor."""
        width = self.X.shape[1] + 1
        gram = np.empty((width, width), like=self.y)
        weights = self.weights if factors is None else self.weigh(factors)
        gram[1:, 1:] = self.X.gram(weights)
        if weights is None:
            weights = np.ones(len(self), like=self.y)
        gram[0, 0] = row_sums(weights)
        gram[0, 1:] = gram[1:, 0] = self.X.rmatvec(weights[None])[0]
        return gram

    def moments(self, factors: Array) -> tuple[Array, Array]:
        """The first row and the diagonal of `gram`, for each row of `factors`."""
        return self.rmatvec(factors), self.changed(X=self.X.squared()).rmatvec(factors)
