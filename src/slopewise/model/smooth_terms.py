"""The figures that a model keeps of each curve and pool."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.analysis.contributions", "slopewise.solve.smoothing"]

import numpy as np

from slopewise.analysis.contributions import only_features
from slopewise.analysis.record import SmoothTerm
from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.design import Design
from slopewise.solve.smoothing import Smoothed
from slopewise.terms.encoding import Encoding


def smooth_terms(
    smoothed: list[Smoothed], encoding: Encoding, design: Design, theta: Array
) -> tuple[SmoothTerm, ...]:
    if not smoothed:
        return ()
    theta = np.pad(theta, ((0, 0), (0, design.absorbed)))
    found = []
    for k, (fit, target) in enumerate(zip(smoothed, encoding.targets, strict=True)):
        parameters = theta if design.classes else theta[k : k + 1]
        for term, edf, spread in zip(encoding.smooths, fit.edf, fit.spread, strict=True):
            direction = only_features(parameters, encoding.elements[term])
            importance = _deviation(design.pilot, direction)
            level_deviation = None if term.is_curve else float(spread)
            found.append(
                SmoothTerm(term.name, target.name, float(edf), importance, level_deviation)
            )
    return tuple(found)


def _deviation(block: Block, direction: Array) -> float:
    """The standard deviation of the scores along a direction, over all outputs."""
    scores = block.matvec(direction)
    scores -= (block.total(scores) / block.weight)[:, None]
    return float(np.sqrt(block.total(scores**2).mean() / block.weight))
