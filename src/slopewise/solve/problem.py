"""What a solver is asked: a loss and a penalty on a design."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, row_sums
from slopewise.data.block import Block
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.penalties import NO_PENALTY, ElasticNet, Penalty
from slopewise.solve import tuning
from slopewise.solve.basis import MAX_VIF, TAME_VIF, Basis
from slopewise.solve.curvature import Curvature
from slopewise.solve.design import Design
from slopewise.solve.redundancy import Independent

#: Keeps a divisor or the argument of a logarithm from being 0, and changes no other number.
TINY = 1e-300
#: The gap is relative to the objective, but to no less than this share of the intercept-only one,
#: so that a perfect fit has a gap at all.
GAP_FLOOR = 1e-6
#: Beyond this many parameters a matrix over them takes too long to factor, and none is formed.
MAX_FACTORED = 4096
#: A level with less than this share of the rows weighs too little to stop a line search.
RARE_SHARE = 0.001
#: So its step is kept below this many units of score.
MAX_RARE_STEP = 6.0


class Point(NamedTuple):
    """The objective at `theta`. The gradient includes the quadratic penalty but not the L1 one."""

    theta: Array
    cost: float
    objective: float
    gradient: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the weighted mean of the loss, plus the penalty."""

    design: Design
    loss: Loss
    penalty: Penalty = NO_PENALTY
    #: That of a like problem, to spare a pass or to keep its redundant columns out.
    given_basis: Basis | None = None
    #: The same where levels are eliminated.
    given_independent: Independent | None = None
    #: Whether its rows are a sample, and its fit only a start.
    sampled: bool = False

    def with_penalty(self, penalty: ElasticNet, alpha: float) -> Problem:
        """With a user's penalty added to its own. The intercept and absorbed levels go free."""
        design = self.design
        if self.loss.quadratic and design.gram_is_cheap:
            design.normal_equations()  # the one pass that it needs gives the scales too
        scale = np.zeros(design.width + 1)
        scale[1:] = 1.0
        if penalty.standardize:
            scale[1:] = design.spread
        scale[len(scale) - design.absorbed :] = 0.0
        added = penalty.over(scale, alpha * self.loss.penalty_factor)
        return self.changed(penalty=self.penalty + added)

    def changed(self, **fields: Any) -> Problem:
        """Under another penalty, or a like loss, with the intercept-only fit carried over."""
        other = replace(self, **fields)
        for cached in ("start", "null"):
            if cached in vars(self):
                vars(other)[cached] = vars(self)[cached]
        return other

    @property
    def outputs(self) -> int:
        return len(self.design.mean)

    @property
    def wide(self) -> bool:
        """Whether to do without a Gram matrix."""
        design = self.design
        if design.width >= MAX_FACTORED or design.eliminated:
            return True
        if not self.penalty or design.smooths or self.given_basis:
            return False
        return design.width > max(tuning.WIDE_COLUMNS, 2 * design.count)

    @cached_property
    def may_separate(self) -> bool:
        """Whether the cost may fall for ever along some direction."""
        if not self.loss.separable or self.penalty.l1 is not None:
            return False
        if not self.penalty:
            return True
        return not np.all(np.asarray(self.penalty.diagonal())[1:])

    @cached_property
    def factorable(self) -> bool:
        """Whether a Hessian can be formed and factored whole."""
        return not self.wide and self.outputs * (self.design.width + 1) <= MAX_FACTORED

    @cached_property
    def start(self) -> Array:
        """The intercept-only model."""
        theta = np.zeros((self.outputs, self.design.width + 1))
        if self.design.intercept:
            theta[:, 0] = self.loss.intercept_only(self.design)
        return theta

    @cached_property
    def null(self) -> Array:
        """The cost of `start`, for each target."""
        intercepts = None
        if self.design.intercept:
            intercepts = self.start[:, :1]
        return self.loss.null_cost(self.design, intercepts)

    @cached_property
    def typical_curvature(self) -> float:
        return self.loss.typical_curvature(self.design, lambda: float(self.null[0]))

    @cached_property
    def basis(self) -> Basis:
        if self.given_basis:
            return self.given_basis
        # An interior point method needs nearly all the digits for its own weights.
        vif_limit = TAME_VIF
        if self.loss.smooth:
            vif_limit = MAX_VIF
        return Basis(self.design, self.typical_curvature, self.penalty, vif_limit)

    @cached_property
    def unpenalised(self) -> Array:
        """The parameters that are free to move, and have no L1 penalty to hold them at 0."""
        can_move = np.append(self.design.intercept, self.design.spread > 0)
        return can_move & (self.penalty.l1 == 0)

    def curvature(self, theta: Array, damping: float = 0.0) -> Curvature:
        return Curvature(self.loss, theta, damping)

    def diagonal_floor(self, gradient: Array) -> Array | None:
        """The least curvature that keeps each rare level's step below `MAX_RARE_STEP`.

        Far out, the loss is straight and Newton's step is huge.
        """
        if self._is_rare is None:
            return None
        return np.where(self._is_rare, np.abs(gradient) / MAX_RARE_STEP, 0.0)

    @cached_property
    def _is_rare(self) -> Array | None:
        """Marks the parameters of rare levels, if there are any and the loss has straight tails."""
        design = self.design
        if self.sampled or not self.loss.separable or design.count * RARE_SHARE < 1:
            return None
        is_rare = design.indicators & (design.moments[0] < RARE_SHARE)
        if not is_rare.any():
            return None
        return np.append(False, is_rare)

    def costs(self, theta: Array) -> Array:
        """One pass: the cost of each target."""
        loss = self.loss
        summed = self.design.rows.reduce(lambda block: block.evaluate(loss, theta).cost)
        return summed / self.design.weight

    def sums(self, theta: Array) -> tuple[Array, Array]:
        """One pass: the cost of each target, and the gradient of their sum."""
        design, loss = self.design, self.loss

        def on_block(block: Block) -> tuple[Array, Array]:
            _, cost, slope = block.evaluate(loss, theta)
            return cost, block.rmatvec(slope)

        key = id(loss), theta.tobytes()
        if key not in design.last_sums:
            design.last_sums.clear()
            design.last_sums[key] = loss, *design.rows.reduce(on_block)
        _, cost, gradient = design.last_sums[key]
        gradient = gradient / design.weight
        if not design.intercept:
            gradient[:, 0] = 0.0
        if self.penalty.ridge is not None:
            gradient += self.penalty.matvec(theta)
        return cost / design.weight, gradient

    def objectives(self, theta: Array, costs: Array) -> Array:
        """From the cost of each target."""
        if not self.penalty:
            return costs
        penalties = self.penalty.value(theta)
        if self.design.classes:  # all the outputs belong to one target
            return costs + penalties.sum()
        return costs + penalties

    def at(self, theta: Array) -> Point:
        """One pass. With several targets, the point is that of their sum."""
        costs, gradient = self.sums(theta)
        cost = sum(costs.tolist())
        objective = cost
        if self.penalty:
            objective += sum(self.penalty.value(theta).tolist())
        if not math.isfinite(row_sums(gradient.ravel())):
            objective = math.inf
        return Point(theta, cost, objective, gradient)

    def first_point(self, theta: Array | None) -> Point:
        """At `theta`, unless `start` is better, as rows that a sample missed can make it."""
        if theta is not None:
            point = self.at(theta)
            if point.objective <= self.null.sum():
                return point
        point = self.at(self.start)
        if not math.isfinite(point.objective):  # unlike in a trial step, the data is at fault
            raise NotFinite
        return point

    def gap_unit(self, objective: float, target: int = 0) -> float:
        """What a target's gap is a share of."""
        return max(objective, GAP_FLOOR * self.null.item(target), TINY)

    def gap(self, excesses: Array, objectives: Array) -> float:
        """The worst target's excess over the optimum, relative to its objective."""
        gaps = []
        for target, objective in enumerate(objectives.tolist()):
            gaps.append(max(excesses.item(target), 0.0) / self.gap_unit(objective, target))
        return max(gaps)
