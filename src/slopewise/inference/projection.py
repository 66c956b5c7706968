"""The rows in coordinates where the Hessian is the identity.

With H⁻¹ = RR', a row x has the projection R'x. It moves the estimates by R·t/W, where W is the
total weight and t = slope·R'x is its influence. Sums of these keep their digits however collinear
the columns are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, to_device_of
from slopewise.data.block import Block
from slopewise.data.parts import total
from slopewise.data.rows import Rows
from slopewise.solve import tuning
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian import Factored
from slopewise.solve.loop import Result

#: A row this close to leverage 1 is fitted exactly, and has no residual to learn from.
LEVERAGE_ROUNDING = 1e-7
#: A row lies on a quantile's plane if its error is below this share of the mean loss.
ON_PLANE = 1e-7


def directions_of(hessian: Factored) -> Array:
    """R', as (rank, outputs, 1 + features)."""
    design = hessian.problem.design
    return hessian.root.T.reshape(-1, design.classes or 1, design.width + 1)


@dataclass(frozen=True, eq=False)
class Projection:
    """Each row's R'x, for a Hessian of the given `curvature`. It holds no rows."""

    curvature: Curvature
    theta: Array
    #: As from `directions_of`.
    directions: Array
    weight: float
    #: As from `Factored.level_leverage`.
    levels: Array | None = None

    @classmethod
    def of(cls, result: Result, hessian: Factored) -> Projection:
        weight = result.problem.design.weight
        levels = hessian.level_leverage()
        return cls(hessian.curvature, result.theta, directions_of(hessian), weight, levels)

    def pieces(self, block: Block) -> Iterator[tuple[Block, Array]]:
        """Runs of rows, each with its projections, (rank, outputs, rows)."""
        rank, outputs, width = self.directions.shape
        run = max(tuning.DENSE_RUN_CELLS // (rank * outputs), tuning.MIN_PROJECTED_ROWS)
        if on_gpu(block.y):
            run *= tuning.GPU_RUN_FACTOR
        for start in range(0, len(block), run):
            piece = block
            if len(block) > run:
                piece = block.take(slice(start, start + run))
            products = piece.matvec(self.directions.reshape(-1, width))
            yield piece, products.reshape(rank, outputs, -1)

    def reduce(self, rows: Rows, function: Callable[[Block, Array], Any]) -> Any:
        """One pass: the sum of function(piece, projections) over the `pieces` of all the rows."""

        def on_block(block: Block) -> Any:
            if not len(block):
                return None
            return total(function(*piece) for piece in self.pieces(block))

        return rows.reduce(on_block)

    def curved(self, block: Block, changes: Array) -> Array:
        """Each row's second derivative, applied to (..., outputs, rows) changes of its scores."""
        values = self.curvature(block)
        if np.ndim(values) and not self.curvature.loss.coupled:
            values = values[:1]  # targets that share a Hessian have the same curvature
        return self.curvature.times(values, changes)

    def leverage(self, block: Block, projections: Array) -> Array:
        """curvature·x'H⁻¹x/W of one observation in each row. For softmax, the mean over its free
        scores. The part that belongs to eliminated levels is `level_leverage`."""
        outputs = projections.shape[1]
        if outputs > 1:
            forms = np.einsum("rkn,rkn->n", projections, self.curved(block, projections))
        else:
            forms = self.curved(block, np.einsum("rkn,rkn->kn", projections, projections))[0]
        return forms * block.unit / (self.weight * max(outputs - 1, 1))

    def level_leverage(self, block: Block) -> Array:
        """Of one observation in each row, in a fit of the eliminated levels alone."""
        assert self.levels is not None
        return self.curved(block, block.matvec(self.levels))[0] * block.unit / self.weight

    def variance_terms(self, block: Block, projections: Array, root: Array) -> Array:
        """(coefficients, rows): what one observation of unit weight adds to the variance of each
        coefficient, whose rows of R are `root`, if the model is true."""
        moves = np.tensordot(to_device_of(root, projections), projections, 1)
        return (moves * self.curved(block, moves)).sum(axis=1)

    def slope(self, block: Block) -> Array:
        """On a quantile's plane it is 0, since its sign there is rounding."""
        scores, cost, slope = block.evaluate(self.curvature.loss, self.theta)
        if self.curvature.loss.smooth:
            return slope
        return np.where(np.abs(scores - block.y) > ON_PLANE * cost / block.weight, slope, 0.0)

    def influence(self, block: Block, projections: Array, target: int) -> Array:
        """t, as (rank, rows)."""
        slope = self.slope(block)
        if projections.shape[1] > 1:
            return np.einsum("rkn,kn->rn", projections, slope)
        return projections[:, 0] * slope[target]
