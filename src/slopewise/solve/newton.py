"""Newton's method for the smooth losses. A fit ends only on proof that it is close enough."""

from __future__ import annotations

import math

from slopewise.arrays import Array
from slopewise.solve.anchor import Anchor, is_short
from slopewise.solve.problem import Problem, Solution, Trace
from slopewise.solve.search import Search

MAX_STEPS = 300
#: Steps that still move scores although all rows together gain less than this go on for ever.
EXHAUSTED = 1e-11


def newton(
    problem: Problem,
    tol: float,
    goal: float,
    start: Anchor | Array | None = None,
    steps: int = MAX_STEPS,
) -> Solution:
    """Go on to a gap of `goal`. Rounding may stop that anywhere below `tol`.

    An `Anchor` to start from is a sample's finite optimum, so all the rows have one too.
    """
    trace, search, before = Trace(), _begin(problem, start), math.inf
    vouched_for = search.anchor is not None and search.anchor.problem is not problem

    def solution(gap: float, short: bool) -> Solution:
        hessian = search.anchor.hessian if search.anchor else None
        finite = vouched_for or (short and not (hessian and hessian.flat))
        exact = hessian if search.exact and hessian and not hessian.rough else None
        theta, cost = trace.thetas[-1], trace.costs[-1]
        return Solution(problem, theta, cost, gap, trace, hessian, finite, exact)

    for _ in range(steps):
        search.propose(goal)
        proven = search.prove(goal)
        gap = search.gap
        trace.add(search.point.theta, search.point.cost, gap)
        if proven:
            return solution(gap, short=True)
        if search.exact and (gap <= goal or before / 2 < gap <= tol):  # rounding allows no more
            short = is_short(problem, search.step)
            if short or _is_exhausted(search):
                return solution(gap, short)
            search.must_renew = True  # only Newton's own steps get down a tail
        before = gap if search.exact else before
        if not search.advance():
            return solution(gap, is_short(problem, search.step))
    return solution(max(gap, 2 * tol), short=False)


def _begin(problem: Problem, start: Anchor | Array | None) -> Search:
    anchor, theta = (start, start.theta) if isinstance(start, Anchor) else (None, start)
    if theta is not None and (point := problem.useful_point(theta)):
        return Search(problem, point, anchor)
    return Search(problem, problem.first_point(problem.start))


def _is_exhausted(search: Search) -> bool:
    problem = search.problem
    gain = search.gap * problem.gap_unit(search.point.objective) * problem.design.count
    return problem.loss.separable and gain <= EXHAUSTED * problem.typical_curvature


def approach(problem: Problem, theta: Array, gap: float) -> Array:
    """A few steps toward the optimum, for a start. They end on an unproven estimate of the gap."""
    search = Search(problem, problem.first_point(theta))
    for _ in range(12):
        search.propose(gap)
        if search.gap <= gap or not search.advance():
            break
    return search.point.theta
