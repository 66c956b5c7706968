"""A sample's fit, as the start and the only Hessian for all the rows."""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.solve.anchor import Anchor, is_short
from slopewise.solve.newton import approach
from slopewise.solve.problem import Problem
from slopewise.solve.search import Search

#: Each full pass shrinks the gap by about parameters / sampled rows.
ROWS_PER_PARAMETER = 600
#: The sample is a copy, and must stay a small part of the time and the memory.
MIN_THINNING = 14
MAX_SAMPLE_BYTES = 100_000_000
MAX_STEPS = 25


def sample_of(problem: Problem) -> Problem | None:
    """The same problem on a sample, if there are rows enough for one and it has every class."""
    design = problem.design
    parameters = problem.outputs * (design.width + 1)
    single = design.rows.storage.epsilon > EPSILON  # then the copy takes twice the room
    thinning = MIN_THINNING * (1 + single)
    most = min(design.count / thinning, MAX_SAMPLE_BYTES / (design.rows.storage.row_bytes + 16))
    size = int(min(max(ROWS_PER_PARAMETER * parameters, 10_000), most))
    if size < max(20 * parameters, 2000) or not problem.factorable:
        return None
    sample = Problem(design.sample(size), problem.loss, problem.l1, problem.ridge)
    sample.rare = None  # looking for rare levels would cost a pass, and this fit is only a start
    return sample if sample.design.count > size / 4 and np.isfinite(sample.start).all() else None


def sampling_gap(sample: Problem) -> float:
    """A gap well inside the sample's own error."""
    return 0.02 * sample.start.size / sample.design.count


def from_sample(problem: Problem) -> Anchor | Array | None:
    """An anchor if a sample has a single, finite optimum, or else perhaps a start."""
    sample = sample_of(problem)
    if sample is None:
        return None
    inner = _anchor(smaller, sample) if (smaller := sample_of(sample)) else None
    if anchor := _anchor(sample, problem, inner):
        return anchor
    # The sample lacks some level, or separates. A row's worth of ridge still makes it a fair start.
    design, basis = problem.design, problem.basis
    scale = np.append(0.0, np.where(design.indicators, 1.0, design.spread))
    ridge = scale**2 * (problem.typical_curvature / sample.design.count)
    sample = sample.changed(ridge=ridge if problem.ridge is None else ridge + problem.ridge)
    sample.known_basis = basis
    return approach(sample, sample.start, 10 * sampling_gap(sample))


def _anchor(sample: Problem, whole: Problem, inner: Anchor | None = None) -> Anchor | None:
    """The Hessian near the sample's optimum. `inner` is an anchor for the sample itself."""
    if not inner:
        if sample.ridge is None and not sample.design.gram.diagonal().all():
            return None
        if sample.basis.redundant or len(sample.basis.axes.mixed):
            return None
    point = sample.at(sample.start if inner is None or inner.theta is None else inner.theta)
    if not math.isfinite(point.objective):
        return None
    search, goal = Search(sample, point, inner), sampling_gap(sample)
    for _ in range(MAX_STEPS):
        search.propose(goal)
        if not search.exact and search.gap * search.doubt <= goal:
            search.renew(goal)
        if search.exact and search.gap <= goal and (inner or is_short(sample, search.step)):
            assert search.anchor is not None
            thinning = whole.design.weight / sample.design.weight
            return None if search.anchor.hessian.flat else search.anchor._replace(thinning=thinning)
        if not search.advance():
            break
    return None
