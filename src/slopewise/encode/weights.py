"""Choosing the rows that count. A row that is left out or held out stays, with weight 0."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from slopewise.arrays import Array, row_sums, to_host
from slopewise.data.parts import Local, Parts
from slopewise.data.split import Keys, Split, uniform
from slopewise.encode.classes import class_numbers
from slopewise.errors import InputError, Notes, counted, listing
from slopewise.readers.table import Part, Text
from slopewise.terms.targets import Label, Target

#: A sample is gathered into memory, so that of a very wide matrix gets fewer rows.
MAX_SAMPLE_BYTES = 1e8


def labelled(parts: Parts[Part], targets: list[Target], strict: bool, notes: Notes) -> Parts[Part]:
    """The parts without the rows that lack a target, which if `strict` are refused."""
    names = [target.column for target in targets]

    def count(part: Part) -> tuple[int, int]:
        """The observations, and those of them that lack a target."""
        suspects = [name for name in names if _may_be_incomplete(part, name)]
        for name in suspects:
            part.require_finite(name, missing_too=strict)
        total = part.length
        if part.weights is not None:
            total = int(part.observations.sum())
        if not suspects:
            return total, 0
        return total, int(part.observations[part.incomplete(suspects)].sum())

    total, unlabelled = parts.reduce(count)
    if total == 0:
        raise InputError("The data is empty.")
    if unlabelled == total:
        raise InputError(f"No row has a value for the target {listing(names)}. Name another.")
    if unlabelled == 0:
        return parts
    notes.warn(f"Left out {counted(unlabelled, 'row')} without a value for {listing(names)}.")
    return parts.map(lambda part: part.keeping(~part.incomplete(names)))


def _may_be_incomplete(part: Part, name: str) -> bool:
    """A quick test: integers are never missing, and a finite sum has no NaN or infinity in it."""
    column = part.columns[name]
    if isinstance(column, Text):
        return True
    return column.dtype.kind == "f" and not math.isfinite(row_sums(column))


def observations(parts: Parts[Part]) -> int:
    """The number of rows that have weight, each as often as it was counted."""
    return parts.reduce(lambda part: int(part.observations.sum()))


def with_folds(
    parts: Parts[Part], split: Split, target: Target, classes: list[Label] | None
) -> Parts[Part]:
    """The parts, carrying each row's "fold". Where there are classes, folds are stratified."""

    def keys(part: Part) -> Keys:
        row_classes = None
        if classes:
            row_classes = class_numbers(part, target, classes)
        return Keys.of(part.length, row_classes, part.weights, part.row_columns)

    strata = len(classes) if classes else 1
    folds_of, part_states = split.labeller(parts, keys, strata)
    return parts.map(lambda part, state: part.carrying(fold=folds_of(part, state)), part_states)


def among(is_chosen: Array) -> Callable[[Part], Part]:
    """The function that leaves weight only on the observations in the folds that a mask marks."""

    def choose(part: Part) -> Part:
        chosen = part.near(is_chosen)
        row_columns = dict(part.row_columns)
        folds = row_columns.pop("fold")
        part = part.changed(row_columns=row_columns)
        if folds.ndim == 1:
            return part.keeping(chosen[folds])
        # Rows with counts are divided: `folds` is (folds, rows), the observations in each fold.
        return part.counting((chosen[:, None] * folds).sum(axis=0))

    return choose


def thinned(parts: Parts[Part], size: int) -> Local[Part]:
    """About `size` of the rows that have weight, in memory, however they are cut into parts."""
    row_counts, row_bytes = zip(*parts.gather(_rows_and_their_bytes), strict=True)
    rows_that_fit = MAX_SAMPLE_BYTES / (max(row_bytes) + 1)
    share = min(size, rows_that_fit) / sum(row_counts)

    def thin(part: Part, rows_before: int) -> Part:
        rows = np.flatnonzero(to_host(part.observations))
        if share < 1:
            # A row's random number depends only on its position in the whole table.
            positions = np.arange(rows_before, rows_before + len(rows))
            rows = rows[uniform(positions, seed=0) < share]
        if len(rows) == part.length:
            return part
        return part.take(rows)

    starts = list(accumulate(row_counts[:-1], initial=0))
    samples = parts.map(thin, starts)
    return Local(samples.gather(lambda part: part))


def _rows_and_their_bytes(part: Part) -> tuple[int, float]:
    """The number of rows that have weight, and the size of one if the part is a matrix."""
    rows = int(np.count_nonzero(part.observations))
    if part.matrix:
        return rows, part.matrix.row_bytes
    return rows, 0
