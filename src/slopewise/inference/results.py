"""`Inference`, as a model keeps it, with the p-values and tests that follow from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.inference.covariance import CLASSICAL, HC1, HC3

#: The whole covariance is kept for models with up to this many coefficients, less the intercept.
MAX_KEPT = 1000
#: Student's distribution is the normal one, to rounding, with this many degrees of freedom.
NORMAL = 1e18
#: A combination that is this nearly at right angles to the null space is taken to be so.
ESTIMABLE = 1e-5


@dataclass(frozen=True)
class Test:
    """A Wald test that several things are all zero: F if there is a `dof`, otherwise χ²."""

    statistic: float
    size: int
    #: Where it is not that of the `Inference`.
    dof: float | None = None


@dataclass(frozen=True)
class Statistics:
    """What is known of one target's fit. Figures that do not apply are None."""

    adjusted_r2: float | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    leave_one_out_r2: float | None
    residual_sd: float | None
    #: All slopes together, and all the features of each column or product that has several.
    overall: Test | None
    joint: dict[str, Test]
    #: Pearson's estimate, for a row of average weight.
    dispersion: float | None = None
    #: On the scale that was fitted.
    r2: float | None = None
    deviance: float | None = None
    #: The classical covariance is this times the inverse of the rows' summed information.
    scale: float | None = None
    #: Of what the absorbed effects leave.
    within_r2: float | None = None


@dataclass(frozen=True, eq=False)
class Inference:
    """Arrays are (outputs, 1 + features), intercept first, with NaN where there is no estimate."""

    kind: str
    std_err: Array
    #: Degrees of freedom for t values, or None for z values.
    dof: float | None
    vif: Array
    statistics: list[Statistics]
    #: A matrix C for each output, with CC' its covariance. Softmax's classes share their columns.
    covariance_root: Array | None
    #: Each coefficient's own degrees of freedom, which stand in for `dof`.
    dofs: Array | None = None
    #: Changes of an output's parameters, one in each row, that change no training score.
    null_space: Array | None = None
    #: Like `covariance_root`, for the inverse of the summed information, unless that is classical.
    leverage_root: Array | None = None
    #: Where rows with missing values differ: the error variance of a row, as a sum over features.
    noise: Array | None = None
    mean_weight: float | None = None
    #: The number of clusters of each way or of times, and the longest lag.
    groups: tuple[int, ...] = ()
    lag: int | None = None

    @property
    def degrees(self) -> Array:
        return np.full(self.std_err.shape, self.dof or NORMAL) if self.dofs is None else self.dofs

    @property
    def letter(self) -> str:
        return "z" if self.dof is None and self.dofs is None else "t"

    def p_values(self, theta: Array) -> Array:
        return p_value(ratio(theta, self.std_err), self.degrees)

    def reach(self, level: float) -> Array:
        """From each estimate to the ends of its interval."""
        return critical(level, self.degrees) * self.std_err

    def p_value(self, test: Test) -> float:
        from scipy import special

        if (dof := test.dof or self.dof) is None:
            return float(special.chdtrc(test.size, test.statistic))
        return float(special.fdtrc(test.size, dof, test.statistic))

    @cached_property
    def thin(self) -> Array:
        """The coefficients that separate, or that too few rows carry."""
        aliased = False if self.null_space is None else self.null_space.any(axis=0)
        unused = False if self.covariance_root is None else ~self.covariance_root.any(axis=2)
        return np.isnan(self.degrees) | (np.isnan(self.std_err) & ~np.logical_or(aliased, unused))

    @cached_property
    def dof_weights(self) -> tuple[Array, Array]:
        """The 1/dof of a combination c is the mean of its coefficients', by c² times the first of
        these. So it is c²·second / c²·first, which is huge if it draws on one that is `thin`."""
        variance = np.nan_to_num(self.std_err) ** 2 + 1e-200
        return variance, np.where(self.thin, 1e100, variance / np.where(self.thin, 1, self.degrees))

    def degrees_of(self, combinations: Array) -> Array:
        """For (count, outputs, 1 + features) combinations, with NaN for those that are unknown."""
        first, second = ((combinations**2 * one).sum(axis=(1, 2)) for one in self.dof_weights)
        known = second < first * 1e3
        if (null := self.null_space) is not None:
            bound = ESTIMABLE**2 * (combinations**2 @ null.T**2)
            known &= ((combinations @ null.T) ** 2 <= bound).all(axis=(1, 2))
        return np.divide(first, second, where=known, out=np.full(len(first), np.nan))

    def wald(self, estimates: Array, root: Array, dofs: Array) -> Test | None:
        """For estimates with the covariance root·root'. None if they are not independent."""
        size, scale = len(estimates), np.linalg.norm(root, axis=1)
        if not (size and scale.all() and np.isfinite(dofs).all()):
            return None
        triangle: Any = np.linalg.qr((root / scale[:, None]).T, mode="r")
        if len(triangle) < size or np.abs(triangle.diagonal()).min() < 1e-9:
            return None
        chi = float((np.linalg.solve(triangle.T, estimates / scale) ** 2).sum())
        if not math.isfinite(chi):
            return None
        if self.dofs is None:
            return Test(chi / size if self.dof else chi, size)
        if self.kind in (
            CLASSICAL,
            HC1,
            HC3,
        ):  # Johansen (1980), which is Welch's test for the levels of a column
            noise = float((1 / dofs).sum()) / (size * (size + 2))
            return Test(chi / size / (1 + 2 * (size - 1) * noise), size, 1 / (3 * noise))
        least = float(dofs.min())  # Hotelling's T²
        dof = least - size + 1
        return Test(chi * dof / (least * size), size, dof) if dof > 0 else None


def ratio(estimate: Array, std_err: Array) -> Array:
    return estimate / np.where(std_err > 0, std_err, np.nan)


def p_value(statistic: Any, dof: Any) -> Array:
    from scipy import special

    size = -np.abs(statistic)
    return 2 * np.where(dof >= 0.99 * NORMAL, special.ndtr(size), special.stdtr(dof, size))


def critical(level: float, dof: Any) -> Array:
    """How many standard errors reach to each end of an interval."""
    from scipy import special

    tail = (1 + level) / 2
    return np.where(dof >= 1e10, special.ndtri(tail), special.stdtrit(np.minimum(dof, 1e10), tail))
