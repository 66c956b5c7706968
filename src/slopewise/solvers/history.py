"""The steps of a whole fit, for all its targets and in the data's own units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.solvers.problem import Solution

#: Parameters are kept for evenly spaced steps, up to about this many numbers in all.
MOST_NUMBERS = 200_000


class Steps(NamedTuple):
    costs: Array
    seconds: Array
    #: The steps that `thetas` belong to.
    numbers: Array
    thetas: Array


def stride(steps: int, parameters: int) -> int:
    return min(-(-steps * parameters // MOST_NUMBERS), steps)


def merged(solutions: list[Solution]) -> Steps:
    """Side by side; a target that finished early stays where it ended."""
    count = max(len(one.trace.costs) for one in solutions)
    every = stride(count, sum(one.theta.size for one in solutions))
    numbers = [*range(0, count - 1, every), count - 1]
    costs, seconds, thetas = [0.0] * count, [0.0] * count, []
    for one in solutions:
        trace, last = one.trace, len(one.trace.costs) - 1
        for step in range(count):
            costs[step] += trace.costs[min(step, last)] / len(solutions)
            seconds[step] += trace.seconds[min(step, last)]
        path = np.array([trace.thetas[min(number, last)] for number in numbers])
        thetas.append(one.problem.design.restore(path))
    return Steps(np.array(costs), np.array(seconds), np.array(numbers), np.concatenate(thetas, 1))
