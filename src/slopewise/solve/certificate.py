"""The measured gap, by Fenchel duality. docs/architecture.md has the derivation and its sources.

Give each row a slope u, and let v be the mean of u·x. With a step d to t = θ − d, and any z
between −l1 and l1, the objective at θ exceeds the optimum by at most

    mean(ℓ(s) + ℓ*(u) − u·s)  +  d'Qd/2  +  (l1·|θ| − z·θ)  +  |ρ·d| + ρ'H⁻¹ρ/2,   ρ = v + Qt + z.

Any slopes give a bound, so it does not matter how old, damped or inexact the step behind them is.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.penalties import Penalty
from slopewise.solve.hessian import Hessian, lost_curvature
from slopewise.solve.loop import Step
from slopewise.solve.problem import Point, Problem


class Certificate(NamedTuple):
    gap: float
    #: Whether every slope lies strictly inside the range that its loss has, with a margin that
    #: rounding cannot cross. Only a problem with a finite optimum has such slopes.
    finite: bool


class _RowTerms(NamedTuple):
    """For the slopes u = ℓ′ − A·x'd."""

    #: mean(ℓ(s) + ℓ*(u) − u·s).
    gap: float
    #: X'AX·d: by how much v falls short of the rows' own gradient.
    gradient_change: Array
    #: By what share of themselves the slopes lie outside the domain of ℓ*.
    overshoot: float


def certified_step(
    problem: Problem, point: Point, estimate: float, step: Array, hessian: Hessian
) -> Step:
    """The point, with the gap that `step` certifies."""
    gap, finite = certify(problem, point, step, hessian)
    return Step(point.theta, point.cost, estimate, gap, finite, hessian)


def certify(problem: Problem, point: Point, step: Array, hessian: Hessian) -> Certificate:
    """With the slopes that the Hessian predicts for the end of the step."""
    rows = _row_terms(problem, point.theta, step, hessian)
    balance = point.gradient - rows.gradient_change - problem.penalty.matvec(step)
    excess = rows.gap + imbalance(hessian, point.theta, step, balance)
    excess += rows.overshoot * point.objective
    finite = math.isfinite(excess)
    if not finite or excess > point.objective:
        excess = point.objective  # the bound from u = 0
    gap = excess / problem.gap_unit(point.objective)
    return Certificate(gap, finite and not hessian.near_singular)


def _row_terms(problem: Problem, theta: Array, step: Array, hessian: Hessian) -> _RowTerms:
    """Without a pass, where that can be done."""
    if not step.any() and not problem.may_separate:  # u is each row's own slope
        return _RowTerms(0.0, step, 0.0)
    if problem.loss.quadratic and hessian.problem.design is problem.design:
        product = hessian.known_product(step)
        if product is not None:
            return _RowTerms(0.5 * float(np.vdot(step, product)), product, 0.0)
    return _measured_row_terms(problem, theta, step, hessian)


def _measured_row_terms(problem: Problem, theta: Array, step: Array, hessian: Hessian) -> _RowTerms:
    """One pass over the Hessian's rows. They alone change their slopes, by as much more as they
    are fewer."""
    design, hessian_design = problem.design, hessian.problem.design
    loss, curvature = problem.loss, hessian.curvature
    scaled_step = step * (design.weight / hessian_design.weight)
    # An old Hessian does not show a row that has run so far since that its slope is lost in the
    # sum of the gradient. Such a row may be running still.
    is_old = hessian_design is design and curvature.theta is not theta
    lost = 0.0
    if is_old and problem.may_separate:
        lost = lost_curvature(problem)

    def on_block(block: Block) -> Any:
        if not len(block):
            return None
        scores, _, slope = block.evaluate(loss, theta)
        values = curvature(block, keep=False)
        change = curvature.times(values, block.matvec(scaled_step))
        gaps, overshoot = loss.conjugate_gap(scores, block.y, slope, change)
        if lost:
            present = loss.curvature(scores, block.y, slope)
            if (present < np.minimum(lost, values / 2)).any():
                overshoot = math.inf
        return block.total(gaps.reshape(-1, len(block))).sum(), block.rmatvec(change), [overshoot]

    gaps, changes, overshoots = hessian_design.rows.reduce(on_block)
    return _RowTerms(gaps / design.weight, changes / design.weight, max(overshoots))


def imbalance(hessian: Hessian, theta: Array, step: Array, balance: Array) -> float:
    """All terms of the bound but the rows' own, from `balance` = v + Qt."""
    design, penalty = hessian.problem.design, hessian.problem.penalty
    least = None
    if penalty.l1 is not None:
        least = hessian.diagonal_bound[1]
    gap, residual = penalty_gap(penalty, theta, step, balance, least)
    # Parameters that are held at 0 are no part of the problem.
    if not design.intercept or design.absorbed:
        residual[:, 0] = 0.0
    if design.absorbed and penalty.l1 is not None:  # a constant feature is held as the intercept is
        spread = design.spread[: design.width - design.absorbed]
        residual[:, np.flatnonzero(spread == 0) + 1] = 0.0
    if hessian.redundant:
        residual[:, [feature + 1 for feature in hessian.redundant]] = 0.0
    return gap + abs(float(np.vdot(residual, step))) + 0.5 * hessian.inverse_form(residual)


def penalty_gap(
    penalty: Penalty, theta: Array, step: Array, balance: Array, least: Any
) -> tuple[float, Array]:
    """The penalty's two terms, and ρ. `least` is the curvature at which ρ will be charged."""
    gap = 0.0
    if penalty.ridge is not None:
        gap = 0.5 * float(np.vdot(step, penalty.matvec(step)))
    l1 = penalty.l1
    if l1 is None:
        return gap, balance
    # Any z within ±l1 will do: that which cancels v, or where it is cheaper, that of theta's sign.
    by_sign = l1 * np.sign(theta)
    cancelling = np.minimum(np.maximum(-balance, -l1), l1)
    sign_is_cheaper = np.abs(by_sign - cancelling) < least * np.abs(theta)
    z = np.where(sign_is_cheaper, by_sign, cancelling)
    return gap + float(np.vdot(theta, by_sign - z)), balance + z
