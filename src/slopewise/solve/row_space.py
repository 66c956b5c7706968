"""Ridge fits with more columns than rows, turned into as many columns as rows.

A ridge penalty removes whatever part of the coefficients no row can see, so the optimum lies in the
space that the rows span.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.data.matrix import Dense
from slopewise.data.rows import Rows
from slopewise.penalties import NO_PENALTY
from slopewise.solve import tuning
from slopewise.solve.basis import whiten
from slopewise.solve.design import Design, Known
from slopewise.solve.loop import Result
from slopewise.solve.problem import Problem

#: Rows that are this far from dependent give their axes by a Cholesky factor, at a tenth of the
#: time of QR and to twelve digits.
MAX_ROW_VIF = 1e4


def applies(problem: Problem) -> bool:
    design, penalty = problem.design, problem.penalty
    most_cells = tuning.ROW_SPACE_CELLS // (10 if design.rows.storage.sparse else 1)
    small = design.count <= tuning.ROW_SPACE_ROWS and design.count * design.width <= most_cells
    ridge_alone = penalty.ridge is not None and penalty.l1 is None and not penalty.coupling
    return (
        ridge_alone
        and small
        and not (design.eliminated or design.smooths)
        and design.width > 1.5 * design.count
    )


class RowSpace:
    """A design on orthonormal axes for the span of its rows, in the units of a ridge."""

    def __init__(self, problem: Problem) -> None:
        design, ridge = problem.design, np.asarray(problem.penalty.ridge)
        unit = np.where(ridge > 0, np.sqrt(ridge.max() / ridge), 0.0)[1:]
        # It does not depend on alpha, so a whole path shares it.
        coordinates, self._mix, self._directions = design.remembered(_span, unit)
        self._centre = self._mix.T @ (self._directions @ design.moments[0]) * design.intercept
        rows, width = Rows.of(design.rows.collect().changed(Dense(coordinates))), len(self._mix.T)
        self.design = replace(
            design, rows=rows, width=width, precision=EPSILON, x_shift=None, known=Known()
        )
        #: Of the ridge on every axis.
        self.strength = float(ridge.max())

    def widened(self, thetas: Array, features: Any = slice(None)) -> Array:
        """(..., 1 + axes) parameters, as an intercept and the coefficients of some features."""
        coef, directions = thetas[..., 1:], self._directions[:, features]
        few = directions.shape[1] < coef[..., 0].size
        wide = coef @ (self._mix.T @ directions) if few else coef @ self._mix.T @ directions
        return np.concatenate([thetas[..., :1] - coef @ self._centre[:, None], wide], axis=-1)


def solve_in_row_space(problem: Problem, solve: Callable[[Problem], Result]) -> Result:
    """The two problems have the same objective at matching points, and so the same gap."""
    space = RowSpace(problem)
    penalty = NO_PENALTY.with_ridge(np.append(0.0, np.ones(space.design.width)), space.strength)
    found = solve(Problem(space.design, problem.loss, penalty))
    thetas, costs, seconds = zip(*found.history, strict=True)
    path = space.widened(np.concatenate(thetas)).reshape(-1, *problem.start.shape)
    history = list(zip(path, costs, seconds, strict=True))
    return replace(
        found, problem=problem, theta=path[-1], history=history, hessian=None, evaluated=None
    )


def _span(design: Design, unit: Array) -> tuple[Array, Array, Array]:
    """The rows' coordinates on orthonormal axes, in the penalty's `unit`s, and those axes as a mix
    of some directions."""
    block = design.rows.collect()
    rows = block.X.dense() - design.moments[0] * design.intercept
    rows *= unit
    if block.weights is None:
        overlaps, first = np.dot(rows, rows.T), int(design.intercept)  # centred rows sum to zero
        mix, _, max_vif = whiten(overlaps[first:, first:], MAX_ROW_VIF)
        if max_vif < MAX_ROW_VIF:
            rows *= unit
            return overlaps[:, first:] @ mix, mix, rows[first:]
    axes, triangle = np.linalg.qr(rows.T)
    return triangle.T, np.eye(len(triangle)), axes.T * unit
