"""What the curvature says about a descent: which rates are safe."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.block import Block
from slopewise.solve.problem import Problem

POWER_STEPS = 30


def curvature_bound(problem: Problem) -> float:
    """A bound on the loss's second derivative, or for a loss with a corner its typical size."""
    loss = problem.loss
    if loss.curvature_bound:
        return loss.curvature_bound
    if not loss.smooth:
        return problem.typical_curvature
    intercepts = problem.start[:, :1]

    def largest_curvatures(block: Block) -> list[Array]:
        """This loss has no bound, but a descent stays between its start and a perfect fit."""
        if not len(block):
            return []
        at_zero = 0 * block.y + block.offset
        at_intercept = at_zero + to_device_of(intercepts, block.y)
        largest = []
        for scores in (at_zero, at_intercept, loss.saturated_score(block.y)):
            _, slopes = loss.value_and_gradient(scores, block.y)
            largest.append(loss.curvature(scores, block.y, slopes).max())
        return largest

    return float(max(problem.design.rows.reduce_targets(largest_curvatures)))


def max_curvature(problem: Problem, batch: int | None, centre: Array, scale: Array) -> float:
    """The largest eigenvalue of the Hessian that a step meets on the columns (x − centre) / scale.

    Plain descent on the squared loss is stable exactly when its rate is below 2 over this.
    """
    inverse_scale = np.append(problem.design.intercept, 1 / scale)
    eigenvalue = _largest_gram_eigenvalue(problem, np.append(0.0, centre), inverse_scale)
    if batch:  # one row can dominate a batch's Gram matrix
        eigenvalue += _longest_row(problem, centre, scale) / batch
    ridge = float((problem.penalty.diagonal() * inverse_scale**2).max())
    curvature = curvature_bound(problem) * eigenvalue + ridge
    if problem.design.classes:
        return curvature
    return curvature / problem.outputs  # the cost is a mean over the targets


def _largest_gram_eigenvalue(problem: Problem, centre: Array, inverse_scale: Array) -> float:
    """Of ZᵀZ / n, for Z = (X − centre) · inverse_scale. X's first column is all ones."""
    design = problem.design

    def times_gram(vectors: Array) -> Array:
        theta = vectors * inverse_scale
        theta[:, 0] -= theta @ centre
        if problem.wide:
            sums = design.rows.reduce(lambda block: block.rmatvec(block.matvec(theta)))
            product = sums / design.weight
        else:
            product = theta @ design.gram
        return (product - product[:, :1] * centre) * inverse_scale

    if not problem.wide:
        gram = times_gram(np.eye(len(centre)))
        return float(np.linalg.eigvalsh(gram)[-1])
    vector = np.random.default_rng(0).normal(size=(1, len(centre)))
    for _ in range(POWER_STEPS):
        vector = times_gram(vector / np.linalg.norm(vector))
    return 1.1 * float(np.linalg.norm(vector))  # the power method comes from below


def safe_rate(problem: Problem, batch: int | None, centre: Array, scale: Array) -> float:
    """1 / λ, for the largest curvature λ on the columns (x − centre) / scale."""
    curvature = max_curvature(problem, batch, centre, scale)
    if curvature == 0:
        return 1.0
    return 1 / curvature


def safe_adam_rate(problem: Problem) -> float:
    """For standardised columns. Adam moves each parameter by about its rate, so at this one a
    step moves the scores by about a tenth of their unit."""
    unit = 1.0
    if problem.loss.shift_invariant:  # the scores are in the target's units
        unit = np.sqrt(problem.null.max() / problem.typical_curvature)
    return float(0.1 * unit / np.sqrt(problem.design.width + 1))


def _longest_row(problem: Problem, centre: Array, scale: Array) -> float:
    """The largest squared length of a row, times its weight relative to the mean one."""
    design = problem.design
    # 1 + Σ((x − c)/s)² = 1 + Σ(c/s)² − Σ 2cx/s² + Σ x²/s², which keeps a sparse X sparse.
    constant = 1 + ((centre / scale) ** 2).sum()
    linear = np.append(constant, -2 * centre / scale**2)[None]
    quadratic = scale[None] ** -2.0

    def longest(block: Block) -> list[Array]:
        if not len(block):
            return []
        squared_lengths = block.matvec(linear) + block.X.squared().matvec(quadratic)
        return [block.weigh(squared_lengths).max()]

    return float(max(design.rows.reduce(longest))) * design.count / design.weight
