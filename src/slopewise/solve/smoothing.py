"""Choosing the strength of every curve's and pool's penalty, by restricted maximum likelihood.

The likelihood is that of a quadratic model of the cost. For least squares the model is exact, and
one pass serves all the updates. Otherwise it is made anew as the coefficients move, which is
penalised quasi-likelihood (Breslow and Clayton, 1993).

The search has converged when no strength's Newton step, nor that of the coefficients, promises the
log-likelihood more than a tolerance.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.penalties import NO_PENALTY, Penalty, Smooth
from slopewise.solve.curvature import Curvature
from slopewise.solve.hessian import Factored, summed_hessian
from slopewise.solve.methods import line_search
from slopewise.solve.methods.reml import SmoothPenalties, StrengthSearch
from slopewise.solve.problem import TINY, Point, Problem

#: What a strength's step may still promise. It is then within 1.5% of its own standard error.
STRENGTH_TOLERANCE = 1e-4
#: What the coefficients' step may still promise. That step is taken, so only the rows' curvatures
#: lag behind by it.
COEFFICIENT_TOLERANCE = 0.02
#: On many rows it may promise this much for each, which changes a curvature by about 0.1%.
COEFFICIENT_TOLERANCE_PER_ROW = 3e-7
#: Those of a fit that only serves to compare models.
ROUGH_STRENGTH_TOLERANCE = 0.05
ROUGH_COEFFICIENT_TOLERANCE = 1.0
#: A strength that promises less than this share of the tolerance is left where it is.
RESTING_SHARE = 0.01
#: Many times what is usual. A search that reaches it is reported as not converged.
MAX_UPDATES = 200
#: Huber's rows beyond the threshold keep this share of a curvature, so that no level has none.
DAMPING = 0.01
#: The dispersion is measured on at least this share of the rows, however many coefficients it has.
MIN_RESIDUAL_SHARE = 0.05


class Smoothed(NamedTuple):
    #: With the penalty that was chosen, and a point near its optimum.
    problem: Problem
    theta: Array
    #: Of each term: its effective degrees of freedom, and for a pool its effects' deviation.
    edf: Array
    spread: Array
    #: The degrees of freedom of the whole fit.
    total: float
    dispersion: float
    converged: bool
    #: Whether the degrees of freedom are estimates, as `Hessian.estimates_diagonal` says.
    is_estimated: bool


class _Minimum(NamedTuple):
    """Of a quadratic model plus a penalty."""

    problem: Problem
    hessians: list[Factored]
    #: The model's own point under that penalty, and the Newton step from it.
    start: Point
    step: Array
    gain: float

    @property
    def theta(self) -> Array:
        return self.start.theta - self.step


class _QuadraticModel:
    """The cost about a point, without any penalty."""

    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem = problem
        self.hessian = summed_hessian(problem, self._set_point(point))

    def move_to(self, point: Point) -> None:
        self.hessian.set_curvature(self._set_point(point))

    def _set_point(self, point: Point) -> Curvature:
        """Returns the curvature there."""
        problem, loss = self.problem, self.problem.loss
        self.point = point
        rows_are_alike = point.theta is problem.start and not problem.design.has_offset
        if loss.quadratic or (rows_are_alike and loss.canonical and not loss.coupled):
            curvature = Curvature(loss, None, constant=problem.typical_curvature)
        elif loss.damped:
            curvature = problem.curvature(point.theta, DAMPING)
        else:
            curvature = problem.curvature(point.theta)
        #: The dispersion as the residuals at this point give it. Least squares does not need it.
        self.mean_square = 1.0
        if not (loss.quadratic or loss.classifies):
            self.mean_square = _pearson_ratio(problem, curvature, point.theta)
        return curvature

    def minimum(self, penalty: Penalty) -> _Minimum:
        """It takes no pass."""
        hessians = self.hessian.factored(penalty)
        theta, cost, _, gradient = self.point
        gradient = gradient + penalty.matvec(theta)
        start = Point(theta, cost, cost + penalty.value(theta).sum(), gradient)
        steps = [hessian.solve(row[None]) for hessian, row in zip(hessians, gradient, strict=True)]
        step = np.concatenate(steps)
        if self.problem.design.classes:
            step -= step.mean(axis=0)
        gain = float(np.vdot(gradient, step)) / 2
        return _Minimum(hessians[0].problem, hessians, start, step, gain)


def _pearson_ratio(problem: Problem, curvature: Curvature, theta: Array) -> float:
    """One pass: the mean of slope² over that of the curvature."""
    loss = problem.loss

    def sums(block: Block) -> tuple[Any, Any]:
        slope = block.evaluate(loss, theta).slope
        values = curvature(block) * np.ones_like(slope)
        return block.total(slope * slope).sum(), block.total(values).sum()

    squares, curvatures = problem.design.rows.reduce(sums)
    return float(squares / curvatures)


def smooth(problem: Problem, *, rough: bool = False) -> Smoothed:
    """The problem with its penalty. A `rough` search is good enough to compare models by."""
    design = problem.design
    count = design.observations
    penalties = SmoothPenalties(design.smooths, design.width + 1)
    model = _QuadraticModel(problem, problem.first_point(None))
    search = StrengthSearch(penalties.balancing_strengths(model.hessian.diagonal()))
    tolerance = STRENGTH_TOLERANCE
    if rough:
        tolerance = ROUGH_STRENGTH_TOLERANCE
    for update in range(MAX_UPDATES):
        progress.tell(stage="Choosing each term's smoothness", share=update / (update + 5))
        strengths = search.strengths
        minimum = model.minimum(penalties.penalty(strengths))
        theta = minimum.theta
        better = None
        if _is_stale(model, minimum, rough=rough):
            better = _searched(minimum)
        if better:
            model.move_to(better)
            theta = better.theta

        dispersion = _dispersion(model, minimum, theta)
        found = penalties.derivatives(strengths, minimum.hessians, theta, count / dispersion)
        if not problem.loss.classifies:  # the dispersion follows the strengths
            found.curvature[:] -= np.outer(found.sizes, found.sizes) / _residual_dof(problem)
        gains = search.gains(found)
        converged = bool((gains <= tolerance).all()) and not better
        if converged:
            break
        search.step(found, moving=gains > RESTING_SHARE * tolerance)

    return Smoothed(
        problem=minimum.problem,
        theta=theta,
        edf=penalties.by_term(found.edf),
        spread=np.sqrt(dispersion / count / strengths[penalties.first_strengths]),
        total=_unpenalised_coefficients(problem) + float(found.edf.sum()),
        dispersion=dispersion,
        converged=converged,
        is_estimated=minimum.hessians[0].estimates_diagonal,
    )


def _is_stale(model: _QuadraticModel, minimum: _Minimum, *, rough: bool) -> bool:
    """Whether the model's minimum lies too far from the point that it was made at."""
    if model.problem.loss.quadratic:
        return False
    count = model.problem.design.observations
    tolerance = COEFFICIENT_TOLERANCE
    if rough:
        tolerance = ROUGH_COEFFICIENT_TOLERANCE
    tolerance = max(tolerance, COEFFICIENT_TOLERANCE_PER_ROW * count)
    return minimum.gain * count > tolerance * model.mean_square


def _searched(minimum: _Minimum) -> Point | None:
    """A lower point toward the minimum, if rounding allows one, without the penalty."""
    point, _ = line_search.by_slopes(minimum.problem, minimum.start, minimum.step)
    if point is None:
        return None
    theta, cost, _, gradient = point
    return Point(theta, cost, cost, gradient - minimum.problem.penalty.matvec(theta))


def _dispersion(model: _QuadraticModel, minimum: _Minimum, theta: Array) -> float:
    """REML's estimate: n·(mean square + θ'Qθ) over the rows less the unpenalised coefficients."""
    problem = model.problem
    if problem.loss.classifies:
        return 1.0
    penalty_size = 2 * minimum.problem.penalty.value(theta).item()
    penalised_square = model.mean_square + penalty_size
    if problem.loss.quadratic:
        least_objective = minimum.start.objective - minimum.gain
        rounding = 1e-12 * model.point.cost
        penalised_square = 2 * max(least_objective, penalty_size / 2 + rounding)
    return float(penalised_square * problem.design.observations / _residual_dof(problem)) + TINY


def _unpenalised_coefficients(problem: Problem) -> int:
    design = problem.design
    penalised = sum(smooth.parameters.stop - smooth.parameters.start for smooth in design.smooths)
    return (design.width + int(design.intercept) - penalised) * design.free_scores


def _residual_dof(problem: Problem) -> float:
    count = problem.design.observations
    return max(count - _unpenalised_coefficients(problem), MIN_RESIDUAL_SHARE * count)


def refitted(smoothed: Smoothed, penalty: Penalty) -> Smoothed:
    """The same under another penalty, with a block for each term."""
    problem = smoothed.problem.changed(penalty=NO_PENALTY)
    minimum = _QuadraticModel(problem, problem.at(smoothed.theta)).minimum(penalty)
    whole_terms = []
    for smooth, block in zip(problem.design.smooths, penalty.blocks, strict=True):
        whole_terms.append(Smooth(smooth.parameters, [block.matrix]))
    penalties = SmoothPenalties(whole_terms, penalty.size)
    strengths = np.ones(len(whole_terms))
    edf = penalties.derivatives(strengths, minimum.hessians, smoothed.theta, precision=1.0).edf
    total = _unpenalised_coefficients(problem) + float(edf.sum())
    return smoothed._replace(problem=minimum.problem, edf=edf, total=total)
