"""Dates that are written as digits alone, such as 20201218, and so also read as numbers."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.readers.cells import ColumnType
from slopewise.readers.marks import digits_in, is_digit_order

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

Evidence = dict[Any, int]


def may_be_dates(first: str, orders: Collection[str]) -> bool:
    """A quick look at one cell. `orders` are those that an option or a model gives."""
    if not (first.isascii() and first.isdigit()):
        return False
    if any(is_digit_order(order) and 0 <= digits_in(order) - len(first) <= 1 for order in orders):
        return True  # a number loses the zero before a day or a month
    return len(first) in ORDERS and first.startswith(_CENTURIES)


def evidence(cells: list[str], counts: Array, orders: Collection[str]) -> Evidence:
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
