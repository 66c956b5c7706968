"""The minimum of a quadratic plus an L1 penalty, exactly, by guessing the signs.

Given the signs, the minimum is one linear solve. Unlike coordinate descent, this does not slow down
on correlated columns, and from a warm start one or two solves are usually enough.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from slopewise.arrays import Array

#: A slope that exceeds the penalty by less than this share of it does so by rounding.
MARGIN = 1e-9
#: Added to the diagonal, relatively. Among dependent columns, a step then runs on to the next zero.
JITTER = 1e-13


class Quadratic(Protocol):
    diagonal: Array

    def times(self, vector: Array) -> Array: ...

    def solve(self, gradient: Array, free: Array) -> Array: ...


class Explicit:
    """A matrix over the flattened parameters."""

    def __init__(self, matrix: Array, outputs: int = 1) -> None:
        self.matrix, self.diagonal = matrix, matrix.diagonal().reshape(outputs, -1)
        self.scale = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0) ** -0.5
        self.unit = matrix * self.scale * self.scale[:, None] + JITTER * np.eye(len(matrix))

    def times(self, vector: Array) -> Array:
        return np.dot(self.matrix, vector.ravel()).reshape(vector.shape)

    def solve(self, gradient: Array, free: Array) -> Array:
        chosen, step = np.flatnonzero(free), np.zeros(gradient.size)
        scale, matrix = self.scale[chosen], self.unit.take(chosen, axis=0).take(chosen, axis=1)
        step[chosen] = scale * np.linalg.solve(matrix, scale * gradient.ravel()[chosen])
        return step.reshape(gradient.shape)


def violations(theta: Array, gradient: Array, l1: Array) -> Array:
    """By how much each zero's slope exceeds the penalty that holds it there."""
    return np.where((theta == 0) & (l1 > 0), np.abs(gradient) - l1 * (1 + MARGIN), 0.0)


def minimise(
    model: Quadratic,
    theta: Array,
    gradient: Array,
    l1: Array,
    unpenalised: Array,
    rounds: int = 5000,
) -> tuple[Array, float]:
    """The minimiser, from `theta` where the quadratic has slope `gradient`, and what it gains."""
    gained, settled = 0.0, False
    reach = np.where(model.diagonal > 0, model.diagonal, np.inf) ** -0.5
    for turn in range(rounds):
        active = (theta != 0) | unpenalised
        urge = violations(theta, gradient, l1) * reach
        # While the last guess is still shedding columns, new ones would only be shed again.
        entering, room = (urge > 0) & (settled or not turn), max(10, int(active.sum()))
        if np.count_nonzero(entering) > room:
            entering = urge >= np.partition(urge, -room, axis=None)[-room]
        sign = np.where(entering, -np.sign(gradient), np.sign(theta))
        while entering.any() or not settled:
            step = -model.solve(gradient + l1 * sign, active | entering)
            wrong = entering & (step * sign <= 0)
            if not wrong.any():
                break
            entering &= ~wrong
        else:
            break

        crossing = (l1 * sign * (theta + step)) < 0
        settled = not crossing.any()
        limits = -theta / np.where(crossing, step, np.inf)
        first = 1.0 if settled else limits[crossing].min()
        # Going only as far as the first zero always gains. Try first to pass many zeros at once.
        for length in [*(t for t in 0.5 ** np.arange(12) if t > first), first]:
            moved = np.where(crossing & (limits <= length), 0.0, theta + length * step)
            turned = model.times(moved - theta)
            gain = -np.vdot(moved - theta, gradient + 0.5 * turned)
            gain -= (l1 * (np.abs(moved) - np.abs(theta))).sum()
            if gain > 0:
                break
        theta, gradient, gained = moved, gradient + turned, gained + float(gain)
    return theta, gained
