"""The one loop. Methods yield steps, and it alone says "converged", on a measured gap."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from slopewise import progress
from slopewise.arrays import EPSILON, Array
from slopewise.solve.basis import Basis
from slopewise.solve.hessian import Factored, Hessian, constant_hessian, factored_hessian
from slopewise.solve.problem import Problem
from slopewise.solve.redundancy import Redundant

#: Several times what the slowest method needs. A fit that reaches it is reported as stopped.
MAX_STEPS = 700
#: A start for another solve is worth no more steps than this.
MAX_APPROACH_STEPS = 13
#: A relative gap below this is rounding, and is reported as 0.
ROUNDING = 1e-15

type Reason = Literal["converged", "no further step", "out of steps"]


class Aim(NamedTuple):
    """A method offers a measured gap once it expects `goal`, or stalls anywhere below `tol`."""

    tol: float
    goal: float

    def has_stalled(self, estimate: float, previous: float) -> bool:
        """Whether the estimated gap is within the tolerance, and has failed to halve."""
        return previous / 2 < estimate <= self.tol


class Step(NamedTuple):
    """A point that a method has reached. It yields the same one again once it knows more of it."""

    theta: Array
    cost: float
    #: What the method believes the gap to be, and what `certificate` has measured.
    estimate: float
    gap: float = math.inf
    #: Whether the measurement also shows that the cost does not fall for ever along any direction.
    finite: bool = True
    hessian: Hessian | None = None
    #: The point whose scores the blocks have cached, if it is `theta` but for the last few digits.
    evaluated: Array | None = None


class Visit(NamedTuple):
    """A point in the history of a solve, and the time by which it was reached."""

    theta: Array
    cost: float
    seconds: float


class Separation(NamedTuple):
    """What is known of a cost without a finite optimum."""

    #: Marks the parameters, in the data's own units, that have a finite limit. For softmax, that
    #: is relative to the other marked classes.
    identified: Array
    #: Of the standardised ridge that keeps the others finite.
    alpha: float
    #: The observations that have a score which runs off to infinity.
    rows: int
    #: The fit in the limit, if it was asked for or came for free.
    limit: Result | None

    @property
    def columns(self) -> list[int]:
        """The features that separate."""
        return np.flatnonzero(~self.identified[:, 1:].all(axis=0)).tolist()


@dataclass(frozen=True, eq=False)
class Result:
    """The end of a solve, in the coordinates of the problem's design."""

    problem: Problem
    theta: Array
    cost: float
    #: Unless measured it is 1, which holds for any point since no cost is negative.
    gap: float
    reason: Reason
    #: These three are those of the last `Step`.
    finite: bool
    hessian: Hessian | None
    evaluated: Array | None
    history: list[Visit]
    separation: Separation | None = None

    @property
    def converged(self) -> bool:
        return self.reason == "converged"

    @property
    def separating(self) -> list[int]:
        if self.separation is None:
            return []
        return self.separation.columns

    @property
    def basis(self) -> Basis:
        if self.hessian and self.hessian.basis:
            return self.hessian.basis
        return self.problem.basis

    @property
    def redundant(self) -> Redundant:
        if self.hessian is None:
            return {}
        return self.hessian.redundant

    def any_factor(self) -> Factored:
        """A factored Hessian of all the rows, at whichever curvature takes no further pass."""
        if isinstance(self.hessian, Factored) and self.hessian.problem is self.problem:
            return self.hessian
        return constant_hessian(self.problem, self.hessian)

    def exact_hessian(self) -> Factored:
        """At `theta`, of all the rows and in full precision."""
        if self.hessian and self.hessian.is_exact(self.problem, self.theta):
            return self.any_factor()
        return factored_hessian(self.problem, self.problem.curvature(self.theta), self.hessian)

    def connected_sets(self) -> dict[int, Array]:
        """The connected set of each level of the two largest absorbed columns, by the feature of
        the column's first level. Empty if they form one set."""
        design = self.problem.design
        columns = design.absorbed_columns[:2]
        if len(columns) < 2 or self.hessian is None:
            return {}
        sets = self.any_factor().connected_sets(*columns)
        if sets is None:
            return {}
        return {design.eliminated[k].start: each for k, each in zip(columns, sets, strict=True)}

    def costs(self) -> Array:
        """The cost of each target."""
        problem, design = self.problem, self.problem.design
        if len(self.theta) == 1 or design.classes:
            costs = np.array([self.cost])
        else:
            costs = problem.costs(self.theta)
        if not problem.loss.quadratic:
            return costs
        rounding = EPSILON**2 * (design.target_mean**2 + problem.null)
        return np.where(costs <= rounding, 0.0, costs)


def minimise(problem: Problem, steps: Iterable[Step], tol: float, most: int = 0) -> Result:
    """Take steps until one has a measured gap within `tol`: at `most` so many, if that is given."""
    most = most or MAX_STEPS
    history: list[Visit] = []
    began = time.perf_counter()
    reason: Reason = "no further step"
    for step in steps:
        if not history or step.theta is not history[-1].theta:
            history.append(Visit(step.theta, step.cost, time.perf_counter() - began))
            progress.tell(gap=min(step.estimate, 1.0))
        if step.gap <= tol:
            reason = "converged"
            break
        if len(history) > most:
            reason = "out of steps"
            break
    gap = _reported_gap(step.gap)
    finite = step.finite and reason == "converged"
    return Result(
        problem, step.theta, step.cost, gap, reason, finite, step.hessian, step.evaluated, history
    )


def _reported_gap(gap: float) -> float:
    if gap < ROUNDING:
        return 0.0
    if gap < 1:
        return gap
    return 1.0


def approach(steps: Iterable[Step], estimate: float) -> Array:
    """The end of a few steps, as a start for another solve. Nothing is claimed of it."""
    for step in islice(steps, MAX_APPROACH_STEPS):
        if step.estimate <= estimate:
            break
    return step.theta
