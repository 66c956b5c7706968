"""Seeded folds and held-out rows: stratified by class, by whole clusters, or forward in time.

An observation's fold follows from its rank within its class, or from its cluster or time. So it is
the same in memory, in a stream and on Dask, and whether a row stands for one observation or many.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.parts import Parts

#: Each fold is a fit, so a larger number is taken for a mistake.
MAX_FOLDS = 10_000
#: The label of the rows that are never held out. As an index, it is the last place in a mask.
ALWAYS_TRAINS = -1
#: Below this size of a class, the product of two of its ranks fits in 64 bits.
MAX_INT64_CLASS = 2**31


class Keys(NamedTuple):
    """What decides the folds of a run of rows."""

    #: Each row's time, or else its cluster, or else its class.
    groups: Array
    #: The observations in each row, which is 0 for one that takes no part. They are booleans
    #: unless the data has counts.
    counts: Array

    @classmethod
    def of(
        cls, length: int, classes: Array | None, weights: Array | None, columns: Mapping[str, Any]
    ) -> Keys:
        if "time" in columns:
            groups = columns["time"]
        elif "cluster" in columns:
            groups = columns["cluster"][0]
        elif classes is not None:
            groups = classes
        else:
            groups = np.zeros(length, int)
        groups = np.maximum(to_host(groups).astype(int), 0)  # a left-out row may have none

        counts: Array = np.ones(length, bool)
        if weights is not None:
            counts = to_host(weights) > 0
        if "count" in columns:
            counts = np.where(counts, to_host(columns["count"]).astype(np.int64), 0)
        return cls(groups, counts)

    def sizes(self, groups: int) -> Array:
        """The observations in each of so many groups."""
        return np.bincount(self.groups, self.counts, groups).astype(np.int64)

    def ranks(self, before: Array) -> Array:
        """How many observations of the same class come before each row, given those of each class
        that came `before` this run of rows."""
        order = np.argsort(self.groups.astype(np.int16), stable=True)  # 16 bits get a radix sort
        sorted_counts = self.counts[order]
        rank_among_all = np.empty(len(order), np.int64)
        rank_among_all[order] = np.cumsum(sorted_counts) - sorted_counts

        sizes = self.sizes(len(before))
        in_lower_classes = np.cumsum(sizes) - sizes
        return rank_among_all + (before - in_lower_classes)[self.groups]


@dataclass(frozen=True)
class Split:
    """Into `folds`, or with a `share` into one fold of that size and the rest.

    Labels are each row's fold, with −1 for those that always train. Where a row's count is divided,
    they are (folds + 1, rows): its observations in each fold, and last those that always train.
    """

    #: "row", "cluster" or "time".
    by: str
    seed: int
    folds: int = 1
    share: float | None = None

    def held(self, fold: int) -> Array:
        """Marks the labels on which `fold` is scored."""
        return np.arange(self.folds + 1) == fold

    def trained(self, fold: int) -> Array:
        """Marks the labels on which `fold` is fitted: the others, or by time the earlier ones."""
        if self.by != "time":
            return ~self.held(fold)
        is_trained = np.arange(self.folds + 1) < fold
        is_trained[ALWAYS_TRAINS] = True
        return is_trained

    def labeller[T](
        self, parts: Parts[T], keys: Callable[[T], Keys], classes: int
    ) -> tuple[Callable[[T, Array], Array], list[Any]]:
        """A function that labels a part, and its second argument for each part."""
        if self.by == "row":
            return self._row_labeller(parts, keys, classes)
        return self._group_labeller(parts, keys)

    def _row_labeller[T](
        self, parts: Parts[T], keys: Callable[[T], Keys], classes: int
    ) -> tuple[Callable[[T, Array], Array], list[Any]]:
        """The second argument is the observations of each class in the earlier parts."""
        sizes = parts.gather(lambda part: keys(part).sizes(classes))
        running = np.cumsum(sizes, axis=0)
        class_sizes = running[-1]

        def label(part: T, before: Array) -> Array:
            return self._by_row(keys(part), before, class_sizes)

        return label, list(running - sizes)

    def _group_labeller[T](
        self, parts: Parts[T], keys: Callable[[T], Keys]
    ) -> tuple[Callable[[T, Array], Array], list[Any]]:
        """Each cluster or time has one label, so the second argument is not needed."""
        last_groups = parts.gather(lambda part: keys(part).groups.max(initial=0))
        groups = max(last_groups) + 1
        sizes = parts.reduce(lambda part: keys(part).sizes(groups))
        group_labels = self._by_group(sizes)

        def label(part: T, unused: Array) -> Array:
            return group_labels[keys(part).groups]

        return label, [None] * len(last_groups)

    def _by_group(self, sizes: Array) -> Array:
        if self.by == "time":
            return self._by_time(sizes)
        return self._by_cluster(sizes)

    def _by_time(self, sizes: Array) -> Array:
        """The last `share` is held out. Or the times are cut into `folds` + 1 spans of equally
        many observations, of which the first always trains."""
        middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()  # of each time, from 0 to 1
        if self.share:
            return np.where(middles > 1 - self.share, 0, ALWAYS_TRAINS)
        spans = np.minimum(middles * (self.folds + 1), self.folds).astype(int)
        return spans - 1

    def _by_cluster(self, sizes: Array) -> Array:
        """The clusters are dealt out as if they were the rows of one class."""
        clusters = Keys(groups=np.zeros_like(sizes), counts=sizes > 0)
        return self._by_row(clusters, before=np.zeros(1, int), class_sizes=clusters.sizes(1))

    def _by_row(self, keys: Keys, before: Array, class_sizes: Array) -> Array:
        rank = keys.ranks(before)
        class_size = np.maximum(class_sizes, 1)[keys.groups]
        has_counts = keys.counts.dtype != bool
        if not has_counts and not self.share:  # the only row of a class always trains
            return np.where(class_size > 1, self._fold_of(rank), ALWAYS_TRAINS)

        # A row holds the observations of its class from `rank` up to `rank` + its count.
        up_to_end = self._held_before(rank + keys.counts, class_size)
        held = up_to_end - self._held_before(rank, class_size)
        if not has_counts:
            return np.where(held[0] > 0, 0, ALWAYS_TRAINS)
        never_held = keys.counts - held.sum(axis=0)
        return np.vstack([held, never_held])

    def _fold_of(self, rank: Array) -> Array:
        """Each run of `folds` observations of a class sends one to every fold, in an order that is
        rotated at random."""
        run = rank // self.folds
        rotation = (uniform(run, self.seed) * self.folds).astype(np.int64)
        return (rank + rotation) % self.folds

    def _held_before(self, rank: Array, class_size: Array) -> Array:
        """(folds, rows): how many of the first `rank` observations of a class are in each fold."""
        if self.share:
            return _in_share_before(rank, class_size, self.share, self.seed)[None]
        whole_runs, in_last_run = np.divmod(rank, self.folds)
        first_fold = self._fold_of(rank - in_last_run)
        place_in_run = (np.arange(self.folds)[:, None] - first_fold) % self.folds
        held = np.where(place_in_run < in_last_run, whole_runs + 1, whole_runs)
        return np.where(class_size > 1, held, 0)


def _in_share_before(rank: Array, class_size: Array, share: float, seed: int) -> Array:
    """How many of the first `rank` observations of a class are among its held-out `share`.

    A class never gives up all its observations. It is cut into as many equal runs as it does give
    up, and one is drawn from each run.
    """
    held = np.minimum(np.rint(class_size * share), class_size - 1).astype(np.int64)
    runs = np.maximum(held, 1)
    if class_size.max(initial=0) >= MAX_INT64_CLASS:
        runs = runs.astype(object)  # Python's integers do not overflow
    run = rank * runs // class_size
    run_start = _divide_up(run * class_size, runs)
    run_end = _divide_up((run + 1) * class_size, runs)
    drawn = run_start + (uniform(run, seed) * (run_end - run_start)).astype(np.int64)
    held_before = np.where(drawn < rank, run + 1, run).astype(np.int64)
    return np.where(held > 0, held_before, 0)


def _divide_up(numerator: Array, denominator: Array) -> Array:
    """The quotient of integers, rounded up."""
    return -(-numerator // denominator)


def uniform(keys: Array, seed: int) -> Array:
    """A number in [0, 1) for each key, by the SplitMix64 hash (Steele, Lea and Flood, 2014)."""
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = (keys.astype(np.uint64) + salt) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)) / 2.0**53  # the 53 bits that a float can hold
