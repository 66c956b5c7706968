"""Sums by group, such as by cluster, that add up over blocks in time linear in the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.indices import indicator_matrix

#: A table that must grow is made this many times as long as is needed, so that it is seldom copied.
GROWTH = 1.125


@dataclass
class GroupSums:
    """A row of `sums` for each of `groups`, or without those for all groups from 0 on."""

    sums: Array
    groups: Array | None = None

    @classmethod
    def of(cls, codes: Array, values: Array, weights: Array | None) -> GroupSums:
        """The weighted sums of `values`, which are (quantities, rows), by each row's group."""
        codes, values, weights = to_host((codes, values, weights))
        groups = None
        if codes.max() >= len(codes):  # a row for every group would outweigh the block
            groups, codes = np.unique(codes, return_inverse=True)
        indicators = indicator_matrix(codes, weights, int(codes.max()) + 1)
        return cls(indicators @ values.T, groups)

    @property
    def size(self) -> int:
        """The number of groups, from 0 to the last."""
        if self.groups is None:
            return len(self.sums)
        return int(self.groups[-1]) + 1

    @property
    def _places(self) -> Array | slice:
        """Where the rows of `sums` lie in a table of all the groups."""
        if self.groups is None:
            return slice(len(self.sums))
        return self.groups

    def table(self, size: int = 0) -> Array:
        """A row for each of at least `size` groups. It may be this object's own array."""
        if self.groups is None and size <= self.size and self.sums.flags.writeable:
            return self.sums
        length = int(GROWTH * max(size, self.size))
        table = np.zeros((length, self.sums.shape[1]))
        table[self._places] = self.sums
        return table

    def __add__(self, other: GroupSums) -> GroupSums:
        """It may add in place, so `self` must not be used again."""
        table = self.table(other.size)
        table[other._places] += other.sums
        return GroupSums(table)
