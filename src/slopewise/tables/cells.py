"""What each column holds, settled from all its cells, and its values under that reading."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.errors import InputError, Notes, listing, option
from slopewise.rows.parts import Parts
from slopewise.tables.frames import label_of
from slopewise.tables.marks import GAPS, TEXT_GAPS, is_figure
from slopewise.tables.table import Column, Format, Part, Table, Text

_TRUTH = {"false": 0.0, "true": 1.0}
_MEASURE = re.compile(r"[-+~<>]?\s*[\d.,]+\s?[^\W\d]{1,5}")
#: How many labels are looked at to see whether a column can be anything but words.
GLANCE = 100


class Reading(NamedTuple):
    """`style` is the decimal mark of a number, or the order of a date's fields."""

    kind: Literal["number", "boolean", "date", "time", "text"]
    style: str = ""

    def parse(self, labels: list[str]) -> Array:
        if self.kind == "boolean":
            return np.array([_TRUTH.get(label.strip().lower(), np.nan) for label in labels])
        from slopewise.tables import parsing

        if self.kind == "number":
            return parsing.numbers(labels, self.style or ".")
        if self.kind == "date":
            return parsing.days(labels, self.style or "%Y-%m-%d")
        return parsing.hours(labels)


NUMBER, TEXT = Reading("number"), Reading("text")
POINT, COMMA = Reading("number", "."), Reading("number", ",")
_BY_DTYPE = {"b": Reading("boolean"), "M": Reading("date"), "m": Reading("time")}

#: Counts over a column, under a `Reading` (the cells that it can read) or one of a few words.
Evidence = dict[object, int]


def _present(column: Text, gaps: frozenset[str], options: Format) -> Array:
    marks = gaps.union(options.na)
    return np.array([label.strip() not in marks for label in column.labels], bool)


def _candidates(options: Format) -> list[Reading]:
    from slopewise.tables.parsing import DATE_ORDERS, date_order

    given = [date_order(options.date_format)] if options.date_format else []
    dates = [Reading("date", order) for order in dict.fromkeys([*given, *DATE_ORDERS])]
    marks = [Reading("number", options.decimal)] if options.decimal else [POINT, COMMA]
    return [*dates[: len(given)], *marks, *dates[len(given) :], Reading("time")]


def evidence(column: Column, options: Format) -> Evidence:
    if not isinstance(column, Text):
        reading = _BY_DTYPE.get(column.dtype.kind, NUMBER)
        # An empty column of a frame or a chunk is stored as numbers, and must not count as such.
        empty = not len(column) or (column[0] != column[0] and (column != column).all())
        return {} if empty else {"cells": len(column), "typed": len(column), reading: len(column)}
    if column.declared:
        return {"cells": len(column.codes), "declared": 1}
    counts = column.counts()[:-1] * _present(column, GAPS, options)
    used = np.flatnonzero(counts)
    labels, counts = [column.labels[i] for i in used], counts[used]
    found: Evidence = {"cells": int(counts.sum()), "labels": len(labels)}
    glance = labels[:: len(labels) // GLANCE + 1] + [labels[i] for i in np.argsort(-counts)[:5]]
    figures = [label for label in glance if is_figure(label.strip())]
    if len(labels) > 20 and all(_MEASURE.fullmatch(label.strip()) for label in glance):
        found["measures"] = 1
    if not (figures or options.date_format):
        return found
    readings = [_BY_DTYPE["b"]]
    if options.date_format or any(label.strip().lower() not in _TRUTH for label in figures):
        readings += _candidates(options)
    values: dict[Reading, Array] = {}
    for reading in readings:
        plain = (
            reading.kind != "number"
            and not options.date_format
            and POINT in values
            and not np.isnan(values[POINT]).any()
        )
        if not plain and not np.isnan(reading.parse(glance)).all():
            values[reading] = reading.parse(labels)
            found[reading] = int(counts[~np.isnan(values[reading])].sum())
    if numeric := [~np.isnan(v) for r, v in values.items() if r.kind == "number"]:
        from slopewise.tables.parsing import units

        readable = np.logical_or.reduce(numeric)
        found["numeric labels"] = int(readable.sum())
        signs = zip(units(labels), readable, labels, strict=True)
        found |= {("unit", sign): 1 for sign, fine, label in signs if fine and label.strip() != "0"}
        if len(numeric) == 2:
            found["differ"] = int((np.abs(values[POINT] - values[COMMA]) > 0).any())
            found["commas"] = any("," in label for label in labels)
    return found


def settle(
    parts: Parts[Part],
    table: Table,
    as_text: Collection[str],
    notes: Notes,
    trained: dict[str, Reading] | None = None,
) -> dict[str, Reading]:
    """The reading of each column. A model's `trained` readings fix the kind, and break ties."""
    options, trained = table.format, trained or {}
    wordy = set(as_text) | {name for name, reading in trained.items() if reading == TEXT}
    found = parts.reduce(
        lambda part: {
            n: {} if n in wordy else evidence(c, options) for n, c in part.columns.items()
        }
    )
    # The decimal marks that some column can only be read with.
    marks = {
        mark
        for one in found.values()
        for mark, other in ((POINT, COMMA), (COMMA, POINT))
        if one.get(mark, 0) > one.get(other, 0)
        and 2 * one[mark] > one["cells"]
        and not options.decimal
    }
    readings = {}
    for name, one in found.items():
        best = [TEXT] if name in wordy else _best(one, options, trained.get(name))
        if len(best) > 1:
            best = [_break_tie(name, best, one, marks, table, notes)]
        readings[name] = best[0]
        signs = sorted(key[1] for key in one if type(key) is tuple)
        if best[0].kind == "number" and len(signs) > 1 + ("%" not in signs and "" in signs):
            raise InputError(
                f'{table.title}: column "{name}" mixes units '
                f"({listing(s or 'none' for s in signs)}). "
                "Convert its cells to one unit."
            )
        if best[0] == TEXT and one.get("measures"):
            notes.warn(
                f'Column "{name}" seems to hold numbers with a unit, and was read as text. Remove '
                "the unit from its cells."
            )
    return readings


def _best(found: Evidence, options: Format, trained: Reading | None) -> list[Reading]:
    """The readings that make sense of the most cells."""
    cells, typed = found.get("cells", 0), found.get("typed", 0)
    if found.get(NUMBER) == cells and not trained:
        return [NUMBER]
    if found.get("declared"):
        return [trained or TEXT]
    scores = {key: count for key, count in found.items() if isinstance(key, Reading)}
    if trained:
        scores = {key: count for key, count in scores.items() if key.kind == trained.kind}
    for reading in scores:
        scores[reading] += scores.get(Reading(reading.kind), 0) * bool(reading.style)
    most = max(scores.values(), default=0)
    if (
        trained
        and not options.decimal
        and not options.date_format
        and scores.get(trained, 0) == most
    ):
        return [trained]
    numeric = found.get("numeric labels", 0)
    mostly = 2 * most > cells or (numeric >= 10 and found["labels"] - numeric <= 3)
    if not most or not (mostly or trained):
        return [trained or (TEXT if cells else NUMBER)]
    best = [reading for reading, score in scores.items() if score == most]
    best = [reading for reading in best if reading.kind == best[0].kind]
    if typed == cells or (best[0].kind == "number" and not found.get("differ")):
        return [NUMBER if len(best) > 1 and best[0].kind == "number" else best[0]]
    if best[0].kind == "date" and options.date_format:
        return best[:1]
    return [reading for reading in best if reading.style] or best


def _break_tie(
    name: str, best: list[Reading], found: Evidence, marks: set[Reading], table: Table, notes: Notes
) -> Reading:
    if best[0].kind == "date":
        first, second = (reading.style.replace("-", "/") for reading in best[:2])
        raise InputError(
            f'{table.title}: the dates in column "{name}" can be read day first or month first. '
            f"Say which with {option('date_format', first)} or {option('date_format', second)}."
        )
    if len(marks) == 1:
        return next(iter(marks))
    if table.separator == ",":  # where the comma is the decimal mark, files use semicolons
        notes.append(
            f'Took the commas in column "{name}" as thousands marks. If they are decimal, pass '
            f"{option('decimal', ',')}."
        )
        return POINT
    if table.separator != ";" and not marks and not found.get("commas"):
        return POINT
    raise InputError(
        f'{table.title}: the numbers in column "{name}" are ambiguous: a mark before three digits '
        "may be "
        f"decimal or thousands. Name the decimal mark with {option('decimal', '.')} or "
        f"{option('decimal', ',')}."
    )


def as_text(column: Column) -> Text:
    if isinstance(column, Text):
        return column
    distinct, codes = np.unique(to_host(column), return_inverse=True)
    present = distinct == distinct  # gaps sort last
    labels = [
        label_of(value)
        for value in (
            distinct[present].tolist() if distinct.dtype.kind in "biuf" else distinct[present]
        )
    ]
    return Text(np.where(present[codes], codes, -1), labels)


def _na_numbers(options: Format, reading: Reading) -> list[float]:
    if not options.na or reading.kind != "number":
        return []
    values = (COMMA if any("," in mark for mark in options.na) else POINT).parse(list(options.na))
    return [value for value in values if value == value]


def typed(part: Part, readings: dict[str, Reading], options: Format) -> Part:
    """The part with text for text columns and numbers for all others, and gaps marked in both."""
    columns = {name: _typed(part, name, reading, options) for name, reading in readings.items()}
    return part.changed(columns=part.columns | columns)


def _typed(part: Part, name: str, reading: Reading, options: Format) -> Column:
    column = part.columns[name]
    if reading == TEXT:
        column = as_text(column)
        present = _present(column, TEXT_GAPS, options)
        if present.all():
            return column
        labels = [label for label, kept in zip(column.labels, present, strict=True) if kept]
        return Text(
            column.spread(np.where(present, present.cumsum() - 1, -1), -1), labels, column.declared
        )

    holds = "true or false" if reading.kind == "boolean" else f"{reading.kind}s"
    if isinstance(column, Text):
        text, present = column, _present(column, GAPS, options)
        values = np.where(present, reading.parse(text.labels), np.nan)
        if (stray := text.spread(np.isnan(values) & present, False)).any():
            cell = part.cell(name, stray.argmax()).strip()[:80]
            raise InputError(
                f'{part.place(stray.argmax())}: column "{name}" holds {holds}, but this cell is '
                f'"{cell}".\n'
                f"Correct the cell, or treat it as missing with {option('na', cell)}, "
                f"or the column as text with {option('categorical', name)}."
            )
        column = text.spread(values, np.nan)
    elif column.dtype.kind in "mM" or reading.kind in ("date", "time"):
        kind = _BY_DTYPE.get(column.dtype.kind, NUMBER).kind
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
