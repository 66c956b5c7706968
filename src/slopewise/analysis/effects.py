"""What a change of one column does to the prediction, on average over the rows, through all the
terms that hold it. Errors are by the delta method, with the rows taken as given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from slopewise.analysis.estimates import frame
from slopewise.analysis.record import Record
from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.parts import Parts, add
from slopewise.data.threads import serial_blas
from slopewise.encode.encoding import Encoding, Input
from slopewise.encode.features import feature_matrix, known_rows, row_columns
from slopewise.encode.matching import matched
from slopewise.encode.weights import observations
from slopewise.errors import InputError, Notes, NotFinite, counted, suggestion
from slopewise.readers.cells import NUMBER
from slopewise.readers.table import Column, Part, Text

if TYPE_CHECKING:
    import polars as pl

#: Each effect takes a pass over the rows.
MAX_EFFECTS = 2000
#: The step of a central difference, relative to the column. It leaves ten digits.
STEP = 1e-5
ROWS = 20_000

#: From a column as it is: each column to put in its place, with what its predictions count for.
Change: TypeAlias = Callable[[Column], list[tuple[Column, Any]]]


def setting(one: Input, value: float) -> Change:
    """Every row gets the number, or the level at that place."""

    def change(column: Column) -> list[tuple[Column, Any]]:
        if isinstance(column, Text):
            return [(Text(0 * column.codes, [one.levels[int(value)]]), 1.0)]
        return [(np.full(len(column), value, float), 1.0)]

    return change


def _switching(one: Input, value: int) -> Change:
    """From the first level to another, or from 0 to 1."""
    return lambda column: [*setting(one, value)(column), (setting(one, 0)(column)[0][0], -1.0)]


def _differentiating(one: Input, encoding: Encoding) -> Change:
    atoms = (
        [a for term in encoding.terms_of(one.column) for a in term.atoms] if encoding.terms else []
    )
    pole = max((-a.plus_one for a in atoms if a.log and a.column == one.column), default=None)
    span = (one.range[1] - one.range[0] if one.range else 0.0) or abs(one.mean) or 1.0

    def change(column: Any) -> list[tuple[Column, Any]]:
        column = np.where(column == column, column, one.mean)
        step = STEP * (span if pole is None else column - pole)
        up, down = column + step, column - step
        return [(up, 1 / (up - down)), (down, 1 / (down - up))]

    return change


@dataclass(frozen=True)
class Averager:
    """Means of predictions over changed rows, on the scale that was fitted."""

    model: Record

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """A matrix's columns too."""
        model = self.model
        if not model.encoding.is_matrix:
            return model.encoding.by_name
        pairs = zip(model.features, model.spread.tolist(), strict=True)
        return {name: Input(name, NUMBER, range=(0, size)) for name, size in pairs}

    def require(self, name: str) -> Input:
        if name not in self.inputs:
            raise InputError(
                f'The model has no column "{name}". {suggestion(name, [*self.inputs])}'
            )
        return self.inputs[name]

    def column(self, part: Part, name: str) -> Column:
        if part.matrix is None:
            values = part.columns[name]
            return values if isinstance(values, Text) else values.astype(float)
        return to_host(part.matrix.ready().columns(self.places(name) - 1).dense()[:, 0])

    def places(self, name: str) -> Array:
        """Of the parameters that the column has a part in."""
        encoding = self.model.encoding
        if encoding.is_matrix:
            return np.array([list(self.inputs).index(name) + 1])
        return np.r_[(slice(0), *encoding.terms_of(name).values())].astype(int) + 1

    def _features(self, name: str) -> Callable[[Part, Column], Any]:
        """The function that makes those features, with another column in its place."""
        encoding = self.model.encoding
        if encoding.is_matrix:
            return lambda part, values: Dense(np.asarray(values)[:, None])
        terms = list(encoding.terms_of(name))
        used = {atom.column for term in terms for atom in term.atoms}
        own = replace(encoding, terms=terms, inputs=[encoding.by_name[one] for one in used])

        def features(part: Part, values: Column) -> Any:
            filled = {one.column: one.values(part) for one in own.inputs if not one.levels}
            changed = part.changed(columns=part.columns | filled | {name: values})
            return feature_matrix(own, changed)[0].ready()

        return features

    def means(
        self, parts: Parts[Part], changes: Sequence[tuple[str, Change]]
    ) -> tuple[Array, Array]:
        """The means, as (changes, outputs), and their gradients in the parameters."""
        model, loss = self.model, self.model.loss_function()
        theta, encoding = model.parameters, model.encoding
        own = {name: (self.places(name), self._features(name)) for name in dict(changes)}

        def on_run(part: Part) -> tuple[Array, Array, float]:
            X: Any = feature_matrix(encoding, part)[0].ready()
            block = (
                Block.unlabelled(X)
                .changed(weight=part.weights, **row_columns(encoding, part)[0])
                .moved()
            )
            base, means = block.scores(theta), np.zeros((len(changes), len(theta)))
            gradients = np.zeros((*means.shape, *theta.shape))
            for place, (name, change) in enumerate(changes):
                (places, features), column = own[name], self.column(part, name)
                rest = base - features(part, column).matvec(theta[:, places])
                for values, factor in change(column):
                    X = features(part, values)
                    scores = rest + X.matvec(theta[:, places])
                    if (offset := encoding.offset) and offset.column == name:
                        scores += offset.apply(np.asarray(values)) - offset.apply(
                            np.asarray(column)
                        )
                    means[place] += block.total(loss.mean(scores) * factor)
                    for output in range(len(theta)):
                        slopes = loss.mean_gradient(scores, output) * factor
                        gradient = block.rmatvec(slopes)
                        gradient[:, places] = X.rmatvec(block.weigh(slopes))
                        gradients[place, output] += gradient
            return means, gradients, block.weight

        def on_part(part: Part) -> Any:
            return reduce(add, map(on_run, runs(part)), None)

        with serial_blas, np.errstate(all="ignore"):
            means, gradients, weight = parts.reduce(on_part)
        if not np.isfinite(gradients).all():
            raise NotFinite
        return means / weight, gradients / weight

    def errors(self, names: Sequence[str], gradients: Array) -> tuple[Array, Array]:
        """The standard error and the degrees of freedom of each mean."""
        inference, unknown = self.model.inference, np.full(gradients.shape[:2], np.nan)
        if inference is None or inference.covariance_root is None:
            return unknown, unknown
        # Absorbed effects have no errors, and drop out only of a linear model's differences.
        if self.model.encoding.absorbed and not np.allclose(gradients[..., 0], 0, atol=1e-9):
            return unknown, unknown
        errors = np.linalg.norm(np.tensordot(gradients, inference.covariance_root, 2), axis=2)
        gradients = gradients.copy()
        for name, gradient in zip(names, gradients, strict=True):
            # Other columns' doubtful coefficients only tilt the average, but its own decide.
            others = np.delete(np.arange(gradient.shape[2]), self.places(name))
            gradient[..., others] *= ~inference.thin[:, others]
            size = np.abs(gradient) * np.append(1.0, self.model.spread)
            gradient[size < 1e-8 * size.max() * (np.arange(size.shape[2]) == 0)] = 0.0
        dofs = inference.degrees_of(gradients.reshape(-1, *gradients.shape[2:])).reshape(
            errors.shape
        )
        return np.where(np.isnan(dofs), np.nan, errors), dofs


def runs(part: Part) -> Iterator[Part]:
    """The rows that have weight, a few at a time."""
    rows = np.flatnonzero(to_host(part.observations))
    return (part.take(rows[start : start + ROWS]) for start in range(0, len(rows), ROWS))


def weighed_rows(model: Record, data: Any, notes: Notes, **beside: Any) -> Parts[Part]:
    """The rows that are of a kind that training had."""
    encoding = model.encoding

    given = matched(data, encoding, notes, weighed=True, with_counts=True, **beside)
    parts = known_rows(encoding, given)
    rows, kept = observations(given), observations(parts)
    if not kept:
        raise InputError("The data has no complete row whose levels the model knows.")
    if kept < rows:
        notes.warn(f"Left out {counted(rows - kept, 'row')} with a missing value or a new level.")
    return parts


def effects(model: Record, data: Any, columns: Any, level: float, **beside: Any) -> pl.DataFrame:
    averager, notes = Averager(model), Notes()
    names = [columns] if isinstance(columns, str) else columns or averager.inputs
    inputs = [averager.require(name) for name in names]
    if sum(max(len(one.levels) - 1, 1) for one in inputs) > MAX_EFFECTS or not inputs:
        raise InputError(
            f"effects takes from 1 to {MAX_EFFECTS:,} columns and levels. Pass columns."
        )
    parts = weighed_rows(model, data, notes, **beside)

    def fractions(part: Part, name: str) -> int:
        values = np.asarray(averager.column(part, name))
        return int(np.count_nonzero(values * (1 - values) > 0))

    changes: dict[str, tuple[str, Change]] = {}
    for one in inputs:
        name = one.column
        if one.levels:
            for place, label in enumerate(one.levels[1:], 1):
                changes[f"{name}={label}"] = name, _switching(one, place)
        elif one.range == (0, 1) and not parts.reduce(lambda p, n=name: fractions(p, n)):  # type: ignore[misc]
            changes[name] = name, _switching(one, 1)
        else:
            changes[name] = name, _differentiating(one, model.encoding)
    means, gradients = averager.means(parts, list(changes.values()))
    errors, dofs = averager.errors([name for name, _ in changes.values()], gradients)
    notes.emit(3)
    return frame(model.outputs, list(changes), means.T, errors.T, dofs.T, level)
