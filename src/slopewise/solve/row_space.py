"""Ridge fits with more columns than rows, turned into as many columns as rows.

A ridge penalty removes whatever part of the coefficients no row can see, so the optimum lies in the
space that the rows span.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.rows import Rows
from slopewise.solve.basis import whiten
from slopewise.solve.design import Design, Known
from slopewise.solve.problem import Problem, Solution

#: The rows are copied and factored, which must stay cheaper than conjugate gradients.
MAX_ROWS = 1500
MAX_CELLS = 10_000_000
#: Rows that are this far from dependent give their axes by a Cholesky factor, at a tenth of the
#: time of QR and to twelve digits.
MAX_GROWTH = 1e4


def applies(problem: Problem) -> bool:
    design = problem.design
    most_cells = MAX_CELLS // 10 if design.rows.storage.sparse else MAX_CELLS
    small = design.count <= MAX_ROWS and design.count * design.width <= most_cells
    ridge_alone = problem.ridge is not None and problem.l1 is None
    return ridge_alone and small and design.width > 1.5 * design.count


def solve_in_row_space(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    design, ridge = problem.design, problem.ridge
    assert ridge is not None
    strength, block = ridge.max(), design.rows.collect()
    if design.known.row_space is None:  # it does not depend on alpha, so a whole path shares it
        unit = np.where(ridge > 0, np.sqrt(strength / ridge), 0.0)[1:]
        design.known.row_space = _span(design, block, unit)
    coordinates, mix, directions = design.known.row_space
    rows = Rows.of(block.changed(X=Dense(coordinates)))
    narrow = replace(design, rows=rows, width=len(mix.T), x_shift=None, known=Known())
    ridge = np.append(0.0, np.full(narrow.width, strength))
    found = solve(Problem(narrow, problem.loss, None, ridge))

    trace = found.trace
    path = np.array([*trace.thetas, found.theta]).reshape(-1, narrow.width + 1)
    coef = path[:, 1:] @ mix.T @ directions
    intercept = path[:, 0] - coef @ design.moments[0] * design.intercept
    *trace.thetas, theta = np.column_stack([intercept, coef]).reshape(-1, *problem.start.shape)
    return Solution(problem, theta, found.cost, found.gap, trace)


def _span(design: Design, block: Block, unit: Array) -> tuple[Array, Array, Array]:
    """The rows' coordinates on orthonormal axes, in the penalty's `unit`s, and those axes as a mix
    of some directions."""
    rows = block.X.dense() - design.moments[0] * design.intercept
    rows *= unit
    if block.weights is None:
        overlaps, first = np.dot(rows, rows.T), int(design.intercept)  # centred rows sum to zero
        mix, _, growth = whiten(overlaps[first:, first:], MAX_GROWTH)
        if growth < MAX_GROWTH:
            return overlaps[:, first:] @ mix, mix, rows[first:] * unit
    axes, triangle = np.linalg.qr(rows.T)
    return triangle.T, np.eye(len(triangle)), axes.T * unit
