"""What the training rows show of each column, and which columns and rows are of use."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, counted, listing, option
from slopewise.readers.cells import TEXT, ColumnType
from slopewise.readers.columns import MAX_EXACT_INTEGER
from slopewise.readers.table import Part
from slopewise.spec.evaluation import evaluate
from slopewise.spec.expressions import Call, Expression
from slopewise.spec.literals import with_typed_literals
from slopewise.spec.selection import Selection
from slopewise.spec.variables import TERM_FUNCTIONS
from slopewise.terms.moments import Moments
from slopewise.terms.tally import FIRST_LEVELS, Tally

#: Incomplete rows are left out as long as that costs no more than this share of them.
MAX_DROPPED = 0.05
#: Of more rows than this, only the multiples of a prime are searched for repeats, among which they
#: are just as common.
MAX_SEARCHED_ROWS, SAMPLING_PRIME = 1_000_000, 61

#: Names that mark a column as an identifier if its whole numbers nearly all differ, and names that
#: do if it also counts the rows.
_ID = re.compile(r"(?i:(^|[\W_])id|^id[\W_].*)$|[a-z]I[dD]$")
_COUNTER = re.compile(
    r"(?i)(row|obs|serial|((row|s|sl|sr|serial|obs|case)[\W_]*)?(no|nr|num(ber)?|names?|index))\.?$"
)


class NumberSummary(NamedTuple):
    """`mean` is NaN if the column is empty. `missing` is the weight of the rows without a value."""

    mean: float
    range: tuple[float, float]
    missing: float


type Survey = dict[str, NumberSummary | Tally]


def survey(parts: Parts[Part], names: list[str], types: dict[str, ColumnType]) -> Survey:
    texts = [name for name in names if types[name] == TEXT]
    numbers = [name for name in names if types[name] != TEXT] if texts else names

    def on_part(part: Part) -> tuple[Moments, dict[str, Tally]]:
        moments = Moments.of(part, numbers)
        for name in compress(numbers, np.isinf(moments.low) | np.isinf(moments.high)):
            part.require_finite(name)
        return moments, {name: Tally.of(part, name, FIRST_LEVELS) for name in texts}

    moments, tallies = parts.reduce(on_part)
    present = moments.low <= moments.high
    means = np.where(present, moments.total / (moments.weight - moments.missing), np.nan)
    ranges = zip(moments.low.tolist(), moments.high.tolist(), strict=True)
    summaries = map(NumberSummary, means.tolist(), ranges, moments.missing.tolist())
    found: Survey = dict(zip(numbers, summaries, strict=True))
    found.update(tallies)
    return found


def is_usable(
    parts: Parts[Part], name: str, found: NumberSummary | Tally, selection: Selection, notes: Notes
) -> bool:
    """A column is not if it is empty, or looks like an identifier and was not asked for."""
    is_empty = not found.cells if isinstance(found, Tally) else found.mean != found.mean
    if is_empty:
        if name not in selection.unnamed:
            notes.warn(f'Left out column "{name}", which is empty.')
        return False
    if name in selection.named:
        return True
    if isinstance(found, Tally):
        all_differ = found.count == found.cells > 4 and len(selection.inputs) > 1
        identifies = all_differ or found.count > max(found.cells / 2, 10)
    else:
        identifies = _identifies(parts, name, selection)
    if identifies:
        notes.warn(
            f'Left out column "{name}", which looks like an identifier. To use it, list it in '
            "features."
        )
    return not identifies


def _identifies(parts: Parts[Part], name: str, selection: Selection) -> bool:
    """Whether a number column is named as an identifier or a count of the rows, and looks it."""
    called_id = name in selection.unnamed or bool(_ID.search(name))
    if not (called_id or _COUNTER.match(name)):
        return False
    step = 1 if parts.reduce(lambda part: part.length) < MAX_SEARCHED_ROWS else SAMPLING_PRIME

    def searched(part: Part) -> Array:
        values = part.array(name).astype(float)
        if "count" in part.row_columns:  # two of each row are enough to show repeats
            values = values.repeat(np.minimum(part.observations, 2).astype(int))
        return values[(values % step == 0) | (values % 1 > 0)][:MAX_SEARCHED_ROWS]

    values = np.concatenate(parts.gather(searched))
    if called_id and (np.abs(values) >= MAX_EXACT_INTEGER).any():
        return True  # as floats they cannot even be told apart
    if not len(values) or (values % 1).any():
        return False
    distinct = len(np.unique(values))
    if called_id:
        return distinct > 0.9 * len(values)
    return distinct == len(values) > np.ptp(values) / step


def incomplete_rows(
    selection: Selection, names: list[str], types: Mapping[str, ColumnType]
) -> Callable[[Part], Array]:
    """Marks the rows that a missing value in these columns leaves without some term's value."""
    tests = filter(_may_ignore_missing, selection.variables)
    logical = [with_typed_literals(variable, types) for variable in tests]
    needed = (
        [name for name in names if name in needed_in_every_row(selection)] if logical else names
    )

    def incomplete(part: Part) -> Array:
        rows = part.incomplete(needed) if needed else np.zeros(part.length, bool)
        for variable in logical:
            holed = [name for name in variable.columns if name in names]
            if holed:
                rows = rows | (part.incomplete(holed) & np.isnan(evaluate(variable, part.columns)))
        return rows

    return incomplete


def needed_in_every_row(selection: Selection) -> set[str]:
    """All inputs but those that stand only in tests that a missing value need not leave open."""
    others = (variable for variable in selection.variables if not _may_ignore_missing(variable))
    return {*selection.main, *(name for variable in others for name in variable.columns)}


def _may_ignore_missing(variable: Expression) -> bool:
    calls = {part.function for part in variable.walk() if isinstance(part, Call)}
    return bool(calls & {"&", "|", "%in%"}) and not calls & {"scale", *TERM_FUNCTIONS}


def without_incomplete_rows(
    parts: Parts[Part],
    incomplete: Callable[[Part], Array],
    names: list[str],
    missing: str,
    notes: Notes,
) -> Parts[Part] | None:
    """Those with a missing value in `names`. None if `missing="auto"` fills them instead."""

    def loss(part: Part) -> tuple[int, float, float]:
        weights = np.ones(part.length) if part.weights is None else part.weights
        lost = weights * incomplete(part)
        return int(part.observations[lost > 0].sum()), lost.sum(), weights.sum()

    lost_rows, lost_weight, all_weight = parts.reduce(loss)
    if missing == "auto" and lost_weight > MAX_DROPPED * all_weight:
        return None
    if lost_weight >= all_weight:
        raise InputError(
            f"No row is complete: there are missing values in {listing(names)}. Pass "
            f"{option('missing', 'fill')}."
        )
    if lost_rows:
        notes.warn(f"Left out {counted(lost_rows, 'row')} with missing values in {listing(names)}.")
    return parts.map(lambda part: part.keeping(~incomplete(part)))


def refuse_missing(parts: Parts[Part], name: str) -> None:
    advice = f'"{name}" is missing. Fill it, or pass {option("missing", "auto")}.'
    parts.gather(lambda part: part.refuse(part.incomplete([name]), advice, name))
