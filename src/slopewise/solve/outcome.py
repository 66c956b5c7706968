"""What either solver gives for a whole fit: for all its targets, and in the data's own units."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import DivergenceError
from slopewise.solve.loop import Result, Separation
from slopewise.solve.problem import Problem

#: Parameters are kept for evenly spaced steps, up to about this many numbers in all.
MAX_NUMBERS = 200_000

type Status = Literal["converged", "separated", "stopped", "diverged"]


class Steps(NamedTuple):
    """The history of a fit."""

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
        first = results[0]
        restored = [result.problem.design.restore(result.theta) for result in results]
        theta = centred(np.concatenate(restored), first.problem, first.separation)
        separating = sorted({column for result in results for column in result.separating})
        status: Status = "converged"
        if not all(result.converged for result in results):
            status = "stopped"
        elif separating:
            status = "separated"
        return cls(
            results,
            theta,
            cost=sum(result.cost for result in results) / len(results),
            gap=max(result.gap for result in results),
            status=status,
            steps=_side_by_side(results),
            scoring_point=_scoring_point(results, theta),
            redundant=first.redundant,
            separating=separating,
        )


def _scoring_point(results: list[Result], theta: Array) -> Array:
    first = results[0]
    design = first.problem.design
    if len(results) > 1 or design.x_shift is not None or design.y_shift is not None:
        return theta
    if first.evaluated is None:
        return first.theta
    return first.evaluated


def centred(theta: Array, problem: Problem, separation: Separation | None = None) -> Array:
    """A copy of (..., outputs, parameters), with softmax's free shift settled.

    Each parameter sums to zero over the classes, or where some run off, over the others. If there
    is a baseline class, that is zero instead.
    """
    theta = theta + 0.0  # no negative zeros
    if not problem.design.classes:
        return theta
    # An L1 penalty has chosen the shift of all but the intercepts.
    if problem.penalty.l1 is None:
        free = slice(None)
    else:
        free = slice(1)
    among: Any = True
    if separation:
        all_run_off = ~separation.identified.any(axis=0)
        among = separation.identified | all_run_off
    theta[..., free] -= theta[..., free].mean(axis=-2, keepdims=True, where=among)
    if problem.design.baseline:
        theta[..., free] -= theta[..., :1, free].copy()
    return theta


def spacing(steps: int, parameters: int) -> int:
    """Between the steps whose parameters are kept."""
    return min(math.ceil(steps * parameters / MAX_NUMBERS), steps)


def _side_by_side(results: list[Result]) -> Steps:
    """The histories of all the targets as one. One that finished early stays where it ended."""
    count = max(len(result.history) for result in results)
    every = spacing(count, sum(result.theta.size for result in results))
    kept_steps = [*range(0, count - 1, every), count - 1]
    costs = [0.0] * count
    seconds = [0.0] * count
    thetas = []
    for result in results:
        padding = [result.history[-1]] * (count - len(result.history))
        history = result.history + padding
        for step, visit in enumerate(history):
            costs[step] += visit.cost / len(results)
            seconds[step] += visit.seconds
        kept = np.array([history[step].theta for step in kept_steps])
        thetas.append(result.problem.design.restore(kept))
    return Steps(
        np.array(costs), np.array(seconds), np.array(kept_steps), np.concatenate(thetas, axis=1)
    )
