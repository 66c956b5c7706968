"""An interior point method for the pinball family, on rows in memory.

Each row's slope lies between two bounds; `below` is where it stands between them, from 0 to 1, and
`above` is the rest of the way. Its error is `over` − `under`, both positive. At the optimum the
slopes balance, and below·under = above·over = 0: a row off the plane has its slope at a bound.

The steps are Mehrotra's predictor and corrector. An L1 penalty is one more row for each
coefficient: the median loss of that coefficient against a target of 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.losses import Pinball
from slopewise.solve.axes import Axes
from slopewise.solve.linalg.cholesky import whiten

#: Twenty is usual, but an extreme quantile of heavy-tailed rows can take hundreds.
MAX_INTERIOR_STEPS = 600
#: Steps stop this far along the way to a bound.
TO_BOUNDARY = 0.9995
#: The most that a row's barrier weight may outweigh a ridge.
MAX_STIFFNESS = 1e11
#: Near the end the barrier weights span nearly all the digits, so hardly any column is passed over.
BARRIER_VIF = 1e15


class Subproblem(NamedTuple):
    """Minimise the block's summed loss + l1·|θ| + b·d + d'Bd/2, for d = θ − start."""

    block: Block
    loss: Pinball
    axes: Axes
    start: Array
    #: b and B, in the coordinates of `axes`. B is next to nothing but for its `ridge`.
    linear_term: Array
    quadratic_term: Array
    l1: Array
    ridge: Array | None


def interior_point(subproblem: Subproblem) -> Iterator[tuple[Array, Array, float]]:
    """Yields, for each step, θ, the rows' slopes, and the summed duality gap."""
    method = _InteriorPoint(subproblem)
    height = subproblem.loss.height
    for _ in range(MAX_INTERIOR_STEPS):
        gap = method.duality_gap()
        yield method.theta(), height * method.slopes(), height * gap
        if not method.step(gap):
            return


class _Rows:
    """The block's rows and then the penalty's, in the coordinates of some axes."""

    def __init__(self, block: Block, axes: Axes, l1: Array) -> None:
        self.count = len(block)
        #: The parameters that have a row of their own.
        self.penalised = np.flatnonzero(l1)
        #: Every product below is weighted, so that a row's weight is its share of the objective.
        self.weights = np.append(block.weigh(np.ones(len(block))), 2 * l1[self.penalised])
        self._axes = axes
        self.to_parameters = axes.as_parameters()
        if len(axes.residualised) and isinstance(block.X, Dense):
            # Residualising cancels digits anew in each product, and the barrier weights would
            # magnify that. So it is done once, and the block has the axes as its columns.
            size = len(axes.columns)
            block = block.changed(Dense(block.matvec(self.to_parameters.T).T))
            axes = Axes.plain(np.arange(1, size + 1), size + 1)
        self._block = block
        self._block_axes = axes
        self._to_block_columns = axes.as_parameters()

    def matvec(self, step: Array) -> Array:
        scores = self._block.matvec((self._to_block_columns @ step)[None])[0]
        if not len(self.penalised):
            return scores
        return np.append(scores, (self.to_parameters @ step)[self.penalised])

    def rmatvec(self, values: Array) -> Array:
        sums = self._block.rmatvec(values[None, : self.count])[0] @ self._to_block_columns
        if len(self.penalised):
            sums += self._by_parameter(values) @ self.to_parameters
        return sums

    def gram(self, factors: Array) -> Array:
        gram = self._block_axes.gram(self._block, factors[: self.count])
        if len(self.penalised):
            self._axes.add_diagonal(gram, self._by_parameter(factors))
        return gram

    def _by_parameter(self, values: Array) -> Array:
        """The weighted values of the penalty's rows, each in the place of its parameter."""
        placed = np.zeros(len(self.to_parameters))
        placed[self.penalised] = values[self.count :] * self.weights[self.count :]
        return placed


class _NewtonSystem(NamedTuple):
    """The optimality conditions, linearised at one point."""

    #: under / below, and over / above.
    under_rate: Array
    over_rate: Array
    #: How far each row's slope moves with its score.
    barrier_weights: Array
    #: A root of the inverse of the Gram matrix under those weights.
    root: Array
    #: What is still unmet of the balance of the slopes, and of error = over − under.
    imbalance: Array
    infeasibility: Any


class _Direction(NamedTuple):
    """The change of each variable, and how much of it the slopes and the others can take."""

    moved: Array
    below: Array
    under: Array
    over: Array
    dual_length: float
    primal_length: float


class _InteriorPoint:
    """The state of the method. Everything is in units of the loss's height."""

    def __init__(self, subproblem: Subproblem) -> None:
        block, loss, start = subproblem.block, subproblem.loss, subproblem.start
        self._start = start
        self._linear_term = subproblem.linear_term / loss.height
        self._quadratic_term = subproblem.quadratic_term / loss.height
        self._rows = rows = _Rows(block, subproblem.axes, subproblem.l1 / loss.height)
        self._has_penalty = subproblem.ridge is not None or len(rows.penalised) > 0
        # A rounded corner or a ridge ties the slopes to the parameters.
        self._one_length = bool(loss.width) or subproblem.ridge is not None

        self._first_errors = errors = np.append(
            block.scores(start) - block.y, start[0, rows.penalised]
        )
        self._q = np.full(len(errors), 0.5)
        self._q[: rows.count] = loss.q
        self._width = np.zeros(len(errors))
        self._width[: rows.count] = loss.width

        # The barrier is the same for every row, so one of little weight starts far from its bounds.
        mean_loss = 0.5 * (rows.weights @ (np.abs(errors) + self._width)) / len(errors)
        margin = (mean_loss or 1.0) / rows.weights
        self._moved = np.zeros(len(self._linear_term))
        self._below = self._q
        self._above = 1 - self._q
        self._over = np.maximum(errors, 0) + margin
        self._under = np.maximum(-errors, 0) + margin
        self._proximal = self._proximal_term(subproblem, margin)

    def _proximal_term(self, subproblem: Subproblem, margin: Array) -> Any:
        """Rows on the plane grow ever stiffer while a ridge does not, and the factor would lose it.
        A proximal term on the slopes bounds their ratio (Friedlander and Orban, 2012)."""
        block, ridge, rows = subproblem.block, subproblem.ridge, self._rows
        if ridge is None:
            return 0.0
        sums, squares = block.moments(np.ones((1, rows.count)))
        variances = squares[0] / block.weight - (sums[0] / block.weight) ** 2
        inverse_ridge = np.where(ridge > 0, subproblem.loss.height / ridge, 0.0)
        # x'·ridge⁻¹·x, for a typical row and for each of the penalty's.
        typical = np.full(rows.count, variances @ inverse_ridge)
        proximal = rows.weights * np.append(typical, inverse_ridge[rows.penalised]) / MAX_STIFFNESS
        if rows.count > len(self._moved):  # then the errors must still be told apart
            return np.minimum(proximal, 1e-8 * margin)
        return proximal

    def duality_gap(self) -> float:
        return float(self._rows.weights @ (self._below * self._under + self._above * self._over))

    def slopes(self) -> Array:
        """Of the block's rows."""
        return (self._below - self._q)[: self._rows.count]

    def theta(self) -> Array:
        rows = self._rows
        theta = self._start + rows.to_parameters @ self._moved
        if len(rows.penalised):
            # Of a coefficient and its slope's distance from a bound, the smaller tends to 0.
            mean_error = (rows.weights @ (self._under + self._over)) / len(rows.weights)
            distances = np.minimum(self._below, self._above)[rows.count :] * mean_error
            sizes = np.abs(theta[0, rows.penalised]) * rows.weights[rows.count :]
            theta[0, rows.penalised[sizes <= distances]] = 0.0
        return theta

    def step(self, gap: float) -> bool:
        """From a point with this duality gap. False if rounding allows no further step."""
        below, above, under, over = self._below, self._above, self._under, self._over
        weights = self._rows.weights
        system = self._linearised()

        # The predictor aims at no gap at all, and the corrector at what that found reachable.
        predictor = self._direction(system, -under, -over, refinements=0)
        dual, primal = predictor.dual_length, predictor.primal_length
        reached = (below + dual * predictor.below) * (under + primal * predictor.under)
        reached += (above - dual * predictor.below) * (over + primal * predictor.over)
        centring = (float(weights @ reached) / gap) ** 3
        barrier = centring * gap / (2 * len(weights)) / weights
        under_aim = (barrier - predictor.below * predictor.under) / below - under
        over_aim = (barrier + predictor.below * predictor.over) / above - over
        # A penalty leaves some directions so soft that the solve needs refining.
        refinements = 0
        if self._has_penalty:
            refinements = 2
        corrector = self._direction(system, under_aim, over_aim, refinements=refinements)
        if not np.isfinite(corrector.moved).all():
            return False

        dual, primal = corrector.dual_length, corrector.primal_length
        self._below = below + dual * corrector.below
        self._above = above - dual * corrector.below
        self._under = under + primal * corrector.under
        self._over = over + primal * corrector.over
        self._moved = self._moved + primal * corrector.moved
        return True

    def _linearised(self) -> _NewtonSystem:
        rows = self._rows
        slopes = self._below - self._q
        infeasibility = 0.0
        if self._has_penalty:  # the proximal term or rounding may have left some
            errors = self._first_errors + rows.matvec(self._moved)
            infeasibility = errors - (self._over - self._under + self._width * slopes)
        under_rate = self._under / self._below
        over_rate = self._over / self._above
        barrier_weights = 1 / (under_rate + over_rate + self._width + self._proximal)
        root = whiten(rows.gram(barrier_weights) + self._quadratic_term, BARRIER_VIF).root
        imbalance = rows.rmatvec(slopes) + self._linear_term + self._quadratic_term @ self._moved
        return _NewtonSystem(under_rate, over_rate, barrier_weights, root, imbalance, infeasibility)

    def _direction(
        self, system: _NewtonSystem, under_aim: Array, over_aim: Array, *, refinements: int
    ) -> _Direction:
        """Newton's step. The aims are the changes of `under` and `over` if no slope changed."""
        rows, root = self._rows, system.root
        below = system.barrier_weights * (under_aim - over_aim + system.infeasibility)
        moved = np.zeros(len(self._moved))
        for _ in range(1 + refinements):
            imbalance = system.imbalance + rows.rmatvec(below) + self._quadratic_term @ moved
            correction = -root @ (imbalance @ root)
            moved += correction
            below += system.barrier_weights * rows.matvec(correction)
        under = under_aim - system.under_rate * below
        over = over_aim + system.over_rate * below

        dual = _length(-(below / self._below).min(), (below / self._above).max())
        primal = _length(-(under / self._under).min(), -(over / self._over).min())
        if self._one_length:
            primal = dual = min(primal, dual)
        return _Direction(moved, below, under, over, dual, primal)


def _length(*shrinkages: float) -> float:
    """Of a step whose whole would take away these largest shares of some positive variables."""
    return TO_BOUNDARY / max(TO_BOUNDARY, *shrinkages)
