"""Standard errors, and the tests and statistics that follow from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, beside, to_host
from slopewise.errors import Notes, counted, option
from slopewise.losses import Huber, Poisson, Quantile, Squared
from slopewise.rows.block import Block
from slopewise.solvers.curvature import Factored, can_factor, row_matrix
from slopewise.solvers.design import quantile
from slopewise.solvers.problem import MOST_FACTORED, Solution
from slopewise.tables.weights import Weighting

#: With fewer rows per coefficient than this, training R² flatters and is checked by leave-one-out.
FEW_ROWS = 10
#: Prediction intervals need the whole covariance, which is kept for models up to this wide.
MOST_KEPT = 1000


@dataclass(frozen=True)
class Test:
    """A Wald test that several coefficients are all zero: F for least squares, otherwise χ²."""

    statistic: float
    size: int


@dataclass(frozen=True)
class Statistics:
    """What is known of one target's fit. Figures that do not apply are None."""

    adjusted_r2: float | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    leave_one_out_r2: float | None
    residual_sd: float | None
    #: All slopes together, and the levels of each text column.
    overall: Test | None
    joint: dict[str, Test]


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


class _Output(NamedTuple):
    """One target's covariance root, as (outputs, 1 + features, rank)."""

    root: Array
    statistics: Statistics


def infer(
    solutions: list[Solution], se: str, weighting: Weighting, groups: dict[str, slice], notes: Notes
) -> Inference | None:
    """Inference for an unpenalised, exact fit, or None with a note that says why not."""
    problem = solutions[0].problem
    design, loss = problem.design, problem.loss
    if not can_factor(problem):
        notes.append(f"No standard errors: they take at most {MOST_FACTORED:,} coefficients.")
        return None
    rank = len(problem.basis.axes.columns)
    dof = weighting.observations - rank
    if dof <= 0 or not rank:
        notes.append("No standard errors: the fit has as many coefficients as rows, or none.")
        return None
    trusted = not isinstance(loss, Poisson | Huber | Quantile) and weighting.plain
    robust = se == "robust" or (se == "auto" and not trusted)

    outputs: list[_Output] = []
    for solution in solutions:
        hessian = _hessian(solution, weighting)
        if hessian is None:
            notes.append(
                "No standard errors: too many residuals are exactly zero to estimate them."
            )
            return None
        for target in range(1 if design.classes else len(solution.theta)):
            root = _covariance_root(solution, hessian, target, robust, weighting, dof)
            statistics = _statistics(solution, target, root, weighting, groups, notes)
            outputs.append(_Output(root, statistics))

    roots = [output.root for output in outputs]
    std_err = np.vstack([np.sqrt(np.einsum("kjr,kjr->kj", root, root)) for root in roots])
    for rows, solution in zip(np.split(std_err, len(solutions)), solutions, strict=True):
        rows[:, [column + 1 for column in (*solution.redundant, *solution.separating)]] = np.nan
    if not design.intercept:
        std_err[:, 0] = np.nan
    squared = isinstance(loss, Squared)
    return Inference(
        "robust" if robust else "classical",
        std_err,
        float(dof) if squared else None,
        _inflation(solutions[0]),
        [output.statistics for output in outputs],
        np.vstack(roots) if squared and design.width <= MOST_KEPT else None,
    )


def _hessian(solution: Solution, weighting: Weighting) -> Factored | None:
    problem, theta = solution.problem, solution.theta
    if not isinstance(problem.loss, Quantile):
        known = solution.hessian
        return known if known and known.current else Factored.at(problem, theta)
    # The pinball loss curves only on average, by the density of the errors at zero. Estimate that
    # with an Epanechnikov kernel and the bandwidth of Hall and Sheather (1988).
    from statistics import NormalDist

    normal, q, height = NormalDist(), problem.loss.q, problem.loss.height
    z = normal.inv_cdf(q)
    reach = (1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / weighting.observations) ** (
        1 / 3
    )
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


def _covariance_root(
    solution: Solution,
    hessian: Factored,
    target: int,
    robust: bool,
    weighting: Weighting,
    dof: float,
) -> Array:
    problem = solution.problem
    design, loss = problem.design, problem.loss
    if robust or isinstance(loss, Quantile | Huber):
        assert hessian.inner is not None
        slopes = _slope_products(solution, target, robust, weighting)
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
    solution: Solution, target: int, robust: bool, weighting: Weighting
) -> Callable[[Block], Array]:
    """The factors whose `row_matrix` is the variance of the gradient."""
    loss, theta, coupled = solution.problem.loss, solution.theta, solution.problem.design.classes

    def factors(block: Block) -> Array:
        slope = block.fitted(loss, theta)[2]
        if coupled:
            return slope * weighting.unit(block) ** 0.5
        if isinstance(loss, Quantile):  # known, whereas rows on the plane have no slope to measure
            return np.full_like(slope, loss.height**2 * loss.q * (1 - loss.q)) * weighting.unit(
                block
            )
        return slope[target : target + 1] ** 2 * weighting.unit(block)

    return factors


def _statistics(
    solution: Solution,
    target: int,
    root: Array,
    weighting: Weighting,
    groups: dict[str, slice],
    notes: Notes,
) -> Statistics:
    problem = solution.problem
    design, loss, count = problem.design, problem.loss, weighting.observations
    rank, cost, null = (
        len(problem.basis.axes.columns),
        float(solution.costs()[target]),
        problem.null[target],
    )
    adjusted = likelihood = held_out = deviation = None
    if isinstance(loss, Squared):
        deviation = math.sqrt(cost * count / (count - rank))
        if null > 0:
            adjusted = float(1 - cost / null * (count - design.intercept) / (count - rank))
            if count < FEW_ROWS * rank:
                held_out = _leave_one_out(solution, target, weighting, notes)
        if cost > 0:
            likelihood = -count / 2 * (math.log(2 * math.pi * cost) + 1)
    elif loss.classifies:
        likelihood = -count * cost
    elif isinstance(loss, Poisson):
        likelihood = float(design.rows.reduce_targets(_saturated_poisson)) - count * cost
    if not weighting.plain:
        likelihood = None  # sampling weights are not part of any likelihood
    size = rank * max(design.classes - 1, 1)

    theta = solution.theta if design.classes else solution.theta[target : target + 1]
    usable = np.ones(design.width, bool)
    usable[list(solution.redundant)] = False

    def wald(span: slice) -> Test | None:
        columns = np.arange(design.width)[span][usable[span]]
        if not len(columns) or np.isin(columns, solution.separating).any():
            return None
        return _wald(theta[:, columns + 1], root[:, columns + 1], isinstance(loss, Squared))

    joint = {name: test for name, span in groups.items() if (test := wald(span))}
    return Statistics(
        adjusted,
        likelihood,
        None if likelihood is None else 2 * size - 2 * likelihood,
        None if likelihood is None else math.log(count) * size - 2 * likelihood,
        held_out,
        deviation,
        wald(slice(None)),
        joint,
    )


def _wald(theta: Array, root: Array, per_coefficient: bool) -> Test | None:
    if len(theta) > 1:
        theta, root = theta[1:] - theta[0], root[1:] - root[0]  # softmax knows only differences
    root = root.reshape(theta.size, -1)
    scale = np.linalg.norm(root, axis=1)
    if not scale.all():
        return None
    triangle: Any = np.linalg.qr((root / scale[:, None]).T, mode="r")
    if len(triangle) < theta.size or np.abs(triangle.diagonal()).min() < 1e-12:
        return None
    statistic = float((np.linalg.solve(triangle.T, theta.ravel() / scale) ** 2).sum())
    return Test(statistic / (theta.size if per_coefficient else 1), theta.size)


def _saturated_poisson(block: Block) -> Array:
    from scipy.special import gammaln

    y = block.y[0]
    return block.total(y * np.log(y + (y == 0)) - y - beside(gammaln(to_host(y) + 1), y))


def _leave_one_out(
    solution: Solution, target: int, weighting: Weighting, notes: Notes
) -> float | None:
    """R² of each row's prediction by the fit without it, over the rows that have one."""
    problem, theta = solution.problem, solution.theta
    root = problem.basis.root.T * np.sqrt(2 / problem.design.weight)

    def sums(block: Block) -> tuple[Array, ...]:
        room = 1 - (block.scores(root) ** 2).sum(axis=0) * weighting.unit(block)
        alone = room < 1e-7
        error = (block.scores(theta) - block.y)[target] / np.where(alone, np.inf, room)
        return block.total(error**2), block.total(~alone), alone.sum()

    press, weight, alone = problem.design.rows.reduce(sums)
    if not weight:
        return None
    null = problem.null[target]
    r2, trained = float(1 - press / weight / null), 1 - float(solution.costs()[target]) / null
    if alone or trained - r2 > 0.02:
        unique = f" That leaves out {counted(int(alone), 'row')} of leverage 1, fitted exactly."
        notes.append(
            f"There are few rows per coefficient, so the training R² of {trained:.3f} flatters the "
            f"fit: its leave-one-out R² is {r2:.3f}.{unique if alone else ''} A penalty should "
            f"predict better: try {option('ridge', 'cv')}."
        )
    return r2


def _inflation(solution: Solution) -> Array:
    """Variance inflation factors: 1 / (1 − R²) of each column on the others."""
    problem = solution.problem
    design, basis = problem.design, problem.basis
    if basis.design is not design or basis.ridge is not None:
        basis = type(basis)(design, basis.curvature, None)
    factors = basis.curvature * (basis.root[1:] ** 2).sum(axis=1) * design.spread**2
    return np.where(factors > 0, factors, np.nan)
