"""The graph in which two levels are linked if a row has both: its connected sets, and its rank."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from slopewise.arrays import Array
from slopewise.solve import tuning
from slopewise.solve.linalg.levels import LevelSystem, Tables, components

#: Of three columns or more, the rank is exact up to this many levels beyond the largest column's.
MAX_EXACT_RANK = 600


class ConnectedSets(NamedTuple):
    """Of two columns. Effects can be compared only within a set."""

    size: int
    #: The set of each level of either column, counted from 0. A level without rows has −1.
    first: Array
    second: Array


class LevelGraph:
    def __init__(self, weights: Sequence[Array], tables: Tables) -> None:
        """From the weight of each column's levels, the largest column first, and their `tables`.
        Every row must have a level of every column."""
        self._weights = weights
        self._tables = tables
        self._sets: dict[tuple[int, int], ConnectedSets] = {}

    def connected_sets(self, first: int, second: int) -> ConnectedSets:
        """Of two columns, of which `first` is the earlier."""
        pair = first, second
        if pair not in self._sets:
            has_rows = self._weights[first] > 0, self._weights[second] > 0
            self._sets[pair] = _connected_sets(self._tables[pair], *has_rows)
        return self._sets[pair]

    def rank(self, columns: Sequence[int]) -> int:
        """Of the indicators of all the levels of some columns.

        Two columns lose one for each connected set (Abowd, Creecy and Kramarz, 2002). A further
        column loses at least as many as it does with any one before it, which past
        `MAX_EXACT_RANK` is all that is counted.
        """
        weights = [self._weights[column] for column in columns]
        if len(columns) > 2 and sum(map(len, weights[1:])) <= MAX_EXACT_RANK:
            pairs = combinations(range(len(columns)), 2)
            tables = {(f, g): self._tables[columns[f], columns[g]] for f, g in pairs}
            return LevelSystem(weights, tables).rank()
        rank = sum(int(np.count_nonzero(levels)) for levels in weights)
        for place, column in enumerate(columns[1:], start=1):
            rank -= max(self.connected_sets(earlier, column).size for earlier in columns[:place])
        return rank


def _connected_sets(table: Any, first_has_rows: Array, second_has_rows: Array) -> ConnectedSets:
    """Most tables are so well linked that their first entries join all the second column's levels.
    Every level of the first column is then in that set too."""
    rows, columns = table.shape
    few_rows = int(table.indptr.searchsorted(tuning.TRIAL_LINKS_PER_LEVEL * columns))
    if few_rows < rows / 2:
        labels = _labels(table[:few_rows])[few_rows:]
        if len(np.unique(labels[second_has_rows])) == 1:
            first, second = np.where(first_has_rows, 0, -1), np.where(second_has_rows, 0, -1)
            return ConnectedSets(1, first, second)

    labels = _labels(table)
    has_rows = np.concatenate([first_has_rows, second_has_rows])
    is_set = np.bincount(labels, has_rows) > 0  # the others are single levels without rows
    numbers = np.where(has_rows, np.cumsum(is_set)[labels] - 1, -1)
    return ConnectedSets(int(is_set.sum()), numbers[:rows], numbers[rows:])


def _labels(table: Any) -> Array:
    """The connected set of each row of a CSR table, and then of each column."""
    rows, columns = table.shape
    nodes = rows + columns
    starts = np.append(table.indptr, np.full(columns, table.nnz, table.indptr.dtype))
    edges = sparse.csr_array((table.data, table.indices + rows, starts), (nodes, nodes))
    return components(edges)[1]
