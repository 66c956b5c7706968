"""Figures about a fit as a whole: likelihoods, joint tests and checks against flattery."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.encode.weighting import Weighting
from slopewise.errors import Notes, counted, option
from slopewise.penalties import NO_PENALTY
from slopewise.solve.basis import Basis
from slopewise.solve.loop import Result

#: With fewer rows per coefficient than this, training R² flatters and is checked by leave-one-out.
FEW_ROWS = 10


@dataclass(frozen=True)
class Test:
    """A Wald test that several coefficients are all zero: F with a dispersion, otherwise χ²."""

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
    #: Pearson's estimate, for a loss whose variance has a free scale.
    dispersion: float | None = None


def statistics_of(
    result: Result,
    target: int,
    root: Array,
    dispersion: float,
    weighting: Weighting,
    groups: dict[str, slice],
    notes: Notes,
) -> Statistics:
    problem = result.problem
    design, loss, count = problem.design, problem.loss, weighting.observations
    rank = len(result.basis.axes.columns)
    cost, null = float(result.costs()[target]), problem.null[target]
    adjusted = likelihood = held_out = deviation = None
    if loss.quadratic:
        deviation = math.sqrt(dispersion)
        if null > 0:
            adjusted = float(1 - cost / null * (count - design.intercept) / (count - rank))
            if count < FEW_ROWS * rank and rank > 1:
                held_out = _leave_one_out(result, target, weighting, notes)
    # Sampling weights are not part of any likelihood.
    if weighting.plain and (each := loss.log_likelihood(design, cost, dispersion)) is not None:
        likelihood = count * each
    size = rank * max(design.classes - 1, 1)

    theta = result.theta if design.classes else result.theta[target : target + 1]
    usable = np.ones(design.width, bool)
    usable[list(result.redundant)] = False

    def wald(span: slice) -> Test | None:
        columns = np.arange(design.width)[span][usable[span]]
        if not len(columns) or np.isin(columns, result.separating).any():
            return None
        return _wald(theta[:, columns + 1], root[:, columns + 1], loss.dispersed)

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
        dispersion if loss.dispersed else None,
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
    statistic /= theta.size if per_coefficient else 1
    return Test(statistic, theta.size) if math.isfinite(statistic) else None


def _leave_one_out(result: Result, target: int, weighting: Weighting, notes: Notes) -> float | None:
    """R² of each row's prediction by the fit without it, over the rows that have one."""
    problem, theta = result.problem, result.theta
    root = problem.basis.root.T * np.sqrt(2 / problem.design.weight)

    def sums(block: Block) -> tuple[Array, ...]:
        room = 1 - (block.matvec(root) ** 2).sum(axis=0) * weighting.unit(block)
        alone = room < 1e-7
        error = (block.scores(theta) - block.y)[target] / np.where(alone, np.inf, room)
        return block.total(error**2), block.total(~alone), alone.sum()

    press, weight, alone = problem.design.rows.reduce(sums)
    if not weight:
        return None
    null = problem.null[target]
    r2, trained = float(1 - press / weight / null), 1 - float(result.costs()[target]) / null
    if trained - r2 > 0.02:
        notes.append(
            f"There are few rows per coefficient, so the training R² of {trained:.3f} flatters the "
            f"fit: its leave-one-out R² is {r2:.3f}. A penalty should predict better: try "
            f"{option('Ridge', 'cv')}."
        )
    if alone:
        notes.append(
            f"The leave-one-out R² omits {counted(int(alone), 'row')} of leverage 1, which the "
            "model fits exactly."
        )
    return r2


def inflation(result: Result) -> Array:
    """Variance inflation factors: 1 / (1 − R²) of each column on the others."""
    problem = result.problem
    design, basis = problem.design, result.basis
    if basis.design is not design or basis.penalty:
        basis = Basis(design, basis.curvature, NO_PENALTY)
    factors = basis.curvature * (basis.root[1:] ** 2).sum(axis=1) * design.spread**2
    return np.where(factors > 0, factors, np.nan)
