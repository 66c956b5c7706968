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
from slopewise.descent.landscape import summed_costs
from slopewise.encode.blocks import to_block
from slopewise.encode.matching import matched
from slopewise.encode.weights import among, observations, with_folds
from slopewise.errors import InputError, Notes
from slopewise.losses import Loss
from slopewise.metrics.results import Metrics
from slopewise.readers.table import Part
from slopewise.terms.encoding import Encoding

#: Scores of the same rows agree to this, however the rows are stored or summed.
SCORE_TOLERANCE = 1e-6


def held(parts: Parts[Part], validation: Validation, encoding: Encoding, fold: int) -> Parts[Part]:
    """Of parts that carry their folds: the rows of one fold that are scored keep their weight."""
    return parts.map(lambda part: _held_part(part, validation, encoding, fold))


def _held_part(part: Part, validation: Validation, encoding: Encoding, fold: int) -> Part:
    assert validation.split
    keep_fold = among(validation.split.held(fold))
    part = keep_fold(part)
    inputs = list(encoding.by_name)
    if validation.complete and inputs:
        return part.keeping(~part.incomplete(inputs))
    return part


def out_of_fold(
    parts: Parts[Part], validation: Validation, scorer: Scorer, *, with_features: bool
) -> tuple[Rows, Array]:
    """Rows and parameters θ, which give each row its score from the fit without its fold.

    Each row's offset is set to that score less x'θ. Metrics need no more, so θ is a zero intercept.
    Pictures ask for the rows `with_features`, and θ is then that of the final model.
    """
    if with_features:
        theta = scorer.theta
    else:
        theta = np.zeros_like(scorer.theta[:, :1])

    def encoded(part: Part, encoding: Encoding) -> Block:
        return to_block(part, encoding, scorer.classes, scorer.loss, predicting=True).ready()

    def on_part(part: Part) -> Block:
        blocks = []
        for fit in validation.fits:
            held_out = _held_part(part, validation, scorer.encoding, fit.fold)
            held_out = held_out.take(np.flatnonzero(to_host(held_out.observations)))
            fold_block = encoded(held_out, fit.encoding)
            scores = fold_block.scores(fit.encoding.widen(fit.parameters))
            if with_features:
                block = encoded(held_out, scorer.encoding)
            else:
                block = fold_block.without_features()
            blocks.append(block.changed(offset=scores - block.matvec(theta)))
        return Block.stack(blocks)

    return Rows.over(parts.map(on_part).keep()), theta


def score(parts: Parts[Part], validation: Validation, scorer: Scorer, notes: Notes) -> Metrics:
    """The metrics of the held-out rows, among parts that carry their folds."""
    if validation.fits:
        rows, theta = out_of_fold(parts, validation, scorer, with_features=False)
        return scorer.measure(rows, theta)
    held_out = held(parts, validation, scorer.encoding, fold=0)
    if not observations(held_out):
        raise InputError("No held-out row is complete. Raise test, or leave it out.")
    return scorer.measure_parts(held_out, notes)


def with_test_cost(history: History, scorer: Scorer, loss: Loss, parts: Parts[Part]) -> History:
    """The history, with the cost of `parts` at each step whose parameters were kept."""
    step_count, output_count, width = history.parameters.shape
    widened = scorer.encoding.widen(history.parameters.reshape(-1, width))
    thetas = widened.reshape(step_count, output_count, -1)

    def on_block(block: Block) -> tuple[Array, float]:
        return summed_costs(block, loss, thetas), block.weight

    total_costs, total_weight = scorer.rows(parts).reduce(on_block)
    test_cost = np.full(len(history), np.nan)
    test_cost[history.steps] = total_costs / total_weight
    return replace(history, test_cost=test_cost)


def split_again(
    data: Any, y: Any, validation: Validation, scorer: Scorer, expected: Metrics
) -> Parts[Part] | None:
    """If `data` is the table that was split, its parts with their folds.

    It is taken to be that table if its held-out rows get the `expected` scores.
    """
    if not validation.split:
        return None
    encoding = scorer.encoding
    try:
        parts = matched(data, encoding, Notes(), labelled=True, y=y, grouped=True)
        parts = with_folds(parts, validation.split, encoding.targets[0], scorer.classes)
        metrics = score(parts, validation, scorer, Notes())
    except InputError:  # as when it lacks the clusters
        return None
    if not same_scores(metrics, expected):
        return None
    return parts


def same_scores(found: Any, expected: Any) -> bool:
    """Whether two sets of metrics have the same number of rows, and the same mean loss."""
    if found["rows"] != expected["rows"]:
        return False
    key = "mse" if "mse" in found else "log_loss"
    return bool(np.isclose(found[key], expected[key], rtol=SCORE_TOLERANCE, atol=0))
