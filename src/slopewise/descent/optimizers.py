"""One step of gradient descent, as PyTorch takes it. Works on arrays and on single numbers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8


class Rule(NamedTuple):
    """Which terms a step has. The compiled loops are specialised for each rule."""

    adam: bool
    momentum: bool
    ridge: bool
    l1: bool


def update(
    rule: Rule,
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
    """The next value, with the running means of the gradient and of its square."""
    if rule.ridge:
        gradient = gradient + ridge * value
    if rule.adam:
        first = BETA1 * first + (1 - BETA1) * gradient
        second = BETA2 * second + (1 - BETA2) * gradient * gradient
        rate = rate / (np.sqrt(second / corrections[1]) + ADAM_EPSILON)
        gradient = first / corrections[0]
    elif rule.momentum:
        first = gradient = momentum * first + gradient
    value = value - rate * gradient
    if rule.l1:
        reach = rate * l1 / (1 - momentum)  # momentum multiplies a steady slope by as much
        value = value - np.minimum(np.maximum(value, -reach), reach)
    return value, first, second


def corrections(steps: int) -> tuple[float, float]:
    """Adam's running means start at zero, and after `steps` steps are short by these factors."""
    return 1 - BETA1**steps, 1 - BETA2**steps
