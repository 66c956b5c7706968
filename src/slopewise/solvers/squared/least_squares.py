"""Least squares: the normal equations for all targets at once, refined on the residuals."""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import EPSILON, Array, row_sums
from slopewise.solvers.problem import Problem, Solution, Trace
from slopewise.solvers.smooth.curvature import Factored
from slopewise.solvers.squared import compensated

MOST_STEPS = 10
#: Refinement ends when a step changes the fitted values by less than this share of them.
SETTLED = 1e-12
#: Twice the precision costs some forty operations a cell, so only tables up to this size get it,
#: and only when nearly dependent columns or a nearly perfect fit would otherwise cost digits.
MOST_COMPENSATED_CELLS = 50_000
DELICATE = 1e4


def least_squares(problem: Problem, tol: float) -> Solution:
    design, trace, outputs = problem.design, Trace(), problem.outputs
    gram, cross = design.normal_equations()
    basis, sizes, rough = problem.basis, np.sqrt(gram.diagonal()), design.known.rough
    theta = (2 * cross @ basis.root) @ basis.root.T
    trace.add(problem.start, sum(problem.null.tolist()) / outputs, 1.0)
    costs, gradient = problem.sums(theta)
    nearly_perfect = DELICATE * (costs + problem.penalty(theta)) < problem.null
    affordable = design.rows.local and design.count * (design.width + 2) <= MOST_COMPENSATED_CELLS
    careful = affordable and (basis.growth > DELICATE or any(nearly_perfect.tolist()))
    if careful:
        costs, gradient = _compensated_sums(problem, theta)

    previous = math.inf
    for steps_left in reversed(range(MOST_STEPS)):
        whitened = gradient @ basis.root
        step, size = whitened @ basis.root.T, np.abs(theta) @ sizes + 1e-300
        rounding = (EPSILON * size) ** 2  # what storing theta costs anyway
        excess = 0.5 * row_sums(whitened * whitened) - rounding
        cost = sum(costs.tolist()) / outputs
        gap = problem.gap(excess, costs + problem.penalty(theta))
        trace.add(theta, cost, gap)
        moved = max((np.abs(step) @ sizes / size).tolist())
        if moved <= (0.0 if careful else SETTLED) or moved > previous / 2 or not steps_left:
            break
        if rough and moved * moved <= 1000 * SETTLED and gap <= tol:
            # Each step gains as many digits as the first, so this is the last and needs no pass.
            trace.thetas[-1], trace.costs[-1] = theta - step, cost - max(float(excess.mean()), 0.0)
            return Solution(problem, trace.thetas[-1], trace.costs[-1], gap, trace, scored=theta)
        theta, previous = theta - step, moved
        costs, gradient = _compensated_sums(problem, theta) if careful else problem.sums(theta)
    hessian = None if rough else Factored(basis.root, inner=basis.inner)
    return Solution(problem, theta, cost, gap, trace, exact_hessian=hessian)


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
