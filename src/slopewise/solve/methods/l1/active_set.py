"""The minimum of a quadratic plus an L1 penalty, exactly, by guessing the signs.

Given the signs, the minimum is one linear solve. Unlike coordinate descent, this does not slow down
on correlated columns, and from a warm start one or two solves are usually enough.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from slopewise.arrays import Array
from slopewise.solve import tuning
from slopewise.solve.methods.l1.thresholding import rough_minimum

#: A slope that exceeds the penalty by less than this share of it does so by rounding.
KKT_ROUNDING = 1e-11
#: Added to the diagonal, relatively. Among dependent columns, a step then runs on to the next zero.
JITTER = 1e-13
#: A step that would take coefficients through zero is tried at these lengths, with those cut off.
LENGTHS = [0.5**halvings for halvings in range(12)]


class QuadraticModel(Protocol):
    """A Hessian that can be solved for any subset of the parameters."""

    diagonal: Array
    #: How often the signs may be guessed.
    rounds: int

    def matvec(self, vector: Array) -> Array: ...

    def solve(self, gradient: Array, free: Array) -> Array:
        """The Newton step of the parameters that `free` marks, with the others held."""


class Formed:
    """A matrix over the flattened parameters.

    It keeps no factor: the whole may be singular, and each guess solves for another subset.
    """

    rounds = 5000

    def __init__(self, matrix: Array, outputs: int = 1) -> None:
        diagonal = matrix.diagonal()
        self.matrix = matrix
        self.diagonal = diagonal.reshape(outputs, -1)
        self._scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
        self._correlation = matrix * self._scale * self._scale[:, None]
        self._correlation.flat[:: len(matrix) + 1] += JITTER

    def matvec(self, vector: Array) -> Array:
        return np.dot(self.matrix, vector.ravel()).reshape(vector.shape)

    def solve(self, gradient: Array, free: Array) -> Array:
        (chosen,) = free.ravel().nonzero()
        scale = self._scale[chosen]
        matrix = self._correlation.take(chosen, axis=0).take(chosen, axis=1)
        step = np.zeros(gradient.shape)
        step.put(chosen, scale * np.linalg.solve(matrix, scale * gradient.take(chosen)))
        return step

    def rough_minimum(self, theta: Array, gradient: Array, l1: Array, unpenalised: Array) -> Array:
        """For one output."""
        scale = self._scale
        free = np.flatnonzero(unpenalised)
        scaled = rough_minimum(
            self._correlation, theta[0] / scale, gradient[0] * scale, l1 * scale, free
        )
        return scaled[None] * scale


def kkt_violations(theta: Array, gradient: Array, l1: Array) -> Array:
    """By how much each zero's slope exceeds the penalty that holds it there."""
    is_held = (theta == 0) & (l1 > 0)
    return np.where(is_held, np.abs(gradient) - l1 * (1 + KKT_ROUNDING), 0.0)


def minimum(
    model: QuadraticModel, theta: Array, gradient: Array, l1: Array, unpenalised: Array
) -> tuple[Array, float]:
    """The minimiser, from `theta` where the quadratic has slope `gradient`, and what it gains."""
    theta, gradient, gained = _warmed(model, theta, gradient, l1, unpenalised)
    has_curvature = model.diagonal > 0
    signs_held = False
    for guess in range(model.rounds):
        free = (theta != 0) | unpenalised
        signs = np.sign(theta)
        step = None
        # While the last guess is still shedding columns, new ones would only be shed again.
        if signs_held or guess == 0:
            violations = np.where(has_curvature, kkt_violations(theta, gradient, l1), 0.0)
            step = _widened_step(model, gradient, l1, free, signs, violations)
        if step is None:
            if signs_held:  # and no zero wants to move
                break
            step = -model.solve(gradient + l1 * signs, free)

        crossing = l1 * signs * (theta + step) < 0
        signs_held = not np.count_nonzero(crossing)
        trials: Iterable[Array]
        if signs_held:
            trials = [theta + step]
        else:
            trials = _cut_short(theta, step, crossing)
        for trial in trials:
            trial_gradient, gain = _move(model, theta, gradient, l1, trial)
            if gain > 0:
                break
        theta, gradient = trial, trial_gradient
        gained += gain
    return theta, gained


def _warmed(
    model: QuadraticModel, theta: Array, gradient: Array, l1: Array, unpenalised: Array
) -> tuple[Array, Array, float]:
    """A better start where many zeros want to move, with its gradient and its gain.

    Not for softmax, where soft thresholding would spread each effect over all the classes.
    """
    if not isinstance(model, Formed) or len(theta) > 1:
        return theta, gradient, 0.0
    if np.count_nonzero(kkt_violations(theta, gradient, l1) > 0) <= tuning.MAX_ENTERING:
        return theta, gradient, 0.0
    guess = model.rough_minimum(theta, gradient, l1, unpenalised)
    guess_gradient, gain = _move(model, theta, gradient, l1, guess)
    if gain > 0:
        return guess, guess_gradient, gain
    return theta, gradient, 0.0


def _widened_step(
    model: QuadraticModel, gradient: Array, l1: Array, free: Array, signs: Array, violations: Array
) -> Array | None:
    """The step that also frees the zeros of largest violation, or None if none will move."""
    entering = violations > 0
    room = max(tuning.MAX_ENTERING, int(np.count_nonzero(free)))
    if np.count_nonzero(entering) > room:
        standardised = np.where(entering, violations / np.sqrt(model.diagonal), 0.0)
        entering = standardised >= np.partition(standardised, -room, axis=None)[-room]
    while np.count_nonzero(entering):
        guessed_signs = np.where(entering, -np.sign(gradient), signs)
        step = -model.solve(gradient + l1 * guessed_signs, free | entering)
        goes_wrong_way = entering & (step * guessed_signs <= 0)
        if not np.count_nonzero(goes_wrong_way):
            return step
        entering &= ~goes_wrong_way
    return None


def _cut_short(theta: Array, step: Array, crossing: Array) -> Iterator[Array]:
    """Ever shorter steps, on which the `crossing` coefficients stop at zero.

    The last goes only as far as the first zero, and always gains.
    """
    lengths_to_zero = np.where(crossing, -theta / step, np.inf)
    first_zero = lengths_to_zero.min()
    beyond_first_zero = [length for length in LENGTHS if length > first_zero]
    for length in [*beyond_first_zero, first_zero]:
        yield np.where(lengths_to_zero > length, theta + length * step, 0.0)


def _move(
    model: QuadraticModel, theta: Array, gradient: Array, l1: Array, target: Array
) -> tuple[Array, float]:
    """The gradient at `target`, and what is gained by going there from `theta`."""
    change = target - theta
    gradient_change = model.matvec(change)
    quadratic_rise = float(np.vdot(change, gradient + 0.5 * gradient_change))
    penalty_rise = sum(np.dot(np.abs(target) - np.abs(theta), l1).tolist())
    return gradient + gradient_change, -quadratic_rise - penalty_rise
