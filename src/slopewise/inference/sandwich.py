"""The sandwich H⁻¹·Var(gradient)·H⁻¹, for independent, clustered or serially correlated rows.

With H⁻¹ = RR', each row moves the estimates by R·t/W, where t = slope·R'x and W is the total
weight. All sums are of these t, so they keep their digits however collinear the columns are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, array_module, to_device_of
from slopewise.data.block import Block
from slopewise.data.group_sums import GroupSums
from slopewise.data.parts import total
from slopewise.data.rows import Rows
from slopewise.solve.curvature import Curvature

#: Rows are taken so many at a time that their projections have about this many cells.
CELLS = 1_000_000
#: Rows of less leverage change no coefficient's 1/dof by more than this, and are not looked at.
MIN_LEVERAGE = 0.005
#: A row this close to leverage 1 is fitted exactly, and has no residual to learn from.
EXACT = 1e-7


class Meat(NamedTuple):
    #: The variance of Σt.
    matrix: Array
    #: For each coefficient, how many equal rows, clusters or times would carry it as these do.
    carriers: Array | None = None
    #: The clusters of each way, or the times, and the longest lag.
    groups: tuple[int, ...] = ()
    lag: int | None = None


@dataclass(frozen=True, eq=False)
class Projection:
    """Each row's R'x, for a Hessian of the given `curvature`. It holds no rows."""

    curvature: Curvature
    theta: Array
    #: R', as (rank, outputs, 1 + features).
    directions: Array
    weight: float
    #: Where levels are eliminated, parameters whose score is a row's x'D⁻¹x. That is exact for one
    #: column and for balanced ones.
    levels: Array | None = None

    def pieces(self, block: Block) -> Iterator[tuple[Block, Array]]:
        """Runs of rows, each with its projections, (rank, outputs, rows)."""
        rank, outputs, width = self.directions.shape
        step = max(CELLS // (rank * outputs), 256) * (1 if type(block.y) is np.ndarray else 64)
        for start in range(0, len(block), step):
            piece = block if len(block) <= step else block.take(slice(start, start + step))
            products = piece.matvec(self.directions.reshape(-1, width))
            yield piece, products.reshape(rank, outputs, -1)

    def reduce(self, rows: Rows, function: Callable[[Block, Array], Any]) -> Any:
        def on_block(block: Block) -> Any:
            return total(function(*piece) for piece in self.pieces(block)) if len(block) else None

        return rows.reduce(on_block)

    def curved(self, block: Block, changes: Array) -> Array:
        """Each row's second derivative, applied to (..., outputs, rows) changes of its scores."""
        values = self.curvature(block)
        coupled = self.curvature.loss.coupled or not np.ndim(values)
        return self.curvature.times(values if coupled else values[:1], changes)

    def leverage(self, block: Block, projections: Array) -> Array:
        """Of one observation in each row. For softmax, the mean over its free scores."""
        outputs = projections.shape[1]
        if outputs > 1:
            lengths = np.einsum("rkn,rkn->n", projections, self.curved(block, projections))
        else:
            lengths = self.curved(block, np.einsum("rkn,rkn->kn", projections, projections))[0]
        return lengths * block.unit / (self.weight * max(outputs - 1, 1))

    def shares(self, block: Block, projections: Array, root: Array) -> Array:
        """(coefficients, rows): what one observation of unit weight adds to the variance of each
        coefficient, whose rows of R are `root`, if the model is true."""
        moved = np.tensordot(to_device_of(root, projections), projections, 1)
        return (moved * self.curved(block, moved)).sum(axis=1)

    def slope(self, block: Block) -> Array:
        scores, cost, slope = block.evaluate(self.curvature.loss, self.theta)
        if not self.curvature.loss.smooth:  # on the plane, the slope's sign is rounding
            slope = slope * (np.abs(scores - block.y) > 1e-7 * cost / block.weight)
        return slope

    def moves(self, block: Block, projections: Array, target: int) -> Array:
        """t, as (rank, rows)."""
        slope = self.slope(block)
        if projections.shape[1] > 1:
            return np.einsum("rkn,kn->rn", projections, slope)
        return projections[:, 0] * slope[target]


def independent(rows: Rows, projection: Projection, target: int, root: Array | None) -> Meat:
    """Σtt', or given each coefficient's row of R, with t over 1 − leverage (HC3).

    A coefficient's variance is then a sum Σa·χ², for which (Σa)²/Σa² rows are as good as equal
    ones: the degrees of freedom of Bell and McCaffrey (2002), less the residuals' correlations,
    for errors whose variance is inversely as the weights.
    """
    loss: Any = projection.curvature.loss

    def sums(block: Block, projections: Array) -> tuple[Any, ...]:
        unit = block.weigh(array_module(block.y).ones(len(block))) * block.unit  # count × weight²
        if loss.smooth:
            moves = projection.moves(block, projections, target)
        else:  # the slope's variance is known, and rows on the plane have none to measure
            moves = projections[:, 0] * (loss.height * math.sqrt(loss.q * (1 - loss.q)))
        if root is None:
            moves *= np.sqrt(unit)
            return (np.dot(moves, moves.T),)
        leverage = projection.leverage(block, projections)
        room = np.maximum(1 - leverage * loss.smooth, EXACT)
        if projection.levels is not None:
            # The levels' own leverage is made up for only once (HC2): they cannot move a
            # coefficient, and twice would double the variance of a panel with two rows a level.
            own = projection.curved(block, block.matvec(projection.levels))[0] * block.unit
            left = np.maximum(1 - own / projection.weight, 0.0)
            room = np.maximum(1 - leverage / np.maximum(left, EXACT), EXACT)
            unit = unit * (left > EXACT) / np.maximum(left, EXACT)
        moves *= np.sqrt(unit) * (room > EXACT) / room
        more = squares = array_module(moves).zeros(len(root))
        if len(high := np.flatnonzero(leverage > MIN_LEVERAGE)):
            own, room = block.take(high), room[high]
            shares = projection.shares(own, projections[..., high], root) / room
            more, squares = own.total(shares * (1 - room)), own.total(shares * shares * own.unit)
        return np.dot(moves, moves.T), more, squares

    if root is None:
        return Meat(projection.reduce(rows, sums)[0])
    matrix, more, squares = projection.reduce(rows, sums)
    variance = np.vecdot(root, root) * projection.weight + more
    return Meat(matrix, variance**2 / (squares + 1e-30 * variance**2))


def _by_group(
    rows: Rows, projection: Projection, target: int, root: Array, column: str
) -> tuple[list[Array], Array]:
    """For each way of grouping, Σt in each group that has rows. Also `Meat.carriers` for `root`,
    as Carter, Schnepel and Steigerwald (2017) count clusters."""

    def sums(block: Block, projections: Array) -> tuple[Any, ...]:
        shares = array_module(block.y).ones((1, len(block)))
        if len(root):
            shares = np.vstack([shares, projection.shares(block, projections, root)])
        return by_way(block, projection.moves(block, projections, target), block.weights, shares)

    def by_way(block: Block, moves: Array, weights: Any, others: Array) -> tuple[Any, ...]:
        return tuple(
            (GroupSums.of(codes, moves, weights), GroupSums.of(codes, others, block.weights))
            for codes in block.columns[column].reshape(-1, len(block))
        )

    def plain_sums(block: Block) -> Any:
        """Of slope·x and of the slope. As t is linear in x, these can be projected after."""
        if not len(block):
            return None
        slope = projection.slope(block)[target]
        return by_way(
            block, block.X.dense().T, block.weigh(slope), np.stack([1 + 0 * slope, slope])
        )

    after = rows.storage.dense and not len(root) and projection.directions.shape[1] == 1
    tables, carriers = [], []
    for moves, others in rows.reduce(plain_sums) if after else projection.reduce(rows, sums):
        present = np.flatnonzero(others.table()[:, 0] > 0)
        if projection.levels is not None:  # a level of one row is in a cluster, but adds nothing
            sizes = np.abs(moves.table()[present]).sum(axis=1)
            present = (
                present[sizes > 1e-9 * sizes.mean()]
                if column == "cluster" and sizes.any()
                else present
            )
        table, shares = moves.table()[present], others.table()[present, 1:]
        if after:
            table, shares = (
                np.hstack([shares, table]) @ projection.directions[:, 0].T,
                shares[:, :0],
            )
        tables.append(table)
        carriers.append(shares.sum(axis=0) ** 2 / (shares * shares).sum(axis=0))
    return tables, np.min(carriers, axis=0)


def clustered(rows: Rows, projection: Projection, target: int, root: Array) -> Meat:
    """With two ways, the sum of theirs less their product's (Cameron, Gelbach and Miller, 2011)."""
    tables, carriers = _by_group(rows, projection, target, root, "cluster")
    matrix: Any = sum(
        sign * table.T @ table for sign, table in zip([1, 1, -1], tables, strict=False)
    )
    return Meat(matrix, carriers, tuple(map(len, tables[:2])))


def serial(rows: Rows, projection: Projection, target: int, root: Array) -> Meat:
    """Newey and West (1987) on the sums for each of T times, over 1.3·√T of them, as Lazarus,
    Lewis, Stock and Watson (2018) advise. Bartlett's weights are those of moving sums."""
    (table,), carriers = _by_group(rows, projection, target, root, "time")
    window = min(math.ceil(1.3 * math.sqrt(len(table))), max(len(table) // 2, 1))
    running = np.cumsum(np.pad(table, ((window, window - 1), (0, 0))), axis=0)
    moving = running[window:] - running[:-window]
    return Meat(moving.T @ moving / window, carriers, (len(table),), window - 1)
