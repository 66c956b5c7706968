"""Seeded, stratified folds and held-out rows.

A row's lot follows from its class and its rank within that class, so it is the same in memory, in a
stream and on a cluster, however the rows are cut into parts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from slopewise.arrays import Array, to_host

#: Each row's class (−1 for rows that take no part), and the number of classes.
Strata: TypeAlias = tuple[Array, int]


def strata_of(classes: Array | None, count: int, weights: Array | None, length: int) -> Strata:
    """From each row's class number, or None where all `length` rows are alike."""
    codes = np.zeros(length, int) if classes is None else to_host(classes).astype(int)
    if weights is not None:
        codes[to_host(weights) == 0] = -1
    return codes, count


def sizes(strata: Strata) -> Array:
    return np.bincount(strata[0] + 1, minlength=strata[1] + 1)[1:]


def offsets(each: Sequence[Array]) -> tuple[list[Array], Array]:
    """From the `sizes` of each part: those of all the parts before each, and the totals."""
    running = np.cumsum(each, axis=0)
    return list(running - each), running[-1]


def ranks(strata: Strata, before: Array) -> Array:
    """How many rows of the same class come before each row."""
    codes = strata[0]
    counts = np.bincount(codes + 1, minlength=strata[1] + 1)
    start = np.cumsum(counts) - counts - np.append(0, before)
    rank = np.empty(len(codes), np.int64)
    rank[np.argsort(codes.astype(np.int16), kind="stable")] = np.arange(len(codes)) - np.repeat(
        start, counts
    )
    return rank


def _uniform(keys: Array, seed: int) -> Array:
    """A number in [0, 1) for each key, by the SplitMix64 hash."""
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = (keys.astype(np.uint64) + salt) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2.0**53


def folds(rank: Array, count: int, seed: int) -> Array:
    """Each run of `count` rows of a class sends one row to every fold."""
    turn = (_uniform(rank // count, seed) * count).astype(np.int64)
    return (rank + turn) % count


def held_out(rank: Array, size: Array, share: float, seed: int) -> Array:
    """Marks `share` of each class, whose `size` is given per row, and never the whole of one."""
    held = np.minimum(np.rint(size * share), size - 1).astype(np.int64)
    runs = np.maximum(held, 1)
    run = rank * runs // size  # the class is cut into as many runs as it gives up rows
    first, last = -(-run * size // runs), -(-(run + 1) * size // runs)
    return (held > 0) & (rank == first + (_uniform(run, seed) * (last - first)).astype(np.int64))
