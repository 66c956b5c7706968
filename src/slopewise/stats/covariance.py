"""The covariance of the estimates, classical or by the sandwich."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from slopewise.arrays import Array, quantile
from slopewise.data.block import Block
from slopewise.encode.weighting import Weighting
from slopewise.losses import Pinball
from slopewise.solve.hessian import Cholesky, row_matrix
from slopewise.solve.loop import Result
from slopewise.solve.outcome import centred
from slopewise.solve.problem import Curvature


class _Information(Curvature):
    def __call__(self, block: Block, keep: bool = True) -> Array:
        scores, _, slope = block.evaluate(self.loss, cast(Array, self.theta), keep)
        return self.loss.information(scores, block.y, slope)


@dataclass(frozen=True, eq=False)
class _Density(Curvature):
    """The pinball loss curves only on average, by the density of the errors at zero. This is an
    Epanechnikov kernel's estimate of it."""

    width: float = 1.0

    def __call__(self, block: Block, keep: bool = True) -> Array:
        distance = (block.scores(cast(Array, self.theta)) - block.y) / self.width
        height = cast(Pinball, self.loss).height
        return np.maximum(1 - distance**2, 0) * (0.75 * height / self.width)


def inverse_hessian(result: Result, weighting: Weighting, robust: bool) -> Cholesky | None:
    problem, theta, loss = result.problem, result.theta, result.problem.loss
    if loss.dispersed and not (robust or loss.quadratic):
        return Cholesky.at(problem, _Information(loss, theta), result.basis)
    if loss.smooth:
        return result.exact_hessian()
    from statistics import NormalDist

    # The bandwidth of Hall and Sheather (1988).
    normal, q = NormalDist(), cast(Pinball, loss).q
    z = normal.inv_cdf(q)
    shape = 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1)
    reach = (1.96**2 * shape / weighting.observations) ** (1 / 3)
    reach = min(reach, 0.99 * q, 0.99 * (1 - q))
    sample = problem.design.sample(20_000).rows.collect()
    errors = (sample.scores(theta) - sample.y)[0]
    low, high = (
        quantile(errors, sample.weights, share) for share in (1 - q - reach, 1 - q + reach)
    )
    if high - low <= 1e-7 * result.cost or not result.cost > 1e-12 * problem.null[0]:
        return None
    return Cholesky.at(problem, _Density(loss, theta, width=high - low), result.basis)


def pearson(result: Result) -> Array:
    """The mean of slope² / information for each target, which estimates the dispersion."""
    loss, theta, design = result.problem.loss, result.theta, result.problem.design
    if loss.quadratic:
        return 2 * result.costs()

    def on_block(block: Block) -> Array:
        scores, _, slope = block.evaluate(loss, theta)
        return block.total(slope * slope / loss.information(scores, block.y, slope))

    return design.rows.reduce(on_block) / design.weight


def covariance_root(
    result: Result, hessian: Cholesky, target: int, variance: float | None, weighting: Weighting,
    dof: float,
) -> Array:  # fmt: skip
    """C, as (outputs, 1 + features, rank) in the data's own units, with CC' the covariance.

    That is `variance`·H⁻¹, or without one the sandwich H⁻¹·mean(slope²·xx')·H⁻¹ / weight.
    """
    problem = result.problem
    design, loss = problem.design, problem.loss
    if variance is None:
        slopes = _slope_products(result, target, weighting)
        meat = row_matrix(problem, hessian.basis.axes, slopes) * (-1 if design.classes else 1)
        if loss.dispersed or (loss.shift_invariant and loss.smooth):  # HC1
            meat *= weighting.observations / dof
        sizes, turn = np.linalg.eigh(hessian.inner.T @ meat @ hessian.inner)
        root = hessian.root @ (turn * np.sqrt(np.maximum(sizes, 0) / design.weight))
    else:
        root = hessian.root * np.sqrt(variance)
    directions = root.T.reshape(len(root.T), design.classes or 1, design.width + 1)
    directions = centred(design.restore(directions, direction=True), problem, result.separation)
    return directions.transpose(1, 2, 0)


def _slope_products(result: Result, target: int, weighting: Weighting) -> Callable[[Block], Array]:
    """The factors whose `row_matrix` is the variance of the gradient."""
    loss: Any = result.problem.loss
    theta = result.theta

    def factors(block: Block) -> Array:
        slope = block.evaluate(loss, theta).slope
        if loss.coupled:
            return slope * weighting.unit(block) ** 0.5
        if not loss.smooth:  # known, whereas rows on the plane have no slope to measure
            variance = loss.height**2 * loss.q * (1 - loss.q)
            return np.full_like(slope, variance) * weighting.unit(block)
        return slope[target : target + 1] ** 2 * weighting.unit(block)

    return factors
