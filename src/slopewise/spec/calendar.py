"""The year, month, weekday and hour of a date, as columns of levels."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.readers.table import Text

#: The levels of each part. Years are as they come.
PARTS = {
    "year": [],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "hour": [str(hour) for hour in range(24)],
}
#: 1970 began on a Thursday.
FIRST_WEEKDAY = 3
#: A time of day is stored as a rounded fraction of a day, so it may lie just short of its hour.
ROUNDING_HOURS = 1e-7


def calendar_levels(part: str, hours_since_1970: Array) -> Text:
    known = np.isfinite(hours_since_1970)
    hours = np.floor(np.where(known, hours_since_1970, 0) + ROUNDING_HOURS).astype(np.int64)
    if part == "year":
        years, codes = np.unique(_elapsed(hours, "Y") + 1970, return_inverse=True)
        return Text(np.where(known, codes, -1), [str(year) for year in years], declared=True)
    if part == "month":
        elapsed = _elapsed(hours, "M")
    elif part == "weekday":
        elapsed = hours // 24 + FIRST_WEEKDAY
    else:
        elapsed = hours
    labels = PARTS[part]
    codes = np.where(known, elapsed % len(labels), -1)
    return Text(codes, labels, declared=True, categories=labels)


def calendar_numbers(part: str, days_since_1970: Array) -> Array:
    """For arithmetic: the year, the month from 1, the weekday from 1 for Monday, or the hour."""
    levels = calendar_levels(part, np.atleast_1d(24 * days_since_1970))
    if part in ("year", "hour"):
        return levels.spread([float(label) for label in levels.labels], np.nan)
    return levels.spread(np.arange(1.0, len(levels.labels) + 1), np.nan)


def _elapsed(hours: Array, unit: str) -> Array:
    """The whole years or months since 1970."""
    return hours.astype("datetime64[h]").astype(f"datetime64[{unit}]").astype(np.int64)
