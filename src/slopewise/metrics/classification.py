"""How well predicted classes and probabilities match the labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.arrays import Array, array_module
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.metrics.auc import log_odds, ranking_for
from slopewise.metrics.results import Metrics, mean_of


def decide(scores: Array, threshold: float | None) -> Array:
    """The class number that each row's scores choose."""
    if len(scores) > 1:
        return scores.argmax(axis=0)
    if threshold is None:
        return (scores[0] > 0).astype(np.intp)
    return (scores[0] >= np.log(threshold / (1 - threshold))).astype(np.intp)


def classification(
    rows: Rows, theta: Array, loss: Loss, classes: Sequence[Any], threshold: float | None = None
) -> Metrics:
    """Accuracy, log loss, AUC (each class against the rest, averaged) and the confusion matrix."""
    count = len(classes)
    ranking = ranking_for(rows, theta, loss)

    def tally(block: Block) -> Any:
        if not len(block):
            return None
        scores, cost, _ = block.evaluate(loss, theta)
        label = block.y[0].astype(np.intp)
        confusion = np.bincount(label * count + decide(scores, threshold), block.weights, count**2)
        own = (
            label[None] if len(scores) == 1 else label == array_module(label).arange(count)[:, None]
        )
        return (
            block.observations,
            cost,
            confusion,
            ranking.tally(log_odds(scores, loss), own, block.weights),
        )

    number, cost, confusion, tallies = rows.reduce(tally)
    if not np.isfinite(cost).all():
        raise NotFinite
    confusion = confusion.reshape(count, count).astype(float)
    weight, right = float(confusion.sum()), confusion.diagonal().tolist()

    def shares(totals: Array) -> dict[str, float | None]:
        triples = zip(classes, right, totals.tolist(), strict=True)
        return {str(label): hits / total if total else None for label, hits, total in triples}

    return {
        "rows": int(number),
        "accuracy": sum(right) / weight,
        "log_loss": float(cost[0]) / weight,
        "auc": mean_of(ranking.aucs(tallies)),
        "precision": shares(confusion.sum(axis=0)),
        "recall": shares(confusion.sum(axis=1)),
        "confusion": confusion.tolist(),
    }
