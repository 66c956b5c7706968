"""Which pairs of columns explain what a fit without pairs has left.

Each column is summed up by a few smooth functions of it, its modes. The product of two has a score
statistic z² and an information I. If its coefficient had the variance v, it would add

    (z²·vI / (1 + vI) − log(1 + vI)) / 2

to the marginal log-likelihood. A pair's gain is the sum of those, at the best common scale of v.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.split import Split

#: A number has this many modes, the cosines of its rank.
COSINES = 4
#: The scales that are tried, as v·I of the smoothest product.
SCALES = np.geomspace(0.5, 3e4, 9)
#: A pair must gain this many nats, and more where there are many to choose from.
MIN_GAIN = 1.0
#: The search ends once this many of the best pairs have failed on held-out rows.
MAX_FAILURES = 4


class Modes(NamedTuple):
    #: (modes, rows), orthonormal and centred under the rows' weights.
    values: Array
    #: The relative prior variance of each.
    variances: Array

    @classmethod
    def of(cls, column: Array, weights: Array, levels: int, most: int) -> Modes:
        distinct, codes = np.unique(column, return_inverse=True)
        shares = np.bincount(codes, weights) / weights.sum()
        variances: Array
        if levels:
            common = np.argsort(-shares, stable=True)[: min(len(distinct) - 1, most)]
            functions, variances = (
                1.0 * (np.arange(len(distinct))[:, None] == common),
                np.ones(len(common)),
            )
        else:
            frequencies = np.arange(1, min(COSINES, len(distinct) - 1) + 1)
            ranks = np.cumsum(shares) - shares / 2
            functions, variances = np.cos(np.pi * np.outer(ranks, frequencies)), frequencies**-2.0
        root = np.sqrt(shares)[:, None]
        table = (
            np.linalg.qr(root * np.column_stack([np.ones(len(shares)), functions]))[0][:, 1:] / root
        )
        return cls(np.ascontiguousarray(table.T, np.float32)[:, codes], variances)


def _robust(sums: Array, information: Array, variance: Array) -> Array:
    """Shrunk to the z of the sandwich where that is smaller, so one wild row gains nothing."""
    return sums * np.sqrt(information / np.maximum(variance, information + 1e-300))


def _gains(slopes: Array, information: Array, prior: Array) -> Array:
    """(scales, ...), summed over the outputs."""
    scaled = np.multiply.outer(SCALES / information.mean(), prior)[:, None]
    return (slopes**2 * scaled / (1 + scaled * information) - np.log1p(scaled * information)).sum(
        axis=1
    ) / 2


def single_gains(modes: list[Modes], slope: Array, curvature: Array) -> Array:
    """What each column gains on its own."""
    gains = np.zeros(len(modes))
    for j, (values, variances) in enumerate(modes):
        if len(values):
            information, variance = (
                one @ (values * values).T for one in (curvature, slope * slope)
            )
            sums = _robust(slope @ values.T, information, variance)
            gains[j] = _gains(sums, information, variances).sum(axis=1).max()
    return gains


def _crossed(values: Array, weights: Array) -> Array:
    return np.array([(values * row) @ values.T for row in weights.astype(np.float32)], float)


def best_pairs(
    modes: list[Modes], slope: Array, curvature: Array, folds: Array, split: Split, costs: Array,
    room: float,
) -> list[tuple[int, int]]:  # fmt: skip
    """One after another, each on what those before it leave, while their `costs` fit the `room`.

    `slope` and `curvature` are (outputs, rows). A pair must also gain on held-out `folds`.
    """
    values, variances = (np.concatenate(one) for one in zip(*modes, strict=True))
    owner = 1.0 * (
        np.repeat(np.arange(len(modes)), [len(one.values) for one in modes])
        == np.arange(len(modes))[:, None]
    )
    squares, prior, slope = values * values, np.outer(variances, variances), slope.copy()
    information, variance = (_crossed(squares, one) for one in (curvature, slope * slope))
    open_, chosen, failures = np.triu(np.ones(costs.shape, bool), 1), [], 0
    needed, stale = MIN_GAIN + np.log(open_.sum()) / 2, True
    while failures < MAX_FAILURES:
        if stale:
            sums = _robust(_crossed(values, slope), information, variance)
            gains = owner @ _gains(sums, information, prior) @ owner.T
        best = np.where(open_ & (costs <= room), gains.max(axis=0), -np.inf)
        a, b = (int(one) for one in np.unravel_index(best.argmax(), best.shape))
        if best[a, b] < needed:
            break
        products = (modes[a].values[:, None] * modes[b].values).reshape(-1, slope.shape[1])
        scale = SCALES[gains[:, a, b].argmax()] / information.mean()
        ridge = 1 / (scale * np.outer(modes[a].variances, modes[b].variances).ravel())
        try:
            change = _validated_step(products, ridge, slope, curvature, folds, split)
        except np.linalg.LinAlgError:  # a few wild rows have all the curvature
            change = None
        open_[a, b], stale = False, change is not None
        if change is None:
            failures += 1
        else:
            slope -= curvature * change
            chosen.append((a, b))
            room -= costs[a, b]
    return chosen


def _validated_step(
    products: Array, ridge: Array, slope: Array, curvature: Array, folds: Array, split: Split
) -> Array | None:
    """How a ridge fit on `products` changes the scores, if it lowers the held-out cost."""
    labels = np.where(folds < 0, split.folds, folds)
    members = [np.flatnonzero(labels == fold) for fold in range(split.folds + 1)]
    pieces, gain, changes = [products[:, rows] for rows in members], 0.0, []
    for own, weights in zip(slope.astype(np.float32), curvature.astype(np.float32), strict=True):
        pairs = list(zip(pieces, members, strict=True))
        grams = np.array([(piece * weights[rows]) @ piece.T for piece, rows in pairs], float)
        sums = np.array([piece @ own[rows] for piece, rows in pairs], float)
        for fold in range(split.folds):
            trained = split.trained(fold)
            step = np.linalg.solve(
                grams[trained].sum(axis=0) + np.diag(ridge), sums[trained].sum(axis=0)
            )
            gain += step @ sums[fold] - step @ grams[fold] @ step / 2
        step = np.linalg.solve(grams.sum(axis=0) + np.diag(ridge), sums.sum(axis=0))
        changes.append(step.astype(np.float32) @ products)
    return np.array(changes) if gain > 0 else None
