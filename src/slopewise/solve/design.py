"""The rows to be fitted, with what has been learnt about them so far."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, quantile, row_sums, to_device_of
from slopewise.data.block import Block
from slopewise.data.rows import PREVIEW_ROWS, Rows
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.penalties import Smooth
from slopewise.solve import tuning

#: Enough rows to show where each column lies, and a target's quantiles for a start.
PILOT_ROWS = 1024
#: A variance below this share of a column's mean square is rounding.
CONSTANT_SHARE = 1e-13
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
        storage = rows.storage
        has_offset = storage.offset
        if has_offset and loss.shift_invariant:  # it is as good as taken from the target
            rows = rows.map(lambda b: b.changed(target=b.y - b.offset, offset=None))
            has_offset = False
        rows = rows.scored(classes)
        totals = _totals(rows, classes)
        return cls(
            rows, intercept, seed, classes, has_offset, storage.width, storage.precision, *totals
        )

    @cached_property
    def others(self) -> Array:
        """The parameters that are not eliminated."""
        is_other = np.ones(self.width + 1, bool)
        for features in self.eliminated:
            is_other[1:][features] = False
        return np.flatnonzero(is_other)

    @property
    def absorbed_columns(self) -> list[int]:
        """The places among the `eliminated` columns of those that are absorbed."""
        first_level = self.width - self.absorbed
        return [k for k, features in enumerate(self.eliminated) if features.start >= first_level]

    @property
    def free_scores(self) -> int:
        """Of a row, for one target. Softmax has one fewer than its classes."""
        return max(self.classes - 1, 1)

    def average(self, function: Callable[[Array, Any], Array]) -> Array:
        """The weighted mean of function(y, offset), for each target."""
        return self.averaged(self.rows.reduce_targets(lambda b: b.total(function(b.y, b.offset))))

    @property
    def target_mean(self) -> Array:
        """`mean` as it was before any shift."""
        if self.y_shift is None:
            return self.mean
        return self.mean + self.y_shift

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
        """How many stored rows, of which some may be left out, hold about `size` of its own."""
        return size * self.rows.stored // self.count

    def centred(self, targets: bool) -> Design:
        """The same design with far-off columns, and `targets` if allowed, moved near zero."""
        if not self.intercept or not len(self.pilot):
            return self
        design = self
        if self.smooths:  # beside a curve, the number columns are entries of sparse rows
            positions, values = self.pilot.X.full_columns()
        else:
            positions, values = self.pilot.X.numbers()
        column_shifts = _shifts_if_far(values)
        if column_shifts is not None:
            x_shift = np.zeros(self.width)
            x_shift[positions] = column_shifts
            design = replace(self, rows=self.rows.shifted(x_shift), x_shift=x_shift, known=Known())
        if targets and self._targets_may_be_far():
            y_shift = _shifts_if_far(self.pilot.y.T)
            if y_shift is not None:
                design = design._with_shifted_targets(y_shift)
        return design

    def _targets_may_be_far(self) -> bool:
        """A quick test, by the first row's distance from the mean."""
        first_row = self.pilot.y[:, 0].tolist()
        pairs = zip(self.mean.tolist(), first_row, strict=False)
        return any(abs(mean) > FAR * abs(y - mean) for mean, y in pairs)

    def _with_shifted_targets(self, y_shift: Array) -> Design:
        column = y_shift[:, None]
        rows = self.rows.map(lambda b: b.changed(target=b.y - to_device_of(column, b.y)))
        return replace(self, rows=rows, mean=_totals(rows, classes=0).mean, y_shift=y_shift)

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
        return replace(self, rows=rows, known=Known(), **_totals(rows, self.classes)._asdict())

    def sample(self, size: int) -> Design:
        return self.over(self.rows.sample(self._stored(size), self.seed))

    def target(self, which: int) -> Design:
        """The design of one target."""
        chosen = slice(which, which + 1)
        rows = self.rows.map(lambda block: block.changed(target=block.y[chosen]))
        y_shift = None
        if self.y_shift is not None:
            y_shift = self.y_shift[chosen]
        return replace(self, rows=rows, mean=self.mean[chosen], y_shift=y_shift)

    def columns(self, chosen: Array) -> Design:
        """The design of some features."""
        x_shift, precision = self.x_shift, self.precision
        if x_shift is not None:
            x_shift = x_shift[chosen]
        if np.ndim(precision):
            precision = precision[chosen]
        mean, square = self.moments
        return replace(
            self,
            rows=self.rows.columns(chosen),
            width=len(chosen),
            precision=precision,
            x_shift=x_shift,
            known=Known(moments=(mean[chosen], square[chosen])),
        )

    def float32_pays(self, outputs: int = 1) -> bool:
        """Whether a Hessian is summed faster in single precision."""
        storage = self.rows.storage
        size = self.width * outputs
        if size < tuning.FLOAT32_COLUMNS or self.count * size**2 < tuning.FLOAT32_HESSIAN_WORK:
            return False
        return storage.dense and not storage.gpu

    @property
    def gram_is_cheap(self) -> bool:
        most_columns = min(tuning.CHEAP_GRAM_COLUMNS, 1.5 * self.count)
        return self.width <= most_columns and not self.eliminated

    @property
    def has_gram(self) -> bool:
        return self.known.gram is not None

    def allow_float32_gram(self) -> None:
        self.known.float32 = True

    def forget_float32_gram(self) -> None:
        self.known.gram = None
        self.known.float32 = False

    def adopt_normal_equations(self, sums: Array) -> None:
        """From the sums of [1, x, y]·[1, x]', which cross-validation has made anyway."""
        self.known.gram, self.cross = np.split(self.averaged(sums), [self.width + 1])

    @property
    def gram(self) -> Array:
        """The mean of [1, x][1, x]'."""
        if self.known.gram is None:
            return self._sum_gram(with_cross=False)
        return self.known.gram

    def normal_equations(self) -> tuple[Array, Array]:
        """`gram`, and the mean of y·[1, x], in one pass."""
        if not self.has_gram:
            self._sum_gram(with_cross=True)
        return self.gram, self.cross

    def _sum_gram(self, *, with_cross: bool) -> Array:
        """Make the pass, and keep its sums."""
        float32 = self.known.float32

        def sums(block: Block) -> tuple[Array, ...]:
            if float32:
                block = block.float32()
            if with_cross:
                return block.gram(), block.rmatvec(block.y)
            return (block.gram(),)

        gram, *cross = self.rows.reduce(sums)
        if float32 and not _within_float32_range(gram.diagonal() / self.weight, *cross):
            self.forget_float32_gram()
            return self._sum_gram(with_cross=with_cross)
        self.known.gram = self.averaged(gram)
        if with_cross:
            self.cross = self.averaged(*cross)
        return self.known.gram

    @cached_property
    def cross(self) -> Array:
        """The mean of y·[1, x]."""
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
        if not self.intercept:
            mean = np.zeros_like(mean)
        return spread_of(mean, square)

    @property
    def sampled(self) -> Design:
        """Itself if its `moments` are known, and a sample if they would take a pass."""
        if self.has_gram or self.known.moments is not None:
            return self
        if self.count == self.rows.stored:
            return self.over(self.rows.preview())
        return self.sample(PREVIEW_ROWS)

    @property
    def indicators(self) -> Array:
        """Which columns hold only 0 and 1, as far as their first two moments tell."""
        mean, square = self.moments
        return (mean > 0) & (np.abs(mean - square) <= 1e-12 * mean)

    def averaged(self, sums: Array) -> Array:
        """Sums over the rows as means. Any that is not finite is the data's fault."""
        if not math.isfinite(row_sums(sums.ravel())):
            raise NotFinite
        return sums / self.weight


class _Totals(NamedTuple):
    """As in `Design`."""

    count: int  # type: ignore[assignment]
    observations: int
    weight: float
    mean: Array


def _totals(rows: Rows, classes: int) -> _Totals:
    def sums(block: Block) -> tuple[int, Any, float, Any]:
        if classes:
            targets = block.class_totals(classes)
        else:
            targets = block.total(block.y)
        return len(block), block.observations, block.weight, targets

    count, observations, weight, targets = rows.reduce_targets(sums)
    if count:
        targets = targets / weight
    return _Totals(count, int(observations), weight, targets)


def _within_float32_range(squares: Array, cross: Any = 0.0) -> bool:
    """Whether the columns' mean squares are well clear of underflow and overflow."""
    return squares.min() > 1e-24 and squares.max() < 1e24 and bool(np.isfinite(cross).all())


def spread_of(mean: Array, square: Array) -> Array:
    """The standard deviation, from the mean and the mean square."""
    variance = square - mean * mean
    return np.sqrt(np.where(variance > CONSTANT_SHARE * square, variance, 0.0))


def _shifts_if_far(values: Array) -> Array | None:
    """The median of each far-off column and 0 for the others, or None if none is far off.

    Subtracting one of a column's own values is exact.
    """
    # A glance at the distances between five rows is enough for most data.
    first = values[0]
    spaced = values[len(values) // 7 :: len(values) // 4 + 1]
    distances = row_sums(np.abs(spaced - first).T)
    if not np.count_nonzero(np.abs(first) > FAR / 2 * distances):
        return None

    ranked = np.sort(values, axis=0)
    least, low, median, high, most = ranked[np.arange(5) * (len(ranked) - 1) // 4]
    # Four interquartile ranges are the range without outliers.
    ranges = np.where(high > low, 4 * (high - low), most - least)
    is_far = np.abs(median) > FAR * ranges
    if not is_far.any():
        return None
    return np.where(is_far, median, 0.0)
