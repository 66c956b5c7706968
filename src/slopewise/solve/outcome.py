"""What either solver gives for a whole fit: for all its targets, and in the data's own units."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import DivergenceError
from slopewise.solve.loop import Result, Separation
from slopewise.solve.problem import Problem

#: Parameters are kept for evenly spaced steps, up to about this many numbers in all.
MAX_NUMBERS = 200_000

Status: TypeAlias = Literal["converged", "separated", "stopped", "diverged"]


class Steps(NamedTuple):
    costs: Array
    seconds: Array
    #: The steps that `thetas` belong to.
    numbers: Array
    thetas: Array
    #: Of a small descent in batches: the parameters after every update.
    updates: Array | None = None


@dataclass(frozen=True, eq=False)
class Optimum:
    """What a descent is measured against."""

    cost: float
    parameters: Array
    #: An "infimum" is approached but never reached, and the parameters are then those of `fit`.
    #: The "best found" ends a search that was cut short, so the gap to it is a lower bound.
    kind: Literal["optimum", "infimum", "best found"] = "optimum"
    #: The cost of predicting a constant.
    null: float | None = None


@dataclass(frozen=True)
class Outcome:
    #: The exact result of each problem.
    results: list[Result]
    theta: Array
    cost: float
    gap: float
    status: Status
    steps: Steps
    #: `theta`, or if there is one, a like array whose scores the blocks still hold.
    scoring_point: Array
    redundant: dict[int, list[int]] = field(default_factory=dict)
    separating: list[int] = field(default_factory=list)
    #: After a descent: what it is measured against, a note that compares the two, and any error.
    optimum: Optimum | None = None
    comparison: str = ""
    divergence: DivergenceError | None = None

    @classmethod
    def of(cls, results: list[Result]) -> Outcome:
        first, design = results[0], results[0].problem.design
        restored = np.concatenate([one.problem.design.restore(one.theta) for one in results])
        theta = point = centred(restored, first.problem, first.separation)
        if len(results) == 1 and design.x_shift is None and design.y_shift is None:
            point = first.theta if first.evaluated is None else first.evaluated
        separating = sorted({column for one in results for column in one.separating})
        status: Status = "separated" if separating else "converged"
        return cls(
            results,
            theta,
            cost=sum(one.cost for one in results) / len(results),
            gap=max(one.gap for one in results),
            status=status if all(one.converged for one in results) else "stopped",
            steps=_side_by_side(results),
            scoring_point=point,
            redundant=first.redundant,
            separating=separating,
        )


def centred(theta: Array, problem: Problem, separation: Separation | None = None) -> Array:
    """A copy of (..., outputs, parameters). For softmax it sums to zero over the classes, where no
    penalty objects; and where some classes run off, over the others. A baseline class is zero."""
    theta = theta + 0.0  # no negative zeros
    if problem.design.classes:
        free = slice(None) if problem.penalty.l1 is None else slice(1)
        among = separation.identified | ~separation.identified.any(axis=0) if separation else True
        theta[..., free] -= theta[..., free].mean(axis=-2, keepdims=True, where=among)
        if problem.design.baseline:
            theta[..., free] -= theta[..., :1, free].copy()
    return theta


def spacing(steps: int, parameters: int) -> int:
    """Between the steps whose parameters are kept."""
    return min(-(-steps * parameters // MAX_NUMBERS), steps)


def _side_by_side(results: list[Result]) -> Steps:
    """A target that finished early stays where it ended."""
    count = max(len(one.history) for one in results)
    every = spacing(count, sum(one.theta.size for one in results))
    numbers = [*range(0, count - 1, every), count - 1]
    costs, seconds, thetas = [0.0] * count, [0.0] * count, []
    for one in results:
        history = one.history + one.history[-1:] * (count - len(one.history))
        for step, (_, cost, taken) in enumerate(history):
            costs[step] += cost / len(results)
            seconds[step] += taken
        thetas.append(one.problem.design.restore(np.array([history[n][0] for n in numbers])))
    return Steps(np.array(costs), np.array(seconds), np.array(numbers), np.concatenate(thetas, 1))
