"""Average marginal effects: what a change of one column does to the prediction, over the rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.analysis.averages import Averager, Change, Scenario, setting
from slopewise.analysis.by_groups import MAX_MEANS, ByGroups, names_in, weighed_rows
from slopewise.analysis.estimates import exponentiated, frame
from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, listing
from slopewise.readers.table import Part
from slopewise.terms.inputs import Input

if TYPE_CHECKING:
    import polars as pl

#: The step of a central difference, relative to the column. It leaves ten digits.
STEP = 1e-5
#: Where a step is relative to each value, that of a 0 is relative to this share of the range.
AT_ZERO = 1e-3


class _Effect(NamedTuple):
    """One mean less another, by their places. A mean slope is an effect by itself."""

    label: str
    column: str
    after: int
    before: int | None = None
    #: The number of levels whose pairs its p-value is adjusted for.
    compared_levels: int = 2


@dataclass
class _Plan:
    """The means to compute, and the effects that are made of them."""

    averager: Averager
    parts: Parts[Part]
    notes: Notes
    ratio: bool
    pairs: bool
    changes: list[tuple[str, Change]] = field(default_factory=list)
    effects: list[_Effect] = field(default_factory=list)

    def add(self, column: Input) -> None:
        name = column.column
        if column.levels:
            self._add_levels(column)
        elif self._is_binary(column):
            self._add_change(name, before=setting(column, 0), after=setting(column, 1))
        elif self.ratio:
            self._add_change(name, before=_adding(column, 0), after=_adding(column, 1))
        else:
            self._add_slope(column)

    def _mean(self, name: str, change: Change) -> int:
        self.changes.append((name, change))
        return len(self.changes) - 1

    def _add_change(self, name: str, *, before: Change, after: Change) -> None:
        self.effects.append(_Effect(name, name, self._mean(name, after), self._mean(name, before)))

    def _add_levels(self, column: Input) -> None:
        name, count = column.column, len(column.levels)
        means = [self._mean(name, setting(column, place)) for place in range(count)]
        labels = [f"{name}={level}" for level in column.levels]
        if not self.pairs:
            for place in range(1, count):
                self.effects.append(_Effect(labels[place], name, means[place], means[0]))
            return
        sign = "/" if self.ratio else "-"
        for first, second in combinations(range(count), 2):
            label = f"{labels[second]} {sign} {labels[first]}"
            self.effects.append(_Effect(label, name, means[second], means[first], count))

    def _add_slope(self, column: Input) -> None:
        name, encoding = column.column, self.averager.model.encoding
        terms = [] if encoding.is_matrix else list(encoding.terms_of(name))
        stepped = dict.fromkeys(term.name for term in terms if term.has_jumps)
        if stepped:
            self.notes.warn(
                f'The effect of "{name}" is its slope between the steps of {listing(stepped)}. The '
                "steps themselves are in table()."
            )
        slope = _differentiating(column, any(term.has_pole for term in terms))
        self.effects.append(_Effect(name, name, self._mean(name, slope)))

    def _is_binary(self, column: Input) -> bool:
        if column.range != (0, 1):
            return False
        return not self.parts.reduce(partial(_fractions, self.averager, column.column))


def effects(
    model: Record,
    data: Any,
    *,
    columns: Any,
    by: Any,
    ratio: bool,
    pairs: bool,
    level: float,
    **beside: Any,
) -> pl.DataFrame:
    averager, notes = Averager(model), Notes()
    names = names_in(columns, "columns") or list(averager.inputs)
    inputs = [averager.require(name) for name in names]
    if not 0 < sum(_effect_count(column, pairs) for column in inputs) <= MAX_MEANS:
        raise InputError(
            f"effects takes from 1 to {MAX_MEANS:,} columns, levels and pairs. Pass columns."
        )
    if pairs and not any(column.levels for column in inputs):
        raise InputError(f"pairs compares levels, and {listing(names)} has none.")
    by = names_in(by, "by")
    parts = weighed_rows(model, data, notes, by, **beside)
    plan = _Plan(averager, parts, notes, ratio, pairs)
    for column in inputs:
        plan.add(column)
    if not plan.effects:
        raise InputError(f"{listing(names)} has only one level, and so no effect.")

    groups = ByGroups.of(model, parts, by, len(plan.effects))
    found = averager.means_by_group(parts, plan.changes, groups.codes)
    table = groups.stacked([_table(plan, means, gradients, level) for means, gradients in found])
    notes.emit(3)
    return exponentiated(table) if ratio else table


def _effect_count(column: Input, pairs: bool) -> int:
    levels = max(len(column.levels), 2)
    return levels * (levels - 1) // 2 if pairs else levels - 1


def _table(plan: _Plan, means: Array, gradients: Array, level: float) -> pl.DataFrame:
    """Of one group. A ratio is still its logarithm."""
    averager, model = plan.averager, plan.averager.model
    if plan.ratio:
        means, gradients = _logarithms(model, means, gradients)
    estimates, gradients = _differences(plan.effects, means), _differences(plan.effects, gradients)

    labels = [effect.label for effect in plan.effects]
    undefined = [label for label, row in zip(labels, estimates, strict=True) if np.isnan(row).any()]
    if undefined:
        plan.notes.warn(
            f"No effect for {listing(undefined)}: a term has no slope in some row, as a square "
            "root has none at 0."
        )
    estimates = averager.where_estimable(labels, estimates, gradients, plan.notes)
    errors, dofs = averager.errors([effect.column for effect in plan.effects], gradients)
    compared = np.array([effect.compared_levels for effect in plan.effects])
    return frame(model.outputs, labels, estimates.T, errors.T, dofs.T, level, compared)


def _differences(effects: list[_Effect], values: Array) -> Array:
    differences = values[[effect.after for effect in effects]]
    for place, effect in enumerate(effects):
        if effect.before is not None:
            differences[place] -= values[effect.before]
    return differences


def _logarithms(model: Record, means: Array, gradients: Array) -> tuple[Array, Array]:
    """Of the means, with their gradients. A target that was fitted as a logarithm is one."""
    means, gradients = means.copy(), gradients.copy()
    targets = model.encoding.targets
    for output, name in enumerate(model.outputs):
        if not model.classes and targets[output].log:
            continue
        if (means[:, output] <= 0).any():
            raise InputError(
                f'A ratio needs positive means, and one of "{name}" is not. Leave ratio out.'
            )
        gradients[:, output] /= means[:, output, None, None]
        means[:, output] = np.log(means[:, output])
    return means, gradients


def _filled(column: Input, values: Any) -> Array:
    return np.where(values == values, values, column.mean)


def _adding(column: Input, step: float) -> Change:
    def change(values: Any) -> list[Scenario]:
        return [Scenario(_filled(column, values) + step)]

    return change


def _differentiating(column: Input, has_pole: bool) -> Change:
    """With a pole, as a logarithm has at 0, each step must be small beside its value."""
    low, high = column.range or (0.0, 0.0)
    span = high - low or abs(column.mean) or 1.0

    def change(values: Any) -> list[Scenario]:
        values = _filled(column, values)
        size = np.where(values == 0, AT_ZERO * span, np.abs(values)) if has_pole else span
        up, down = values + STEP * size, values - STEP * size
        return [
            Scenario(up, 1 / (up - down), is_step=True),
            Scenario(down, 1 / (down - up), is_step=True),
        ]

    return change


def _fractions(averager: Averager, name: str, part: Part) -> int:
    """The number of rows between 0 and 1."""
    values = np.asarray(averager.column(part, name))
    return int(np.count_nonzero(values * (1 - values) > 0))
