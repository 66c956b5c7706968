"""Ridge fits with more columns than rows, turned into as many columns as rows.

A ridge penalty removes whatever part of the coefficients no row can see, so the optimum lies in the
space that the rows span.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.rows.matrix import Dense
from slopewise.rows.rows import Rows
from slopewise.solvers.design import Design
from slopewise.solvers.problem import Problem, Solution

#: The rows are copied and factored, which must stay cheaper than conjugate gradients.
MOST_ROWS = 1500
MOST_CELLS = 10_000_000


def applies(problem: Problem) -> bool:
    design = problem.design
    small = design.count <= MOST_ROWS and design.count * design.width <= MOST_CELLS
    ridge_alone = problem.ridge is not None and problem.l1 is None
    return (
        ridge_alone
        and small
        and design.width > 1.5 * design.count
        and not design.rows.layout.sparse
    )


def solve_in_row_space(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    design, ridge = problem.design, problem.ridge
    assert ridge is not None
    strength = ridge.max()
    if "row space" not in design.known:  # it does not depend on alpha, so a whole path shares it
        unit = np.where(ridge > 0, np.sqrt(strength / ridge), 0.0)[1:]
        centre = design.moments[0] * design.intercept
        axes, triangle = np.linalg.qr(((design.rows.collect().X.dense() - centre) * unit).T)
        axes *= unit[:, None]
        design.known["row space"] = triangle.T, np.vstack([-centre @ axes, axes])
    coordinates, axes = design.known["row space"]
    rows = Rows.of(design.rows.collect().changed(X=Dense(coordinates)))
    narrow = Design(rows, design.intercept, design.seed, design.classes)
    found = solve(
        Problem(narrow, problem.loss, None, np.append(0.0, np.full(narrow.width, strength)))
    )

    trace = found.trace
    path = np.array([*trace.thetas, found.theta])
    wide = path[..., 1:] @ axes.T
    wide[..., 0] += path[..., 0]
    *trace.thetas, theta = wide
    return Solution(problem, theta, found.cost, found.gap, trace)
