"""Finding out whether a fit separates, and fitting it under a separation ridge if it does."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.design import Design
from slopewise.solve.hessian import Cholesky, Schur
from slopewise.solve.loop import Aim, Result, Separation, Visit, minimise
from slopewise.solve.methods.newton import newton
from slopewise.solve.methods.sampling import from_sample
from slopewise.solve.methods.separation.recession import (
    Saturation,
    directions_of_recession,
    identified_parameters,
    observations_among,
    separated_rows,
)
from slopewise.solve.problem import Problem
from slopewise.solve.redundancy import Independent

#: The strongest ridge on a separating column, standardised, times the number of rows.
MAX_STRENGTH = 0.1
#: The ridge may change the other rows' slopes by this much, relative to their curvature.
MAX_DRIFT = 1e-4
#: It leaves the wrong classes of a row that can be separated less than this probability.
MAX_WRONG_PROBABILITY = 1 / 3
#: It is weakened at most so often: the n-th time by 10ⁿ or more.
MAX_WEAKENINGS = 7
#: An offset this large makes a score as good as infinite.
INFINITE_SCORE = 1e4


def solve_separable(problem: Problem, aim: Aim, given: Array | None, *, with_limit: bool) -> Result:
    """The optimum, or if there is none, that under a ridge on the columns that separate."""
    design = problem.design
    start: Cholesky | Array | None = given
    if given is None:
        start = from_sample(problem)
    # Many levels, or a sample without an optimum, suggest that some levels are all of one class.
    rough_start = start
    if design.eliminated and not design.absorbed:
        rough_start = problem.start
    if isinstance(rough_start, np.ndarray) and not with_limit:
        result = _solve_with_pure_levels(problem, aim, rough_start)
        if result is not None:
            return result

    unridged = minimise(problem, newton(problem, aim, start), aim.tol)
    if unridged.finite:
        return unridged
    result, directions = _ridge_until_finite(unridged, aim)
    if not result.converged:  # it was only slow, as when one far row lends all the curvature
        steps = newton(result.problem, aim, result.theta, patient=True)
        result = minimise(result.problem, steps, aim.tol)
    identified = identified_parameters(problem, directions)
    columns = _separating(identified)
    if not columns.any():
        return result

    result, strength = _weakened(result, unridged, aim, columns)
    limit = unridged
    if with_limit and not unridged.converged:
        limit = _fit_in_the_limit(unridged, aim)
    rows = separated_rows(problem, directions, Saturation.of(unridged))
    separation = Separation(identified, strength / design.observations, rows, limit)
    return replace(result, separation=separation)


def _separating(identified: Array) -> Array:
    """Marks the features."""
    return ~identified[:, 1:].all(axis=0)


def _ridge_until_finite(unridged: Result, aim: Aim) -> tuple[Result, Array]:
    """A fit under the strongest ridge, and all the directions of recession.

    With the first columns held back, further ones may be seen to run off.
    """
    problem = unridged.problem
    result = unridged
    directions = np.empty((0, *unridged.theta.shape))
    ridged_columns: Array = np.zeros(problem.design.width, bool)
    while not result.finite:
        directions = np.concatenate([directions, directions_of_recession(result)])
        columns = _separating(identified_parameters(problem, directions))
        if (columns == ridged_columns).all():
            break
        ridged_columns = columns
        ridged = _with_ridge(problem, columns, MAX_STRENGTH)
        result = _solve_from_best(ridged, aim, unridged.history, patient=False)
    return result, directions


def _weakened(result: Result, unridged: Result, aim: Aim, columns: Array) -> tuple[Result, float]:
    """The fit under a ridge that is weak enough to disturb no other row, and its strength."""
    saturation = Saturation.of(unridged)
    strength = MAX_STRENGTH
    for weakening in range(1, MAX_WEAKENINGS + 1):
        drift = _drift(result, saturation)
        if drift <= 1:
            break
        weaker = strength / max(10.0**weakening, 3 * drift)
        ridged = _with_ridge(unridged.problem, columns, weaker)
        trial = _solve_from_best(ridged, aim, unridged.history + result.history, patient=True)
        if not trial.converged:
            break
        result, strength = trial, weaker
    return result, strength


def _with_ridge(problem: Problem, columns: Array, strength: float) -> Problem:
    design = problem.design
    scale = np.append(0.0, np.where(columns, design.spread, 0.0))
    penalty = problem.penalty.with_ridge(scale**2, strength / design.observations)
    # Redundant columns stay out, or they would run off in place of those under the ridge.
    if design.eliminated:
        independent = design.remembered(_independent_columns, problem)
        return problem.changed(penalty=penalty, given_independent=independent)
    if problem.wide:
        return problem.changed(penalty=penalty)
    return problem.changed(penalty=penalty, given_basis=problem.basis)


def _independent_columns(_: Design, problem: Problem) -> Independent:
    return Schur.of_gram(problem).independent


def _solve_from_best(problem: Problem, aim: Aim, visits: list[Visit], *, patient: bool) -> Result:
    """From whichever of some earlier points is best under this problem's penalty."""
    best = min(visits, key=lambda visit: visit.cost + problem.penalty.value(visit.theta).sum())
    return minimise(problem, newton(problem, aim, best.theta, patient=patient), aim.tol)


def _drift(result: Result, saturation: Saturation) -> float:
    """One pass: how many times more than allowed the ridge moves the other rows from where they
    were without it. At least 2 if it leaves a row that can be separated in doubt."""
    loss, theta = result.problem.loss, result.theta
    typical_curvature = result.problem.typical_curvature

    def worst(block: Block) -> list[float]:
        if not len(block):
            return []
        is_saturated = saturation.signs(block) != 0
        scores, _, slope = block.evaluate(loss, theta)
        moved = np.abs(slope - block.evaluate(loss, saturation.theta, keep=False).slope)
        wrong = np.where(is_saturated, np.abs(slope), 0.0).sum(axis=0)
        if loss.coupled:
            # A class that only gives up what the saturated ones take has not moved against another.
            one_class_is_left = is_saturated.sum(axis=0) == len(is_saturated) - 1
            moved = moved - np.where(one_class_is_left, wrong, 0.0)
        curvature = loss.curvature(scores, block.y, slope) + typical_curvature
        drift = float(np.where(is_saturated, 0.0, moved / curvature).max()) / MAX_DRIFT
        if loss.classifies and float(wrong.max()) >= MAX_WRONG_PROBABILITY:
            drift = max(drift, 2.0)
        return [drift]

    return max(result.problem.design.rows.reduce(worst))


def _fit_in_the_limit(unridged: Result, aim: Aim) -> Result:
    """The fit with the saturated scores at infinity. No cost of the problem itself is lower."""
    problem, saturation = unridged.problem, Saturation.of(unridged)

    def pushed_out(block: Block) -> Block:
        return block.changed(offset=block.offset - INFINITE_SCORE * saturation.signs(block))

    design = replace(problem.design, rows=problem.design.rows.then(pushed_out))
    limit = problem.changed(design=design)
    if not problem.wide:
        limit = limit.changed(given_basis=unridged.basis)
    return minimise(limit, newton(limit, aim, unridged.theta, patient=True), aim.tol)


def _solve_with_pure_levels(problem: Problem, aim: Aim, start: Array) -> Result | None:
    """The usual case in a large table: rare levels all of one class, and nothing else separates.

    It is fitted under the ridge at once, without a run to infinity. None if that is not the case.
    """
    design, loss = problem.design, problem.loss
    if design.classes or (not problem.wide and problem.basis.redundant):
        return None
    signs = _pure_level_signs(problem)
    is_pure = signs != 0
    if not is_pure.any():
        return None
    ridged = _with_ridge(problem, is_pure[1:], MAX_STRENGTH)
    result = minimise(ridged, newton(ridged, aim, _near_balance(ridged, start, signs)), aim.tol)
    if not (result.finite and result.hessian):
        return None

    # Were the ridge taken away, only the rows of those levels must move.
    theta = result.theta
    step_without_ridge = result.hessian.solve(ridged.penalty.matvec(theta))
    directions = np.vstack([step_without_ridge, np.abs(signs)])

    def counts(block: Block) -> tuple[Any, Any]:
        moved, pure_levels = block.matvec(directions)
        in_pure_level = pure_levels != 0
        in_doubt = np.abs(block.evaluate(loss, theta).slope[0]) >= MAX_WRONG_PROBABILITY
        is_disturbed = np.where(in_pure_level, in_doubt, np.abs(moved) > 4 * MAX_DRIFT)
        return is_disturbed.sum(), observations_among(block, in_pure_level)

    disturbed, rows = design.rows.reduce(counts)
    if disturbed:
        return None
    separation = Separation(~is_pure[None], MAX_STRENGTH / design.observations, int(rows), None)
    return replace(result, separation=separation)


def _pure_level_signs(problem: Problem) -> Array:
    """For each parameter: −1 if it is an unpenalised indicator whose rows all have the target 0,
    +1 if they are all of the second class, and otherwise 0."""
    design = problem.design
    row_share = np.append(1.0, design.moments[0])
    target_share = design.cross[0]
    signs = np.where(target_share == 0, -1.0, 0.0)
    if problem.loss.classifies:
        signs[np.abs(target_share - row_share) <= 1e-12 * row_share] = 1.0
    is_free_indicator = np.append(False, design.indicators) & (problem.penalty.diagonal() == 0)
    return np.where(is_free_indicator, signs, 0.0)


def _near_balance(ridged: Problem, start: Array, signs: Array) -> Array:
    """`start`, with each pure level's coefficient about where the ridge stops it.

    Far out at ±t, a level's slope is odds·exp(−t) and the ridge's is ridge·t. They balance near
    t = L − log L, for L = log(odds / ridge).
    """
    is_pure = signs != 0
    start = np.where(is_pure, 0.0, start)
    pure_levels = np.abs(signs)[None]
    rows = ridged.design.rows.collect(lambda block: block.where(block.matvec(pure_levels)[0] != 0))
    wrong_way_scores = (1 - 2 * rows.y) * rows.scores(start)
    odds = rows.rmatvec(np.exp(np.minimum(wrong_way_scores, 30)))[0] / ridged.design.weight
    log_ratio = np.log(np.maximum(odds / ridged.penalty.diagonal(), np.e)[is_pure])
    start[0, is_pure] = signs[is_pure] * (log_ratio - np.log(log_ratio))
    return start
