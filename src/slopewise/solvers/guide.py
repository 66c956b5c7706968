"""A sample's fit, as the start and the curvature for all the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.rows.block import Block
from slopewise.solvers.curvature import Factored, can_factor, curvatures
from slopewise.solvers.problem import Problem

#: Each full pass shrinks the gap by about parameters / sampled rows.
ROWS_PER_PARAMETER = 600
#: The sample is a copy, and must stay a small part of the time and the memory.
LEAST_THINNING = 14
MOST_SAMPLE_BYTES = 100_000_000


def sample_of(problem: Problem) -> Problem | None:
    """The same problem on a sample, if there are rows enough for one and it has every class."""
    design = problem.design
    parameters = problem.outputs * (design.width + 1)
    single = design.rows.layout.epsilon > EPSILON  # then the copy takes twice the room
    thinning = LEAST_THINNING * (1 + single)
    most = min(design.count / thinning, MOST_SAMPLE_BYTES / (design.rows.layout.row_bytes + 16))
    size = int(min(max(ROWS_PER_PARAMETER * parameters, 10_000), most))
    if size < max(20 * parameters, 2000) or not can_factor(problem):
        return None
    sample = Problem(design.sample(size), problem.loss, None, problem.ridge)
    return sample if sample.design.count > size / 4 and np.isfinite(sample.start).all() else None


@dataclass
class Guide:
    """A sample with a single, finite optimum, which proves that all the rows have one too."""

    sample: Problem
    theta: Array
    hessian: Factored
    #: The sample's Hessian is part of the whole one, so at the same point it understates what a
    #: Newton step gains by this factor at most.
    doubt: float

    def shows_gain_below(self, most: float, theta: Array, gradient: Array) -> bool:
        """Whether the sample alone has the curvature to rule out a gain of more than `most`."""
        then, now = curvatures(self.sample, self.theta), curvatures(self.sample, theta)

        def largest_fall(block: Block) -> list[float]:
            return [((then(block) + 1e-300) / (now(block) + 1e-300)).max()] if len(block) else []

        def gain() -> float:
            return 0.5 * self.doubt * float(np.vdot(gradient, self.hessian.solve(gradient)))

        if gain() * max(1.0, *self.sample.design.rows.reduce(largest_fall)) <= most:
            return True
        self.theta, self.hessian = theta, Factored.at(self.sample, theta, rough=True)
        return gain() <= most and not self.hessian.flat
