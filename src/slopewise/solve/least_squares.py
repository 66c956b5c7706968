"""Least squares: the normal equations for all targets at once, refined on the residuals."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from slopewise.arrays import EPSILON, Array, row_sums
from slopewise.solve import compensated
from slopewise.solve.curvature import Factored
from slopewise.solve.problem import Problem, Solution, Trace

MAX_STEPS = 10
#: Refinement ends when a step changes the fitted values by less than this share of them.
SETTLED = 1e-12
#: Twice the precision costs some forty operations a cell, so only tables up to this size get it,
#: and only when nearly dependent columns or a nearly perfect fit would otherwise cost digits.
MAX_COMPENSATED_CELLS = 50_000
DELICATE = 1e4


def least_squares(problem: Problem, tol: float) -> Solution:
    design, trace, outputs = problem.design, Trace(), problem.outputs
    gram, cross = design.normal_equations()
    basis, sizes, rough = problem.basis, np.sqrt(gram.diagonal()), design.known.rough
    root = basis.root
    theta = np.dot(np.dot(cross + cross, root), root.T)
    trace.add(problem.start, sum(problem.null.tolist()) / outputs, 1.0)
    sums: Callable[[Array], tuple[Array, Array]] = problem.sums
    costs, gradient = sums(theta)
    previous, settled = math.inf, SETTLED
    if _is_delicate(problem, problem.objectives(theta, costs)):
        sums, settled = partial(_compensated_sums, problem), 0.0
        costs, gradient = sums(theta)

    for steps_left in reversed(range(MAX_STEPS)):
        whitened = np.dot(gradient, root)
        step, size = np.dot(whitened, root.T), np.dot(np.abs(theta), sizes) + 1e-300
        rounding = EPSILON * size  # what storing theta costs anyway
        excess = 0.5 * row_sums(whitened * whitened) - rounding * rounding
        cost = sum(costs.tolist()) / outputs
        gap = problem.gap(excess, problem.objectives(theta, costs))
        trace.add(theta, cost, gap)
        moved = max((np.dot(np.abs(step), sizes) / size).tolist())
        if moved <= settled or moved > previous / 2 or not steps_left:
            break
        if rough and moved * moved <= 1000 * SETTLED and gap <= tol:
            # Each step gains as many digits as the first, so this is the last and needs no pass.
            trace.thetas[-1], trace.costs[-1] = theta - step, cost - max(float(excess.mean()), 0.0)
            return Solution(problem, trace.thetas[-1], trace.costs[-1], gap, trace, scored=theta)
        theta, previous = theta - step, moved
        costs, gradient = sums(theta)
    hessian = None if rough else Factored(root, inner=basis.inner)
    return Solution(problem, theta, cost, gap, trace, exact_hessian=hessian)


def _is_delicate(problem: Problem, objectives: Array) -> bool:
    design = problem.design
    if not design.rows.local or design.count * (design.width + 2) > MAX_COMPENSATED_CELLS:
        return False
    pairs = zip(objectives.tolist(), problem.null.tolist(), strict=True)
    return problem.basis.growth > DELICATE or any(DELICATE * left < null for left, null in pairs)


def _compensated_sums(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """`Problem.sums` in twice the precision."""
    design = problem.design
    block = design.rows.collect()
    X = block.X.dense()
    each = [
        compensated.sums(X, y, block.weights, row) for y, row in zip(block.y, theta, strict=True)
    ]
    cost, pulled = (np.array(values) / design.weight for values in zip(*each, strict=True))
    return cost, 2 * pulled + (0.0 if problem.ridge is None else problem.ridge * theta)
