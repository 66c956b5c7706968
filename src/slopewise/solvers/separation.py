"""Fits that have no finite optimum, because some columns predict some rows perfectly."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.rows.block import Block
from slopewise.solvers.basis import whiten
from slopewise.solvers.curvature import Implicit, anchored, can_factor, curvatures, lift, row_matrix
from slopewise.solvers.newton import newton
from slopewise.solvers.problem import Problem, Solution

#: The ridge on each separating column, standardised, times the total weight.
WEAK_RIDGE = 0.1
#: A row with less curvature than this has been fitted perfectly.
SATURATED = 1e-7
#: A column with less than this share of a direction is in it only by rounding.
LEAST_SHARE = 1e-5


def settle(runaway: Solution, tol: float, goal: float) -> Solution:
    """Refit with a weak ridge on the columns that ran away, if any did."""
    problem, design = runaway.problem, runaway.problem.design
    solution, separating = runaway, np.zeros(design.width + 1, bool)
    while not solution.finite:
        find = _free_columns if can_factor(problem) else _moving_columns
        found = find(solution) & ~separating
        found[0] = False
        if not found.any():
            break
        separating |= found
        ridge = separating * np.append(0.0, WEAK_RIDGE / design.weight * design.spread**2)
        held = problem.changed(ridge=ridge)
        if not problem.wide:
            vars(held)["basis"] = problem.basis  # redundant columns stay out
        steps = zip(runaway.trace.thetas, runaway.trace.costs, strict=True)
        start = min(steps, key=lambda step: step[1] + held.penalty(step[0]).sum())[0]
        solution = newton(held, tol, goal, start)
        solution.finite |= can_factor(problem)  # which finds every such column at once
    if separating.any():
        solution.separating = (np.flatnonzero(separating) - 1).tolist()
        solution.infimum = runaway.cost
    return solution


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
    """Without a matrix to look into: the columns that have no curvature left or are still moving."""
    problem = solution.problem
    hessian = Implicit(problem, solution.theta)
    at_start = Implicit(problem, problem.start).diagonal
    spent = (hessian.diagonal < SATURATED * at_start).any(axis=0)
    if spent.any():
        return spent
    return _involved(problem, hessian.solve(problem.at(solution.theta).gradient)[None])


def _involved(problem: Problem, directions: Array) -> Array:
    """Which columns take part in any of the (direction, output, parameter) array."""
    if problem.design.classes:
        directions = directions - directions.mean(axis=1, keepdims=True)
    shares = np.abs(directions).max(axis=1) * np.append(1.0, problem.design.spread)
    return (shares > LEAST_SHARE * shares.max(axis=1, keepdims=True)).any(axis=0)
