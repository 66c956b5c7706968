"""The sums and ranges of a part's number columns, all in one pass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.parts import Local
from slopewise.readers.table import Part


@dataclass
class Moments:
    """Over the rows that have weight. A column without a value has NaN for `low` and `high`."""

    low: Array
    high: Array
    total: Array
    #: The weight of each column's missing values, and that of all the rows.
    missing: Array
    weight: float

    @classmethod
    def of(cls, part: Part, names: list[str]) -> Moments:
        whole = Block.unlabelled(part.stacked([part.columns[name] for name in names]))
        return Local(whole.changed(weight=part.weights).split()).reduce(cls._of_block)

    @classmethod
    def _of_block(cls, block: Block) -> Moments:
        if block.weights is not None:
            block = block.where(block.weights > 0)
        X = (block if isinstance(block.X, Dense) else block.ready()).X.dense()
        weights = block.weigh(np.ones(len(X)))
        total, missing = np.einsum("i,ij->j", weights, X), np.zeros(X.shape[1])
        if not len(X):
            unknown = np.full(X.shape[1], np.nan)
            return cls(unknown, unknown, total, missing, 0.0)
        holed = np.isnan(total)
        if holed.any():
            holes = np.isnan(X[:, holed])
            missing[holed] = weights @ holes
            total[holed] = weights @ np.where(holes, 0, X[:, holed])
        low, high = np.fmin.reduce(X).astype(float), np.fmax.reduce(X).astype(float)
        return cls(low, high, total, missing, weights.sum())

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            low=np.fmin(self.low, other.low),
            high=np.fmax(self.high, other.high),
            total=self.total + other.total,
            missing=self.missing + other.missing,
            weight=self.weight + other.weight,
        )
