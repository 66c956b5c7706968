"""What a Stata, SPSS or SAS file declares about the numbers that it stores.

The numbers are read as they are, because a model's use of a column decides what they stand for.
"""

from __future__ import annotations

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from slopewise.arrays import Array

SECONDS_A_DAY = 86_400
_SECONDS = {"millisecond": 1e-3, "second": 1, "day": SECONDS_A_DAY, "week": 7 * SECONDS_A_DAY}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}
#: The longest that each of those can be, which serves only to check a range.
_SECONDS |= {unit: months * 31 * SECONDS_A_DAY for unit, months in _MONTHS.items()}
#: The largest size of each kind, in seconds. NumPy holds durations of up to 292 years in
#: nanoseconds, and dates have years of four digits.
_MAX_SECONDS = {"duration": 9e9, "date": 3e11, "datetime": 3e11, "clock": 3e11}


class ValueLabels(NamedTuple):
    #: The label of each code, as a level would spell that, in the order of the codes.
    labels: dict[str, str]
    #: Whether every value in the file has one.
    complete: bool

    def level_names(self) -> dict[str, str]:
        """The labels, with the code added to any that would not tell its level from the others."""
        counts = Counter(self.labels.values())
        names = dict(self.labels)
        for code, label in self.labels.items():
            if not label.strip() or counts[label] > 1:
                names[code] = with_code(label, code)
        return names


def with_code(label: str, code: str) -> str:
    return f"{label} ({code})".strip()


class TimeScale(NamedTuple):
    """Numbers that count `unit`s from `origin`. A "clock" is the time of day of such a moment."""

    kind: Literal["date", "datetime", "duration", "clock"]
    unit: str
    origin: str = "1960-01-01"

    def out_of_range(self, counts: Array) -> Array:
        return np.abs(counts) > _MAX_SECONDS[self.kind] / _SECONDS[self.unit]

    def convert(self, counts: Array) -> Array:
        """NumPy's dates or durations, with NaT for NaN."""
        missing = np.isnan(counts)
        values = self._convert(np.where(missing, 0, counts).astype(float))
        values[missing] = "NaT"
        return values

    def _convert(self, counts: Array) -> Array:
        origin = np.datetime64(self.origin)
        whole = np.floor(counts).astype(np.int64)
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
        if self.kind == "datetime":
            return origin + elapsed
        return elapsed.astype("m8[ns]")


type Declaration = ValueLabels | TimeScale
