"""The curvature of the pinball loss, which it has only on average: the errors' density at zero."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import cast

import numpy as np

from slopewise.arrays import Array, quantile
from slopewise.data.block import Block
from slopewise.inference.projection import ON_PLANE
from slopewise.losses import Pinball
from slopewise.solve.curvature import Curvature
from slopewise.solve.loop import Result

#: The kernel's ends are found on this many rows.
KERNEL_SAMPLE_ROWS = 20_000
#: The quantile sits on a tie if one value holds this share of the rows within the kernel, or if
#: half that share lie on the plane; but never with so few rows.
MAX_TIED_SHARE = 0.4
HARMLESS_TIES = 4
#: A box kernel smooths as much as Epanechnikov's at this share of its width.
BOX_WIDTH = 0.79
#: Each side of the kernel has at least this share of the other's width.
MIN_SIDE = 0.01


@dataclass(frozen=True, eq=False)
class Density(Curvature):
    """An Epanechnikov kernel that reaches from the error `low` to the error `high`.

    Each side holds as many rows, so skewed errors do not make the density seem larger.
    """

    low: float = -1.0
    high: float = 1.0

    def __call__(self, block: Block, keep: bool = True) -> Array:
        error = block.scores(cast(Array, self.theta)) - block.y
        distance = error / np.where(error < 0, self.low, self.high)
        height = cast(Pinball, self.loss).height
        return np.maximum(1 - distance**2, 0) * (1.5 * height / (self.high - self.low))


def density_at(result: Result) -> Density | None:
    """None if the quantile sits on a tie, where it has no density."""
    problem, theta = result.problem, result.theta
    loss, design = cast(Pinball, problem.loss), problem.design
    sample = design.sample(KERNEL_SAMPLE_ROWS).rows.collect()
    errors = (sample.scores(theta) - sample.y)[0]
    # The fit passes through a row for each coefficient, and those say nothing of the density.
    rounding = ON_PLANE * result.cost
    off_plane = np.abs(errors) > rounding
    is_perfect = not result.cost > 1e-12 * problem.null[0]
    if is_perfect or not off_plane.any():
        return None

    weights = sample.weigh(np.ones(len(sample)))
    low, high = _kernel_ends(
        errors[off_plane], weights[off_plane], _bandwidth(loss.q, design.observations)
    )
    in_kernel = sample.where((errors >= min(low, -rounding)) & (errors <= max(high, rounding)))
    surplus_on_plane = sample.where(~off_plane).observations - 2 * (design.width + 1)
    tied = max(_most_with_one_target(in_kernel), 2 * surplus_on_plane)
    if tied > max(MAX_TIED_SHARE * in_kernel.observations, HARMLESS_TIES):
        return None
    least = MIN_SIDE * max(high, -low)
    return Density(loss, theta, low=min(low, -least), high=max(high, least))


def _bandwidth(q: float, observations: int) -> float:
    """The share of the rows on each side of the kernel (Hall and Sheather, 1988)."""
    normal = NormalDist()
    z = normal.inv_cdf(q)
    shape = 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1)
    bandwidth = (1.96**2 * shape / observations) ** (1 / 3) / BOX_WIDTH
    return min(bandwidth, q / 2, (1 - q) / 2)


def _kernel_ends(errors: Array, weights: Array, bandwidth: float) -> tuple[float, float]:
    """The errors that have the share `bandwidth` of the weight between them and zero."""
    below_zero = float(np.average(errors < 0, weights=weights))
    low = quantile(errors, weights, max(below_zero - bandwidth, 0.0))
    high = quantile(errors, weights, min(below_zero + bandwidth, 1.0))
    return low, high


def _most_with_one_target(block: Block) -> float:
    """The observations of the commonest target."""
    _, codes = np.unique(block.y[0], return_inverse=True)
    return float(np.bincount(codes, block.columns.get("count")).max(initial=0))
