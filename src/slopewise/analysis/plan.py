"""The prediction plan: where a model's inputs stand in a frame, worked out once for its columns.

Matching names and inferring types takes far longer than scoring a small frame of numbers. The plan
serves only rows that the general route would take without a word, and declines all others.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.readers.cells import NUMBER
from slopewise.readers.columns import library, require_unforked
from slopewise.terms.encoding import Encoding
from slopewise.terms.new_rows import is_usual, usual_bounds

#: Data of up to this many cells is scored at once, without blocks or threads.
DIRECT_CELLS = 200_000


class PredictionPlan:
    def __init__(self, encoding: Encoding) -> None:
        self.width = None if encoding.offset else encoding.width
        #: The columns that are the features, if the model has no others.
        self.names = _plain_columns(encoding)
        self.bounds = usual_bounds(encoding.inputs) if self.names else np.empty((3, 0))
        #: The column names of the last frame, with the places of the inputs among them.
        self._last: tuple[Any, Any] = None, None

    def features(self, data: Any) -> Array | None:
        """The rows of X, or None if the data needs the general route."""
        if type(data) is np.ndarray:
            fits = data.shape[1:] == (self.width,) and data.dtype.kind in "fiu"
            return data if fits and data.size <= DIRECT_CELLS else None
        source = library(data)
        if not self.names or source not in ("pandas", "polars"):
            return None
        if len(getattr(data, "shape", ())) != 2:
            return None
        if not 0 < len(data) * len(self.names) <= DIRECT_CELLS:
            return None
        X = self._of_pandas(data) if source == "pandas" else self._of_polars(data)
        if X is None or X.dtype.kind not in "fiu":
            return None
        return X if is_usual(X.min(axis=0), X.max(axis=0), self.bounds).all() else None

    def _of_pandas(self, frame: Any) -> Array | None:
        columns, places = self._last
        if not (columns is frame.columns or frame.columns.equals(columns)):
            places = self._places(frame.columns.tolist())
            self._last = frame.columns, places
        if places is None:
            return None
        return (frame.iloc[:, places] if len(places) else frame).to_numpy()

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


def _plain_columns(encoding: Encoding) -> list[str]:
    if encoding.absorbed or encoding.offset or encoding.format.na or encoding.derived:
        return []
    names = [column.column for column in encoding.inputs]
    are_numbers = all(column.reading == NUMBER for column in encoding.inputs)
    return names if are_numbers and encoding.features == names else []
