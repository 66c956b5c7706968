"""Adjusted means: the mean prediction if every row had one value of a column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.analysis.averages import Averager, setting
from slopewise.analysis.by_groups import ByGroups, names_in, weighed_rows
from slopewise.analysis.estimates import frame
from slopewise.analysis.record import Record
from slopewise.errors import InputError, Notes, suggestion
from slopewise.readers.cells import ColumnType
from slopewise.readers.columns import label_of
from slopewise.terms.inputs import Input
from slopewise.terms.levels import Levels

if TYPE_CHECKING:
    import polars as pl


def margins(
    model: Record, data: Any, column: str, *, by: Any, at: Any, level: float, **beside: Any
) -> pl.DataFrame:
    averager, notes = Averager(model), Notes()
    values = _values(averager.require(column), at)
    by = names_in(by, "by")
    parts = weighed_rows(model, data, notes, by, **beside)
    groups = ByGroups.of(model, parts, by, len(values))
    changes = [(column, setting(averager.require(column), value)) for value in values.values()]
    terms = [f"{column}={label}" for label in values]

    frames = []
    for means, gradients in averager.means_by_group(parts, changes, groups.codes):
        means = averager.where_estimable(terms, means, gradients, notes)
        errors, dofs = averager.errors([column] * len(terms), gradients)
        frames.append(frame(model.outputs, terms, means.T, errors.T, dofs.T, level))
    if any(target.log for target in model.encoding.targets):
        notes.warn(
            f"These are means of {', '.join(model.targets)}, as it was fitted. The exponential of "
            "a mean logarithm is a geometric mean."
        )
    notes.emit(3)
    return groups.stacked(frames)


def _values(column: Input, at: Any) -> dict[str, float]:
    """By its label, each number to set, or the place of each level."""
    if at is None:
        return _all_values(column)
    given = [at] if np.ndim(at) == 0 else list(at)
    if not given:
        raise InputError("at needs at least one value.")
    if column.levels:
        places = [_place_of_level(column, value) for value in given]
        return {column.levels[place]: place for place in places}
    return {_label(value): _number(column, value) for value in given}


def _all_values(column: Input) -> dict[str, float]:
    if column.levels:
        return {label: place for place, label in enumerate(column.levels)}
    if column.reading.kind == "boolean":
        return {"false": 0.0, "true": 1.0}
    if column.range == (0, 1):
        return {"0": 0.0, "1": 1.0}
    raise InputError(f'Column "{column.column}" has no levels. Pass at, with the values to set.')


def _label(value: Any) -> str:
    if isinstance(value, bool | np.bool):
        return str(value).lower()
    return value if isinstance(value, str) else label_of(value)


def _place_of_level(column: Input, value: Any) -> int:
    place = Levels(labels=list(column.levels)).find(_label(value))
    if place < 0:
        raise InputError(
            f'Column "{column.column}" has no level "{value}". {suggestion(value, column.levels)}'
        )
    return place


def _number(column: Input, value: Any) -> float:
    """A number as it is. Anything else is read as a cell of the column would be."""
    if isinstance(value, int | float | np.integer | np.floating):
        number = float(value)
    else:
        number = float(ColumnType(column.reading.kind).parse([str(value)])[0])
    if not np.isfinite(number):
        raise InputError(f'Column "{column.column}" cannot be set to {value!r}.')
    return number
