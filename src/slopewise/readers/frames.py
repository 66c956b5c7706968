"""Tables from what is already in memory: arrays, sparse matrices, tensors and frames."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, on_gpu, to_host
from slopewise.data.indices import users_matrix
from slopewise.data.matrix import Dense, Sparse, Stored
from slopewise.data.parts import Local, Parts
from slopewise.errors import InputError, Notes
from slopewise.readers.columns import as_array, as_column, library, require_unforked
from slopewise.readers.table import (
    Column,
    Format,
    Part,
    Table,
    Text,
    Wanted,
    length_of,
    unique_names,
)

#: Up to this size, a run of number columns is copied into one array rather than taken apart.
MAX_COPIED_CELLS = 500_000


class Frame(NamedTuple):
    """The one adapter: a pandas or Polars frame or a dict of columns, with what came beside it."""

    data: Any
    #: What pandas wrote about the frame, and the order of the categories that Polars would lose.
    pandas: dict[str, Any]
    orders: dict[str, list[Any]]

    @classmethod
    def of(cls, data: Any) -> Frame | None:
        """None if `data` is a bare array."""
        source = library(data)
        if source in ("numpy", "scipy") and not getattr(data.dtype, "names", None):
            return None
        if source == "polars":
            require_unforked()
            data = data.collect() if type(data).__name__ == "LazyFrame" else data
        if source in ("pandas", "polars"):
            named = hasattr(data, "to_frame") and data.name not in (None, "")
            data = data.to_frame() if named else data if hasattr(data, "columns") else None
        elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
            return arrow_frame(data)
        elif isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
            data = {
                name: [row.get(name) for row in data] for name in {n: 0 for r in data for n in r}
            }
        elif source == "numpy":
            data = {name: data[name] for name in data.dtype.names}
        elif not isinstance(data, Mapping):
            return None
        if data is None:
            return None
        levels = _named_index_levels(data) if source == "pandas" else []
        return cls(data, {"index_columns": levels} if levels else {}, {})

    @property
    def names(self) -> list[Any]:
        names = self.data if isinstance(self.data, Mapping) else self.data.columns
        names = names.tolist() if hasattr(names, "tolist") else list(names)
        return names + _named_index_levels(self.data) if library(self.data) == "pandas" else names

    def declared(self, stored: dict[str, Any]) -> dict[str, Any]:
        """The fields of a `Table`, given the name under which each of its columns is stored."""
        columns, index = self.pandas.get("columns", []), self.pandas.get("index_columns", [])
        orders: Any = {c["field_name"]: [] for c in columns if c["pandas_type"] == "categorical"}
        orders = orders | self.orders
        pairs = stored.items() if orders or index else ()
        categories = {name: orders[own] for name, own in pairs if own in orders}
        return {"categories": categories, "index": {name for name, own in pairs if own in index}}

    def part(self, places: dict[str, int], categories: dict[str, Any], inputs: int = 0) -> Part:
        """The columns at these places, under these names. The first `inputs` may stay one array."""
        data, first = self.data, list(places.values())[:inputs]
        run = None if categories else self._run(first)
        columns: dict[str, Column] = {} if run is None else dict(zip(places, run.T, strict=False))
        views, rest = list(columns.values()), list(places.items())[len(columns) :]
        if library(data) == "pandas" and 2 * len(rest) < data.shape[1]:
            series = {place: data.iloc[:, place] for _, place in rest if place < data.shape[1]}
        else:  # which costs pandas half as much for each column
            series = dict(
                enumerate(data if library(data) == "polars" else (c for _, c in data.items()))
            )
        for name, place in rest:
            if place not in series:  # a level of pandas' index
                series[place] = data.index.get_level_values(self.names[place]).to_series()
            columns[name] = as_column(series[place], f'Column "{name}"', categories.get(name))
        if not isinstance(data, Mapping):
            return Part(columns, len(data), run=None if run is None else (views, run))
        lengths = {name: length_of(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"The columns are not all of one length: {lengths}.")
        return Part(columns, max(lengths.values(), default=np.size(series.get(0, ()))))

    def _run(self, places: list[int]) -> Array | None:
        """Neighbouring columns of one number type as an array, if that takes no large copy."""
        data, source = self.data, library(self.data)
        span = slice(places[0], places[-1] + 1) if len(places) > 1 else slice(0)
        if source not in ("pandas", "polars") or places != list(range(data.shape[1])[span]):
            return None
        kinds, small = set(list(data.dtypes)[span]), len(data) * len(places) <= MAX_COPIED_CELLS
        kind = kinds.pop() if len(kinds) == 1 else None
        if source == "polars":
            if not (small and str(kind) == "Float64"):
                return None
            return (data[:, span] if len(places) < data.shape[1] else data).to_numpy()
        if not (isinstance(kind, np.dtype) and kind.kind in "iuf"):
            return None
        if not small:
            row = data.iloc[:1]
            if not np.may_share_memory(
                row.iloc[:, span].to_numpy(), row.iloc[:, span.start].to_numpy()
            ):
                return None
        return (data.iloc[:, span] if len(places) < data.shape[1] else data).to_numpy()


def _named_index_levels(frame: Any) -> list[str]:
    """Those of a pandas frame, such as a panel's unit and year, which stand after its columns."""
    named = [name for name in frame.index.names if isinstance(name, str)]
    return [name for name in named if name not in frame.columns and named.count(name) == 1]


def arrow_frame(data: Any) -> Frame:
    require_unforked()
    import polars as pl
    import pyarrow

    table, orders = pyarrow.table(data), {}
    for field, column in zip(table.schema, table.columns, strict=True):
        unordered = any(key.startswith(b"_PL_CAT") for key in field.metadata or ())  # from Polars
        if pyarrow.types.is_dictionary(field.type) and not unordered:
            values = (value for chunk in column.chunks for value in chunk.dictionary.to_pylist())
            orders[field.name] = list(dict.fromkeys(values))
    return Frame(pl.DataFrame(table), table.schema.pandas_metadata or {}, orders)


def as_matrix(data: Any) -> Stored | Array:
    """`data` as rows of X, or as a plain array if it holds more than numbers."""
    if hasattr(data, "tocsr"):
        matrix = users_matrix(data)
        as_array(matrix.data, "X")
        return Sparse(matrix)
    array = as_array(data, "X")
    if array.ndim == 0 and array.dtype == object:
        raise InputError(f"Cannot fit a {type(data).__name__}. Pass a path, a frame or an array.")
    if array.ndim < 2:
        array = array.reshape(-1, 1)
    if array.ndim > 2:  # each row is an image, whose pixels are its columns
        array = array.reshape(len(array), math.prod(array.shape[1:]))
    return Dense(array) if array.dtype.kind in "biuf" else array


def matrix_names(width: int, stem: str = "x") -> list[str]:
    return [stem] if width == 1 else [f"{stem}{number}" for number in range(1, width + 1)]


def memory_table(data: Any, by_columns: bool, options: Format) -> Table:
    """`by_columns` splits a matrix up, for options and models that go by column."""
    frame = given = Frame.of(data)
    if frame is None:
        matrix = as_matrix(data)
        if isinstance(matrix, Sparse) or (isinstance(matrix, Dense) and not by_columns):
            parts = Local([Part({}, matrix.shape[0], matrix=matrix)])
            return Table([], kind="matrix", width=matrix.shape[1], read=lambda *_: parts)
        array: Any = to_host(matrix.values) if isinstance(matrix, Dense) else matrix
        frame = Frame(dict(zip(matrix_names(array.shape[1]), array.T, strict=True)), {}, {})
    names, unnamed = unique_names(stored := frame.names)
    declared = frame.declared(dict(zip(names, stored, strict=True)))

    def read(wanted: Wanted, notes: Notes) -> Parts[Part]:
        place = {name: j for j, name in enumerate(names)}
        places = {name: place[name] for name in wanted.names}
        return Local([frame.part(places, declared["categories"], wanted.inputs)])

    kind: Any = "named" if given else "matrix"
    return Table(names, kind=kind, unnamed=unnamed, format=options, read=read, **declared)


def side_columns(values: Any, stem: str) -> dict[str, Column]:
    """The columns of a `y`, `weights` or `offset` argument."""
    if library(values) in ("pandas", "polars") and hasattr(values, "to_frame"):
        name = stem if values.name in (None, "") else unique_names([values.name])[0][0]
        return {name: as_column(values, stem)}
    if Frame.of(values):
        table = memory_table(values, True, Format())
        (part,) = table.read(Wanted([n for n in table.names if n not in table.index]), Notes())
        return part.columns
    if library(values) == "pandas":
        return {stem: as_column(values, stem)}
    array = as_array(users_matrix(values).toarray() if hasattr(values, "tocsr") else values, stem)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        what = stem.strip("()")
        raise InputError(f"{what} must have a value for each row, but has shape {array.shape}.")
    values = [array] if array.ndim == 1 else array.T
    columns = (one if on_gpu(one) else as_column(one, stem) for one in values)
    # Bare strings are labels, even where they spell numbers.
    declared = (one._replace(declared=True) if isinstance(one, Text) else one for one in columns)
    return dict(zip(matrix_names(len(values), stem), declared, strict=True))
