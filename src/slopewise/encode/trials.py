"""A binomial target: successes out of trials. Each row becomes two, for failures and successes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.encode.load import Loaded
from slopewise.errors import InputError, option
from slopewise.losses import Loss
from slopewise.readers.cells import TEXT
from slopewise.readers.table import Part
from slopewise.terms.targets import Target

#: A share that was rounded to two decimals is off by up to 0.005, and by the rounding of floats.
SHARE_TOLERANCE = 0.005 + 1e-9


def as_trials(loaded: Loaded, successes: bool, loss: Loss | None) -> Target | None:
    """The target, if it holds successes or shares of trials.

    `successes` is whether the request says that it counts successes. `loss` is None if the loss is
    still to be chosen.
    """
    target = loaded.targets[0]
    is_binary_loss = loss is not None and loss.binary
    is_one_number = len(loaded.targets) == 1 and not target.log and target.reading != TEXT
    if successes:
        if not is_one_number or not (is_binary_loss or loss is None):
            raise InputError("Successes out of trials are one target, for the logistic loss.")
        return replace(target, trials="successes")
    if not (is_binary_loss and is_one_number):
        return None

    with_fractions, out_of_range = loaded.parts.reduce(partial(_survey, target.column))
    if out_of_range or not with_fractions:
        return None
    if "counts" not in loaded.roles:
        raise InputError(
            f'The target "{target.column}" holds shares. Say of how many trials each is with '
            f"{option('counts', 'COLUMN')}, or if they are two classes, make them categorical."
        )
    return replace(target, trials="shares")


def _survey(column: str, part: Part) -> tuple[int, int]:
    """Whether the column has a value between 0 and 1, and one outside [0, 1]. Each is 0 or 1."""
    values = part.array(column)
    # Most such targets hold only 0 and 1, and are settled without picking out the rows that count.
    if values.dtype.kind != "f" or not _has_fraction(values):
        return 0, int(_is_out_of_range(values))
    values = values[part.observations > 0]
    return int(_has_fraction(values)), int(_is_out_of_range(values))


def _has_fraction(values: Array) -> bool:
    return bool(((values > 0) & (values < 1)).any())


def _is_out_of_range(values: Array) -> bool:
    return bool((values > 1).any() or (values < 0).any())


def written_out(parts: Parts[Part], target: Target) -> Parts[Part]:
    """Row i gives way to row 2i for its failures, and row 2i + 1 for its successes."""

    def expand(part: Part) -> Part:
        trials = part.row_columns["count"]
        successes = _successes(part, target, trials)
        failures = trials - successes
        counts = np.maximum(np.stack([failures, successes], axis=1).ravel(), 0)
        each_row_twice = np.arange(part.length).repeat(2)
        doubled = part.take(each_row_twice).counting(counts)
        outcomes = doubled.near(np.arange(doubled.length) % 2)
        return doubled.changed(columns=doubled.columns | {target.column: outcomes})

    return parts.map(expand)


def _successes(part: Part, target: Target, trials: Array) -> Array:
    """Each row's number of successes, which must be whole, and from 0 to its trials."""
    name = target.column
    unrounded = np.nan_to_num(part.array(name).astype(float))
    tolerance: float | Array = 0.0
    if target.trials == "shares":
        unrounded = unrounded * trials
        tolerance = SHARE_TOLERANCE * trials
    successes = np.rint(unrounded)
    not_whole = np.abs(successes - unrounded) > tolerance
    part.refuse(
        not_whole | (successes < 0) | (successes > trials),
        f'"{name}" is {{}}, which is no whole number of successes among that row\'s trials. '
        "Correct it or the count.",
        name,
    )
    return successes
