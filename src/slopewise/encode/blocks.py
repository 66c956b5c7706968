"""Typed parts as `Rows`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, to_host
from slopewise.data import device
from slopewise.data.block import Block
from slopewise.data.coded import Coded, Factor
from slopewise.data.matrix import Dense, Sparse
from slopewise.data.parts import Local, Parts
from slopewise.data.rows import Rows
from slopewise.data.spill import Spilled
from slopewise.encode.target import target_values
from slopewise.errors import InputError, NotFinite
from slopewise.losses import Loss
from slopewise.readers.table import Part, spelt
from slopewise.terms.encoding import Encoding
from slopewise.terms.features import training_matrix
from slopewise.terms.new_rows import prediction_matrix, row_columns
from slopewise.terms.targets import Label

SEARCHED_ROWS = 10_000


def to_block(
    part: Part, encoding: Encoding, classes: list[Label] | None, loss: Loss, predicting: bool
) -> Block:
    X: Any = prediction_matrix(encoding, part)[0] if predicting else training_matrix(encoding, part)
    y = part.near(target_values(part, encoding.targets, classes, loss))
    weights = None if part.weights is None else part.near(part.weights)
    if encoding.absorbed and encoding.absorbed[0].effects is None:
        X = _with_levels(X, part.row_columns["levels"], encoding)
    return Block(X, {"target": y, "weight": weights} | row_columns(encoding, part)[0], X.precision)


def _with_levels(X: Any, codes: Array, encoding: Encoding) -> Coded:
    """With the indicators of the fixed effects after the features."""
    if not isinstance(X, Coded):
        X = Coded(X, np.arange(X.shape[1]), [])
    factors, start = list(X.factors), X.shape[1]
    for effect, levels in zip(encoding.absorbed, codes, strict=True):
        factors.append(Factor(levels, None, start, len(effect.grouping)))
        start += len(effect.grouping)
    return Coded(X.plain, X.positions, factors)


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
    reread = isinstance(parts, Spilled) and _has_single_columns(encoding)

    def encode(part: Part) -> Block:
        block = to_block(part, encoding, classes, loss, predicting)
        if where and (where == "cuda") != on_gpu(block.y):
            return _to_card(block, local) if where == "cuda" else block.moved()
        return block if local or reread else _for_keeping(block)

    blocks = parts.map(encode)
    rows = Rows.over(blocks if reread else blocks.keep())
    if not rows.storage.absent:
        return rows
    rows = rows.where(lambda block: block.weights != 0)
    if rows.storage.weighted:
        return rows
    return rows.map(lambda block: block.changed(weight=None))  # the rest all have weight 1


def _has_single_columns(encoding: Encoding) -> bool:
    if encoding.is_matrix or encoding.groups or encoding.absorbed or encoding.split_by != "row":
        return False
    return not any(len(term.margins) > 1 or term.is_smooth for term in encoding.terms)


def _to_card(block: Block, local: bool) -> Block:
    if isinstance(block.X, Sparse) or not local:
        raise InputError(
            'device="cuda" takes dense data that fits in memory, not sparse, streamed or Dask data.'
        )
    return (block if isinstance(block.X, Dense) else block.ready()).moved(device.cupy().asarray)


def _for_keeping(block: Block) -> Block:
    if isinstance(block.X, Dense):  # on each pass, BLAS would copy what came misaligned
        return block.changed(Dense(np.require(block.X.values, requirements="A")))
    return block.ready()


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
            advice = ', or pass missing="drop" or "fill" when fitting' if value != value else ""
            raise InputError(
                f"{part.place(start + row)}, column {column} of X is {spelt(value)}. Correct the "
                f"value or remove the row{advice}."
            ) from None
