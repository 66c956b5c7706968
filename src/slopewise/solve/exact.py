"""`Exact`, the default solver: picks the method that suits a problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError, require_number
from slopewise.losses import Huber, Loss, Quantile, Squared
from slopewise.penalties import ElasticNet
from slopewise.solve import tuning
from slopewise.solve.basis import TAME_VIF, whiten
from slopewise.solve.design import Design
from slopewise.solve.loop import ROUNDING, Result, Step, minimise
from slopewise.solve.methods import row_space
from slopewise.solve.methods.l1.proximal import proximal_newton
from slopewise.solve.methods.least_squares import least_squares
from slopewise.solve.methods.newton import Aim, newton
from slopewise.solve.methods.quantile.band import quantile_steps
from slopewise.solve.methods.sampling import from_sample
from slopewise.solve.methods.scale import robust_scale
from slopewise.solve.methods.separation import solve_separable
from slopewise.solve.problem import MAX_FACTORED, Problem

#: Small fits, and fits with standard errors, go on to this gap: some nine digits of each estimate.
POLISHED = 1e-17
SMALL_CELLS = 200_000
#: Other fits aim this far inside their tolerance, since the measured gap exceeds the estimate.
MARGIN = 0.8


@dataclass(frozen=True)
class Exact:
    """Find the optimum, to a relative gap of at most `tol`."""

    tol: float = 1e-8

    def __post_init__(self) -> None:
        require_number("tol", self.tol, ROUNDING, 1, ends="[)")


def pose(
    design: Design, loss: Loss, penalty: ElasticNet | None, apart: bool = False
) -> list[Problem]:
    """The unpenalised problems that make up a fit: one, or one per target."""
    loss.check(design)
    design = design.centred(targets=loss.shift_invariant)
    single = design.classes or len(design.mean) == 1
    if single or (not apart and _share_a_factor(design, loss, penalty)):
        designs = [design]
    else:
        designs = [design.target(which) for which in range(len(design.mean))]
    return [
        Problem(one, loss.scaled(robust_scale(one, loss)) if loss.needs_scale else loss)
        for one in designs
    ]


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
    problem: Problem, tol: float, polish: bool = False, start: Array | None = None,
    with_limit: bool = False,
) -> Result:  # fmt: skip
    """`polish` works in full precision and goes on to rounding level. `with_limit` asks for the
    cost that is approached where there is no optimum."""
    design, l1 = problem.design, problem.penalty.l1
    if _is_constant(problem):
        return minimise(problem, [Step(problem.start, 0.0, 0.0, 0.0)], tol)
    if row_space.applies(problem):
        return row_space.solve_in_row_space(problem, lambda narrow: solve(narrow, tol, polish))
    small = design.count * design.width <= SMALL_CELLS and start is None
    factored = problem.factorable or bool(design.eliminated) or (small and l1 is not None)
    aim = Aim(tol, POLISHED if (polish or small) and factored else MARGIN * tol)
    needs_digits = polish or l1 is not None or not problem.loss.smooth
    if not (needs_digits or design.has_gram or problem.wide) and _float32_gram_will_do(design):
        design.allow_float32_gram()
    if problem.may_separate and (design.smooths or not problem.penalty):
        return solve_separable(problem, aim, with_limit, start)
    return minimise(problem, _method(problem.loss, problem, aim, start), tol)


def _smooth(loss: Loss, problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    if problem.penalty.l1 is not None:
        return proximal_newton(problem, aim, start)
    return newton(problem, aim, from_sample(problem) if start is None else start, patient=True)


#: The table from a loss to its method. A new smooth loss needs no entry.
_method = singledispatch(_smooth)


@_method.register
def _(loss: Squared, problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    if problem.wide or problem.penalty.l1 is not None:
        return _smooth(loss, problem, aim, start)
    return least_squares(problem, aim.tol)


@_method.register
def _(loss: Quantile, problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    if problem.design.width >= MAX_FACTORED:
        raise InputError(
            f"The {loss.name} loss takes up to {MAX_FACTORED - 1:,} columns after encoding, "
            f"and this table has {problem.design.width:,}. Drop some, or use the Huber loss."
        )
    return quantile_steps(problem, aim.tol)


@_method.register
def _(loss: Huber, problem: Problem, aim: Aim, start: Array | None) -> Iterator[Step]:
    """With few rows within delta, Newton's steps are short, and it is nearly a median fit."""
    width = (
        MAX_FACTORED
        if problem.design.eliminated or problem.design.smooths
        else problem.design.width
    )
    for count, step in enumerate(_smooth(loss, problem, aim, start)):
        yield step
        patience = 5 if step.estimate <= aim.tol or width >= tuning.MAX_FORMED else 1
        if width < MAX_FACTORED and count >= patience * tuning.HUBER_STEPS:
            break
    if width < MAX_FACTORED:
        yield from quantile_steps(problem, aim.tol)


def _float32_gram_will_do(design: Design) -> bool:
    """Whether to try single precision for a large Gram matrix. Later steps win the digits back."""
    large = design.count * design.width**2 >= tuning.FLOAT32_GRAM_WORK
    if not (
        large and design.count >= 5 * design.width and design.float32_pays() and design.rows.local
    ):
        return False
    if design.count < 200 * design.width:
        return True
    gram = design.sample(20 * design.width).gram
    return whiten(gram if design.intercept else gram[1:, 1:], TAME_VIF).max_vif < TAME_VIF


def _is_constant(problem: Problem) -> bool:
    """Whether the intercept alone is perfect, which leaves a gap nothing to be relative to."""
    design, loss = problem.design, problem.loss
    if loss.classifies or problem.outputs > 1:
        return False
    rounding = 0.0 if loss.shift_invariant else 1e-14 * problem.typical_curvature
    return bool(problem.null[0] <= rounding and (design.has_offset or not np.ptp(design.pilot.y)))
