"""Newton's method for the smooth losses, with as few Hessians as the problem allows.

Between Hessians, L-BFGS corrects the last one. On many rows, a sample gives the start and the only
Hessian. A fit ends only on the word of a Hessian that is known to hold at its last point.
"""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import Array
from slopewise.rows.block import Block
from slopewise.solvers.curvature import Factored, Implicit, can_factor, price, restraint
from slopewise.solvers.guide import Guide, sample_of
from slopewise.solvers.problem import Point, Problem, Solution, Trace

MOST_STEPS = 300
MEMORY = 20
#: A Hessian that costs fewer passes than `CHEAP` is taken at every step, until the steps are short.
#: That is looked into once the gap is `CLOSE`.
CHEAP = 3
CLOSE = 1e-6
#: Steps that still move scores although all rows together gain less than this go on for ever.
EXHAUSTED = 1e-11


def from_sample(problem: Problem) -> Guide | Array | None:
    """A guide if a sample gives one, or else perhaps a start."""
    sample = sample_of(problem)
    if sample is None:
        return None
    inner = _guide(smaller, sample) if (smaller := sample_of(sample)) else None
    if guide := _guide(sample, problem, inner):
        return guide

    # The sample lacks some level, or separates. A row's worth of ridge still makes it a fair start.
    design, basis = problem.design, problem.basis
    scale = np.append(0.0, np.where(design.indicators, 1.0, design.spread))
    ridge = scale**2 * (problem.typical_curvature / sample.design.count) + (
        0.0 if problem.ridge is None else problem.ridge
    )
    sample = sample.changed(ridge=ridge)
    sample.basis = basis
    return approach(sample, sample.start, 10 * _loose(sample))


def _loose(sample: Problem) -> float:
    """A gap well inside the sample's own error."""
    return 0.02 * sample.start.size / sample.design.count


def _guide(sample: Problem, whole: Problem, inner: Guide | None = None) -> Guide | None:
    """`inner` is a guide for the sample itself."""
    if not inner:
        if sample.ridge is None and not sample.design.gram.diagonal().all():
            return None
        if sample.basis.redundant or len(sample.basis.axes.mixed):
            return None
    point, loose = sample.at(inner.theta if inner else sample.start), _loose(sample)
    if not math.isfinite(point.objective):
        return None
    fit = _descend(sample, point, loose, loose, 25, inner, rough=True)
    if not (fit.finite and fit.gap <= loose and fit.hessian):
        return None
    return Guide(sample, fit.theta, fit.hessian, whole.design.weight / sample.design.weight)


def approach(problem: Problem, theta: Array, gap: float) -> Array:
    """A few steps toward the optimum, for a start. They end on an unchecked estimate of the gap."""
    point = problem.first_point(theta)
    return _descend(problem, point, gap, gap, 12, checked=False).theta


def newton(
    problem: Problem,
    tol: float,
    goal: float,
    start: Guide | Array | None = None,
    steps: int = MOST_STEPS,
) -> Solution:
    """Go on to a gap of `goal`. Rounding may stop that anywhere below `tol`."""
    guide = start if isinstance(start, Guide) else None
    if start is not None:
        point = problem.at(start.theta if isinstance(start, Guide) else start)
        if point.objective <= problem.null[0]:  # rows that a sample missed can make it useless
            return _descend(problem, point, tol, goal, steps, guide)
    return _descend(problem, problem.first_point(problem.start), tol, goal, steps)


def _descend(
    problem: Problem,
    point: Point,
    tol: float,
    goal: float,
    steps: int,
    guide: Guide | None = None,
    *,
    rough: bool = False,
    checked: bool = True,
) -> Solution:
    """`rough` allows single-precision Hessians. Unless `checked`, any estimate may end the fit."""
    trace, separable, finite = Trace(), problem.loss.separable, guide is not None
    cost_in_passes = price(problem) if can_factor(problem) else 0.0
    inverse: Factored | Implicit | None = guide.hessian if guide else None
    at_start = point.theta is problem.start
    if not guide and cost_in_passes and (at_start or cost_in_passes > CHEAP):
        inverse = Factored(problem.basis.root)  # the Hessian of the intercept-only model
    memory: list[tuple[Array, Array]] = []
    before, age, gap = math.inf, 0, math.inf
    near = not checked  # whether the scores will stay where `inverse` is still the curvature

    for _ in range(steps):
        target = goal / problem.gap(1.0, point.objective)
        aim = target / (guide.doubt if guide else 2 if near else 1)
        gain, exact, done = math.inf, False, False
        always = (
            cost_in_passes < CHEAP and age and not (guide or near) and (separable or gap > CLOSE)
        )
        if isinstance(inverse, Factored) and not always:
            step = _two_loop(point.gradient, memory, inverse)
            gain = 0.5 * float(np.vdot(point.gradient, step))
            if gain <= aim and guide and not rough:
                done = guide.shows_gain_below(target, point.theta, point.gradient)
            elif gain <= aim and near:
                done = 0.5 * float(np.vdot(point.gradient, inverse.solve(point.gradient))) <= aim
        unproven = gain <= aim and (rough or not (guide or near))
        if not done and (unproven or _is_slow(gain, before, aim, age, cost_in_passes)):
            if guide:  # columns that are independent in a sample are so in the whole
                vars(problem).setdefault("basis", guide.sample.basis)
            inverse, step = _newton_step(problem, point, target, rough)
            gain = 0.5 * float(np.vdot(point.gradient, step))
            exact, memory, age, guide = True, [], 0, None

        gap = max(problem.gap(gain, point.objective), 0.0)
        trace.add(point.theta, point.cost, gap)
        if exact:
            done = gap <= goal or (gap <= tol and gain > before / 2)  # or rounding allows no more
            if checked and not (rough and finite):
                near = (
                    done or (gap <= CLOSE and separable and cost_in_passes > 0 and not rough)
                ) and is_short(problem, step)
                finite |= near and not (isinstance(inverse, Factored) and inverse.flat)
                spent = (
                    separable
                    and gain * problem.design.count <= EXHAUSTED * problem.typical_curvature
                )
                done &= near or spent
        if done:
            break
        eager = separable and (exact or at_start) and (gap <= CLOSE or cost_in_passes > 1)
        following = _line_search(problem, point, step, eager)
        if following is None and exact:
            break
        if following is None:
            inverse = None  # which asks for a new Hessian
            continue
        change = following.theta - point.theta, following.gradient - point.gradient
        if np.vdot(*change) > 0:
            memory = [*memory[-MEMORY:], change]
        point, before, age, at_start = following, gain, age + 1, False
    else:
        return Solution(
            problem, trace.thetas[-1], trace.costs[-1], max(gap, 2 * tol), trace, None, finite
        )
    hessian = inverse._replace(current=exact) if isinstance(inverse, Factored) else None
    return Solution(problem, point.theta, point.cost, gap, trace, hessian, finite)


def _newton_step(
    problem: Problem, point: Point, enough: float, rough: bool
) -> tuple[Factored | Implicit, Array]:
    added = None if rough else restraint(problem, point.gradient)
    if can_factor(problem):
        factored = Factored.at(problem, point.theta, rough, added)
        return factored, factored.solve(point.gradient)
    implicit = Implicit(problem, point.theta, added)
    return implicit, implicit.solve(point.gradient, enough=enough)


def _is_slow(gain: float, before: float, target: float, age: int, cost_in_passes: float) -> bool:
    """Whether a new Hessian would cost less than the passes that it saves."""
    if gain == math.inf:
        return True
    if age < cost_in_passes / 2 or gain <= target:
        return False
    rate = gain / before if before else 1.0
    return rate >= 1 or (rate > 0 and math.log(target / gain) / math.log(rate) > cost_in_passes + 2)


def is_short(problem: Problem, step: Array, exempt: Array | None = None) -> bool:
    """Whether the step moves every score so little that the quadratic model of the cost holds.

    A small decrement alone proves nothing: it is also small on the way to infinity, and while one
    far-off row lends all the curvature. A short Newton step does prove a finite optimum.
    Rows with a score under the parameters `exempt` may move as they like.
    """
    stride = problem.loss.stride
    if stride == math.inf:
        return True

    def too_far(block: Block) -> Array:
        far = np.abs(block.scores(step)) > stride
        return (far if exempt is None or not far.any() else far & (block.scores(exempt) == 0)).sum()

    return not problem.design.rows.reduce(too_far)


def _two_loop(gradient: Array, memory: list[tuple[Array, Array]], inverse: Factored) -> Array:
    """The L-BFGS step, with `inverse` as the matrix that the remembered changes correct."""
    shares = []
    for moved, turned in reversed(memory):
        shares.append(np.vdot(moved, gradient) / np.vdot(moved, turned))
        gradient = gradient - shares[-1] * turned
    step = inverse.solve(gradient)
    if memory:
        moved, turned = memory[-1]
        step *= np.vdot(moved, turned) / np.vdot(turned, inverse.solve(turned))
    for (moved, turned), share in zip(memory, reversed(shares), strict=True):
        step += (share - np.vdot(turned, step) / np.vdot(moved, turned)) * moved
    return step


def _line_search(problem: Problem, point: Point, step: Array, eager: bool) -> Point | None:
    """A lower point along −step. It goes by slopes, which keep their digits when costs do not.

    An exponential tail gives up one unit of score to each Newton step; `eager` doubles through it.
    """
    first = -float(np.vdot(point.gradient, step))
    low, low_slope, best = 0.0, first, None
    high = high_slope = math.inf
    length = 1.0
    for _ in range(40 * (first < 0)):
        trial = problem.at(point.theta - length * step)
        finite = math.isfinite(trial.objective)
        slope = -float(np.vdot(trial.gradient, step)) if finite else math.inf
        if slope <= 0:
            low, low_slope, best = length, slope, trial
            if high < math.inf:
                steep = slope < 0.9 * first
            else:
                steep = length < 64 and slope < (0.9 if not eager else 0.25 * (length == 1)) * first
            if not steep:
                break
        else:
            if slope < -0.9 * first and trial.objective <= (best or point).objective * (1 + 1e-12):
                return trial
            if low >= 1:
                break
            high, high_slope = length, slope
        if high == math.inf:
            length *= 2
        else:
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return best
