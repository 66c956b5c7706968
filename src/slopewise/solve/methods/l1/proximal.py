"""Proximal Newton for L1 penalties: each step minimises the quadratic model plus the penalty."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from slopewise.arrays import Array
from slopewise.solve import tuning
from slopewise.solve.basis import Axes
from slopewise.solve.hessian import Hessian, MatrixFree, damped_curvature, next_damping, row_matrix
from slopewise.solve.loop import Step, approach
from slopewise.solve.methods import line_search
from slopewise.solve.methods.l1.active_set import Formed, QuadraticModel, kkt_violations, minimum
from slopewise.solve.methods.newton import Aim, eliminating, measured
from slopewise.solve.methods.sampling import sample_of, sampling_aim
from slopewise.solve.problem import Curvature, Point, Problem
from slopewise.solve.schur import Schur

#: A sample's Hessian is given up when a step leaves more than this share of the gap.
SLOW = 0.1
#: The most steps on one working set.
INNER_STEPS = 6


def proximal_newton(problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    """On many rows, a sample gives the start and each Hessian (Lee, Sun and Saunders, 2014)."""
    curved, point = _begin(problem, start)
    last: Schur | None = None
    before, damping = math.inf, float(problem.loss.damped and point.theta.size > tuning.MAX_FORMED)
    while True:
        theta, unit = point.theta, problem.gap_unit(point.objective)
        curvature = damped_curvature(problem, theta, damping)
        hessian = Hessian(curved, curvature)
        if problem.design.eliminated:
            hessian = last = eliminating(problem, theta, damping, last)
        elif before < math.inf and theta.size > tuning.MAX_WITHOUT_WORKING_SET:
            # Where the last working set was complete, the gradient alone shows it.
            found = measured(problem, point, aim.goal, 0 * theta, hessian)
            yield from [found] * (found.gap <= aim.goal)
        target, gain, whole = _model_minimum(problem, hessian, point, aim.goal * unit)
        estimate = max(gain / unit, 0.0)
        yield Step(theta, point.cost, estimate)

        # The other rows may add no curvature, so a sample's bound is larger by their number.
        thinning = problem.design.weight / curved.design.weight
        settled = estimate * thinning <= aim.goal and ((target == 0) == (theta == 0)).all()
        stalled = curved is problem and aim.has_stalled(estimate, before)
        ending = whole and (settled or stalled)
        if ending:
            yield measured(problem, point, estimate, theta - target, hessian)
        following, length = line_search.by_halving(problem, point, target, gain)
        if following is None and curved is problem:
            if not ending:
                yield measured(problem, point, estimate, theta - target, hessian)
            return
        if curved is not problem and (length < 1 or estimate > SLOW * before):
            curved, estimate = problem, math.inf
        point, before = following or point, estimate
        damping = next_damping(problem, damping, length)


def _begin(problem: Problem, start: Array | None) -> tuple[Problem, Point]:
    """The problem whose rows give the Hessians, and the first point."""
    sample = None if problem.loss.quadratic else sample_of(problem)
    if sample is None or (sample.design.spread > 0).sum() < (problem.design.spread > 0).sum():
        return problem, problem.first_point(start)
    if start is None:
        aim = sampling_aim(sample)
        start = approach(proximal_newton(sample, aim, None), aim.goal)
    point = problem.first_point(start)
    return sample if point.theta is start else problem, point


def _model_minimum(
    problem: Problem, hessian: Hessian, point: Point, enough: float
) -> tuple[Array, float, bool]:
    """The minimum of the model, what it gains, and whether every column that might move could."""
    design, l1, free = problem.design, problem.penalty.l1, problem.unpenalised
    assert l1 is not None
    if isinstance(hessian, Schur):
        return *_minimum_over_levels(hessian, point, l1, free), True
    gram_is_known = problem.loss.quadratic and design.has_gram and design.width < tuning.MAX_FORMED
    if point.theta.size <= tuning.MAX_WITHOUT_WORKING_SET or gram_is_known:
        model = _model(hessian.problem, hessian.curvature, enough)
        return *minimum(model, point.theta, point.gradient, l1, free), True

    spread = np.append(1.0, np.where(design.spread, design.spread, 1))
    violation = (kkt_violations(point.theta, point.gradient, l1) / spread).max(axis=0)
    used = point.theta.any(axis=0) | free
    used[0] = True
    wanted, size = np.flatnonzero((violation > 0) & ~used), int(used.sum())
    # It doubles, or with many rows, whose passes cost far more than its model, grows faster.
    room = max(50, size, min(design.count // 50, max(4 * size, design.count // 500)))
    used[wanted[np.argsort(-violation[wanted])[:room]]] = True
    columns = hessian.problem.design.columns(np.flatnonzero(used[1:]))
    part = Problem(columns, problem.loss, problem.penalty.restricted(used))
    theta, target = point.theta[:, used], np.zeros_like(point.theta)
    model = _model(part, replace(hessian.curvature, theta=theta), enough)
    inner = point._replace(theta=theta, gradient=point.gradient[:, used])
    target[:, used], gain = minimum(model, theta, inner.gradient, l1[used], free[used])
    whole, loss = len(wanted) <= room, problem.loss
    cheap = hessian.problem is problem and columns.rows.small and not design.rows.storage.sparse
    if whole and cheap and gain > enough and not (loss.quadratic or loss.damped):
        inner = _continued(part, inner, target[:, used], gain, enough / 100)
        target[:, used], gain = inner.theta, point.objective - inner.objective
    return target, gain, whole


def _continued(part: Problem, point: Point, target: Array, gain: float, enough: float) -> Point:
    """Steps on the working set alone, whose passes cost little, until one gains only `enough`."""
    for left in reversed(range(INNER_STEPS)):
        following = line_search.by_halving(part, point, target, gain)[0]
        point = following or point
        if not (following and left and gain > enough):
            break
        model, l1 = _model(part, part.curvature(point.theta), enough), np.asarray(part.penalty.l1)
        target, gain = minimum(model, point.theta, point.gradient, l1, part.unpenalised)
    return point


def _minimum_over_levels(
    hessian: Schur, point: Point, l1: Array, free: Array
) -> tuple[Array, float]:
    """The levels have no penalty, so they follow the other parameters exactly."""
    step, gradient = hessian.reduced(point.gradient)
    kept, change = hessian.free, np.zeros_like(gradient)
    places, model = hessian.others[kept], Formed(hessian.matrix[np.ix_(kept, kept)])
    theta = point.theta[:, places]
    moved, gain = (
        minimum(model, theta, gradient[:, kept], l1[places], free[places])
        if len(kept)
        else (theta, 0.0)
    )
    change[:, kept] = moved - theta
    target = point.theta - step + hessian.lift(change.T).T
    target[:, places] = moved  # exact zeros
    return target, gain + 0.5 * float(np.vdot(point.gradient, step))


def _model(problem: Problem, curvature: Curvature, enough: float) -> QuadraticModel:
    outputs, size = problem.outputs, problem.design.width + 1
    if outputs * size > tuning.MAX_FORMED:
        return MatrixFree(problem, curvature, enough)
    every = Axes.plain(np.arange(size), size)
    quadratic = problem.loss.quadratic
    matrix = 2 * problem.design.gram if quadratic else row_matrix(problem, every, curvature)
    for start in range(0, len(matrix), size):
        every.add_penalty(matrix[start : start + size, start : start + size], problem.penalty)
    return Formed(matrix, outputs)
