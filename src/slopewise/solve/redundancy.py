"""When a column adds nothing to a model, and how that is reported."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.solve.design import Design

#: For each feature that is stored as 0, the features that it repeats. −1 is the intercept.
type Redundant = dict[int, list[int]]
#: Among the columns that a redundant one repeats, this stands for the eliminated levels.
LEVELS = -2
#: Text files round to 15 digits, so a residual within this many rounding steps is nothing.
NOISE_STEPS = 50


def rounding_errors(design: Design, sizes: Array, parameters: Array | slice) -> Array:
    """The rounding error of some columns of [1, X], of which the first is the 1.

    `sizes` are their root mean squares. The error follows the values as they were given, before any
    shift.
    """
    precision = np.full(design.width + 1, NOISE_STEPS * EPSILON)
    precision[1:] = np.maximum(precision[1:], design.precision)
    if design.x_shift is not None:
        shifts = np.append(0.0, np.abs(design.x_shift))
        sizes = sizes + sizes[0] * shifts[parameters]
    return sizes * precision[parameters]


class Independent(NamedTuple):
    """Which parameters beside the eliminated levels are free, by their places among those."""

    kept: Array
    redundant: Redundant
    #: For each redundant column, the change of those parameters that the levels can undo.
    null_space: Array
    #: The diagonal of the Schur complement S, at constant curvature.
    diagonal: Array
    #: The columns of which the levels leave so little that S must be measured on the rows.
    nearly_absorbed: Array
    #: Whether the levels leave so much of each column that S hardly suffers from a rough Γ.
    well_conditioned: bool
