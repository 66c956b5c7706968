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
from slopewise.data.block import BLOCK_BYTES, Block
from slopewise.data.matrix import Dense
from slopewise.data.parts import Local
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


def suits(design: Design) -> bool:
    most_cells = tuning.ROW_SPACE_CELLS // (10 if design.rows.storage.sparse else 1)
    small = design.count <= tuning.ROW_SPACE_ROWS and design.count * design.width <= most_cells
    return small and design.width > 1.5 * design.count and not (design.eliminated or design.smooths)


def applies(problem: Problem) -> bool:
    penalty = problem.penalty
    ridge_alone = penalty.ridge is not None and penalty.l1 is None and not penalty.coupling
    return ridge_alone and suits(problem.design)


class _Axes(NamedTuple):
    """As coefficients, the axes are mix'·(directions − centre)·scale."""

    mix: Array
    #: The mean row's score on each.
    mean: Array
    directions: Array
    centre: Array
    scale: Array


class RowSpace:
    """A design on orthonormal axes for the span of its rows, in the units of a ridge."""

    def __init__(self, problem: Problem) -> None:
        design, ridge = problem.design, np.asarray(problem.penalty.ridge)
        unit = np.where(ridge > 0, np.sqrt(ridge.max() / ridge), 0.0)[1:]
        # It does not depend on alpha, so a whole path shares it.
        coordinates, self._axes = design.remembered(_span, unit)
        targets = Block.stack(design.rows.reduce_targets(lambda b: [b.without_features().moved()]))
        rows, width = Rows.of(targets.changed(Dense(coordinates))), coordinates.shape[1]
        self.design = replace(
            design, rows=rows, width=width, precision=EPSILON, x_shift=None, known=Known()
        )
        #: Of the ridge on every axis.
        self.strength = float(ridge.max())

    def widened(self, thetas: Array, features: Any = slice(None)) -> Array:
        """(..., 1 + axes) parameters, as an intercept and the coefficients of some features."""
        coef, (mix, mean, *rest) = thetas[..., 1:].reshape(-1, self.design.width), self._axes
        directions, centre, scale = (one[..., features] for one in rest)
        if len(scale) < len(coef):
            wide = coef @ (mix.T @ (directions - centre))
        else:
            wide = (shares := coef @ mix.T) @ directions - np.outer(shares.sum(axis=1), centre)
        intercepts = thetas[..., :1] - thetas[..., 1:] @ mean[:, None]
        return np.concatenate([intercepts, (wide * scale).reshape(*thetas.shape[:-1], -1)], axis=-1)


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


def _span(design: Design, unit: Array) -> tuple[Array, _Axes]:
    """The rows' coordinates on orthonormal axes, in the penalty's `unit`s, and those axes."""
    block, centre = design.rows.collect(), design.moments[0] * design.intercept
    X, step = block.X.dense(), max(BLOCK_BYTES // (8 * len(block)), 4 * len(block))

    def scaled(columns: slice) -> Array:
        rows = X[:, columns] - centre[columns]
        rows *= unit[columns]
        return rows

    def products(columns: slice) -> tuple[Array, Array]:
        rows = scaled(columns)
        return np.dot(rows, rows.T), np.dot(rows, centre[columns] * unit[columns])

    if block.weights is None:
        runs = Local([slice(start, start + step) for start in range(0, design.width, step)])
        overlaps, mean = runs.reduce(products)
        first = int(design.intercept)  # centred rows sum to zero
        mix, _, max_vif = whiten(overlaps[first:, first:], MAX_ROW_VIF)
        if max_vif < MAX_ROW_VIF:
            axes = _Axes(mix, mean[first:] @ mix, X[first:], centre, unit**2)
            return overlaps[:, first:] @ mix, axes
    q, r = np.linalg.qr(scaled(slice(None)).T)
    return r.T, _Axes(np.eye(len(r)), centre * unit @ q, q.T, 0 * centre, unit)
