"""One column from any library's array or series."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, to_host
from slopewise.data.device import from_tensor
from slopewise.errors import InputError
from slopewise.readers.table import Column, Text

#: A float holds every integer up to this size. Larger ones may be identifiers, so they stay
#: integers, or text where one is missing, until it is known whether they are quantities.
MAX_EXACT_INTEGER = 2**53

_LIBRARIES = ("dask", "pandas", "polars", "pyarrow", "torch", "scipy", "cupy", "numpy")
#: Polars' types of numbers that NumPy lacks.
_BEYOND_NUMPY = ("Int128", "UInt128", "Decimal", "Null")


def library(value: object) -> str:
    """The package that defines the value's type, or a type it extends, found without an import."""
    return _package(type(value))  # type: ignore[arg-type]


@lru_cache
def _package(kind: type) -> str:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in _LIBRARIES:
            return package
    return ""


def as_array(values: Any, what: str) -> Array:
    """`what` names the values in a message. Those on a GPU stay there."""
    if type(values) is not np.ndarray and not on_gpu(values):
        if library(values) == "torch":
            return from_tensor(values)
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        try:
            values = _lossless_array(values)
        except ValueError:
            raise InputError(f"The rows of {what} are not all of one length.") from None
    if values.dtype.kind == "c":
        raise InputError(f"{what} holds complex numbers. Pass real and imaginary parts apart.")
    return values


def _lossless_array(values: Any) -> Array:
    """An array of objects wherever one of NumPy's own types would change a value."""
    array = np.asarray(values)
    # NumPy spells the numbers of a mixed list as text.
    if array.dtype.kind in "US":
        return np.asarray(values, dtype=object)
    # It rounds integers that are too long for int64, or that stand beside a NaN.
    is_float_list = array.dtype.kind == "f" and array.ndim == 1 and isinstance(values, list | tuple)
    if is_float_list and (np.abs(array) >= MAX_EXACT_INTEGER).any():
        return np.asarray(values, dtype=object)
    return array


def label_of(number: Any) -> str:
    """A number as a level's name: 3.0 is "3"."""
    return str(number).removesuffix(".0")


def _from_objects(values: Iterable[Any]) -> Column:
    """A column from Python values of any mix of types."""
    values = [None if _is_missing(value) else value for value in values]
    kinds = {type(value) for value in values} - {type(None)}
    are_integers = all(issubclass(kind, int | np.integer | np.bool) for kind in kinds)
    if kinds and are_integers and None not in values:
        integers = np.array(values)
        if integers.dtype.kind in "biu":
            return integers
    are_numbers = bool not in kinds and all(issubclass(k, int | float | np.number) for k in kinds)
    if are_numbers and not any(map(_is_long_integer, values)):
        return np.array(values, dtype=float)
    return _spelt_as_text(values)


def _spelt_as_text(values: Iterable[Any]) -> Text:
    code_of: dict[str, int] = {}
    codes = []
    for value in values:
        if value is None:
            codes.append(-1)
        elif isinstance(value, datetime.date | datetime.time):
            codes.append(code_of.setdefault(value.isoformat(), len(code_of)))
        else:
            codes.append(code_of.setdefault(str(value), len(code_of)))
    return Text(np.array(codes, dtype=np.intp), list(code_of))


def _is_long_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and abs(int(value)) > MAX_EXACT_INTEGER


def _is_missing(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float) and value != value)
    )


@cache
def _first_process_to_use_polars() -> int:
    """A forked process inherits the cached answer."""
    return os.getpid()


def require_unforked() -> None:
    """Polars' threads do not survive a fork, and it would wait for them for ever."""
    if _first_process_to_use_polars() != os.getpid():
        raise InputError(
            "This process was forked from one that had used Polars, which would hang here. Spawn "
            'it instead, as with multiprocessing.get_context("spawn").Pool().'
        )


def _category_label(value: Any) -> str:
    if isinstance(value, float):
        return label_of(value)
    return str(value)


def _categories(codes: Array, values: list[Any]) -> Text:
    labels = list(map(_category_label, values))
    return Text(codes.astype(np.intp, copy=False), labels, declared=True, categories=values)


def from_polars(series: Any, order: list[Any] | None = None) -> Column:
    """An `order` makes it categorical. Values that it does not list follow in sorted order."""
    import polars as pl

    kind = series.dtype
    if order is not None or isinstance(kind, pl.Categorical | pl.Enum):
        return _polars_categories(series, order or [])
    if kind.is_numeric() or kind == pl.Null:
        return _polars_numbers(series, kind)
    if kind == pl.Time:
        return series.cast(pl.Int64).cast(pl.Duration("ns")).to_numpy()
    if kind.is_temporal() or (kind == pl.Boolean and not series.has_nulls()):
        return series.to_numpy()
    if kind not in (pl.String, pl.Boolean):
        raise InputError(
            f'Column "{series.name}" holds {kind} values, which cannot be fitted. Drop it.'
        )
    text = series.cast(pl.String)
    labels = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return Text(codes, labels.to_list())


def _polars_categories(series: Any, order: list[Any]) -> Text:
    import polars as pl

    if series.dtype == pl.Enum and not order:
        order = series.dtype.categories.to_list()
    if series.dtype in (pl.Categorical, pl.Enum):
        series = series.cast(str)
    unlisted = set(series.drop_nulls().unique()) - set(order)
    order = order + sorted(unlisted)
    codes = series.replace_strict(order, range(len(order)), default=-1, return_dtype=pl.Int32)
    return _categories(codes.to_numpy(), order)


def _polars_numbers(series: Any, kind: Any) -> Column:
    """Those that no type of NumPy holds exactly become text."""
    has_integer_gaps = kind.is_integer() and series.has_nulls()
    if kind.base_type().__name__ not in _BEYOND_NUMPY and not has_integer_gaps:
        return series.to_numpy()
    floats = series.cast(float)
    if (floats.abs() >= MAX_EXACT_INTEGER).any():
        return from_polars(series.cast(str))
    return floats.to_numpy()


def _from_pandas(series: Any) -> Column:
    kind = series.dtype
    if isinstance(kind, np.dtype) and kind.kind in "biufmM":
        return series.to_numpy()
    if kind.name == "category":
        return _categories(np.asarray(series.array.codes), kind.categories.tolist())
    if kind.kind == "f":  # a nullable or Arrow type keeps its precision
        return series.to_numpy(getattr(kind, "numpy_dtype", float), na_value=np.nan)
    if kind.kind in "iu":
        floats = series.to_numpy(float, na_value=np.nan)
        if not (np.abs(floats) >= MAX_EXACT_INTEGER).any():
            return floats
    if kind.kind == "M":
        unit = getattr(kind, "unit", "us")  # nanoseconds may tell groups apart
        return series.to_numpy(f"datetime64[{unit}]", na_value=np.datetime64("NaT", "us"))
    return _from_pandas_objects(series)


def _from_pandas_objects(series: Any) -> Column:
    """Each distinct value is converted once. A code of -1 picks the missing value at the end."""
    try:
        codes, distinct = series.factorize()
    except TypeError:
        raise InputError(f'Column "{series.name}" holds lists or the like. Drop it.') from None
    column = _from_objects(distinct.tolist())
    if isinstance(column, Text):
        return Text(np.append(column.codes, -1)[codes], column.labels)
    if not len(codes) or codes.min() >= 0:
        return column[codes]
    if column.dtype.kind == "b" or any(map(_is_long_integer, column.tolist())):
        return Text(codes, [str(number) for number in column.tolist()])
    return np.append(column, np.nan)[codes]


def as_column(values: Any, what: str, order: list[Any] | None = None) -> Column:
    """`what` names the values in a message. `order` is that of a Polars series' categories."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values
    source = library(values)
    if source == "pandas" and hasattr(values, "iloc"):
        return _from_pandas(values)
    if type(values).__name__ == "Categorical":
        return _categories(values.codes, values.categories.tolist())
    if source == "polars":
        return from_polars(values, order)
    array = np.atleast_1d(to_host(as_array(values, what)))
    if array.ndim != 1:
        raise InputError(f"{what} must be one column, but has shape {array.shape}.")
    if array.dtype.kind in "biufmM":
        return array
    return _from_objects(array.tolist())
