"""The errors of predicted values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.encode.target import Target, in_own_units
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.metrics.results import Errors, Metrics, mean_of


def regression(rows: Rows, theta: Array, loss: Loss, targets: list[Target]) -> Metrics:
    """MSE, RMSE, MAE and R², averaged over the targets and, where there are several, for each.

    A target whose logarithm was fitted is scored in its own units.
    """

    def natural(values: Array) -> Array:
        return in_own_units(values, targets)

    def errors(block: Block) -> tuple[Array, Array]:
        error = np.abs(natural(loss.mean(block.scores(theta))) - natural(block.y))
        return block.total(error * error), block.total(error)

    def moments(block: Block) -> list[tuple[int, float, Array, Array]]:
        """About the block's own mean, so that a far-off target keeps its digits."""
        y, weight = natural(block.y), block.weight
        mean = block.total(y) / weight
        moved = y - mean[:, None]
        return (
            [(block.observations, weight, mean, block.total(moved * moved))] if len(block) else []
        )

    squared, absolute = rows.reduce(errors)
    (count, weight, mean, scatter), *others = rows.reduce_targets(moments)
    for more, added, its_mean, its_scatter in others:
        step, share = its_mean - mean, added / (weight + added)
        mean, scatter = mean + share * step, scatter + its_scatter + weight * share * step**2
        count, weight = count + more, weight + added
    count, weight = int(count), float(weight)
    each: list[Any] = []
    for sse, sae, sst, middle in zip(
        *(a.tolist() for a in (squared, absolute, scatter, mean)), strict=True
    ):
        if not math.isfinite(sse):
            raise NotFinite
        varies = sst > weight * (1e-15 * middle) ** 2
        each.append(
            Errors(
                mse=sse / weight,
                rmse=math.sqrt(sse / weight),
                mae=sae / weight,
                r2=1 - sse / sst if varies else None,
            )
        )
    if len(each) == 1:
        return Metrics(rows=count) | each[0]
    means: Any = {key: mean_of([one[key] for one in each]) for key in each[0]}
    return (
        Metrics(rows=count)
        | means
        | {"targets": {t.name: one for t, one in zip(targets, each, strict=True)}}
    )
