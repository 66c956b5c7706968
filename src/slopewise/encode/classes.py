"""The classes of a target, in order, and the number of each row's."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.parts import Parts, total
from slopewise.errors import InputError, Notes, option, suggestion
from slopewise.readers.table import Part, Text
from slopewise.terms.levels import Levels
from slopewise.terms.tally import Tally
from slopewise.terms.targets import Label, Target

MAX_CLASSES = 1000
#: The first so many values show whether a column may have only two.
GLANCE_ROWS = 50


def text_classes(
    parts: Parts[Part], name: str, notes: Notes, *, guessing: bool, as_spelt: bool
) -> list[Any] | None:
    """None if there are far too many. Declared categories of numbers give numbers."""
    tally = parts.reduce(lambda part: Tally.of(part, name))
    if guessing and 2 * tally.count > tally.cells > 20:
        raise InputError(
            f'The target "{name}" holds text that hardly repeats, like a name or an identifier. '
            f"Choose the target with {option('target', 'NAME')}."
        )
    if tally.count > 4 * MAX_CLASSES:  # more than merging their spellings could bring down
        return None
    labels = list(tally.levels(name, as_spelt, notes))
    values = [tally.categories.get(label) for label in labels]
    return values if set(map(type, values)) in ({int}, {float}, {bool}) else labels


def number_classes(parts: Parts[Part], target: Target, most: int) -> dict[Any, float] | None:
    """The weight of each value in sorted order, or None if there are more than `most`."""
    each = parts.gather(lambda part: _few_values(part.array(target.column), part.weights, most))
    if None in each:
        return None
    weights: dict[Any, float] = total([{}, *filter(None, each)])
    if len(weights) > most:
        return None
    kind: type = int if all(value % 1 == 0 for value in weights) else float
    if target.reading.kind == "boolean":
        kind = bool
    return {kind(value): weights[value] for value in sorted(weights)}


def _few_values(values: Array, weights: Array | None, most: int) -> dict[Any, float] | None:
    if weights is not None and not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    first = set(values[:GLANCE_ROWS].tolist())
    if len(first) <= 2:  # two labels are the usual case, and need no sort
        masks = {value: values == value for value in first}
        counts = {value: int(np.count_nonzero(mask)) for value, mask in masks.items()}
        if sum(counts.values()) == len(values):
            if weights is None:
                return {value: float(count) for value, count in counts.items()}
            return {value: float(weights[mask].sum()) for value, mask in masks.items()}
    elif len(first) > most or len(np.unique(values[: 4 * most])) > most:
        return None
    totals: Array
    if weights is None:
        distinct, totals = np.unique(values, return_counts=True)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        totals = np.bincount(codes, weights)
    if len(distinct) > most:
        return None
    return dict(zip(distinct.tolist(), totals.tolist(), strict=True))


def with_baseline(classes: list[Label] | None, name: str, baseline: Any) -> list[Label]:
    """The classes with that which `reference` names first."""
    if not classes:
        raise InputError(f'reference names the target "{name}", which has no classes.')
    labels = [str(label) for label in classes]
    if baseline in classes:
        place = classes.index(baseline)
    else:
        place = Levels(labels=labels).find(str(baseline))
    if place < 0:
        raise InputError(f'"{name}" has no class "{baseline}". {suggestion(baseline, labels)}')
    return [classes[place], *classes[:place], *classes[place + 1 :]]


def class_numbers(part: Part, target: Target, classes: list[Label]) -> Array:
    """Each row's class, or −1 where it has none of them. Numbers stay on their device."""
    column = part.columns[target.column]
    if isinstance(column, Text):
        return Levels(labels=[str(label) for label in classes]).codes(column)
    if len(classes) == 2:  # in bytes, and without a search
        is_first, is_second = column == classes[0], column == classes[1]
        return 2 * is_second.astype(np.int8) + is_first - np.int8(1)
    values = to_device_of(np.array(classes), column)
    order = to_device_of(np.argsort(classes), column)
    places = np.minimum(np.searchsorted(values[order], column), len(classes) - 1)
    nearest = order[places]
    return np.where(values[nearest] == column, nearest, -1)
