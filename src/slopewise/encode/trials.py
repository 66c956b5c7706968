"""A share of trials as a target. Each row becomes two: its failures, and its successes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.data.parts import Parts
from slopewise.encode.load import Loaded
from slopewise.errors import InputError, option
from slopewise.losses import Loss
from slopewise.readers.cells import TEXT
from slopewise.readers.table import Part
from slopewise.terms.targets import Target

#: A share may have been rounded to two decimals.
ROUNDING = 0.005 + 1e-9


def as_trials(loaded: Loaded, successes: bool, loss: Loss | None) -> Target | None:
    """The target, if it is a share of trials."""
    target, *others = loaded.targets
    binary = loss is not None and loss.binary
    plain = not others and not target.log and target.reading != TEXT
    if successes:
        if not plain or not (binary or loss is None):
            raise InputError("Successes out of trials are one target, for the logistic loss.")
        return replace(target, trials="successes")
    if not (binary and plain):
        return None

    def look(part: Part) -> tuple[int, int]:
        values = part.array(target.column)
        if values.dtype.kind != "f" or not ((values > 0) & (values < 1)).any():
            return 0, int((values > 1).any() or (values < 0).any())
        values = values[part.observations > 0]
        return int(((values > 0) & (values < 1)).any()), int(((values < 0) | (values > 1)).any())

    inside, outside = loaded.parts.reduce(look)
    if outside or not inside:
        return None
    if "counts" not in loaded.roles:
        raise InputError(
            f'The target "{target.column}" holds shares. Say of how many trials each is with '
            f"{option('counts', 'COLUMN')}, or if they are two classes, make them categorical."
        )
    return replace(target, trials="shares")


def written_out(parts: Parts[Part], target: Target) -> Parts[Part]:
    """Row i gives way to row 2i for its failures, and row 2i + 1 for its successes."""

    def expand(part: Part) -> Part:
        name, trials = target.column, part.row_columns["count"]
        given = np.nan_to_num(part.array(name).astype(float))
        exact = given * trials if target.trials == "shares" else given
        successes = np.rint(exact)
        slack = ROUNDING * trials if target.trials == "shares" else 0.0
        part.refuse(
            (np.abs(successes - exact) > slack) | (successes < 0) | (successes > trials),
            f'"{name}" is {{}}, which is no whole number of successes among that row\'s trials. '
            "Correct it or the count.",
            name,
        )
        counts = np.maximum(np.stack([trials - successes, successes], axis=1).ravel(), 0)
        part = part.take(np.arange(part.length).repeat(2)).counting(counts)
        return part.changed(columns=part.columns | {name: part.near(np.arange(part.length) % 2)})

    return parts.map(expand)
