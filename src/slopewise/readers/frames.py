"""Tables from what is already in memory: arrays, sparse matrices, tensors and frames."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, to_host
from slopewise.data.matrix import Dense, Sparse, Stored
from slopewise.data.parts import Local, Parts
from slopewise.errors import InputError
from slopewise.readers.columns import as_array, as_column, library
from slopewise.readers.table import Column, Kind, Part, Table, Text, length_of, unique_names


def as_frame(data: Any) -> Any:
    """`data` as something with named columns, or None if it is a bare array."""
    if type(data) is np.ndarray and not data.dtype.names:
        return None
    source = library(data)
    if source in ("pandas", "polars"):
        data = data.collect() if type(data).__name__ == "LazyFrame" else data
        if hasattr(data, "to_frame") and data.name not in (None, ""):
            return data.to_frame()
        return data if hasattr(data, "columns") else None
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        import polars as pl

        return pl.DataFrame(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return {name: [row.get(name) for row in data] for name in {n: 0 for r in data for n in r}}
    if source == "numpy" and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    return data if isinstance(data, Mapping) else None


def frame_names(frame: Any) -> tuple[list[str], set[str]]:
    """As `unique_names` gives them."""
    return unique_names(list(frame if isinstance(frame, Mapping) else frame.columns))


def frame_part(frame: Any, places: Mapping[str, int]) -> Part:
    """The frame's columns at these places, under these names."""
    if library(frame) == "pandas":
        series = pandas_series(frame, places.values())
    elif library(frame) == "polars":
        series = {place: frame.to_series(place) for place in places.values()}
    else:
        series = list(frame.values())
    columns = {name: as_column(series[j], f'Column "{name}"') for name, j in places.items()}
    lengths = {name: length_of(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns are not all of one length: {lengths}.")
    if isinstance(frame, Mapping):
        return Part(columns, max(lengths.values(), default=np.size(series[0]) if series else 0))
    return Part(columns, len(frame))


def pandas_series(frame: Any, places: Collection[int]) -> Any:
    """By place. A series costs pandas twice as much by `iloc` as by `items`."""
    if 2 * len(places) < frame.shape[1]:
        return {place: frame.iloc[:, place] for place in places}
    every = [values for _, values in frame.items()]
    return {place: every[place] for place in places}


def as_matrix(data: Any) -> Stored | Array:
    """`data` as rows of X, or as a plain array if it holds more than numbers."""
    if hasattr(data, "tocsr"):
        from scipy import sparse

        matrix = sparse.csr_array(data if data.ndim == 2 else data.reshape(-1, 1))
        as_array(matrix.data, "X")
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return Sparse(matrix)
    array = as_array(data, "X")
    if array.ndim == 0 and array.dtype == object:
        raise InputError(f"Cannot fit a {type(data).__name__}. Pass a path, a frame or an array.")
    if array.ndim > 2:
        raise InputError(f"X must have rows and columns, but has shape {array.shape}.")
    array = array.reshape(-1, 1) if array.ndim < 2 else array
    return Dense(array) if array.dtype.kind in "biuf" else array


def matrix_names(width: int, stem: str = "x") -> list[str]:
    return [stem] if width == 1 else [f"{stem}{number}" for number in range(1, width + 1)]


def memory_table(data: Any, by_columns: bool) -> Table:
    """`by_columns` splits a matrix up, for options and models that go by column."""
    frame = as_frame(data)
    kind: Kind = "matrix" if frame is None else "named"
    if frame is None:
        matrix = as_matrix(data)
        if isinstance(matrix, Sparse) or (isinstance(matrix, Dense) and not by_columns):
            part = Part({}, matrix.shape[0], matrix=matrix)
            return Table([], lambda *_: Local([part]), kind="matrix", width=matrix.shape[1])
        array: Any = to_host(matrix.values) if isinstance(matrix, Dense) else matrix
        frame = dict(zip(matrix_names(array.shape[1]), array.T, strict=True))
    names, unnamed = frame_names(frame)
    place = {name: j for j, name in enumerate(names)}

    def read(wanted: list[str], as_text: Collection[str]) -> Parts[Part]:
        return Local([frame_part(frame, {name: place[name] for name in wanted})])

    return Table(names, read, kind=kind, unnamed=unnamed, frame=frame)


def side_columns(values: Any, stem: str) -> dict[str, Column]:
    """The columns of a `y` or `weights` argument."""
    frame = as_frame(values)
    if frame is not None:
        return frame_part(frame, {name: j for j, name in enumerate(frame_names(frame)[0])}).columns
    if library(values) in ("pandas", "polars"):
        return {stem: as_column(values, stem)}
    array = as_array(values.toarray() if hasattr(values, "tocsr") else values, stem)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise InputError(f"{stem} must have a value for each row, but has shape {array.shape}.")
    values = [array] if array.ndim == 1 else array.T
    columns = (one if on_gpu(one) else as_column(one, stem) for one in values)
    # Bare strings are labels, even where they spell numbers.
    declared = (one._replace(declared=True) if isinstance(one, Text) else one for one in columns)
    return dict(zip(matrix_names(len(values), stem), declared, strict=True))
