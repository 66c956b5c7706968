"""The minimum of a quadratic plus an L1 penalty, exactly, by guessing the signs.

Given the signs, the minimum is one linear solve. Unlike coordinate descent, this does not slow down
on correlated columns, and from a warm start one or two solves are usually enough.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from slopewise.arrays import Array
from slopewise.solve.methods.l1.thresholding import rough_minimum

#: A slope that exceeds the penalty by less than this share of it does so by rounding.
MARGIN = 1e-11
#: Added to the diagonal, relatively. Among dependent columns, a step then runs on to the next zero.
JITTER = 1e-13
#: Up to this many zeros are freed at once, or as many as are free already.
MANY = 10
#: A step that would take coefficients through zero is tried at these lengths, with those cut off.
LENGTHS = [0.5**halvings for halvings in range(12)]


class QuadraticModel(Protocol):
    diagonal: Array
    #: How often the signs may be guessed.
    rounds: int

    def matvec(self, vector: Array) -> Array: ...

    def solve(self, gradient: Array, free: Array) -> Array: ...


class Formed:
    """A matrix over the flattened parameters."""

    rounds = 5000

    def __init__(self, matrix: Array, outputs: int = 1) -> None:
        diagonal = matrix.diagonal()
        self.matrix, self.diagonal = matrix, diagonal.reshape(outputs, -1)
        self.scale = (diagonal + (diagonal <= 0)) ** -0.5
        self.unit = matrix * self.scale * self.scale[:, None]
        self.unit.flat[:: len(matrix) + 1] += JITTER

    def matvec(self, vector: Array) -> Array:
        return np.dot(self.matrix, vector.ravel()).reshape(vector.shape)

    def solve(self, gradient: Array, free: Array) -> Array:
        (chosen,), step = free.ravel().nonzero(), np.zeros(gradient.shape)
        scale, matrix = self.scale[chosen], self.unit.take(chosen, 0).take(chosen, 1)
        step.put(chosen, scale * np.linalg.solve(matrix, scale * gradient.take(chosen)))
        return step

    def rough_minimum(self, theta: Array, gradient: Array, l1: Array, unpenalised: Array) -> Array:
        scaled = theta[0] / self.scale, gradient[0] * self.scale, l1 * self.scale
        return rough_minimum(self.unit, *scaled, np.flatnonzero(unpenalised))[None] * self.scale


def kkt_violations(theta: Array, gradient: Array, l1: Array) -> Array:
    """By how much each zero's slope exceeds the penalty that holds it there."""
    return (np.abs(gradient) - l1 * (1 + MARGIN)) * ((theta == 0) & (l1 > 0))


def minimum(
    model: QuadraticModel, theta: Array, gradient: Array, l1: Array, unpenalised: Array
) -> tuple[Array, float]:
    """The minimiser, from `theta` where the quadratic has slope `gradient`, and what it gains."""
    gained, settled, curved = 0.0, False, model.diagonal > 0
    cold = np.count_nonzero(kkt_violations(theta, gradient, l1) > 0) > MANY
    # Not for softmax, where it would spread each effect over all the classes.
    if cold and isinstance(model, Formed) and len(theta) == 1:
        guess = model.rough_minimum(theta, gradient, l1, unpenalised)
        turned, gain = _at(model, theta, gradient, l1, guess)
        if gain > 0:
            theta, gradient, gained = guess, turned, gain
    for turn in range(model.rounds):
        free, sign = (theta != 0) | unpenalised, np.sign(theta)
        # While the last guess is still shedding columns, new ones would only be shed again.
        violation = kkt_violations(theta, gradient, l1) * curved if settled or not turn else None
        step = (
            None if violation is None else _widened_step(model, gradient, l1, free, sign, violation)
        )
        if step is None and settled:
            break
        if step is None:
            step = -model.solve(gradient + l1 * sign, free)
        crossing = l1 * sign * (theta + step) < 0
        settled = not np.count_nonzero(crossing)
        for moved in (theta + step,) if settled else _cut_short(theta, step, crossing):
            turned, gain = _at(model, theta, gradient, l1, moved)
            if gain > 0:
                break
        theta, gradient, gained = moved, turned, gained + gain
    return theta, gained


def _widened_step(
    model: QuadraticModel, gradient: Array, l1: Array, free: Array, sign: Array, violation: Array
) -> Array | None:
    """The step that also frees the zeros of largest `violation`, or None if none will move."""
    entering, room = violation > 0, max(MANY, int(np.count_nonzero(free)))
    if np.count_nonzero(entering) > room:
        violation = np.where(entering, violation / np.sqrt(model.diagonal), 0.0)
        entering = violation >= np.partition(violation, -room, axis=None)[-room]
    while np.count_nonzero(entering):
        guess = sign - entering * np.sign(gradient)
        step = -model.solve(gradient + l1 * guess, free | entering)
        wrong = entering & (step * guess <= 0)
        if not np.count_nonzero(wrong):
            return step
        entering ^= wrong
    return None


def _cut_short(theta: Array, step: Array, crossing: Array) -> Iterator[Array]:
    """Ever shorter steps, on which the `crossing` coefficients stop at zero.

    The last goes only as far as the first zero, and always gains.
    """
    limits = np.where(crossing, -theta / step, np.inf)
    first = limits.min()
    for length in [*(length for length in LENGTHS if length > first), first]:
        yield (theta + length * step) * (limits > length)


def _at(
    model: QuadraticModel, theta: Array, gradient: Array, l1: Array, moved: Array
) -> tuple[Array, float]:
    """The gradient at `moved`, and what is gained by going there from `theta`."""
    change = moved - theta
    turned = model.matvec(change)
    rise = float(np.vdot(change, gradient + 0.5 * turned))
    return gradient + turned, -rise - sum(np.dot(np.abs(moved) - np.abs(theta), l1).tolist())
