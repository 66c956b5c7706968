"""Tables from what is already in memory: arrays, sparse matrices, tensors and frames."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from slopewise.arrays import Array, on_gpu, to_host
from slopewise.data.indices import users_matrix
from slopewise.data.matrix import Dense, Sparse, Stored
from slopewise.data.parts import Local, Parts
from slopewise.errors import InputError, Notes
from slopewise.readers.columns import as_array, as_column, library, require_unforked
from slopewise.readers.frame_parts import dict_part, pandas_part, polars_part
from slopewise.readers.table import Column, Format, Kind, Part, Table, Text, Wanted, unique_names


class Declarations(NamedTuple):
    """What a frame or a file says about its columns, by the names under which they are stored."""

    #: The order of each categorical column's values, which may be empty.
    orders: dict[str, list[Any]]
    #: The columns that are pandas' index.
    index_columns: list[Any]

    @classmethod
    def of(
        cls, pandas: Mapping[str, Any], orders: Mapping[str, list[Any]], ranges: Iterable[str]
    ) -> Declarations:
        """`pandas` is the description that pandas adds to the schema of an Arrow table.

        `ranges` are the names of its `index_ranges`.
        """
        unordered: dict[str, list[Any]] = {}
        for column in pandas.get("columns", []):
            if column["pandas_type"] == "categorical":
                unordered[column["field_name"]] = []
        index = pandas.get("index_columns", [])
        stored = [level for level in index if isinstance(level, str)]
        return cls(unordered | dict(orders), [*stored, *ranges])

    def add_to(self, table: Table, stored_names: list[Any]) -> None:
        if not self.orders and not self.index_columns:
            return
        pairs = list(zip(table.names, stored_names, strict=True))
        table.index = {name for name, stored in pairs if stored in self.index_columns}
        for name, stored in pairs:
            if stored in self.orders:
                table.categories[name] = self.orders[stored]


class Frame(NamedTuple):
    """A pandas or Polars frame or a dict of columns, with what it declares."""

    data: Any
    declared: Declarations = Declarations({}, [])

    @classmethod
    def of(cls, data: Any) -> Frame | None:
        """None if `data` is a bare array."""
        source = library(data)
        if source in ("numpy", "scipy"):
            fields = getattr(data.dtype, "names", None)
            if not fields:
                return None
            return cls({name: data[name] for name in fields})
        if source in ("pandas", "polars"):
            return cls._of_frame_or_series(data)
        if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
            return arrow_frame(data)
        if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
            names = key_order(dict.fromkeys(map(tuple, data)))
            return cls({name: [row.get(name) for row in data] for name in names})
        if isinstance(data, Mapping):
            return cls(data)
        return None

    @classmethod
    def _of_frame_or_series(cls, data: Any) -> Frame | None:
        """A series without a name counts as a bare array."""
        if library(data) == "polars":
            require_unforked()
            if type(data).__name__ == "LazyFrame":
                data = data.collect()
        if hasattr(type(data), "to_frame") and data.name not in (None, ""):
            data = data.to_frame()
        elif not hasattr(type(data), "columns"):
            return None
        if library(data) == "pandas":
            return cls(data, Declarations({}, _named_index_levels(data)))
        return cls(data)

    def names(self) -> list[Any]:
        """The named levels of a pandas frame's index come after its columns."""
        if library(self.data) == "pandas":
            return self.data.columns.tolist() + self.declared.index_columns
        if library(self.data) == "polars":
            return self.data.columns
        return list(self.data)

    def part(self, places: dict[str, int], orders: dict[str, list[Any]], inputs: int) -> Part:
        """The columns at these places, under these names. The first `inputs` may stay one array."""
        if library(self.data) == "pandas":
            return pandas_part(self.data, places, self.declared.index_columns, inputs)
        if library(self.data) == "polars":
            return polars_part(self.data, places, orders, inputs)
        return dict_part(self.data, places)


def key_order(rows: Iterable[tuple[Any, ...]]) -> list[Any]:
    """A key that earlier rows lack goes before the one that follows it in its own row.

    Writers that leave out missing values would otherwise make such a key the last, and the target.
    """
    end = object()
    previous = {end: end}  # a linked list, with `end` at both ends
    for keys in rows:
        following = end
        for key in reversed(keys):
            if key not in previous:
                previous[key] = previous[following]
                previous[following] = key
            following = key
    backwards = []
    last = previous[end]
    while last is not end:
        backwards.append(last)
        last = previous[last]
    return backwards[::-1]


def _named_index_levels(frame: Any) -> list[str]:
    """Those of a pandas frame, such as a panel's unit and year, that no other name hides."""
    named = [name for name in frame.index.names if isinstance(name, str)]
    return [name for name in named if name not in frame.columns and named.count(name) == 1]


def arrow_frame(data: Any) -> Frame:
    require_unforked()
    import polars as pl
    import pyarrow

    table = pyarrow.table(data)
    pandas = table.schema.pandas_metadata or {}
    ranges = index_ranges(pandas, table.column_names, table.num_rows)
    for name, values in ranges.items():
        table = table.append_column(name, pyarrow.arange(values.start, values.stop, values.step))
    return Frame(pl.DataFrame(table), Declarations.of(pandas, category_orders(table), ranges))


def index_ranges(pandas: Mapping[str, Any], names: list[str], rows: int) -> dict[str, range]:
    """A named `RangeIndex`, which pandas stores in its description of a table and not as a column.

    A part of the table keeps the description of the whole, whose range then does not apply.
    """
    ranges = {}
    for level in pandas.get("index_columns", []):
        if not isinstance(level, dict) or level.get("kind") != "range":
            continue
        name = level["name"]
        values = range(level["start"], level["stop"], level["step"])
        if isinstance(name, str) and name not in names and len(values) == rows:
            ranges[name] = values
    return ranges


def category_orders(table: Any) -> dict[str, list[Any]]:
    """Those of an Arrow table's categorical columns, which Polars would lose."""
    import pyarrow

    orders = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        # The order of a Categorical that Polars wrote means nothing.
        is_unordered = any(key.startswith(b"_PL_CAT") for key in field.metadata or ())
        if pyarrow.types.is_dictionary(field.type) and not is_unordered:
            values = (value for chunk in column.chunks for value in chunk.dictionary.to_pylist())
            orders[field.name] = list(dict.fromkeys(values))
    return orders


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
    if array.dtype.kind in "biuf":
        return Dense(array)
    return array


def matrix_names(width: int, stem: str = "x") -> list[str]:
    if width == 1:
        return [stem]
    return [f"{stem}{number}" for number in range(1, width + 1)]


def memory_table(data: Any, options: Format, *, by_columns: bool) -> Table:
    """`by_columns` splits a matrix up, for options and models that go by column."""
    frame = Frame.of(data)
    if frame is not None:
        return _frame_table(frame, "named", options)
    matrix: Any = as_matrix(data)
    if isinstance(matrix, Sparse) or (isinstance(matrix, Dense) and not by_columns):
        parts = Local([Part({}, matrix.shape[0], matrix=matrix)])
        return Table([], kind="matrix", width=matrix.shape[1], read=lambda *_: parts)
    if isinstance(matrix, Dense):
        matrix = to_host(matrix.values)
    columns = dict(zip(matrix_names(matrix.shape[1]), matrix.T, strict=True))
    return _frame_table(Frame(columns), "matrix", options)


def _frame_table(frame: Frame, kind: Kind, options: Format) -> Table:
    stored_names = frame.names()
    names, unnamed = unique_names(stored_names)
    categories: dict[str, list[Any]] = {}

    def read(wanted: Wanted, notes: Notes) -> Parts[Part]:
        places = dict(zip(names, range(len(names)), strict=True))
        if wanted.names != names:
            places = {name: places[name] for name in wanted.names}
        return Local([frame.part(places, categories, wanted.inputs)])

    table = Table(
        names, kind=kind, unnamed=unnamed, categories=categories, format=options, read=read
    )
    frame.declared.add_to(table, stored_names)
    return table


def side_columns(values: Any, stem: str) -> dict[str, Column]:
    """The columns of a `y`, `weights` or `offset` argument. `stem` names those without a name."""
    if library(values) in ("pandas", "polars") and hasattr(values, "to_frame"):
        name = stem
        if values.name not in (None, ""):
            (name,), _ = unique_names([values.name])
        return {name: as_column(values, stem)}
    frame = Frame.of(values)
    if frame is not None:
        table = _frame_table(frame, "named", Format())
        names = [name for name in table.names if name not in table.index]
        (part,) = table.read(Wanted(names), Notes())
        return part.columns
    if library(values) == "pandas":
        return {stem: as_column(values, stem)}
    return _array_columns(values, stem)


def _array_columns(values: Any, stem: str) -> dict[str, Column]:
    if hasattr(values, "tocsr"):
        values = users_matrix(values).toarray()
    array = as_array(values, stem)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        what = stem.strip("()")
        raise InputError(f"{what} must have a value for each row, but has shape {array.shape}.")
    if array.ndim == 1:
        array = array.reshape(-1, 1)
    columns = []
    for column in array.T:
        if not on_gpu(column):
            column = as_column(column, stem)
        if isinstance(column, Text):  # bare strings are labels, even where they spell numbers
            column = column._replace(declared=True)
        columns.append(column)
    return dict(zip(matrix_names(len(columns), stem), columns, strict=True))
