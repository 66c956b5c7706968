"""From encoded rows to the `Design` that a solver is given."""

from __future__ import annotations

from dataclasses import replace

from slopewise.encode.prepare import Prepared
from slopewise.errors import InputError
from slopewise.solve.design import Design
from slopewise.solve.problem import MAX_FACTORED

#: Eliminating levels keeps a few numbers for each level and other feature: up to this many pairs.
MAX_LEVEL_SUMS = 5e8


def design_of(prepared: Prepared, seed: int, *, lasso: bool) -> Design:
    """With the levels of large columns eliminated, where the loss and the penalty allow that."""
    encoding = prepared.encoding
    loss = prepared.loss
    design = Design.of(prepared.fitted_rows, loss, prepared.intercept, seed, prepared.coupled)
    if encoding.baseline:
        design = replace(design, baseline=True)
    if not (encoding.terms or encoding.absorbed):
        return design

    can_eliminate = loss.smooth and not (loss.coupled or lasso or design.rows.storage.gpu)
    eliminated = encoding.eliminated(levels_too=can_eliminate)
    absorbed = sum(len(effect.grouping) for effect in encoding.absorbed)
    design = replace(design, eliminated=eliminated, absorbed=absorbed)
    if _can_be_factored(design):
        # Only now, since a penalty matrix takes the square of its term's features.
        return replace(design, smooths=tuple(encoding.smooths.values()))

    features = len(design.others) - 1
    if absorbed:
        raise InputError(
            f"Beside {absorbed:,} absorbed levels, {features:,} features are too many. Absorb "
            "the text columns among them too."
        )
    if encoding.has_smooth_terms:
        raise InputError(
            f"With curves or pools, a model takes up to {MAX_FACTORED - 1:,} features, beside the "
            f"levels of large columns under a loss of one score. This one has {features:,}. Drop "
            "a column or a term."
        )
    return replace(design, eliminated=())  # it is solved without a factor


def _can_be_factored(design: Design) -> bool:
    """Whether the Hessian of the parameters that are not eliminated is small enough."""
    if not design.eliminated:
        return design.width + 1 <= MAX_FACTORED
    others = len(design.others)
    return others <= MAX_FACTORED and others * design.width <= MAX_LEVEL_SUMS
