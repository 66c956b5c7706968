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
from slopewise.solve.hessian import Cholesky, Hessian
from slopewise.solve.problem import Curvature, Problem
from slopewise.solve.schur import Schur

MAX_STEPS = 700
#: A relative gap below this is rounding, and is reported as 0.
ROUNDING = 1e-15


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


class Separation(NamedTuple):
    """What is known of a cost without a finite optimum."""

    #: Marks the parameters, in the data's own units, that have a finite limit. For softmax, that
    #: is relative to the other marked classes.
    identified: Array
    #: Of the standardised ridge that holds the columns of the others.
    alpha: float
    #: The fit in the limit, if it was asked for or came for free.
    limit: Result | None

    @property
    def columns(self) -> list[int]:
        return np.flatnonzero(~self.identified[:, 1:].all(axis=0)).tolist()


@dataclass(frozen=True, eq=False)
class Result:
    """The end of a solve, in the coordinates of the problem's design."""

    problem: Problem
    theta: Array
    cost: float
    #: Unless measured it is 1, which holds for any point since no cost is negative.
    gap: float
    reason: Literal["converged", "no further step", "out of steps"]
    finite: bool
    hessian: Hessian | None
    evaluated: Array | None
    #: The parameters, cost and seconds at each step.
    history: list[tuple[Array, float, float]]
    separation: Separation | None = None

    @property
    def converged(self) -> bool:
        return self.reason == "converged"

    @property
    def separating(self) -> list[int]:
        return self.separation.columns if self.separation else []

    @property
    def basis(self) -> Basis:
        return (self.hessian and self.hessian.basis) or self.problem.basis

    @property
    def redundant(self) -> dict[int, list[int]]:
        return self.hessian.redundant if self.hessian else {}

    def exact_hessian(self) -> Cholesky | Schur:
        """At `theta`, of all the rows and in full precision."""
        last = self.hessian
        if isinstance(last, Cholesky | Schur) and last.is_exact(self.problem, self.theta):
            return last
        return self.hessian_with(self.problem.curvature(self.theta))

    def hessian_with(self, curvature: Curvature) -> Cholesky | Schur:
        """Over the columns that the fit found independent."""
        if not self.problem.design.eliminated:
            return Cholesky.at(self.problem, curvature, self.basis)
        last = self.hessian if isinstance(self.hessian, Schur) else Schur.of_gram(self.problem)
        return Schur(self.problem, curvature, last.independent)

    def costs(self) -> Array:
        """The cost of each target."""
        problem, design = self.problem, self.problem.design
        single = len(self.theta) == 1 or design.classes
        costs = np.array([self.cost]) if single else problem.costs(self.theta)
        if not problem.loss.quadratic:
            return costs
        level = design.target_mean
        return costs * (costs > EPSILON**2 * (level**2 + problem.null))  # less is a perfect fit


def minimise(problem: Problem, steps: Iterable[Step], tol: float, most: int = 0) -> Result:
    history: list[tuple[Array, float, float]] = []
    began = time.perf_counter()
    reason: Literal["converged", "no further step", "out of steps"] = "no further step"
    for step in steps:
        if not history or step.theta is not history[-1][0]:
            history.append((step.theta, step.cost, time.perf_counter() - began))
            progress.tell(gap=min(step.estimate, 1.0))
        if step.gap <= tol or len(history) > (most or MAX_STEPS):
            reason = "converged" if step.gap <= tol else "out of steps"
            break
    gap = 0.0 if step.gap < ROUNDING else step.gap if step.gap < 1 else 1.0
    finite = step.finite and reason == "converged"
    return Result(
        problem, step.theta, step.cost, gap, reason, finite, step.hessian, step.evaluated, history
    )


def approach(steps: Iterable[Step], estimate: float) -> Array:
    """The end of a few steps, as a start for another solve. Nothing is claimed of it."""
    for step in islice(steps, 13):
        if step.estimate <= estimate:
            break
    return step.theta
