"""The sums and ranges of a part's number columns, all in one pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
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
    def _of_block(cls, block: Any) -> Moments:
        block = block if block.weights is None else block.where(block.weights > 0)
        X = block.X.values if hasattr(block.X, "values") else block.ready().X.values
        weights = block.weigh(np.ones(len(X)))
        total, missing = np.einsum("i,ij->j", weights, X), np.zeros(X.shape[1])
        if not len(X):
            return cls(missing + np.nan, missing + np.nan, total, missing, 0.0)
        if (holed := np.isnan(total)).any():
            holes = np.isnan(X[:, holed])
            missing[holed] = weights @ holes
            total[holed] = weights @ np.where(holes, 0, X[:, holed])
        return cls(np.fmin.reduce(X) + 0.0, np.fmax.reduce(X) + 0.0, total, missing, weights.sum())

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            np.fmin(self.low, other.low), np.fmax(self.high, other.high), self.total + other.total,
            self.missing + other.missing, self.weight + other.weight,
        )  # fmt: skip
