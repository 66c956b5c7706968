"""The studentized range, by which Tukey's test adjusts for all pairs of k means.

SciPy's version integrates each value by itself, which takes seconds for a table of pairs.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from slopewise.arrays import Array
from slopewise.inference.results import MAX_STUDENT_DOF, critical

#: The range of normal values exceeds this with a chance of under 1e-270.
MAX_RANGE = 50.0
RANGE_NODES = 1001
NORMAL_NODES = 321
SCALE_NODES = 601


class Tukey:
    """For the t values of differences between `means` independent estimates."""

    def __init__(self, means: int) -> None:
        self.means = means
        self._log_range_tail = _log_range_tail(means)

    def p_value(self, statistic: Array, dof: Array) -> Array:
        """P(R > √2·|t|·s), for the range R of k normal values and s² ~ χ²(ν)/ν.

        It is integrated over u = log s, whose density is proportional to exp(ν(u − e²ᵘ/2)).
        """
        t = np.abs(statistic)[..., None]
        dof = np.minimum(dof, MAX_STUDENT_DOF)[..., None]
        highest = 6 / np.sqrt(dof)
        # Where t is large, the chance comes mostly from a small s, near √(ν/(ν + t²)).
        lowest = -highest - 25 / dof - np.log1p(t * t / dof) / 2
        u = lowest + (highest - lowest) * np.linspace(0, 1, SCALE_NODES)
        density = np.exp(dof * (u - np.expm1(2 * u) / 2))
        ranges = np.minimum(math.sqrt(2) * t * np.exp(u), MAX_RANGE)
        tails = np.exp(self._log_range_tail(ranges))
        return np.minimum((density * tails).sum(axis=-1) / density.sum(axis=-1), 1)

    def critical(self, level: float, dof: Array) -> Array:
        """How many standard errors reach to each end of intervals that all hold together."""
        from scipy.optimize.elementwise import find_root

        def excess(t: Array, dof: Array) -> Array:
            return self.p_value(t, dof) - (1 - level)

        bonferroni = critical(1 - (1 - level) / self.means**2, dof)
        return find_root(excess, (0.0, bonferroni), args=(dof,), tolerances={"xrtol": 1e-10}).x


def _log_range_tail(count: int) -> Callable[[Array], Array]:
    """log P(R > w), as a spline in w. With the greatest of the k values at z,

    P(R > w) = k ∫ φ(z) Φ(z)ᵏ⁻¹ [1 − (1 − Φ(z − w)/Φ(z))ᵏ⁻¹] dz.
    """
    from scipy import interpolate, special

    ranges = MAX_RANGE * np.linspace(0, 1, RANGE_NODES) ** 2
    offsets, step = np.linspace(-9, 9, NORMAL_NODES, retstep=True)
    z = offsets + ranges[:, None] / 2
    log_below = special.log_ndtr(z)
    share_far_below = np.exp(special.log_ndtr(z - ranges[:, None]) - log_below)
    any_far_below = -np.expm1(special.xlog1py(count - 1, -np.minimum(share_far_below, 1)))
    density_of_greatest = count * np.exp((count - 1) * log_below - z * z / 2) / math.sqrt(math.tau)
    tails = step * (density_of_greatest * any_far_below).sum(axis=1)
    return interpolate.CubicSpline(ranges, np.log(tails))
