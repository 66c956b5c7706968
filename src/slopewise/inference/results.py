"""`Inference`, as a model keeps it, with the p-values and tests that follow from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.inference.covariance import CLUSTERED, SERIAL

#: The whole covariance is kept for models with up to this many coefficients, less the intercept.
MAX_KEPT = 1000
#: Student's distribution is the normal one, to rounding, with this many degrees of freedom.
NORMAL = 1e18
#: A combination that is this nearly at right angles to the null space is taken to be so.
ESTIMABLE = 1e-5
#: Student's quantiles are computed up to this many degrees of freedom, and are normal beyond.
MAX_STUDENT_DOF = 1e10
#: A combination has fewer degrees of freedom than this only if it draws on a withheld coefficient.
MIN_COMBINATION_DOF = 1e-3
#: An estimate repeats the earlier ones of a test if they leave less than this share of its error.
MIN_PIVOT = 1e-9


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
        """Each coefficient's degrees of freedom, with `NORMAL` for a z value."""
        if self.dofs is not None:
            return self.dofs
        return np.full(self.std_err.shape, self.dof or NORMAL)

    @property
    def letter(self) -> str:
        """The name of a coefficient's test statistic."""
        if self.dof is None and self.dofs is None:
            return "z"
        return "t"

    def p_values(self, theta: Array) -> Array:
        return p_value(ratio(theta, self.std_err), self.degrees)

    def reach(self, level: float) -> Array:
        """Half the width of each estimate's confidence interval."""
        return critical(level, self.degrees) * self.std_err

    def p_value(self, test: Test) -> float:
        from scipy import special

        dof = test.dof or self.dof
        if dof is None:
            return float(special.chdtrc(test.size, test.statistic))
        return float(special.fdtrc(test.size, dof, test.statistic))

    @cached_property
    def thin(self) -> Array:
        """Marks the coefficients that separate, or whose effective sample is too small.

        No combination that draws on one has an error. One that draws on an aliased coefficient may.
        """
        is_withheld = np.isnan(self.std_err)
        if self.null_space is not None:
            is_withheld &= ~self.null_space.any(axis=0)
        if self.covariance_root is not None:  # a coefficient that is fixed at 0 has no variance
            is_withheld &= self.covariance_root.any(axis=2)
        return is_withheld | np.isnan(self.degrees)

    @cached_property
    def dof_weights(self) -> tuple[Array, Array]:
        """Each coefficient's variance v, and v/dof, which is huge if it is `thin`.

        A combination c has Σc²v / Σ(c²v/dof) degrees of freedom: the harmonic mean of its
        coefficients', by their parts in it.
        """
        variances = np.nan_to_num(self.std_err) ** 2 + 1e-200
        dofs = np.where(self.thin, 1, self.degrees)
        return variances, np.where(self.thin, 1e100, variances / dofs)

    def degrees_of(self, combinations: Array) -> Array:
        """For (count, outputs, 1 + features) combinations, with NaN for those that are unknown."""
        return np.where(self.is_estimable(combinations), self.pooled_degrees(combinations), np.nan)

    def is_estimable(self, combinations: Array) -> Array:
        """Whether each is the same whichever redundant feature is stored as 0."""
        if self.null_space is None:
            return np.ones(len(combinations), bool)
        overlaps = combinations @ self.null_space.T
        rounding = ESTIMABLE**2 * (combinations**2 @ self.null_space.T**2)
        return (overlaps**2 <= rounding).all(axis=(1, 2))

    def pooled_degrees(self, combinations: Array) -> Array:
        """From those of their coefficients, with NaN where one of those is `thin`."""
        variances, variances_per_dof = self.dof_weights
        squares = combinations**2
        numerators = (squares * variances).sum(axis=(1, 2))
        denominators = (squares * variances_per_dof).sum(axis=(1, 2))
        is_known = numerators > MIN_COMBINATION_DOF * denominators
        unknown = np.full(len(combinations), np.nan)
        return np.divide(numerators, denominators, where=is_known, out=unknown)

    def wald(self, estimates: Array, root: Array, dofs: Array) -> Test | None:
        """For estimates with the covariance root·root'. None if they are not independent."""
        size = len(estimates)
        if not size or not np.isfinite(dofs).all():
            return None
        chi_square = _chi_square(estimates, root)
        if not math.isfinite(chi_square):
            return None
        if self.dofs is None and not self.dof:
            return Test(chi_square, size)
        if self.dofs is None:
            return Test(chi_square / size, size)
        if self.kind in (CLUSTERED, SERIAL):
            return _hotelling_test(chi_square, dofs)
        return _johansen_test(chi_square, dofs)


def _chi_square(estimates: Array, root: Array) -> float:
    """θ'V⁻¹θ for V = root·root', or NaN if V is singular."""
    errors = np.linalg.norm(root, axis=1)
    if not errors.all():
        return math.nan
    triangle: Any = np.linalg.qr((root / errors[:, None]).T, mode="r")
    if len(triangle) < len(estimates) or np.abs(triangle.diagonal()).min() < MIN_PIVOT:
        return math.nan
    whitened = np.linalg.solve(triangle.T, estimates / errors)
    return float(whitened @ whitened)


def _johansen_test(chi_square: float, dofs: Array) -> Test:
    """Johansen (1980), which for the levels of a column is Welch's test."""
    size = len(dofs)
    correction = float((1 / dofs).sum()) / (size * (size + 2))
    statistic = chi_square / size / (1 + 2 * (size - 1) * correction)
    return Test(statistic, size, dof=1 / (3 * correction))


def _hotelling_test(chi_square: float, dofs: Array) -> Test | None:
    """Hotelling's T², at the fewest degrees of freedom of any of the estimates."""
    size = len(dofs)
    fewest = float(dofs.min())
    dof = fewest - size + 1
    if dof <= 0:
        return None
    return Test(chi_square * dof / (fewest * size), size, dof)


def ratio(estimate: Array, std_err: Array) -> Array:
    """The t or z value."""
    return estimate / np.where(std_err > 0, std_err, np.nan)


def p_value(statistic: Any, dof: Any) -> Array:
    """Two-sided, of a t value."""
    from scipy import special

    lower = -np.abs(statistic)
    return 2 * np.where(dof >= 0.99 * NORMAL, special.ndtr(lower), special.stdtr(dof, lower))


def critical(level: float, dof: Any) -> Array:
    """How many standard errors reach to each end of an interval."""
    from scipy import special

    share_below = (1 + level) / 2
    student = special.stdtrit(np.minimum(dof, MAX_STUDENT_DOF), share_below)
    return np.where(dof >= MAX_STUDENT_DOF, special.ndtri(share_below), student)
