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
from slopewise.solve.hessian import Hessian
from slopewise.solve.problem import Point, Problem
from slopewise.solve.schur import Schur

#: What rounding may hide in a gradient, as a share of its typical term, with room to spare.
GRADIENT_ROUNDING = 4e-14


class Certificate(NamedTuple):
    gap: float
    #: Whether every slope lies strictly inside the range that its loss has, with a margin that
    #: rounding cannot cross. Only a problem with a finite optimum has such slopes.
    finite: bool


def certify(problem: Problem, point: Point, step: Array, hessian: Hessian) -> Certificate:
    """With the slopes u = ℓ′ − A·x'd that the Hessian predicts for the end of the step.

    Only the Hessian's own rows change their slopes, by as much more as they are fewer.
    """
    design, rows, theta = problem.design, hessian.problem.design, point.theta
    loss, curvature, thinning = problem.loss, hessian.curvature, design.weight / rows.weight
    stale = problem.may_separate and rows is design and curvature.theta is not theta
    lost = GRADIENT_ROUNDING * design.count * problem.typical_curvature if stale else 0.0

    def on_block(block: Block) -> Any:
        if not len(block):
            return None
        scores, _, slope = block.evaluate(loss, theta)
        values = curvature(block, keep=False)
        change = curvature.times(values, block.matvec(step * thinning))
        gaps, overshoot = loss.conjugate_gap(scores, block.y, slope, change)
        # A row that has run so far that its slope is lost in the sum may be running still.
        if lost and (loss.curvature(scores, block.y, slope) < np.minimum(lost, values / 2)).any():
            overshoot = math.inf
        return block.total(gaps.reshape(-1, len(block))).sum(), block.rmatvec(change), [overshoot]

    formed = isinstance(hessian, Schur) or (design.has_gram and not design.known.float32)
    if not step.any() and not problem.may_separate:  # the rows' own slopes, which takes no pass
        row_gap, explained, overshoot = 0.0, step, 0.0
    elif loss.quadratic and rows is design and formed:
        explained = (
            hessian.matvec(step) - problem.penalty.matvec(step)
            if isinstance(hessian, Schur)
            else 2 * np.dot(step, design.gram)
        )
        row_gap, overshoot = 0.5 * float(np.vdot(step, explained)), 0.0
    else:
        gaps, changes, overshoots = rows.rows.reduce(on_block)
        row_gap, explained, overshoot = (
            gaps / design.weight,
            changes / design.weight,
            max(overshoots),
        )
    balance = point.gradient - explained - problem.penalty.matvec(step)
    excess = row_gap + imbalance(hessian, theta, step, balance) + overshoot * point.objective
    finite = math.isfinite(excess)
    excess = min(excess, point.objective) if finite else point.objective  # as with u = 0
    return Certificate(excess / problem.gap_unit(point.objective), finite and not hessian.faint)


def imbalance(hessian: Hessian, theta: Array, step: Array, balance: Array) -> float:
    """All terms of the bound but the rows' own, from `balance` = v + Qt."""
    problem = hessian.problem
    least = None if problem.penalty.l1 is None else hessian.diagonal_bound[1]
    gap, residual = penalty_gap(problem.penalty, theta, step, balance, least)
    if not problem.design.intercept or problem.design.absorbed:
        residual[:, 0] = 0.0
    if hessian.redundant:  # they are no part of the problem
        residual[:, [column + 1 for column in hessian.redundant]] = 0.0
    return gap + abs(float(np.vdot(residual, step))) + 0.5 * hessian.inverse_form(residual)


def penalty_gap(
    penalty: Penalty, theta: Array, step: Array, balance: Array, least: Any
) -> tuple[float, Array]:
    """The penalty's two terms, and ρ. `least` is the curvature at which ρ will be charged."""
    gap = 0.0 if penalty.ridge is None else 0.5 * float(np.vdot(step, penalty.matvec(step)))
    if (l1 := penalty.l1) is None:
        return gap, balance
    # Any z within ±l1 will do: that which cancels v, or where it is cheaper, that of theta's sign.
    own, cancelling = l1 * np.sign(theta), np.minimum(np.maximum(-balance, -l1), l1)
    z = np.where(np.abs(own - cancelling) < least * np.abs(theta), own, cancelling)
    return gap + float(np.vdot(theta, own - z)), balance + z
