"""Learning the levels of fixed effects, and leaving out those whose effect would be infinite.

A level is *pure* if its rows are all of one class, or its counts are all zero. The loss of those
rows falls for ever as the level's effect grows, so they say nothing of the other coefficients.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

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

#: With T rows a level, a logistic fit's coefficients are too large by about 1/(T − 1), which is
#: the incidental parameter bias. Below this T it passes 3%, and gets a warning.
MIN_ROWS_PER_LEVEL = 30


class Pure(NamedTuple):
    """The pure levels of each fixed effect."""

    #: −1 where a level's rows are all of the first class or all zero, 1 where they are all of the
    #: second class, and otherwise 0.
    signs: list[Array]
    #: With weight on their rows alone.
    parts: Parts[Part]


def check_loss(loss: Loss, target_count: int) -> None:
    if loss.coupled or not loss.smooth:
        raise InputError(
            f"The {loss.name} loss cannot absorb columns. Use them as features, with "
            f"{option('categorical', 'COLUMN')}."
        )
    if loss.separable and target_count > 1:
        raise InputError(f"With absorbed columns, the {loss.name} loss takes one target at a time.")


def absorb(
    parts: Parts[Part],
    encoding: Encoding,
    groups: list[tuple[str, ...]],
    types: dict[str, ColumnType],
    loss: Loss,
    classes: list[Label] | None,
    notes: Notes,
) -> tuple[Encoding, Parts[Part], Pure | None]:
    """The encoding with a fixed effect for each group of columns, the parts, and any pure levels.

    The parts carry the codes of their rows' levels, as "levels". Codes count from 1, and 0 is for a
    row without a level. The rows of pure levels lose their weight.
    """
    groupings = [Grouping.of(parts, columns) for columns in groups]
    _check_level_counts(groupings)
    all_parts = parts.map(partial(_with_level_codes, groupings))

    def tally(part: Part) -> tuple[Array, ...]:
        is_positive = None
        if loss.separable:
            is_positive = target_values(part, encoding.targets, classes, loss)[0] > 0
        return _tally(groupings, part, is_positive)

    kept_parts = all_parts
    tallies = kept_parts.reduce(tally)
    rows_before = tallies[0][0].sum()
    signs = [np.zeros(len(grouping) + 1, np.int8) for grouping in groupings]
    # Leaving out one grouping's pure levels may make some of another's pure.
    while loss.separable:
        new_signs = [_pure_signs(counts, has_classes=bool(classes)) for counts in tallies]
        if not any(new.any() for new in new_signs):
            break
        signs = [old + new for old, new in zip(signs, new_signs, strict=True)]
        kept_parts = all_parts.map(partial(_without_pure_rows, signs))
        tallies = kept_parts.reduce(tally)
    rows_left_out = int(rows_before - tallies[0][0].sum())

    effects = []
    for grouping, counts in zip(groupings, tallies, strict=True):
        readings = [types[name] for name in grouping.columns]
        effects.append(FixedEffect(grouping, readings, counts[0, 1:].astype(np.int64)))
    _note_pure_levels(effects, signs, rows_left_out, notes, has_classes=bool(classes))
    _note_single_rows(effects, notes)
    if classes:
        _warn_of_bias(effects, notes)

    pure = None
    if rows_left_out:
        pure_parts = all_parts.map(partial(_only_pure_rows, signs))
        pure = Pure([by_code[1:] for by_code in signs], pure_parts)
    return replace(encoding, absorbed=tuple(effects)), kept_parts, pure


def _check_level_counts(groupings: list[Grouping]) -> None:
    for grouping in groupings:
        if len(grouping) > MAX_LEVELS:
            raise InputError(
                f'"{grouping.name}" has {len(grouping):,} levels, and the limit is {MAX_LEVELS:,}.'
            )


def _with_level_codes(groupings: list[Grouping], part: Part) -> Part:
    codes = np.empty((len(groupings), part.length), np.intp)
    for index, grouping in enumerate(groupings):
        np.add(grouping.codes(part), 1, out=codes[index])
    return part.carrying(levels=codes)


def _tally(groupings: list[Grouping], part: Part, is_positive: Array | None) -> tuple[Array, ...]:
    """For each grouping, an array with a column for each code.

    Its first row counts the observations. Given `is_positive`, a second counts the positive ones.
    """
    observations = None  # every row counts once, for which bincount is faster without weights
    if part.weights is not None:
        observations = part.observations
    positives = None
    if is_positive is not None:
        positives = part.observations * is_positive

    tallies = []
    for codes, grouping in zip(part.row_columns["levels"], groupings, strict=True):
        code_count = len(grouping) + 1
        counts = [np.bincount(codes, weights=observations, minlength=code_count)]
        if positives is not None:
            counts.append(np.bincount(codes, weights=positives, minlength=code_count))
        tallies.append(np.stack(counts))
    return tuple(tallies)


def _pure_signs(tally: Array, *, has_classes: bool) -> Array:
    """The sign of each code, as `Pure` defines it. A level that has no rows left gets 0."""
    observations, positives = tally
    has_rows = observations > 0
    signs = np.zeros(len(observations), np.int8)
    signs[has_rows & (positives == 0)] = -1
    if has_classes:
        signs[has_rows & (positives == observations)] = 1
    return signs


def _in_pure_level(signs: list[Array], part: Part) -> Array:
    """Marks the rows that are in a pure level of any grouping."""
    row_signs = []
    for by_code, codes in zip(signs, part.row_columns["levels"], strict=True):
        row_signs.append(by_code[codes])
    return np.asarray(np.any(row_signs, axis=0))


def _without_pure_rows(signs: list[Array], part: Part) -> Part:
    return part.keeping(~_in_pure_level(signs, part))


def _only_pure_rows(signs: list[Array], part: Part) -> Part:
    return part.keeping(_in_pure_level(signs, part))


def _note_pure_levels(
    effects: list[FixedEffect],
    signs: list[Array],
    rows_left_out: int,
    notes: Notes,
    *,
    has_classes: bool,
) -> None:
    """Refuses the fit if they have taken every row."""
    how_pure = "all of one class" if has_classes else "all zero"
    if not effects[0].rows.any():
        raise InputError(
            f"The rows of every absorbed level are {how_pure}. Absorb coarser columns."
        )
    if rows_left_out:
        levels = _describe_levels(effects, marks=signs)
        notes.warn(
            f"Left out {counted(rows_left_out, 'row')} in {levels}, which are {how_pure} and so "
            "say nothing of the coefficients. Each such level's effect is as if it had half a row "
            "of the other kind."
        )


def _note_single_rows(effects: list[FixedEffect], notes: Notes) -> None:
    levels = _describe_levels(effects, marks=[effect.rows == 1 for effect in effects])
    if levels:
        notes.append(f"There is a single row in {levels}. It sets that effect and nothing else.")


def _warn_of_bias(effects: list[FixedEffect], notes: Notes) -> None:
    """Of a logistic fit with few rows a level. See `MIN_ROWS_PER_LEVEL`."""
    rows_per_level = {}
    for effect in effects:
        mean_rows = effect.rows.sum() / np.count_nonzero(effect.rows)
        if mean_rows < MIN_ROWS_PER_LEVEL:
            rows_per_level[effect.grouping.name] = mean_rows
    if not rows_per_level:
        return
    fewest = min(rows_per_level.values())
    bias = 1 / max(fewest - 1, 1)
    notes.warn(
        f"With about {fewest:.0f} rows a level of {listing(rows_per_level)}, a logistic fit's "
        f"coefficients are biased away from zero, by roughly {bias:.0%}, and their p-values are "
        "too small."
    )


def _describe_levels(effects: list[FixedEffect], *, marks: list[Array]) -> str:
    """Counts the marked levels, as in '3 levels of "firm" and 1 level of "year"'. "" if none is."""
    phrases = []
    for effect, marked in zip(effects, marks, strict=True):
        count = int(np.count_nonzero(marked))
        if count:
            phrases.append(f'{counted(count, "level")} of "{effect.grouping.name}"')
    return " and ".join(phrases)
