"""The steps of a whole fit, for all its targets and in the data's own units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.rows.parts import total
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
    lines, thetas = [], []
    for one in solutions:
        trace = one.trace
        rest = count - len(trace.costs)
        lines.append(np.array([line + line[-1:] * rest for line in (trace.costs, trace.seconds)]))
        path = np.array([trace.thetas[min(number, count - 1 - rest)] for number in numbers])
        thetas.append(one.problem.design.restore(path))
    costs, seconds = total(lines)
    return Steps(costs / len(solutions), seconds, np.array(numbers), np.concatenate(thetas, axis=1))
