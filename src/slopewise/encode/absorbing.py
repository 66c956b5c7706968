"""Learning the absorbed levels, and setting aside those whose effect would be infinite."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.encode.target import target_values
from slopewise.errors import InputError, Notes, counted, listing, option
from slopewise.losses import Loss
from slopewise.readers.cells import ColumnType
from slopewise.readers.table import Part
from slopewise.terms.encoding import Encoding
from slopewise.terms.fixed_effects import FixedEffect
from slopewise.terms.groups import Grouping
from slopewise.terms.levels import MAX_LEVELS
from slopewise.terms.targets import Label

#: With fewer rows a level than this, a logistic fit's coefficients are noticeably too large.
FEW_ROWS = 30


class Pure(NamedTuple):
    """The levels whose rows are all of the first class or all zero (−1), or of the second (1)."""

    signs: list[Array]
    #: With weight on their rows alone.
    parts: Parts[Part]


def check_loss(loss: Loss, targets: int) -> None:
    if loss.coupled or not loss.smooth:
        raise InputError(
            f"The {loss.name} loss cannot absorb columns. Use them as features, with "
            f"{option('categorical', 'COLUMN')}."
        )
    if loss.separable and targets > 1:
        raise InputError(f"With absorbed columns, the {loss.name} loss takes one target at a time.")


def absorb(
    parts: Parts[Part], encoding: Encoding, groups: list[tuple[str, ...]],
    types: dict[str, ColumnType], loss: Loss, classes: list[Label] | None, notes: Notes,
) -> tuple[Encoding, Parts[Part], Pure | None]:  # fmt: skip
    """The parts carry their rows' "levels", counted from 1."""
    groupings = [Grouping.of(parts, columns) for columns in groups]
    for one in groupings:
        if len(one) > MAX_LEVELS:
            raise InputError(
                f'"{one.name}" has {len(one):,} levels, and the limit is {MAX_LEVELS:,}.'
            )

    def number(part: Part) -> Part:
        codes = np.empty((len(groupings), part.length), np.intp)
        for row, one in zip(codes, groupings, strict=True):
            np.add(one.codes(part), 1, out=row)
        return part.carrying(levels=codes)

    def tally(part: Part) -> tuple[Array, ...]:
        """For each level: its rows, and where that can separate, those whose target is not 0."""
        seen: list[Any] = [None if part.weights is None else part.observations]
        if loss.separable:
            seen.append(
                part.observations * (target_values(part, encoding.targets, classes, loss)[0] > 0)
            )
        pairs = zip(part.row_columns["levels"], groupings, strict=True)
        return tuple(np.stack([np.bincount(c, w, len(one) + 1) for w in seen]) for c, one in pairs)

    parts = whole = parts.map(number)
    signs = [np.zeros(len(one) + 1, np.int8) for one in groupings]

    def mixed(part: Part) -> Array:
        return ~np.any(
            [own[c] for own, c in zip(signs, part.row_columns["levels"], strict=True)], 0
        )

    tallies = first = parts.reduce(tally)
    while loss.separable:  # setting one column's levels aside may leave another's pure
        new = [
            (1 * (some == rows) * bool(classes) - (some == 0)) * (rows > 0)
            for rows, some in tallies
        ]
        if not any(one.any() for one in new):
            break
        signs = [(own + one).astype(np.int8) for own, one in zip(signs, new, strict=True)]
        parts = whole.map(lambda part: part.keeping(mixed(part)))
        tallies = parts.reduce(tally)
    absorbed = tuple(
        FixedEffect(one, [types[name] for name in one.columns], own[0, 1:].astype(np.int64))
        for one, own in zip(groupings, tallies, strict=True)
    )
    lost = int(first[0][0].sum() - tallies[0][0].sum())
    _note(absorbed, signs, lost, bool(classes), notes)
    pure = (
        Pure([own[1:] for own in signs], whole.map(lambda p: p.keeping(~mixed(p))))
        if lost
        else None
    )
    return replace(encoding, absorbed=absorbed), parts, pure


def _note(
    absorbed: tuple[FixedEffect, ...], signs: list[Array], lost: int, classes: bool, notes: Notes
) -> None:
    def levels(counts: list[Any]) -> str:
        pairs = zip(counts, absorbed, strict=True)
        return " and ".join(
            f'{counted(int(n), "level")} of "{one.grouping.name}"' for n, one in pairs if n
        )

    what = "all of one class" if classes else "all zero"
    if not absorbed[0].rows.any():
        raise InputError(f"The rows of every absorbed level are {what}. Absorb coarser columns.")
    if lost:
        notes.warn(
            f"Left out {counted(lost, 'row')} in "
            f"{levels([np.count_nonzero(own) for own in signs])}, "
            f"which are {what} and so say nothing of the coefficients. Each such level's effect is "
            "as if it had half a row of the other kind."
        )
    if single := levels([np.count_nonzero(one.rows == 1) for one in absorbed]):
        notes.append(f"There is a single row in {single}. It sets that effect and nothing else.")
    few = [
        one.grouping.name
        for one in absorbed
        if one.rows.sum() < FEW_ROWS * np.count_nonzero(one.rows)
    ]
    if classes and few:
        each = min(one.rows.sum() / np.count_nonzero(one.rows) for one in absorbed)
        notes.warn(
            f"With about {each:.0f} rows a level of {listing(few)}, a logistic fit's coefficients "
            f"are biased away from zero, by roughly {1 / max(each - 1, 1):.0%}, and their "
            "p-values are too small."
        )
