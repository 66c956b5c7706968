"""One step of gradient descent, as PyTorch takes it. Works on arrays and on single numbers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8


class UpdateRule(NamedTuple):
    """Which terms a step has. The compiled loops are specialised for each rule."""

    adam: bool
    momentum: bool
    ridge: bool
    l1: bool


def update(
    rule: UpdateRule,
    value: Any,
    gradient: Any,
    first: Any,
    second: Any,
    rate: Any,
    momentum: float,
    ridge: Any,
    l1: Any,
    corrections: tuple[float, float],
) -> tuple[Any, Any, Any]:
    """The next value, and the next `first` and `second` moments of the gradient.

    For momentum, `first` is the velocity. `corrections` are Adam's `bias_corrections`.
    """
    if rule.ridge:
        gradient = gradient + ridge * value
    if rule.adam:
        first = BETA1 * first + (1 - BETA1) * gradient
        second = BETA2 * second + (1 - BETA2) * gradient * gradient
        rate = rate / (np.sqrt(second / corrections[1]) + ADAM_EPSILON)
        gradient = first / corrections[0]
    elif rule.momentum:
        first = momentum * first + gradient
        gradient = first
    value = value - rate * gradient
    if rule.l1:
        # Soft thresholding. Momentum multiplies a steady gradient by 1 / (1 − momentum), so the
        # threshold grows by as much.
        threshold = rate * l1 / (1 - momentum)
        value = value - np.minimum(np.maximum(value, -threshold), threshold)
    return value, first, second


def bias_corrections(steps: int) -> tuple[float, float]:
    """Adam's running means start at zero, and after `steps` steps are short by these factors."""
    return 1 - BETA1**steps, 1 - BETA2**steps
