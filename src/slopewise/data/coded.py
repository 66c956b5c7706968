"""Rows with text columns: a code for each level, in place of its indicator column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import EPSILON, Array, array_module, on_gpu, to_device_of, to_host
from slopewise.data.indices import csr_array, indicator_matrix
from slopewise.data.matrix import Dense, Matrix, Sparse

#: Two columns are crossed in a dense table up to this many cells.
MAX_TABLE = 500_000
#: Up to this many columns are crossed pair by pair, a call for each.
MAX_CROSSED = 40


class Factor(NamedTuple):
    """Indicator columns `start` to `start + size`, held as one code per row.

    Code 0 sets none of them. `values` replaces the 1, for a level crossed with a number. It is
    of floats, whose products cannot overflow, and `size` is at least 1.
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


class Bundle:
    """Factors under one code for each combination, so that one look-up or count serves them all.

    Only the first may have values.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.factors, self.shape = factors, tuple(factor.size + 1 for factor in factors)
        self.codes = factors[0].codes
        for factor in factors[1:]:
            self.codes = self.codes * (factor.size + 1) + factor.codes

    def matvec(self, coef: Array) -> Array:
        table = np.zeros((len(coef), 1))
        for factor in self.factors:
            own = np.concatenate([table[:, :1] * 0, coef[:, factor.span]], axis=1)
            table = (table[:, :, None] + own[:, None, :]).reshape(len(coef), -1)
        return self.factors[0].scaled(to_device_of(table, self.codes).take(self.codes, axis=1))

    def sums(self, weights: Array) -> Array:
        weights = self.factors[0].scaled(weights)
        return np.bincount(self.codes, weights, math.prod(self.shape)).reshape(self.shape)

    def margin(self, cells: Array, *places: int) -> Array:
        """A stack of `sums`, added up over all but some factors, without their code 0."""
        others = tuple(axis + 1 for axis in range(len(self.shape)) if axis not in places)
        return cells.sum(axis=others)[(slice(None), *[slice(1, None)] * len(places))]


def level_sums(factor: Factor, X: Matrix, weights: Array | None) -> Array:
    """The weighted sums of [1, X] in the rows of each code."""
    codes, size = factor.codes, factor.size + 1
    sums = np.empty((size, X.shape[1] + 1))
    sums[:, 0] = np.bincount(codes, weights, size)
    if isinstance(X, Dense) and X.values.flags.f_contiguous:
        for j, column in enumerate(X.values.T, 1):
            sums[:, j] = np.bincount(codes, column if weights is None else column * weights, size)
        return sums
    values: Any = X.sparse() if isinstance(X, Coded) else X
    product = indicator_matrix(codes, weights, size) @ values.values
    sums[:, 1:] = product if isinstance(X, Dense) else product.toarray()
    return sums


def cross_table(first: Factor, second: Factor, weights: Array | None, merged: bool) -> Any:
    """The weight of each pair of codes: as a table if that is small, or else as a list that holds
    (weights, first codes, second codes), in which a pair may repeat unless `merged`."""
    shape = first.size + 1, second.size + 1
    if math.prod(shape) <= MAX_TABLE:
        cells = first.codes * shape[1] + second.codes
        return np.bincount(cells, weights, math.prod(shape)).reshape(shape)
    codes: Any = first.codes, second.codes
    if merged:
        cells, places = np.unique(first.codes * shape[1] + second.codes, return_inverse=True)
        codes, weights = np.divmod(cells, shape[1]), np.bincount(places, weights)
    weights = np.ones(len(codes[0]), np.float32) if weights is None else weights
    return [(weights, *(one.astype(np.int32) for one in codes))]


class Coded(Matrix):
    """Number columns beside level codes, so that a level costs nothing in the rows that lack it."""

    def __init__(self, plain: Any, positions: Array, factors: Sequence[Factor]) -> None:
        self.plain, self.positions, self.factors = plain, positions, factors
        self.width = len(positions) + sum(factor.size for factor in factors)

    @property
    def shape(self) -> tuple[int, int]:
        return self.plain.shape[0], self.width

    @property
    def row_bytes(self) -> float:
        return self.plain.row_bytes + 8 * len(self.factors)

    @property
    def precision(self) -> Array:
        precision = np.full(self.width, EPSILON)
        precision[self.positions] = self.plain.precision
        return precision

    def take(self, rows: slice | Array) -> Coded:
        on_device = rows if isinstance(rows, slice) else to_device_of(rows, self.factors[0].codes)
        factors = [factor.each(lambda array: array[on_device]) for factor in self.factors]
        return Coded(self.plain.take(rows), self.positions, factors)

    def ready(self, shift: Array | None = None) -> Coded:
        plain = self.plain.ready(None if shift is None else shift[self.positions])
        return self if plain is self.plain else Coded(plain, self.positions, self.factors)

    def apart(self, spans: Sequence[slice]) -> tuple[Matrix, list[Factor]]:
        """The columns outside the factors at `spans`, and those factors."""
        by_start = {factor.start: factor for factor in self.factors}
        chosen = [by_start.pop(span.start) for span in spans]

        def moved(place: Any) -> Any:
            return place - sum(factor.size * (factor.start < place) for factor in chosen)

        rest = [factor._replace(start=moved(factor.start)) for factor in by_start.values()]
        return Coded(self.plain, moved(self.positions), rest) if rest else self.plain, chosen

    @cached_property
    def bundles(self) -> list[Bundle]:
        """The factors in runs that have few enough combinations to share one code."""
        runs, cells = list[list[Factor]](), 0
        for factor in self.factors:
            cells *= factor.size + 1
            if not 0 < cells <= self.shape[0] // 4 or factor.values is not None:
                runs.append([])
                cells = (factor.size + 1) * (factor.values is None)
            runs[-1].append(factor)
        return [Bundle(run) for run in runs]

    def matvec(self, coef: Array) -> Array:
        if (
            len(coef) > MAX_CROSSED
            and self.width < 4 * len(self.factors)
            and not on_gpu(self.factors[0].codes)
        ):
            return Dense(self.dense()).matvec(coef)
        scores = self.plain.matvec(coef[:, self.positions])
        for bundle in self.bundles:
            scores += bundle.matvec(coef)
        return scores

    def rmatvec(self, values: Array) -> Array:
        sums = array_module(values).empty((len(values), self.width))
        sums[:, self.positions] = self.plain.rmatvec(values)
        for bundle in self.bundles:
            cells = np.stack([bundle.sums(row) for row in values])
            for place, factor in enumerate(bundle.factors):
                sums[:, factor.span] = bundle.margin(cells, place)
        return sums

    def gram(self, weights: Array | None) -> Array:
        many = len(self.factors) > MAX_CROSSED and not on_gpu(self.factors[0].codes)
        if many or isinstance(self.plain, Sparse):
            return self.sparse().gram(weights)
        numbers = self.plain.values
        if weights is None:
            weights = np.ones_like(self.factors[0].codes, float)
        gram = array_module(numbers).zeros((self.width, self.width))
        if len(self.positions):
            crossed = self.rmatvec(numbers.T * weights)
            gram[self.positions], gram[:, self.positions] = crossed, crossed.T

        def enter(first: Factor, second: Factor, table: Array) -> None:
            gram[first.span, second.span], gram[second.span, first.span] = table, table.T

        earlier: list[Factor] = []
        for bundle in self.bundles:
            cells = bundle.sums(bundle.factors[0].scaled(weights))[None]
            for place, first in enumerate(bundle.factors):
                gram[first.span, first.span] = np.diag(bundle.margin(cells, place)[0])
                for other, second in enumerate(bundle.factors[:place]):
                    enter(second, first, bundle.margin(cells, other, place)[0])
                for second in earlier:
                    enter(
                        first, second, Bundle([first, second]).sums(second.scaled(weights))[1:, 1:]
                    )
            earlier += bundle.factors
        return gram

    def squared(self) -> Coded:
        factors = [f if f.values is None else f._replace(values=f.values**2) for f in self.factors]
        return Coded(self.plain.squared(), self.positions, factors)

    def dense(self) -> Array:
        return self.sparse().dense()

    def columns(self, chosen: Array) -> Matrix:
        picked = self.sparse().columns(chosen)
        values = self.plain.values
        return Dense(to_device_of(picked.dense(), values)) if on_gpu(values) else picked

    def sparse(self) -> Sparse:
        host = self.moved(to_host)
        rows = self.shape[0]
        dense = isinstance(host.plain, Dense)
        values = [host.plain.values if dense else np.empty((rows, 0))]
        places = [np.tile(self.positions[: values[0].shape[1]], (rows, 1))]
        for factor in host.factors:
            values.append(factor.scaled((factor.codes > 0) * 1.0))
            places.append(factor.start + np.maximum(factor.codes - 1, 0))
        data, indices = np.column_stack(values), np.column_stack(places)
        starts = np.arange(rows + 1) * data.shape[1]
        matrix = csr_array(data.ravel(), indices.ravel(), starts, self.shape)
        if not dense:
            plain = host.plain.values
            matrix += csr_array(plain.data, self.positions[plain.indices], plain.indptr, self.shape)
        return Sparse(matrix)

    def numbers(self) -> tuple[Array, Array]:
        places, values = self.plain.numbers()
        return self.positions[places], values

    def stacked(self, others: Sequence[Coded]) -> Coded:
        factors = []
        for same in zip(self.factors, *(other.factors for other in others), strict=True):
            codes = np.concatenate([factor.codes for factor in same])
            values = None if same[0].values is None else np.concatenate([f.values for f in same])
            factors.append(same[0]._replace(codes=codes, values=values))
        return Coded(self.plain.stacked([other.plain for other in others]), self.positions, factors)

    def moved(self, move: Any) -> Coded:
        return Coded(self.plain.moved(move), self.positions, [f.each(move) for f in self.factors])
