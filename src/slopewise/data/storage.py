"""What the blocks of a data set look like at rest, before any rows are chosen or prepared."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import FLOAT_BYTES, on_gpu
from slopewise.data.block import Block
from slopewise.data.matrix import Sparse


class Storage(NamedTuple):
    #: The rows in each part.
    lengths: list[int]
    width: int
    row_bytes: float
    #: X is neither dense nor sparse where it holds level codes.
    dense: bool
    sparse: bool
    gpu: bool
    #: Whether any row has weight 0, and whether any has a weight other than 0 or 1.
    absent: bool
    weighted: bool
    offset: bool
    #: The scores of a row, which take room in the cache too.
    outputs: int
    #: As in `Block`.
    precision: Any

    @classmethod
    def of(cls, block: Block) -> Storage:
        width = block.X.shape[1]
        row_bytes = block.X.row_bytes
        sparse = isinstance(block.X, Sparse)
        absent = weighted = False
        if block.weights is not None:
            is_zero = block.weights == 0
            absent = bool(is_zero.any())
            weighted = not (is_zero | (block.weights == 1)).all()
        return cls(
            lengths=[len(block)],
            width=width,
            row_bytes=row_bytes,
            dense=row_bytes == FLOAT_BYTES * width and not sparse,
            sparse=sparse,
            gpu=on_gpu(block.y),
            absent=absent,
            weighted=weighted,
            offset="offset" in block.columns,
            outputs=1,
            precision=block.precision,
        )

    def __add__(self, other: Any) -> Storage:
        """Of both sets of parts together."""
        return Storage(
            lengths=self.lengths + other.lengths,
            width=max(self.width, other.width),
            row_bytes=max(self.row_bytes, other.row_bytes),
            dense=self.dense or other.dense,
            sparse=self.sparse or other.sparse,
            gpu=self.gpu or other.gpu,
            absent=self.absent or other.absent,
            weighted=self.weighted or other.weighted,
            offset=self.offset or other.offset,
            outputs=max(self.outputs, other.outputs),
            precision=np.maximum(self.precision, other.precision),
        )
