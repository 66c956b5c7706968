"""The descent loops, compiled by Numba around the plain loss formulas and optimizer step.

Importing this module takes most of a second, so only long runs do.
"""

from __future__ import annotations

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import register_jitable

from slopewise.arrays import Array
from slopewise.data.kernels import compiled
from slopewise.descent.optimizers import Rule, corrections, update

#: Sums may be reordered, for vector instructions. Infinity and NaN stay as they are.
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


@register_jitable(inline="always", **_OPTIONS)  # type: ignore[untyped-decorator]
def _step(
    rule: Rule, state: Array, summed: Array, share: float, rates: Array, momentum: float,
    penalty: Array, steps: int,
) -> None:  # fmt: skip
    short = corrections(steps) if rule.adam else (1.0, 1.0)
    for k in range(len(summed)):
        for j in range(summed.shape[1]):
            state[0, k, j], state[1, k, j], state[2, k, j] = update(
                rule, state[0, k, j], summed[k, j] * share, state[1, k, j], state[2, k, j],
                rates[k, min(j, 1)], momentum, penalty[0, j], penalty[1, j], short,
            )  # fmt: skip


@cache
def _register(formula: Callable[..., Any]) -> None:
    register_jitable(**_OPTIONS)(formula)


def _compile(loop: Callable[..., None], formula: Any) -> Callable[..., None]:
    """Numba looks for changes only in this file, so the loop is named for the others' contents."""
    sources = [Path(inspect.getfile(function)).read_bytes() for function in (formula, update)]
    loop.__qualname__ += f"_{zlib.crc32(b''.join(sources)):x}"
    return compiled(loop, **_OPTIONS)


@cache
def plain_rows(formula: Any) -> Callable[..., None]:
    """Row by row with the plain step. The next row's score is formed before this row's slope is
    known and corrected after, so the processor never waits, which halves the time."""
    _register(formula)

    def loop(
        X: Array, y: Array, offsets: Array, weights: Array, parameters: Array, state: Array,
        rates: Array,
    ) -> None:  # fmt: skip
        for k in range(len(y)):
            coef, bias, target = state[0, k, 1:].copy(), state[0, k, 0], y[k]
            parameter, bias_rate, rate = parameters[k], rates[k, 0], rates[k, 1]
            score = (coef * X[0]).sum()
            for row in range(len(X)):
                score += bias + offsets[row]
                slope = weights[row] * formula(score, target[row], parameter)[1]
                following, step, score, overlap = min(row + 1, len(X) - 1), rate * slope, 0.0, 0.0
                for j in range(len(coef)):
                    score += coef[j] * X[following, j]
                    overlap += X[row, j] * X[following, j]
                    coef[j] -= step * X[row, j]
                score -= step * overlap
                bias -= bias_rate * slope
            state[0, k, 0] = bias
            for j in range(len(coef)):
                state[0, k, j + 1] = coef[j]

    return _compile(loop, formula)


@cache
def mini_batches(formula: Any, coupled: bool, rule: Rule) -> Callable[..., None]:
    """The loop over the batches of a row-major block."""
    _register(formula)

    def loop(
        X: Array, y: Array, offsets: Array, weights: Array, parameters: Array, state: Array,
        rates: Array, momentum: float, penalty: Array, steps: int, batch: int, trace: Array,
    ) -> None:  # fmt: skip
        theta, (rows, width) = state[0], X.shape
        summed, scores = np.empty_like(theta), np.empty((len(theta), 1))
        for start in range(0, rows, batch):
            stop = min(start + batch, rows)
            summed[:] = 0.0
            for row in range(start, stop):
                for k in range(len(theta)):
                    score = theta[k, 0] + offsets[row]
                    for j in range(width):
                        score += theta[k, j + 1] * X[row, j]
                    scores[k, 0] = score
                if coupled:
                    _normalise(scores, 0)
                for k in range(len(theta)):
                    target = 1.0 * (y[0, row] == k) if coupled else y[k, row]
                    slope = weights[row] * formula(scores[k, 0], target, parameters[k])[1]
                    summed[k, 0] += slope
                    for j in range(width):
                        summed[k, j + 1] += slope * X[row, j]
            steps += 1
            _step(rule, state, summed, 1 / (stop - start), rates, momentum, penalty, steps)
            for k in range(len(theta) if len(trace) else 0):
                for j in range(width + 1):
                    trace[steps, k, j] = theta[k, j]

    return _compile(loop, formula)


@cache
def full_batches(formula: Any, coupled: bool, rule: Rule) -> Callable[..., None]:
    """The loop over epochs on X', a column at a time. Records each theta before it is changed."""
    _register(formula)

    def loop(
        columns: Array, y: Array, offsets: Array, weights: Array, parameters: Array, state: Array,
        rates: Array, momentum: float, penalty: Array, steps: int, path: Array, costs: Array,
    ) -> None:  # fmt: skip
        theta = state[0]
        outputs, (width, rows) = len(theta), columns.shape
        summed, scores = np.empty_like(theta), np.empty((outputs, TILE))
        for epoch in range(len(costs)):
            summed[:] = cost = 0.0
            for start in range(0, rows, TILE):
                stop = min(start + TILE, rows)
                for k in range(outputs):
                    score, offset = scores[k], offsets[start:stop]
                    for j in range(width):
                        column, coef, base = columns[j, start:stop], theta[k, j + 1], theta[k, 0]
                        for i in range(stop - start):
                            score[i] = (score[i] if j else base) + coef * column[i]
                    for i in range(len(offset)):
                        score[i] += offset[i]
                for i in range((stop - start) * coupled):
                    _normalise(scores, i)
                for k in range(outputs):
                    slopes, target = scores[k], y[0 if coupled else k, start:stop]
                    weight, parameter, total = weights[start:stop], parameters[k], 0.0
                    for i in range(stop - start):
                        value, slope = formula(
                            slopes[i], 1.0 * (target[i] == k) if coupled else target[i], parameter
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
            for k in range(outputs):
                for j in range(width + 1):
                    path[epoch, k, j] = theta[k, j]
            _step(rule, state, summed, 1 / rows, rates[epoch], momentum, penalty, steps + epoch + 1)

    return _compile(loop, formula)
