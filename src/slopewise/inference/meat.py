"""The meat of a sandwich: the variance of Σt, for the rows' influences t of `projection`.

The rows may be independent, clustered or serially correlated.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, cast

import numpy as np

from slopewise.arrays import Array, array_module
from slopewise.data.block import Block
from slopewise.data.group_sums import GroupSums
from slopewise.data.rows import Rows
from slopewise.inference.projection import LEVERAGE_ROUNDING, Projection
from slopewise.losses import Pinball

#: Rows of less leverage change no coefficient's 1/dof by more than this, and are not looked at.
MIN_LEVERAGE = 0.005
#: An effective sample size stays below this, so that it is finite.
MAX_EFFECTIVE_SIZE = 1e30
#: A cluster's summed influence is rounding below this share of the clusters' mean.
NO_INFLUENCE = 1e-9
#: Newey and West's window, over the square root of the number of times (Lazarus, Lewis, Stock and
#: Watson, 2018).
WINDOW_FACTOR = 1.3


class Meat(NamedTuple):
    matrix: Array
    #: For each coefficient asked about: the number of equal rows, clusters or times that would
    #: tell its variance as well as these do.
    effective_sizes: Array
    #: The number of clusters of each way or of times, and the longest lag.
    groups: tuple[int, ...] = ()
    lag: int | None = None


def independent(rows: Rows, projection: Projection, target: int) -> Array:
    """Σtt'."""

    def sums(block: Block, projections: Array) -> Array:
        influence = _row_influence(projection, block, projections, target)
        influence *= np.sqrt(_squared_weights(block))
        return np.dot(influence, influence.T)

    return projection.reduce(rows, sums)


def leverage_corrected(rows: Rows, projection: Projection, target: int, root: Array) -> Meat:
    """Σtt'/(1 − h)², for the leverages h (HC3). `root` has each coefficient's row of R.

    A coefficient's variance is then a sum Σa·χ², for a = its variance term / (1 − h). Its
    effective sample size is (Σa)²/Σa²: the degrees of freedom of Bell and McCaffrey (2002), less
    the residuals' correlations, for errors whose variance is inversely as the weights.
    """

    def sums(block: Block, projections: Array) -> tuple[Array, Array, Array]:
        leverage = projection.leverage(block, projections)
        residual_share, factors = _leverage_corrections(projection, block, leverage)
        influence = _row_influence(projection, block, projections, target)
        influence *= factors
        matrix = np.dot(influence, influence.T)

        high = np.flatnonzero(leverage > MIN_LEVERAGE)
        if not len(high):
            zeros = array_module(matrix).zeros(len(root))
            return matrix, zeros, zeros
        high_rows = block.take(high)
        residual_share = residual_share[high]
        a = projection.variance_terms(high_rows, projections[..., high], root) / residual_share
        inflation = high_rows.total(a * (1 - residual_share))
        return matrix, inflation, high_rows.total(a * a * high_rows.unit)

    matrix, inflation, sum_of_squares = projection.reduce(rows, sums)
    # The variance terms of all the rows add up to W·|R|², so only their inflation is summed.
    squared_sum = (np.vecdot(root, root) * projection.weight + inflation) ** 2
    return Meat(matrix, squared_sum / (sum_of_squares + squared_sum / MAX_EFFECTIVE_SIZE))


def _leverage_corrections(
    projection: Projection, block: Block, leverage: Array
) -> tuple[Array, Array]:
    """Each row's 1 − h, and the factor of its t: √(count·weight²)/(1 − h), or 0 where h is 1."""
    squared_weights = _squared_weights(block)
    if projection.levels is not None:
        # The levels' own leverage is made up for only once (HC2): they cannot move a coefficient,
        # and twice would double the variance of a panel with two rows a level.
        left_by_levels = 1 - projection.level_leverage(block)
        divisor = np.maximum(left_by_levels, LEVERAGE_ROUNDING)
        leverage = leverage / divisor
        squared_weights = np.where(left_by_levels > LEVERAGE_ROUNDING, squared_weights / divisor, 0)
    elif not projection.curvature.loss.smooth:  # no residual is used, so none is too small
        leverage = np.zeros_like(leverage)
    residual_share = np.maximum(1 - leverage, LEVERAGE_ROUNDING)
    factors = np.sqrt(squared_weights) / residual_share
    return residual_share, np.where(residual_share > LEVERAGE_ROUNDING, factors, 0.0)


def _squared_weights(block: Block) -> Any:
    """Summed over the observations in each row: count·weight²."""
    if block.weights is None:
        return 1.0
    return block.weights * block.unit


def _row_influence(projection: Projection, block: Block, projections: Array, target: int) -> Array:
    """t. A quantile's rows on the plane have no slope, but the slopes' deviation is known."""
    if projection.curvature.loss.smooth:
        return projection.influence(block, projections, target)
    loss = cast(Pinball, projection.curvature.loss)
    return projections[:, 0] * (loss.height * math.sqrt(loss.q * (1 - loss.q)))


def clustered(rows: Rows, projection: Projection, target: int, root: Array) -> Meat:
    """Σss', for each cluster's sum s of t. `root` has some coefficients' rows of R.

    With two ways, the sum of theirs less their product's (Cameron, Gelbach and Miller, 2011).
    """
    ways = _sums_by_group(rows, projection, target, root, "cluster")
    if projection.levels is not None:
        ways = [_with_influence(way) for way in ways]
    matrices = [way.influence.T @ way.influence for way in ways]
    matrix = matrices[0]
    if len(ways) > 1:
        first, second, product = matrices
        matrix = first + second - product
    effective_sizes = np.min([way.effective_sizes() for way in ways], axis=0)
    return Meat(matrix, effective_sizes, groups=tuple(len(way.influence) for way in ways[:2]))


def serial(rows: Rows, projection: Projection, target: int, root: Array) -> Meat:
    """Newey and West (1987), on the sum of t at each time. `root` is as for `clustered`.

    Bartlett's weights are those that the squares of moving sums give.
    """
    (by_time,) = _sums_by_group(rows, projection, target, root, "time")
    times = len(by_time.influence)
    window = min(math.ceil(WINDOW_FACTOR * math.sqrt(times)), max(times // 2, 1))
    padded = np.pad(by_time.influence, ((window, window - 1), (0, 0)))
    running_sums = np.cumsum(padded, axis=0)
    moving_sums = running_sums[window:] - running_sums[:-window]
    matrix = moving_sums.T @ moving_sums / window
    return Meat(matrix, by_time.effective_sizes(), groups=(times,), lag=window - 1)


class _Grouped(NamedTuple):
    """Sums over the rows of each group that has any, for one way of grouping."""

    #: (groups, rank) of t, and (groups, coefficients) of their `Projection.variance_terms`.
    influence: Array
    variance_terms: Array

    def effective_sizes(self) -> Array:
        """(Σγ)²/Σγ², for the groups' variance terms γ (Carter, Schnepel and Steigerwald, 2017)."""
        terms = self.variance_terms
        return terms.sum(axis=0) ** 2 / (terms * terms).sum(axis=0)


def _with_influence(way: _Grouped) -> _Grouped:
    """Without the clusters that add nothing, such as one that is an absorbed level of one row."""
    sizes = np.abs(way.influence).sum(axis=1)
    if not sizes.any():
        return way
    counts = sizes > NO_INFLUENCE * sizes.mean()
    return _Grouped(way.influence[counts], way.variance_terms[counts])


def _sums_by_group(
    rows: Rows, projection: Projection, target: int, root: Array, column: str
) -> list[_Grouped]:
    """One pass, for each way of grouping in the blocks' `column`."""
    has_one_score = projection.directions.shape[1] == 1
    if rows.storage.dense and has_one_score and not len(root):
        return _projected_group_sums(rows, projection, target, column)

    def sums(block: Block, projections: Array) -> tuple[Any, ...]:
        influence = projection.influence(block, projections, target)
        terms = array_module(block.y).ones((1, len(block)))  # whose sum is the group's weight
        if len(root):
            terms = np.vstack([terms, projection.variance_terms(block, projections, root)])
        return tuple(
            (GroupSums.of(way, influence, block.weights), GroupSums.of(way, terms, block.weights))
            for way in _ways(block, column)
        )

    ways = []
    for influence, terms in projection.reduce(rows, sums):
        has_rows = terms.table()[:, 0] > 0
        ways.append(_Grouped(influence.table()[has_rows], terms.table()[has_rows, 1:]))
    return ways


def _projected_group_sums(
    rows: Rows, projection: Projection, target: int, column: str
) -> list[_Grouped]:
    """t is linear in x, so each group's sum of slope·[1, x] is projected in place of each row."""

    def sums(block: Block) -> Any:
        if not len(block):
            return None
        slope = projection.slope(block)[target]
        X = block.X.dense().T
        weighted_slope = block.weigh(slope)
        scalars = np.stack([np.ones_like(slope), slope])
        return tuple(
            (GroupSums.of(way, X, weighted_slope), GroupSums.of(way, scalars, block.weights))
            for way in _ways(block, column)
        )

    ways = []
    for products, scalars in rows.reduce(sums):
        weights, slopes = scalars.table().T
        has_rows = weights > 0
        gradients = np.column_stack([slopes[has_rows], products.table()[has_rows]])
        influence = gradients @ projection.directions[:, 0].T
        ways.append(_Grouped(influence, np.empty((len(influence), 0))))
    return ways


def _ways(block: Block, column: str) -> Array:
    """The rows' groups, as (ways, rows)."""
    return block.columns[column].reshape(-1, len(block))
