"""The columns of delimited text that Polars can read as numbers, which is far the quickest way."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from slopewise.readers.formats.rows import Row
from slopewise.readers.marks import TEXT_MISSING
from slopewise.readers.table import Table

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
#: Whole numbers, and those like 1.234 whose point may mark thousands.
_MAY_BE_WHOLE = re.compile(r"[-+]?([1-9]\d{0,2}\.\d{3}|\d+)")
_DECIMAL_COMMA = re.compile(r"^\W*[\d.]+,(\d\d?|\d{4,})\W*$")


class PlainNumbers(NamedTuple):
    dtype: type[pl.DataType]
    missing_mark: str
    #: If so, the column is parsed as text first, to see whether any cell has leading zeros.
    may_be_codes: bool

    def convert(self, series: pl.Series) -> pl.Series:
        """Text as the numbers that the parser would give, or as it is if any cell is not plain."""
        text = series.str.strip_chars()
        numbers = text.cast(self.dtype, strict=False)
        is_missing = text.fill_null("").is_in(list(TEXT_MISSING))
        if (numbers.is_not_null() | is_missing).all() and not text.str.contains(r"^0\d+$").any():
            return numbers
        return series


def find_plain_numbers(
    table: Table, sample: list[Row], verbatim: Collection[str]
) -> dict[str, PlainNumbers]:
    """Those whose first cells leave no doubt about their type, as long as the rest parse alike."""
    if table.format.date_format:
        return {}
    columns = {}
    for place, name in enumerate(table.names):
        columns[name] = {row.cell(place) for row in sample}
    has_decimal_commas = any(map(_DECIMAL_COMMA.search, set().union(*columns.values())))
    points_are_decimal = table.separator == "," and not has_decimal_commas

    found = {}
    for name, all_cells in columns.items():
        cells = all_cells - TEXT_MISSING
        if name in verbatim or not cells or not all(map(_PLAIN.fullmatch, cells)):
            continue
        has_decimal_point = points_are_decimal or not all(map(_MAY_BE_WHOLE.fullmatch, cells))
        dtype: type[pl.DataType]
        if has_decimal_point and table.format.decimal != ",":
            dtype = pl.Float64
        elif not any("." in cell for cell in cells):
            dtype = pl.Int64
        else:
            continue
        missing_mark = min(all_cells - cells - {""}, default="NA")
        found[name] = PlainNumbers(dtype, missing_mark, may_be_codes=_may_be_codes(cells))
    return found


def _may_be_codes(cells: set[str]) -> bool:
    """Whether all are digits of one length, as postal codes are."""
    lengths = set(map(len, cells))
    return all(map(str.isdigit, cells)) and len(lengths) == 1 and lengths != {1}
