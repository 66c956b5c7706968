"""`Inference`, as a model keeps it, and how it is put together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.encode.weighting import Weighting
from slopewise.errors import Notes
from slopewise.solve.loop import Result
from slopewise.solve.problem import MAX_FACTORED
from slopewise.stats.covariance import covariance_root, inverse_hessian, pearson
from slopewise.stats.statistics import Statistics, Test, inflation, statistics_of

#: Prediction intervals need the whole covariance, which is kept for models up to this wide.
MAX_KEPT = 1000


@dataclass(frozen=True, eq=False)
class Inference:
    """Arrays are (outputs, 1 + features), intercept first, with NaN where there is no estimate."""

    kind: str
    std_err: Array
    #: Residual degrees of freedom for t values, or None for z values.
    dof: float | None
    vif: Array
    statistics: list[Statistics]
    #: For least squares, a matrix C for each target, with CC' the covariance.
    covariance_root: Array | None

    def p_values(self, theta: Array) -> Array:
        from scipy import special

        size = -np.abs(ratio(theta, self.std_err))
        return 2 * (special.ndtr(size) if self.dof is None else special.stdtr(self.dof, size))

    def critical(self, level: float) -> float:
        """How many standard errors reach to each end of an interval."""
        from scipy import special

        tail = (1 + level) / 2
        return float(special.ndtri(tail) if self.dof is None else special.stdtrit(self.dof, tail))

    def p_value(self, test: Test) -> float:
        from scipy import special

        if self.dof is None:
            return float(special.chdtrc(test.size, test.statistic))
        return float(special.fdtrc(test.size, self.dof, test.statistic))


def ratio(theta: Array, std_err: Array) -> Array:
    return theta / np.where(std_err > 0, std_err, np.nan)


def infer(
    results: list[Result], se: str, weighting: Weighting, groups: dict[str, slice], notes: Notes
) -> Inference | None:
    """Inference for an unpenalised, exact fit, or None with a note that says why not."""
    problem = results[0].problem
    design, loss = problem.design, problem.loss
    if not problem.factorable:
        notes.append(f"No standard errors: they take at most {MAX_FACTORED:,} coefficients.")
        return None
    rank = len(results[0].basis.axes.columns)
    dof = weighting.observations - rank
    if dof <= 0 or not rank:
        notes.append("No standard errors: the fit has as many coefficients as rows, or none.")
        return None
    trusted = loss.errors[0] == "classical" and weighting.plain
    robust = se == "robust" or (se == "auto" and not trusted)

    roots, statistics, std_err = [], [], []
    for result in results:
        hessian = inverse_hessian(result, weighting, robust)
        if hessian is None:
            notes.append(
                "No standard errors: too many residuals are exactly zero to estimate them."
            )
            return None
        known = np.append(design.intercept, np.ones(design.width, bool))
        known[[column + 1 for column in result.redundant]] = False
        known = known & result.separation.identified if result.separation else known
        # The variance of the mean slope, over the mean information.
        variances = pearson(result) / dof if loss.dispersed else [1 / design.weight]
        for target, variance in enumerate(map(float, variances)):
            root = covariance_root(
                result, hessian, target, None if robust else variance, weighting, dof
            )
            dispersion = variance * weighting.observations / loss.penalty_factor
            roots.append(root)
            std_err.append(np.where(known, np.sqrt(np.einsum("kjr,kjr->kj", root, root)), np.nan))
            statistics.append(
                statistics_of(result, target, root, dispersion, weighting, groups, notes)
            )
    return Inference(
        "robust" if robust else "classical",
        np.vstack(std_err),
        float(dof) if loss.dispersed else None,
        inflation(results[0]),
        statistics,
        np.vstack(roots) if loss.quadratic and design.width <= MAX_KEPT else None,
    )
