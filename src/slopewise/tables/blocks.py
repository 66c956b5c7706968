"""Typed parts as `Rows`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from slopewise.arrays import on_gpu, to_host
from slopewise.errors import InputError, NotFinite
from slopewise.losses import Loss
from slopewise.rows import device
from slopewise.rows.block import Block
from slopewise.rows.matrix import Dense, Sparse
from slopewise.rows.parts import Local, Parts
from slopewise.rows.rows import Rows
from slopewise.rows.spill import Spilled
from slopewise.tables.encoding import Encoding
from slopewise.tables.table import Part, spelt
from slopewise.tables.target import Label, target_values

SEARCHED_ROWS = 10_000


def to_rows(
    parts: Parts[Part],
    encoding: Encoding,
    classes: list[Label] | None,
    loss: Loss,
    where: str | None = None,
    predicting: bool = False,
) -> Rows:
    """The parts as blocks on the device `where`, without the rows of weight 0."""
    local = isinstance(parts, Local)
    # Plain columns on disk are as quick to read as blocks would be, so they are not written again.
    again = isinstance(parts, Spilled) and encoding.width is None and not encoding.groups
    again = again and all(len(term.atoms) == 1 for term in encoding.terms)

    def encode(part: Part) -> Block:
        X: Any = encoding.matrix(part, predicting)[0]
        y = part.near(target_values(part, encoding.targets, classes, loss))
        block = Block(X, y, None if part.weights is None else part.near(part.weights))
        if where == "cuda" and not on_gpu(y):
            if isinstance(X, Sparse) or not local:
                raise InputError(
                    'device="cuda" takes dense data that fits in memory, not sparse, streamed or '
                    "Dask data."
                )
            return (block if isinstance(X, Dense) else block.ready()).moved(device.cupy().asarray)
        if where == "cpu" and on_gpu(y):
            return block.moved()
        if isinstance(X, Dense) and not local:  # BLAS copies what came misaligned over a network
            return block.changed(X=Dense(np.require(X.values, requirements="A")))
        return block if local or again else block.ready()

    rows = Rows(parts.map(encode) if again else parts.map(encode).keep())
    absent, weighted = rows.layout.absent, rows.layout.weighted
    if absent:
        rows = rows.where(lambda block: block.weights != 0)
    return rows.map(lambda block: block.changed(weights=None)) if absent and not weighted else rows


@contextmanager
def naming_bad_cells(parts: Parts[Part]) -> Iterator[None]:
    """A matrix is searched for NaN and infinity only once a sum shows one, to spare a pass."""
    try:
        yield
    except NotFinite:
        parts.gather(_search)
        raise


def _search(part: Part) -> None:
    matrix = part.matrix
    if not isinstance(matrix, Dense | Sparse):
        return
    for start in range(0, part.length, SEARCHED_ROWS):
        values: Any = matrix.values[start : start + SEARCHED_ROWS]
        if isinstance(matrix, Sparse):
            values = values.tocoo()
            wrong = ~np.isfinite(values.data)
            found = values.row[wrong], values.col[wrong], values.data[wrong]
        else:
            wrong = ~np.isfinite(values)
            found = to_host((*np.nonzero(wrong), values[wrong]))
        for row, column, value in zip(*found, strict=True):
            gap = ', or pass missing="drop" or "fill" when fitting' * bool(value != value)
            raise InputError(
                f"{part.place(start + row)}, column {column} of X is {spelt(value)}. Correct the "
                f"value or remove the row{gap}."
            ) from None
