"""How well predicted classes and probabilities match the labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.arrays import Array, array_module
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.metrics.auc import ranking_for, ranking_scores
from slopewise.metrics.results import Metrics, mean_of


def classification(
    rows: Rows, theta: Array, loss: Loss, classes: Sequence[Any], threshold: float | None = None
) -> Metrics:
    """Accuracy, log loss, AUC (each class against the rest, averaged) and the confusion matrix."""
    class_count = len(classes)
    ranking = ranking_for(rows, theta, loss)

    def sums_of(block: Block) -> Any:
        if not len(block):
            return None
        scores, cost, _ = block.evaluate(loss, theta)
        actual = block.y[0].astype(np.intp)
        cells = actual * class_count + loss.classify(scores, threshold)
        confusion = np.bincount(cells, block.weights, class_count**2)
        is_member = _membership(actual, len(scores))
        tally = ranking.tally(ranking_scores(scores, loss), is_member, block.weights)
        return block.observations, cost, confusion, tally

    observations, cost, cells, tallies = rows.reduce(sums_of)
    log_loss = cost.item(0)
    if not math.isfinite(log_loss):
        raise NotFinite

    # Python's lists are quicker than NumPy's arrays at the size of most confusion matrices.
    confusion = cells.reshape(class_count, class_count).astype(float).tolist()
    correct = [row[place] for place, row in enumerate(confusion)]
    actual_totals = [sum(row) for row in confusion]
    predicted_totals = [sum(column) for column in zip(*confusion, strict=True)]
    weight = sum(actual_totals)
    return {
        "rows": int(observations),
        "accuracy": sum(correct) / weight,
        "log_loss": log_loss / weight,
        "auc": mean_of(ranking.aucs(tallies)),
        "precision": _shares(classes, correct, predicted_totals),
        "recall": _shares(classes, correct, actual_totals),
        "confusion": confusion,
    }


def _membership(actual: Array, outputs: int) -> Array:
    """(outputs, rows): 1 where a row is of the class that the output scores."""
    if outputs == 1:
        return actual[None]
    return actual == array_module(actual).arange(outputs)[:, None]


def _shares(
    classes: Sequence[Any], correct: list[float], totals: list[float]
) -> dict[str, float | None]:
    """For each class, the share of its total that is correct. None where the total is 0."""
    shares: dict[str, float | None] = {}
    for label, hits, total in zip(classes, correct, totals, strict=True):
        if total:
            shares[str(label)] = hits / total
        else:
            shares[str(label)] = None
    return shares
