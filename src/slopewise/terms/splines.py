"""Curves: straight pieces between knots at quantiles, their products, and their penalties.

A curve's parameters are its heights at the knots, so a row has two features that are not zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.indices import csr_array
from slopewise.data.matrix import Sparse
from slopewise.data.parts import Local

#: All curves together get about this many knots, but each at least and at most so many.
ALL_KNOTS, MIN_KNOTS, MAX_KNOTS = 400, 6, 24
#: This share of the rows, but at most so many, lie beyond each end. So a curve levels off where
#: only a few outliers would set it.
BEYOND, MAX_BEYOND = 0.005, 10
#: In a product, a curve has at most this many.
PRODUCT_KNOTS = 7
#: Rows are expanded so many at a time, in the cache.
CELLS = 60_000


def knot_count(curves: int, outputs: int, rows: int) -> int:
    return int(
        np.clip(min(ALL_KNOTS, rows / 2) / curves / max(outputs / 4, 1), MIN_KNOTS, MAX_KNOTS)
    )


def knots_of(values: Array, weights: Array, ends: tuple[float, float], count: int) -> Array:
    """Quantiles, in which no tie counts for more than the share of one piece."""
    known = values == values
    distinct, codes = np.unique(np.append(values[known], ends), return_inverse=True)
    if len(distinct) <= count:
        return distinct
    sizes = np.bincount(codes, np.append(weights[known], [0, 0]))
    beyond = min(MAX_BEYOND, BEYOND * sizes.sum())
    first, last = np.searchsorted(np.cumsum(sizes), [beyond + 1e-9, sizes.sum() - beyond])
    if last - first >= count:
        distinct, sizes = distinct[first : last + 1], sizes[first : last + 1]
    for _ in range(3):
        sizes = np.minimum(sizes, sizes.sum() / (count - 1))
    shares = np.cumsum(sizes) / sizes.sum()
    inner = distinct[np.searchsorted(shares, np.arange(1, count - 1) / (count - 1) * (1 - 1e-12))]
    return np.unique(np.append(inner, distinct[[0, -1]]))


def coarse(knots: Sequence[float]) -> tuple[float, ...]:
    places = np.linspace(0, len(knots) - 1, min(len(knots), PRODUCT_KNOTS)).round().astype(int)
    return tuple(knots[place] for place in places)


def curve_penalties(knots: Sequence[float]) -> list[Array]:
    """On the steps between heights, which shrinks the curve to nothing; and on the changes of
    slope, which shrinks it to a line. Those are taken over the shorter of the two pieces, so that
    an outlier's long piece is free to level off. The first height is 0 and has no parameter."""
    steps, widths = np.diff(np.eye(len(knots)), axis=0)[:, 1:], np.diff(knots)
    bends = np.diff(steps / widths[:, None], axis=0) * np.minimum(widths[1:], widths[:-1])[:, None]
    return [one.T @ one for one in (steps, bends) if len(one)]


def product_penalty(margins: Sequence[tuple[int, bool, bool]]) -> Array:
    """The Kronecker product of a matrix for each (size, is a curve, whether its constant is taken).

    Where the term without that margin is in the model too, the margin's constant is held back, so
    the product keeps only what the others cannot say.
    """

    def matrix(size: int, curved: bool, taken: bool) -> Array:
        steps = np.diff(np.eye(size), axis=0)
        own, constant = steps.T @ steps if curved else np.eye(size), np.full((size, size), 1 / size)
        return own + constant * (4.0 * (size > 1) if taken else curved / size**2)

    return reduce(np.kron, (matrix(*margin) for margin in margins))


class Margin(NamedTuple):
    """One atom of a term, with `size` features after any `skipped`. Of a curve, it has knots."""

    key: Any
    size: int
    knots: tuple[float, ...] = ()
    skipped: int = 0
    #: Whether its values are the numbers of levels. If they are not, nor a curve's, they multiply.
    coded: bool = False


class Expansion:
    """The features of terms that are products of margins, as sparse rows of equal length.

    Each margin gives a row one or two (place, value) corners, and a term takes every combination.
    """

    def __init__(self, terms: Sequence[Sequence[Margin]]) -> None:
        margins = list(dict.fromkeys(margin for term in terms for margin in term))
        self.curves = [
            (one.key, np.array(one.knots), np.arange(one.size + one.skipped) * 1.0)
            for one in margins
            if one.knots
        ]
        curves = [one for one in margins if one.knots]
        self.levels = [one for one in margins if one.coded]
        self.numbers = [one for one in margins if not (one.knots or one.coded)]
        self.last = np.array([len(one.knots) - 2 for one in curves])[:, None]
        self.skipped = np.array([one.skipped for one in [*curves, *curves, *self.levels]])[:, None]
        # The corners: each curve's lower, then each one's upper, the levels, the numbers, and a 1.
        corners: dict[Margin, list[int]] = {one: [] for one in margins}
        for place, one in enumerate([*curves, *curves, *self.levels, *self.numbers]):
            corners[one].append(place)
        depth, self.width, slots = max(map(len, terms)), 0, []
        for term in terms:
            sizes, spare = [one.size for one in term], depth - len(term)
            strides = [int(np.prod(sizes[k + 1 :])) for k in range(len(term))] + [0] * spare
            for chosen in product(*map(corners.__getitem__, term)) if all(sizes) else ():
                slots.append([self.width, *chosen, *[-1] * spare, *strides])
            self.width += int(np.prod(sizes))
        self.starts, self.corners, self.strides = np.split(
            np.array(slots, np.int32).reshape(-1, 1 + 2 * depth).T[..., None], [1, 1 + depth]
        )

    def matrix(self, column: Callable[[Any], Array], length: int) -> Sparse:
        """`column` gives a margin's values by its key."""
        count, keys = self.starts.shape[1], [key for key, *_ in self.curves]
        columns = {
            key: column(key) for key in [*keys, *(one.key for one in self.levels + self.numbers)]
        }
        index = np.int32 if length * count < 2**31 else np.int64
        data, indices = np.empty((length, count)), np.empty((length, count), index)

        def fill(rows: slice) -> None:
            places, values = self._corners({key: one[rows] for key, one in columns.items()})
            products, cells = 1.0, self.starts[0]
            for corner, stride in zip(self.corners[..., 0], self.strides, strict=True):
                products, cells = products * values[corner], cells + places[corner] * stride
            data[rows], indices[rows] = np.transpose(products), cells.T

        step = max(CELLS // (count or 1), 1000)
        Local([slice(start, start + step) for start in range(0, length, step)]).map(fill)
        row_starts = np.arange(length + 1, dtype=index) * count
        return Sparse(csr_array(data.ravel(), indices.ravel(), row_starts, (length, self.width)))

    def _corners(self, columns: dict[Any, Array]) -> tuple[Array, Array]:
        along = np.array([np.interp(columns[key], knots, at) for key, knots, at in self.curves])
        np.fmax(along, 0, out=along)  # a row that is left out may hold NaN
        lower = np.minimum(along.astype(np.int32), self.last)
        along -= lower
        levels = [columns[one.key][None] for one in self.levels]
        placed = np.concatenate([lower, lower + 1, *levels], dtype=np.int32) - self.skipped.astype(
            np.int32
        )
        places = np.zeros((len(placed) + len(self.numbers) + 1, along.shape[1]), np.int32)
        values = np.ones(places.shape)
        values[: len(along)], values[len(along) : 2 * len(along)] = 1 - along, along
        values[: len(placed)] *= placed >= 0  # not a skipped feature, nor a new level
        np.maximum(placed, 0, out=places[: len(placed)])
        for row, one in enumerate(self.numbers, len(placed)):
            values[row] = columns[one.key]
        return places, values
