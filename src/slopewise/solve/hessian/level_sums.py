"""The pass that sums X'AX in parts, for a design whose levels are eliminated."""

from __future__ import annotations

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.coded import cross_table, level_sums
from slopewise.errors import NotFinite
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian.base import saturation_level
from slopewise.solve.problem import Problem


class LevelSums(NamedTuple):
    """Means over the rows, weighted by their curvature.

    Each eliminated column has code 0 first, which holds its rows that have no level.
    """

    #: Of xx', for the parameters x that are not eliminated.
    gram: Array
    #: For each eliminated column, of x in each level's rows. The intercept's is the level's weight.
    by_level: list[Array]
    #: For each pair of those columns, the sparse table of the weights of their pairs of levels.
    tables: dict[tuple[int, int], Any]
    #: The number of rows that are fitted perfectly.
    saturated_rows: int

    def tables_of_levels(self) -> dict[tuple[int, int], Any]:
        """The `tables` without code 0."""
        return {pair: _without_code_zero(table) for pair, table in self.tables.items()}


def sum_levels(problem: Problem, curvature: Curvature) -> LevelSums:
    design = problem.design
    spans = design.eliminated
    pairs = list(combinations(range(len(spans)), 2))
    is_constant = curvature.theta is None
    merged = not design.rows.local  # so that less is sent back
    level = saturation_level(problem)

    def on_block(block: Block) -> Any:
        others, factors = block.X.apart(spans)  # type: ignore[attr-defined]
        values, weights, saturated = None, block.weights, 0
        if not is_constant:
            values = curvature(block)[0]
            weights = block.weigh(values)
            if level:
                saturated = int((values < level).sum())
        return (
            block.changed(others).gram(values),
            tuple(level_sums(factor, others, weights) for factor in factors),
            tuple(cross_table(factors[f], factors[g], weights, merged) for f, g in pairs),
            saturated,
        )

    gram, by_level, crossed, saturated_rows = design.rows.reduce(on_block)
    if not np.isfinite(gram).all():
        raise NotFinite
    scale = 1.0 / design.weight
    if is_constant:
        scale = curvature.constant / design.weight
    tables = {}
    for (f, g), table in zip(pairs, crossed, strict=True):
        tables[f, g] = _as_sparse(table, (len(by_level[f]), len(by_level[g])))
        tables[f, g].data *= scale
    return LevelSums(gram * scale, [sums * scale for sums in by_level], tables, saturated_rows)


def _as_sparse(table: Any, shape: tuple[int, int]) -> Any:
    """What `cross_table` gives, as a CSR matrix. A list is emptied on the way, to save room."""
    from scipy import sparse

    if isinstance(table, list):
        fields = list(zip(*table, strict=True))
        table.clear()
        weights = np.concatenate(fields.pop(0))
        rows = np.concatenate(fields.pop(0))
        columns = np.concatenate(fields.pop(0))
        table = sparse.coo_array((weights, (rows, columns)), shape).tocsr()
    return sparse.csr_array(table, dtype=float)


def _without_code_zero(table: Any) -> Any:
    code_zero_has_rows = table.indptr[1] or not table.indices.all()
    if code_zero_has_rows:
        return table[1:, 1:]
    shape = table.shape[0] - 1, table.shape[1] - 1
    return type(table)((table.data, table.indices - 1, table.indptr[1:]), shape)
