"""Where the knots of a curve lie: at quantiles of its column, whatever the order of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Local, Parts
from slopewise.readers.table import Part
from slopewise.terms.inputs import Input

#: All curves together get about this many knots, but each at least and at most so many.
ALL_KNOTS, MIN_KNOTS, MAX_KNOTS = 400, 6, 24
#: This share of the rows, but at most so many, lie beyond each end. So a curve levels off where
#: only a few outliers would set it.
BEYOND, MAX_BEYOND = 0.005, 10
#: A longer column is first reduced to this many evenly spaced order statistics.
ORDER_STATISTICS = 30_000
#: Up to this many rows, those are the whole column's. Past it, each part is thinned on its own.
MAX_SORTED_ROWS = 20_000_000


def learn_knots(
    parts: Parts[Part], inputs: Sequence[Input], outputs: int
) -> dict[str, tuple[float, ...]]:
    if not inputs:
        return {}
    rows, observations = parts.reduce(
        lambda part: (int(np.count_nonzero(part.observations)), int(part.observations.sum()))
    )
    affordable = min(ALL_KNOTS, observations / 2) / len(inputs) / max(outputs / 4, 1)
    count = int(np.clip(affordable, MIN_KNOTS, MAX_KNOTS))

    def knots(column: Input) -> tuple[float, ...]:
        assert column.range
        if column.range[0] == column.range[1]:
            return column.mean, column.mean + max(abs(column.mean), 1.0)
        values, counts = _order_statistics(parts, column.column, rows)
        return tuple(_quantiles(values, counts, column.range, count).tolist())

    found = Local(inputs, threaded=rows > ORDER_STATISTICS and isinstance(parts, Local)).map(knots)
    return dict(zip((column.column for column in inputs), found, strict=True))


def _order_statistics(parts: Parts[Part], name: str, rows: int) -> tuple[Array, Array]:
    """Values of the column, with the observations that each counts for."""
    stride = -(-rows // MAX_SORTED_ROWS)
    each = parts.gather(partial(_known_values, name, stride))
    values = np.concatenate([values for values, _ in each])
    counts = np.concatenate([counts for _, counts in each])
    total = int(counts.sum())
    if total <= ORDER_STATISTICS:
        return values, counts
    ranks = ((np.arange(ORDER_STATISTICS) + 0.5) * (total / ORDER_STATISTICS)).astype(np.int64)
    if total == len(values):
        values.sort()
        return values[ranks], np.ones(ORDER_STATISTICS)
    order = np.argsort(values)
    chosen = np.searchsorted(np.cumsum(counts[order]), ranks, side="right")
    return values[order[chosen]], np.ones(ORDER_STATISTICS)


def _known_values(name: str, stride: int, part: Part) -> tuple[Array, Array]:
    values, counts = part.array(name).astype(float, copy=False), part.observations
    known = (values == values) & (counts > 0)
    if not known.all():
        values, counts = values[known], counts[known]
    if stride == 1:
        return values, counts
    chosen = np.argsort(values)[stride // 2 :: stride]
    return values[chosen], counts[chosen]


def _quantiles(values: Array, counts: Array, ends: tuple[float, float], count: int) -> Array:
    """In which no tie counts for more than the share of one piece."""
    distinct, codes = np.unique(np.append(values, ends), return_inverse=True)
    if len(distinct) <= count:
        return distinct
    sizes = np.bincount(codes, np.append(counts, [0, 0]))
    beyond = min(MAX_BEYOND, BEYOND * sizes.sum())
    first, last = np.searchsorted(np.cumsum(sizes), [beyond + 1e-9, sizes.sum() - beyond])
    if last - first >= count:
        distinct, sizes = distinct[first : last + 1], sizes[first : last + 1]
    for _ in range(3):  # capping the ties lowers the total, and so the cap
        sizes = np.minimum(sizes, sizes.sum() / (count - 1))
    shares = np.cumsum(sizes) / sizes.sum()
    wanted = np.arange(1, count - 1) / (count - 1) * (1 - 1e-12)  # rounding must not pass a share
    inner = distinct[np.searchsorted(shares, wanted)]
    return np.unique(np.append(inner, distinct[[0, -1]]))
