"""Seeded folds and held-out rows: stratified by class, by whole clusters, or forward in time.

An observation's fold follows from its rank within its class, or from its cluster or time. So it is
the same in memory, in a stream and on Dask, and whether a row stands for one observation or many.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.parts import Parts

T = TypeVar("T")
MAX_FOLDS = 10_000


class Keys(NamedTuple):
    """What decides the folds of a run of rows."""

    #: Each row's class, or else its time or cluster.
    groups: Array
    #: The observations in each row, which is 0 for one that takes no part.
    counts: Array

    @classmethod
    def of(
        cls, length: int, classes: Array | None, weights: Array | None, columns: Mapping[str, Any]
    ) -> Keys:
        groups = columns["cluster"][0] if "cluster" in columns else classes
        groups = columns.get("time", groups)
        counts = np.ones(length, bool) if weights is None else to_host(weights) > 0
        if "count" in columns:
            counts = counts * to_host(columns["count"]).astype(np.int64)
        groups = np.zeros(length, int) if groups is None else to_host(groups).astype(int)
        return cls(np.maximum(groups, 0), counts)

    def sizes(self, groups: int) -> Array:
        return np.bincount(self.groups, self.counts, groups).astype(np.int64)

    def ranks(self, before: Array) -> Array:
        """How many observations of the same class come before each row."""
        sizes, order = (
            self.sizes(len(before)),
            np.argsort(self.groups.astype(np.int16), stable=True),
        )
        rank = np.empty(len(order), np.int64)
        rank[order] = np.cumsum(self.counts[order]) - self.counts[order]
        return rank + (before + sizes - np.cumsum(sizes))[self.groups]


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
        if self.by != "time":
            return ~self.held(fold)
        return np.append(np.arange(self.folds) < fold, True)

    def labeller(
        self, parts: Parts[T], keys: Callable[[T], Keys], classes: int
    ) -> tuple[Callable[[T, Array], Array], list[Any]]:
        """A function that labels a part, and its second argument for each part."""
        if self.by == "row":
            each = parts.gather(lambda part: keys(part).sizes(classes))
            running = np.cumsum(each, axis=0)
            return lambda part, before: self._by_row(keys(part), before, running[-1]), [
                *(running - each)
            ]
        tops = parts.gather(lambda part: keys(part).groups.max(initial=0))
        sizes = parts.reduce(lambda part: keys(part).sizes(max(tops) + 1))
        table = self._by_time(sizes) if self.by == "time" else self._by_cluster(sizes)
        return lambda part, _: table[keys(part).groups], [None] * len(tops)

    def _by_time(self, sizes: Array) -> Array:
        place = (np.cumsum(sizes) - sizes / 2) / sizes.sum()  # the middle of each time, from 0 to 1
        if self.share:
            return (place > 1 - self.share) - 1
        return np.minimum(place * (self.folds + 1), self.folds).astype(int) - 1

    def _by_cluster(self, sizes: Array) -> Array:
        clusters = Keys(0 * sizes, sizes > 0)
        return self._by_row(clusters, np.zeros(1, int), clusters.sizes(1))

    def _by_row(self, keys: Keys, before: Array, totals: Array) -> Array:
        rank, size = keys.ranks(before), np.maximum(totals, 1)[keys.groups]
        single = keys.counts.dtype == bool
        if single and not self.share:  # the only row of a class always trains
            return np.where(size > 1, self._fold(rank), -1)
        inside = self._below(rank + keys.counts, size) - self._below(rank, size)
        return inside[0] - 1 if single else np.vstack([inside, keys.counts - inside.sum(axis=0)])

    def _fold(self, rank: Array) -> Array:
        """Each run of `folds` observations of a class sends one to every fold."""
        turn = (uniform(rank // self.folds, self.seed) * self.folds).astype(np.int64)
        return (rank + turn) % self.folds

    def _below(self, rank: Array, size: Array) -> Array:
        """(folds, rows): how many of the first `rank` observations of a class are in each fold."""
        if not self.share:
            run, rest = np.divmod(rank, self.folds)
            place = (np.arange(self.folds)[:, None] - self._fold(rank - rest)) % self.folds
            return (run + (place < rest)) * (size > 1)
        # The class is cut into as many runs as it gives up observations, and never gives up all.
        held = np.minimum(np.rint(size * self.share), size - 1).astype(np.int64)
        runs = np.maximum(held, 1).astype(np.int64 if size.max(initial=0) < 2**31 else object)
        run = rank * runs // size
        first, last = -(-run * size // runs), -(-(run + 1) * size // runs)
        chosen = first + (uniform(run, self.seed) * (last - first)).astype(np.int64)
        return ((run + (chosen < rank)) * (held > 0)).astype(np.int64)[None]


def uniform(keys: Array, seed: int) -> Array:
    """A number in [0, 1) for each key, by the SplitMix64 hash."""
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = (keys.astype(np.uint64) + salt) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2.0**53
