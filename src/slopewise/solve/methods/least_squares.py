"""Least squares: the normal equations for all targets at once, refined on the residuals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from slopewise.arrays import EPSILON, Array, row_sums
from slopewise.solve.hessian import Cholesky
from slopewise.solve.linalg import compensated
from slopewise.solve.loop import Step
from slopewise.solve.problem import TINY, Problem

#: Refinement ends when a step changes the fitted values by less than this share of them.
NEGLIGIBLE_CHANGE = 1e-12
#: Twice the precision costs some forty operations a cell, so only tables up to this size get it.
MAX_COMPENSATED_CELLS = 50_000
#: They get it when nearly dependent columns, or a nearly perfect fit, magnify rounding by this.
MAX_MAGNIFICATION = 1e4


def least_squares(problem: Problem, tol: float) -> Iterator[Step]:
    """The objective is quadratic, so the certificate is g'H⁻¹g/2 exactly, and takes no pass."""
    gram, cross = problem.design.normal_equations()
    column_sizes = np.sqrt(gram.diagonal())
    hessian = Cholesky.of_gram(problem)
    theta = hessian.solve(2 * cross)
    outputs = problem.outputs
    yield Step(problem.start, sum(problem.null.tolist()) / outputs, estimate=1.0)

    sums: Callable[[Array], tuple[Array, Array]] = problem.sums
    negligible_change = NEGLIGIBLE_CHANGE
    costs, gradient = sums(theta)
    if _needs_twice_the_precision(problem, problem.objectives(theta, costs)):
        sums = partial(_compensated_sums, problem)
        negligible_change = 0.0
        costs, gradient = sums(theta)

    previous_change = math.inf
    while True:
        whitened = np.dot(gradient, hessian.root)
        step = np.dot(whitened, hessian.root.T)
        score_sizes = np.dot(np.abs(theta), column_sizes) + TINY
        rounding = EPSILON * score_sizes  # storing theta moves the scores by this much anyway
        excess = 0.5 * row_sums(whitened * whitened) - rounding * rounding
        cost = sum(costs.tolist()) / outputs
        gap = problem.gap(excess, problem.objectives(theta, costs))

        change = max((np.dot(np.abs(step), column_sizes) / score_sizes).tolist())
        still_gains_digits = negligible_change < change <= previous_change / 2
        if not still_gains_digits:
            yield Step(theta, cost, estimate=gap, gap=gap, hessian=hessian)
            return
        if hessian.float32 and change * change <= 1000 * NEGLIGIBLE_CHANGE and gap <= tol:
            # Each step gains as many digits as the first, so this is the last and needs no pass.
            cost -= max(float(excess.mean()), 0.0)
            yield Step(theta - step, cost, estimate=gap, gap=gap, hessian=hessian, evaluated=theta)
            return
        yield Step(theta, cost, estimate=gap)
        theta = theta - step
        previous_change = change
        costs, gradient = sums(theta)


def _needs_twice_the_precision(problem: Problem, objectives: Array) -> bool:
    design = problem.design
    if not design.rows.local or design.count * (design.width + 2) > MAX_COMPENSATED_CELLS:
        return False
    if problem.basis.max_vif > MAX_MAGNIFICATION:
        return True
    pairs = zip(objectives.tolist(), problem.null.tolist(), strict=True)
    return any(MAX_MAGNIFICATION * objective < null for objective, null in pairs)


def _compensated_sums(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """`Problem.sums` in twice the precision."""
    design = problem.design
    block = design.rows.collect()
    X = block.X.dense()
    costs = np.empty(len(theta))
    products = np.empty_like(theta)
    for target, y in enumerate(block.y):
        costs[target], products[target] = compensated.sums(X, y, block.weights, theta[target])
    gradient = 2 * (products / design.weight) + problem.penalty.matvec(theta)
    return costs / design.weight, gradient
