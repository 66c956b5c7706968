"""What a Stata, SPSS or SAS file declares about the numbers that it stores.

The numbers are read as they are, because a model's use of a column decides what they stand for.
"""

from __future__ import annotations

from collections import Counter
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from slopewise.arrays import Array

SECONDS_A_DAY = 86_400
_SECONDS = {"millisecond": 1e-3, "second": 1, "day": SECONDS_A_DAY, "week": 7 * SECONDS_A_DAY}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}
_SECONDS |= {unit: months * 31 * SECONDS_A_DAY for unit, months in _MONTHS.items()}
#: NumPy holds durations of up to 292 years in nanoseconds. Dates have years of four digits.
_MAX_DURATION, _MAX_DATE = 9e9, 3e11


class ValueLabels(NamedTuple):
    #: The label of each code, as a level would spell that, in the order of the codes.
    labels: dict[str, str]
    #: Whether every value in the file has one.
    complete: bool

    def level_names(self) -> dict[str, str]:
        """The labels, with the code added to any that would not tell its level from the others."""
        counts = Counter(self.labels.values())
        return {
            code: label if label.strip() and counts[label] == 1 else with_code(label, code)
            for code, label in self.labels.items()
        }


def with_code(label: str, code: str) -> str:
    return f"{label} ({code})".strip()


class TimeScale(NamedTuple):
    """Numbers that count `unit`s from `origin`. A "clock" is the time of day of such a moment."""

    kind: Literal["date", "datetime", "duration", "clock"]
    unit: str
    origin: str = "1960-01-01"

    def out_of_range(self, counts: Array) -> Array:
        limit = _MAX_DURATION if self.kind == "duration" else _MAX_DATE
        return np.abs(counts) > limit / _SECONDS[self.unit]

    def convert(self, counts: Array) -> Array:
        """NumPy's dates or durations, with NaT for NaN."""
        missing = np.isnan(counts)
        values = self._convert(np.where(missing, 0, counts).astype(float))
        values[missing] = "NaT"
        return values

    def _convert(self, counts: Array) -> Array:
        origin, whole = np.datetime64(self.origin), np.floor(counts).astype(np.int64)
        if self.unit in _MONTHS:
            return (origin.astype("M8[M]") + whole * _MONTHS[self.unit]).astype("M8[D]")
        if self.unit == "week":  # each of Stata's years has 52, the first from January 1
            years, weeks = np.divmod(whole, 52)
            return (origin.astype("M8[Y]") + years).astype("M8[D]") + 7 * weeks
        seconds = counts * _SECONDS[self.unit]
        if self.kind == "date":
            return origin + (seconds // SECONDS_A_DAY).astype("m8[D]")
        if self.kind == "clock":
            seconds = seconds % SECONDS_A_DAY
        elapsed = np.round(seconds * 1e6).astype("m8[us]")
        return origin + elapsed if self.kind == "datetime" else elapsed.astype("m8[ns]")


Declaration: TypeAlias = ValueLabels | TimeScale
