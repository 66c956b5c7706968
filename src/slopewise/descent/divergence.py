"""The one rule for "diverged", which `fit` and the playground share.

A run has diverged when its weights grow without bound. A cost that is merely high is not enough,
since it may come back: the verdict on a run must not depend on where it was stopped.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.solve.problem import Problem

#: A cost this many times the starting one ends the run at once.
BLOWN_UP = 1e12
#: An epoch that costs more than this is not even kept.
OVERFLOWING = 1e100
#: A run in batches that ends this many times above its start is followed for some more epochs, to
#: see whether it blows up or comes back.
SUSPECT = 100
FOLLOW_UP_EPOCHS = 30
#: A relative change below this may be rounding.
ROUNDING = 1e-9


@dataclass(frozen=True)
class DivergenceRule:
    """For runs of one method on one problem. `lr=None` stands for an automatic, safe rate."""

    problem: Problem
    batch: int | None
    adam: bool
    momentum: float

    @property
    def is_linear(self) -> bool:
        """Whether every epoch applies the same linear map to the distance from the optimum."""
        return self.problem.loss.quadratic and not self.batch and not self.adam

    @property
    def needs_follow_up(self) -> bool:
        """Whether the map is linear but random, so that only the run itself shows if it grows."""
        return self.problem.loss.quadratic and bool(self.batch) and not self.adam

    @cached_property
    def max_curvature(self) -> float:
        """λ, the largest eigenvalue of the Hessian on the columns as they are."""
        width = self.problem.design.width
        return rates.max_curvature(
            self.problem, self.batch, centre=np.zeros(width), scale=np.ones(width)
        )

    @property
    def stable_rate(self) -> float:
        """2(1 + momentum) / λ, for the largest curvature λ. A linear run diverges exactly above it.
        For other losses λ is an upper bound, so larger rates may work too."""
        return 2 * (1 + self.momentum) / self.max_curvature

    def can_explode(self, lr: float | None) -> bool:
        """Adam's steps have a bounded length. So have those on a loss with a bounded slope, such as
        the logistic, unless a ridge overshoots. Such runs bounce, but cannot grow geometrically."""
        loss = self.problem.loss
        if self.adam:
            return False
        if loss.quadratic or (loss.smooth and loss.curvature_bound is None):
            return True
        ridge = float(np.max(self.problem.penalty.diagonal()))
        if not self.problem.design.classes:
            ridge /= self.problem.outputs
        return lr is not None and lr * ridge > 2 * (1 + self.momentum)

    def baseline(self, start: float) -> float:
        """The cost at the start, or that of predicting a constant if it is larger."""
        return max(start, float(self.problem.null.mean()), 1e-200)

    def ceiling(self, lr: float | None, start: float) -> float:
        """The cost above which a run is ended."""
        if self.can_explode(lr):
            return min(BLOWN_UP * self.baseline(start), np.finfo(float).max)
        return max(OVERFLOWING, min(start, np.finfo(float).max))

    def is_suspect(self, start: float, costs: Array) -> Array:
        """Which costs are far above the start, or NaN."""
        return ~(costs <= SUSPECT * self.baseline(start))

    def diverged_from(self, lr: float | None, costs: Array) -> int | None:
        """The fewest epochs with which this run counts as diverged, if `costs` show that it does.

        They start with epoch 0, and may go on into a follow-up.
        """
        if self.is_linear and lr is not None:
            risen = ~(costs <= np.minimum.accumulate(costs) * (1 + ROUNDING))
            if self.problem.wide or self.problem.penalty:  # λ is then only an upper bound
                risen = self.is_suspect(costs[0], costs)
            if risen.any() and lr > self.stable_rate * (1 + ROUNDING):
                return int(risen.argmax())
        above_ceiling = ~(costs <= self.ceiling(lr, costs[0]))
        if not above_ceiling.any():
            return None
        blow_up = int(above_ceiling.argmax())
        if blow_up == 0 or not self.needs_follow_up:
            return blow_up
        # A shorter run has diverged too, if it ends suspect and its follow-up reaches the blow-up.
        is_low = ~self.is_suspect(costs[0], costs[:blow_up])
        last_low = int(np.flatnonzero(is_low)[-1])
        return max(last_low + 1, blow_up - FOLLOW_UP_EPOCHS)


def has_overshot(costs: Array, null: float) -> bool:
    """Whether a run ends clearly worse off than it began, and than predicting a constant."""
    return bool(costs[-1] > 2 * max(costs[0], null))
