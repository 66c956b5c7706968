"""How well scores match targets. Every figure comes from sums over blocks, so data can stream."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from slopewise.arrays import Array, beside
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

    def natural(values: Array) -> Array:
        if undo:
            values = values.copy()
            values[undo] = np.exp(values[undo])
        return values

    def errors(block: Block) -> tuple[Array, Array]:
        error = np.abs(natural(loss.mean(block.scores(theta))) - natural(block.y))
        return block.total(error * error), block.total(error)

    def moments(block: Block) -> list[tuple[int, float, Array, Array]]:
        """About the block's own mean, so that a far-off target keeps its digits."""
        y, weight = natural(block.y), block.weight
        mean = block.total(y) / weight
        moved = y - mean[:, None]
        return [(len(block), weight, mean, block.total(moved * moved))] if len(block) else []

    squared, absolute = rows.reduce(errors)
    (count, weight, mean, scatter), *others = rows.reduce_targets(moments)
    for more, added, its_mean, its_scatter in others:
        step, share = its_mean - mean, added / (weight + added)
        mean, scatter = mean + share * step, scatter + its_scatter + weight * share * step**2
        count, weight = count + more, weight + added
    weight = float(weight)
    each: list[Any] = []
    for sse, sae, sst, middle in zip(
        *(a.tolist() for a in (squared, absolute, scatter, mean)), strict=True
    ):
        if not math.isfinite(sse):
            raise NotFinite
        varies = sst > weight * (1e-15 * middle) ** 2
        each.append(
            Errors(
                mse=sse / weight,
                rmse=math.sqrt(sse / weight),
                mae=sae / weight,
                r2=1 - sse / sst if varies else None,
            )
        )
    if len(each) == 1:
        return Metrics(rows=count) | each[0]
    means: Any = {key: _mean([one[key] for one in each]) for key in each[0]}
    return Metrics(rows=count) | means | {"targets": dict(zip(targets, each, strict=True))}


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
        pilot = rows.glance().collect()
        odds = _odds(pilot.scores(theta), loss) if len(pilot) else np.zeros((len(theta), 1))
        low, centre, high = np.quantile(odds, [0.1, 0.5, 0.9], axis=1, keepdims=True)
        width = np.where(high > low, high - low, 1.0)

    ranked: list[tuple[Array, Array | None]] = []  # stays on the device that will sort it

    def tally(block: Block) -> tuple[Any, ...] | None:
        if not len(block):
            return None
        scores, cost, _ = block.fitted(loss, theta)
        label, odds = block.y[0].astype(np.intp), _odds(scores, loss)
        confusion = np.bincount(label * count + decide(scores, threshold), block.weights, count**2)
        own = label[None] if len(odds) == 1 else label == np.arange(count, like=label)[:, None]
        if exact:
            ranked.append((_marked(odds, own), block.weights))
        return (
            len(block),
            cost,
            confusion,
            None if exact else _binned(odds, own, block, centre, width),
        )

    number, cost, confusion, bins = rows.reduce(tally)  # type: ignore[misc]
    if not np.isfinite(cost).all():
        raise NotFinite
    confusion = confusion.reshape(count, count).astype(float)
    weight, right = float(confusion.sum()), confusion.diagonal().tolist()
    aucs = _sorted_aucs(ranked) if exact else [_auc(*pair) for pair in bins]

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


def _odds(scores: Array, loss: Loss) -> Array:
    """For each class, something that ranks rows as its probability does."""
    if len(scores) == 1:
        return scores
    share = np.clip(loss.mean(scores), 1e-300, 1 - 1e-16)
    return np.log(share / (1 - share))


def _binned(odds: Array, own: Array, block: Block, centre: Array, width: Array) -> Array:
    """(classes, 2, bins): the weight of the other classes' rows, and of the class's own."""
    outputs = len(odds)
    place = (odds - beside(centre, odds)) / beside(width, odds)
    place /= 1 + np.abs(place)  # every finite score falls in (−1, 1)
    cells = ((place + 1) * (BINS / 2 - 0.01)).astype(np.intp)
    cells += (2 * np.arange(outputs, like=odds)[:, None] + own) * BINS
    weights = None if block.weights is None else np.tile(block.weights, outputs)
    return np.bincount(cells.ravel(), weights, 2 * outputs * BINS).reshape(outputs, 2, BINS)


def _auc(others: Array, own: Array) -> float | None:
    """From the weights in ascending bins. A tie counts as half."""
    pairs = float(others.sum()) * float(own.sum())
    return float((own * (np.cumsum(others) - others / 2)).sum()) / pairs if pairs else None


def _marked(odds: Array, own: Array) -> Array:
    """The odds with their last bit saying whether the row is of the class, so one sort does.

    The bits before it are cleared, since equal rows get scores that differ in them.
    """
    return ((odds + 0.0).view(np.int64) & -256 | own).view(float)


def _sorted_aucs(ranked: list[tuple[Array, Any]]) -> list[float | None]:
    weights = None if ranked[0][1] is None else np.concatenate([part[1] for part in ranked])
    aucs = []
    for marked in np.concatenate([part[0] for part in ranked], axis=1):
        if weights is None:
            marked.sort()
            bits, weight = marked.view(np.int64), np.ones((), int)
        else:
            order = np.argsort(marked)
            bits, weight = marked[order].view(np.int64), weights[order]
        own = bits.astype(np.uint8) & 1
        bits >>= 1
        rises = bits[1:] != bits[:-1]
        mixed = ~rises & (own[1:] != own[:-1])
        if weights is None and not mixed.any():  # no tie spans two classes, so ranks are enough
            places = np.flatnonzero(own.view(bool))
            pairs = len(places) * (len(own) - len(places))
            beaten = int(places.sum()) - len(places) * (len(places) - 1) // 2
            aucs.append(beaten / pairs if pairs else None)
            continue
        cells = np.zeros_like(bits)
        cells[1:] = np.cumsum(rises)
        aucs.append(_auc(np.bincount(cells, weight * (1 - own)), np.bincount(cells, weight * own)))
    return aucs
