"""How far to go along a step."""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import Array
from slopewise.solve.problem import Point, Problem


def _first_length(problem: Problem, point: Point, promised: float) -> float:
    """No cost is negative, so a step that promises many times the objective is far too long."""
    most = 10 * problem.gap_unit(point.objective)
    return most / promised if most < promised < math.inf else 1.0


def by_slopes(
    problem: Problem, point: Point, step: Array, eager: bool
) -> tuple[Point | None, float]:
    """A lower point along −step, and the length taken. Slopes keep their digits when costs do not.

    An exponential tail gives up one unit of score to each Newton step; `eager` doubles through it.
    """
    first = -float(np.vdot(point.gradient, step))
    low, low_slope, best = 0.0, first, None
    high = high_slope = math.inf
    length = _first_length(problem, point, -first)
    for _ in range(40 * (first < 0)):
        trial = problem.at(point.theta - length * step)
        finite = math.isfinite(trial.objective)
        slope = -float(np.vdot(trial.gradient, step)) if finite else math.inf
        if slope <= 0:
            low, low_slope, best = length, slope, trial
            # Go on while this share of the first slope is left.
            share = 0.9 if high < math.inf or not eager else 0.25 if length == 1 else 0.0
            if length >= 64 or slope >= share * first:
                break
        else:
            if slope < -0.9 * first and trial.objective <= (best or point).objective * (1 + 1e-12):
                return trial, length
            if low >= 1:
                break
            high, high_slope = length, slope
        if high == math.inf:
            length *= 2
        else:
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return best, low


def by_halving(
    problem: Problem, point: Point, target: Array, gain: float
) -> tuple[Point | None, float]:
    """A point on the way to `target` that gains enough (Armijo), and the length taken."""
    length = _first_length(problem, point, gain)
    for _ in range(60 * (target != point.theta).any()):
        theta = target if length == 1 else point.theta + length * (target - point.theta)
        trial = problem.at(theta)
        if trial.objective <= point.objective * (1 + 1e-13) - 1e-4 * length * gain:
            return trial, length
        length /= 2
    return None, 0.0
