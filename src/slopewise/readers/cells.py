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
        """The number that each label spells, or NaN. Dates are in days and times in hours."""
        if self.kind == "boolean":
            return np.array([TRUTH.get(label.strip().lower(), np.nan) for label in labels])
        from slopewise.readers import parsing

        if self.kind == "number":
            return parsing.numbers(labels, self.style or ".")
        if self.kind == "date":
            return parsing.days(labels, self.style or "%Y-%m-%d")
        return parsing.hours(labels)


NUMBER = ColumnType("number")
TEXT = ColumnType("text")
BOOLEAN = ColumnType("boolean")
#: Numbers with each of the decimal marks.
POINT = ColumnType("number", ".")
COMMA = ColumnType("number", ",")
_BY_DTYPE_KIND = {"b": BOOLEAN, "M": ColumnType("date"), "m": ColumnType("time")}


def type_of(array: Array) -> ColumnType:
    return _BY_DTYPE_KIND.get(array.dtype.kind, NUMBER)


def is_numbers(column: Column) -> bool:
    return not isinstance(column, Text) and column.dtype.kind in "fiu"


def present(column: Text, missing: frozenset[str], options: Format) -> Array:
    """For each label, whether it is neither one of `missing` nor one of the user's marks."""
    marks = missing.union(options.na)
    return np.array([label.strip() not in marks for label in column.labels], bool)


def as_text(column: Column) -> Text:
    if isinstance(column, Text):
        return column
    distinct, codes = np.unique(to_host(column), return_inverse=True)
    is_value = distinct == distinct  # NaN sorts last, so the other codes stay as they are
    values = distinct[is_value]
    if values.dtype.kind in "biuf":
        values = values.tolist()
    return Text(np.where(is_value[codes], codes, -1), list(map(label_of, values)))


def typed(
    part: Part, types: dict[str, ColumnType], options: Format, *, fitting: bool = False
) -> Part:
    """The part with text for text columns and numbers for all others, missing values marked."""
    columns = dict(part.columns)
    in_run = set(part.run_names())
    for name, column_type in types.items():
        needs_only_numbers = column_type is NUMBER and not options.na
        if needs_only_numbers and (name in in_run or is_numbers(columns[name])):
            continue
        if column_type == TEXT:
            columns[name] = _as_labels(columns[name], options)
        else:
            columns[name] = _as_numbers(part, name, column_type, options, fitting=fitting)
    return part.changed(columns=columns)


def _as_labels(column: Column, options: Format) -> Text:
    """A float is compared with the marks before it is spelt, since its spelling may differ."""
    if options.na and not isinstance(column, Text) and column.dtype.kind == "f":
        column = without_missing_numbers(to_host(column), options.na)
    return _without_missing_labels(as_text(column), options)


def _without_missing_labels(column: Text, options: Format) -> Text:
    if column.categories:  # a declared category may well be called "NA"
        kept = present(column, frozenset([""]), options)
    else:
        kept = present(column, TEXT_MISSING, options)
    if kept.all():
        return column
    new_codes = np.where(kept, kept.cumsum() - 1, -1)
    labels = list(compress(column.labels, kept))
    categories = column.categories and list(compress(column.categories, kept))
    return Text(column.spread(new_codes, -1), labels, column.declared, categories)


def _as_numbers(
    part: Part, name: str, column_type: ColumnType, options: Format, *, fitting: bool
) -> Array:
    column = part.columns[name]
    if column_type.kind == "date" and is_digit_order(column_type.style) and is_numbers(column):
        column = as_text(column)
    if isinstance(column, Text):
        values = _parsed(part, name, column, column_type, options, fitting=fitting)
    elif column.dtype.kind in "mM" or column_type.kind in ("date", "time"):
        values = _days_or_hours(part, name, column_type)
    else:
        values = column
    if options.na and column_type.kind == "number":
        return without_missing_numbers(values, options.na)
    return values


def _parsed(
    part: Part, name: str, column: Text, column_type: ColumnType, options: Format, *, fitting: bool
) -> Array:
    """The value of each cell. One that is neither readable nor a mark for missing is refused."""
    kept = present(column, MISSING, options)
    values = np.where(kept, column_type.parse(column.labels), np.nan)
    is_stray = column.spread(np.isnan(values) & kept, missing=False)
    if part.totals:  # their labels may stand in any column
        is_stray &= ~np.isin(np.asarray(part.lines), part.totals)
    if not is_stray.any():
        return column.spread(values, np.nan)

    row = is_stray.argmax()
    cell = column.labels[column.codes[row]].strip()[:80]
    remedy = f"Correct the cell, or treat it as missing with {option('na', cell)}"
    if fitting and is_digit_order(column_type.style):
        remedy += f", or the column as numbers with {option('numeric', name)}"
    elif fitting:
        remedy += f", or the column as text with {option('categorical', name)}"
    raise InputError(
        f'{part.place(row)}: column "{name}" holds {_contents(column_type)}, but this cell is '
        f'"{cell}".\n{remedy}.'
    )


def _days_or_hours(part: Part, name: str, expected: ColumnType) -> Array:
    """Of NumPy's dates or durations. An array of another kind than `expected` must be empty."""
    column = part.array(name)
    if type_of(column).kind != expected.kind:
        fact = f'column "{name}" should hold {_contents(expected)}, but this cell is {{}}.'
        part.refuse(~part.incomplete([name]), fact, name)
        return np.full(part.length, np.nan)
    if expected.kind == "date":
        return (column - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return column / np.timedelta64(1, "h")


def without_missing_numbers(values: Array, marks: tuple[str, ...]) -> Array:
    """Marks that spell numbers are compared as numbers, so that -200 also matches -200.0."""
    if any("," in mark for mark in marks):
        numbers = COMMA.parse(list(marks))
    else:
        numbers = POINT.parse(list(marks))
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers):
        return values
    if values.dtype.kind == "f":  # in single precision, -99.9 is stored as -99.90000153
        with np.errstate(over="ignore"):
            rounded = numbers.astype(values.dtype)
        numbers = rounded[np.isinf(rounded) == np.isinf(numbers)]
    return np.where(np.isin(values, numbers), np.nan, values)


def _contents(column_type: ColumnType) -> str:
    if column_type.kind == "boolean":
        return "true or false"
    return f"{column_type.kind}s"
