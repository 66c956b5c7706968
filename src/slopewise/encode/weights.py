"""The weight of each row. A row that is left out or held out has weight 0."""

from __future__ import annotations

import math

import numpy as np

from slopewise.arrays import Array, row_sums
from slopewise.data import split
from slopewise.data.parts import Parts
from slopewise.encode.target import Label, Target, class_numbers
from slopewise.errors import InputError, Notes, counted, listing
from slopewise.readers.table import Part, Text


def weighed(
    parts: Parts[Part], targets: list[Target], weights: str | None, strict: bool, notes: Notes
) -> Parts[Part]:
    """The parts with their weights. A row without a target is left out, or if `strict` refused."""
    names = [target.column for target in targets]

    def unlabelled(part: Part) -> Array | None:
        holed = [name for name in names if _may_be_incomplete(part, name)]
        for name in holed:
            part.require_finite(name, missing_too=strict)
        return part.incomplete(holed) if holed else None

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

    def labelled(part: Part) -> Part:
        gone = unlabelled(part)
        return part.keeping(part.near(np.ones(part.length, bool)) if gone is None else ~gone)

    if weights is not None:
        parts = parts.map(lambda part: _with_weights(part, weights))
    if lost:
        notes.warn(f"Left out {counted(lost, 'row')} without a value for {listing(names)}.")
        parts = parts.map(labelled)
    if weights is not None and not parts.reduce(lambda part: int(np.any(part.weights))):
        raise InputError("The data has no rows to use: all the weights are zero.")
    return parts


def _with_weights(part: Part, name: str) -> Part:
    values = part.columns[name]
    if isinstance(values, Text):
        raise InputError(f'The weights must be numbers, but "{name}" holds text.')
    wrong = ~(values >= 0) | np.isinf(values)
    part.refuse(wrong, "the weight is {}. Weights must be numbers, 0 or more.", name)
    return part.changed(weights=values.astype(float))


def _may_be_incomplete(part: Part, name: str) -> bool:
    column = part.columns[name]
    return isinstance(column, Text) or (
        column.dtype.kind == "f" and not math.isfinite(row_sums(column))
    )


def hold_out(
    parts: Parts[Part], target: Target, classes: list[Label] | None, share: float, seed: int
) -> tuple[Parts[Part], Parts[Part]]:
    """The parts with weight on the training rows alone, and with weight on the others alone."""

    def strata(part: Part) -> split.Strata:
        numbers = class_numbers(part, target, classes) if classes else None
        return split.strata_of(numbers, len(classes or [0]), part.weights, part.length)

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
