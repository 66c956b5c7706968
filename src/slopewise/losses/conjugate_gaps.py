"""Bounds on a row's term of the certificate, of which each smooth loss names the one that it meets.

The term is the Fenchel–Young gap of the slope u = ℓ′(s) − c at the score s:

    ℓ(s) + ℓ*(u) − u·s  =  max over t of  ℓ(s) − ℓ(t) + u·(t − s)

Each function returns what `Loss.conjugate_gap` does.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from slopewise.arrays import TINY, Array

#: The largest change of a slope, over its curvature, for which `self_concordant_gap` gives a bound.
TRUST_RADIUS = 0.5
#: `convex_gap` looks this many times as far as the curvature puts the maximum. In an exponential
#: tail, that reaches the maximum for changes up to 0.58 of the curvature, much like TRUST_RADIUS.
BRACKET_REACH = 1.5
#: The share of a computed slope that may be rounding, also in the tails of a link.
SLOPE_ROUNDING = 1e-12


def self_concordant_gap(curvature: Array, change: Array) -> tuple[Array, float]:
    """For a loss with |ℓ‴| ≤ ℓ″ = h (Bach, 2010), and for softmax with h a class's probability.

    With r = |c| / h, the gap is at most h·((1 − r)·log(1 − r) + r) ≤ h·r²(1 + r)/2.
    """
    size = np.abs(change)
    ratio = size / (curvature + TINY)
    gaps = 0.5 * size * ratio * (1 + ratio)
    if ratio.max() <= TRUST_RADIUS:
        return gaps, 0.0
    return gaps, math.inf


def convex_gap(
    slope_at: Callable[[Array], Array], score: Array, slope: Array, curvature: Array, change: Array
) -> tuple[Array, float]:
    """For any convex loss, at the price of evaluating its slope once more.

    The maximum is at the t where ℓ′(t) = u. If the slope has passed u by the score s − d, then t
    lies within d of s. The function to be maximised is concave, and has the value 0 and the
    derivative −c at s, so the gap is at most c·d.
    """
    distance = BRACKET_REACH * change / (curvature + TINY)
    gaps = change * distance
    slope_moved = np.sign(change) * (slope - slope_at(score - distance))
    rounding = SLOPE_ROUNDING * np.abs(slope) + TINY
    if (slope_moved + rounding >= np.abs(change)).all():
        return gaps, 0.0
    return gaps, math.inf
