"""The rows to be fitted, with what has been learnt about them so far."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array, row_sums, to_device_of
from slopewise.data.block import Block
from slopewise.data.rows import GLANCE_ROWS, Rows
from slopewise.errors import NotFinite

PILOT_ROWS = 1024
#: Drawing a sample takes longer than looking at this many cells.
MAX_UNSAMPLED_CELLS = 60_000
#: A column this many of its own ranges away from zero is moved there, at the price of a copy of
#: each block. Nearer columns cost the Gram matrix at most five digits, which refinement wins back.
FAR = 30


@dataclass
class Known:
    """What has been computed of X alone, which the designs of several targets share."""

    gram: Array | None = None
    #: Whether `gram` is, or may be, summed in single precision.
    rough: bool = False
    moments: tuple[Array, Array] | None = None
    row_space: Any = None


@dataclass(eq=False)
class Design:
    """Sums over the rows are kept as weighted means, so that no result depends on their number."""

    rows: Rows
    intercept: bool
    seed: int
    #: The number of classes where `y` holds class numbers for softmax, otherwise 0.
    classes: int
    width: int
    count: int
    weight: float
    #: The mean of each target, or the share of each class.
    mean: Array
    x_shift: Array | None = None
    y_shift: Array | None = None
    known: Known = field(default_factory=Known)

    @classmethod
    def of(cls, rows: Rows, intercept: bool, seed: int, classes: int) -> Design:
        return cls(rows, intercept, seed, classes, rows.storage.width, *_survey(rows, classes))

    @cached_property
    def pilot(self) -> Block:
        """Some rows from all over the data, in host memory."""
        if self.rows.local and self.rows.stored * (self.width + 1) <= MAX_UNSAMPLED_CELLS:
            return self.rows.collect()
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
            rows = rows.map(lambda block: block.changed(y=block.y - to_device_of(column, block.y)))
        moved = replace(self, rows=rows, x_shift=x_shift, y_shift=y_shift, known=Known())
        return moved if y_shift is None else moved.over(rows)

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
        count, weight, mean = _survey(rows, self.classes)
        return replace(self, rows=rows, count=count, weight=weight, mean=mean, known=Known())

    def sample(self, size: int) -> Design:
        return self.over(self.rows.sample(self._stored(size), self.seed))

    def target(self, which: int) -> Design:
        one = slice(which, which + 1)
        rows = self.rows.map(lambda block: block.changed(y=block.y[one]))
        y_shift = None if self.y_shift is None else self.y_shift[one]
        return replace(self, rows=rows, mean=self.mean[one], y_shift=y_shift)

    def columns(self, chosen: Array) -> Design:
        x_shift = None if self.x_shift is None else self.x_shift[chosen]
        rows = self.rows.columns(chosen)
        return replace(self, rows=rows, width=len(chosen), x_shift=x_shift, known=Known())

    @property
    def single_precision_pays(self) -> bool:
        """It halves the time of a Gram matrix, but the rows must first be converted."""
        storage = self.rows.storage
        large = self.width >= 30 and self.count * self.width**2 >= 5_000_000
        return large and storage.dense and not storage.gpu

    @property
    def gram_is_cheap(self) -> bool:
        return self.width <= min(1000, 1.5 * self.count)

    @property
    def has_gram(self) -> bool:
        return self.known.gram is not None

    def allow_rough_gram(self) -> None:
        self.known.rough = True

    def forget_rough_gram(self) -> None:
        self.known.gram, self.known.rough = None, False

    def adopt_normal_equations(self, sums: Array) -> None:
        """From the sums of [1, x, y]·[1, x]', which cross-validation has made anyway."""
        self.known.gram, self.cross = np.split(self.averaged(sums), [self.width + 1])

    @property
    def gram(self) -> Array:
        """The mean of [1, x][1, x]'."""
        return self._gram(with_cross=False) if self.known.gram is None else self.known.gram

    def normal_equations(self) -> tuple[Array, Array]:
        """`gram`, and the mean of y·[1, x], in one pass."""
        if not self.has_gram:
            self._gram(with_cross=True)
        return self.gram, self.cross

    def _gram(self, with_cross: bool) -> Array:
        """Make the pass, and keep its sums."""
        rough = self.known.rough

        def sums(block: Block) -> tuple[Array, ...]:
            block = block.float32() if rough else block
            return (block.gram(), block.rmatvec(block.y)) if with_cross else (block.gram(),)

        gram, *cross = self.rows.reduce(sums)
        if rough and not _within_single_range(gram.diagonal() / self.weight, *cross):
            self.forget_rough_gram()
            return self._gram(with_cross)
        self.known.gram = self.averaged(gram)
        if with_cross:
            self.cross = self.averaged(*cross)
        return self.known.gram

    @cached_property
    def cross(self) -> Array:
        return self.averaged(self.rows.reduce(lambda block: block.rmatvec(block.y)))

    @property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the mean square of each column of X."""
        known = self.known
        if known.moments is None and known.gram is not None:
            known.moments = known.gram[0, 1:], known.gram.diagonal()[1:]
        elif known.moments is None:
            sums = self.rows.reduce(lambda block: block.moments(np.ones_like(block.y[:1])))
            first, second = (self.averaged(values)[0, 1:] for values in sums)
            known.moments = first, second
        return known.moments

    @property
    def spread(self) -> Array:
        """Each column's standard deviation, or without an intercept its root mean square."""
        mean, square = self.moments
        return spread_of(mean if self.intercept else 0 * mean, square)

    @property
    def rough_spread(self) -> Array:
        """`spread`, but from a sample if it would take a pass."""
        if self.has_gram or self.known.moments is not None:
            return self.spread
        whole = self.count == self.rows.stored
        return (self.over(self.rows.glance()) if whole else self.sample(GLANCE_ROWS)).spread

    @property
    def indicators(self) -> Array:
        """Which columns hold only 0 and 1, as far as their first two moments tell."""
        mean, square = self.moments
        return (mean > 0) & (np.abs(mean - square) <= 1e-12 * mean)

    def averaged(self, sums: Array) -> Array:
        if not math.isfinite(row_sums(sums.ravel())):
            raise NotFinite
        return sums / self.weight


def _survey(rows: Rows, classes: int) -> tuple[int, float, Array]:
    """The number of rows, their weight, and the mean of each target or the share of each class."""

    def sums(block: Block) -> tuple[int, float, Any]:
        totals = block.class_totals(classes) if classes else block.total(block.y)
        return len(block), block.weight, totals

    count, weight, totals = rows.reduce_targets(sums)
    return count, weight, totals / weight if count else totals


def _within_single_range(squares: Array, cross: Any = 0.0) -> bool:
    return squares.min() > 1e-24 and squares.max() < 1e24 and bool(np.isfinite(cross).all())


def spread_of(mean: Array, square: Array) -> Array:
    variance = square - mean * mean
    return np.sqrt(variance * (variance > 1e-13 * square) + 0.0)  # the rest is rounding


def _far_off(values: Array) -> Array | None:
    """A shift for each column, or None if none needs one. Subtracting a near value is exact."""
    first, spaced = values[0], values[len(values) // 7 :: len(values) // 4 + 1]
    if not np.count_nonzero(np.abs(first) > FAR / 2 * row_sums(np.abs(spaced - first).T)):
        return None  # a glance at a few rows is enough for most data
    ranked = np.sort(values, axis=0)
    least, low, middle, high, most = ranked[np.arange(5) * (len(ranked) - 1) // 4]
    far = np.abs(middle) > FAR * np.where(high > low, 4 * (high - low), most - least)
    return np.where(far, middle, 0.0) if far.any() else None
