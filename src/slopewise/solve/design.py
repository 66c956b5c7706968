"""The rows to be fitted, with what has been learnt about them so far."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array, quantile, row_sums, to_device_of
from slopewise.data.block import Block
from slopewise.data.rows import PREVIEW_ROWS, Rows
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.penalties import Smooth
from slopewise.solve import tuning

PILOT_ROWS = 1024
#: A column this many of its own ranges away from zero is moved there, at the price of a copy of
#: each block. Nearer columns cost the Gram matrix at most five digits, which refinement wins back.
FAR = 30


@dataclass
class Known:
    """What has been computed of X alone, which the designs of several targets share."""

    gram: Array | None = None
    #: Whether `gram` is, or may be, summed in single precision.
    float32: bool = False
    moments: tuple[Array, Array] | None = None
    derived: dict[Any, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Design:
    """Sums over the rows are kept as weighted means, so that no result depends on their number."""

    rows: Rows
    intercept: bool
    seed: int
    #: The number of classes where `y` holds class numbers for softmax, otherwise 0.
    classes: int
    has_offset: bool
    width: int
    #: The relative rounding of the columns as they were given: of each, or one figure for all.
    precision: Any
    #: The rows, the observations that they stand for, and the weight of those.
    count: int
    observations: int
    weight: float
    #: The mean of each target, or the share of each class.
    mean: Array
    x_shift: Array | None = None
    y_shift: Array | None = None
    known: Known = field(default_factory=Known)
    #: The columns whose levels are eliminated from a Hessian, the largest first, and how many of
    #: the last features are absorbed levels, which no penalty touches.
    eliminated: tuple[slice, ...] = ()
    absorbed: int = 0
    smooths: tuple[Smooth, ...] = ()
    #: Whether softmax's coefficients are stated against its first class.
    baseline: bool = False

    @classmethod
    def of(cls, rows: Rows, loss: Loss, intercept: bool, seed: int, classes: int) -> Design:
        storage, offset = rows.storage, rows.storage.offset
        if offset and loss.shift_invariant:  # it is as good as taken from the target
            rows, offset = rows.map(lambda b: b.changed(target=b.y - b.offset, offset=None)), False
        rows = rows.scored(classes)
        width, precision = storage.width, storage.precision
        return cls(
            rows, intercept, seed, classes, offset, width, precision, *_survey(rows, classes)
        )

    @cached_property
    def others(self) -> Array:
        """The parameters that are not eliminated."""
        spans = sorted(self.eliminated, key=lambda span: span.start)
        starts, stops = [0, *(span.stop + 1 for span in spans)], [span.start + 1 for span in spans]
        return np.r_[tuple(map(slice, starts, [*stops, self.width + 1]))]

    def average(self, function: Callable[[Array, Any], Array]) -> Array:
        """The weighted mean of function(y, offset), for each target."""
        return self.averaged(self.rows.reduce_targets(lambda b: b.total(function(b.y, b.offset))))

    @property
    def target_mean(self) -> Array:
        """`mean` as it was before any shift."""
        return self.mean if self.y_shift is None else self.mean + self.y_shift

    def quantile(self, q: float) -> list[float]:
        """Of each target, from a sample."""
        return [quantile(y, self.pilot.weights, q) for y in self.pilot.y]

    def remembered(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function` of the design, which is computed only once for these columns."""
        if function not in self.known.derived:
            self.known.derived[function] = function(self, *arguments)
        return self.known.derived[function]

    @cached_property
    def pilot(self) -> Block:
        """Some rows from all over the data, in host memory."""
        rows = self.rows
        if rows.local and rows.stored * (self.width + 1) <= tuning.MAX_UNSAMPLED_CELLS:
            return rows.collect()
        return rows.sample(self._stored(PILOT_ROWS), self.seed).collect()

    @cached_property
    def last_sums(self) -> dict[tuple[int, bytes], tuple[Loss, Array, Array]]:
        """Of `Problem.sums` at one point, where the next fit along a path will start."""
        return {}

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
            rows = rows.map(lambda b: b.changed(target=b.y - to_device_of(column, b.y)))
        mean = self.mean if y_shift is None else _survey(rows, 0)[3]
        known = self.known if x_shift is None else Known()
        return replace(self, rows=rows, mean=mean, x_shift=x_shift, y_shift=y_shift, known=known)

    def restore(self, theta: Array, *, direction: bool = False) -> Array:
        """Parameters (along the last axis), or a change of them, for the data as it was given."""
        if self.x_shift is not None:
            theta = theta.copy()
            theta[..., 0] -= theta[..., 1:] @ self.x_shift
        if self.y_shift is not None and not direction:
            theta = theta.copy()
            theta[..., 0] += self.y_shift
        return theta

    def shifted(self, theta: Array) -> Array:
        """The inverse of `restore`."""
        return 2 * theta - self.restore(theta)

    def over(self, rows: Rows) -> Design:
        """The design of some of these rows."""
        count, seen, weight, mean = _survey(rows, self.classes)
        return replace(
            self, rows=rows, count=count, observations=seen, weight=weight, mean=mean, known=Known()
        )

    def sample(self, size: int) -> Design:
        return self.over(self.rows.sample(self._stored(size), self.seed))

    def target(self, which: int) -> Design:
        one = slice(which, which + 1)
        rows = self.rows.map(lambda block: block.changed(target=block.y[one]))
        y_shift = None if self.y_shift is None else self.y_shift[one]
        return replace(self, rows=rows, mean=self.mean[one], y_shift=y_shift)

    def columns(self, chosen: Array) -> Design:
        x_shift = None if self.x_shift is None else self.x_shift[chosen]
        rows = self.rows.columns(chosen)
        precision = self.precision[chosen] if np.ndim(self.precision) else self.precision
        known = Known(moments=(self.moments[0][chosen], self.moments[1][chosen]))
        return replace(
            self, rows=rows, width=len(chosen), precision=precision, x_shift=x_shift, known=known
        )

    def float32_pays(self, outputs: int = 1) -> bool:
        storage, size = self.rows.storage, self.width * outputs
        large = (
            size >= tuning.FLOAT32_COLUMNS and self.count * size**2 >= tuning.FLOAT32_HESSIAN_WORK
        )
        return large and storage.dense and not storage.gpu

    @property
    def gram_is_cheap(self) -> bool:
        return self.width <= min(1000, 1.5 * self.count) and not self.eliminated

    @property
    def has_gram(self) -> bool:
        return self.known.gram is not None

    def allow_float32_gram(self) -> None:
        self.known.float32 = True

    def forget_float32_gram(self) -> None:
        self.known.gram, self.known.float32 = None, False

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
        float32 = self.known.float32

        def sums(block: Block) -> tuple[Array, ...]:
            block = block.float32() if float32 else block
            return (block.gram(), block.rmatvec(block.y)) if with_cross else (block.gram(),)

        gram, *cross = self.rows.reduce(sums)
        if float32 and not _within_float32_range(gram.diagonal() / self.weight, *cross):
            self.forget_float32_gram()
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

    @cached_property
    def spread(self) -> Array:
        """Each column's standard deviation, or without an intercept its root mean square."""
        mean, square = self.moments
        return spread_of(mean if self.intercept else 0 * mean, square)

    @property
    def sampled(self) -> Design:
        """Itself if its `moments` are known, and a sample if they would take a pass."""
        if self.has_gram or self.known.moments is not None:
            return self
        whole = self.count == self.rows.stored
        return self.over(self.rows.preview()) if whole else self.sample(PREVIEW_ROWS)

    @property
    def indicators(self) -> Array:
        """Which columns hold only 0 and 1, as far as their first two moments tell."""
        mean, square = self.moments
        return (mean > 0) & (np.abs(mean - square) <= 1e-12 * mean)

    def averaged(self, sums: Array) -> Array:
        if not math.isfinite(row_sums(sums.ravel())):
            raise NotFinite
        return sums / self.weight


def _survey(rows: Rows, classes: int) -> tuple[int, int, float, Array]:
    """`count`, `observations`, `weight` and `mean`."""

    def sums(block: Block) -> tuple[int, Any, float, Any]:
        totals = block.class_totals(classes) if classes else block.total(block.y)
        return len(block), block.observations, block.weight, totals

    count, observations, weight, totals = rows.reduce_targets(sums)
    return count, int(observations), weight, totals / weight if count else totals


def _within_float32_range(squares: Array, cross: Any = 0.0) -> bool:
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
