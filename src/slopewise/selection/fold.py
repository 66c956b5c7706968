"""What cross-validation asks of one fold, and the fold that answers by solving on its rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import FitError
from slopewise.penalties import ElasticNet, Ridge
from slopewise.solve.exact import solve
from slopewise.solve.loop import Result
from slopewise.solve.problem import Problem

#: The folds' fits only rank the alphas, so they need not be as exact as the final one.
FOLD_TOL = 1e-6
#: Under a weak L1 penalty, the last alpha's fit is already that near, and would not move. Least
#: squares needs just one exact step more to give the costs of `GramFold`, so it aims for this gap.
L1_LEAST_SQUARES_TOL = 1e-9
#: A fold may leave an absorbed level with one class, and so with no finite effect. The levels get
#: a ridge that is worth this share of one row.
SEPARATION_RIDGE = 0.01


class Fold(Protocol):
    #: Of the held-out rows.
    weight: float

    def fit(self, alpha: float) -> float:
        """Fits the training rows, and returns the cost of the held-out rows."""

    def probe(self, alpha: float) -> float:
        """The same at a tiny alpha, by a fit that is not kept, so that no other starts from it."""

    def coef(self, alphas: Sequence[float], features: Array | slice) -> Array:
        """(alphas, outputs, features), for alphas that have been fitted."""


def converged_theta(result: Result, alpha: float) -> Array:
    if not result.converged:
        raise FitError(
            f"A fold's fit at alpha {alpha:.4g} ended at a gap of {result.gap:.2g}. Give alpha a "
            "value, or drop near-copies of columns."
        )
    return result.theta


class SolvedFold:
    """Any loss and penalty: each alpha is a `solve`, started from the fit at the nearest one.

    The penalty is standardised by the rows of `scaled_by`.
    """

    def __init__(
        self, train: Problem, held: Problem, penalty: ElasticNet, scaled_by: Problem
    ) -> None:
        self.train = train
        self.held = held
        self.penalty = penalty
        self.scaled_by = scaled_by
        self.weight = held.design.weight
        self.thetas: dict[float, Array] = {}

    def fit(self, alpha: float) -> float:
        self.thetas[alpha] = self._solve(self.penalty, alpha)
        return float(self.held.costs(self.thetas[alpha]).mean())

    def probe(self, alpha: float) -> float:
        penalty = self.penalty
        if self.train.loss.smooth:  # so weak a ridge fits alike, and has no signs to settle
            penalty = Ridge(alpha, standardize=penalty.standardize)
        return float(self.held.costs(self._solve(penalty, alpha)).mean())

    def coef(self, alphas: Sequence[float], features: Array | slice) -> Array:
        return np.array([self.thetas[alpha][:, 1:][:, features] for alpha in alphas])

    def _solve(self, penalty: ElasticNet, alpha: float) -> Array:
        problem = self.scaled_by.with_penalty(penalty, alpha)
        if self.scaled_by is not self.train:
            problem = self.train.changed(penalty=problem.penalty)
        if problem.design.absorbed and problem.loss.separable:
            problem = _with_separation_ridge(problem)
        start = self._start(alpha)
        if problem.loss.quadratic and penalty.l1_ratio:
            result = solve(problem, L1_LEAST_SQUARES_TOL, start=start)
            if result.converged:
                return result.theta
            start = result.theta  # rounding prevents it, and the usual gap must do
        return converged_theta(solve(problem, FOLD_TOL, start=start), alpha)

    def _start(self, alpha: float) -> Array:
        if not self.thetas:
            return self.train.start
        nearest = min(self.thetas, key=lambda fitted: abs(math.log(fitted / alpha)))
        return self.thetas[nearest]


def _with_separation_ridge(problem: Problem) -> Problem:
    design = problem.design
    weights = np.zeros(design.width + 1)
    weights[-design.absorbed :] = 1.0
    strength = SEPARATION_RIDGE * problem.typical_curvature / design.observations
    return problem.changed(penalty=problem.penalty.with_ridge(weights, strength))
