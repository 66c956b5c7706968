"""One column from any library's array or series."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, to_host
from slopewise.data.device import from_tensor
from slopewise.errors import InputError
from slopewise.readers.table import Column, Text

#: A float holds every integer up to this size. Larger ones may be identifiers, so they stay
#: integers, or text where one is missing, until it is known whether they are quantities.
MAX_EXACT_INTEGER = 2**53

_POLARS_USERS: dict[str, int] = {}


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
            # It would also round integers that are too long for int64, or stand beside a NaN.
            rounded = array.dtype.kind == "f" and isinstance(values, list | tuple)
            rounded = rounded and array.ndim == 1 and (np.abs(array) >= MAX_EXACT_INTEGER).any()
            as_given = rounded or array.dtype.kind in "US"
            values = np.asarray(values, dtype=object) if as_given else array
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
    values = [None if _is_missing(value) else value for value in values]
    kinds = {type(value) for value in values} - {type(None)}
    integers = all(issubclass(kind, int | np.integer | np.bool) for kind in kinds)
    if (
        kinds
        and integers
        and None not in values
        and (whole := np.array(values)).dtype.kind in "biu"
    ):
        return whole
    numeric = all(issubclass(kind, int | float | np.number) and kind is not bool for kind in kinds)
    if numeric and not any(map(_is_long_integer, values)):
        return np.array(values, dtype=float)
    numbers: dict[str, int] = {}
    spelt = (v.isoformat() if isinstance(v, datetime.date | datetime.time) else v for v in values)
    codes = [-1 if v is None else numbers.setdefault(str(v), len(numbers)) for v in spelt]
    return Text(np.array(codes, dtype=np.intp), list(numbers))


def _is_long_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and abs(int(value)) > MAX_EXACT_INTEGER


def _is_missing(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float) and value != value)
    )


def require_unforked() -> None:
    """Polars' threads do not survive a fork, and it would wait for them for ever."""
    if _POLARS_USERS.setdefault("first", os.getpid()) != os.getpid():
        raise InputError(
            "This process was forked from one that had used Polars, which would hang here. Spawn "
            'it instead, as with multiprocessing.get_context("spawn").Pool().'
        )


def _categories(codes: Array, values: list[Any]) -> Text:
    labels = [label_of(value) if isinstance(value, float) else str(value) for value in values]
    return Text(codes.astype(np.intp, copy=False), labels, True, values)


def from_polars(series: Any, order: list[Any] | None = None) -> Column:
    """An `order` makes it categorical. Values that it does not list follow in sorted order."""
    import polars as pl

    kind = series.dtype
    if order is not None or kind in (pl.Categorical, pl.Enum):
        order = order or (kind.categories.to_list() if kind == pl.Enum else [])
        series = series.cast(str) if kind in (pl.Categorical, pl.Enum) else series
        order = order + sorted(set(series.drop_nulls().unique()) - set(order))
        codes = series.replace_strict(order, range(len(order)), default=-1, return_dtype=pl.Int32)
        return _categories(codes.to_numpy(), order)
    if kind.is_numeric() or kind == pl.Null:
        native = kind.base_type().__name__ not in ("Int128", "UInt128", "Decimal", "Null")
        if native and not (kind.is_integer() and series.has_nulls()):
            return series.to_numpy()
        floats = series.cast(float)
        if (floats.abs() >= MAX_EXACT_INTEGER).any():
            return from_polars(series.cast(str))
        return floats.to_numpy()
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


def _from_pandas(series: Any) -> Column:
    kind = series.dtype
    if isinstance(kind, np.dtype) and kind.kind in "biufmM":
        return series.to_numpy()
    if kind.name == "category":
        return _categories(np.asarray(series.array.codes), kind.categories.tolist())
    if kind.kind in "iuf":
        floats = series.to_numpy(float, na_value=np.nan)
        if kind.kind == "f" or not (np.abs(floats) >= MAX_EXACT_INTEGER).any():
            return floats
    if kind.kind == "M":
        return series.to_numpy("datetime64[us]", na_value=np.datetime64("NaT"))
    try:
        codes, distinct = series.factorize()
    except TypeError:
        raise InputError(f'Column "{series.name}" holds lists or the like. Drop it.') from None
    column = _from_objects(distinct.tolist())
    if isinstance(column, Text):
        return Text(np.append(column.codes, -1)[codes], column.labels)
    if not len(codes) or codes.min() >= 0:
        return column[codes]
    if any(map(_is_long_integer, column.tolist())):
        return Text(codes, [str(number) for number in column.tolist()])
    return np.append(column, np.nan)[codes]


def as_column(values: Any, what: str, order: list[Any] | None = None) -> Column:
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
    return array if array.dtype.kind in "biufmM" else _from_objects(array.tolist())
