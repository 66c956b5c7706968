"""Held-out rows: which they are, and the scores that they got from a fit without them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.analysis.record import History, Validation
from slopewise.analysis.scoring import Scorer
from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.data.parts import Parts
from slopewise.data.rows import Rows
from slopewise.data.split import Split
from slopewise.descent.landscape import summed_costs
from slopewise.encode.blocks import to_block
from slopewise.encode.matching import matched
from slopewise.encode.weights import among, observations, with_folds
from slopewise.errors import InputError, Notes
from slopewise.losses import Loss
from slopewise.metrics.results import Metrics
from slopewise.readers.table import Part
from slopewise.terms.encoding import Encoding


def held(parts: Parts[Part], validation: Validation, encoding: Encoding, fold: int) -> Parts[Part]:
    """Parts that carry their folds, with weight on those of one fold that are scored."""
    return parts.map(lambda part: _held(part, validation, encoding, fold))


def _held(part: Part, validation: Validation, encoding: Encoding, fold: int) -> Part:
    part, names = among(_split(validation).held(fold))(part), list(encoding.by_name)
    return part.keeping(~part.incomplete(names)) if validation.complete and names else part


def _split(validation: Validation) -> Split:
    assert validation.split
    return validation.split


def out_of_fold(
    parts: Parts[Part], validation: Validation, scorer: Scorer, features: bool
) -> tuple[Rows, Array]:
    """Rows, and parameters that give each the scores of the fit without its fold. Those stand in
    the offset, so the `features` of the final model are needed only by pictures."""
    theta = scorer.theta if features else 0 * scorer.theta[:, :1]

    def on_part(part: Part) -> Block:
        blocks = []
        for fold, encoding, parameters in validation.fits:
            own = _held(part, validation, scorer.encoding, fold)
            own = own.take(np.flatnonzero(to_host(own.observations)))
            block = to_block(own, encoding, scorer.classes, scorer.loss, True).ready()
            scores, shown = block.scores(encoding.widen(parameters)), block.without_features()
            if features:
                shown = to_block(own, scorer.encoding, scorer.classes, scorer.loss, True).ready()
            blocks.append(shown.changed(offset=scores - shown.matvec(theta)))
        return Block.stack(blocks)

    return Rows.over(parts.map(on_part).keep()), theta


def score(parts: Parts[Part], validation: Validation, scorer: Scorer, notes: Notes) -> Metrics:
    """`parts` carry their folds."""
    if validation.fits:
        return scorer.measure(*out_of_fold(parts, validation, scorer, features=False))
    parts = held(parts, validation, scorer.encoding, 0)
    if not observations(parts):
        raise InputError("No held-out row is complete. Raise test, or leave it out.")
    return scorer.measure_parts(parts, notes)


def with_test_cost(history: History, scorer: Scorer, loss: Loss, parts: Parts[Part]) -> History:
    kept = history.parameters
    thetas = scorer.encoding.widen(kept.reshape(-1, kept.shape[2])).reshape(*kept.shape[:2], -1)
    sums, weight = scorer.rows(parts).reduce(lambda b: (summed_costs(b, loss, thetas), b.weight))
    costs = np.full(len(history), np.nan)
    costs[history.steps] = sums / weight
    return replace(history, test_cost=costs)


def split_again(
    data: Any, y: Any, validation: Validation, scorer: Scorer, expected: Metrics
) -> Parts[Part] | None:
    """If `data` is the table that was split, its parts with their folds."""
    encoding = scorer.encoding
    if not validation.split:
        return None
    try:
        parts = matched(data, encoding, Notes(), labelled=True, y=y, grouped=True)
        parts = with_folds(parts, validation.split, encoding.targets[0], scorer.classes)
        return parts if same_scores(score(parts, validation, scorer, Notes()), expected) else None
    except InputError:  # as when it lacks the clusters
        return None


def same_scores(found: Any, expected: Any) -> bool:
    key = "mse" if "mse" in found else "log_loss"
    return found["rows"] == expected["rows"] and np.isclose(found[key], expected[key], 1e-6, 0)
