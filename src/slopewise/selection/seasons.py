"""The month, weekday and hour of each date, as further columns that `terms="auto"` may choose."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.data.parts import Parts
from slopewise.encode.prepare import Dataset
from slopewise.encode.weights import thinned
from slopewise.readers.cells import TEXT
from slopewise.readers.table import Part
from slopewise.selection.automatic import SAMPLE_ROWS
from slopewise.spec.derived import Derived
from slopewise.spec.expressions import Call, Name

#: The days between the first date and the last that each cycle needs, to have come round again.
MIN_DAYS = {"month": 540, "weekday": 20, "hour": 2}


def with_calendar(dataset: Dataset) -> Dataset:
    """With a text column for each cycle of each date that comes round often enough."""
    added = _calendar_columns(dataset)
    if not added:
        return dataset
    parts = dataset.parts
    for column in added.values():
        parts = parts.map(column.added_to)
    selection = dataset.selection
    selection = replace(selection, main=[*selection.main, *added], named={*selection.named, *added})
    encoding = replace(dataset.encoding, derived=(*dataset.encoding.derived, *added.values()))
    types = dataset.types | dict.fromkeys(added, TEXT)
    return dataset._replace(
        parts=parts, all_rows=parts, types=types, encoding=encoding, selection=selection
    )


def _calendar_columns(dataset: Dataset) -> dict[str, Derived]:
    """By name, such as "month(date)", those that the dataset does not have yet."""
    columns = {}
    for name in dataset.selection.main:
        if dataset.types[name].kind != "date":
            continue
        for cycle in _cycles(dataset.parts, name):
            call = Call(cycle, [Name(name)])
            if call.name not in dataset.types:
                columns[call.name] = Derived(call.name, call, call).read_as(dataset.types)
    return columns


def _cycles(parts: Parts[Part], name: str) -> list[str]:
    """Those that a column of dates spans. It holds days, with the time of day as a fraction."""
    days = np.concatenate([part.array(name) for part in thinned(parts, SAMPLE_ROWS)])
    days = days[~np.isnan(days)]
    if not len(days):
        return []
    span = np.ptp(days)
    has_times = (days % 1).any()
    cycles = [cycle for cycle, min_days in MIN_DAYS.items() if span >= min_days]
    return [cycle for cycle in cycles if cycle != "hour" or has_times]
