"""Mean predictions over a table in which one column has been changed, through all the terms that
hold it. Errors are by the delta method, with the rows taken as given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.data.matrix import Dense, Matrix
from slopewise.data.parts import Parts, total
from slopewise.data.threads import serial_blas
from slopewise.errors import InputError, Notes, NotFinite, listing, suggestion
from slopewise.readers.cells import NUMBER
from slopewise.readers.table import Column, Part, Text
from slopewise.spec.evaluation import evaluate
from slopewise.terms.features import cells_of, feature_matrix, training_matrix
from slopewise.terms.inputs import Input
from slopewise.terms.new_rows import row_columns

#: The rows are taken so many at a time.
RUN_ROWS = 20_000
#: A gradient's share of the intercept that is this small beside the rest is rounding.
ROUNDING = 1e-8


class Scenario(NamedTuple):
    """Values to put in a column's place, and the factor by which their predictions count."""

    values: Column
    factor: Any = 1.0
    #: Whether they are a small step of a derivative, which comparisons must not see.
    is_step: bool = False


#: From a column as it is, to the scenarios whose weighted sum is wanted.
type Change = Callable[[Column], list[Scenario]]


def setting(column: Input, value: float) -> Change:
    """Every row gets the number, or the level at that place."""

    def change(values: Column) -> list[Scenario]:
        if isinstance(values, Text):
            return [Scenario(Text(np.zeros_like(values.codes), [column.levels[int(value)]]))]
        return [Scenario(np.full(len(values), value, float))]

    return change


def runs(part: Part, rows: Array) -> Iterator[Part]:
    """Those rows, a few at a time."""
    return (part.take(rows[start : start + RUN_ROWS]) for start in range(0, len(rows), RUN_ROWS))


def _rows_by_group(part: Part, codes: Array) -> dict[int, Array]:
    """Those that have weight."""
    rows = np.flatnonzero(to_host(part.observations))
    rows = rows[np.argsort(codes[rows], stable=True)]
    groups, starts = np.unique(codes[rows], return_index=True)
    return dict(zip(groups.tolist(), np.split(rows, starts)[1:], strict=True))


def _one_group(part: Part) -> Array:
    return np.zeros(part.length, np.intp)


@dataclass(frozen=True)
class Averager:
    """Its means are on the scale that was fitted."""

    model: Record

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """A matrix's columns too."""
        model = self.model
        if not model.encoding.is_matrix:
            return model.encoding.by_name
        spreads = zip(model.features, model.spread.tolist(), strict=True)
        return {name: Input(name, NUMBER, range=(0, spread)) for name, spread in spreads}

    def require(self, name: str) -> Input:
        if name not in self.inputs:
            raise InputError(
                f'The model has no column "{name}". {suggestion(name, [*self.inputs])}'
            )
        return self.inputs[name]

    def column(self, part: Part, name: str) -> Column:
        if part.matrix is not None:
            return to_host(part.matrix.ready().columns(self.places(name) - 1).dense()[:, 0])
        values = part.columns[name]
        return values if isinstance(values, Text) else values.astype(float)

    def places(self, name: str) -> Array:
        """Of the parameters that the column has a part in."""
        encoding = self.model.encoding
        if encoding.is_matrix:
            return np.array([list(self.inputs).index(name) + 1])
        return np.r_[(slice(0), *encoding.terms_of(name).values())].astype(int) + 1

    def _feature_maker(self, name: str) -> Callable[[Part, Scenario], Matrix]:
        """For the features at `places`."""
        encoding = self.model.encoding
        if encoding.is_matrix:
            return lambda part, scenario: Dense(np.asarray(scenario.values)[:, None])
        terms = list(encoding.terms_of(name))
        used = {column for term in terms for column in term.columns}
        narrow = replace(
            encoding, terms=terms, inputs=[encoding.by_name[column] for column in used]
        )

        def features(part: Part, scenario: Scenario) -> Matrix:
            changed = part.changed(columns=part.columns | {name: scenario.values})
            cells = cells_of(narrow, changed, incomplete=used)
            if scenario.is_step:
                cells.unchanged = cells_of(narrow, part, incomplete=used)
            return feature_matrix(narrow, cells).ready()

        return features

    def means(
        self, parts: Parts[Part], changes: Sequence[tuple[str, Change]]
    ) -> tuple[Array, Array]:
        """The means, as (changes, outputs), and their gradients in the parameters."""
        return self.means_by_group(parts, changes, _one_group)[0]

    def means_by_group(
        self,
        parts: Parts[Part],
        changes: Sequence[tuple[str, Change]],
        group_codes: Callable[[Part], Array],
    ) -> list[tuple[Array, Array]]:
        """The same for each group that has rows, in the order of their codes. One pass."""
        makers = {name: self._feature_maker(name) for name, _ in changes}

        def on_run(part: Part) -> tuple[Array, Array, float]:
            encoding = self.model.encoding
            block = Block.unlabelled(training_matrix(encoding, part).ready())
            block = block.changed(weight=part.weights, **row_columns(encoding, part)[0]).moved()
            scores = block.scores(self.model.parameters)
            if not np.isfinite(scores).all():
                raise NotFinite
            each = [
                self._sums(part, block, scores, name, change, makers[name])
                for name, change in changes
            ]
            sums, gradients = zip(*each, strict=True)
            return np.array(sums), np.array(gradients), block.weight

        def on_part(part: Part) -> dict[int, tuple[Array, Array, float]]:
            groups = _rows_by_group(part, group_codes(part))
            return {code: total(map(on_run, runs(part, rows))) for code, rows in groups.items()}

        with serial_blas, np.errstate(all="ignore"):
            found = parts.reduce(on_part)
        in_order = (found[code] for code in sorted(found))
        return [(sums / weight, gradients / weight) for sums, gradients, weight in in_order]

    def _sums(
        self,
        part: Part,
        block: Block,
        scores: Array,
        name: str,
        change: Change,
        features: Callable[[Part, Scenario], Matrix],
    ) -> tuple[Array, Array]:
        """For one change: the sum of the predictions over the rows, and its gradient."""
        theta, loss = self.model.parameters, self.model.loss_function()
        places, column = self.places(name), self.column(part, name)
        without_column = scores - features(part, Scenario(column)).matvec(theta[:, places])
        sums, gradients = np.zeros(len(theta)), np.zeros((len(theta), *theta.shape))
        for scenario in change(column):
            X = features(part, scenario)
            changed = without_column + X.matvec(theta[:, places])
            changed += self._offset_change(part, name, scenario)
            sums += block.total(loss.mean(changed) * scenario.factor)
            for output in range(len(theta)):
                slopes = loss.mean_gradient(changed, output) * scenario.factor
                gradient = block.rmatvec(slopes)
                gradient[:, places] = X.rmatvec(block.weigh(slopes))
                gradients[output] += gradient
        return sums, gradients

    def _offset_change(self, part: Part, name: str, scenario: Scenario) -> Any:
        """If the offset is computed from the column too."""
        offset = self.model.encoding.offset
        if offset is None or name not in offset.columns:
            return 0.0
        if not part.columns.keys() >= set(offset.columns):  # its values were given instead
            return 0.0
        changed = evaluate(offset, part.columns | {name: scenario.values})
        return changed - evaluate(offset, part.columns)

    def where_estimable(
        self, labels: Sequence[str], means: Array, gradients: Array, notes: Notes
    ) -> Array:
        """With NaN for each that would change with the choice of which redundant feature is 0."""
        inference = self.model.inference
        if inference is None or inference.null_space is None:
            return means
        combinations = np.nan_to_num(gradients).reshape(-1, *gradients.shape[2:])
        is_estimable = inference.is_estimable(combinations).reshape(means.shape)
        lost = list(compress(labels, ~is_estimable.all(axis=1)))
        if lost:
            notes.warn(
                f"No estimate for {listing(lost)}: it needs a combination of values that the "
                "training rows did not have, or a feature that is redundant."
            )
        return np.where(is_estimable, means, np.nan)

    def errors(self, names: Sequence[str], gradients: Array) -> tuple[Array, Array]:
        """The standard error and the degrees of freedom of each mean."""
        inference, unknown = self.model.inference, np.full(gradients.shape[:2], np.nan)
        if inference is None or inference.covariance_root is None:
            return unknown, unknown
        # Absorbed effects have no errors, and drop out only of a linear model's differences.
        if self.model.encoding.absorbed and (np.abs(gradients[..., 0]) > 1e-9).any():
            return unknown, unknown
        errors = np.linalg.norm(np.tensordot(gradients, inference.covariance_root, 2), axis=2)
        gradients = np.nan_to_num(gradients)
        for name, gradient in zip(names, gradients, strict=True):
            # Other columns' doubtful coefficients only tilt the average, but its own decide.
            others = np.delete(np.arange(gradient.shape[2]), self.places(name))
            gradient[..., others] *= ~inference.thin[:, others]
            sizes = np.abs(gradient) * np.append(1.0, self.model.spread)
            gradient[..., 0] *= sizes[..., 0] >= ROUNDING * sizes.max()
        dofs = inference.degrees_of(gradients.reshape(-1, *gradients.shape[2:]))
        dofs = dofs.reshape(errors.shape)
        return np.where(np.isnan(dofs), np.nan, errors), dofs
