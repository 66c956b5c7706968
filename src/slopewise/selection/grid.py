"""The alphas that cross-validation may try. They follow from the model, and never from a route."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.penalties import ElasticNet
from slopewise.solve.hessian import Schur
from slopewise.solve.problem import Problem

#: Least squares on up to this many features gets a fine grid, since an alpha costs it little.
MAX_FINE_L1_FEATURES = 1499
MAX_FINE_RIDGE_FEATURES = 1000
#: An L1 path goes on at least until its alpha is this many times below the top.
MIN_L1_RANGE = 30
#: A ridge path starts at so many times the largest curvature of a column, where it leaves nearly
#: nothing of any coefficient, and goes on at least to this share of the smallest.
RIDGE_TOP = 1e3
RIDGE_END = 0.01


class Grid(NamedTuple):
    #: The first alpha, and that by which every column has had its chance to matter.
    top: float
    earliest_end: float
    #: The alphas in each factor of ten, and how often that spacing is halved beside the best.
    per_decade: int
    halvings: int

    @classmethod
    def of(cls, problems: list[Problem], penalty: ElasticNet) -> Grid:
        """A ridge's cost changes smoothly with alpha, so its grid is coarser but then refined."""
        if penalty.l1_ratio:
            top, end = _l1_range(problems, penalty)
            if _is_small_least_squares(problems[0], MAX_FINE_L1_FEATURES):
                return cls(top, end, per_decade=20, halvings=0)
            return cls(top, end, per_decade=6, halvings=0)
        top, end = _ridge_range(problems, penalty)
        if _is_small_least_squares(problems[0], MAX_FINE_RIDGE_FEATURES):
            return cls(top, end, per_decade=6, halvings=2)
        return cls(top, end, per_decade=3, halvings=1)

    def alpha(self, steps: int) -> float:
        """That which lies so many steps above the top."""
        return self.top * 10 ** (steps / self.per_decade)


def _is_small_least_squares(problem: Problem, max_features: int) -> bool:
    design = problem.design
    is_plain = problem.loss.quadratic and not design.absorbed and not design.smooths
    return is_plain and design.width <= max_features


def _column_sizes(problem: Problem, penalty: ElasticNet) -> Array:
    """The standard deviations of the penalised columns that vary, in the penalty's units."""
    design = problem.design
    spread = design.spread[: design.width - design.absorbed]
    if penalty.standardize or not spread.any():
        return np.ones(1)
    return spread[spread > 0]


def _ridge_range(problems: list[Problem], penalty: ElasticNet) -> tuple[float, float]:
    sizes = _column_sizes(problems[0], penalty)
    curvatures = [problem.typical_curvature / problem.loss.penalty_factor for problem in problems]
    top = RIDGE_TOP * max(curvatures) * sizes.max() ** 2
    end = RIDGE_END * min(curvatures) * sizes.min() ** 2
    return float(top), float(end)


def _l1_range(problems: list[Problem], penalty: ElasticNet) -> tuple[float, float]:
    """The top is the least alpha at which every coefficient is zero."""
    design = problems[0].design
    features = design.width - design.absorbed
    steepest = 0.0
    for problem in problems:
        slopes = np.abs(_null_gradient(problem)[:, 1:])
        if penalty.standardize:
            slopes /= np.where(design.spread > 0, design.spread, np.inf)
        steepest = max(steepest, float(slopes[:, :features].max(initial=0)))

    top = steepest / problems[0].loss.penalty_factor / penalty.l1_ratio
    if top == 0:
        top = 1.0
    sizes = _column_sizes(problems[0], penalty)
    return top, float(top * sizes.min() / sizes.max() / MIN_L1_RANGE)


def _null_gradient(problem: Problem) -> Array:
    """Where all coefficients are zero, and the intercept and any absorbed levels are fitted."""
    design = problem.design
    if problem.loss.quadratic and design.has_gram:
        return 2 * (problem.start @ design.gram - design.cross)
    _, gradient = problem.sums(problem.start)
    if design.eliminated:  # as it will be once the levels have moved
        hessian = Schur.of_gram(problem)
        gradient[:, hessian.others] = hessian.reduced(gradient)[1]
        return gradient
    if problem.loss.shift_invariant and design.intercept:  # whose start is only near the optimum
        gradient[:, 1:] -= gradient[:, :1] * design.moments[0]
    return gradient
