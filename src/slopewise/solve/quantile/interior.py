"""An interior point method for the pinball family, on rows in memory.

Each row's slope lies between two bounds; `below` is where it stands between them, from 0 to 1. At
the optimum the slopes balance, and a row off the fitted plane has its slope at a bound. The steps
are Mehrotra's predictor and corrector.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.losses import SmoothedPinball
from slopewise.solve.basis import Axes, whiten

#: Twenty is usual, but an extreme quantile of heavy-tailed rows can take hundreds.
MAX_STEPS = 600
#: Steps stop this far along the way to a bound.
CAUTION = 0.9995


def interior_point(
    block: Block,
    loss: SmoothedPinball,
    axes: Axes,
    start: Array,
    tilt: Array,
    bowl: Array,
    ridged: bool,
) -> Iterator[tuple[Array, Array, float]]:
    """Minimise the block's summed loss + tilt·d + d'·bowl·d/2, for d = theta − start.

    `tilt` and `bowl` are in the coordinates of `axes`, and unless `ridged` the bowl is next to
    nothing. Yields, for each step, theta, the rows' slopes, and the summed duality gap.
    """
    q, width = loss.q, loss.width
    tilt, bowl = tilt / loss.height, bowl / loss.height
    lift = axes.lift(np.eye(len(tilt)))
    error, outward = (block.scores(start) - block.y)[0], lift
    if len(axes.mixed) and isinstance(block.X, Dense):
        # Recipes cancel digits anew in each product, and the weights below would magnify that.
        block = block.changed(X=Dense(block.scores(lift.T).T))
        axes = Axes.plain(np.arange(1, len(tilt) + 1), len(tilt) + 1)
        lift = axes.lift(np.eye(len(tilt)))
    below, above = np.full(len(block), q), np.full(len(block), 1 - q)
    size = float(block.total(np.abs(error)) / block.weight) + width or 1.0
    over, under = np.maximum(error, 0) + 0.5 * size, np.maximum(-error, 0) + 0.5 * size
    moved = np.zeros(len(tilt))

    for _ in range(MAX_STEPS):
        slack = float(block.total(below * under + above * over))
        yield start + outward @ moved, loss.height * (below - q), loss.height * slack
        under_rate, over_rate = under / below, over / above
        ease = 1 / (under_rate + over_rate + width)
        root = whiten(axes.gram(block, ease) + bowl, 1e15).root
        imbalance = block.rmatvec((below - q)[None])[0] @ lift + tilt + bowl @ moved

        # The first round aims at no slack at all; the second at what the first found reachable.
        under_aim, over_aim = -under, -over
        for correcting in (False, True):
            push = ease * (under_aim - over_aim)
            step = -root @ ((imbalance + block.rmatvec(push[None])[0] @ lift) @ root)
            d_below = push + ease * block.scores((lift @ step)[None])[0]
            d_under, d_over = under_aim - under_rate * d_below, over_aim + over_rate * d_below
            dual = CAUTION / max(CAUTION, -(d_below / below).min(), (d_below / above).max())
            primal = CAUTION / max(CAUTION, -(d_under / under).min(), -(d_over / over).min())
            if width or ridged:  # either ties the slopes to the parameters
                primal = dual = min(primal, dual)
            if not correcting:
                reached = (below + dual * d_below) * (under + primal * d_under)
                reached += (above - dual * d_below) * (over + primal * d_over)
                aim = (float(block.total(reached)) / slack) ** 3 * slack / (2 * block.weight)
                under_aim = (aim - d_below * d_under) / below - under
                over_aim = (aim + d_below * d_over) / above - over
        if not np.isfinite(step).all():
            return
        below, above = below + dual * d_below, above - dual * d_below
        under, over, moved = under + primal * d_under, over + primal * d_over, moved + primal * step
