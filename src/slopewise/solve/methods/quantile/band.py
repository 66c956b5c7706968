"""Exact quantile fits on any number of rows (after Portnoy and Koenker, 1997).

Only the rows near the fitted plane decide where it lies. A sample and a smoothed loss find it
roughly; the rows clearly above or below it are folded into one sum; the simplex or interior point
method solves for the rest. A last pass measures the gap on all rows; the band widens if it must.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from slopewise.arrays import EPSILON, Array, quantile
from slopewise.losses import Pinball
from slopewise.solve import tuning
from slopewise.solve.design import Design
from slopewise.solve.loop import Aim, Step, approach
from slopewise.solve.methods.l1.proximal import proximal_newton
from slopewise.solve.methods.newton import newton
from slopewise.solve.methods.quantile.pinball import FINE_GAP, PinballSolver, fit_in_memory
from slopewise.solve.problem import Problem

#: The share of the rows over which a median's corner is first smoothed.
FIRST_SMOOTHED_SHARE = 0.1
#: A sample's fit is only a start, so this gap will do.
SAMPLE_GAP = 1e-3


def quantile_steps(problem: Problem, tol: float) -> Iterator[Step]:
    design, solver = problem.design, PinballSolver(problem)
    parameters = design.width + 1
    cells = design.count * parameters
    band_rows = int(max(tuning.MIN_BAND, 30 * parameters, np.sqrt(cells)))
    simplex_takes_all = solver.uses_simplex and cells <= tuning.SIMPLEX_CELLS
    if design.count > 4 * band_rows and not simplex_takes_all:
        yield from _band_steps(solver, band_rows, tol)
    yield from solver.on_all(FINE_GAP)


def _band_steps(solver: PinballSolver, band_rows: int, tol: float) -> Iterator[Step]:
    """A step for each band, from one of about `band_rows` rows to one of half of all the rows."""
    problem, loss = solver.problem, solver.loss
    design = problem.design
    yield Step(problem.start, float(problem.null[0]), estimate=1.0)
    rarity = 0.5 / min(loss.q, 1 - loss.q)  # 1 for the median
    sample = design.sample(int(min(band_rows * np.sqrt(rarity), design.count / 2)))
    theta = fit_in_memory(Problem(sample, loss, problem.penalty), SAMPLE_GAP)
    width = _band_width(sample, theta, loss, FIRST_SMOOTHED_SHARE / rarity)
    theta = _smoothed_fit(solver, theta, width)

    wanted_gap = min(tol, 100 * FINE_GAP)
    while design.count > 2 * band_rows:
        share = band_rows / 3 / design.count  # a band is three times as wide as the smoothing
        sample = design.sample(min(5000 + int(7 / share), tuning.MAX_WIDTH_ROWS))
        width = _band_width(sample, theta, loss, share)
        theta = _smoothed_fit(solver, theta, width)
        step = solver.on_band(theta, loss.smoothed(width), band_rows)
        if not step.gap <= wanted_gap:
            step = step._replace(gap=math.inf)
        yield step
        band_rows *= 3
        wanted_gap = min(tol, 10 * wanted_gap)  # it may be rounding that is in the way


def _band_width(sample: Design, theta: Array, loss: Pinball, share: float) -> float:
    """The width of the band around the plane that holds `share` of the rows."""
    errors = np.concatenate(sample.rows.reduce(lambda b: [(b.scores(theta) - b.y)[0]]))
    distances = np.abs(errors)
    # A wide band is around the sample's own fit, which passes through a row for each parameter.
    if share > 0.02:
        share += (sample.width + 1) / len(errors)
    width = 2 * quantile(distances, None, min(share, 1.0))
    rounding = 1e-7 * float(distances.mean()) + 1e3 * EPSILON * float(np.abs(sample.mean[0]))
    return max(width, rounding, loss.width) or 1.0


def _smoothed_fit(solver: PinballSolver, theta: Array, width: float) -> Array:
    """Move toward the optimum of the loss with its corner rounded, until well within the width."""
    smoothed = solver.problem.changed(loss=solver.loss.smoothed(width), given_basis=solver.basis)
    gap = 0.003 * (width * smoothed.typical_curvature / solver.loss.height) ** 2
    if smoothed.penalty.l1 is None:
        return approach(newton(smoothed, Aim(gap, gap), theta), gap)
    return approach(proximal_newton(smoothed, Aim(gap, gap), theta), gap)
