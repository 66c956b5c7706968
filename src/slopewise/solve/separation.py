"""Fits that have no finite optimum, because some columns predict some rows perfectly."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.anchor import is_short
from slopewise.solve.basis import whiten
from slopewise.solve.curvature import Implicit, anchored, curvatures, lift, row_matrix
from slopewise.solve.newton import newton
from slopewise.solve.problem import Problem, Solution
from slopewise.solve.sampling import from_sample

#: The ridge on each separating column, standardised, times the total weight.
WEAK_RIDGE = 0.1
#: A row with less curvature than this has been fitted perfectly.
SATURATED = 1e-7
#: A column with less than this share of a direction is in it only by rounding.
MIN_SHARE = 1e-5


def solve_separable(problem: Problem, tol: float, goal: float, infimum: bool) -> Solution:
    """The optimum, or if there is none, that with a weak ridge on the columns that separate.

    Unless the cost's `infimum` is wanted, a short cut may be taken that does not find it.
    """
    start = from_sample(problem)
    if isinstance(start, np.ndarray) and not infimum:
        solution = _hold_pure_levels(problem, tol, goal, start)
        if solution:
            return solution
    solution = runaway = newton(problem, tol, goal, start)
    separating = np.zeros(problem.design.width + 1, bool)
    while not solution.finite:
        find = _free_columns if problem.factorable else _moving_columns
        found = find(solution) & ~separating
        found[0] = False
        if not found.any():
            break
        separating |= found
        held = _with_weak_ridge(problem, separating)
        steps = zip(runaway.trace.thetas, runaway.trace.costs, strict=True)
        start = min(steps, key=lambda step: step[1] + held.penalty(step[0]).sum())[0]
        solution = newton(held, tol, goal, start)
    if separating.any():
        solution.separating = (np.flatnonzero(separating) - 1).tolist()
        solution.infimum = runaway.cost
    return solution


def _with_weak_ridge(problem: Problem, columns: Array) -> Problem:
    design = problem.design
    held = problem.changed(
        ridge=columns * np.append(0.0, WEAK_RIDGE / design.weight * design.spread**2)
    )
    if not problem.wide:
        held.known_basis = problem.basis  # redundant columns stay out
    return held


def _hold_pure_levels(problem: Problem, tol: float, goal: float, start: Array) -> Solution | None:
    """The usual case in a large table: rare levels all of one class, and nothing else separates."""
    design = problem.design
    if design.classes or problem.basis.redundant:
        return None
    share, ones = design.gram[0], design.cross[0]
    rising = (np.abs(ones - share) <= 1e-12 * share) & problem.loss.classifies
    pure = np.append(False, design.indicators) & (rising | (ones == 0))
    if not pure.any():
        return None
    held = _with_weak_ridge(problem, pure)
    assert held.ridge is not None
    solution = newton(held, tol, goal, _near_balance(held, start, pure, rising))
    if not (solution.finite and solution.hessian):
        return None
    # Were the ridge let go, only the rows of those levels must run off.
    if not is_short(held, solution.hessian.solve(held.ridge * solution.theta), pure[None] * 1.0):
        return None
    solution.separating = (np.flatnonzero(pure) - 1).tolist()
    return solution


def _near_balance(held: Problem, start: Array, pure: Array, rising: Array) -> Array:
    """`start`, with each pure level's coefficient about where the ridge stops it."""
    assert held.ridge is not None
    start, marks = start * ~pure, pure[None] * 1.0
    sign = np.where(rising, 1.0, -1.0)
    rows = held.design.rows.collect(lambda block: block.where(block.scores(marks)[0] != 0))
    # Far out, a level's slope is odds·exp(−t) at coefficient ±t, and the ridge's is ridge·t.
    odds = rows.rmatvec(np.exp(np.minimum((1 - 2 * rows.y) * rows.scores(start), 30)))[0]
    balance = np.log(np.maximum(odds / held.design.weight / held.ridge, np.e)[pure])
    start[0, pure] = sign[pure] * (balance - np.log(balance))
    return start


def _free_columns(solution: Solution) -> Array:
    """The columns that can change together without moving any row that is not fitted perfectly."""
    problem = solution.problem
    design, axes = problem.design, problem.basis.axes
    curvature = curvatures(problem, solution.theta)
    least = max(SATURATED, 1e-11 * design.count) * min(problem.typical_curvature, 1.0)

    def unsettled(block: Block) -> Array:
        return (curvature(block) > least) * 1.0

    transform, weak, _ = whiten(
        anchored(row_matrix(problem, axes, unsettled), design.classes), 1e11
    )
    directions = lift(axes, transform[:, weak], problem.outputs)
    return _involved(problem, directions.T.reshape(len(weak), *solution.theta.shape))


def _moving_columns(solution: Solution) -> Array:
    """Without a matrix: the columns that have no curvature left or are still moving."""
    problem = solution.problem
    hessian = Implicit(problem, solution.theta)
    at_start = Implicit(problem, problem.start).diagonal
    spent: Any = (hessian.diagonal < SATURATED * at_start).any(axis=0)
    if spent.any():
        return spent
    return _involved(problem, hessian.solve(problem.at(solution.theta).gradient)[None])


def _involved(problem: Problem, directions: Array) -> Array:
    """Which columns take part in any of the (direction, output, parameter) array."""
    if problem.design.classes:
        directions = directions - directions.mean(axis=1, keepdims=True)
    shares = np.abs(directions).max(axis=1) * np.append(1.0, problem.design.spread)
    return (shares > MIN_SHARE * shares.max(axis=1, keepdims=True)).any(axis=0)
