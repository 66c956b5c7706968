"""What either solver gives for a whole fit: for all its targets, and in the data's own units."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from slopewise.arrays import Array
from slopewise.solve.problem import Problem, Solution

#: Parameters are kept for evenly spaced steps, up to about this many numbers in all.
MAX_NUMBERS = 200_000

Status: TypeAlias = Literal["converged", "separated", "stopped"]


class Steps(NamedTuple):
    costs: Array
    seconds: Array
    #: The steps that `thetas` belong to.
    numbers: Array
    thetas: Array


@dataclass
class Outcome:
    #: The exact solution of each problem.
    solutions: list[Solution]
    theta: Array
    cost: float
    gap: float
    tol: float
    steps: Steps
    #: `theta`, or if there is one, a like array whose scores the blocks still hold.
    scoring_point: Array
    redundant: dict[int, list[int]] = field(default_factory=dict)
    separating: list[int] = field(default_factory=list)
    #: After a descent: the exact outcome, and a note that compares the two.
    optimum: Outcome | None = None
    comparison: str = ""

    @classmethod
    def of(cls, solutions: list[Solution], tol: float) -> Outcome:
        first, design = solutions[0], solutions[0].problem.design
        restored = [one.problem.design.restore(one.theta) for one in solutions]
        theta = point = centred(np.concatenate(restored), first.problem)
        if len(solutions) == 1 and design.x_shift is None and design.y_shift is None:
            point = first.theta if first.scored is None else first.scored
        return cls(
            solutions,
            theta,
            cost=sum(one.cost for one in solutions) / len(solutions),
            gap=max(one.gap for one in solutions),
            tol=tol,
            steps=_side_by_side(solutions),
            scoring_point=point,
            redundant=first.redundant,
            separating=sorted({column for one in solutions for column in one.separating}),
        )

    @property
    def status(self) -> Status:
        if not self.gap <= self.tol:
            return "stopped"
        return "separated" if self.separating else "converged"


def centred(theta: Array, problem: Problem) -> Array:
    """A copy. For softmax, without a shift common to all classes, where no penalty objects."""
    theta = theta + 0.0  # no negative zeros
    if problem.design.classes:
        free = slice(None) if problem.l1 is None else slice(1)
        theta[:, free] -= theta[:, free].mean(axis=0)
    return theta


def stride(steps: int, parameters: int) -> int:
    return min(-(-steps * parameters // MAX_NUMBERS), steps)


def _side_by_side(solutions: list[Solution]) -> Steps:
    """A target that finished early stays where it ended."""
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
