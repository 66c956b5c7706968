"""The area under the ROC curve, of each class against the rest.

It is the chance that a member of the class outscores a row of another class, with a tie as half.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.arrays import TINY, Array, array_module, to_device_of
from slopewise.data.rows import Rows
from slopewise.losses import Loss

#: The AUC of data that is not in memory, or of more than this many scores of several classes,
#: comes from bins of the scores.
MAX_SORTED = 500_000
BINS = 4096
#: Clears the last eight bits of a score, in which those of equal rows can differ by rounding.
SIGNIFICANT_BITS = -256
#: The largest probability whose odds are finite.
MAX_PROBABILITY = 1 - 1e-16


def ranking_for(rows: Rows, theta: Array, loss: Loss) -> Sorted | Binned:
    outputs = len(theta)
    if rows.local and (outputs == 1 or rows.stored * outputs <= MAX_SORTED):
        return Sorted()
    pilot = rows.preview().collect()
    if not len(pilot):
        return Binned(centre=np.zeros((outputs, 1)), width=np.ones((outputs, 1)))
    scores = ranking_scores(pilot.scores(theta), loss)
    low, median, high = np.quantile(scores, [0.1, 0.5, 0.9], axis=1, keepdims=True)
    return Binned(centre=median, width=np.where(high > low, high - low, 1.0))


def ranking_scores(scores: Array, loss: Loss) -> Array:
    """For each class, numbers that order the rows as its probability does: the score of two
    classes, and of more each one's log-odds against the rest."""
    if len(scores) == 1:
        return scores
    probability = np.clip(loss.probabilities(scores), TINY, MAX_PROBABILITY)
    return np.log(probability / (1 - probability))


class Binned(NamedTuple):
    """Counts the scores in bins, which are finest within `width` of `centre`."""

    centre: Array
    width: Array

    def tally(self, scores: Array, is_member: Array, weights: Array | None) -> Array:
        """(classes, 2, bins): the weight of the other classes' rows, and of the members."""
        outputs = len(scores)
        place = (scores - to_device_of(self.centre, scores)) / to_device_of(self.width, scores)
        place /= 1 + np.abs(place)  # every finite score now lies from −1 to 1
        cells = ((place + 1) * (BINS / 2 - 0.01)).astype(np.intp)  # even 1 is in the last bin
        histogram = 2 * array_module(scores).arange(outputs)[:, None] + is_member
        cells += histogram * BINS
        if weights is not None:
            weights = np.tile(weights, outputs)
        return np.bincount(cells.ravel(), weights, 2 * outputs * BINS).reshape(outputs, 2, BINS)

    def aucs(self, tallies: Array) -> list[float | None]:
        return [_auc_of_bins(others, members) for others, members in tallies]


class Sorted:
    """Exact. It keeps the scores on the device that will sort them, so its tallies are empty."""

    def __init__(self) -> None:
        #: Each block's marked scores with its weights, in whichever order the threads finish.
        self.blocks: list[tuple[Array, Array | None]] = []

    def tally(self, scores: Array, is_member: Array, weights: Array | None) -> None:
        """Marks each score's last bit with whether the row is a member, so that one sort does."""
        bits = (scores + 0.0).view(np.int64)  # the sum turns −0.0 into 0.0
        marked = (bits & SIGNIFICANT_BITS) | is_member
        self.blocks.append((marked.view(float), weights))

    def aucs(self, tallies: None) -> list[float | None]:
        marked, weights = self.blocks[0]
        if len(self.blocks) > 1:
            all_marked, all_weights = zip(*self.blocks, strict=True)
            marked = np.concatenate(all_marked, axis=1)
            if weights is not None:
                weights = np.concatenate(all_weights)
        return [_auc_of_marked(scores, weights) for scores in marked]


def _auc_of_marked(marked: Array, weights: Array | None) -> float | None:
    """From one class's marked scores, which it overwrites."""
    if weights is None:
        marked.sort()
    else:
        order = np.argsort(marked)
        marked = marked[order]
        weights = weights[order]
    bits = marked.view(np.int64)
    is_member = bits.astype(np.uint8) & 1
    bits >>= 1
    rises = bits[1:] != bits[:-1]

    if weights is None:
        changes_class = is_member[1:] != is_member[:-1]
        if not (changes_class & ~rises).any():
            return _auc_of_ranks(is_member)
        weights = array_module(marked).ones(len(marked))
    bins = np.zeros_like(bits)  # one for each distinct score
    bins[1:] = np.cumsum(rises)
    others = np.bincount(bins, weights * (1 - is_member))
    members = np.bincount(bins, weights * is_member)
    return _auc_of_bins(others, members)


def _auc_of_ranks(is_member: Array) -> float | None:
    """Mann and Whitney's U over the number of pairs, for rows in ascending order without a tie
    between the classes."""
    ranks = np.flatnonzero(is_member.view(bool))
    members = len(ranks)
    pairs = members * (len(is_member) - members)
    if not pairs:
        return None
    pairs_among_members = members * (members - 1) // 2
    return (int(ranks.sum()) - pairs_among_members) / pairs


def _auc_of_bins(others: Array, members: Array) -> float | None:
    """From the weights in ascending bins."""
    pairs = float(others.sum()) * float(members.sum())
    if not pairs:
        return None
    outscored = np.cumsum(others) - others / 2
    return float((members * outscored).sum()) / pairs
