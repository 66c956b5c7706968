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
from slopewise.solve.design import Design

#: The gap is relative to the objective, but to no less than this share of the intercept-only one,
#: so that a perfect fit has a gap at all.
GAP_FLOOR = 1e-6
#: Beyond this many parameters a matrix over them takes too long to factor, and none is formed.
MAX_FACTORED = 4096
#: A level with less than this share of the rows is rare, and its step is kept below RARE_STEP.
RARE, RARE_STEP = 0.001, 6.0


class Point(NamedTuple):
    """The objective at `theta`. The gradient includes the quadratic penalty but not the L1 one."""

    theta: Array
    cost: float
    objective: float
    gradient: Array


@dataclass(frozen=True, eq=False)
class Curvature:
    """The second derivative of each row's loss at `theta`, or without one `constant` for all.

    It holds no rows, so it can be sent to wherever they are.
    """

    loss: Loss
    theta: Array | None
    damping: float = 0.0
    constant: float = 0.0

    def __call__(self, block: Block, keep: bool = True) -> Any:
        if self.theta is None:
            return self.constant
        scores, _, slope = block.evaluate(self.loss, self.theta, keep)
        if self.damping:
            return self.loss.damped_curvature(scores, block.y, slope, self.damping)
        return self.loss.curvature(scores, block.y, slope)

    def times(self, values: Any, change: Array) -> Array:
        """The change of the slopes for a `change` of the scores, given this block's `values`."""
        return values * change if self.theta is None else self.loss.hessian_product(values, change)


class Independent(NamedTuple):
    """Which parameters beside the eliminated levels are free, by their places among those."""

    kept: Array
    #: As in `Basis`, with `null_space` over the other parameters.
    redundant: dict[int, list[int]]
    null_space: Array
    #: The Schur complement S's diagonal at constant curvature, and whether cancellation spoils S.
    diagonal: Array
    delicate: bool
    #: Whether the levels leave so much of each column that S hardly suffers from a rough Γ.
    ample: bool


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
        design = self.design
        if self.loss.quadratic and design.gram_is_cheap:
            design.normal_equations()  # the one pass that it needs gives the scales too
        scale = np.zeros(design.width + 1)
        scale[1:] = design.spread if penalty.standardize else 1.0
        scale[len(scale) - design.absorbed :] = 0.0
        return self.changed(
            penalty=self.penalty + penalty.over(scale, alpha * self.loss.penalty_factor)
        )

    def changed(self, **fields: Any) -> Problem:
        """Under another penalty, or a like loss, with the intercept-only fit carried over."""
        other = replace(self, **fields)
        vars(other).update({key: vars(self)[key] for key in ("start", "null") if key in vars(self)})
        return other

    @property
    def outputs(self) -> int:
        return len(self.design.mean)

    @property
    def wide(self) -> bool:
        """Whether to do without a Gram matrix."""
        design = self.design
        cheaper = design.width > max(tuning.WIDE_COLUMNS, 2 * design.count) and bool(self.penalty)
        cheaper = cheaper and not design.smooths
        many = design.width >= MAX_FACTORED or bool(design.eliminated)
        return many or (cheaper and not self.given_basis)

    @cached_property
    def may_separate(self) -> bool:
        """Whether the cost may fall for ever along some direction."""
        penalty = self.penalty
        if not self.loss.separable or penalty.l1 is not None:
            return False
        return not (penalty and np.all(np.asarray(penalty.diagonal())[1:]))

    @cached_property
    def factorable(self) -> bool:
        """Whether a Hessian can be formed and factored."""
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
        return self.loss.null_cost(
            self.design, self.start[:, :1] if self.design.intercept else None
        )

    @cached_property
    def typical_curvature(self) -> float:
        return self.loss.typical_curvature(self.design, lambda: float(self.null[0]))

    @cached_property
    def basis(self) -> Basis:
        # An interior point method needs nearly all the digits for its own weights.
        limit = MAX_VIF if self.loss.smooth else TAME_VIF
        return self.given_basis or Basis(self.design, self.typical_curvature, self.penalty, limit)

    @cached_property
    def unpenalised(self) -> Array:
        """The parameters that are free to move, and have no L1 penalty to hold them at 0."""
        return np.append(self.design.intercept, self.design.spread > 0) & (self.penalty.l1 == 0)

    def curvature(self, theta: Array, damping: float = 0.0) -> Curvature:
        return Curvature(self.loss, theta, damping)

    def diagonal_floor(self, gradient: Array) -> Array | None:
        """The least curvature that keeps each rare level's step below `RARE_STEP`.

        Far out, the loss is straight and Newton's step huge, yet those rows weigh too little to
        stop a line search.
        """
        return None if self._rare is None else self._rare * np.abs(gradient) / RARE_STEP

    @cached_property
    def _rare(self) -> Array | None:
        design = self.design
        if self.sampled or not self.loss.separable or design.count * RARE < 1:
            return None
        rare = design.indicators & (design.moments[0] < RARE)
        return np.append(0.0, rare) if rare.any() else None

    def costs(self, theta: Array) -> Array:
        """One pass: the cost of each target."""
        loss = self.loss
        return self.design.rows.reduce(lambda b: b.evaluate(loss, theta).cost) / self.design.weight

    def sums(self, theta: Array) -> tuple[Array, Array]:
        """One pass: the cost of each target, and the gradient of their sum."""
        loss = self.loss

        def on_block(block: Block) -> tuple[Array, Array]:
            _, cost, slope = block.evaluate(loss, theta)
            return cost, block.rmatvec(slope)

        known, key = self.design.last_sums, (id(loss), theta.tobytes())
        if key not in known:
            known.clear()
            known[key] = loss, *self.design.rows.reduce(on_block)
        _, cost, gradient = known[key]
        gradient = gradient / self.design.weight
        if not self.design.intercept:
            gradient[:, 0] = 0.0
        if self.penalty.ridge is not None:
            gradient += self.penalty.matvec(theta)
        return cost / self.design.weight, gradient

    def objectives(self, theta: Array, costs: Array) -> Array:
        """From the cost of each target."""
        if not self.penalty:
            return costs
        penalty = self.penalty.value(theta)
        return costs + (penalty.sum() if self.design.classes else penalty)

    def at(self, theta: Array) -> Point:
        """With several targets, of their sum."""
        costs, gradient = self.sums(theta)
        cost = objective = sum(costs.tolist())
        if self.penalty:
            objective += sum(self.penalty.value(theta).tolist())
        finite = math.isfinite(row_sums(gradient.ravel()))
        return Point(theta, cost, objective if finite else math.inf, gradient)

    def first_point(self, theta: Array | None) -> Point:
        """At `theta`, unless `start` is better, as rows that a sample missed can make it."""
        if theta is not None and (point := self.at(theta)).objective <= self.null.sum():
            return point
        point = self.at(self.start)
        if not math.isfinite(point.objective):  # unlike in a trial step, the data is at fault
            raise NotFinite
        return point

    def gap_unit(self, objective: float, target: int = 0) -> float:
        """What a target's gap is a share of."""
        return max(objective, GAP_FLOOR * self.null.item(target), 1e-300)

    def gap(self, excess: Array, objective: Array) -> float:
        """The worst target's excess over the optimum, relative to its objective."""
        each = enumerate(zip(excess.tolist(), objective.tolist(), strict=True))
        return max(max(over, 0.0) / self.gap_unit(own, target) for target, (over, own) in each)
