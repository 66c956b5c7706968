"""Dates that are written as digits alone, such as 20201218, and so also read as numbers."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu
from slopewise.readers.cells import ColumnType, as_text, present
from slopewise.readers.columns import label_of
from slopewise.readers.marks import MISSING, digits_in, is_digit_order
from slopewise.readers.table import Column, Format, Text

#: The order of the fields, by the number of digits.
ORDERS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
#: In a column of numbers, only the years from 1900 to 2099 count.
_CENTURIES = ("19", "20")
_DATE_NAME = re.compile(
    r"(?i:date|datum|fecha|month|period|stamp|yyyy|ymd|(?<![a-z])(day|time|dt|data)(?![a-z]))"
    r"|일자|날짜|일시|日付|日期|年月"
)
#: Under 4% of such numbers are dates. Without a telling name, it takes this many different ones,
#: from more than one month, to rule out chance and a quantity that varies little.
MIN_DATES = 4
#: How many cells get the quick look, and the least number that is a date without a given order.
FIRST_CELLS, _LEAST_DATE = 20, 190_001

Evidence = dict[Any, int]


def evidence(name: str, column: Column, options: Format, orders: Collection[str]) -> Evidence:
    """`orders` are those that an option or a model gives. Most columns need only a quick look."""
    first = _first_cells(column, orders)
    if not first or 2 * sum(_is_plausible(name, cell, orders) for cell in first) < len(first):
        return {}
    text = as_text(column)
    counts = text.counts()[:-1] * present(text, MISSING, options)
    found = _count_dates(list(map(_digits, text.labels)), counts, orders)
    if not isinstance(column, Text):  # whose number of cells includes the missing ones
        found["missing"] = len(column) - int(counts.sum())
    return found


def _digits(cell: str) -> str:
    return cell.strip().removesuffix(".0")


def _first_cells(column: Column, orders: Collection[str]) -> set[str]:
    if isinstance(column, Text):
        if column.declared and not orders:
            return set()
        return set(map(_digits, column.labels[:FIRST_CELLS])) - MISSING
    if column.dtype.kind not in "fiu" or on_gpu(column):
        return set()
    values = column[:FIRST_CELLS].tolist()
    if not values or values[0] % 1 > 0:
        return set()
    if values[0] != values[0]:
        values = column[column == column][:FIRST_CELLS].tolist()
    if not orders and max(values, default=0) < _LEAST_DATE:
        return set()
    return {label_of(value) for value in values if value == value}


def _is_plausible(name: str, cell: str, orders: Collection[str]) -> bool:
    if not (cell.isascii() and cell.isdigit()):
        return False
    if any(is_digit_order(order) and 0 <= digits_in(order) - len(cell) <= 1 for order in orders):
        return True  # a number loses the zero before a day or a month
    if len(cell) not in ORDERS or (len(cell) == 6 and not _DATE_NAME.search(name)):
        return False
    return cell.startswith(_CENTURIES) and "01" <= cell[4:6] <= "12"


def _count_dates(cells: list[str], counts: Array, orders: Collection[str]) -> Evidence:
    """How many cells are dates in each order, and the first few days and months among them."""
    found: Evidence = {}
    widths = {len(cell) for cell in cells[:100]}
    usual = [ORDERS[width] for width in widths if width in ORDERS]
    for order in dict.fromkeys([*filter(is_digit_order, orders), *usual]):
        valid = ~np.isnan(ColumnType("date", order).parse(cells))
        if order not in orders:
            valid &= [len(c) == digits_in(order) and c.startswith(_CENTURIES) for c in cells]
        found["digit order", order] = int(counts[valid].sum())
        dates = [cell for cell, is_date in zip(cells, valid, strict=True) if is_date]
        found |= {("digit date", date): 1 for date in dates[:MIN_DATES]}
        found |= {("digit month", pick(dates)[:6]): 1 for pick in (min, max) if dates}
    return found


def reading(
    name: str, found: Evidence, orders: Collection[str], expected: bool
) -> ColumnType | None:
    """The column's type if it holds such dates. `expected`: a model has read it as dates."""
    keys = [key for key in found if type(key) is tuple]
    scores = {order: found[topic, order] for topic, order in keys if topic == "digit order"}
    if not scores:
        return None
    order = max(scores, key=lambda order: (scores[order], order in orders))
    cells = found["cells"] - found.get("missing", 0)
    named = bool(_DATE_NAME.search(name))
    has_days = digits_in(order) >= 8
    if expected:
        is_dates = scores[order] > 0
    elif named and (has_days or order in orders):  # any other cell is then refused as a stray
        is_dates = 2 * scores[order] > cells
    elif named or order in orders:
        is_dates = scores[order] == cells > 0
    else:
        topics = [topic for topic, _ in keys]
        varied = topics.count("digit date") >= MIN_DATES and topics.count("digit month") > 1
        is_dates = has_days and varied and scores[order] == cells
    return ColumnType("date", order) if is_dates else None
