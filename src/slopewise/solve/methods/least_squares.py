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
from slopewise.solve.problem import Problem

#: Refinement ends when a step changes the fitted values by less than this share of them.
SETTLED = 1e-12
#: Twice the precision costs some forty operations a cell, so only tables up to this size get it,
#: and only when nearly dependent columns or a nearly perfect fit would otherwise cost digits.
MAX_COMPENSATED_CELLS = 50_000
DELICATE = 1e4


def least_squares(problem: Problem, tol: float) -> Iterator[Step]:
    """The objective is quadratic, so the certificate is g'H⁻¹g/2 exactly, and takes no pass."""
    gram, cross = problem.design.normal_equations()
    hessian, outputs = Cholesky.of_gram(problem), problem.outputs
    root, sizes, theta = hessian.root, np.sqrt(gram.diagonal()), hessian.solve(cross + cross)
    yield Step(problem.start, sum(problem.null.tolist()) / outputs, 1.0)
    sums: Callable[[Array], tuple[Array, Array]] = problem.sums
    costs, gradient = sums(theta)
    previous, settled = math.inf, SETTLED
    if _is_delicate(problem, problem.objectives(theta, costs)):
        sums, settled = partial(_compensated_sums, problem), 0.0
        costs, gradient = sums(theta)

    while True:
        whitened = np.dot(gradient, root)
        step, size = np.dot(whitened, root.T), np.dot(np.abs(theta), sizes) + 1e-300
        rounding = EPSILON * size  # what storing theta costs anyway
        excess = 0.5 * row_sums(whitened * whitened) - rounding * rounding
        cost = sum(costs.tolist()) / outputs
        gap = problem.gap(excess, problem.objectives(theta, costs))
        moved = max((np.dot(np.abs(step), sizes) / size).tolist())
        if not settled < moved <= previous / 2:
            yield Step(theta, cost, gap, gap, hessian=hessian)
            return
        if hessian.float32 and moved * moved <= 1000 * SETTLED and gap <= tol:
            # Each step gains as many digits as the first, so this is the last and needs no pass.
            cost -= max(float(excess.mean()), 0.0)
            yield Step(theta - step, cost, gap, gap, hessian=hessian, evaluated=theta)
            return
        yield Step(theta, cost, gap)
        theta, previous = theta - step, moved
        costs, gradient = sums(theta)


def _is_delicate(problem: Problem, objectives: Array) -> bool:
    design = problem.design
    if not design.rows.local or design.count * (design.width + 2) > MAX_COMPENSATED_CELLS:
        return False
    pairs = zip(objectives.tolist(), problem.null.tolist(), strict=True)
    return problem.basis.max_vif > DELICATE or any(DELICATE * left < null for left, null in pairs)


def _compensated_sums(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """`Problem.sums` in twice the precision."""
    design = problem.design
    block = design.rows.collect()
    X = block.X.dense()
    each = [
        compensated.sums(X, y, block.weights, row) for y, row in zip(block.y, theta, strict=True)
    ]
    cost, product = (np.array(values) / design.weight for values in zip(*each, strict=True))
    return cost, 2 * product + problem.penalty.matvec(theta)
