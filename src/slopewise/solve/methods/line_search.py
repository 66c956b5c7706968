"""How far to go along a step.

A smooth objective is searched by its slopes, which keep their digits when costs no longer do, and
may be followed beyond the full step. An L1 penalty has corners where slopes say nothing, and its
zeros are exact only at the full step, so that is searched by costs, and only backward.
"""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import Array
from slopewise.solve.problem import Point, Problem

#: A point is near enough to the line's minimum if this share of the first slope, or less, is left.
WOLFE_SHARE = 0.9
#: An eager search goes beyond the full step if more than this share is left there.
EAGER_SHARE = 0.25
#: A point must gain this share of what the model promised for it.
ARMIJO_SHARE = 1e-4
#: The longest multiple of a step that is tried.
MAX_LENGTH = 64
#: After so many trials, what is left of a step is rounding.
MAX_SLOPE_TRIALS = 40
MAX_HALVINGS = 60


def _first_length(problem: Problem, point: Point, promised: float) -> float:
    """No cost is negative, so a step that promises many times the objective is far too long."""
    most = 10 * problem.gap_unit(point.objective)
    if most < promised < math.inf:
        return most / promised
    return 1.0


def by_slopes(
    problem: Problem, point: Point, step: Array, *, eager: bool = False
) -> tuple[Point | None, float]:
    """A lower point along −step, if there is one, and the length taken (strong Wolfe).

    An exponential tail gives up one unit of score to each Newton step. An `eager` search doubles
    its way through that.
    """
    first_slope = -float(np.vdot(point.gradient, step))
    if not first_slope < 0:
        return None, 0.0
    # The minimum lies between the lengths `low` and `high`. `best` is the point at `low`.
    best = None
    low, low_slope = 0.0, first_slope
    high, high_slope = math.inf, math.inf
    length = _first_length(problem, point, -first_slope)
    for _ in range(MAX_SLOPE_TRIALS):
        trial = problem.at(point.theta - length * step)
        slope = math.inf
        if math.isfinite(trial.objective):
            slope = -float(np.vdot(trial.gradient, step))

        if slope <= 0:
            best, low, low_slope = trial, length, slope
            share = WOLFE_SHARE
            if eager and high == math.inf:
                share = 0.0
                if length == 1:
                    share = EAGER_SHARE
            if slope >= share * first_slope or length >= MAX_LENGTH:
                break
        else:
            is_no_higher = trial.objective <= (best or point).objective * (1 + 1e-12)
            if is_no_higher and slope < -WOLFE_SHARE * first_slope:
                return trial, length
            if low >= 1:  # a full step has been made already
                break
            high, high_slope = length, slope

        if high == math.inf:
            length *= 2
        else:  # where the secant of the slopes is zero, but well inside the bracket
            fraction = low_slope / (low_slope - high_slope)
            length = low + (high - low) * min(max(fraction, 0.1), 0.9)
    return best, low


def by_halving(
    problem: Problem, point: Point, target: Array, gain: float
) -> tuple[Point | None, float]:
    """A point on the way to `target`, which promises `gain`, and the length taken (Armijo)."""
    if not (target != point.theta).any():
        return None, 0.0
    length = _first_length(problem, point, gain)
    within_rounding = point.objective * (1 + 1e-13)
    for _ in range(MAX_HALVINGS):
        theta = target
        if length != 1:
            theta = point.theta + length * (target - point.theta)
        trial = problem.at(theta)
        if trial.objective <= within_rounding - ARMIJO_SHARE * length * gain:
            return trial, length
        length /= 2
    return None, 0.0
