"""The area under the ROC curve, of each class against the rest."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, array_module, to_device_of
from slopewise.data.rows import Rows
from slopewise.losses import Loss

#: The AUC of data that is not in memory, or of more than this many scores of several classes,
#: comes from bins of the log-odds.
MAX_SORTED = 500_000
BINS = 4096


def ranking_for(rows: Rows, theta: Array, loss: Loss) -> Sorted | Binned:
    if rows.local and (len(theta) == 1 or rows.stored * len(theta) <= MAX_SORTED):
        return Sorted()
    pilot = rows.preview().collect()
    odds = log_odds(pilot.scores(theta), loss) if len(pilot) else np.zeros((len(theta), 1))
    low, centre, high = np.quantile(odds, [0.1, 0.5, 0.9], axis=1, keepdims=True)
    return Binned(centre, np.where(high > low, high - low, 1.0))


def log_odds(scores: Array, loss: Loss) -> Array:
    """For each class, something that ranks rows as its probability does."""
    if len(scores) == 1:
        return scores
    share = np.clip(loss.mean(scores), 1e-300, 1 - 1e-16)
    return np.log(share / (1 - share))


class Binned(NamedTuple):
    centre: Array
    width: Array

    def tally(self, odds: Array, own: Array, weights: Array | None) -> Array:
        """(classes, 2, bins): the weight of the other classes' rows, and of the class's own."""
        outputs = len(odds)
        place = (odds - to_device_of(self.centre, odds)) / to_device_of(self.width, odds)
        place /= 1 + np.abs(place)  # every finite score falls in (−1, 1)
        cells = ((place + 1) * (BINS / 2 - 0.01)).astype(np.intp)
        cells += (2 * array_module(odds).arange(outputs)[:, None] + own) * BINS
        weights = None if weights is None else np.tile(weights, outputs)
        return np.bincount(cells.ravel(), weights, 2 * outputs * BINS).reshape(outputs, 2, BINS)

    def aucs(self, tallies: Array) -> list[float | None]:
        return [_auc(*pair) for pair in tallies]


class Sorted:
    """Keeps the scores on the device that will sort them, so its tallies are empty."""

    def __init__(self) -> None:
        self.kept: list[tuple[Array, Any]] = []

    def tally(self, odds: Array, own: Array, weights: Array | None) -> None:
        # The last bit says whether the row is of the class, so one sort does. The bits before it
        # are cleared, since equal rows get scores that differ in them.
        self.kept.append((((odds + 0.0).view(np.int64) & -256 | own).view(float), weights))

    def aucs(self, tallies: None) -> list[float | None]:
        marked, weights = zip(*self.kept, strict=True)
        joined = None if weights[0] is None else np.concatenate(weights)
        return [_sorted_auc(row, joined) for row in np.concatenate(marked, axis=1)]


def _sorted_auc(marked: Array, weights: Array | None) -> float | None:
    if weights is None:
        marked.sort()
    else:
        order = np.argsort(marked)
        marked, weights = marked[order], weights[order]
    bits = marked.view(np.int64)
    own = bits.astype(np.uint8) & 1
    bits >>= 1
    rises = bits[1:] != bits[:-1]
    if weights is None and not (~rises & (own[1:] != own[:-1])).any():
        places = np.flatnonzero(own.view(bool))  # no tie spans two classes, so ranks are enough
        pairs = len(places) * (len(own) - len(places))
        beaten = int(places.sum()) - len(places) * (len(places) - 1) // 2
        return beaten / pairs if pairs else None
    cells, weight = np.zeros_like(bits), 1.0 if weights is None else weights
    cells[1:] = np.cumsum(rises)
    return _auc(np.bincount(cells, weight * (1 - own)), np.bincount(cells, weight * own))


def _auc(others: Array, own: Array) -> float | None:
    """From the weights in ascending bins. A tie counts as half."""
    pairs = float(others.sum()) * float(own.sum())
    return float((own * (np.cumsum(others) - others / 2)).sum()) / pairs if pairs else None
