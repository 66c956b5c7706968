"""Proximal Newton for L1 penalties: each step minimises the quadratic model plus the penalty."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.solve import tuning
from slopewise.solve.axes import Axes
from slopewise.solve.certificate import certified_step
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian import Hessian, MatrixFree, Schur
from slopewise.solve.hessian.dense_sums import sum_dense
from slopewise.solve.loop import Aim, Step, approach
from slopewise.solve.methods import line_search
from slopewise.solve.methods.l1.active_set import Formed, QuadraticModel, kkt_violations, minimum
from slopewise.solve.methods.sampling import sample_of, sampling_aim
from slopewise.solve.methods.step_hessians import EliminatedHessians, damped_curvature, next_damping
from slopewise.solve.problem import Point, Problem


class _Target(NamedTuple):
    """The minimum of a model."""

    theta: Array
    gain: float
    #: Whether every column that might move could, which a working set may not allow.
    complete: bool = True


def proximal_newton(problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    """On many rows, a sample gives the start and each Hessian (Lee, Sun and Saunders, 2014)."""
    hessian_source, point = _begin(problem, start)
    eliminated = EliminatedHessians(problem)
    previous_estimate = math.inf
    damping = 0.0
    if problem.loss.damped and point.theta.size > tuning.MAX_FORMED:
        damping = 1.0
    while True:
        theta = point.theta
        unit = problem.gap_unit(point.objective)
        hessian: Hessian
        if problem.design.eliminated:
            hessian = eliminated.at(theta, damping)
            target = _minimum_beside_levels(hessian, point)
        else:
            hessian = Hessian(hessian_source, damped_curvature(problem, theta, damping))
            if previous_estimate < math.inf and theta.size > tuning.MAX_WITHOUT_WORKING_SET:
                # Where the last working set was complete, the gradient alone shows it.
                by_gradient = certified_step(problem, point, aim.goal, 0 * theta, hessian)
                if by_gradient.gap <= aim.goal:
                    yield by_gradient
            target = _model_minimum(problem, hessian, point, aim.goal * unit)
        estimate = max(target.gain / unit, 0.0)
        yield Step(theta, point.cost, estimate)

        # The other rows may add no curvature, so a sample's bound is larger by their number.
        sampled = hessian_source is not problem
        thinning = problem.design.weight / hessian_source.design.weight
        settled = estimate * thinning <= aim.goal and ((target.theta == 0) == (theta == 0)).all()
        stalled = not sampled and aim.has_stalled(estimate, previous_estimate)
        may_end = target.complete and (settled or stalled)
        if may_end:
            yield certified_step(problem, point, estimate, theta - target.theta, hessian)
        following, length = line_search.by_halving(problem, point, target.theta, target.gain)
        if following is None and not sampled:
            if not may_end:
                yield certified_step(problem, point, estimate, theta - target.theta, hessian)
            return

        is_slow = length < 1 or estimate * tuning.MIN_SAMPLED_PROGRESS > previous_estimate
        previous_estimate = estimate
        if sampled and is_slow:
            hessian_source = problem
            previous_estimate = math.inf
        point = following or point
        damping = next_damping(problem, damping, length)


def _begin(problem: Problem, start: Array | None) -> tuple[Problem, Point]:
    """The problem whose rows give the Hessians, and the first point."""
    sample = None
    if not problem.loss.quadratic:
        sample = sample_of(problem)
    if sample is None or _varying_columns(sample) < _varying_columns(problem):
        return problem, problem.first_point(start)
    if start is None:
        aim = sampling_aim(sample)
        start = approach(proximal_newton(sample, aim, None), aim.goal)
    point = problem.first_point(start)
    if point.theta is not start:  # the sample is unlike the whole
        return problem, point
    return sample, point


def _varying_columns(problem: Problem) -> int:
    return int(np.count_nonzero(problem.design.spread))


def _l1(problem: Problem) -> Array:
    assert problem.penalty.l1 is not None
    return problem.penalty.l1


def _model_minimum(problem: Problem, hessian: Hessian, point: Point, enough: float) -> _Target:
    """A step that gains no more than `enough` may be the last."""
    design = problem.design
    gram_is_known = problem.loss.quadratic and design.has_gram and design.width < tuning.MAX_FORMED
    if point.theta.size > tuning.MAX_WITHOUT_WORKING_SET and not gram_is_known:
        return _minimum_on_working_set(problem, hessian, point, enough)
    model = _model(hessian.problem, hessian.curvature, enough)
    return _Target(*minimum(model, point.theta, point.gradient, _l1(problem), problem.unpenalised))


def _working_set(problem: Problem, point: Point) -> tuple[Array, bool]:
    """Marks the parameters in use and those that most want to be, and says if those are all."""
    design = problem.design
    used = point.theta.any(axis=0) | problem.unpenalised
    used[0] = True
    spread = np.append(1.0, np.where(design.spread, design.spread, 1))
    violations = (kkt_violations(point.theta, point.gradient, _l1(problem)) / spread).max(axis=0)
    wanted = np.flatnonzero((violations > 0) & ~used)

    # The set doubles, or with many rows, whose passes cost far more than its model, grows faster.
    size = int(used.sum())
    room_for_many_rows = min(design.count // 50, max(4 * size, design.count // 500))
    room = max(tuning.MIN_WORKING_SET_GROWTH, size, room_for_many_rows)
    used[wanted[np.argsort(-violations[wanted])[:room]]] = True
    return used, len(wanted) <= room


def _minimum_on_working_set(
    problem: Problem, hessian: Hessian, point: Point, enough: float
) -> _Target:
    loss = problem.loss
    used, complete = _working_set(problem, point)
    columns = hessian.problem.design.columns(np.flatnonzero(used[1:]))
    narrow = Problem(columns, loss, problem.penalty.restricted(used))
    start = point._replace(theta=point.theta[:, used], gradient=point.gradient[:, used])
    model = _model(narrow, replace(hessian.curvature, theta=start.theta), enough)
    theta, gain = minimum(
        model, start.theta, start.gradient, _l1(narrow), problem.unpenalised[used]
    )

    is_of_all_rows = hessian.problem is problem
    passes_are_cheap = columns.rows.small and not problem.design.rows.storage.sparse
    model_will_change = gain > enough and not (loss.quadratic or loss.damped)
    if complete and is_of_all_rows and passes_are_cheap and model_will_change:
        end = _continued(narrow, start, theta, gain, enough / 100)
        theta = end.theta
        gain = point.objective - end.objective
    target = np.zeros_like(point.theta)
    target[:, used] = theta
    return _Target(target, gain, complete)


def _continued(narrow: Problem, point: Point, target: Array, gain: float, enough: float) -> Point:
    """Steps on the working set alone, the first to `target`, until one gains only `enough`."""
    for step in range(1, tuning.WORKING_SET_STEPS + 1):
        following, _ = line_search.by_halving(narrow, point, target, gain)
        if following is None:
            break
        point = following
        if step == tuning.WORKING_SET_STEPS or not gain > enough:
            break
        model = _model(narrow, narrow.curvature(point.theta), enough)
        target, gain = minimum(model, point.theta, point.gradient, _l1(narrow), narrow.unpenalised)
    return point


def _minimum_beside_levels(hessian: Schur, point: Point) -> _Target:
    """The levels have no penalty, so they follow the other parameters exactly."""
    problem, free = hessian.problem, hessian.free
    level_step, gradient = hessian.reduced(point.gradient)
    level_gain = 0.5 * float(np.vdot(point.gradient, level_step))
    if not len(free):
        return _Target(point.theta - level_step, level_gain)

    parameters = hessian.others[free]
    start = point.theta[:, parameters]
    model = Formed(hessian.matrix[np.ix_(free, free)])
    theta, gain = minimum(
        model, start, gradient[:, free], _l1(problem)[parameters], problem.unpenalised[parameters]
    )
    change = np.zeros_like(gradient)
    change[:, free] = theta - start
    target = point.theta - level_step + hessian.lift(change.T).T
    target[:, parameters] = theta  # for its exact zeros
    return _Target(target, gain + level_gain)


def _model(problem: Problem, curvature: Curvature, enough: float) -> QuadraticModel:
    size = problem.design.width + 1
    if problem.outputs * size > tuning.MAX_FORMED:
        return MatrixFree(problem, curvature, enough)
    every_column = Axes.plain(np.arange(size), size)
    if problem.loss.quadratic:
        matrix = 2 * problem.design.gram
    else:
        matrix = sum_dense(problem.design, every_column, curvature)
    every_column.add_penalty(matrix, problem.penalty)
    return Formed(matrix, problem.outputs)
