"""Sums by group, such as by cluster, that add up over blocks in time linear in the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.indices import indicator_matrix


@dataclass
class GroupSums:
    """A row of `sums` for each of `groups`, or without those for all groups from 0 on."""

    sums: Array
    groups: Array | None = None

    @classmethod
    def of(cls, codes: Array, values: Array, weights: Array | None) -> GroupSums:
        """`values` are (count, rows)."""
        (codes, values, weights), groups = to_host((codes, values, weights)), None
        if codes.max() >= len(codes):
            groups, codes = np.unique(codes, return_inverse=True)
        return cls(indicator_matrix(codes, weights, codes.max() + 1) @ values.T, groups)

    @property
    def size(self) -> int:
        return len(self.sums) if self.groups is None else int(self.groups[-1]) + 1

    def table(self, size: int = 0) -> Array:
        """A row for each of at least `size` groups. It may be this object's own array."""
        if self.groups is None and size <= self.size and self.sums.flags.writeable:
            return self.sums
        table = np.zeros((max(size, self.size) * 9 // 8, self.sums.shape[1]))  # room to grow
        table[slice(self.size) if self.groups is None else self.groups] = self.sums
        return table

    def __add__(self, other: GroupSums) -> GroupSums:
        table = self.table(other.size)
        table[slice(other.size) if other.groups is None else other.groups] += other.sums
        return GroupSums(table)
