"""A sample's fit, as the start and the only Hessian for all the rows."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.solve import tuning
from slopewise.solve.hessian import Cholesky
from slopewise.solve.loop import approach, minimise
from slopewise.solve.methods.newton import Aim, newton
from slopewise.solve.problem import Problem

MAX_STEPS = 25


def sample_of(problem: Problem) -> Problem | None:
    """The same problem on a sample, if there are rows enough for one and it has every class."""
    design = problem.design
    parameters = problem.outputs * (design.width + 1)
    least = max(20 * parameters, tuning.MIN_SAMPLE_ROWS)
    if design.count < tuning.MIN_THINNING * least or not problem.factorable:
        return None
    float32 = np.max(design.precision) > EPSILON  # then the copy and the scores weigh twice as much
    room = tuning.MAX_SAMPLE_BYTES / (design.rows.storage.row_bytes + 16)
    wanted = max(tuning.SAMPLE_ROWS_PER_PARAMETER * parameters, 5 * tuning.MIN_SAMPLE_ROWS)
    size = int(min(wanted, design.count / tuning.MIN_THINNING / (1 + 1.5 * float32), room))
    if size < least:
        return None
    sample = Problem(design.sample(size), problem.loss, problem.penalty, sampled=True)
    return sample if sample.design.count > size / 4 and np.isfinite(sample.start).all() else None


def sampling_aim(sample: Problem) -> Aim:
    """A gap well inside the sample's own error."""
    gap = 0.02 * sample.start.size / sample.design.count
    return Aim(gap, gap)


def from_sample(problem: Problem) -> Cholesky | Array | None:
    """A sample's Hessian at its optimum, if that is a single, finite one. Else perhaps a start."""
    sample = sample_of(problem)
    if sample is None:
        return None
    inner = _at_optimum(smaller) if (smaller := sample_of(sample)) else None
    if hessian := _at_optimum(sample, inner):
        return hessian
    # The sample lacks some level, or separates. A row's worth of ridge still makes it a fair start.
    design = problem.design
    scale = np.append(0.0, np.where(design.indicators, 1.0, design.spread))
    penalty = problem.penalty.with_ridge(scale**2, problem.typical_curvature / sample.design.count)
    sample, gap = (
        sample.changed(penalty=penalty, given_basis=problem.basis),
        sampling_aim(sample).goal,
    )
    return approach(newton(sample, Aim(10 * gap, 10 * gap)), 10 * gap)


def _at_optimum(sample: Problem, inner: Cholesky | None = None) -> Cholesky | None:
    """`inner` is the same for a sample of this one."""
    if not inner:
        if not sample.penalty and not sample.design.gram.diagonal().all():
            return None
        if sample.basis.redundant or len(sample.basis.axes.mixed):
            return None
    aim = sampling_aim(sample)
    result = minimise(sample, newton(sample, aim, inner), aim.tol, MAX_STEPS)
    hessian, curvature = result.hessian, sample.curvature(result.theta)
    if not (result.finite and isinstance(hessian, Cholesky)):
        return None
    if hessian.problem is not sample or hessian.curvature.theta is not result.theta:
        hessian = Cholesky.at(
            sample, curvature, result.basis, sample.design.float32_pays(sample.outputs)
        )
    return None if hessian.faint else hessian
