"""`Inference`, as a model keeps it, and how it is put together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.encode.weighting import Weighting
from slopewise.errors import Notes
from slopewise.losses import Huber, Poisson, Quantile, Squared
from slopewise.solve.problem import MAX_FACTORED, Solution
from slopewise.stats.covariance import covariance_root, inverse_hessian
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
    solutions: list[Solution], se: str, weighting: Weighting, groups: dict[str, slice], notes: Notes
) -> Inference | None:
    """Inference for an unpenalised, exact fit, or None with a note that says why not."""
    problem = solutions[0].problem
    design, loss = problem.design, problem.loss
    if not problem.factorable:
        notes.append(f"No standard errors: they take at most {MAX_FACTORED:,} coefficients.")
        return None
    rank = len(problem.basis.axes.columns)
    dof = weighting.observations - rank
    if dof <= 0 or not rank:
        notes.append("No standard errors: the fit has as many coefficients as rows, or none.")
        return None
    trusted = not isinstance(loss, Poisson | Huber | Quantile) and weighting.plain
    robust = se == "robust" or (se == "auto" and not trusted)

    roots, statistics = [], []
    for solution in solutions:
        hessian = inverse_hessian(solution, weighting)
        if hessian is None:
            notes.append(
                "No standard errors: too many residuals are exactly zero to estimate them."
            )
            return None
        for target in range(1 if design.classes else len(solution.theta)):
            roots.append(covariance_root(solution, hessian, target, robust, weighting, dof))
            statistics.append(statistics_of(solution, target, roots[-1], weighting, groups, notes))

    std_err = np.vstack([np.sqrt(np.einsum("kjr,kjr->kj", root, root)) for root in roots])
    for rows, solution in zip(np.split(std_err, len(solutions)), solutions, strict=True):
        unknown = (*solution.redundant, *solution.separating)
        rows[:, [column + 1 for column in unknown]] = np.nan
        separating = np.isin(np.arange(design.width), solution.separating)
        # The intercept runs off with anything but some of a column's levels.
        if separating.any() and (
            not design.indicators[separating].all()
            or any(separating[span].all() for span in groups.values() if span.stop > span.start + 1)
        ):
            rows[:, 0] = np.nan
    if not design.intercept:
        std_err[:, 0] = np.nan
    squared = isinstance(loss, Squared)
    return Inference(
        "robust" if robust else "classical",
        std_err,
        float(dof) if squared else None,
        inflation(solutions[0]),
        statistics,
        np.vstack(roots) if squared and design.width <= MAX_KEPT else None,
    )
