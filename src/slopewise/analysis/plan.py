"""The prediction plan: where a model's inputs stand in a frame, worked out once for its columns.

Matching names and inferring types takes far longer than scoring a frame of numbers. The plan
serves only rows that the general route would take without a word, and declines all others.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Local
from slopewise.data.threads import serial_blas
from slopewise.readers.cells import NUMBER
from slopewise.readers.columns import library, require_unforked
from slopewise.terms.encoding import Encoding
from slopewise.terms.new_rows import is_usual, usual_bounds

#: Data of up to this many cells is scored at once, without blocks or threads.
DIRECT_CELLS = 200_000
#: With fewer rows, the calls on a block take longer than its arithmetic.
MIN_BLOCK_ROWS = 1000


class PredictionPlan:
    def __init__(self, encoding: Encoding) -> None:
        self.width = None if encoding.offset else encoding.width
        #: The columns that are the features, if the model has no others.
        self.names = _plain_columns(encoding)
        self.bounds = usual_bounds(encoding.inputs) if self.names else np.empty((3, 0))
        #: The column names of the last frame, with the places of the inputs among them.
        self._last: tuple[Any, Any] = None, None

    def scores(self, data: Any, theta: Array) -> Array | None:
        """(outputs, rows), or None if the data needs the general route."""
        if type(data) is np.ndarray:
            return self._of_array(data, theta)
        X = self._frame_values(data)
        if X is None or X.dtype.kind not in "fiu":
            return None
        if X.size <= DIRECT_CELLS:
            scores, least, greatest = _scored(X, theta)
        else:
            scores, least, greatest = _scored_in_blocks(X, theta)
        return scores if is_usual(least, greatest, self.bounds).all() else None

    def _of_array(self, X: Array, theta: Array) -> Array | None:
        if X.shape[1:] != (self.width,) or X.dtype.kind not in "fiu" or X.size > DIRECT_CELLS:
            return None
        scores = np.dot(theta[:, 1:], X.T) + theta[:, :1]
        return scores if math.isfinite(scores.sum()) else None

    def _frame_values(self, data: Any) -> Array | None:
        """The inputs as one array, unless that would take a large copy."""
        source = library(data)
        if not self.names or source not in ("pandas", "polars"):
            return None
        if len(getattr(data, "shape", ())) != 2 or not len(data):
            return None
        is_small = len(data) * len(self.names) <= DIRECT_CELLS
        if source == "polars":
            return self._of_polars(data) if is_small else None
        return self._of_pandas(data, may_copy=is_small)

    def _of_pandas(self, frame: Any, may_copy: bool) -> Array | None:
        columns, places = self._last
        if not (columns is frame.columns or frame.columns.equals(columns)):
            places = self._places(frame.columns.tolist())
            self._last = frame.columns, places
        if places is None:
            return None
        if len(places):
            if not (may_copy or (np.diff(places) == 1).all()):
                return None
            frame = frame.iloc[:, places if may_copy else slice(places[0], places[-1] + 1)]
        return frame.to_numpy() if may_copy or _is_one_array(frame) else None

    def _of_polars(self, frame: Any) -> Array | None:
        require_unforked()
        columns, (known, places) = frame.columns, self._last
        if not (isinstance(known, list) and known == columns):
            places = self._places(columns)
            self._last = columns, places
        if places is None:
            return None
        chosen = frame[:, places.tolist()] if len(places) else frame
        if not all(kind.is_float() or kind.is_integer() for kind in set(chosen.dtypes)):
            return None
        return chosen.to_numpy()

    def _places(self, columns: list[Any]) -> Array | None:
        """None unless each input is there once, by its exact name. Empty if they are just those."""
        if columns == self.names:
            return np.empty(0, int)
        places = {name: place for place, name in enumerate(columns)}
        if len(places) < len(columns) or not places.keys() >= set(self.names):
            return None
        return np.array([places[name] for name in self.names])


def _is_one_array(frame: Any) -> bool:
    """Whether pandas holds all the columns in one block, so that `to_numpy` makes no copy."""
    first_row = frame.iloc[:1]
    return np.may_share_memory(first_row.to_numpy(), first_row.to_numpy())


def _scored(X: Array, theta: Array) -> tuple[Array, Array, Array]:
    """The scores, and each column's least and greatest value. `@` reads a slice in place."""
    return theta[:, 1:] @ X.T + theta[:, :1], X.min(axis=0), X.max(axis=0)


def _scored_in_blocks(X: Array, theta: Array) -> tuple[Array, Array, Array]:
    """Each block is read from memory once, and then from the cache."""
    rows = max(DIRECT_CELLS // X.shape[1], MIN_BLOCK_ROWS)
    blocks = Local([X[start : start + rows] for start in range(0, len(X), rows)])
    with serial_blas:
        scores, least, greatest = zip(*blocks.map(lambda block: _scored(block, theta)), strict=True)
    return np.concatenate(scores, axis=1), np.min(least, axis=0), np.max(greatest, axis=0)


def _plain_columns(encoding: Encoding) -> list[str]:
    if encoding.absorbed or encoding.offset or encoding.format.na or encoding.derived:
        return []
    names = [column.column for column in encoding.inputs]
    are_numbers = all(column.reading == NUMBER for column in encoding.inputs)
    return names if are_numbers and encoding.features == names else []
