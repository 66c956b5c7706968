"""The error variance of least squares, which is larger in rows where a value was filled in."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.solve.loop import Result

#: A variance of their own needs this many rows that lack a value.
MIN_MISSING_ROWS = 30


def variance_parameters(results: list[Result], indicators: list[int], residual_dof: float) -> Array:
    """(targets, 1 + features), whose score is a row's error variance at unit weight.

    They regress the squared errors on the missing `indicators`, and are NaN for a rare one.
    """
    design = results[0].problem.design
    features = np.array(indicators)
    fits = []
    for result in results:
        gram, cross = _normal_equations(result, features)
        fits.append(np.linalg.lstsq(gram, cross.T)[0].T)
    coefficients = np.vstack(fits) * design.observations / residual_dof

    parameters = np.zeros((len(coefficients), design.width + 1))
    parameters[:, np.append(0, features + 1)] = coefficients
    parameters = design.restore(parameters, direction=True)
    missing_rows = gram.diagonal()[1:]
    parameters[:, features[missing_rows < MIN_MISSING_ROWS] + 1] = np.nan
    return parameters


def _normal_equations(result: Result, features: Array) -> tuple[Array, Array]:
    """One pass, for weight·error² on some features. Every observation counts alike."""
    theta = result.theta

    def sums(block: Block) -> tuple[Array, Array]:
        squares = (block.scores(theta) - block.y) ** 2 * block.unit
        indicators = block.changed(block.X.columns(features), weight=block.columns.get("count"))
        return indicators.gram(), indicators.rmatvec(squares)

    return result.problem.design.rows.reduce(sums)
