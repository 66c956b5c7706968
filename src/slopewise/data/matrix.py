"""The ways to store a run of rows of X, behind one set of products.

A matrix rests in whatever form it arrived. `ready` gives the float64 form that the products need;
it is asked for one cache-sized block at a time, so X is never copied whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from slopewise.arrays import EPSILON, Array, on_gpu, to_device_of

#: A sparse block with more of its cells filled than this has a far quicker Gram matrix when dense,
#: and takes under three times the room.
CROWDED = 0.25
#: Up to this many multiplications, a dense product does not repay loading a compiled loop.
MAX_UNCOMPILED_WORK = 3e7
#: Of so many columns, if only one in so many has a coefficient, the others are not read.
MIN_SKIPPED_WIDTH, MAX_SKIPPED_SHARE = 4096, 30


def _precision(kind: np.dtype[Any]) -> float:
    return float(np.finfo(kind).eps) if kind.kind == "f" and kind.itemsize < 8 else EPSILON


class Stored(ABC):
    """Rows of X at rest."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    def row_bytes(self) -> float:
        return 8 * self.shape[1]

    @property
    @abstractmethod
    def precision(self) -> Any:
        """The relative rounding of each column, or one figure for all."""

    @abstractmethod
    def take(self, rows: slice | Array) -> Self: ...

    @abstractmethod
    def ready(self, shift: Array | None = None) -> Matrix:
        """These rows less `shift`, which is zero for columns that are not stored densely."""


class Matrix(Stored):
    """Rows of X ready for arithmetic. Coefficients are (k, p) and row values (k, rows)."""

    @abstractmethod
    def matvec(self, coef: Array) -> Array: ...

    @abstractmethod
    def rmatvec(self, values: Array) -> Array: ...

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

    @abstractmethod
    def stacked(self, others: Sequence[Self]) -> Self: ...

    @abstractmethod
    def moved(self, move: Any) -> Self:
        """The same rows with `move` applied to each array, to change device."""


class Dense(Matrix):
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
        by_columns = type(values) is np.ndarray and values.strides[0] == values.itemsize
        if not (by_columns and len(rows) > 1000):
            return Dense(values[rows])
        taken = np.empty((values.shape[1], len(rows)), values.dtype)
        for column, out in zip(values.T, taken, strict=True):
            column.take(rows, out=out, mode="wrap")  # which, unlike "raise", needs no buffer
        return Dense(taken.T)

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
        if coef.shape[1] >= MIN_SKIPPED_WIDTH and type(values) is np.ndarray:
            used = np.flatnonzero(coef.any(axis=0))
            if 0 < len(used) * MAX_SKIPPED_SHARE < coef.shape[1]:  # as under a lasso
                return np.dot(coef[:, used], self.columns(used).values.T)
        return np.dot(to_device_of(coef, values).astype(values.dtype, copy=False), values.T)

    def rmatvec(self, values: Array) -> Array:
        return np.dot(values.astype(self.values.dtype, copy=False), self.values)

    def float32(self) -> Dense:
        return self if on_gpu(self.values) else Dense(self.values.astype(np.float32))

    def gram(self, weights: Array | None) -> Array:
        values = self.values
        if on_gpu(values):
            return np.dot(values.T, values if weights is None else values * weights[:, None])
        if weights is not None:
            least = np.minimum.reduce(weights, initial=1)
            if least < 0:
                return np.dot(values.T, values * weights[:, None])
            if least == 0 and np.count_nonzero(weights) < len(weights) // 2:
                used = np.flatnonzero(weights)
                values, weights = values[used], weights[used]
            values = values * np.sqrt(weights, dtype=values.dtype)[:, None]
        return np.dot(values.T, values)  # symmetric, so half the work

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
        values, chosen = self.values, to_device_of(chosen, self.values)
        return Dense(values.take(chosen, 1) if values.flags.c_contiguous else values[:, chosen])

    def numbers(self) -> tuple[slice, Array]:
        return slice(None), self.values

    def stacked(self, others: Sequence[Dense]) -> Dense:
        return Dense(np.concatenate([self.values, *(other.values for other in others)]))

    def moved(self, move: Any) -> Dense:
        return Dense(move(self.values))


class Columns(Stored):
    """Separate column arrays, as a frame holds them."""

    def __init__(self, arrays: Sequence[Array], rows: int) -> None:
        self.arrays, self.rows = arrays, rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.arrays)

    @property
    def precision(self) -> Any:
        each = [_precision(array.dtype) for array in self.arrays]
        return np.array(each) if len(set(each)) > 1 else max(each, default=EPSILON)

    def take(self, rows: slice | Array) -> Columns:
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Columns([array[rows] for array in self.arrays], count)

    def ready(self, shift: Array | None = None) -> Dense:
        values = np.array(self.arrays, dtype=float).reshape(self.shape[::-1]).T
        if shift is not None:
            values -= shift
        return Dense(values)


def _view(form: str, shape: tuple[int, int], data: Array, indices: Array, starts: Array) -> Any:
    """A sparse array on these very arrays. SciPy's constructor would copy a part of a larger
    one."""
    from scipy import sparse

    matrix = getattr(sparse, f"{form}_array")(shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, starts
    return matrix


class Sparse(Matrix):
    """A SciPy CSR array."""

    def __init__(self, values: Any) -> None:
        self.values = values

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def row_bytes(self) -> float:
        return 12 * self.values.nnz / max(self.shape[0], 1)

    @property
    def precision(self) -> float:
        return _precision(self.values.dtype)

    def take(self, rows: slice | Array) -> Sparse:
        values = self.values
        if not isinstance(rows, slice) or rows.step:
            return Sparse(values[rows])
        start, stop, _ = rows.indices(values.shape[0])
        starts = values.indptr[start : stop + 1]
        cells, shape = slice(starts[0], starts[-1]), (stop - start, self.shape[1])
        return Sparse(
            _view("csr", shape, values.data[cells], values.indices[cells], starts - starts[0])
        )

    def ready(self, shift: Array | None = None) -> Sparse:
        return self if self.values.dtype == float else Sparse(self.values.astype(float))

    def matvec(self, coef: Array) -> Array:
        return np.ascontiguousarray((self.values @ coef.T).T)

    def rmatvec(self, values: Array) -> Array:
        own = self.values
        return (_view("csc", self.shape[::-1], own.data, own.indices, own.indptr) @ values.T).T

    def gram(self, weights: Array | None) -> Array:
        values, (rows, width) = self.values, self.shape
        if values.nnz > CROWDED * rows * width or rows * width**2 < MAX_UNCOMPILED_WORK:
            return Dense(self.dense()).gram(weights)
        from slopewise.data.kernels import add_half_gram

        half, weights = np.zeros((width, width)), np.ones(rows) if weights is None else weights
        add_half_gram(values.data, values.indices, values.indptr, np.array(weights, float), half)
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
