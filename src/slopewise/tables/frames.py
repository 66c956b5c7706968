"""Tables from what is already in memory: arrays, sparse matrices, tensors and frames."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, to_host
from slopewise.errors import InputError
from slopewise.rows.device import from_tensor
from slopewise.rows.matrix import Columns, Dense, Sparse, Stored
from slopewise.rows.parts import Local, Parts
from slopewise.tables.table import Column, Kind, Part, Table, Text, length_of, unique_names

#: A frame up to this size is copied into one array, which is quicker than taking it apart.
MOST_COPIED_CELLS = 500_000


def library(value: object) -> str:
    """The package that defines the value's type, or a type it extends, found without an import."""
    return _package(type(value))  # type: ignore[arg-type]


@lru_cache
def _package(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    known = ("dask", "pandas", "polars", "pyarrow", "torch", "scipy", "cupy", "numpy")
    return next((package for package in packages if package in known), "")


def as_array(values: Any, what: str) -> Array:
    if type(values) is not np.ndarray and not on_gpu(values):
        if library(values) == "torch":
            return from_tensor(values)
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        try:
            array = np.asarray(values)
            # NumPy would spell the numbers of a mixed list as text.
            values = np.asarray(values, dtype=object) if array.dtype.kind in "US" else array
        except ValueError:
            raise InputError(f"The rows of {what} are not all of one length.") from None
    if values.dtype.kind == "c":
        raise InputError(f"{what} holds complex numbers. Pass real and imaginary parts apart.")
    return values


def label_of(number: Any) -> str:
    """A number as a level's name: 3.0 is "3"."""
    return str(number).removesuffix(".0")


def _from_objects(values: Iterable[Any]) -> Column:
    """A column from Python values of any mix of types."""
    values = [None if _is_gap(value) else value for value in values]
    kinds = {type(value) for value in values} - {type(None)}
    if (
        kinds
        and None not in values
        and all(issubclass(k, int | np.integer | np.bool) for k in kinds)
    ):
        whole = np.array(values)
        return whole if whole.dtype != object else whole.astype(float)
    if all(issubclass(kind, int | float | np.number) and kind is not bool for kind in kinds):
        return np.array(values, dtype=float)
    numbers: dict[str, int] = {}
    spelt = (v.isoformat() if isinstance(v, datetime.date | datetime.time) else v for v in values)
    codes = [-1 if v is None else numbers.setdefault(str(v), len(numbers)) for v in spelt]
    return Text(np.array(codes, dtype=np.intp), list(numbers))


def _is_gap(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float) and value != value)
    )


def _polars_values(series: Any) -> Array:
    import polars as pl

    native = series.dtype.base_type() not in (pl.Int128, pl.UInt128, pl.Decimal, pl.Null)
    return (series if native else series.cast(float)).to_numpy()


def from_polars(series: Any) -> Column:
    import polars as pl

    kind = series.dtype
    if kind.is_numeric() or kind == pl.Null:
        return _polars_values(series)
    if kind == pl.Boolean and not series.has_nulls():
        return series.to_numpy()
    if kind == pl.Time:
        return series.cast(pl.Int64).cast(pl.Duration("ns")).to_numpy()
    if kind.is_temporal():
        return series.to_numpy()
    if kind not in (pl.String, pl.Boolean, pl.Categorical, pl.Enum):
        raise InputError(
            f'Column "{series.name}" holds {kind} values, which cannot be fitted. Drop it.'
        )
    text = series.cast(pl.String)
    labels = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return Text(codes, labels.to_list(), kind in (pl.Categorical, pl.Enum))


def _from_pandas(series: Any) -> Column:
    kind = series.dtype
    if isinstance(kind, np.dtype) and kind.kind in "biufmM":
        return series.to_numpy()
    if kind.name == "category":
        labels = [label_of(c) if isinstance(c, float) else str(c) for c in kind.categories]
        return Text(series.cat.codes.to_numpy().astype(np.intp), labels, True)
    if kind.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan)
    if kind.kind == "M":
        return series.to_numpy("datetime64[us]", na_value=np.datetime64("NaT"))
    try:
        codes, distinct = series.factorize()
    except TypeError:
        raise InputError(f'Column "{series.name}" holds lists or the like. Drop it.') from None
    column = _from_objects(distinct.tolist())
    if isinstance(column, Text):
        return Text(np.append(column.codes, -1)[codes], column.labels)
    return np.append(column, np.nan)[codes]


def as_column(values: Any, what: str) -> Column:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    source = library(values)
    if source == "pandas" and hasattr(values, "iloc"):
        return _from_pandas(values)
    if source == "polars":
        return from_polars(values)
    array = np.atleast_1d(as_array(values, what))
    if array.ndim != 1:
        raise InputError(f"{what} must be one column, but has shape {array.shape}.")
    return array if array.dtype.kind in "biufmM" else _from_objects(array.tolist())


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
        series = _pandas_series(frame, places.values())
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


def _pandas_series(frame: Any, places: Collection[int]) -> Any:
    """By place. A series costs pandas twice as much by `iloc` as by `items`."""
    if 2 * len(places) < frame.shape[1]:
        return {place: frame.iloc[:, place] for place in places}
    every = [values for _, values in frame.items()]
    return {place: every[place] for place in places}


def _pandas_numbers(frame: Any, places: list[int]) -> Stored | None:
    kinds = frame.dtypes.to_numpy()[places].tolist()
    if not all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in set(kinds)):
        return None
    if places == list(range(places[0], places[-1] + 1)) and len(set(kinds)) == 1:
        if len(places) < frame.shape[1]:
            frame = frame.iloc[:, places[0] : places[-1] + 1]
        if frame.size <= MOST_COPIED_CELLS or _is_one_array(frame):
            return Dense(frame.to_numpy())
        places = list(range(len(places)))
    return Columns([one.to_numpy() for one in _pandas_series(frame, places).values()], len(frame))


def _is_one_array(frame: Any) -> bool:
    """Whether pandas holds the frame so that `to_numpy` need not copy it."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy())


def _polars_numbers(frame: Any, places: list[int]) -> Stored | None:
    import polars as pl

    every = frame.dtypes
    kinds = {every[place] for place in places}
    if not all(kind.is_float() or kind.is_integer() for kind in kinds):
        return None
    if kinds == {pl.Float64} and len(frame) * len(places) <= MOST_COPIED_CELLS:
        return Dense((frame if places == list(range(len(every))) else frame[:, places]).to_numpy())
    series = frame.get_columns()
    return Columns([_polars_values(series[place]) for place in places], len(frame))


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
    as_numbers = {"pandas": _pandas_numbers, "polars": _polars_numbers}.get(library(frame))

    def read(wanted: list[str], as_text: Collection[str]) -> Parts[Part]:
        return Local([frame_part(frame, {name: place[name] for name in wanted})])

    def numbers(wanted: list[str]) -> Stored | None:
        return as_numbers(frame, [place[name] for name in wanted]) if as_numbers else None

    return Table(names, read, kind=kind, unnamed=unnamed, numbers=numbers)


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
