"""Frames whose inputs are all finite numbers, which are fitted and scored as one matrix.

There is nothing to settle, fill or encode in such columns, so they skip the steps that go column by
column. On a wide frame those would take longer than the fit.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Columns, Dense, Stored
from slopewise.data.parts import Local, Parts
from slopewise.data.threads import serial_blas
from slopewise.encode.encoding import Encoding, Input, Term
from slopewise.encode.terms import Atom
from slopewise.readers.cells import NUMBER
from slopewise.readers.columns import library, polars_numbers
from slopewise.readers.frames import pandas_series
from slopewise.readers.table import Part, Table

#: A frame up to this size is copied into one array, which is quicker than taking it apart.
MAX_COPIED_CELLS = 500_000
#: Columns longer than this are quicker to sum where they lie than in blocks.
LONG = 20_000


class Plain(NamedTuple):
    names: list[str]
    matrix: Stored
    means: Array

    @classmethod
    def of(cls, table: Table, names: list[str]) -> Plain | None:
        """None unless the table is a frame in memory, with finite numbers in all these columns."""
        matrix = as_numbers(table, names)
        if matrix is None:
            return None
        means = _means(matrix, None)
        return cls(names, matrix, means) if np.isfinite(means).all() else None

    def encoding(self, base: Encoding, parts: Parts[Part]) -> Encoding:
        """What `learn` would find on the training rows."""
        (part,) = parts
        means = self.means if part.weights is None else _means(self.matrix, part.weights)
        pairs = zip(self.names, means.tolist(), strict=True)
        inputs = [Input(name, NUMBER, mean) for name, mean in pairs]
        return replace(base, inputs=inputs, terms=[Term((Atom(name),)) for name in self.names])


def as_numbers(table: Table, names: list[str]) -> Stored | None:
    """These columns, if the table is a frame in memory that types them all as numbers."""
    convert = {"pandas": _from_pandas, "polars": _from_polars}.get(library(table.frame))
    if not (convert and names and len(table.frame)) or table.format.na:
        return None
    place = {name: j for j, name in enumerate(table.names)}
    return convert(table.frame, [place[name] for name in names])


def _means(matrix: Stored, weights: Array | None) -> Array:
    if isinstance(matrix, Columns) and weights is None and matrix.rows > LONG:
        return np.array(Local(matrix.arrays).gather(lambda column: column.mean(dtype=float)))
    whole = Block.unlabelled(matrix).changed(weight=weights)
    with serial_blas, np.errstate(all="ignore"):
        sums = Local(whole.split()).reduce(lambda b: b.ready().rmatvec(np.ones((1, len(b)))))
    return sums[0, 1:] / sums[0, 0]


def _from_pandas(frame: Any, places: list[int]) -> Stored | None:
    kinds = frame.dtypes.to_numpy()[places].tolist()
    if not all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in set(kinds)):
        return None
    if places == list(range(places[0], places[-1] + 1)) and len(set(kinds)) == 1:
        if len(places) < frame.shape[1]:
            frame = frame.iloc[:, places[0] : places[-1] + 1]
        if frame.size <= MAX_COPIED_CELLS or _is_one_array(frame):
            return Dense(frame.to_numpy())
        places = list(range(len(places)))
    return Columns([one.to_numpy() for one in pandas_series(frame, places).values()], len(frame))


def _is_one_array(frame: Any) -> bool:
    """Whether pandas holds the frame so that `to_numpy` need not copy it."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy())


def _from_polars(frame: Any, places: list[int]) -> Stored | None:
    import polars as pl

    every = frame.dtypes
    kinds = {every[place] for place in places}
    if not all(kind.is_float() or kind.is_integer() for kind in kinds):
        return None
    if kinds == {pl.Float64} and len(frame) * len(places) <= MAX_COPIED_CELLS:
        return Dense((frame if places == list(range(len(every))) else frame[:, places]).to_numpy())
    series = frame.get_columns()
    return Columns([polars_numbers(series[place]) for place in places], len(frame))
