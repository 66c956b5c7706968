"""`Exact`, the default solver: picks the method that suits a problem."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError, require_number
from slopewise.losses import Absolute, Huber, Loss, Poisson, Quantile, Squared
from slopewise.penalties import ElasticNet
from slopewise.solve import row_space
from slopewise.solve.basis import TAME_GROWTH, whiten
from slopewise.solve.design import Design
from slopewise.solve.l1.proximal import proximal_newton
from slopewise.solve.least_squares import least_squares
from slopewise.solve.newton import MAX_STEPS, newton
from slopewise.solve.problem import MAX_FACTORED, ROUNDING, Problem, Solution, Trace
from slopewise.solve.quantile.quantile import robust_scale, solve_quantile
from slopewise.solve.sampling import from_sample
from slopewise.solve.separation import solve_separable

#: Small fits, and fits with standard errors, go on to this gap: some nine digits of each estimate.
POLISHED = 1e-17
SMALL_CELLS = 200_000
#: Other fits aim this far inside their tolerance, since Newton's estimate of the gap may be low.
MARGIN = 0.8
#: Huber's threshold in standard deviations. It gives 95% efficiency when the errors are normal.
HUBER_THRESHOLD = 1.345


@dataclass(frozen=True)
class Exact:
    """Find the optimum, to a relative gap of at most `tol`."""

    tol: float = 1e-8

    def __post_init__(self) -> None:
        require_number("tol", self.tol, ROUNDING, 1, ends="[)")


def pose(design: Design, loss: Loss, penalty: ElasticNet | None) -> list[Problem]:
    """The unpenalised problems that make up a fit: one, or one per target."""
    if isinstance(loss, Poisson) and not design.mean.all():
        raise InputError("The target is 0 in every row, so there is no rate to fit.")
    design = design.centred(targets=loss.residual)
    whole = Problem(design, loss)
    together = isinstance(loss, Squared)
    if penalty:
        together = together and not penalty.l1_ratio and design.gram_is_cheap
    if design.classes or whole.outputs == 1 or (together and not whole.wide):
        designs = [design]
    else:
        designs = [design.target(which) for which in range(whole.outputs)]
    if isinstance(loss, Huber) and loss.delta is None:
        return [Problem(one, _huber_for(one)) for one in designs]
    return [Problem(one, loss) for one in designs]


def _huber_for(design: Design) -> Huber:
    return Huber(HUBER_THRESHOLD * robust_scale(Problem(design, Absolute())))


def _rough_gram_will_do(design: Design) -> bool:
    """Whether to try single precision for a large Gram matrix. Later steps win the digits back."""
    large = design.count * design.width**2 >= 1e9 and design.count >= 5 * design.width
    if not (large and design.single_precision_pays and design.rows.local):
        return False
    if design.count < 200 * design.width:
        return True
    gram = design.sample(20 * design.width).gram
    return whiten(gram if design.intercept else gram[1:, 1:], TAME_GROWTH).growth < TAME_GROWTH


def _is_constant(problem: Problem) -> bool:
    """Whether the intercept alone is perfect, which leaves a gap nothing to be relative to."""
    design = problem.design
    if problem.loss.classifies or problem.outputs > 1:
        return False
    rounding = 1e-14 * design.mean[0] if isinstance(problem.loss, Poisson) else 0.0
    return bool(problem.null[0] <= rounding and not np.ptp(design.pilot.y))


def solve(
    problem: Problem,
    tol: float,
    polish: bool = False,
    start: Array | None = None,
    infimum: bool = False,
) -> Solution:
    """`polish` works in full precision and goes on to rounding level. `infimum` asks for that of a
    cost without an optimum."""
    design, loss = problem.design, problem.loss
    if _is_constant(problem):
        (trace := Trace()).add(problem.start, 0.0, 0.0)
        return Solution(problem, problem.start, 0.0, 0.0, trace)
    if row_space.applies(problem):
        return row_space.solve_in_row_space(problem, lambda narrow: solve(narrow, tol, polish))
    small = design.count * design.width <= SMALL_CELLS and start is None
    factored = problem.factorable or (small and problem.l1 is not None)
    goal = POLISHED if (polish or small) and factored else MARGIN * tol
    needs_digits = polish or problem.l1 is not None or isinstance(loss, Quantile)
    if not (needs_digits or design.has_gram) and _rough_gram_will_do(design):
        design.allow_rough_gram()

    if problem.l1 is not None:
        solution = proximal_newton(problem, tol, goal, start)
    elif isinstance(loss, Squared) and not problem.wide:
        solution = least_squares(problem, tol)
    elif isinstance(loss, Quantile):
        if design.width >= MAX_FACTORED:
            raise InputError(
                f"The {loss.name} loss takes up to {MAX_FACTORED - 1:,} columns after encoding, "
                f"and this table has {design.width:,}. Drop some, or use the Huber loss."
            )
        solution = solve_quantile(problem, tol)
    elif loss.separable and problem.ridge is None:
        solution = solve_separable(problem, tol, goal, infimum)
    else:
        rescue = isinstance(loss, Huber) and not problem.wide
        begin = from_sample(problem) if start is None else start
        solution = newton(problem, tol, goal, begin, steps=30 if rescue else MAX_STEPS)
        if rescue and solution.gap > tol:  # few rows lie within delta: it is nearly a median fit
            solution = solve_quantile(problem, tol)

    if problem.known_basis:  # a solver that needed none has stored no column as 0
        solution.redundant = problem.known_basis.redundant
    if solution.gap < ROUNDING:
        solution.gap = 0.0
    return solution
