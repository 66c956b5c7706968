"""The weight of each row. A row that is left out or held out has weight 0."""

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

MAX_SAMPLE_BYTES = 1e8


def labelled(parts: Parts[Part], targets: list[Target], strict: bool, notes: Notes) -> Parts[Part]:
    """The parts without the rows that lack a target, which if `strict` are refused."""
    names = [target.column for target in targets]

    def unlabelled(part: Part) -> Array | None:
        holed = [name for name in names if _may_be_incomplete(part, name)]
        for name in holed:
            part.require_finite(name, missing_too=strict)
        return part.incomplete(holed) if holed else None

    def count(part: Part) -> tuple[int, int]:
        gone = unlabelled(part)
        rows = part.length if part.weights is None else int(part.observations.sum())
        return rows, 0 if gone is None else int(part.observations[gone].sum())

    rows, lost = parts.reduce(count)
    if lost == rows:
        raise InputError(
            f"No row has a value for the target {listing(names)}. Name another."
            if rows
            else "The data is empty."
        )
    if not lost:
        return parts
    notes.warn(f"Left out {counted(lost, 'row')} without a value for {listing(names)}.")
    return parts.map(lambda part: part.keeping(~part.incomplete(names)))


def _may_be_incomplete(part: Part, name: str) -> bool:
    column = part.columns[name]
    return isinstance(column, Text) or (
        column.dtype.kind == "f" and not math.isfinite(row_sums(column))
    )


def observations(parts: Parts[Part]) -> int:
    return parts.reduce(lambda part: int(part.observations.sum()))


def with_folds(
    parts: Parts[Part], split: Split, target: Target, classes: list[Label] | None
) -> Parts[Part]:
    def keys(part: Part) -> Keys:
        numbers = class_numbers(part, target, classes) if classes else None
        return Keys.of(part.length, numbers, part.weights, part.row_columns)

    label, extras = split.labeller(parts, keys, len(classes or [0]))
    return parts.map(lambda part, extra: part.carrying(fold=label(part, extra)), extras)


def among(folds: Array) -> Callable[[Part], Part]:
    """The function that leaves weight only on the observations in the folds that a mask marks."""

    def choose(part: Part) -> Part:
        rest, chosen = dict(part.row_columns), part.near(folds)
        labels, part = rest.pop("fold"), part.changed(row_columns=rest)
        if labels.ndim == 1:
            return part.keeping(chosen[labels])
        return part.counting((chosen[:, None] * labels).sum(axis=0))

    return choose


def thinned(parts: Parts[Part], size: int) -> Local[Part]:
    """About `size` of the rows that have weight, in memory, however they are cut into parts."""

    def look(part: Part) -> tuple[int, float]:
        return int(np.count_nonzero(part.observations)), part.matrix.row_bytes if part.matrix else 0

    counts, widths = zip(*parts.gather(look), strict=True)
    share = min(size, MAX_SAMPLE_BYTES / (max(widths) + 1)) / sum(counts)

    def thin(part: Part, before: int) -> Part:
        rows = np.flatnonzero(to_host(part.observations))
        if share < 1:
            rows = rows[uniform(np.arange(before, before + len(rows)), 0) < share]
        return part if len(rows) == part.length else part.take(rows)

    return Local(parts.map(thin, [*accumulate(counts[:-1], initial=0)]).gather(lambda part: part))
