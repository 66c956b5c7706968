"""Least squares: the normal equations for all targets at once, refined on the residuals."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.solvers import compensated
from slopewise.solvers.curvature import Factored
from slopewise.solvers.problem import Problem, Solution, Trace

MOST_STEPS = 10
#: Refinement ends when a step changes the fitted values by less than this share of them.
SETTLED = 1e-12
#: Twice the precision costs some forty operations a cell, so only tables up to this size get it,
#: and only when nearly dependent columns or a nearly perfect fit would otherwise cost digits.
MOST_COMPENSATED_CELLS = 50_000
DELICATE = 1e4


def least_squares(problem: Problem) -> Solution:
    design, trace = problem.design, Trace()
    gram, cross = design.normal_equations()
    root, sizes = problem.basis.root, np.sqrt(gram.diagonal())
    theta = (2 * cross @ root) @ root.T
    trace.add(problem.start, float(problem.null.mean()), 1.0)
    cost, gradient = problem.sums(theta)
    careful = design.rows.local and design.count * (design.width + 2) <= MOST_COMPENSATED_CELLS
    careful &= problem.basis.growth > DELICATE or bool((cost * DELICATE < problem.null).any())
    if careful:
        cost, gradient = _compensated_sums(problem, theta)

    previous = np.inf
    for step_number in range(MOST_STEPS):
        whitened = gradient @ root
        step, size = whitened @ root.T, np.abs(theta) @ sizes
        excess = 0.5 * (whitened**2).sum(axis=1) - (EPSILON * size) ** 2  # less theta's rounding
        gap = max(problem.gap(excess, cost + problem.penalty(theta)), 0.0)
        trace.add(theta, float(cost.mean()), gap)
        moved = float(np.max(np.abs(step) @ sizes / np.maximum(size, 1e-300)))
        if moved <= (0.0 if careful else SETTLED) or moved > previous / 2:
            break
        if step_number < MOST_STEPS - 1:
            theta, previous = theta - step, moved
            cost, gradient = _compensated_sums(problem, theta) if careful else problem.sums(theta)
    hessian = Factored(root, inner=problem.basis.inner)
    return Solution(problem, theta, float(cost.mean()), gap, trace, hessian)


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
