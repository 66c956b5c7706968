"""Fits that have no finite optimum, because some columns predict some rows perfectly.

The cost then falls for ever along the directions of recession (Geyer, 2009). A ridge holds the
columns that take part in them, so weakly that the other rows are fitted as in the limit.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.penalties import NO_PENALTY, Penalty
from slopewise.solve.basis import whiten
from slopewise.solve.hessian import SATURATED, Hessian, MatrixFree, lift, row_matrix, without_shift
from slopewise.solve.loop import Result, Separation, minimise
from slopewise.solve.methods.newton import Aim, newton
from slopewise.solve.methods.sampling import from_sample
from slopewise.solve.problem import Curvature, Independent, Problem
from slopewise.solve.schur import Schur

#: The strongest hold: the ridge on each separating column, standardised, times the number of rows.
MAX_HOLD = 0.1
#: The hold may change the other rows' slopes by this much, relative to their curvature.
MAX_DRIFT = 1e-4
#: It leaves the wrong classes of a row that can be separated less than this probability.
MAX_ASTRAY = 1 / 3
#: A column with less than this share of a direction is in it only by rounding.
MIN_SHARE = 1e-5


def solve_separable(
    problem: Problem, aim: Aim, with_limit: bool, given: Array | None = None
) -> Result:
    """The optimum, or if there is none, that with a hold on the columns that separate."""
    start = from_sample(problem) if given is None else given
    rough = problem.start if problem.design.eliminated and not problem.design.absorbed else start
    if isinstance(rough, np.ndarray) and not with_limit and (found := _pure(problem, aim, rough)):
        return found
    result = runaway = minimise(problem, newton(problem, aim, start), aim.tol)
    directions = np.empty((0, *result.theta.shape))
    columns: Any = np.zeros(problem.design.width, bool)
    while not result.finite:
        directions = np.concatenate([directions, _recession(result)])
        identified = _identified(problem, directions)
        before, columns = columns, np.any(~identified[:, 1:], axis=0)
        if (columns == before).all():
            break
        result = _held(problem, aim, columns, MAX_HOLD, runaway)
    if not result.converged:  # it was only slow, as when one far row lends all the curvature
        steps = newton(result.problem, aim, result.theta, patient=True)
        result = minimise(result.problem, steps, aim.tol)
    if not columns.any():
        return result
    hold, perfect = MAX_HOLD, _saturation(runaway)
    for turn in range(1, 8):
        if (drift := _drift(result, runaway.theta, perfect)) <= 1:
            break
        weaker = hold / max(10.0**turn, 3 * drift)
        if not (trial := _held(problem, aim, columns, weaker, runaway, result)).converged:
            break
        result, hold = trial, weaker
    limit = _limit(runaway, aim) if with_limit and not runaway.converged else runaway
    return replace(
        result, separation=Separation(identified, hold / problem.design.observations, limit)
    )


def _with_hold(problem: Problem, columns: Array, hold: float) -> Problem:
    design = problem.design
    scale = np.append(0.0, columns * design.spread)
    penalty = problem.penalty.with_ridge(scale**2, hold / design.observations)
    # Redundant columns stay out, or they would run off in place of those that are held.
    if design.eliminated:
        independent = design.remembered(_independent, problem)
        return problem.changed(penalty=penalty, given_independent=independent)
    return problem.changed(penalty=penalty, given_basis=None if problem.wide else problem.basis)


def _independent(_: object, problem: Problem) -> Independent:
    return Schur.of_gram(problem).independent


def _held(problem: Problem, aim: Aim, columns: Array, hold: float, *earlier: Result) -> Result:
    """The fit under a hold, from the best point on the way to the `earlier` ones."""
    held = _with_hold(problem, columns, hold)
    steps = (step for result in earlier for step in result.history)
    start = min(steps, key=lambda step: step[1] + held.penalty.value(step[0]).sum())[0]
    return minimise(held, newton(held, aim, start, patient=len(earlier) > 1), aim.tol)


def _saturation(result: Result) -> Callable[[Block], Array]:
    """The function that marks the scores that have run off, by the sign of the slope they have."""
    problem, theta = result.problem, result.theta
    least = max(SATURATED, 1e-11 * problem.design.count) * min(problem.typical_curvature, 1.0)
    loss = problem.loss

    def signs(block: Block) -> Array:
        scores, _, slope = block.evaluate(loss, theta, keep=False)
        spent = np.maximum(loss.curvature(scores, block.y, slope), np.abs(slope)) <= least
        return np.copysign(spent, slope)

    return signs


def _drift(result: Result, limit: Array, perfect: Callable[[Block], Array]) -> float:
    """How many times more than allowed the hold moves the other rows. At least 2 if it leaves a
    row that can be separated in doubt."""
    loss, theta, typical = result.problem.loss, result.theta, result.problem.typical_curvature

    def worst(block: Block) -> list[float]:
        if not len(block):
            return []
        spent, (scores, _, slope) = perfect(block) != 0, block.evaluate(loss, theta)
        moved = np.abs(slope - block.evaluate(loss, limit, keep=False).slope)
        astray = (np.abs(slope) * spent).sum(axis=0)
        # A class that takes up all that the spent ones give back has not moved against another.
        moved = (moved - astray * loss.coupled * (spent.sum(axis=0) == len(spent) - 1)) * ~spent
        drift = float((moved / (loss.curvature(scores, block.y, slope) + typical)).max())
        return [drift / MAX_DRIFT, 2.0 * (loss.classifies and float(astray.max()) >= MAX_ASTRAY)]

    return max(result.problem.design.rows.reduce(worst))


def _limit(runaway: Result, aim: Aim) -> Result:
    """The fit with the spent scores at infinity. No cost of the problem itself is lower."""
    problem, perfect = runaway.problem, _saturation(runaway)
    rows = problem.design.rows.then(lambda b: b.changed(offset=b.offset - 1e4 * perfect(b)))
    basis = None if problem.wide else runaway.basis
    limit = problem.changed(design=replace(problem.design, rows=rows), given_basis=basis)
    return minimise(limit, newton(limit, aim, runaway.theta, patient=True), aim.tol)


@dataclass(frozen=True, eq=False)
class _Unspent(Curvature):
    """Equal curvature for the scores that have not run off, and none for the others."""

    spent: Any = None

    def __call__(self, block: Block, keep: bool = True) -> Array:
        left = (self.spent(block) == 0) * 1.0
        return left / left.sum(axis=0) if self.loss.coupled else left


def _recession(result: Result) -> Array:
    """The directions, (count, outputs, parameters), that move only scores which have run off."""
    blocks = result.problem.penalty.blocks[: len(result.problem.design.smooths)]  # without any hold
    penalty = Penalty(result.theta.shape[1], None, blocks) if blocks else NO_PENALTY
    problem, theta = result.problem.changed(penalty=penalty), result.theta
    unspent = _Unspent(problem.loss, theta, spent=_saturation(result))
    if problem.factorable:
        axes = result.basis.axes
        matrix = without_shift(row_matrix(problem, axes, unspent), problem.design.classes)
        size = len(axes.columns)
        for start in range(0, len(matrix), size):
            axes.add_penalty(matrix[start : start + size, start : start + size], penalty)
        transform, weak, _ = whiten(matrix, 1e11)
        return lift(axes, transform[:, weak], problem.outputs).T.reshape(len(weak), *theta.shape)
    # Without a matrix there is one: the part of theta that the other scores do not need.
    design, direction = problem.design, theta
    hessian = (
        Schur(problem, unspent) if design.eliminated else MatrixFree(problem, unspent, math.inf)
    )
    for _ in range(2):
        direction = direction - hessian.solve(hessian.matvec(direction))
    found = [direction]
    if isinstance(hessian, Schur):  # the columns beside the levels do have a matrix
        null = hessian.independent.null_space
        sizes = np.linalg.norm(null * np.append(1.0, design.spread)[hessian.others], axis=1)
        mixture = np.random.default_rng(0).uniform(1, 2, len(null)) / (sizes + (sizes == 0)) @ null
        found.append(hessian.lift(mixture[:, None]).T)
        whole = Schur.of_gram(problem)  # less the shifts among the levels, which move no score
        found = [whole.solve(whole.matvec(one)) for one in found]
    even, least = Hessian(problem, problem.curvature(problem.start)), problem.typical_curvature
    moving = [one for one in found if np.vdot(one, even.matvec(one)) * design.count > least]
    return np.reshape(moving, (-1, *theta.shape))


def _identified(problem: Problem, directions: Array) -> Array:
    """The parameters that no direction moves. For softmax: in each column, the largest set of
    classes that none moves against each other."""
    design = problem.design
    sizes = np.append(1.0, design.spread)
    directions = directions - directions.mean(axis=1, keepdims=True) * bool(design.classes)
    directions = directions / np.abs(directions * sizes).max(axis=(1, 2), keepdims=True, initial=0)
    # A few random mixtures move whatever any one of the directions moves.
    mixes = (
        np.random.default_rng(0).normal(size=(3, len(directions))) / (len(directions) or 1) ** 0.5
    )
    moves = design.restore(np.tensordot(mixes, directions, 1), direction=True) * sizes
    if not design.classes:
        return np.abs(moves).max(axis=0) <= MIN_SHARE
    together = np.stack([np.abs(moves - moves[:, [k]]).max(axis=0) for k in range(design.classes)])
    together = together <= MIN_SHARE
    largest = together[together.sum(axis=1).argmax(axis=0), :, np.arange(len(sizes))].T
    return largest & (largest.sum(axis=0) > 1)


def _pure(problem: Problem, aim: Aim, start: Array) -> Result | None:
    """The usual case in a large table: rare levels all of one class, and nothing else separates."""
    design, loss = problem.design, problem.loss
    if design.classes or (not problem.wide and problem.basis.redundant):
        return None
    share, ones = np.append(1.0, design.moments[0]), design.cross[0]
    rising = (np.abs(ones - share) <= 1e-12 * share) & loss.classifies
    pure = np.append(False, design.indicators) & (rising | (ones == 0))
    pure &= problem.penalty.diagonal() == 0
    if not pure.any():
        return None
    held, marks = _with_hold(problem, pure[1:], MAX_HOLD), pure[None] * 1.0
    result = minimise(held, newton(held, aim, _near_balance(held, start, pure, rising)), aim.tol)
    if not (result.finite and result.hessian):
        return None
    theta, release = result.theta, result.hessian.solve(held.penalty.matvec(result.theta))

    def disturbed(block: Block) -> Any:
        """Were the hold let go, only the rows of those levels must move."""
        moved, marked = block.matvec(np.concatenate([release, marks]))
        astray = np.abs(block.evaluate(loss, theta).slope[0]) >= MAX_ASTRAY
        return np.where(marked != 0, astray, np.abs(moved) > 4 * MAX_DRIFT).sum()

    if design.rows.reduce(disturbed):
        return None
    return replace(result, separation=Separation(~pure[None], MAX_HOLD / design.observations, None))


def _near_balance(held: Problem, start: Array, pure: Array, rising: Array) -> Array:
    """`start`, with each pure level's coefficient about where the hold stops it."""
    start, marks = start * ~pure, pure[None] * 1.0
    sign = np.where(rising, 1.0, -1.0)
    rows = held.design.rows.collect(lambda block: block.where(block.matvec(marks)[0] != 0))
    # Far out, a level's slope is odds·exp(−t) at coefficient ±t, and the ridge's is ridge·t.
    odds = rows.rmatvec(np.exp(np.minimum((1 - 2 * rows.y) * rows.scores(start), 30)))[0]
    balance = np.log(np.maximum(odds / held.design.weight / held.penalty.diagonal(), np.e)[pure])
    start[0, pure] = sign[pure] * (balance - np.log(balance))
    return start
