"""What the weights stand for, and the weights of the classes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.encode.levels import Lookup
from slopewise.encode.target import Label
from slopewise.errors import InputError, option, suggestion


class Weighting(NamedTuple):
    """What the weights stand for. Whole numbers are repeats; any others are sampling weights."""

    observations: float
    repeats: bool = True
    by_class: Array | None = None

    @classmethod
    def of(cls, rows: Rows, classes: list[Label] | None, class_weight: Any) -> Weighting:
        if not (rows.stages or rows.storage.weighted or class_weight is not None):
            return cls(rows.stored)

        def sums(block: Block) -> tuple[Any, ...]:
            fractions = 0 if block.weights is None else (block.weights % 1 != 0).sum()
            totals = block.class_totals(len(classes)) if classes else None
            return len(block), block.weight, fractions, totals

        number, weight, fractions, totals = rows.reduce_targets(sums)
        if classes and not totals.all():
            raise InputError(
                f'Every row of class "{classes[int(totals.argmin())]}" lacks a value and was left '
                f"out. Remove the class, or pass {option('missing', 'fill')}."
            )
        by_class = None if class_weight is None else _class_weights(class_weight, classes, totals)
        return cls(float(number if fractions else weight), not fractions, by_class)

    @property
    def plain(self) -> bool:
        return self.repeats and self.by_class is None

    def of_class(self, block: Block) -> Array:
        assert self.by_class is not None
        return to_device_of(self.by_class, block.y)[block.y[0].astype(np.intp)]

    def apply(self, block: Block) -> Block:
        return block.changed(weight=block.weigh(self.of_class(block)))

    def unit(self, block: Block) -> Any:
        """The weight of a single observation in each row."""
        if not self.repeats:
            return block.weights
        return 1.0 if self.by_class is None else self.of_class(block)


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
    find = Lookup(names)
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
