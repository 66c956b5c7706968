"""Ridge fits with more columns than rows, turned into as many columns as rows.

A ridge penalty removes whatever part of the coefficients no row can see, so the optimum lies in the
space that the rows span.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.parts import Local
from slopewise.data.rows import Rows
from slopewise.data.tuning import BLOCK_BYTES
from slopewise.penalties import NO_PENALTY
from slopewise.solve import tuning
from slopewise.solve.design import Design, Known
from slopewise.solve.linalg.cholesky import whiten
from slopewise.solve.loop import Result, Visit
from slopewise.solve.problem import Problem

#: Rows that are this far from dependent give their axes by a Cholesky factor, at a tenth of the
#: time of QR and to twelve digits.
MAX_ROW_VIF = 1e4


def suits(design: Design) -> bool:
    """Whether the rows are few enough to factor, and the columns many enough for it to pay."""
    if design.eliminated or design.smooths or design.width <= 1.5 * design.count:
        return False
    most_cells = tuning.ROW_SPACE_CELLS
    if design.rows.storage.sparse:  # they would have to be made dense
        most_cells //= 10
    return design.count <= tuning.ROW_SPACE_ROWS and design.count * design.width <= most_cells


def applies(problem: Problem) -> bool:
    penalty = problem.penalty
    ridge_alone = penalty.ridge is not None and penalty.l1 is None and not penalty.coupling
    return ridge_alone and suits(problem.design)


class _Span(NamedTuple):
    """Orthonormal axes for the rows. As coefficients, they are mix'·(directions − centre)·scale."""

    #: (rows, axes)
    coordinates: Array
    #: The mean row's score on each axis.
    mean: Array
    mix: Array
    directions: Array
    centre: Array
    scale: Array


class RowSpace:
    """A design on orthonormal axes for the span of its rows, in the units of a ridge."""

    def __init__(self, problem: Problem) -> None:
        design, ridge = problem.design, np.asarray(problem.penalty.ridge)
        #: Of the ridge on every axis.
        self.strength = float(ridge.max())
        unit = np.where(ridge > 0, np.sqrt(self.strength / ridge), 0.0)[1:]
        # The span does not depend on alpha, so a whole path shares it.
        self._span: _Span = design.remembered(_find_span, unit)
        targets = Block.stack(design.rows.reduce_targets(lambda b: [b.without_features().moved()]))
        self.design = replace(
            design,
            rows=Rows.of(targets.changed(Dense(self._span.coordinates))),
            width=self._span.coordinates.shape[1],
            precision=EPSILON,
            x_shift=None,
            known=Known(),
        )

    def widened(self, thetas: Array, features: Any = slice(None)) -> Array:
        """(..., 1 + axes) parameters, as an intercept and the coefficients of some features."""
        span = self._span
        on_axes = thetas[..., 1:].reshape(-1, self.design.width)
        directions = span.directions[:, features]
        centre = span.centre[features]
        if len(centre) < len(on_axes):  # the cheaper order of the same product
            coefficients = on_axes @ (span.mix.T @ (directions - centre))
        else:
            shares = on_axes @ span.mix.T
            coefficients = shares @ directions - np.outer(shares.sum(axis=1), centre)
        coefficients = (coefficients * span.scale[features]).reshape(*thetas.shape[:-1], -1)
        intercepts = thetas[..., :1] - thetas[..., 1:] @ span.mean[:, None]
        return np.concatenate([intercepts, coefficients], axis=-1)


def solve_in_row_space(problem: Problem, solve: Callable[[Problem], Result]) -> Result:
    """The two problems have the same objective at matching points, and so the same gap."""
    space = RowSpace(problem)
    every_axis = np.append(0.0, np.ones(space.design.width))
    penalty = NO_PENALTY.with_ridge(every_axis, space.strength)
    narrow = solve(Problem(space.design, problem.loss, penalty))

    thetas = np.concatenate([visit.theta for visit in narrow.history])
    path = space.widened(thetas).reshape(-1, *problem.start.shape)
    history = [
        Visit(theta, visit.cost, visit.seconds)
        for theta, visit in zip(path, narrow.history, strict=True)
    ]
    return replace(
        narrow, problem=problem, theta=path[-1], history=history, hessian=None, evaluated=None
    )


def _find_span(design: Design, unit: Array) -> _Span:
    """Of the centred rows, with each column in the penalty's `unit`."""
    block = design.rows.collect()
    X = block.X.dense()
    if design.intercept:
        centre = design.moments[0]
    else:
        centre = np.zeros(design.width)

    def scaled(columns: slice) -> Array:
        rows = X[:, columns] - centre[columns]
        rows *= unit[columns]
        return rows

    def products(columns: slice) -> tuple[Array, Array]:
        """Of the rows with each other, and with the centre."""
        rows = scaled(columns)
        return np.dot(rows, rows.T), np.dot(rows, centre[columns] * unit[columns])

    if block.weights is None:
        run = max(BLOCK_BYTES // (8 * len(block)), 4 * len(block))
        runs = Local([slice(start, start + run) for start in range(0, design.width, run)])
        overlaps, with_centre = runs.reduce(products)
        first = int(design.intercept)  # centred rows sum to zero, so one adds nothing
        mix, _, max_vif = whiten(overlaps[first:, first:], MAX_ROW_VIF)
        if max_vif < MAX_ROW_VIF:
            coordinates = overlaps[:, first:] @ mix
            return _Span(coordinates, with_centre[first:] @ mix, mix, X[first:], centre, unit**2)
    q, r = np.linalg.qr(scaled(slice(None)).T)
    return _Span(r.T, (centre * unit) @ q, np.eye(len(r)), q.T, np.zeros_like(centre), unit)
