"""How well scores match targets. Every figure comes from sums over blocks, so data can stream."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from slopewise.arrays import Array, beside, to_host
from slopewise.errors import NotFinite
from slopewise.losses import Loss
from slopewise.rows.block import Block
from slopewise.rows.rows import Rows


class Errors(TypedDict):
    mse: float
    rmse: float
    mae: float
    r2: float | None


class Metrics(TypedDict, total=False):
    """A regression has the first group of keys, a classifier the second. Undefined is None."""

    rows: int

    mse: float
    rmse: float
    mae: float
    r2: float | None
    targets: dict[str, Errors]

    accuracy: float
    log_loss: float
    auc: float | None
    precision: dict[str, float | None]
    recall: dict[str, float | None]
    #: The weight of the rows of each class (rows) that were given each class (columns).
    confusion: list[list[float]]


#: The AUC of data that is not in memory, or of more than this many scores of several classes,
#: comes from bins of the log-odds.
MOST_SORTED = 500_000
BINS = 4096


def regression(
    rows: Rows, theta: Array, loss: Loss, targets: Sequence[str], undo: list[int]
) -> Metrics:
    """MSE, RMSE, MAE and R², averaged over the targets and, where there are several, for each.

    `undo` lists the targets that are logarithms, which are scored in their own units.
    """

    def tally(block: Block) -> list[Array]:
        if not len(block):
            return []
        predicted, y = loss.mean(block.scores(theta)), block.y
        if undo:
            predicted, y = predicted.copy(), y.copy()
            predicted[undo], y[undo] = np.exp(predicted[undo]), np.exp(y[undo])
        # About the block's first value, so that the variance of a far-off target keeps its digits.
        error, moved = np.abs(predicted - y), y - y[:, :1]
        sums = np.stack([block.total(v) for v in (error * error, error, moved, moved * moved)])
        return [(len(block), block.weight, y[:, 0], sums)]  # type: ignore[list-item]

    counts, weights, origins, sums = map(np.array, zip(*rows.reduce(tally), strict=True))
    if not np.isfinite(sums).all():
        raise NotFinite
    weight, origins = weights.sum(), origins - origins[0]
    squared, absolute, moved, spread = sums.transpose(1, 0, 2)
    mean = (weights @ origins + moved.sum(axis=0)) / weight
    lean = origins - mean
    total = (spread + lean * (2 * moved + weights[:, None] * lean)).sum(axis=0)
    each = [
        {
            "mse": sse / weight,
            "rmse": (sse / weight) ** 0.5,
            "mae": sae / weight,
            "r2": 1 - sse / sst if sst > 0 else None,
        }
        for sse, sae, sst in zip(
            squared.sum(axis=0).tolist(), absolute.sum(axis=0).tolist(), total.tolist(), strict=True
        )
    ]
    each = [{key: value and float(value) for key, value in one.items()} for one in each]
    if len(each) == 1:
        return {"rows": int(counts.sum()), **each[0]}
    means = {key: _mean([one[key] for one in each]) for key in each[0]}
    return {"rows": int(counts.sum()), **means, "targets": dict(zip(targets, each, strict=True))}


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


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
    exact = rows.local and (len(theta) == 1 or rows.stored * len(theta) <= MOST_SORTED)
    centre = width = np.zeros(0)
    if not exact:
        pilot = rows.sample(4096, 0).collect()
        odds = _odds(pilot, theta, loss) if len(pilot) else np.zeros((len(theta), 1))
        low, centre, high = np.quantile(odds, [0.1, 0.5, 0.9], axis=1, keepdims=True)
        width = np.where(high > low, high - low, 1.0)

    def tally(block: Block) -> tuple[Any, ...] | None:
        if not len(block):
            return None
        scores, cost, _ = block.fitted(loss, theta)
        label = block.y[0].astype(np.intp)
        confusion = np.bincount(label * count + decide(scores, threshold), block.weights, count**2)
        odds = _odds(block, theta, loss)
        ranking = (
            [(odds, label, block.weights)] if exact else _binned(odds, label, block, centre, width)
        )
        return len(block), cost, confusion, ranking

    number, cost, confusion, ranking = rows.reduce(tally) if not exact else _kept(rows, tally)
    if not np.isfinite(cost).all():
        raise NotFinite
    confusion = confusion.reshape(count, count)
    weight, right = float(confusion.sum()), confusion.diagonal().tolist()
    aucs = _sorted_aucs(ranking) if exact else [_auc(*pair) for pair in ranking]

    def shares(totals: Array) -> dict[str, float | None]:
        triples = zip(classes, right, totals.tolist(), strict=True)
        return {str(label): hits / total if total else None for label, hits, total in triples}

    return {
        "rows": number,
        "accuracy": sum(right) / weight,
        "log_loss": float(cost[0]) / weight,
        "auc": _mean(aucs),
        "precision": shares(confusion.sum(axis=0)),
        "recall": shares(confusion.sum(axis=1)),
        "confusion": confusion.tolist(),
    }


def _kept(rows: Rows, tally: Any) -> tuple[Any, ...]:
    """`reduce`, with the scores left on the device that made them, which sorts them faster."""
    ranking: list[Any] = []

    def sums(block: Block) -> Any:
        result = tally(block)
        if result:
            ranking.extend(result[3])
        return result and result[:3]

    return (*rows.reduce(sums), ranking)


def _odds(block: Block, theta: Array, loss: Loss) -> Array:
    """For each class, something that ranks rows as its probability does."""
    scores = block.scores(theta)
    if len(scores) == 1:
        return scores
    slope = block.fitted(loss, theta)[2]
    share = np.clip(loss.curvature(scores, block.y, slope), 1e-300, 1 - 1e-16)
    return np.log(share / (1 - share))


def _binned(odds: Array, label: Array, block: Block, centre: Array, width: Array) -> Array:
    """(classes, 2, bins): the weight of the other classes' rows, and of the class's own."""
    outputs = len(odds)
    place = (odds - beside(centre, odds)) / beside(width, odds)
    place /= 1 + np.abs(place)  # every finite score falls in (−1, 1)
    cells = ((place + 1) * (BINS / 2 - 0.01)).astype(np.intp)
    numbers = np.arange(outputs, like=odds)[:, None]
    cells += (2 * numbers + (label == numbers + (outputs == 1))) * BINS
    weights = None if block.weights is None else np.tile(block.weights, outputs)
    return np.bincount(cells.ravel(), weights, 2 * outputs * BINS).reshape(outputs, 2, BINS)


def _auc(others: Array, own: Array) -> float | None:
    """From the weights in ascending bins. A tie counts as half."""
    pairs = float(others.sum()) * float(own.sum())
    return float((own * (np.cumsum(others) - others / 2)).sum()) / pairs if pairs else None


def _sorted_aucs(ranking: list[Any]) -> list[float | None]:
    odds = np.concatenate([part[0] for part in ranking], axis=1)
    label = np.concatenate([part[1] for part in ranking])
    weights = None if ranking[0][2] is None else np.concatenate([part[2] for part in ranking])
    aucs = []
    for number, scores in enumerate(odds, len(odds) == 1):
        own = label == number
        if weights is not None:
            cells = np.unique(scores, return_inverse=True)[1]
            aucs.append(_auc(np.bincount(cells, weights * ~own), np.bincount(cells, weights * own)))
            continue
        others, scores = np.sort(scores[~own]), np.sort(scores[own])
        beaten = sum(
            to_host(np.searchsorted(others, scores, side).sum()) for side in ("left", "right")
        )
        aucs.append(
            int(beaten) / (2 * len(others) * len(scores)) if len(others) * len(scores) else None
        )
    return aucs
