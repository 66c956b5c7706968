"""A `ColumnType` says what a column's cells mean; `typed` gives their values under it."""

from __future__ import annotations

from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.errors import InputError, option
from slopewise.readers.columns import label_of
from slopewise.readers.marks import MISSING, TEXT_MISSING, is_digit_order
from slopewise.readers.table import Column, Format, Part, Text

TRUTH = {"false": 0.0, "true": 1.0}


class ColumnType(NamedTuple):
    """`style` is a number's decimal mark or a date's order; `unit` a currency or percent sign."""

    kind: Literal["number", "boolean", "date", "time", "text"]
    style: str = ""
    unit: str = ""

    def parse(self, labels: list[str]) -> Array:
        if self.kind == "boolean":
            return np.array([TRUTH.get(label.strip().lower(), np.nan) for label in labels])
        from slopewise.readers import parsing

        if self.kind == "number":
            return parsing.numbers(labels, self.style or ".")
        if self.kind == "date":
            return parsing.days(labels, self.style or "%Y-%m-%d")
        return parsing.hours(labels)


NUMBER, TEXT = ColumnType("number"), ColumnType("text")
POINT, COMMA = ColumnType("number", "."), ColumnType("number", ",")
BY_DTYPE = {"b": ColumnType("boolean"), "M": ColumnType("date"), "m": ColumnType("time")}


def is_numbers(column: Column) -> bool:
    return not isinstance(column, Text) and column.dtype.kind in "fiu"


def present(column: Text, missing: frozenset[str], options: Format) -> Array:
    marks = missing.union(options.na)
    return np.array([label.strip() not in marks for label in column.labels], bool)


def as_text(column: Column) -> Text:
    if isinstance(column, Text):
        return column
    distinct, codes = np.unique(to_host(column), return_inverse=True)
    present = distinct == distinct  # NaN sorts last
    labels = [
        label_of(value)
        for value in (
            distinct[present].tolist() if distinct.dtype.kind in "biuf" else distinct[present]
        )
    ]
    return Text(np.where(present[codes], codes, -1), labels)


def _na_numbers(options: Format, reading: ColumnType) -> list[float]:
    if not options.na or reading.kind != "number":
        return []
    values = (COMMA if any("," in mark for mark in options.na) else POINT).parse(list(options.na))
    return [value for value in values if value == value]


def typed(part: Part, types: dict[str, ColumnType], options: Format, fitting: bool = False) -> Part:
    """The part with text for text columns and numbers for all others, missing values marked."""
    columns = {
        name: _typed(part, name, one, options, fitting)
        for name, one in types.items()
        if one is not NUMBER or options.na or not is_numbers(part.columns[name])
    }
    return part.changed(columns=part.columns | columns)


def _typed(part: Part, name: str, reading: ColumnType, options: Format, fitting: bool) -> Column:
    column = part.columns[name]
    if reading == TEXT:
        column = as_text(column)
        kept = present(column, frozenset([""]) if column.categories else TEXT_MISSING, options)
        if kept.all():
            return column
        codes = column.spread(np.where(kept, kept.cumsum() - 1, -1), -1)
        categories = column.categories and list(compress(column.categories, kept))
        return Text(codes, list(compress(column.labels, kept)), column.declared, categories)

    holds = "true or false" if reading.kind == "boolean" else f"{reading.kind}s"
    if reading.kind == "date" and is_digit_order(reading.style) and is_numbers(column):
        column = as_text(column)
    if isinstance(column, Text):
        kept = present(column, MISSING, options)
        values = np.where(kept, reading.parse(column.labels), np.nan)
        stray = column.spread(np.isnan(values) & kept, False)
        if part.totals:  # their labels may stand in any column
            stray &= ~np.isin(np.asarray(part.lines), part.totals)
        if stray.any():
            cell = column.labels[column.codes[stray.argmax()]].strip()[:80]
            remedy = f"Correct the cell, or treat it as missing with {option('na', cell)}"
            if fitting and is_digit_order(reading.style):
                remedy += f", or the column as numbers with {option('numeric', name)}"
            elif fitting:
                remedy += f", or the column as text with {option('categorical', name)}"
            raise InputError(
                f'{part.place(stray.argmax())}: column "{name}" holds {holds}, but this cell is '
                f'"{cell}".\n{remedy}.'
            )
        column = column.spread(values, np.nan)
    elif column.dtype.kind in "mM" or reading.kind in ("date", "time"):
        kind = BY_DTYPE.get(column.dtype.kind, NUMBER).kind
        if kind != reading.kind:
            part.refuse(
                column == column,
                f'column "{name}" should hold {holds}, but this cell is {{}}.',
                name,
            )
            return np.full(part.length, np.nan)
        column = (
            (column - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            if kind == "date"
            else column / np.timedelta64(1, "h")
        )
    if marks := _na_numbers(options, reading):
        column = np.where(np.isin(column, marks), np.nan, column)
    return column
