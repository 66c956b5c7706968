"""The rows to be fitted, with what has been learnt about them so far."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array, beside
from slopewise.errors import NotFinite
from slopewise.rows.block import Block
from slopewise.rows.rows import Rows

PILOT_ROWS = 1024
#: A column this many of its own ranges away from zero is moved there, at the price of a copy of
#: each block. Nearer columns cost the Gram matrix at most five digits, which refinement wins back.
FAR = 30


@dataclass(eq=False)
class Design:
    """Sums over the rows are kept as weighted means, so that no result depends on their number."""

    rows: Rows
    intercept: bool
    seed: int
    #: The number of classes where `y` holds class numbers for softmax, otherwise 0.
    classes: int = 0
    x_shift: Array | None = None
    y_shift: Array | None = None
    #: What is known of X alone, shared between the designs of several targets.
    known: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        classes = self.classes

        def survey(block: Block) -> tuple[int, float, Array]:
            if classes and len(block):
                sums = np.bincount(block.y[0].astype(np.intp), block.weights, classes)
                return len(block), block.weight, sums
            return len(block), block.weight, None if classes else block.total(block.y)  # type: ignore[return-value]

        self.count, self.weight, sums = self.rows.reduce_targets(survey)
        #: The mean of each target, or the share of each class.
        self.mean: Array = sums / self.weight if self.count else sums
        self.width: int = (
            len(self.known["columns"]) if "columns" in self.known else self.rows.layout.width
        )

    @cached_property
    def pilot(self) -> Block:
        """A few rows from all over the data, in host memory."""
        return self.rows.sample(self._stored(PILOT_ROWS), self.seed).collect()

    def _stored(self, size: int) -> int:
        return size * self.rows.stored // self.count

    def centred(self, targets: bool) -> Design:
        """The same design with far-off columns, and targets if allowed, moved near zero."""
        if not self.intercept or not len(self.pilot):
            return self
        positions, values = self.pilot.X.numbers()
        pairs = zip(self.mean.tolist(), self.pilot.y[:, 0].tolist(), strict=False)
        targets = targets and any(abs(mean) > FAR * abs(y - mean) for mean, y in pairs)
        far, y_shift = _far_off(values), _far_off(self.pilot.y.T) if targets else None
        if far is None and y_shift is None:
            return self
        rows, x_shift = self.rows, None
        if far is not None:
            x_shift = np.zeros(self.width)
            x_shift[positions] = far
            rows = rows.shifted(x_shift)
        if y_shift is not None:
            column = y_shift[:, None]
            rows = rows.map(lambda block: block.changed(y=block.y - beside(column, block.y)))
        return replace(self, rows=rows, x_shift=x_shift, y_shift=y_shift, known={})

    def restore(self, theta: Array, *, direction: bool = False) -> Array:
        """Parameters (along the last axis), or a change of them, for the data as it was given."""
        if self.x_shift is not None:
            theta = theta.copy()
            theta[..., 0] -= theta[..., 1:] @ self.x_shift
        if self.y_shift is not None and not direction:
            theta = theta.copy()
            theta[..., 0] += self.y_shift
        return theta

    def over(self, rows: Rows) -> Design:
        """The design of some of these rows."""
        return replace(self, rows=rows, known={})

    def sample(self, size: int) -> Design:
        return self.over(self.rows.sample(self._stored(size), self.seed))

    def target(self, which: int) -> Design:
        one = slice(which, which + 1)
        rows = self.rows.map(lambda block: block.changed(y=block.y[one]))
        return replace(self, rows=rows, y_shift=None if self.y_shift is None else self.y_shift[one])

    def columns(self, chosen: Array) -> Design:
        x_shift = None if self.x_shift is None else self.x_shift[chosen]
        rows = self.rows.columns(chosen)
        return replace(self, rows=rows, x_shift=x_shift, known={"columns": chosen})

    @property
    def gram(self) -> Array:
        """The mean of [1, x][1, x]'."""
        if "gram" not in self.known:
            self.known["gram"] = self.averaged(self.rows.reduce(Block.gram))
        return self.known["gram"]

    def normal_equations(self, rough: bool = False) -> tuple[Array, Array]:
        """`gram`, and the mean of y·[1, x], in one pass. A `rough` Gram matrix has seven digits."""
        if "gram" not in self.known:

            def sums(block: Block) -> tuple[Array, Array]:
                block = block.single() if rough else block
                return block.gram(), block.pull(block.y)

            gram, cross = self.rows.reduce(sums)
            if rough and not np.isfinite(
                gram.sum() + cross.sum()
            ):  # a number beyond single precision
                return self.normal_equations()
            self.known["gram"], self.cross = self.averaged(gram), self.averaged(cross)
        return self.gram, self.cross

    @cached_property
    def cross(self) -> Array:
        return self.averaged(self.rows.reduce(lambda block: block.pull(block.y)))

    @property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the mean square of each column of X."""
        if "moments" not in self.known:
            if "gram" in self.known:
                first, second = self.gram[0], self.gram.diagonal()
            else:
                sums = self.rows.reduce(lambda block: block.moments(np.ones_like(block.y[:1])))
                first, second = (self.averaged(values)[0] for values in sums)
            self.known["moments"] = first[1:], second[1:]
        return self.known["moments"]

    @property
    def spread(self) -> Array:
        """Each column's standard deviation, or without an intercept its root mean square."""
        mean, square = self.moments
        return spread_of(mean * self.intercept, square)

    @property
    def indicators(self) -> Array:
        """Which columns hold only 0 and 1, as far as their first two moments tell."""
        mean, square = self.moments
        return (mean > 0) & (np.abs(mean - square) <= 1e-12 * mean)

    def averaged(self, sums: Array) -> Array:
        if not math.isfinite(np.add.reduce(sums, None)):
            raise NotFinite
        return sums / self.weight


def spread_of(mean: Array, square: Array) -> Array:
    variance = square - mean**2
    return np.sqrt(np.where(variance > 1e-13 * square, variance, 0.0))  # the rest is rounding


def _far_off(values: Array) -> Array | None:
    """A shift for each column, or None if none needs one. Subtracting a near value is exact."""
    first, spaced = values[0], values[len(values) // 7 :: len(values) // 4 + 1]
    if not (np.abs(first) > FAR * np.maximum.reduce(np.abs(spaced - first))).any():
        return None  # a glance at a few rows is enough for most data
    ranked = np.sort(values, axis=0)
    least, low, middle, high, most = ranked[np.arange(5) * (len(ranked) - 1) // 4]
    far = np.abs(middle) > FAR * np.where(high > low, 4 * (high - low), most - least)
    return np.where(far, middle, 0.0) if far.any() else None


def quantile(values: Array, weights: Array | None, q: float) -> float:
    """The smallest value with a share `q` of the weight at or below it."""
    if weights is None:
        place = max(int(np.ceil(q * len(values))) - 1, 0)
        return float(np.partition(values, place)[place])
    return float(np.quantile(values, q, weights=weights, method="inverted_cdf"))
