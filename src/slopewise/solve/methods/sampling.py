"""A sample's fit, as the start and the only Hessian for all the rows."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.solve import tuning
from slopewise.solve.hessian import Cholesky
from slopewise.solve.loop import Aim, approach, minimise
from slopewise.solve.methods.newton import newton
from slopewise.solve.problem import Problem


def sample_of(problem: Problem) -> Problem | None:
    """The same problem on a sample, if there are rows enough for one and it has every class."""
    design = problem.design
    parameters = problem.outputs * (design.width + 1)
    fewest = max(tuning.MIN_SAMPLE_ROWS_PER_PARAMETER * parameters, tuning.MIN_SAMPLE_ROWS)
    if design.count < tuning.MIN_THINNING * fewest or not problem.factorable:
        return None
    wanted = max(tuning.SAMPLE_ROWS_PER_PARAMETER * parameters, 5 * tuning.MIN_SAMPLE_ROWS)
    affordable = design.count / tuning.MIN_THINNING
    if np.max(design.precision) > EPSILON:
        affordable /= 2.5  # beside rows in single precision, the copy and its scores weigh more
    fitting_in_memory = tuning.MAX_SAMPLE_BYTES / (design.rows.storage.row_bytes + 16)
    size = int(min(wanted, affordable, fitting_in_memory))
    if size < fewest:
        return None
    sample = Problem(design.sample(size), problem.loss, problem.penalty, sampled=True)
    if sample.design.count > size / 4 and np.isfinite(sample.start).all():
        return sample
    return None


def sampling_aim(sample: Problem) -> Aim:
    """A gap well inside the sample's own error, which is about parameters / rows."""
    gap = 0.02 * sample.start.size / sample.design.count
    return Aim(gap, gap)


def from_sample(problem: Problem) -> Cholesky | Array | None:
    """A sample's Hessian at its optimum, if that is a single, finite one. Else perhaps a start."""
    sample = sample_of(problem)
    if sample is None:
        return None
    smaller = sample_of(sample)
    start = None
    if smaller:
        start = _hessian_at_optimum(smaller)
    return _hessian_at_optimum(sample, start) or _start_under_a_ridge(problem, sample)


def _start_under_a_ridge(problem: Problem, sample: Problem) -> Array:
    """The sample lacks some level, or separates. A row's worth of ridge makes it a fair start."""
    design = problem.design
    scale = np.append(0.0, np.where(design.indicators, 1.0, design.spread))
    penalty = problem.penalty.with_ridge(scale**2, problem.typical_curvature / sample.design.count)
    ridged = sample.changed(penalty=penalty, given_basis=problem.basis)
    gap = 10 * sampling_aim(sample).goal
    return approach(newton(ridged, Aim(gap, gap)), gap)


def _hessian_at_optimum(sample: Problem, start: Cholesky | None = None) -> Cholesky | None:
    """`start` is the same for a sample of this one, whose columns are then known to be sound."""
    if start is None and not _has_sound_columns(sample):
        return None
    aim = sampling_aim(sample)
    result = minimise(sample, newton(sample, aim, start), aim.tol, tuning.MAX_SAMPLE_STEPS)
    hessian = result.hessian
    if not (result.finite and isinstance(hessian, Cholesky)):
        return None
    if hessian.problem is not sample or hessian.curvature.theta is not result.theta:
        float32 = sample.design.float32_pays(sample.outputs)
        hessian = Cholesky.at(sample, sample.curvature(result.theta), result.basis, float32=float32)
    if hessian.near_singular:
        return None
    return hessian


def _has_sound_columns(sample: Problem) -> bool:
    """Whether none is empty, redundant or nearly so."""
    if not sample.penalty and not sample.design.gram.diagonal().all():
        return False
    return not sample.basis.redundant and not len(sample.basis.axes.residualised)
