"""Average marginal effects: what a change of one column does to the prediction, over the rows."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.analysis.averages import Averager, Change, Scenario, setting
from slopewise.analysis.estimates import frame
from slopewise.analysis.record import Record
from slopewise.data.parts import Parts
from slopewise.encode.matching import matched
from slopewise.encode.weights import observations
from slopewise.errors import InputError, Notes, counted, listing
from slopewise.readers.table import Column, Part
from slopewise.terms.inputs import Input
from slopewise.terms.new_rows import known_rows

if TYPE_CHECKING:
    import polars as pl

#: Each effect takes a pass over the rows.
MAX_EFFECTS = 2000
#: The step of a central difference, relative to the column. It leaves ten digits.
STEP = 1e-5
#: Where a step is relative to each value, that of a 0 is relative to this share of the range.
AT_ZERO = 1e-3


def _switching(column: Input, value: int) -> Change:
    """From the first level to another, or from 0 to 1."""

    def change(values: Column) -> list[Scenario]:
        (after,), (before,) = setting(column, value)(values), setting(column, 0)(values)
        return [after, before._replace(factor=-1.0)]

    return change


def _differentiating(column: Input, has_pole: bool) -> Change:
    """With a pole, as a logarithm has at 0, each step must be small beside its value."""
    low, high = column.range or (0.0, 0.0)
    span = high - low or abs(column.mean) or 1.0

    def change(values: Any) -> list[Scenario]:
        values = np.where(values == values, values, column.mean)
        size = np.where(values == 0, AT_ZERO * span, np.abs(values)) if has_pole else span
        up, down = values + STEP * size, values - STEP * size
        return [
            Scenario(up, 1 / (up - down), is_step=True),
            Scenario(down, 1 / (down - up), is_step=True),
        ]

    return change


def weighed_rows(model: Record, data: Any, notes: Notes, **beside: Any) -> Parts[Part]:
    """The rows that are of a kind that training had."""
    given = matched(data, model.encoding, notes, weighed=True, with_counts=True, **beside)
    parts = known_rows(model.encoding, given)
    rows, kept = observations(given), observations(parts)
    if not kept:
        raise InputError("The data has no complete row whose levels the model knows.")
    if kept < rows:
        notes.warn(f"Left out {counted(rows - kept, 'row')} with a missing value or a new level.")
    return parts


def _changes(
    averager: Averager, column: Input, parts: Parts[Part], notes: Notes
) -> dict[str, Change]:
    """By the name of each of the column's effects."""
    name, encoding = column.column, averager.model.encoding
    if column.levels:
        levels = enumerate(column.levels[1:], 1)
        return {f"{name}={label}": _switching(column, place) for place, label in levels}
    if column.range == (0, 1) and not parts.reduce(partial(_fractions, averager, name)):
        return {name: _switching(column, 1)}
    terms = [] if encoding.is_matrix else list(encoding.terms_of(name))
    stepped = dict.fromkeys(term.name for term in terms if term.has_jumps)
    if stepped:
        notes.warn(
            f'The effect of "{name}" is its slope between the steps of {listing(stepped)}. The '
            "steps themselves are in table()."
        )
    return {name: _differentiating(column, any(term.has_pole for term in terms))}


def _fractions(averager: Averager, name: str, part: Part) -> int:
    """The number of rows between 0 and 1."""
    values = np.asarray(averager.column(part, name))
    return int(np.count_nonzero(values * (1 - values) > 0))


def effects(model: Record, data: Any, columns: Any, level: float, **beside: Any) -> pl.DataFrame:
    averager, notes = Averager(model), Notes()
    names = [columns] if isinstance(columns, str) else columns or averager.inputs
    inputs = [averager.require(name) for name in names]
    if not 0 < sum(max(len(column.levels) - 1, 1) for column in inputs) <= MAX_EFFECTS:
        raise InputError(
            f"effects takes from 1 to {MAX_EFFECTS:,} columns and levels. Pass columns."
        )
    parts = weighed_rows(model, data, notes, **beside)
    changes = {
        label: (column.column, change)
        for column in inputs
        for label, change in _changes(averager, column, parts, notes).items()
    }
    if not changes:
        raise InputError(f"{listing(names)} has only one level, and so no effect.")
    means, gradients = averager.means(parts, list(changes.values()))
    undefined = [label for label, mean in zip(changes, means, strict=True) if np.isnan(mean).any()]
    if undefined:
        notes.warn(
            f"No effect for {listing(undefined)}: a term has no slope in some row, as a square "
            "root has none at 0."
        )
    errors, dofs = averager.errors([name for name, _ in changes.values()], gradients)
    notes.emit(3)
    return frame(model.outputs, list(changes), means.T, errors.T, dofs.T, level)
