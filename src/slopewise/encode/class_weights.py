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
    """A weight for each class, from the `class_weight` that was `given`, or () if none was.

    Also refuses a class that has lost all its rows.
    """
    if given is None:
        if classes and rows.stages:  # without stages, no row has been left out
            _class_totals(rows, classes)
        return ()
    if classes is None:
        raise InputError(
            "class_weight needs a target with classes. Weigh rows with weights instead."
        )
    totals = _class_totals(rows, classes)
    if isinstance(given, str) and given == "balanced":
        weights = totals.sum() / (len(classes) * totals)  # every class then weighs the same
    elif isinstance(given, Mapping):
        weights = _named_weights(given, classes)
    else:
        raise InputError(
            f'class_weight cannot be {given!r}. Pass "balanced", or a weight for each class.'
        )
    return tuple(weights.tolist())


def weigh_classes(weights: tuple[float, ...], block: Block) -> Block:
    """The block, with each row's weight multiplied by that of its class."""
    by_class = to_device_of(np.array(weights), block.y)
    class_numbers = block.y[0].astype(np.intp)
    return block.changed(weight=block.weigh(by_class[class_numbers]))


def _class_totals(rows: Rows, classes: list[Label]) -> Array:
    """The total weight of each class. A class without any is refused."""
    totals: Any = rows.reduce_targets(lambda block: block.class_totals(len(classes)))
    if not totals.all():
        empty_class = classes[int(totals.argmin())]
        raise InputError(
            f'Every row of class "{empty_class}" was held out, or left out for a missing value. '
            f"Remove the class, or pass {option('missing', 'fill')}."
        )
    return totals


def _named_weights(given: Mapping[Any, Any], classes: list[Label]) -> Array:
    """A class that is not named has weight 1."""
    names = [str(label) for label in classes]
    levels = Levels(labels=names)
    weights = np.ones(len(classes))
    for label, weight in given.items():
        if label in classes:
            index = classes.index(label)
        else:
            index = levels.find(str(label))  # it may be spelt differently
        if index < 0:
            raise InputError(
                f'class_weight names "{label}", which is not a class. {suggestion(label, names)}'
            )
        if not isinstance(weight, int | float | np.number) or not 0 < weight < np.inf:
            raise InputError(
                f'The weight of class "{label}" must be a number above 0, not {weight!r}.'
            )
        weights[index] = weight
    return weights
