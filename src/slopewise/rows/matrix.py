"""The ways to store a run of rows of X, behind one set of products.

A matrix rests in whatever form it arrived. `ready` gives the float64 form that the products need;
it is asked for one cache-sized block at a time, so X is never copied whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from slopewise.arrays import Array, beside, on_gpu, to_host


class Stored(ABC):
    """Rows of X at rest."""

    #: The rounding step of the numbers as they were given.
    epsilon = float(np.finfo(float).eps)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    def row_bytes(self) -> float:
        return 8 * self.shape[1]

    @abstractmethod
    def take(self, rows: slice | Array) -> Self: ...

    @abstractmethod
    def ready(self, shift: Array | None = None) -> Matrix:
        """These rows less `shift`, which is zero for columns that are not stored densely."""


class Matrix(Stored):
    """Rows of X ready for arithmetic. Coefficients are (k, p) and row values (k, rows)."""

    @abstractmethod
    def times(self, coef: Array) -> Array: ...

    @abstractmethod
    def transpose_times(self, values: Array) -> Array: ...

    @abstractmethod
    def gram(self, weights: Array | None, rough: bool = False) -> Array:
        """X'WX. With `rough`, single precision will do."""

    @abstractmethod
    def squared(self) -> Matrix:
        """Each entry squared."""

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
        if values.dtype.kind == "f" and values.itemsize < 8:
            self.epsilon = float(np.finfo(np.float32).eps)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def take(self, rows: slice | Array) -> Dense:
        values = self.values
        if isinstance(rows, slice):
            return Dense(values[rows])
        rows = beside(rows, values)
        # `take` is the faster, but first copies the whole of an array that is not row-major.
        return Dense(values.take(rows, axis=0) if values.flags.c_contiguous else values[rows])

    def ready(self, shift: Array | None = None) -> Dense:
        values = self.values
        if shift is not None:
            return Dense(np.subtract(values, beside(shift, values), dtype=float))
        if values.dtype == float and (values.flags.c_contiguous or values.flags.f_contiguous):
            return self
        return Dense(values.astype(float))

    # `dot` rather than `@`, which holds the interpreter lock when its result is small.
    def times(self, coef: Array) -> Array:
        return np.dot(beside(coef, self.values), self.values.T)

    def transpose_times(self, values: Array) -> Array:
        return np.dot(values, self.values)

    def gram(self, weights: Array | None, rough: bool = False) -> Array:
        values = self.values
        if on_gpu(values):
            return np.dot(values.T, values if weights is None else values * weights[:, None])
        if weights is not None and weights.min(initial=0) < 0:
            return np.dot(values.T, values * weights[:, None])
        if weights is not None and np.count_nonzero(weights) < len(weights) // 2:
            used = np.flatnonzero(weights)
            values, weights = values[used], weights[used]
        if rough:
            values = values.astype(np.float32)
        if weights is not None:
            values = values * np.sqrt(weights, dtype=values.dtype)[:, None]
        return np.dot(values.T, values).astype(float, copy=False)  # symmetric, so half the work

    def squared(self) -> Dense:
        return Dense(self.values * self.values)

    def dense(self) -> Array:
        return self.values

    def columns(self, chosen: Array) -> Dense:
        return Dense(self.values[:, beside(chosen, self.values)])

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
        if any(array.dtype == np.float32 for array in arrays):
            self.epsilon = float(np.finfo(np.float32).eps)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.arrays)

    def take(self, rows: slice | Array) -> Columns:
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Columns([array[rows] for array in self.arrays], count)

    def ready(self, shift: Array | None = None) -> Dense:
        values = np.array(self.arrays, dtype=float).reshape(self.shape[::-1]).T
        if shift is not None:
            values -= shift
        return Dense(values)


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

    def take(self, rows: slice | Array) -> Sparse:
        return Sparse(self.values[rows])

    def ready(self, shift: Array | None = None) -> Sparse:
        return self if self.values.dtype == float else Sparse(self.values.astype(float))

    def times(self, coef: Array) -> Array:
        return np.ascontiguousarray((self.values @ coef.T).T)

    def transpose_times(self, values: Array) -> Array:
        return (self.values.T @ values.T).T

    def gram(self, weights: Array | None, rough: bool = False) -> Array:
        scaled = self.values if weights is None else self.values * weights[:, None]
        return (self.values.T @ scaled).toarray()

    def squared(self) -> Sparse:
        values = self.values
        return Sparse(type(values)((values.data**2, values.indices, values.indptr), values.shape))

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


class Factor(NamedTuple):
    """Indicator columns `start` to `start + size`, held as one code per row.

    Code 0 sets none of them. `values` replaces the 1, for a level crossed with a number.
    """

    codes: Array
    values: Array | None
    start: int
    size: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    def each(self, function: Any) -> Factor:
        values = None if self.values is None else function(self.values)
        return Factor(function(self.codes), values, self.start, self.size)

    def scaled(self, weights: Array) -> Array:
        return weights if self.values is None else weights * self.values

    def sums(self, weights: Array) -> Array:
        return np.bincount(self.codes, self.scaled(weights), self.size + 1)[1:]


class Coded(Matrix):
    """Number columns beside level codes, so that a level costs nothing in the rows that lack it."""

    def __init__(self, plain: Any, positions: Array, factors: Sequence[Factor]) -> None:
        self.plain, self.positions, self.factors = plain, positions, factors
        self.width = len(positions) + sum(factor.size for factor in factors)
        self.epsilon = plain.epsilon

    @property
    def shape(self) -> tuple[int, int]:
        return self.plain.shape[0], self.width

    @property
    def row_bytes(self) -> float:
        return 8 * (len(self.positions) + len(self.factors))

    def take(self, rows: slice | Array) -> Coded:
        on_device = rows if isinstance(rows, slice) else beside(rows, self.factors[0].codes)
        factors = [factor.each(lambda array: array[on_device]) for factor in self.factors]
        return Coded(self.plain.take(rows), self.positions, factors)

    def ready(self, shift: Array | None = None) -> Coded:
        plain = self.plain.ready(None if shift is None else shift[self.positions])
        return self if plain is self.plain else Coded(plain, self.positions, self.factors)

    def times(self, coef: Array) -> Array:
        scores = self.plain.times(coef[:, self.positions])
        for factor in self.factors:
            table = np.zeros((len(coef), factor.size + 1))
            table[:, 1:] = coef[:, factor.span]
            scores += factor.scaled(beside(table, scores).take(factor.codes, axis=1))
        return scores

    def transpose_times(self, values: Array) -> Array:
        sums = np.empty((len(values), self.width), like=values)
        sums[:, self.positions] = self.plain.transpose_times(values)
        for factor in self.factors:
            for output, row in enumerate(values):
                sums[output, factor.span] = factor.sums(row)
        return sums

    def gram(self, weights: Array | None, rough: bool = False) -> Array:
        numbers = self.plain.values
        if weights is None:
            weights = np.ones_like(self.factors[0].codes, float)
        gram = np.zeros((self.width, self.width), like=numbers)
        crossed = self.transpose_times(numbers.T * weights)
        gram[self.positions], gram[:, self.positions] = crossed, crossed.T
        for place, first in enumerate(self.factors):
            scaled = first.scaled(weights)
            gram[first.span, first.span] = np.diag(first.sums(scaled))
            for second in self.factors[:place]:
                shape = (first.size + 1, second.size + 1)
                pairs = first.codes * shape[1] + second.codes
                table = np.bincount(pairs, second.scaled(scaled), shape[0] * shape[1])
                table = table.reshape(shape)[1:, 1:]
                gram[first.span, second.span], gram[second.span, first.span] = table, table.T
        return gram

    def squared(self) -> Coded:
        factors = [f if f.values is None else f._replace(values=f.values**2) for f in self.factors]
        return Coded(self.plain.squared(), self.positions, factors)

    def dense(self) -> Array:
        return self._sparse().dense()

    def columns(self, chosen: Array) -> Matrix:
        picked = self._sparse().columns(chosen)
        values = self.plain.values
        return Dense(beside(picked.dense(), values)) if on_gpu(values) else picked

    def _sparse(self) -> Sparse:
        from scipy import sparse

        host = self.moved(to_host)
        rows = self.shape[0]
        values, places = [host.plain.values], [np.tile(self.positions, (rows, 1))]
        for factor in host.factors:
            values.append(factor.scaled((factor.codes > 0) * 1.0))
            places.append(factor.start + np.maximum(factor.codes - 1, 0))
        data, indices = np.column_stack(values), np.column_stack(places)
        starts = np.arange(rows + 1) * data.shape[1]
        return Sparse(sparse.csr_array((data.ravel(), indices.ravel(), starts), self.shape))

    def numbers(self) -> tuple[Array, Array]:
        return self.positions, self.plain.values

    def stacked(self, others: Sequence[Coded]) -> Coded:
        factors = []
        for same in zip(self.factors, *(other.factors for other in others), strict=True):
            codes = np.concatenate([factor.codes for factor in same])
            values = None if same[0].values is None else np.concatenate([f.values for f in same])
            factors.append(same[0]._replace(codes=codes, values=values))
        return Coded(self.plain.stacked([other.plain for other in others]), self.positions, factors)

    def moved(self, move: Any) -> Coded:
        return Coded(self.plain.moved(move), self.positions, [f.each(move) for f in self.factors])
