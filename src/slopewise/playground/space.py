"""One form of the columns, as given or standardised: its optimum, starts and learning rates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.rows import Rows
from slopewise.descent.divergence import DivergenceRule
from slopewise.descent.landscape import summed_costs
from slopewise.descent.run import limit_of
from slopewise.losses import Loss
from slopewise.solve.design import Design
from slopewise.solve.exact import Exact, pose, solve
from slopewise.solve.problem import Problem

MOMENTUM = 0.9
#: Rates are these numbers times powers of ten, so that most stay the same when a switch is changed.
ROUND_NUMBERS = (1, 2, 3, 5, 7)
MAX_ROUND_RATES = 21
#: For least squares there are also these shares of the largest stable rate, which lie about it and
#: about that with momentum.
NEAR_STABLE = np.array([0.9, 0.98, 1.02, 0.98 * (1 + MOMENTUM), 1.02 * (1 + MOMENTUM)])
#: A score of this size makes a classifier nearly sure.
SURE = 4.0


class Optimizer(NamedTuple):
    label: str
    adam: bool = False
    momentum: float = 0.0


PLAIN = Optimizer("plain")
OPTIMIZERS = (
    PLAIN,
    Optimizer(f"momentum {MOMENTUM}", momentum=MOMENTUM),
    Optimizer("Adam", adam=True),
)


def rounded(values: Any, digits: int) -> Array:
    """To so many significant digits."""
    return np.array([float(f"{value:.{digits}g}") for value in np.ravel(values)])


def _round_rates(low: float, high: float) -> Array:
    """Round numbers from `low` to `high`, thinned evenly if there are too many."""
    powers = range(int(np.floor(np.log10(low))), int(np.ceil(np.log10(high))))
    rates = np.array([float(f"{number}e{power}") for power in powers for number in ROUND_NUMBERS])
    rates = rates[(rates >= low) & (rates <= high)]
    kept = np.linspace(0, len(rates) - 1, MAX_ROUND_RATES).round().astype(int)
    return np.unique(rates[kept])


class Space:
    """Parameters here are vectors, with the intercept first."""

    def __init__(self, X: Array, y: Array, loss: Loss) -> None:
        self.X = X
        self.y = y
        self.loss = loss
        self.block = Block(Dense(X), {"target": y[None]})
        self.problem = self.problem_for(y[None])
        (posed,) = pose(self.problem.design, loss, penalty=None)
        result = solve(posed, Exact().tol, polish=True, with_limit=True)
        self.separable = bool(result.separating)
        self.best = posed.design.restore(result.theta)[0]
        self.lowest = max(limit_of(result).cost, 0.0)
        #: The cost of predicting a constant.
        self.null = float(posed.null[0])
        #: How much a unit of each parameter changes the scores, as a root mean square.
        self.sensitivity = np.sqrt(np.append(1.0, (X * X).mean(axis=0)))
        self.starts = np.array([np.zeros_like(self.best), self._far_start()])

    def problem_for(self, targets: Array) -> Problem:
        """With a row of `targets` for each output."""
        rows = Rows.of(self.block.changed(target=targets))
        return Problem(Design.of(rows, self.loss, intercept=True, seed=0, classes=0), self.loss)

    def costs(self, thetas: Array) -> Array:
        """At (..., parameters)."""
        sums = summed_costs(self.block, self.loss, thetas.reshape(-1, 1, len(self.best)))
        return sums.reshape(thetas.shape[:-1]) / len(self.y)

    def scores(self, theta: Array) -> Array:
        return theta[0] + self.X @ theta[1:]

    def rule(self, optimizer: Optimizer, *, batch: int | None) -> DivergenceRule:
        return DivergenceRule(
            self.problem, batch=batch, adam=optimizer.adam, momentum=optimizer.momentum
        )

    @property
    def goal(self) -> Array:
        """The optimum, or for separable classes a modest point on the way out."""
        if not self.separable:
            return self.best
        return self.best * min(SURE / np.abs(self.scores(self.best)).mean(), 1.0)

    @property
    def size(self) -> float:
        """The largest part that a parameter has in the scores of a good fit."""
        return float(max(np.abs(self.goal * self.sensitivity).max(), np.sqrt(self.null)))

    def _far_start(self) -> Array:
        """The weights have the wrong sign, and the intercept is too large."""
        away = np.where(self.goal >= 0, 1.0, -1.0) * self.size / self.sensitivity
        away[1:] *= -1.5
        return rounded(self.goal + away, 2)

    def rates(self, optimizer: Optimizer) -> Array:
        """The rates on the slider, from far too small to too large."""
        if optimizer.adam:  # its steps are as long as its rate, whatever the curvature
            lengths = self.size / self.sensitivity
            return _round_rates(lengths.min() / 2000, 3 * lengths.max())
        stable = self.rule(PLAIN, batch=None).stable_rate
        if self.loss.classifies:  # that is only a bound, and far larger rates may work
            return _round_rates(stable / 200, 50 * stable)
        rates = _round_rates(stable / 2000, 6 * stable)
        # A rate within rounding of a threshold would neither settle nor explode.
        over_thresholds = rates[:, None] / stable / [1, 1 + MOMENTUM]  # plain, and with momentum
        clear = np.abs(over_thresholds - 1).min(axis=1) > 0.02
        return np.union1d(rates[clear], rounded(NEAR_STABLE * stable, 3))
