"""The descent loops, compiled by Numba around the plain loss formulas and optimizer step.

Importing this module takes most of a second, so only long runs do.

The loops share these arguments, and change `state` in place:

    y                  (outputs, rows) targets, or for a coupled loss one row of class numbers
    loss_parameters    for each output, such as Huber's threshold
    state              (3, outputs, 1 + features): the parameters and the gradient's two moments
    rates              (outputs, 2): for the intercept and for the coefficients
    penalty            (2, 1 + features): the ridge and L1 strengths
    steps              the number of updates made so far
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
from slopewise.descent.optimizers import UpdateRule, bias_corrections, update

#: Sums may be reordered, for vector instructions. Infinity and NaN stay as they are.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
#: Rows per tile of a full batch: its scores and slopes stay in the first-level cache.
TILE = 512

for _function in (update, bias_corrections):
    register_jitable(**_OPTIONS)(_function)


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _log_softmax(scores: Array, row: int) -> None:
    """Turn one row's class scores into log-probabilities."""
    largest = -np.inf
    for output in range(len(scores)):
        largest = max(largest, scores[output, row])
    total = 0.0
    for output in range(len(scores)):
        total += np.exp(scores[output, row] - largest)
    log_total = largest + np.log(total)
    for output in range(len(scores)):
        scores[output, row] -= log_total


@register_jitable(**_OPTIONS)  # type: ignore[untyped-decorator]
def _one_hot(label: float, output: int) -> float:
    if label == output:
        return 1.0
    return 0.0


@register_jitable(inline="always", **_OPTIONS)  # type: ignore[untyped-decorator]
def _step(
    rule: UpdateRule,
    state: Array,
    summed_gradient: Array,
    rows: int,
    rates: Array,
    momentum: float,
    penalty: Array,
    steps: int,
) -> None:
    """Update every parameter, from the gradient summed over so many `rows`."""
    row_share = 1 / rows
    corrections = (1.0, 1.0)
    if rule.adam:
        corrections = bias_corrections(steps)
    for k in range(len(summed_gradient)):
        for j in range(summed_gradient.shape[1]):
            value, first, second = state[0, k, j], state[1, k, j], state[2, k, j]
            gradient = summed_gradient[k, j] * row_share
            rate = rates[k, min(j, 1)]
            ridge, l1 = penalty[0, j], penalty[1, j]
            state[0, k, j], state[1, k, j], state[2, k, j] = update(
                rule, value, gradient, first, second, rate, momentum, ridge, l1, corrections
            )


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
        X: Array,
        y: Array,
        offsets: Array,
        weights: Array,
        loss_parameters: Array,
        state: Array,
        rates: Array,
    ) -> None:
        for k in range(len(y)):
            coef = state[0, k, 1:].copy()
            intercept = state[0, k, 0]
            target, loss_parameter = y[k], loss_parameters[k]
            intercept_rate, rate = rates[k, 0], rates[k, 1]
            score = (coef * X[0]).sum()
            for row in range(len(X)):
                score += intercept + offsets[row]
                slope = weights[row] * formula(score, target[row], loss_parameter)[1]
                step = rate * slope
                # The next score is (coef − step·x)·x_next = coef·x_next − step·(x·x_next).
                next_row = min(row + 1, len(X) - 1)
                score = 0.0
                row_product = 0.0
                for j in range(len(coef)):
                    score += coef[j] * X[next_row, j]
                    row_product += X[row, j] * X[next_row, j]
                    coef[j] -= step * X[row, j]
                score -= step * row_product
                intercept -= intercept_rate * slope
            state[0, k, 0] = intercept
            for j in range(len(coef)):
                state[0, k, j + 1] = coef[j]

    return _compile(loop, formula)


@cache
def mini_batches(formula: Any, *, coupled: bool, rule: UpdateRule) -> Callable[..., None]:
    """The loop over the batches of a row-major block. Fills in `trace`, unless it is empty."""
    _register(formula)

    def loop(
        X: Array,
        y: Array,
        offsets: Array,
        weights: Array,
        loss_parameters: Array,
        state: Array,
        rates: Array,
        momentum: float,
        penalty: Array,
        steps: int,
        batch: int,
        trace: Array,
    ) -> None:
        theta = state[0]
        outputs = len(theta)
        rows, width = X.shape
        gradient = np.empty_like(theta)
        scores = np.empty((outputs, 1))
        for start in range(0, rows, batch):
            stop = min(start + batch, rows)
            gradient[:] = 0.0
            for row in range(start, stop):
                for k in range(outputs):
                    score = theta[k, 0] + offsets[row]
                    for j in range(width):
                        score += theta[k, j + 1] * X[row, j]
                    scores[k, 0] = score
                if coupled:
                    _log_softmax(scores, 0)
                for k in range(outputs):
                    target = _one_hot(y[0, row], k) if coupled else y[k, row]
                    slope = weights[row] * formula(scores[k, 0], target, loss_parameters[k])[1]
                    gradient[k, 0] += slope
                    for j in range(width):
                        gradient[k, j + 1] += slope * X[row, j]
            steps += 1
            _step(rule, state, gradient, stop - start, rates, momentum, penalty, steps)
            if len(trace):
                for k in range(outputs):
                    for j in range(width + 1):
                        trace[steps, k, j] = theta[k, j]

    return _compile(loop, formula)


@cache
def full_batches(formula: Any, *, coupled: bool, rule: UpdateRule) -> Callable[..., None]:
    """The loop over epochs on the transpose of X, with `rates` for each epoch.

    Fills in `path` and `costs` before each update. `offsets` may be empty.
    """
    _register(formula)

    def loop(
        columns: Array,
        y: Array,
        offsets: Array,
        weights: Array,
        loss_parameters: Array,
        state: Array,
        rates: Array,
        momentum: float,
        penalty: Array,
        steps: int,
        path: Array,
        costs: Array,
    ) -> None:
        theta = state[0]
        outputs = len(theta)
        width, rows = columns.shape
        gradient = np.empty_like(theta)
        scores = np.empty((outputs, TILE))
        for epoch in range(len(costs)):
            gradient[:] = 0.0
            cost = 0.0
            for start in range(0, rows, TILE):
                stop = min(start + TILE, rows)
                size = stop - start

                # scores = intercept + X·coef + offsets. The first column sets them.
                for k in range(outputs):
                    score, intercept = scores[k], theta[k, 0]
                    for j in range(width):
                        column, coef = columns[j, start:stop], theta[k, j + 1]
                        for i in range(size):
                            so_far = score[i] if j else intercept
                            score[i] = so_far + coef * column[i]
                    offset = offsets[start:stop]
                    for i in range(len(offset)):
                        score[i] += offset[i]
                if coupled:
                    for i in range(size):
                        _log_softmax(scores, i)

                # Each score is overwritten by its weighted slope, and gradient += [1 X]ᵀ·slopes.
                for k in range(outputs):
                    slopes = scores[k]
                    targets = y[0, start:stop] if coupled else y[k, start:stop]
                    weight, loss_parameter = weights[start:stop], loss_parameters[k]
                    total = 0.0
                    for i in range(size):
                        target = _one_hot(targets[i], k) if coupled else targets[i]
                        value, slope = formula(slopes[i], target, loss_parameter)
                        slope = weight[i] * slope
                        slopes[i] = slope
                        cost += weight[i] * value
                        total += slope
                    gradient[k, 0] += total
                    for j in range(width):
                        column = columns[j, start:stop]
                        total = 0.0
                        for i in range(size):
                            total += slopes[i] * column[i]
                        gradient[k, j + 1] += total

            costs[epoch] = cost / rows
            for k in range(outputs):
                for j in range(width + 1):
                    path[epoch, k, j] = theta[k, j]
            _step(rule, state, gradient, rows, rates[epoch], momentum, penalty, steps + epoch + 1)

    return _compile(loop, formula)
