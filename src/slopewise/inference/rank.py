"""How many parameters a fit has estimated, and which combinations of them it could not."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.solve.smoothing"]

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.design import Design
from slopewise.solve.hessian import Factored
from slopewise.solve.smoothing import Smoothed

#: In place of a level's cluster: it has no rows, or has some in several clusters.
NO_CLUSTER = -1
SEVERAL_CLUSTERS = -2


class Rank(NamedTuple):
    """Arrays are over the parameters that are not eliminated."""

    #: The rank of the design, or with curves and pools its effective degrees of freedom.
    value: float
    #: Changes of the parameters that change no score, in the data's own units.
    null_space: Array
    #: Variance inflation factors: 1 / (1 − R²) of each feature on the others.
    vif: Array

    @classmethod
    def of(cls, hessian: Factored, smoothed: list[Smoothed]) -> Rank:
        design = hessian.problem.design
        null_space = _unshifted(design, hessian.null_space())
        if smoothed:
            edf = max(fit.total for fit in smoothed) / design.free_scores
            return cls(edf, null_space, vif=np.full(len(design.others) - 1, np.nan))
        vif = hessian.variance_inflation()
        return cls(hessian.rank(), null_space, np.where(vif > 0, vif, np.nan))


def _unshifted(design: Design, null_space: Array) -> Array:
    """For the columns as they were given. Where their shifts cancel, what is left is rounding."""
    if design.x_shift is None:
        return null_space
    shifts = design.x_shift[design.others[1:] - 1]
    slopes = null_space[:, 1:]
    intercepts = null_space[:, 0] - slopes @ shifts
    rounding = 1e-9 * np.abs(slopes) @ np.abs(shifts)
    return np.column_stack([np.where(np.abs(intercepts) > rounding, intercepts, 0.0), slopes])


def rank_within_clusters(hessian: Factored) -> int:
    """That of the absorbed columns whose every level lies in one cluster, beyond the other levels'.

    Their effects vanish from the clusters' sums, and so cost those no degrees of freedom.
    """
    design = hessian.problem.design
    every_column = range(len(design.eliminated))
    is_nested = _nested_in_clusters(design)
    absorbed = design.absorbed_columns
    counted = [column for column in every_column if not (is_nested[column] and column in absorbed)]
    if len(counted) == len(every_column):
        return 0
    return hessian.level_rank(every_column) - hessian.level_rank(counted)


def _nested_in_clusters(design: Design) -> list[bool]:
    """One pass. For each eliminated column, whether some way of clustering splits no level."""
    spans = design.eliminated

    def on_block(block: Block) -> tuple[list[Array], ...]:
        _, factors = block.X.apart(spans)  # type: ignore[attr-defined]
        ways = block.columns["cluster"][:2]
        return tuple([_cluster_of_levels(factor.codes, factor.size, ways)] for factor in factors)

    is_nested = []
    for by_block in design.rows.reduce(on_block):
        clusters = np.array(by_block)  # (blocks, ways, levels)
        agrees = (clusters == clusters.max(axis=0)) | (clusters == NO_CLUSTER)
        is_whole = agrees & (clusters != SEVERAL_CLUSTERS)
        is_nested.append(bool(is_whole.all(axis=(0, 2)).any()))
    return is_nested


def _cluster_of_levels(codes: Array, levels: int, ways: Array) -> Array:
    """(ways, 1 + levels). A way that splits any level has `SEVERAL_CLUSTERS` throughout."""
    table = np.full((len(ways), levels + 1), NO_CLUSTER, np.int32)
    for of_level, of_row in zip(table, ways, strict=True):
        of_level[codes] = of_row
        if (of_level[codes] != of_row).any():
            of_level[:] = SEVERAL_CLUSTERS
    return table
