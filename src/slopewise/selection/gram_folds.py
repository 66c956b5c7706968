"""The folds of least squares, which one pass makes ready for any alpha."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import TINY, Array
from slopewise.data.block import Block
from slopewise.data.parts import total
from slopewise.data.rows import Rows
from slopewise.data.split import Split
from slopewise.penalties import ElasticNet
from slopewise.selection.fold import FOLD_TOL, converged_theta
from slopewise.solve.certificate import penalty_gap
from slopewise.solve.design import Design, spread_of
from slopewise.solve.hessian import MIN_CURVATURE
from slopewise.solve.loop import Step, minimise
from slopewise.solve.methods.l1.active_set import Formed, minimum
from slopewise.solve.problem import GAP_FLOOR, Problem

#: One step reaches the minimum but for rounding. On nearly dependent columns, the others refine it.
MAX_STEPS = 3


class Moments(NamedTuple):
    """The means of xx', of yx', and of y² summed over the targets, for centred x and y."""

    gram: Array
    cross: Array
    square: float

    def in_units(self, unit: Array) -> Moments:
        """For the columns x·unit."""
        return Moments(self.gram * unit * unit[:, None], self.cross * unit, self.square)

    def cost(self, coef: Array) -> float:
        """The mean squared error of y − coef·x, averaged over the targets."""
        change = np.vdot(coef, coef @ self.gram - 2 * self.cross)
        return float(self.square + change) / len(coef)


class Sums(NamedTuple):
    """The weighted sums of [1, x][1, x]', of y·[1, x], and of y² over all the targets."""

    gram: Array
    cross: Array
    square: Array

    @property
    def weight(self) -> float:
        return self.gram.item(0)

    def about(self, x_centre: Array, y_centre: Array) -> Moments:
        gram, cross, square = (sums / self.weight for sums in self)
        x_mean = gram[0, 1:]
        y_mean = cross[:, 0]
        x_away = x_mean - x_centre
        y_away = y_mean - y_centre
        # The mean of (a − α)(b − β) is that of ab, less α·mean(b), less (mean(a) − α)·β.
        return Moments(
            gram[1:, 1:] - np.outer(x_centre, x_mean) - np.outer(x_away, x_centre),
            cross[:, 1:] - np.outer(y_centre, x_mean) - np.outer(y_away, x_centre),
            float(square - y_centre @ (y_mean + y_away)),
        )


def fold_sums(design: Design, rows: Rows, split: Split) -> list[tuple[Sums, Sums]]:
    """Of each fold's training side and held-out side. `rows` carry their folds."""

    def sums_by_label(block: Block) -> tuple[Any, ...]:
        sums = []
        for label in range(split.folds + 1):
            held = block.among(split.held(label))
            sums.append((held.gram(), held.rmatvec(held.y), np.vdot(held.weigh(held.y), held.y)))
        return tuple(sums)

    by_label = rows.reduce(sums_by_label)

    def among(chosen: Iterable[Any]) -> Sums:
        return Sums(*total(compress(by_label, chosen)))

    whole = Sums(*total(by_label))
    design.adopt_normal_equations(np.vstack([whole.gram, whole.cross]))
    pairs = [(among(split.trained(fold)), among(split.held(fold))) for fold in range(split.folds)]
    return [(train, held) for train, held in pairs if train.weight and held.weight]


class GramFold:
    """Least squares on the moments alone, where a fit is far cheaper than any `solve` on rows.

    It works in the penalty's units, in which a constant column is simply zero. Those come from
    `shared_spread` if it is given, and otherwise from the training rows.
    """

    def __init__(
        self,
        train: Sums,
        held: Sums,
        problem: Problem,
        penalty: ElasticNet,
        shared_spread: Array | None,
    ) -> None:
        self.problem = problem
        self.penalty = penalty
        self.weight = held.weight

        x_centre = train.gram[0, 1:] / train.weight
        y_centre = train.cross[:, 0] / train.weight
        if not problem.design.intercept:
            x_centre = np.zeros_like(x_centre)
            y_centre = np.zeros_like(y_centre)
        spread = spread_of(x_centre, train.gram.diagonal()[1:] / train.weight)
        varies = spread > 0
        if shared_spread is not None:
            spread = shared_spread
            varies &= spread > 0
        self.unit = np.where(varies, 1.0, 0.0)
        if penalty.standardize:
            self.unit[varies] /= spread[varies]

        self.train = train.about(x_centre, y_centre).in_units(self.unit)
        self.held = held.about(x_centre, y_centre).in_units(self.unit)
        self.coefs: dict[float, Array] = {}
        self._latest = np.zeros_like(self.train.cross)
        self._ones = np.ones(len(spread))
        self._least_curvature = MIN_CURVATURE * self.train.gram.diagonal() + TINY

    def fit(self, alpha: float) -> float:
        self._latest = self.coefs[alpha] = self._solve(alpha)
        return self.held.cost(self._latest)

    def probe(self, alpha: float) -> float:
        return self.held.cost(self._solve(alpha))

    def coef(self, alphas: Sequence[float], features: Array | slice) -> Array:
        return np.array([self.coefs[alpha][:, features] for alpha in alphas]) * self.unit[features]

    def _solve(self, alpha: float) -> Array:
        return converged_theta(minimise(self.problem, self._steps(alpha), FOLD_TOL), alpha)

    def _steps(self, alpha: float) -> Iterator[Step]:
        """On half the squared error. That is its own quadratic model, so the solver's `minimum` of
        the model is the answer, and the gradient there gives the certificate."""
        gram, cross, square = self.train
        penalty = self.penalty.over(self._ones, alpha)
        ridge = alpha * (1 - self.penalty.l1_ratio)
        model = self._model(ridge)
        least_curvature = self._least_curvature + ridge
        null_cost = 0.5 * square

        coef = self._latest
        gradient = np.dot(coef, model.matrix) - cross
        for _ in range(MAX_STEPS):
            if penalty.l1 is None:
                coef = coef - [model.solve(row, self._ones) for row in gradient]
            else:
                coef, _ = minimum(model, coef, gradient, penalty.l1, penalty.l1 == 0)
            cost_gradient = np.dot(coef, gram) - cross
            cost = null_cost + 0.5 * float(np.vdot(coef, cost_gradient - cross))
            gradient = cost_gradient + ridge * coef
            excess, residual = penalty_gap(penalty, coef, 0 * coef, gradient, least_curvature)
            excess += 0.5 * float(np.vdot(residual, residual / least_curvature))
            gap = excess / max(cost, GAP_FLOOR * null_cost, TINY)
            yield Step(coef, cost, gap, gap)

    def _model(self, ridge: float) -> Formed:
        if ridge:
            return Formed(self.train.gram + ridge * np.diag(self._ones))
        return self._lasso_model

    @cached_property
    def _lasso_model(self) -> Formed:
        return Formed(self.train.gram)
