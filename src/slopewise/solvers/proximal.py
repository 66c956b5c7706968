"""Proximal Newton for L1 penalties: each step minimises the quadratic model plus the penalty."""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import Array
from slopewise.losses import Huber, Squared
from slopewise.solvers.active_set import Explicit, Quadratic, minimise, violations
from slopewise.solvers.basis import Axes
from slopewise.solvers.curvature import Implicit, curvatures, row_matrix
from slopewise.solvers.problem import Point, Problem, Solution, Trace

MOST_STEPS = 500
#: With more parameters than this, the model covers only a working set of the columns.
FEW = 300
#: With more than this in the working set, the model is not formed but applied by passes.
MOST_FORMED = 1500


def proximal_newton(problem: Problem, tol: float, goal: float, start: Array | None) -> Solution:
    trace, before, damping = Trace(), math.inf, 0.0
    point = problem.first_point(problem.start if start is None else start)
    for _ in range(MOST_STEPS):
        target, gain, whole = _model_minimum(problem, point, damping)
        gap = max(problem.gap(gain, point.objective), 0.0)
        trace.add(point.theta, point.cost, gap)
        same_zeros = np.array_equal(target == 0, point.theta == 0)
        stalled = gap <= tol and gain > before / 2
        ended = whole and ((gap <= goal and same_zeros) or stalled)
        if ended and not damping:
            break
        if ended:  # only the undamped model can be believed
            damping = 0.0
            continue
        before = gain
        for halvings in range(60):
            length = 0.5**halvings
            trial = problem.at(
                point.theta + length * (target - point.theta) if halvings else target
            )
            if trial.objective <= point.objective * (1 + 1e-13) - 1e-4 * length * gain:
                point = trial
                break
        else:
            break
        # A model that promises too much lacks curvature, as Huber's does with few rows inside
        # delta.
        if halvings > 1 and isinstance(problem.loss, Huber):
            damping = max(10 * damping, 1e-4)
        elif not halvings:
            damping = damping / 10 if damping > 1e-8 else 0.0
    else:
        gap = max(gap, 2 * tol)
    return Solution(problem, point.theta, point.cost, gap, trace)


def _model_minimum(problem: Problem, point: Point, damping: float) -> tuple[Array, float, bool]:
    """The minimum of the model, what it gains, and whether every column that might move could."""
    design, l1 = problem.design, problem.l1
    assert l1 is not None
    spread = np.append(1.0, design.spread)
    unpenalised = (l1 == 0) & (spread > 0)
    unpenalised[0] = design.intercept
    places, whole, part = np.arange(design.width + 1), True, problem
    known = (
        isinstance(problem.loss, Squared) and "gram" in design.known and design.width < MOST_FORMED
    )
    if point.theta.size > FEW and not known:
        urge = (violations(point.theta, point.gradient, l1) / np.where(spread, spread, 1)).max(
            axis=0
        )
        used = point.theta.any(axis=0) | unpenalised
        used[0] = True
        wanted = np.flatnonzero((urge > 0) & ~used)
        room = max(50, int(used.sum()))
        used[wanted[np.argsort(-urge[wanted])[:room]]] = True
        places, whole = np.flatnonzero(used), len(wanted) <= room
        ridge = None if problem.ridge is None else problem.ridge[places]
        part = Problem(design.columns(places[1:] - 1), problem.loss, l1[places], ridge)

    theta = point.theta if part is problem else point.theta[:, places]
    model: Quadratic
    if theta.size > MOST_FORMED:
        model, rounds = Implicit(part, theta), 3
    else:
        model, rounds = Explicit(_hessian(part, theta, damping), len(theta)), 5000
    target = np.zeros_like(point.theta)
    gradient = point.gradient[:, places]
    target[:, places], gain = minimise(
        model, theta, gradient, l1[places], unpenalised[places], rounds
    )
    return target, gain, whole


def _hessian(problem: Problem, theta: Array, damping: float) -> Array:
    width, curvature = theta.shape[1], curvatures(problem, theta)
    if isinstance(problem.loss, Squared):
        matrix = 2 * problem.design.gram
    else:
        floor = damping + 1e-12 * isinstance(problem.loss, Huber)
        every = Axes.plain(np.arange(width), width)
        matrix = row_matrix(problem, every, lambda block: curvature(block) + floor)
    if problem.ridge is not None:
        matrix += np.diag(np.tile(problem.ridge, len(theta)))
    return matrix
