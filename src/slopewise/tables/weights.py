"""The weight of each row. A row that is left out or held out has weight 0."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, beside, to_host
from slopewise.errors import InputError, Notes, counted, listing, option, suggestion
from slopewise.rows import split
from slopewise.rows.block import Block
from slopewise.rows.parts import Parts
from slopewise.rows.rows import Rows
from slopewise.tables.levels import Lookup
from slopewise.tables.table import Part, Text
from slopewise.tables.target import Label, Target, class_numbers


class Weighting(NamedTuple):
    """What the weights stand for. Whole numbers are repeats; any others are sampling weights."""

    observations: float
    repeats: bool = True
    by_class: Array | None = None

    @classmethod
    def of(cls, rows: Rows, classes: list[Label] | None, class_weight: Any) -> Weighting:
        count = len(classes or ())

        def sums(block: Block) -> tuple[Any, ...]:
            fractions = 0 if block.weights is None else (block.weights % 1 != 0).sum()
            labels = block.y[0].astype(np.intp)
            totals = np.bincount(labels, block.weights, count) if count and len(block) else None
            return len(block), block.weight, fractions, totals

        number, weight, fractions, totals = rows.reduce_targets(sums)
        if classes and not totals.all():
            raise InputError(
                f'Every row of class "{classes[int(totals.argmin())]}" has a gap and was left out. '
                f"Remove the class, or pass {option('missing', 'fill')}."
            )
        by_class = None if class_weight is None else _class_weights(class_weight, classes, totals)
        return cls(float(number if fractions else weight), not fractions, by_class)

    @property
    def plain(self) -> bool:
        return self.repeats and self.by_class is None

    def of_class(self, block: Block) -> Array:
        assert self.by_class is not None
        return beside(self.by_class, block.y)[block.y[0].astype(np.intp)]

    def apply(self, block: Block) -> Block:
        return block.changed(weights=block.weigh(self.of_class(block)))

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


def weighed(
    parts: Parts[Part], targets: list[Target], weights: str | None, strict: bool, notes: Notes
) -> Parts[Part]:
    """The parts with their weights. A row without a target is left out, or if `strict` refused."""
    names = [target.column for target in targets]

    def unlabelled(part: Part) -> Array | None:
        holed = [name for name in names if _may_have_gaps(part, name)]
        for name in holed:
            part.require_finite(name, gaps_too=strict)
        return part.incomplete(holed) if holed else None

    def weigh(part: Part) -> Part:
        if weights is not None:
            values = part.columns[weights]
            if isinstance(values, Text):
                raise InputError(f'The weights must be numbers, but "{weights}" holds text.')
            part.refuse(
                ~(values >= 0) | np.isinf(values),
                "the weight is {}. Weights must be numbers, 0 or more.",
                weights,
            )
            part = part.changed(weights=values.astype(float))
        gone = unlabelled(part) if lost else None
        return (
            part.keeping(part.near(np.ones(part.length, bool)) if gone is None else ~gone)
            if lost
            else part
        )

    def count(part: Part) -> tuple[int, int]:
        gone = unlabelled(part)
        return part.length, 0 if gone is None else int(gone.sum())

    rows, lost = parts.reduce(count)
    if lost == rows:
        raise InputError(
            f"No row has a value for the target {listing(names)}. Name another."
            if rows
            else "The data is empty."
        )
    if lost:
        notes.warn(f"Left out {counted(lost, 'row')} without a value for {listing(names)}.")
    if lost or weights is not None:
        parts = parts.map(weigh)
        if not parts.reduce(lambda part: int(np.any(part.weights))):
            raise InputError("The data has no rows to use: all the weights are zero.")
    return parts


def _may_have_gaps(part: Part, name: str) -> bool:
    column = part.columns[name]
    return isinstance(column, Text) or (
        column.dtype.kind == "f" and not math.isfinite(column.sum())
    )


def hold_out(
    parts: Parts[Part], target: Target, classes: list[Label] | None, share: float, seed: int
) -> tuple[Parts[Part], Parts[Part]]:
    """The parts with weight on the training rows alone, and with weight on the others alone."""

    def strata(part: Part) -> split.Strata:
        codes = class_numbers(part, target, classes) if classes else np.zeros(part.length, int)
        codes = to_host(codes).astype(int)
        if part.weights is not None:
            codes[to_host(part.weights) == 0] = -1
        return codes, len(classes or [0])

    before, sizes = split.offsets(parts.gather(lambda part: split.sizes(strata(part))))
    if not np.minimum(np.rint(sizes * share), sizes - 1).any():
        raise InputError(
            f"There are too few rows to hold out a share of {share:g}. Raise it, or leave test out."
        )

    def side(held: bool) -> Parts[Part]:
        def keep(part: Part, before: Array) -> Part:
            own = strata(part)
            chosen = split.held_out(split.ranks(own, before), sizes[own[0]], share, seed)
            return part.keeping(part.near(chosen == held))

        return parts.map(keep, before)

    return side(False), side(True)
