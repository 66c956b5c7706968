"""Newton's method for the smooth losses, with as few Hessians as the problem allows.

Between Hessians, L-BFGS corrects the last one. On many rows, a sample gives the start and the only
Hessian. A fit ends only on the word of a Hessian taken at its last point.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import NotFinite
from slopewise.solvers.curvature import Factored, Implicit, can_factor, price
from slopewise.solvers.problem import Point, Problem, Solution, Trace

MOST_STEPS = 300
MEMORY = 20
#: Each full pass shrinks the gap by about parameters / sampled rows.
ROWS_PER_PARAMETER = 600
#: The sample is a copy, and must stay a small part of the time and the memory.
LEAST_THINNING = 14
MOST_SAMPLE_BYTES = 100_000_000
#: Steps that still move scores although all rows together gain less than this go on for ever.
EXHAUSTED = 1e-11


def newton(
    problem: Problem, tol: float, goal: float, start: Array | None = None, steps: int = MOST_STEPS
) -> Solution:
    """Go on to a gap of `goal`. Rounding may stop that anywhere below `tol`."""
    trace = Trace()
    guide = _sample_fit(problem) if start is None else None
    if guide is not None:
        point = problem.at(guide.theta)
        if point.objective <= problem.null[0]:  # rows that the sample missed can make it useless
            return _descend(problem, point, tol, goal, steps, trace, guide)
    point = problem.at(problem.start if start is None else start)
    if not math.isfinite(point.objective):
        raise NotFinite
    return _descend(problem, point, tol, goal, steps, trace)


def _sample_fit(problem: Problem) -> Solution | None:
    """A sample's optimum, if the sample shows that all the rows have a single, finite one too."""
    design = problem.design
    parameters = problem.outputs * (design.width + 1)
    most = min(
        design.count / LEAST_THINNING, MOST_SAMPLE_BYTES / (design.rows.layout.row_bytes + 16)
    )
    size = int(min(max(ROWS_PER_PARAMETER * parameters, 10_000), most))
    if size < max(20 * parameters, 2000) or not can_factor(problem):
        return None
    sample = replace(problem, design=design.sample(size))
    if problem.loss.separable:
        mean = sample.design.mean
        if (
            not sample.design.count
            or (mean <= 0).any()
            or (problem.loss.classifies and mean[0] >= 1)
        ):
            return None
    if sample.basis.redundant or len(sample.basis.axes.mixed):
        return None
    loose = 0.02 * parameters / size  # well inside the sample's own error
    fit = _descend(sample, sample.at(sample.start), loose, loose, 40, Trace(), rough=True)
    return fit if fit.finite and fit.gap <= loose else None


def _descend(
    problem: Problem,
    point: Point,
    tol: float,
    goal: float,
    steps: int,
    trace: Trace,
    guide: Solution | None = None,
    rough: bool = False,
) -> Solution:
    design, factoring = problem.design, can_factor(problem)
    cost_in_passes = price(problem) if factoring else 0.0
    inverse: Factored | Implicit | None = None
    if factoring:
        inverse = guide.hessian if guide else Factored(problem.basis.root)
    # A sample's Hessian is part of the whole one, so it understates a gap by this factor at most.
    doubt = design.weight / guide.problem.design.weight if guide else 1.0
    memory: list[tuple[Array, Array]] = []
    before, age, finite = math.inf, 0, False

    for _ in range(steps):
        unit = problem.gap(1.0, point.objective)
        gain, exact = math.inf, False
        if isinstance(inverse, Factored):
            direction = _two_loop(point.gradient, memory, inverse)
            gain = 0.5 * float(np.vdot(point.gradient, direction))
        if guide and goal >= tol and gain * unit * doubt <= goal:
            rough = guide.problem.basis.growth < ROUGH_GROWTH
            inverse = Factored.at(guide.problem, point.theta, rough)
            bound = 0.5 * float(np.vdot(point.gradient, inverse.solve(point.gradient)))
            if bound * unit * doubt <= goal and not inverse.flat:
                trace.add(point.theta, point.cost, gain * unit)
                return Solution(problem, point.theta, point.cost, gain * unit, trace)
        claims = gain * unit <= goal and not (guide and goal >= tol)
        if claims or _is_slow(gain, before, goal / unit / doubt, age, cost_in_passes):
            exact, memory, age = True, [], 0
            if factoring:
                # With a guide, its axes serve: columns independent in a sample are so in the whole.
                if guide:
                    vars(problem).setdefault("basis", guide.problem.basis)
                inverse = Factored.at(
                    problem, point.theta, rough and problem.basis.growth < ROUGH_GROWTH
                )
                direction = inverse.solve(point.gradient)
            else:
                inverse = Implicit(problem, point.theta)
                direction = inverse.solve(point.gradient, enough=goal / unit)
            gain = 0.5 * float(np.vdot(point.gradient, direction))
            guide, doubt, finite = None, 1.0, finite or guide is not None

        gap = gain * unit
        trace.add(point.theta, point.cost, gap)
        stalled = exact and gap <= tol and gain > before / 2
        if exact and (gap <= goal or stalled):
            flat = isinstance(inverse, Factored) and inverse.flat
            if _is_short(problem, direction):
                finite = finite or not flat
                break
            if (
                gain * design.count <= EXHAUSTED * problem.typical_curvature
                and problem.loss.separable
            ):
                break
        following = _line_search(problem, point, direction, eager=exact and problem.loss.separable)
        if following is None and exact:
            break
        if following is None:
            before, age = 0.0, steps  # ask for a Hessian
            continue
        change = following.theta - point.theta, following.gradient - point.gradient
        if np.vdot(*change) > 0:
            memory = [*memory[-MEMORY:], change]
        point, before, age = following, gain, age + 1
    else:
        return Solution(problem, trace.thetas[-1], trace.costs[-1], max(gap, 2 * tol), trace)
    hessian = inverse if isinstance(inverse, Factored) else None
    return Solution(problem, point.theta, point.cost, max(gap, 0.0), trace, hessian, finite)


#: Single precision keeps three digits of a Hessian whose columns are no worse than this.
ROUGH_GROWTH = 1e3


def _is_slow(gain: float, before: float, target: float, age: int, cost_in_passes: float) -> bool:
    """Whether a new Hessian would cost less than the passes that it saves."""
    if gain == math.inf:
        return True
    if age < cost_in_passes / 2 or gain <= target:
        return False
    rate = gain / before if before else 1.0
    return rate >= 1 or (rate > 0 and math.log(target / gain) / math.log(rate) > cost_in_passes + 2)


def _is_short(problem: Problem, step: Array) -> bool:
    """Whether the step moves every score so little that the quadratic model of the cost holds.

    A small decrement alone proves nothing: it is also small on the way to infinity, and while one
    far-off row lends all the curvature. A short Newton step does prove a finite optimum.
    """
    stride = problem.loss.stride
    if stride == math.inf:
        return True
    return not problem.design.rows.reduce(lambda b: (np.abs(b.scores(step)) > stride).sum())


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
