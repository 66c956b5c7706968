"""Rows with text columns: a code for each level, in place of its indicator column."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import (
    EPSILON,
    FLOAT_BYTES,
    Array,
    array_module,
    on_gpu,
    to_device_of,
    to_host,
)
from slopewise.data import tuning
from slopewise.data.indices import csr_array, indicator_matrix
from slopewise.data.matrix import Dense, Matrix, Sparse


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

    def mapped(self, function: Callable[[Array], Array]) -> Factor:
        """With `function` applied to each of its arrays."""
        values = self.values
        if values is not None:
            values = function(values)
        return Factor(function(self.codes), values, self.start, self.size)

    def scaled(self, weights: Array) -> Array:
        """`weights` times the entry that each row has in its level's column."""
        if self.values is None:
            return weights
        return weights * self.values

    def squared(self) -> Factor:
        if self.values is None:
            return self
        return self._replace(values=self.values**2)

    def stacked(self, others: Sequence[Factor]) -> Factor:
        factors = [self, *others]
        codes = np.concatenate([factor.codes for factor in factors])
        values = None
        if self.values is not None:
            all_values: list[Any] = [factor.values for factor in factors]
            values = np.concatenate(all_values)
        return Factor(codes, values, self.start, self.size)


class Bundle:
    """Factors under one code for each combination, so that one look-up or count serves them all.

    Only the first may have values.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.factors = factors
        #: Of the table of combinations, in which `codes` are the flat indices.
        self.shape = tuple(factor.size + 1 for factor in factors)
        self.codes = factors[0].codes
        for factor in factors[1:]:
            self.codes = self.codes * (factor.size + 1) + factor.codes

    def matvec(self, coef: Array) -> Array:
        """Looks each row up in a table of every combination's summed coefficients."""
        outputs = len(coef)
        zeros = np.zeros((outputs, 1))
        table = zeros
        for factor in self.factors:
            by_code = np.concatenate([zeros, coef[:, factor.span]], axis=1)
            table = (table[:, :, None] + by_code[:, None, :]).reshape(outputs, -1)
        scores = to_device_of(table, self.codes).take(self.codes, axis=1)
        return self.factors[0].scaled(scores)

    def sums(self, weights: Array) -> Array:
        """The table of the weights, times any values, that each combination's rows have."""
        weights = self.factors[0].scaled(weights)
        return np.bincount(self.codes, weights, math.prod(self.shape)).reshape(self.shape)

    def margin(self, tables: Array, *places: int) -> Array:
        """A stack of `sums`, added up over all but the factors at `places`, less their code 0."""
        other_axes = tuple(place + 1 for place in range(len(self.shape)) if place not in places)
        without_code_0 = [slice(1, None)] * len(places)
        return tables.sum(axis=other_axes)[:, *without_code_0]


class Coded(Matrix):
    """Number columns beside level codes, so that a level costs nothing in the rows that lack it."""

    def __init__(self, plain: Any, positions: Array, factors: Sequence[Factor]) -> None:
        """`plain` is the matrix of the number columns, and `positions` are their places in X."""
        self.plain = plain
        self.positions = positions
        self.factors = factors
        self.width = len(positions) + sum(factor.size for factor in factors)

    @property
    def shape(self) -> tuple[int, int]:
        return self.plain.shape[0], self.width

    @property
    def row_bytes(self) -> float:
        return self.plain.row_bytes + FLOAT_BYTES * len(self.factors)

    @property
    def precision(self) -> Array:
        precision = np.full(self.width, EPSILON)
        precision[self.positions] = self.plain.precision
        return precision

    @property
    def _on_gpu(self) -> bool:
        return on_gpu(self.factors[0].codes)

    def take(self, rows: slice | Array) -> Coded:
        on_device = rows
        if not isinstance(rows, slice):
            on_device = to_device_of(rows, self.factors[0].codes)
        factors = [factor.mapped(lambda array: array[on_device]) for factor in self.factors]
        return Coded(self.plain.take(rows), self.positions, factors)

    def ready(self, shift: Array | None = None) -> Coded:
        if shift is not None:
            shift = shift[self.positions]
        plain = self.plain.ready(shift)
        if plain is self.plain:
            return self
        return Coded(plain, self.positions, self.factors)

    def apart(self, spans: Sequence[slice]) -> tuple[Matrix, list[Factor]]:
        """The columns outside the factors at `spans`, and those factors."""
        by_start = {factor.start: factor for factor in self.factors}
        removed = [by_start.pop(span.start) for span in spans]
        if not by_start:
            return self.plain, removed

        def new_place(place: Any) -> Any:
            """Of a column, or of an array of them, once the removed ones are gone."""
            removed_before = (np.where(factor.start < place, factor.size, 0) for factor in removed)
            return place - sum(removed_before)

        others = [
            factor._replace(start=int(new_place(factor.start))) for factor in by_start.values()
        ]
        return Coded(self.plain, new_place(self.positions), others), removed

    @cached_property
    def bundles(self) -> list[Bundle]:
        """The factors in runs that have few enough combinations to share one code."""
        most_combinations = self.shape[0] // tuning.ROWS_PER_COMBINATION
        runs: list[list[Factor]] = []
        combinations = math.inf  # in the last run, or infinite if no factor may join that
        for factor in self.factors:
            combinations *= factor.size + 1
            if factor.values is not None:
                runs.append([factor])
                combinations = math.inf
            elif combinations > most_combinations:
                runs.append([factor])
                combinations = factor.size + 1
            else:
                runs[-1].append(factor)
        return [Bundle(run) for run in runs]

    def matvec(self, coef: Array) -> Array:
        has_many_outputs = len(coef) > tuning.MAX_LOOKED_UP_OUTPUTS
        has_few_levels = self.width < tuning.MIN_LOOKED_UP_COLUMNS * len(self.factors)
        if has_many_outputs and has_few_levels and not self._on_gpu:
            return Dense(self.dense()).matvec(coef)
        scores = self.plain.matvec(coef[:, self.positions])
        for bundle in self.bundles:
            scores += bundle.matvec(coef)
        return scores

    def rmatvec(self, values: Array) -> Array:
        sums = array_module(values).empty((len(values), self.width))
        sums[:, self.positions] = self.plain.rmatvec(values)
        for bundle in self.bundles:
            tables = np.stack([bundle.sums(row) for row in values])
            for place, factor in enumerate(bundle.factors):
                sums[:, factor.span] = bundle.margin(tables, place)
        return sums

    def gram(self, weights: Array | None) -> Array:
        has_many_factors = len(self.factors) > tuning.MAX_CROSSED_FACTORS and not self._on_gpu
        if has_many_factors or isinstance(self.plain, Sparse):
            return self.sparse().gram(weights)
        numbers = self.plain.values
        if weights is None:
            weights = np.ones_like(self.factors[0].codes, float)

        gram = array_module(numbers).zeros((self.width, self.width))
        if len(self.positions):
            with_numbers = self.rmatvec(numbers.T * weights)
            gram[self.positions] = with_numbers
            gram[:, self.positions] = with_numbers.T
        for first, second, table in self._factor_products(weights):
            gram[first.span, second.span] = table
            if first is not second:
                gram[second.span, first.span] = table.T
        return gram

    def _factor_products(self, weights: Array) -> Iterator[tuple[Factor, Factor, Array]]:
        """Each pair of factors, also each with itself, and their block of X'WX."""
        in_earlier_bundles: list[Factor] = []
        for bundle in self.bundles:
            # One count gives all the pairs within a bundle. Any values enter it twice, as squares.
            tables = bundle.sums(bundle.factors[0].scaled(weights))[None]
            for place, factor in enumerate(bundle.factors):
                yield factor, factor, np.diag(bundle.margin(tables, place)[0])
                for other_place, other in enumerate(bundle.factors[:place]):
                    yield other, factor, bundle.margin(tables, other_place, place)[0]
                for other in in_earlier_bundles:
                    table = Bundle([factor, other]).sums(other.scaled(weights))
                    yield factor, other, table[1:, 1:]
            in_earlier_bundles += bundle.factors

    def squared(self) -> Coded:
        factors = [factor.squared() for factor in self.factors]
        return Coded(self.plain.squared(), self.positions, factors)

    def dense(self) -> Array:
        return self.sparse().dense()

    def columns(self, chosen: Array) -> Matrix:
        picked = self.sparse().columns(chosen)
        if self._on_gpu:  # which takes no sparse rows
            return Dense(to_device_of(picked.dense(), self.plain.values))
        return picked

    def sparse(self) -> Sparse:
        """The same matrix on the host, with an entry for each number and each factor of a row."""
        host = self.moved(to_host)
        rows = self.shape[0]
        entries = []
        places = []
        if isinstance(host.plain, Dense):
            entries.append(host.plain.values)
            places.append(np.tile(self.positions, (rows, 1)))
        for factor in host.factors:  # code 0 is stored as a 0 in the first level's column
            entries.append(factor.scaled((factor.codes > 0).astype(float)))
            places.append(factor.start + np.maximum(factor.codes - 1, 0))

        data = np.column_stack(entries)
        indices = np.column_stack(places)
        row_starts = np.arange(rows + 1) * data.shape[1]
        matrix = csr_array(data.ravel(), indices.ravel(), row_starts, self.shape)
        if not isinstance(host.plain, Dense):
            plain = host.plain.values
            matrix += csr_array(plain.data, self.positions[plain.indices], plain.indptr, self.shape)
        return Sparse(matrix)

    def numbers(self) -> tuple[Array, Array]:
        places, values = self.plain.numbers()
        return self.positions[places], values

    def full_columns(self) -> tuple[Array, Array]:
        places, values = self.plain.full_columns()
        return self.positions[places], values

    def stacked(self, others: Sequence[Coded]) -> Coded:
        plain = self.plain.stacked([other.plain for other in others])
        factors = []
        for place, factor in enumerate(self.factors):
            factors.append(factor.stacked([other.factors[place] for other in others]))
        return Coded(plain, self.positions, factors)

    def moved(self, move: Any) -> Coded:
        factors = [factor.mapped(move) for factor in self.factors]
        return Coded(self.plain.moved(move), self.positions, factors)


def level_sums(factor: Factor, X: Matrix, weights: Array | None) -> Array:
    """(codes, 1 + columns): the weighted sums of [1, X] in the rows of each code."""
    codes = factor.codes
    size = factor.size + 1
    sums = np.empty((size, X.shape[1] + 1))
    sums[:, 0] = np.bincount(codes, weights, size)

    if isinstance(X, Dense) and X.values.flags.f_contiguous:  # which SciPy would first copy
        for place, column in enumerate(X.values.T, start=1):
            if weights is not None:
                column = column * weights
            sums[:, place] = np.bincount(codes, column, size)
        return sums

    indicators = indicator_matrix(codes, weights, size)
    if isinstance(X, Dense):
        sums[:, 1:] = indicators @ X.values
        return sums
    sparse: Any = X
    if isinstance(X, Coded):
        sparse = X.sparse()
    sums[:, 1:] = (indicators @ sparse.values).toarray()
    return sums


def cross_table(first: Factor, second: Factor, weights: Array | None, merged: bool) -> Any:
    """The weight of each pair of codes: as a table if that is small, or else as a list that holds
    (weights, first codes, second codes), in which a pair may repeat unless `merged`."""
    height = first.size + 1
    width = second.size + 1
    if height * width <= tuning.MAX_TABLE_CELLS:
        cells = first.codes * width + second.codes
        return np.bincount(cells, weights, height * width).reshape(height, width)

    first_codes = first.codes
    second_codes = second.codes
    if merged:
        cells, places = np.unique(first_codes * width + second_codes, return_inverse=True)
        first_codes, second_codes = np.divmod(cells, width)
        weights = np.bincount(places, weights)
    if weights is None:
        weights = np.ones(len(first_codes), np.float32)
    return [(weights, first_codes.astype(np.int32), second_codes.astype(np.int32))]
