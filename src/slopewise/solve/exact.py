"""`Exact`, the default solver: picks the method that suits a problem."""

from __future__ import annotations

__lazy_modules__ = [
    "slopewise.solve.methods.l1.proximal",
    "slopewise.solve.methods.newton",
    "slopewise.solve.methods.quantile.band",
    "slopewise.solve.methods.sampling",
    "slopewise.solve.methods.scale",
    "slopewise.solve.methods.separation.ridge",
]

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, singledispatch

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError, require_number
from slopewise.losses import Huber, Loss, Quantile, Squared
from slopewise.penalties import ElasticNet
from slopewise.solve import tuning
from slopewise.solve.basis import TAME_VIF
from slopewise.solve.design import Design
from slopewise.solve.linalg.cholesky import whiten
from slopewise.solve.loop import ROUNDING, Aim, Result, Step, minimise
from slopewise.solve.methods import row_space
from slopewise.solve.methods.l1.proximal import proximal_newton
from slopewise.solve.methods.least_squares import least_squares
from slopewise.solve.methods.newton import newton
from slopewise.solve.methods.quantile.band import quantile_steps
from slopewise.solve.methods.sampling import from_sample
from slopewise.solve.methods.scale import robust_scale
from slopewise.solve.methods.separation.ridge import solve_separable
from slopewise.solve.problem import MAX_FACTORED, Problem

#: Small fits, and fits with standard errors, go on to this gap: some nine digits of each estimate.
POLISHED = 1e-17
#: Up to this many cells, those further steps cost next to nothing.
SMALL_CELLS = 200_000
#: Other fits aim at this share of their tolerance, since the measured gap exceeds the estimate.
GOAL_SHARE = 0.8


@dataclass(frozen=True)
class Exact:
    """Find the optimum, to a relative gap of at most `tol`."""

    tol: float = 1e-8

    def __post_init__(self) -> None:
        require_number("tol", self.tol, ROUNDING, 1, ends="[)")


def pose(
    design: Design, loss: Loss, penalty: ElasticNet | None, *, apart: bool = False
) -> list[Problem]:
    """The unpenalised problems that make up a fit: one for each target, or one for all of them
    where they can share a factor and need not be kept `apart`."""
    loss.check(design)
    design = design.centred(targets=loss.shift_invariant)
    if design.classes:
        targets = 1
    else:
        targets = len(design.mean)
    if targets == 1 or (not apart and _share_a_factor(design, loss, penalty)):
        return [_with_scale(design, loss)]
    return [_with_scale(design.target(which), loss) for which in range(targets)]


def _with_scale(design: Design, loss: Loss) -> Problem:
    if loss.needs_scale:
        loss = loss.scaled(robust_scale(design, loss))
    return Problem(design, loss)


def _share_a_factor(design: Design, loss: Loss, penalty: ElasticNet | None) -> bool:
    """Whether one factorisation, of the Gram matrix or of the rows' span, serves every target."""
    if not loss.quadratic or design.eliminated or design.smooths:
        return False
    if penalty is None:
        return design.width < MAX_FACTORED
    if penalty.l1_ratio:
        return False
    return design.gram_is_cheap or (row_space.suits(design) and bool(design.spread.any()))


def joint_loss(problems: list[Problem]) -> Loss:
    """One loss for all the targets of a fit that is posed target by target."""
    return problems[0].loss.joined([problem.loss for problem in problems[1:]])


def solve(
    problem: Problem,
    tol: float,
    *,
    polish: bool = False,
    start: Array | None = None,
    with_limit: bool = False,
) -> Result:
    """`polish` works in full precision and goes on to rounding level. `with_limit` asks for the
    cost that is approached where there is no optimum."""
    if _is_constant(problem):
        return minimise(problem, [Step(problem.start, cost=0.0, estimate=0.0, gap=0.0)], tol)
    if row_space.applies(problem):
        return row_space.solve_in_row_space(problem, partial(solve, tol=tol, polish=polish))
    aim = _aim(problem, tol, polish=polish, warm=start is not None)
    if not polish and _float32_gram_will_do(problem):
        problem.design.allow_float32_gram()
    has_users_penalty = problem.penalty and not problem.design.smooths
    if problem.may_separate and not has_users_penalty:
        return solve_separable(problem, aim, start, with_limit=with_limit)
    return minimise(problem, _method(problem.loss, problem, aim, start), tol)


def _aim(problem: Problem, tol: float, *, polish: bool, warm: bool) -> Aim:
    """Rounding level where that is wanted or cheap, and a factor makes it reachable."""
    design = problem.design
    small = design.count * design.width <= SMALL_CELLS and not warm
    small_working_set = small and problem.penalty.l1 is not None
    factored = problem.factorable or bool(design.eliminated) or small_working_set
    if factored and (polish or small):
        return Aim(tol, POLISHED)
    return Aim(tol, GOAL_SHARE * tol)


def _smooth_steps(loss: Loss, problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    if problem.penalty.l1 is not None:
        return proximal_newton(problem, aim, start)
    if start is None:
        return newton(problem, aim, from_sample(problem), patient=True)
    return newton(problem, aim, start, patient=True)


#: The table from a loss to its method. A new smooth loss needs no entry.
_method = singledispatch(_smooth_steps)


@_method.register
def _squared_steps(
    loss: Squared, problem: Problem, aim: Aim, start: Array | None
) -> Iterator[Step]:
    if problem.wide or problem.penalty.l1 is not None:
        return _smooth_steps(loss, problem, aim, start)
    return least_squares(problem, aim.tol)


@_method.register
def _pinball_steps(
    loss: Quantile, problem: Problem, aim: Aim, start: Array | None
) -> Iterator[Step]:
    if problem.design.width >= MAX_FACTORED:
        raise InputError(
            f"The {loss.name} loss takes up to {MAX_FACTORED - 1:,} columns after encoding, "
            f"and this table has {problem.design.width:,}. Drop some, or use the Huber loss."
        )
    return quantile_steps(problem, aim.tol)


@_method.register
def _huber_steps(loss: Huber, problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    """With few rows within delta, Newton's steps are short, and it is nearly a median fit."""
    design = problem.design
    steps = _smooth_steps(loss, problem, aim, start)
    if design.eliminated or design.smooths or design.width >= MAX_FACTORED:
        yield from steps  # the median fit's method cannot take these
        return
    for count, step in enumerate(steps):
        yield step
        most_steps = tuning.HUBER_STEPS
        if step.estimate <= aim.tol or design.width >= tuning.MAX_FORMED:
            most_steps *= 5  # it is nearly done, or the other method is dear
        if count >= most_steps:
            break
    yield from quantile_steps(problem, aim.tol)


def _float32_gram_will_do(problem: Problem) -> bool:
    """Whether to try single precision for a large Gram matrix. Later steps win the digits back."""
    design = problem.design
    if design.count * design.width**2 < tuning.FLOAT32_GRAM_WORK:
        return False
    needs_digits = problem.penalty.l1 is not None or not problem.loss.smooth
    if needs_digits or design.has_gram or problem.wide:
        return False
    tall = design.count >= 5 * design.width  # or else the columns are seldom well conditioned
    if not (tall and design.float32_pays() and design.rows.local):
        return False
    if design.count < tuning.FLOAT32_TRIAL_ROWS_PER_COLUMN * design.width:
        return True
    gram = design.sample(20 * design.width).gram
    if not design.intercept:
        gram = gram[1:, 1:]
    return whiten(gram, TAME_VIF).max_vif < TAME_VIF


def _is_constant(problem: Problem) -> bool:
    """Whether the intercept alone is perfect, which leaves a gap nothing to be relative to."""
    design, loss = problem.design, problem.loss
    if loss.classifies or problem.outputs > 1:
        return False
    if loss.shift_invariant:
        rounding = 0.0
    else:
        rounding = 1e-14 * problem.typical_curvature
    return bool(problem.null[0] <= rounding and (design.has_offset or not np.ptp(design.pilot.y)))
