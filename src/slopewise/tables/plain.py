"""Frames whose inputs are all finite numbers, which are fitted and scored as one matrix.

There is nothing to settle, fill or encode in such columns, so they skip the steps that go column by
column. On a wide frame those would take longer than the fit.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from slopewise.arrays import Array
from slopewise.rows.block import Block
from slopewise.rows.matrix import Matrix, Stored
from slopewise.rows.parts import Local
from slopewise.rows.threads import serial_blas
from slopewise.tables.cells import NUMBER
from slopewise.tables.encoding import Encoding, Input, Term
from slopewise.tables.table import Table
from slopewise.tables.terms import Atom


class Plain(NamedTuple):
    names: list[str]
    matrix: Stored
    means: Array

    @classmethod
    def of(cls, table: Table, names: list[str]) -> Plain | None:
        """None unless the table is a frame in memory, with finite numbers in all these columns."""
        if not (table.numbers and names) or table.format.na:
            return None
        matrix = table.numbers(names)
        if matrix is None or not matrix.shape[0]:
            return None
        means = _means(matrix, None)
        return cls(names, matrix, means) if np.isfinite(means).all() else None

    def encoding(self, base: Encoding, weights: Array | None) -> Encoding:
        """What `learn` would find on the rows that have these weights."""
        means = self.means if weights is None else _means(self.matrix, weights)
        pairs = zip(self.names, means.tolist(), strict=True)
        inputs = [Input(name, NUMBER, mean) for name, mean in pairs]
        return replace(base, inputs=inputs, terms=[Term((Atom(name),)) for name in self.names])


def _means(matrix: Stored, weights: Array | None) -> Array:
    whole = Block(cast(Matrix, matrix), np.empty((0, matrix.shape[0])), weights)
    with serial_blas, np.errstate(all="ignore"):
        sums = Local(whole.split()).reduce(lambda b: b.ready().pull(np.ones((1, len(b)))))
    return sums[0, 1:] / sums[0, 0]
