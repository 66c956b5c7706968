"""Newton's method for the smooth losses. A fit ends only on proof that it is close enough."""

from __future__ import annotations

import math

from slopewise.arrays import Array
from slopewise.solvers.anchor import Anchor, is_short
from slopewise.solvers.problem import Problem, Solution, Trace
from slopewise.solvers.search import Search

MOST_STEPS = 300
#: Steps that still move scores although all rows together gain less than this go on for ever.
EXHAUSTED = 1e-11


def newton(
    problem: Problem,
    tol: float,
    goal: float,
    start: Anchor | Array | None = None,
    steps: int = MOST_STEPS,
) -> Solution:
    """Go on to a gap of `goal`. Rounding may stop that anywhere below `tol`.

    An `Anchor` to start from is a sample's finite optimum, so all the rows have one too.
    """
    trace, search = Trace(), _begin(problem, start)
    finite, before = start is not None and search.anchor is start, math.inf

    for _ in range(steps):
        search.propose(goal)
        proven = not search.exact and search.gap * search.doubt <= goal and _prove(search, goal)
        point, gap = search.point, search.gap
        trace.add(point.theta, point.cost, gap)
        ended = search.exact and (gap <= goal or before / 2 < gap <= tol)  # rounding allows no more
        before = gap if search.exact else before
        if ended and not (proven := is_short(problem, search.step)):
            if _is_exhausted(search):
                break
            search.doubt = math.inf  # only Newton's own steps get down a tail
        if proven or not search.advance():
            break
    else:
        return Solution(problem, point.theta, point.cost, max(gap, 2 * tol), trace, None, finite)

    hessian = search.anchor and search.anchor.hessian
    if not (finite or (hessian and hessian.flat)):
        finite = proven or (not ended and is_short(problem, search.step))
    current = hessian if search.exact and hessian and not hessian.rough else None
    return Solution(problem, point.theta, point.cost, gap, trace, hessian, finite, current)


def _begin(problem: Problem, start: Anchor | Array | None) -> Search:
    anchor, theta = (start, start.theta) if isinstance(start, Anchor) else (None, start)
    if theta is not None:
        point = problem.at(theta)
        if point.objective <= problem.null[0]:  # rows that a sample missed can make it useless
            return Search(problem, point, anchor)
    return Search(problem, problem.first_point(problem.start))


def _prove(search: Search, goal: float) -> bool:
    """Whether the anchor bounds the gap by `goal`. If not, aim lower or take a new Hessian."""
    problem, point, anchor = search.problem, search.point, search.anchor
    assert anchor is not None
    if anchor.problem is problem and search.price < 1:  # the bound would take a pass
        search.renew(goal)
        return False
    gain, move = anchor.bound(point.theta, point.gradient)
    enough = goal * problem.gap_unit(point.objective)
    excess = gain / enough
    if anchor.problem is problem:
        excess = max(excess, min(move / problem.loss.stride, 1e100) ** 2)
    elif excess > search.doubt:
        search.anchor = anchor = anchor.moved_to(point.theta)
        excess = anchor.bound(point.theta, point.gradient)[0] / enough
    if excess <= 1:
        return True
    search.doubt = 2 * excess * goal / search.gap if search.gap else math.inf
    if search.is_slow(goal):
        search.renew(goal)
    return False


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
