"""An interior point method for the pinball family, on rows in memory.

Each row's slope lies between two bounds; `below` is where it stands between them, from 0 to 1. At
the optimum the slopes balance, and a row off the fitted plane has its slope at a bound. The steps
are Mehrotra's predictor and corrector. An L1 penalty is one more row for each coefficient: the
median loss of that coefficient against a target of 0.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.losses import Pinball
from slopewise.solve.basis import Axes, whiten

#: Twenty is usual, but an extreme quantile of heavy-tailed rows can take hundreds.
MAX_STEPS = 600
#: Steps stop this far along the way to a bound.
CAUTION = 0.9995
MAX_STIFFNESS = 1e11


class _Rows:
    """The block's rows and then the penalty's, in the coordinates of some axes."""

    def __init__(self, block: Block, axes: Axes, l1: Array) -> None:
        size = len(axes.columns)
        self.axes = self.inner = axes
        self.lift = self.inner_lift = axes.lift(np.eye(size))
        self.held = np.flatnonzero(l1)
        #: Every product below is weighted, so that a row's weight is its share of the objective.
        self.weights = np.append(block.weigh(np.ones(len(block))), 2 * l1[self.held])
        if len(axes.mixed) and isinstance(block.X, Dense):
            # Recipes cancel digits anew in each product, and the steps' weights would magnify that.
            block = block.changed(Dense(block.matvec(self.lift.T).T))
            self.inner = Axes.plain(np.arange(1, size + 1), size + 1)
            self.inner_lift = self.inner.lift(np.eye(size))
        self.block, self.count = block, len(block)

    def matvec(self, step: Array) -> Array:
        own = self.block.matvec((self.inner_lift @ step)[None])[0]
        return np.append(own, (self.lift @ step)[self.held]) if len(self.held) else own

    def _on_coefficients(self, values: Array) -> Array:
        spread = np.zeros(len(self.lift))
        spread[self.held] = (values * self.weights)[self.count :]
        return spread

    def rmatvec(self, values: Array) -> Array:
        own = self.block.rmatvec(values[None, : self.count])[0] @ self.inner_lift
        return own + self._on_coefficients(values) @ self.lift if len(self.held) else own

    def gram(self, factors: Array) -> Array:
        gram = self.inner.gram(self.block, factors[: self.count])
        if len(self.held):
            self.axes.add_diagonal(gram, self._on_coefficients(factors))
        return gram


def interior_point(
    block: Block, loss: Pinball, axes: Axes, start: Array, linear_term: Array,
    quadratic_term: Array, l1: Array, ridge: Array | None,
) -> Iterator[tuple[Array, Array, float]]:  # fmt: skip
    """Minimise the block's summed loss + l1·|θ| + b·d + d'Bd/2, for d = θ − start.

    The terms b and B are in the coordinates of `axes`. B is next to nothing but for its `ridge`.
    Yields, for each step, θ, the rows' slopes, and the summed duality gap.
    """
    linear_term, quadratic_term = linear_term / loss.height, quadratic_term / loss.height
    rows, count = _Rows(block, axes, l1 / loss.height), len(block)
    weights, held = rows.weights, rows.held
    error = np.append(block.scores(start) - block.y, start[0, held])
    q, width = np.full(len(error), 0.5), np.zeros(len(error))
    q[:count], width[:count] = loss.q, loss.width
    below, above = q, 1 - q
    # The barrier is the same for every row, so one of little weight starts far from its bounds.
    margin = (0.5 * (weights @ (np.abs(error) + width)) / len(error) or 1.0) / weights
    over, under = np.maximum(error, 0) + margin, np.maximum(-error, 0) + margin
    moved, unmet = np.zeros(len(linear_term)), 0.0
    # Rows on the plane grow ever stiffer while a ridge does not, and the factor would lose it. A
    # proximal term on the slopes bounds their ratio (Friedlander and Orban, 2012). What that or
    # rounding leaves `unmet` of error = over − under is made up in the next step.
    ridged, proximal = ridge is not None, 0.0
    penalised = ridged or len(held) > 0
    if ridge is not None:
        first, second = (sums[0] / block.weight for sums in block.moments(np.ones((1, count))))
        softness = np.where(ridge > 0, loss.height / ridge, 0.0)
        reach = np.append(np.full(count, (second - first**2) @ softness), softness[held])
        proximal = weights * reach / MAX_STIFFNESS
        if count > len(moved):  # then the errors must still be told apart
            proximal = np.minimum(proximal, 1e-8 * margin)

    for _ in range(MAX_STEPS):
        slack = float(weights @ (below * under + above * over))
        theta = start + rows.lift @ moved
        if len(held):  # of a coefficient and its slope's distance from a bound, one tends to 0
            room = np.minimum(below, above)[count:] * (weights @ (under + over)) / len(error)
            theta[0, held] *= np.abs(theta[0, held]) * weights[count:] > room
        yield theta, loss.height * (below - q)[:count], loss.height * slack
        if penalised:
            unmet = error + rows.matvec(moved) - (over - under + width * (below - q))
        under_rate, over_rate = under / below, over / above
        ease = 1 / (under_rate + over_rate + width + proximal)
        root = whiten(rows.gram(ease) + quadratic_term, 1e15).root
        imbalance = rows.rmatvec(below - q) + linear_term + quadratic_term @ moved

        # The first round aims at no slack at all; the second at what the first found reachable.
        under_aim, over_aim = -under, -over
        for correcting in (False, True):
            push = ease * (under_aim - over_aim + unmet)
            step = -root @ ((imbalance + rows.rmatvec(push)) @ root)
            d_below = push + ease * rows.matvec(step)
            # A penalty leaves some directions so soft that the solve needs refining.
            for _ in range(2 * (correcting and penalised)):
                left = imbalance + rows.rmatvec(d_below) + quadratic_term @ step
                more = -root @ (left @ root)
                step, d_below = step + more, d_below + ease * rows.matvec(more)
            d_under, d_over = under_aim - under_rate * d_below, over_aim + over_rate * d_below
            dual = CAUTION / max(CAUTION, -(d_below / below).min(), (d_below / above).max())
            primal = CAUTION / max(CAUTION, -(d_under / under).min(), -(d_over / over).min())
            if loss.width or ridged:  # either ties the slopes to the parameters
                primal = dual = min(primal, dual)
            if not correcting:
                reached = (below + dual * d_below) * (under + primal * d_under)
                reached += (above - dual * d_below) * (over + primal * d_over)
                aim = (float(weights @ reached) / slack) ** 3 * slack / (2 * len(error)) / weights
                under_aim = (aim - d_below * d_under) / below - under
                over_aim = (aim + d_below * d_over) / above - over
        if not np.isfinite(step).all():
            return
        below, above = below + dual * d_below, above - dual * d_below
        under, over, moved = under + primal * d_under, over + primal * d_over, moved + primal * step
