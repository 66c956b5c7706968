"""What each role of `spec.roles` does to the rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, counted, listing
from slopewise.readers.table import Part, Text
from slopewise.spec.evaluation import evaluate
from slopewise.spec.roles import OFFSET, Roles
from slopewise.spec.variables import Product
from slopewise.terms.groups import Grouping
from slopewise.terms.levels import Levels

#: Up to here a float holds every whole number, with room for their sum.
MAX_COUNT = 1e12


def _numbers(part: Part, name: str, what: str) -> Array:
    values = part.columns[name]
    if isinstance(values, Text):
        raise InputError(f'The {what} must be numbers, but "{name}" holds text.')
    return values.astype(float)


def _weigh(parts: Parts[Part], variables: list[Product]) -> Parts[Part]:
    name = variables[0][0].name

    def on_part(part: Part) -> Part:
        weights = _numbers(part, name, "weights")
        wrong = ~(weights >= 0) | np.isinf(weights)
        part.refuse(wrong, "the weight is {}. Weights must be numbers, 0 or more.", name)
        return part.changed(weights=weights)

    return _with_some_weight(parts.map(on_part))


def _count(parts: Parts[Part], variables: list[Product]) -> Parts[Part]:
    name = variables[0][0].name

    def on_part(part: Part) -> Part:
        counts = _numbers(part, name, "counts")
        wrong = ~((counts >= 0) & (counts <= MAX_COUNT)) | (counts != np.floor(counts))
        advice = "Counts are whole numbers, 0 or more. Pass other numbers as weights."
        part.refuse(wrong, f"the count is {{}}. {advice}", name)
        return part.counting(np.nan_to_num(counts))

    return _with_some_weight(parts.map(on_part))


def _with_some_weight(parts: Parts[Part]) -> Parts[Part]:
    if not parts.reduce(lambda part: int(np.any(part.weights))):
        raise InputError("The data has no rows to use: all the weights or counts are zero.")
    return parts


def _offset(parts: Parts[Part], variables: list[Product]) -> Parts[Part]:
    offset = variables[0][0]
    name = offset.columns[0]
    what = "the offset" if name == OFFSET else f'the offset "{name}"'
    need = "above 0 to have a logarithm" if offset.is_call("log", "log1p") else "a finite number"
    fact = f"{what} is {{}}, but it must be {need}. Correct or remove the row."
    if len(offset.columns) > 1:
        fact = f'the offset {offset.name} is not finite where "{name}" is {{}}. Correct the row.'

    def on_part(part: Part) -> Part:
        for column in offset.columns:
            if isinstance(part.columns[column], Text):
                raise InputError(f'An offset must be numbers, but "{column}" holds text.')
        with np.errstate(all="ignore"):
            values = evaluate(offset, part.columns)
        part.refuse(~np.isfinite(values), fact, name)
        return part.carrying(offset=values)

    return parts.map(on_part)


def _number_clusters(parts: Parts[Part], variables: list[Product]) -> Parts[Part]:
    """Two ways of clustering need a third, which is their product."""
    ways = [tuple(variable.name for variable in way) for way in variables]
    if len(ways) == 2:
        ways.append(tuple(dict.fromkeys(ways[0] + ways[1])))
    groupings = [Grouping.of(parts, columns) for columns in ways]
    for grouping in groupings:
        _require_several(len(grouping), grouping.name, "cluster")

    def on_part(part: Part) -> Part:
        return part.carrying(cluster=np.stack([grouping.codes(part) for grouping in groupings]))

    return parts.map(on_part)


def _number_times(parts: Parts[Part], variables: list[Product]) -> Parts[Part]:
    name = variables[0][0].name
    times = Levels.of(parts, lambda part: part.columns[name])
    if times.labels is not None:
        raise InputError(
            f'time needs dates or numbers, but "{name}" holds text. If those are dates, give '
            "their date_format."
        )
    _require_several(len(times), name, "time")
    return parts.map(lambda part: part.carrying(time=times.codes(part.columns[name])))


def _require_several(count: int, name: str, role: str) -> None:
    if count < 2:
        raise InputError(
            f'"{name}" has only one value, so there is only one {role}. Name a column with more, '
            f"or leave {role} out."
        )


Apply = Callable[[Parts[Part], list[Product]], Parts[Part]]

#: Those that say which rows there are come first. The others follow once incomplete rows are out.
WEIGHING: dict[str, Apply] = {"weights": _weigh, "counts": _count}
DESCRIBING: dict[str, Apply] = {
    "cluster": _number_clusters,
    "time": _number_times,
    "offset": _offset,
}


def apply_roles(parts: Parts[Part], roles: Roles, functions: dict[str, Apply]) -> Parts[Part]:
    for keyword, apply in functions.items():
        if keyword in roles:
            parts = apply(parts, roles[keyword])
    return parts


def in_some_group(parts: Parts[Part], names: list[str], strict: bool, notes: Notes) -> Parts[Part]:
    """The parts without the rows that lack a group or a time, which if `strict` are refused."""

    def count(part: Part) -> tuple[int, int]:
        for name in names:
            part.require_finite(name, missing_too=strict)
        observations = part.observations
        return int(observations[part.incomplete(names)].sum()), int(observations.sum())

    lost, rows = parts.reduce(count)
    if lost == rows:
        raise InputError(f"No row has a value in {listing(names)}. Name another column.")
    if not lost:
        return parts
    notes.warn(f"Left out {counted(lost, 'row')} with missing values in {listing(names)}.")
    return parts.map(lambda part: part.keeping(~part.incomplete(names)))
