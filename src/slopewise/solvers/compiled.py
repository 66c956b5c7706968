"""The descent loops, compiled by Numba around the plain loss formulas and optimizer step.

Importing this module takes most of a second, so only long runs do.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from slopewise.arrays import Array
from slopewise.solvers.optimizers import Rule, corrections, update

#: Sums may be reordered, which lets them use vector instructions. Infinity and NaN stay as they are.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
#: Rows per tile of a full batch: its scores and slopes stay in the first-level cache.
TILE = 512

for _function in (update, corrections):
    register_jitable(**_OPTIONS)(_function)


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _normalise(scores: Array, row: int) -> None:
    """Turn one row's class scores into log-probabilities."""
    top, total = -np.inf, 0.0
    for output in range(len(scores)):
        top = max(top, scores[output, row])
    for output in range(len(scores)):
        total += np.exp(scores[output, row] - top)
    total = top + np.log(total)
    for output in range(len(scores)):
        scores[output, row] -= total


@cache
def _register(formula: Callable[..., Any]) -> None:
    register_jitable(**_OPTIONS)(formula)


def _compile(loop: Callable[..., None]) -> Callable[..., None]:
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(loop)


@cache
def mini_batches(formula: Any, coupled: bool, rule: Rule, single: bool) -> Callable[..., None]:
    """The loop over the batches of a row-major block. `single` promises one row per batch."""
    _register(formula)

    def loop(
        X: Array, y: Array, weights: Array, knobs: Array, state: Array, rates: Array,
        momentum: float, penalty: Array, steps: int, batch: int,
    ) -> None:  # fmt: skip
        theta, first, second = state[0], state[1], state[2]
        outputs, width = len(theta), X.shape[1]
        summed, scores = np.zeros_like(theta), np.empty((outputs, 1))
        for start in range(0, len(X), batch):
            stop = start + 1 if single else min(start + batch, len(X))
            steps += 1
            short = corrections(steps) if rule.adam else (1.0, 1.0)
            for row in range(start, stop):
                for k in range(outputs):
                    score = 0.0
                    for j in range(width):
                        score += theta[k, j + 1] * X[row, j]
                    scores[k, 0] = score + theta[k, 0]
                if coupled:
                    _normalise(scores, 0)
                share = weights[row] if single else weights[row] / (stop - start)
                for k in range(outputs):
                    target = 1.0 * (y[0, row] == k) if coupled else y[k, row]
                    slope = share * formula(scores[k, 0], target, knobs[k])[1]
                    if not single and row < stop - 1:
                        summed[k, 0] += slope
                        for j in range(width):
                            summed[k, j + 1] += slope * X[row, j]
                        continue
                    # The last row of a batch goes straight into the step.
                    theta[k, 0], first[k, 0], second[k, 0] = update(
                        rule, theta[k, 0], slope + summed[k, 0], first[k, 0], second[k, 0],
                        rates[k, 0], momentum, 0.0, 0.0, short,
                    )  # fmt: skip
                    summed[k, 0], rate = 0.0, rates[k, 1]
                    for j in range(width):
                        gradient = slope * X[row, j]
                        if not single:
                            gradient += summed[k, j + 1]
                            summed[k, j + 1] = 0.0
                        theta[k, j + 1], mean, square = update(
                            rule, theta[k, j + 1], gradient, first[k, j + 1], second[k, j + 1],
                            rate, momentum, penalty[0, j + 1], penalty[1, j + 1], short,
                        )  # fmt: skip
                        if rule.adam or rule.momentum:
                            first[k, j + 1], second[k, j + 1] = mean, square

    return _compile(loop)


@cache
def full_batches(formula: Any, coupled: bool, rule: Rule) -> Callable[..., None]:
    """The loop over epochs on X', a column at a time. Records each theta before it is changed."""
    _register(formula)

    def loop(
        columns: Array, y: Array, weights: Array, knobs: Array, state: Array, rates: Array,
        momentum: float, penalty: Array, steps: int, path: Array, costs: Array,
    ) -> None:  # fmt: skip
        theta, first, second = state[0], state[1], state[2]
        outputs, (width, rows) = len(theta), columns.shape
        summed, scores = np.empty_like(theta), np.empty((outputs, TILE))
        for epoch in range(len(costs)):
            summed[:] = cost = 0.0
            for start in range(0, rows, TILE):
                stop = min(start + TILE, rows)
                for k in range(outputs):
                    score = scores[k]
                    for j in range(width):
                        column, coef, base = columns[j, start:stop], theta[k, j + 1], theta[k, 0]
                        for i in range(stop - start):
                            score[i] = (score[i] if j else base) + coef * column[i]
                for i in range((stop - start) * coupled):
                    _normalise(scores, i)
                for k in range(outputs):
                    slopes, target = scores[k], y[0 if coupled else k, start:stop]
                    weight, knob, total = weights[start:stop], knobs[k], 0.0
                    for i in range(stop - start):
                        value, slope = formula(
                            slopes[i], 1.0 * (target[i] == k) if coupled else target[i], knob
                        )
                        slopes[i] = slope = weight[i] * slope
                        cost += weight[i] * value
                        total += slope
                    summed[k, 0] += total
                    for j in range(width):
                        column, total = columns[j, start:stop], 0.0
                        for i in range(stop - start):
                            total += slopes[i] * column[i]
                        summed[k, j + 1] += total
            costs[epoch] = cost / rows
            short = corrections(steps + epoch + 1) if rule.adam else (1.0, 1.0)
            for k in range(outputs):
                for j in range(width + 1):
                    path[epoch, k, j] = theta[k, j]
                    theta[k, j], first[k, j], second[k, j] = update(
                        rule, theta[k, j], summed[k, j] / rows, first[k, j], second[k, j],
                        rates[epoch, k, min(j, 1)], momentum, penalty[0, j], penalty[1, j], short,
                    )  # fmt: skip

    return _compile(loop)
