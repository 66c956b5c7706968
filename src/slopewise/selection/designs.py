"""From encoded rows to the `Design` that a solver is given."""

from __future__ import annotations

from dataclasses import replace

from slopewise.encode.prepare import Prepared
from slopewise.errors import InputError
from slopewise.solve.design import Design
from slopewise.solve.problem import MAX_FACTORED

#: Eliminating levels keeps a few numbers for each level and other feature: up to this many pairs.
MAX_LEVEL_SUMS = 5e8


def design_of(prepared: Prepared, seed: int, lasso: bool) -> Design:
    encoding, loss = prepared.encoding, prepared.loss
    design = Design.of(prepared.fitted_rows, loss, prepared.intercept, seed, prepared.coupled)
    design = replace(design, baseline=True) if encoding.baseline else design
    if not (encoding.terms or encoding.absorbed):
        return design
    absorbed = sum(len(effect.grouping) for effect in encoding.absorbed)
    spans = encoding.eliminated(
        loss.smooth and not (loss.coupled or lasso or design.rows.storage.gpu)
    )
    design = replace(design, eliminated=spans, absorbed=absorbed)
    others = len(design.others) if spans else design.width + 1
    if others <= MAX_FACTORED and (not spans or others * design.width <= MAX_LEVEL_SUMS):
        # Only now, since a penalty matrix takes the square of its term's features.
        return replace(design, smooths=tuple(encoding.smooths.values()))
    if absorbed:
        raise InputError(
            f"Beside {absorbed:,} absorbed levels, {others - 1:,} features are too many. Absorb "
            "the text columns among them too."
        )
    if encoding.has_smooth_terms:
        raise InputError(
            f"With curves or pools, a model takes up to {MAX_FACTORED - 1:,} features, beside the "
            f"levels of large columns under a loss of one score. This one has {others - 1:,}. Drop "
            "a column or a term."
        )
    return replace(design, eliminated=())
