"""What a column, or a pair of columns, could add to a fit, judged without fitting it.

Each column is summed up by a few smooth functions of it, its modes. A mode, or the product of two,
has a score statistic z² and an information I. If its coefficient had the prior variance v, it
would add

    (z²·vI / (1 + vI) − log(1 + vI)) / 2

to the marginal log-likelihood. A gain is the sum of those, in nats, at the best common scale of v.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import TINY, Array
from slopewise.selection.rough_fit import Derivatives, RoughFit
from slopewise.terms.inputs import Input

#: A number has this many modes, the cosines of its rank.
COSINES = 4
#: A text column has a mode for each of at most this many of its commonest levels.
MAX_LEVEL_MODES = 24
#: The scales that are tried, as v·I of the smoothest mode.
SCALES = np.geomspace(0.5, 3e4, 9)


class Modes(NamedTuple):
    #: (modes, rows), orthonormal and centred under the rows' weights.
    values: Array
    #: The relative prior variance of each.
    variances: Array

    @classmethod
    def of(cls, column: Array, weights: Array, *, has_levels: bool) -> Modes:
        distinct, codes = np.unique(column, return_inverse=True)
        shares = np.bincount(codes, weights) / weights.sum()
        if has_levels:
            functions, variances = _indicators(shares)
        else:
            functions, variances = _cosines(shares)

        # Gram–Schmidt under the shares, after a constant that is then left out.
        roots = np.sqrt(shares)[:, None]
        with_constant = np.column_stack([np.ones(len(distinct)), functions])
        orthonormal, _ = np.linalg.qr(roots * with_constant)
        by_value = orthonormal[:, 1:] / roots
        return cls(np.ascontiguousarray(by_value.T, np.float32)[:, codes], variances)


def _indicators(shares: Array) -> tuple[Array, Array]:
    """(levels, modes) for the commonest levels, with equal prior variances."""
    count = min(len(shares) - 1, MAX_LEVEL_MODES)
    commonest = np.argsort(-shares, stable=True)[:count]
    is_level = np.arange(len(shares))[:, None] == commonest
    return is_level.astype(float), np.ones(count)


def _cosines(shares: Array) -> tuple[Array, Array]:
    """(distinct values, modes), with the prior variances of a random walk: 1 / frequency²."""
    frequencies = np.arange(1, min(COSINES, len(shares) - 1) + 1)
    ranks = np.cumsum(shares) - shares / 2  # from 0 to 1
    return np.cos(np.pi * np.outer(ranks, frequencies)), frequencies**-2.0


def modes_of(inputs: list[Input], fit: RoughFit) -> list[Modes]:
    """Of each column, on the rows of the fit."""
    parts = list(fit.prepared.parts)
    weights = fit.block.weigh(np.ones(len(fit.block)))
    modes = []
    for column in inputs:
        values = np.concatenate([column.values(part)[part.observations > 0] for part in parts])
        modes.append(Modes.of(values, weights, has_levels=bool(column.levels)))
    return modes


def robust_gradients(gradients: Array, information: Array, variance: Array) -> Array:
    """Shrunk to the z of the sandwich estimator where that is smaller, so that one wild row gains
    nothing. `variance` is the sum of the squares of the rows' terms of each gradient."""
    return gradients * np.sqrt(information / np.maximum(variance, information + TINY))


def prior_scales(information: Array) -> Array:
    """The prior variances v of the smoothest mode that are tried."""
    return SCALES / information.mean()


def gains_by_scale(gradients: Array, information: Array, variances: Array) -> Array:
    """(scales, ...): each mode's gain, summed over the outputs, with z² = gradient² / I.

    `gradients` and `information` are (outputs, ...), and the relative prior `variances` are (...).
    """
    prior = np.multiply.outer(prior_scales(information), variances)[:, None]
    signal_to_noise = prior * information
    explained = gradients**2 * prior / (1 + signal_to_noise)
    return (explained - np.log1p(signal_to_noise)).sum(axis=1) / 2


def single_gains(modes: list[Modes], derivatives: Derivatives) -> Array:
    """What each column gains on its own."""
    slope, curvature = derivatives
    gains = np.zeros(len(modes))
    for column, (values, variances) in enumerate(modes):
        if not len(values):
            continue
        squares = (values * values).T
        information = curvature @ squares
        gradients = robust_gradients(slope @ values.T, information, (slope * slope) @ squares)
        gains[column] = gains_by_scale(gradients, information, variances).sum(axis=1).max()
    return gains
