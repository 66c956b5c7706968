"""The weights of the classes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.errors import InputError, option, suggestion
from slopewise.terms.levels import Levels
from slopewise.terms.targets import Label


def class_weights(rows: Rows, classes: list[Label] | None, given: Any) -> tuple[float, ...]:
    """Also refuses a class that has lost all its rows."""
    totals: Any = None
    if classes and (rows.stages or given is not None):
        totals = rows.reduce_targets(lambda block: block.class_totals(len(classes)))
        if not totals.all():
            raise InputError(
                f'Every row of class "{classes[int(totals.argmin())]}" was held out, or left out '
                f"for a missing value. Remove the class, or pass {option('missing', 'fill')}."
            )
    return () if given is None else tuple(_class_weights(given, classes, totals).tolist())


def weigh_classes(weights: tuple[float, ...], block: Block) -> Block:
    own = to_device_of(np.array(weights), block.y)[block.y[0].astype(np.intp)]
    return block.changed(weight=block.weigh(own))


def _class_weights(given: Any, classes: list[Label] | None, totals: Array) -> Array:
    if classes is None:
        raise InputError(
            "class_weight needs a target with classes. Weigh rows with weights instead."
        )
    if isinstance(given, str) and given == "balanced":
        return totals.sum() / (len(classes) * totals)
    if not isinstance(given, Mapping):
        raise InputError(
            f'class_weight cannot be {given!r}. Pass "balanced", or a weight for each class.'
        )
    names, weights = [str(label) for label in classes], np.ones(len(classes))
    find = Levels(labels=names).find
    for label, weight in given.items():
        place = classes.index(label) if label in classes else find(str(label))
        if place < 0:
            raise InputError(
                f'class_weight names "{label}", which is not a class. {suggestion(label, names)}'
            )
        if not isinstance(weight, int | float | np.number) or not 0 < weight < np.inf:
            raise InputError(
                f'The weight of class "{label}" must be a number above 0, not {weight!r}.'
            )
        weights[place] = weight
    return weights
