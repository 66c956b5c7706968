"""The year, month, weekday and hour of a date, as columns of levels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.errors import InputError
from slopewise.readers.cells import ColumnType
from slopewise.readers.table import Part, Text

#: The levels of each part. Years are as they come.
PARTS = {
    "year": [],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "hour": [str(hour) for hour in range(24)],
}


class Calendar(NamedTuple):
    part: str
    column: str
    reading: ColumnType = ColumnType("date")

    @classmethod
    def named(cls, name: str) -> Calendar:
        part, _, column = name.removesuffix(")").partition("(")
        return cls(part, column)

    @property
    def name(self) -> str:
        return f"{self.part}({self.column})"

    def read_as(self, reading: ColumnType) -> Calendar:
        if reading.kind != "date" and (reading.kind, self.part) != ("time", "hour"):
            raise InputError(
                f'The term "{self.name}" needs dates, and "{self.column}" was not read as such. '
                "Give its date_format, or make it categorical to use it as levels."
            )
        return self._replace(reading=reading)

    def levels(self, part: Part) -> Text:
        values = part.array(self.column)
        known = np.isfinite(values)
        hours = np.where(known, values, 0) * (24 if self.reading.kind == "date" else 1)
        hours = np.floor(hours + 1e-7).astype(np.int64)  # a day's fraction is rounded
        labels = PARTS[self.part]
        if self.part in ("hour", "weekday"):  # 1970 began on a Thursday
            codes = hours if self.part == "hour" else hours // 24 + 3
        else:
            codes = hours.astype("M8[h]").astype(f"M8[{self.part[0].upper()}]").astype(np.int64)
        if labels:
            return Text(np.where(known, codes % len(labels), -1), labels, True, labels)
        years, codes = np.unique(codes + 1970, return_inverse=True)
        return Text(np.where(known, codes, -1), [str(year) for year in years], True)
