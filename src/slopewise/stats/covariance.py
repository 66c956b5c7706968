"""The covariance of the estimates, classical or by the sandwich."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.arrays import Array, quantile
from slopewise.data.block import Block
from slopewise.encode.weighting import Weighting
from slopewise.losses import Huber, Quantile, Squared
from slopewise.solve.curvature import Factored, row_matrix
from slopewise.solve.problem import Solution


def inverse_hessian(solution: Solution, weighting: Weighting) -> Factored | None:
    problem, theta = solution.problem, solution.theta
    if not isinstance(problem.loss, Quantile):
        return solution.exact_hessian or Factored.at(problem, theta)
    # The pinball loss curves only on average, by the density of the errors at zero. Estimate that
    # with an Epanechnikov kernel and the bandwidth of Hall and Sheather (1988).
    from statistics import NormalDist

    normal, q, height = NormalDist(), problem.loss.q, problem.loss.height
    z = normal.inv_cdf(q)
    shape = 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1)
    reach = (1.96**2 * shape / weighting.observations) ** (1 / 3)
    reach = min(reach, 0.99 * q, 0.99 * (1 - q))
    sample = problem.design.sample(20_000).rows.collect()
    errors = (sample.scores(theta) - sample.y)[0]
    low, high = (
        quantile(errors, sample.weights, share) for share in (1 - q - reach, 1 - q + reach)
    )
    width = high - low
    if width <= 1e-7 * solution.cost or not solution.cost > 1e-12 * problem.null[0]:
        return None

    def density(block: Block) -> Array:
        distance = (block.scores(theta) - block.y) / width
        return np.maximum(1 - distance**2, 0) * (0.75 * height / width)

    return Factored.of(problem, density)


def covariance_root(
    solution: Solution,
    hessian: Factored,
    target: int,
    robust: bool,
    weighting: Weighting,
    dof: float,
) -> Array:
    """C, as (outputs, 1 + features, rank) in the data's own units, with CC' the covariance."""
    problem = solution.problem
    design, loss = problem.design, problem.loss
    if robust:
        assert hessian.inner is not None
        slopes = _slope_products(solution, target, weighting)
        meat = row_matrix(problem, problem.basis.axes, slopes) * (-1 if design.classes else 1)
        if isinstance(loss, Squared | Huber):
            meat *= weighting.observations / dof
        sizes, turn = np.linalg.eigh(hessian.inner.T @ meat @ hessian.inner)
        root = hessian.root @ (turn * np.sqrt(np.maximum(sizes, 0) / design.weight))
    elif isinstance(loss, Squared):
        root = hessian.root * np.sqrt(2 * float(solution.costs()[target]) / dof)
    else:
        root = hessian.root / np.sqrt(design.weight)
    root = root.reshape(design.classes or 1, design.width + 1, -1)
    if design.classes:
        root = root - root.mean(axis=0)
    return design.restore(root.transpose(0, 2, 1), direction=True).transpose(0, 2, 1)


def _slope_products(
    solution: Solution, target: int, weighting: Weighting
) -> Callable[[Block], Array]:
    """The factors whose `row_matrix` is the variance of the gradient."""
    loss, theta, coupled = solution.problem.loss, solution.theta, solution.problem.design.classes

    def factors(block: Block) -> Array:
        slope = block.fitted(loss, theta)[2]
        if coupled:
            return slope * weighting.unit(block) ** 0.5
        if isinstance(loss, Quantile):  # known, whereas rows on the plane have no slope to measure
            variance = loss.height**2 * loss.q * (1 - loss.q)
            return np.full_like(slope, variance) * weighting.unit(block)
        return slope[target : target + 1] ** 2 * weighting.unit(block)

    return factors
