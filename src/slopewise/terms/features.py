"""A part's rows of X, in the storage that suits its terms' entries.

Columns of numbers stay as they are. A term of levels is a code for each row. If the model has
curves, they and all that is not stored as codes are sparse rows of equal length.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data import coded
from slopewise.data.indices import csr_array
from slopewise.data.matrix import Sparse, Stored
from slopewise.data.parts import Local
from slopewise.readers.table import Part
from slopewise.terms.base import NEW_LEVEL, NO_FEATURE, Entry, Term
from slopewise.terms.encoding import Encoding
from slopewise.terms.inputs import Cells

#: Sparse rows are filled in runs of this many, whose columns stay in the cache.
RUN_ROWS = 8192


def cells_of(encoding: Encoding, part: Part, incomplete: Collection[str] = ()) -> Cells:
    """With the missing numbers filled in the columns that have a mark, or are `incomplete`."""
    values: dict[str, Any] = dict(part.columns)
    for column in encoding.inputs:
        name = column.column
        if column.levels or name in encoding.marked or name in incomplete:
            values[name] = column.values(part)
    return Cells(part, values)


def training_matrix(encoding: Encoding, part: Part) -> Stored:
    """For rows whose levels are known, and whose missing values have a mark."""
    if part.matrix is not None:
        return part.matrix
    return feature_matrix(encoding, cells_of(encoding, part))


def feature_matrix(encoding: Encoding, cells: Cells, predicting: bool = False) -> Stored:
    """If `predicting`, each term that is stored as codes is followed by one more feature, for the
    levels that are new. `Encoding.widen` gives the parameters that go with that."""
    plain_terms: list[Term] = []
    positions: list[int] = []
    factors: list[coded.Factor] = []
    start = 0
    for term in encoding.terms:
        width = term.width
        if encoding.groups and term in encoding.groups:
            width += predicting
            if width:  # a column with only its baseline has no feature
                factors.append(_as_codes(term, cells, start, predicting))
        else:
            plain_terms.append(term)
            positions += range(start, start + width)
        start += width
    if encoding.has_curves:
        plain: Stored = _sparse_rows(plain_terms, cells)
    else:
        columns = [array for term in plain_terms for array in term.arrays(cells)]
        plain = cells.part.stacked(columns)
    return coded.Coded(plain, np.array(positions, int), factors) if factors else plain


def _as_codes(term: Term, cells: Cells, start: int, predicting: bool) -> coded.Factor:
    (entry,) = term.entries(cells)
    codes = np.arange(1, term.width + 3)  # its last two items serve the negative places
    codes[NO_FEATURE] = 0
    codes[NEW_LEVEL] = term.width + 1 if predicting else 0
    values = None if entry.value is None else entry.value.astype(float, copy=False)
    return coded.Factor(codes.take(entry.place), values, start, term.width + predicting)


def _sparse_rows(terms: list[Term], cells: Cells) -> Sparse:
    length, width = cells.part.length, sum(term.width for term in terms)
    terms = [term for term in terms if term.width]
    names = list(dict.fromkeys(name for term in terms for name in term.columns))

    def entries(rows: slice) -> list[tuple[int, Entry]]:
        """Each with the first feature of its term."""
        run, start, found = cells.rows(rows, names), 0, []
        for term in terms:
            found += [(start, entry) for entry in term.entries(run)]
            start += term.width
        return found

    first = entries(slice(RUN_ROWS))
    count = len(first)
    index_type = np.int32 if length * count < 2**31 else np.int64
    data, indices = np.empty((length, count)), np.empty((length, count), index_type)

    def fill(start: int) -> None:
        rows = slice(start, start + RUN_ROWS)
        _write_rows(entries(rows) if start else first, data[rows], indices[rows])

    Local(range(0, length, RUN_ROWS)).map(fill)
    row_starts = np.arange(length + 1, dtype=index_type) * count
    return Sparse(csr_array(data.ravel(), indices.ravel(), row_starts, (length, width)))


def _write_rows(entries: list[tuple[int, Entry]], data: Array, indices: Array) -> None:
    """An entry without a feature becomes a 0 at the first feature of its term."""
    values, places = np.empty(data.T.shape), np.empty(indices.T.shape, indices.dtype)
    for k, (_, entry) in enumerate(entries):
        values[k] = 1.0 if entry.value is None else entry.value
        places[k] = entry.place
    values *= places >= 0
    np.maximum(places, 0, out=places)
    places += np.array([start for start, _ in entries], indices.dtype)[:, None]
    data[:], indices[:] = values.T, places.T
