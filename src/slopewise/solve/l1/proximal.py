"""Proximal Newton for L1 penalties: each step minimises the quadratic model plus the penalty."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.losses import Huber, Squared
from slopewise.solve.anchor import is_short
from slopewise.solve.basis import Axes
from slopewise.solve.curvature import Implicit, curvatures, row_matrix
from slopewise.solve.l1.active_set import Explicit, Quadratic, minimise, violations
from slopewise.solve.problem import ROUNDING, Point, Problem, Solution, Trace
from slopewise.solve.sampling import sample_of, sampling_gap

MAX_STEPS = 500
#: With more parameters than this, the model covers only a working set of the columns.
FEW = 300
#: With more than this in the working set, the model is not formed but applied by passes.
MAX_FORMED = 1500
#: A sample's Hessian is given up when a step leaves more than this share of the gap.
SLOW = 0.1


def proximal_newton(problem: Problem, tol: float, goal: float, start: Array | None) -> Solution:
    """On many rows, a sample gives the start and each Hessian."""
    trace, before, damping = Trace(), math.inf, 0.0
    curved, point = _begin(problem, start)
    for _ in range(MAX_STEPS):
        target, gain, whole = _model_minimum(problem, curved, point, damping)
        gap = max(gain / problem.gap_unit(point.objective), 0.0)
        trace.add(point.theta, point.cost, gap)
        # The other rows may add no curvature, so a sample can understate the gap by this factor.
        doubt = problem.design.weight / curved.design.weight
        settled = gap * doubt <= goal and ((target == 0) == (point.theta == 0)).all()
        stalled = curved is problem and before / 2 < gap <= tol
        if whole and (settled or stalled) and _model_holds(problem, curved, point, target, gap):
            if not damping:
                break
            damping = 0.0  # only the undamped model can be believed
            continue
        following, halvings = _backtrack(problem, point, target, gain)
        if following is None and curved is problem:
            break
        if curved is not problem and (halvings or gap > SLOW * before):
            curved, gap = problem, math.inf
        # A model that promises too much lacks curvature, as Huber's does with few rows near.
        if halvings > 1 and isinstance(problem.loss, Huber):
            damping = min(max(10 * damping, 1e-2), 1.0)
        elif not halvings:
            damping = damping / 3 if damping > 1e-6 else 0.0
        point, before = following or point, gap
    else:
        gap = max(gap, 2 * tol)
    return Solution(problem, point.theta, point.cost, gap, trace)


def _model_holds(
    problem: Problem, curved: Problem, point: Point, target: Array, gap: float
) -> bool:
    """A small gain means little while the step would change the curvature behind it."""
    return curved is not problem or gap < 10 * ROUNDING or is_short(problem, target - point.theta)


def _begin(problem: Problem, start: Array | None) -> tuple[Problem, Point]:
    """The problem whose rows give the Hessians, and the first point."""
    sample = None if isinstance(problem.loss, Squared) else sample_of(problem)
    if sample is None or (sample.design.spread > 0).sum() < (problem.design.spread > 0).sum():
        return problem, problem.first_point(problem.start if start is None else start)
    if start is None:
        start = proximal_newton(sample, sampling_gap(sample), sampling_gap(sample), None).theta
    if point := problem.useful_point(start):
        return sample, point
    return problem, problem.first_point(problem.start)


def _backtrack(
    problem: Problem, point: Point, target: Array, gain: float
) -> tuple[Point | None, int]:
    """A point on the way to `target` that gains enough, and how often the way was halved."""
    # No cost is negative, so a step that promises many times the objective is far too long.
    too_long = gain / (10 * problem.gap_unit(point.objective))
    first = int(math.log2(too_long)) if 1 < too_long < math.inf else 0
    for halvings in range(first, first + 60):
        length = 0.5**halvings
        trial = problem.at(point.theta + length * (target - point.theta) if halvings else target)
        if trial.objective <= point.objective * (1 + 1e-13) - 1e-4 * length * gain:
            return trial, halvings
    return None, halvings


def _model_minimum(
    problem: Problem, curved: Problem, point: Point, damping: float
) -> tuple[Array, float, bool]:
    """The minimum of the model, what it gains, and whether every column that might move could."""
    design, l1 = problem.design, problem.l1
    assert l1 is not None
    gram_is_known = isinstance(problem.loss, Squared) and design.has_gram
    if point.theta.size <= FEW or (gram_is_known and design.width < MAX_FORMED):
        model = _model(curved, point.theta, damping)
        return *minimise(model, point.theta, point.gradient, l1, problem.unpenalised), True

    spread = np.append(1.0, np.where(design.spread, design.spread, 1))
    urge = (violations(point.theta, point.gradient, l1) / spread).max(axis=0)
    used = point.theta.any(axis=0) | problem.unpenalised
    used[0] = True
    wanted, room = np.flatnonzero((urge > 0) & ~used), max(50, int(used.sum()))
    used[wanted[np.argsort(-urge[wanted])[:room]]] = True
    ridge = None if problem.ridge is None else problem.ridge[used]
    part = Problem(curved.design.columns(np.flatnonzero(used[1:])), problem.loss, l1[used], ridge)
    theta, target = point.theta[:, used], np.zeros_like(point.theta)
    model = _model(part, theta, damping)
    target[:, used], gain = minimise(
        model, theta, point.gradient[:, used], l1[used], problem.unpenalised[used]
    )
    return target, gain, len(wanted) <= room


def _model(problem: Problem, theta: Array, damping: float) -> Quadratic:
    if theta.size > MAX_FORMED:
        return Implicit(problem, theta)
    width, curvature = theta.shape[1], curvatures(problem, theta)
    every = Axes.plain(np.arange(width), width)
    if isinstance(problem.loss, Squared):
        matrix = 2 * problem.design.gram
    elif isinstance(problem.loss, Huber):
        matrix = row_matrix(problem, every, partial(_damped, problem.loss, theta, damping))
    else:
        matrix = row_matrix(problem, every, curvature)
    if problem.ridge is not None:
        matrix.flat[:: len(matrix) + 1] += np.tile(problem.ridge, len(theta))
    return Explicit(matrix, len(theta))


def _damped(loss: Huber, theta: Array, damping: float, block: Block) -> Array:
    """Huber's curvature, with some in the straight rows. At a damping of 1 the model lies above the
    loss everywhere."""
    distance = np.abs(block.scores(theta) - block.y) / loss.parameter
    return np.where(distance < 1, 1.0, damping / distance + 1e-12)
