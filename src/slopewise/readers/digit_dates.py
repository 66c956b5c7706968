"""Dates that are written as digits alone, such as 20201218, and so also read as numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from slopewise.arrays import Array, on_gpu
from slopewise.data.parts import add
from slopewise.readers.cells import ColumnType, as_text, present
from slopewise.readers.columns import label_of
from slopewise.readers.marks import MISSING, digits_in, is_digit_order
from slopewise.readers.table import Column, Format, Text

#: The order of the fields, by the number of digits.
ORDERS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
#: In a column of numbers, only the years from 1900 to 2099 count.
_CENTURIES = ("19", "20")
#: So this is the least number that is a date, unless an option gives another order.
_LEAST_DATE = 190_001
_DATE_NAME = re.compile(
    r"(?i:(?<!candi)(?<!man)(?<!vali)(?<!up)date"  # not as in "candidate" or "update"
    r"|datum|fecha|month|period|stamp|yyyy|ymd|(?<![a-z])(day|time|dt|data)(?![a-z]))"
    r"|일자|날짜|일시|日付|日期|年月"
)
#: Under 4% of such numbers are dates. Without a telling name, it takes this many different ones,
#: from more than one month, to rule out chance and a quantity that varies little.
MIN_DATES = 4
#: A quick look at this many cells rules out nearly every column of other numbers.
FIRST_CELLS = 20
#: The orders that are tried are those that fit the lengths of this many labels.
MEASURED_LABELS = 100


@dataclass
class DigitDates:
    """The cells of a column that read as such dates. Those of its parts add up."""

    #: How many do under each order.
    counts: dict[str, int] = field(default_factory=dict)
    #: A few of the dates and of their months, to show that they vary.
    dates: set[str] = field(default_factory=set)
    months: set[str] = field(default_factory=set)
    #: The missing cells of a column of numbers, which its count of cells includes.
    missing: int = 0

    def __add__(self, other: DigitDates) -> DigitDates:
        return DigitDates(
            counts=add(self.counts, other.counts),
            dates=self.dates | other.dates,
            months=self.months | other.months,
            missing=self.missing + other.missing,
        )

    def column_type(
        self, name: str, cells: int, orders: Collection[str], *, expected: bool
    ) -> ColumnType | None:
        """None unless the column holds dates. They are `expected` if a model has read it so."""
        if not self.counts:
            return None
        order = max(self.counts, key=lambda order: (self.counts[order], order in orders))
        valid = self.counts[order]
        cells -= self.missing
        has_date_name = bool(_DATE_NAME.search(name))
        has_days = digits_in(order) >= len("yyyymmdd")
        if expected:
            is_dates = valid > 0
        elif has_date_name and (has_days or order in orders):
            is_dates = 2 * valid > cells  # any other cell is then refused as a stray
        elif has_date_name or order in orders:
            is_dates = valid == cells > 0
        else:
            are_varied = len(self.dates) >= MIN_DATES and len(self.months) > 1
            is_dates = has_days and are_varied and valid == cells
        if not is_dates:
            return None
        return ColumnType("date", order)


def find_digit_dates(
    name: str, column: Column, options: Format, orders: Collection[str]
) -> DigitDates | None:
    """`orders` are those that an option or a model gives. Most columns need only a quick look."""
    first = _first_cells(column, orders)
    plausible = sum(_is_plausible(name, cell, orders) for cell in first)
    if not first or 2 * plausible < len(first):
        return None
    text = as_text(column)
    counts = np.where(present(text, MISSING, options), text.counts()[:-1], 0)
    found = _count_dates(list(map(_digits, text.labels)), counts, orders)
    if not isinstance(column, Text):
        found.missing = len(column) - int(counts.sum())
    return found


def cannot_be_dates(first_rows: Array, options: Format) -> Array:
    """The quick look for many number columns at once, given their `FIRST_CELLS` rows."""
    starts_with_fraction = first_rows[0] > np.floor(first_rows[0])
    if options.date_format:
        return starts_with_fraction
    return starts_with_fraction | (first_rows.max(axis=0) < _LEAST_DATE)


def _digits(cell: str) -> str:
    return cell.strip().removesuffix(".0")


def _first_cells(column: Column, orders: Collection[str]) -> set[str]:
    """Their spellings, or none if it is already plain that they are no dates."""
    if isinstance(column, Text):
        if column.declared and not orders:
            return set()
        return set(map(_digits, column.labels[:FIRST_CELLS])) - MISSING
    if column.dtype.kind not in "fiu" or on_gpu(column):
        return set()
    values = column[:FIRST_CELLS].tolist()
    if not values or values[0] % 1 > 0:
        return set()
    if math.isnan(values[0]):
        values = column[~np.isnan(column)][:FIRST_CELLS].tolist()
    if not orders and max(values, default=0) < _LEAST_DATE:
        return set()
    return {label_of(value) for value in values if not math.isnan(value)}


def _is_plausible(name: str, cell: str, orders: Collection[str]) -> bool:
    if not (cell.isascii() and cell.isdigit()):
        return False
    if any(is_digit_order(order) and 0 <= digits_in(order) - len(cell) <= 1 for order in orders):
        return True  # a number loses the zero before a day or a month
    if len(cell) not in ORDERS or (len(cell) == len("yyyymm") and not _DATE_NAME.search(name)):
        return False
    month = cell[4:6]
    return cell.startswith(_CENTURIES) and "01" <= month <= "12"


def _count_dates(labels: list[str], counts: Array, orders: Collection[str]) -> DigitDates:
    """`counts` holds the number of cells with each label."""
    found = DigitDates()
    lengths = {len(label) for label in labels[:MEASURED_LABELS]}
    usual_orders = [ORDERS[length] for length in lengths if length in ORDERS]
    for order in dict.fromkeys([*filter(is_digit_order, orders), *usual_orders]):
        is_date = ~np.isnan(ColumnType("date", order).parse(labels))
        if order not in orders:
            length = digits_in(order)
            is_date &= [len(label) == length and label.startswith(_CENTURIES) for label in labels]
        found.counts[order] = int(counts[is_date].sum())
        dates = list(compress(labels, is_date))
        if dates:
            found.dates.update(dates[:MIN_DATES])
            found.months.update(date[: len("yyyymm")] for date in (min(dates), max(dates)))
    return found
