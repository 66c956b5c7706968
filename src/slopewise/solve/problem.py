"""What a solver is asked, and what it answers."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise import progress
from slopewise.arrays import EPSILON, Array, quantile, row_sums, to_device_of
from slopewise.data.block import Block
from slopewise.errors import NotFinite
from slopewise.losses import Huber, Loss, Poisson, Quantile, SmoothedPinball, Squared
from slopewise.penalties import ElasticNet
from slopewise.solve.basis import MAX_GROWTH, TAME_GROWTH, Basis
from slopewise.solve.design import Design

if TYPE_CHECKING:
    from slopewise.solve.curvature import Factored

#: The gap is relative to the objective, but to no less than this share of the intercept-only one,
#: so that a perfect fit has a gap at all.
GAP_FLOOR = 1e-6
#: A relative gap below this is rounding, and is reported as 0.
ROUNDING = 1e-15
#: Beyond this many parameters a matrix over them takes too long to factor, and none is formed.
MAX_FACTORED = 4096
#: A level with less than this share of the rows is rare.
RARE = 0.001


class Point(NamedTuple):
    """The objective at `theta`. The gradient includes the ridge penalty but not the L1 one."""

    theta: Array
    cost: float
    objective: float
    gradient: Array


@dataclass(eq=False)
class Problem:
    """Minimise mean loss + l1·|theta| + ridge·theta²/2. Both vectors have 0 for the intercept."""

    design: Design
    loss: Loss
    l1: Array | None = None
    ridge: Array | None = None
    #: `basis` takes a pass, which a solver can spare by handing on that of a like problem.
    known_basis: Basis | None = field(default=None, init=False)

    def with_penalty(self, penalty: ElasticNet, alpha: float) -> Problem:
        design = self.design
        if isinstance(self.loss, Squared) and design.gram_is_cheap:
            design.normal_equations()  # the one pass that it needs gives the scales too
        scale = np.zeros(design.width + 1)
        scale[1:] = design.spread if penalty.standardize else 1.0
        l1, ridge = penalty.strengths(alpha * self.loss.penalty_factor, scale)
        return self.changed(l1=l1 if l1.any() else None, ridge=ridge if ridge.any() else None)

    def changed(self, **fields: Any) -> Problem:
        """The same data under other penalties, or a like loss, with what is known carried over."""
        other = replace(self, **fields)
        vars(other).update({key: vars(self)[key] for key in ("start", "null") if key in vars(self)})
        return other

    @property
    def outputs(self) -> int:
        return len(self.design.mean)

    @property
    def has_penalty(self) -> bool:
        return self.l1 is not None or self.ridge is not None

    @property
    def wide(self) -> bool:
        """Whether to do without a Gram matrix."""
        design = self.design
        cheaper = self.has_penalty and design.width > max(300, 2 * design.count)
        return design.width >= MAX_FACTORED or cheaper

    @cached_property
    def may_separate(self) -> bool:
        """Whether, but for an L1 penalty, the cost may fall for ever along some direction."""
        return self.loss.separable and (self.ridge is None or not self.ridge[1:].all())

    @cached_property
    def factorable(self) -> bool:
        """Whether a Hessian can be formed and factored."""
        return not self.wide and self.outputs * (self.design.width + 1) <= MAX_FACTORED

    @cached_property
    def start(self) -> Array:
        """The intercept-only model."""
        design, loss = self.design, self.loss
        theta = np.zeros((self.outputs, design.width + 1))
        if design.intercept and isinstance(loss, Quantile | Huber | SmoothedPinball):
            q = getattr(loss, "q", 0.5)
            theta[:, 0] = [quantile(y, design.pilot.weights, q) for y in design.pilot.y]
        elif design.intercept:
            theta[:, 0] = loss.link(design.mean)
        return theta

    @cached_property
    def null(self) -> Array:
        """The cost of `start`, for each target."""
        design, loss, intercept = self.design, self.loss, self.start[:, :1]
        if loss.classifies:
            shares = design.mean if design.classes else np.append(1 - design.mean, design.mean)
            return np.array([-shares @ np.log(shares)])

        def cost(block: Block) -> Array:
            return block.total(
                loss.value_and_gradient(to_device_of(intercept, block.y), block.y)[0]
            )

        return design.averaged(design.rows.reduce_targets(cost))

    @cached_property
    def typical_curvature(self) -> float:
        """A rough mean of the loss's second derivative, to weigh the data against a penalty."""
        design, loss = self.design, self.loss
        if loss.classifies:
            return float(np.mean(design.mean * (1 - design.mean)))
        if isinstance(loss, Poisson):
            return float(design.mean[0])
        if isinstance(loss, Quantile | SmoothedPinball):
            return loss.height**2 / (4 * float(self.null[0]) or 1.0)
        return loss.steepest or 1.0

    @property
    def basis(self) -> Basis:
        if self.known_basis is None:
            # An interior point method needs nearly all the digits for its own weights.
            limit = TAME_GROWTH if isinstance(self.loss, Quantile) else MAX_GROWTH
            self.known_basis = Basis(self.design, self.typical_curvature, self.ridge, limit)
        return self.known_basis

    @cached_property
    def unpenalised(self) -> Array:
        """The parameters that are free to move, and have no L1 penalty to hold them at 0."""
        return np.append(self.design.intercept, self.design.spread > 0) & (self.l1 == 0)

    @cached_property
    def rare(self) -> Array | None:
        """1 for each rare level, whose rows weigh too little to stop a line search."""
        design = self.design
        if not self.loss.separable or design.count * RARE < 1:
            return None
        rare = design.indicators & (design.moments[0] < RARE)
        return np.append(0.0, rare) if rare.any() else None

    def costs(self, theta: Array) -> Array:
        """One pass: the cost of each target."""
        loss = self.loss
        return self.design.rows.reduce(lambda b: b.fitted(loss, theta)[1]) / self.design.weight

    def sums(self, theta: Array) -> tuple[Array, Array]:
        """One pass: the cost of each target, and the gradient of their sum."""
        loss = self.loss

        def on_block(block: Block) -> tuple[Array, Array]:
            _, cost, slope = block.fitted(loss, theta)
            return cost, block.rmatvec(slope)

        cost, gradient = self.design.rows.reduce(on_block)
        gradient = gradient / self.design.weight
        if not self.design.intercept:
            gradient[:, 0] = 0.0
        if self.ridge is not None:
            gradient += self.ridge * theta
        return cost / self.design.weight, gradient

    def penalty(self, theta: Array) -> Array:
        """The penalty on each output."""
        if self.ridge is None:
            return np.zeros(len(theta)) if self.l1 is None else np.dot(np.abs(theta), self.l1)
        value = 0.5 * np.dot(theta * theta, self.ridge)
        return value if self.l1 is None else value + np.dot(np.abs(theta), self.l1)

    def objectives(self, theta: Array, costs: Array) -> Array:
        """From the cost of each target."""
        if not self.has_penalty:
            return costs
        penalty = self.penalty(theta)
        return costs + (penalty.sum() if self.design.classes else penalty)

    def at(self, theta: Array) -> Point:
        costs, gradient = self.sums(theta)
        finite = math.isfinite(row_sums(gradient.ravel()))
        objective = self.objectives(theta, costs).item() if finite else math.inf
        return Point(theta, costs.item(), objective, gradient)

    def first_point(self, theta: Array) -> Point:
        """Unlike a trial step, a start that is not finite can only be the data's fault."""
        point = self.at(theta)
        if not math.isfinite(point.objective):
            raise NotFinite
        return point

    def useful_point(self, theta: Array) -> Point | None:
        """The point, unless it is worse than `start`, as rows that a sample missed can make it."""
        point = self.at(theta)
        return point if point.objective <= self.null[0] else None

    def gap_unit(self, objective: float, target: int = 0) -> float:
        """What a target's gap is a share of."""
        return max(objective, GAP_FLOOR * self.null.item(target), 1e-300)

    def gap(self, excess: Array, objective: Array) -> float:
        """The worst target's excess over the optimum, relative to its objective."""
        each = enumerate(zip(excess.tolist(), objective.tolist(), strict=True))
        return max(max(over, 0.0) / self.gap_unit(own, target) for target, (over, own) in each)


class Trace:
    """The steps of one solve."""

    def __init__(self) -> None:
        self.began = time.perf_counter()
        self.thetas: list[Array] = []
        self.costs: list[float] = []
        self.seconds: list[float] = []

    def add(self, theta: Array, cost: float, gap: float) -> None:
        self.thetas.append(theta)
        self.costs.append(cost)
        self.seconds.append(time.perf_counter() - self.began)
        progress.tell(gap=gap)


@dataclass(eq=False)
class Solution:
    """The end of a solve, in the coordinates of the problem's design."""

    problem: Problem
    theta: Array
    cost: float
    gap: float
    trace: Trace
    #: The last inverse Hessian that the solver had.
    hessian: Factored | None = None
    #: Whether the optimum is known to be finite.
    finite: bool = True
    #: The inverse Hessian at `theta` itself and in full precision, if the solver had that.
    exact_hessian: Factored | None = None
    #: The columns given a weak ridge because they separate, and the cost approached without it.
    separating: list[int] = field(default_factory=list)
    infimum: float | None = None
    #: The point whose scores the blocks remember, if it is `theta` but for the last few digits.
    scored: Array | None = None
    #: As in `Basis`.
    redundant: dict[int, list[int]] = field(default_factory=dict)

    def costs(self) -> Array:
        """The cost of each target."""
        problem, design = self.problem, self.problem.design
        single = len(self.theta) == 1 or design.classes
        costs = np.array([self.cost]) if single else problem.costs(self.theta)
        if not isinstance(problem.loss, Squared):
            return costs
        level = design.mean if design.y_shift is None else design.mean + design.y_shift
        return costs * (costs > EPSILON**2 * (level**2 + problem.null))  # less is a perfect fit
