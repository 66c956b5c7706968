"""The ways to store a run of rows of X, behind one set of products.

A matrix rests in whatever form it arrived. `ready` gives the float64 form that the products need;
it is asked for one cache-sized block at a time, so X is never copied whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from slopewise.arrays import EPSILON, FLOAT_BYTES, Array, on_gpu, to_device_of
from slopewise.data import tuning

#: A value and its column's number.
SPARSE_ENTRY_BYTES = 12


def _precision(dtype: np.dtype[Any]) -> float:
    """The relative rounding that values of this type have once they are float64."""
    if dtype.kind == "f" and dtype.itemsize < FLOAT_BYTES:
        return float(np.finfo(dtype).eps)
    return EPSILON


class Stored(ABC):
    """Rows of X at rest."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    def row_bytes(self) -> float:
        """The room that a row takes once it is ready."""
        return FLOAT_BYTES * self.shape[1]

    @property
    @abstractmethod
    def precision(self) -> Any:
        """The relative rounding of each column, or one figure for all."""

    @abstractmethod
    def take(self, rows: slice | Array) -> Self: ...

    @abstractmethod
    def ready(self, shift: Array | None = None) -> Matrix:
        """These rows less `shift`, which is zero outside the `full_columns`."""


class Matrix(Stored):
    """Rows of X ready for arithmetic. Coefficients are (k, p) and row values (k, rows)."""

    @abstractmethod
    def matvec(self, coef: Array) -> Array:
        """coef·X', as (k, rows)."""

    @abstractmethod
    def rmatvec(self, values: Array) -> Array:
        """values·X, as (k, p)."""

    @abstractmethod
    def gram(self, weights: Array | None) -> Array:
        """X'WX."""

    def float32(self) -> Self:
        """In single precision, where that makes `gram` faster."""
        return self

    @abstractmethod
    def squared(self) -> Matrix:
        """Each entry squared."""

    def sums_of_squares(self, weights: Array) -> Array:
        """Of each column, under each row of `weights`."""
        return self.squared().rmatvec(weights)

    @abstractmethod
    def dense(self) -> Array: ...

    @abstractmethod
    def columns(self, chosen: Array) -> Matrix: ...

    @abstractmethod
    def numbers(self) -> tuple[Array | slice, Array]:
        """The positions and values of the columns that are stored densely."""

    def full_columns(self) -> tuple[Array | slice, Array]:
        """Like `numbers`, with any sparse column that has the same place in every row."""
        return self.numbers()

    @abstractmethod
    def stacked(self, others: Sequence[Self]) -> Self:
        """These rows, followed by those of the others."""

    @abstractmethod
    def moved(self, move: Any) -> Self:
        """The same rows with `move` applied to each array, to change device."""


class Dense(Matrix):
    """An array of NumPy or CuPy, in either order."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def precision(self) -> float:
        return _precision(self.values.dtype)

    def take(self, rows: slice | Array) -> Dense:
        values = self.values
        if isinstance(rows, slice):
            return Dense(values[rows])
        rows = to_device_of(rows, values)
        # `take` is the faster, but first copies the whole of an array that is not row-major.
        if values.flags.c_contiguous:
            return Dense(values.take(rows, axis=0))
        is_column_major = type(values) is np.ndarray and values.strides[0] == values.itemsize
        if is_column_major and len(rows) > tuning.MAX_INDEXED_ROWS:
            return Dense(_take_by_columns(values, rows))
        return Dense(values[rows])

    def ready(self, shift: Array | None = None) -> Dense:
        values = self.values
        if shift is not None:
            return Dense(np.subtract(values, to_device_of(shift, values), dtype=float))
        if values.dtype == float and (values.flags.c_contiguous or values.flags.f_contiguous):
            return self
        return Dense(values.astype(float))

    # `dot` rather than `@`, which holds the interpreter lock when its result is small.
    def matvec(self, coef: Array) -> Array:
        values = self.values
        width = coef.shape[1]
        if width >= tuning.MIN_SKIPPED_WIDTH and type(values) is np.ndarray:
            used = np.flatnonzero(coef.any(axis=0))
            if 0 < len(used) * tuning.COLUMNS_PER_USED_COLUMN < width:  # as under a lasso
                return np.dot(coef[:, used], self.columns(used).values.T)
        coef = to_device_of(coef, values).astype(values.dtype, copy=False)
        return np.dot(coef, values.T)

    def rmatvec(self, values: Array) -> Array:
        return np.dot(values.astype(self.values.dtype, copy=False), self.values)

    def float32(self) -> Dense:
        if on_gpu(self.values):
            return self
        return Dense(self.values.astype(np.float32))

    def gram(self, weights: Array | None) -> Array:
        values = self.values
        if weights is None:
            return np.dot(values.T, values)
        if on_gpu(values):
            return np.dot(values.T, values * weights[:, None])
        least_weight = np.minimum.reduce(weights, initial=1)
        if least_weight < 0:
            return np.dot(values.T, values * weights[:, None])

        if least_weight == 0 and np.count_nonzero(weights) < len(weights) // 2:
            used = np.flatnonzero(weights)
            values = values[used]
            weights = weights[used]
        # As (√W·X)'(√W·X), BLAS sees that the product is symmetric, and does half the work.
        scaled = values * np.sqrt(weights, dtype=values.dtype)[:, None]
        return np.dot(scaled.T, scaled)

    def squared(self) -> Dense:
        return Dense(self.values * self.values)

    def sums_of_squares(self, weights: Array) -> Array:
        values = self.values
        if len(weights) == 1 and type(values) is np.ndarray and (weights == 1).all():
            return np.einsum("ij,ij->j", values, values)[None]  # without a copy
        return super().sums_of_squares(weights)

    def dense(self) -> Array:
        return self.values

    def columns(self, chosen: Array) -> Dense:
        values = self.values
        chosen = to_device_of(chosen, values)
        if values.flags.c_contiguous:
            return Dense(values.take(chosen, axis=1))
        return Dense(values[:, chosen])

    def numbers(self) -> tuple[slice, Array]:
        return slice(None), self.values

    def stacked(self, others: Sequence[Dense]) -> Dense:
        return Dense(np.concatenate([self.values, *(other.values for other in others)]))

    def moved(self, move: Any) -> Dense:
        return Dense(move(self.values))


def _take_by_columns(values: Array, rows: Array) -> Array:
    """values[rows] of a column-major array, reading and writing each column in one run."""
    taken = np.empty((values.shape[1], len(rows)), values.dtype)
    for column, out in zip(values.T, taken, strict=True):
        column.take(rows, out=out, mode="wrap")  # which, unlike "raise", needs no buffer
    return taken.T


class Columns(Stored):
    """Separate column arrays, as a frame holds them."""

    def __init__(self, arrays: Sequence[Array], rows: int) -> None:
        self.arrays = arrays
        self.rows = rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.arrays)

    @property
    def precision(self) -> Any:
        by_column = [_precision(array.dtype) for array in self.arrays]
        if len(set(by_column)) > 1:
            return np.array(by_column)
        return max(by_column, default=EPSILON)

    def take(self, rows: slice | Array) -> Columns:
        arrays = [array[rows] for array in self.arrays]
        if isinstance(rows, slice):
            return Columns(arrays, len(range(self.rows)[rows]))
        return Columns(arrays, len(rows))

    def ready(self, shift: Array | None = None) -> Dense:
        by_columns = np.array(self.arrays, dtype=float)
        values = by_columns.reshape(len(self.arrays), self.rows).T  # even with no columns
        if shift is not None:
            values -= shift
        return Dense(values)


def _view(form: str, shape: tuple[int, int], data: Array, indices: Array, starts: Array) -> Any:
    """A "csr" or "csc" array on these very arrays, which SciPy's constructor might copy."""
    from scipy import sparse

    matrix = getattr(sparse, f"{form}_array")(shape)
    matrix.data = data
    matrix.indices = indices
    matrix.indptr = starts
    return matrix


def _filled_rows(row: Array, count: int) -> Any:
    """A CSR array of `count` copies of a row."""
    from scipy import sparse

    return sparse.csr_array(row[None])[np.zeros(count, int)]


class Sparse(Matrix):
    """A SciPy CSR array."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def row_bytes(self) -> float:
        return SPARSE_ENTRY_BYTES * self.values.nnz / max(self.shape[0], 1)

    @property
    def precision(self) -> float:
        return _precision(self.values.dtype)

    def take(self, rows: slice | Array) -> Sparse:
        values = self.values
        if not isinstance(rows, slice) or rows.step:
            return Sparse(values[rows])
        start, stop, _ = rows.indices(values.shape[0])
        row_starts = values.indptr[start : stop + 1]
        entries = slice(row_starts[0], row_starts[-1])
        data = values.data[entries]
        indices = values.indices[entries]
        shape = stop - start, self.shape[1]
        return Sparse(_view("csr", shape, data, indices, row_starts - row_starts[0]))

    def ready(self, shift: Array | None = None) -> Sparse:
        if shift is not None and shift.any():
            return self._shifted(shift)
        if self.values.dtype == float:
            return self
        return Sparse(self.values.astype(float))

    def _shifted(self, shift: Array) -> Sparse:
        """It needs no new entries if each column that moves has a fixed place in the rows."""
        values, rows = self.values, self.shape[0]
        columns = np.flatnonzero(shift).tolist()
        places = self._fixed_places(is_wanted=shift != 0)
        if not all(column in places for column in columns):
            return Sparse(values - _filled_rows(shift, rows))
        data = values.data.astype(float).reshape(rows, -1)
        for column in columns:
            data[:, places[column]] -= shift[column]
        return Sparse(_view("csr", self.shape, data.ravel(), values.indices, values.indptr))

    def _fixed_places(self, is_wanted: Array) -> dict[int, int]:
        """Where all rows have equally many entries: the place among them of each wanted column
        that is always at the same one."""
        values, rows = self.values, self.shape[0]
        if not rows or np.ptp(np.diff(values.indptr)):
            return {}
        indices = values.indices.reshape(rows, -1)
        places = {}
        for place, column in enumerate(indices[0].tolist()):
            if is_wanted[column] and (indices[:, place] == column).all():
                places[column] = place
        return places

    def full_columns(self) -> tuple[Array, Array]:
        columns = np.array(list(self._fixed_places(is_wanted=np.ones(self.shape[1], bool))), int)
        return columns, self.columns(columns).dense()

    def matvec(self, coef: Array) -> Array:
        return np.ascontiguousarray((self.values @ coef.T).T)

    def rmatvec(self, values: Array) -> Array:
        matrix = self.values
        rows, width = matrix.shape
        transposed = _view("csc", (width, rows), matrix.data, matrix.indices, matrix.indptr)
        return (transposed @ values.T).T

    def gram(self, weights: Array | None) -> Array:
        values = self.values
        rows, width = values.shape
        is_crowded = values.nnz > tuning.MAX_SPARSE_DENSITY * rows * width
        if is_crowded or rows * width**2 < tuning.MAX_UNCOMPILED_WORK:
            return Dense(self.dense()).gram(weights)

        from slopewise.data.kernels import add_half_gram

        if weights is None:
            weights = np.ones(rows)
        weights = np.array(weights, float)  # one kind of array, so that Numba compiles once
        half = np.zeros((width, width))
        add_half_gram(values.data, values.indices, values.indptr, weights, half)
        return half + half.T

    def squared(self) -> Sparse:
        values = self.values
        return Sparse(_view("csr", self.shape, values.data**2, values.indices, values.indptr))

    def dense(self) -> Array:
        return self.values.toarray()

    def columns(self, chosen: Array) -> Sparse:
        return Sparse(self.values[:, chosen])

    def numbers(self) -> tuple[slice, Array]:
        return slice(0), np.empty((self.shape[0], 0))

    def stacked(self, others: Sequence[Sparse]) -> Sparse:
        from scipy import sparse

        return Sparse(sparse.vstack([self.values, *(other.values for other in others)], "csr"))

    def moved(self, move: Any) -> Sparse:
        return self  # sparse rows never leave the host
