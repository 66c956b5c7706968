"""The curvature of the pinball loss, which it has only on average: the errors' density at zero."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import cast

import numpy as np

from slopewise.arrays import Array, quantile
from slopewise.data.block import Block
from slopewise.losses import Pinball
from slopewise.solve.curvature import Curvature
from slopewise.solve.loop import Result

SAMPLE_ROWS = 20_000
#: The quantile sits on a tie if one value holds this share of the rows within the kernel, or if
#: half that share lie on the plane.
MAX_TIED = 0.4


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
    # The bandwidth of Hall and Sheather (1988), for this kernel: a box's is 0.79 of it.
    normal, q = NormalDist(), loss.q
    z = normal.inv_cdf(q)
    shape = 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1)
    reach = (1.96**2 * shape / design.observations) ** (1 / 3) / 0.79
    reach = min(reach, q / 2, (1 - q) / 2)
    sample = design.sample(SAMPLE_ROWS).rows.collect()
    errors = (sample.scores(theta) - sample.y)[0]
    # The fit passes through a row for each coefficient, and those say nothing of the density.
    rounding = 1e-7 * result.cost
    off = np.abs(errors) > rounding
    if not off.any() or not result.cost > 1e-12 * problem.null[0]:
        return None
    weights = sample.weigh(np.ones(len(sample)))
    middle = np.average(errors[off] < 0, weights=weights[off])
    shares = np.clip([middle - reach, middle + reach], 0, 1)
    low, high = (quantile(errors[off], weights[off], share) for share in shares)
    near = sample.where((errors >= min(low, -rounding)) & (errors <= max(high, rounding)))
    codes = np.unique(near.y[0], return_inverse=True)[1]
    tied = np.bincount(codes, near.columns.get("count")).max(initial=0)
    on_plane = sample.where(~off).observations - 2 * (design.width + 1)
    if max(tied, 2 * on_plane) > max(MAX_TIED * near.observations, 4):
        return None
    width = max(high, -low)
    return Density(loss, theta, low=min(low, -0.01 * width), high=max(high, 0.01 * width))
