"""What each column holds, settled from all its cells in all the parts."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, listing, option
from slopewise.readers.cells import BY_DTYPE, COMMA, NUMBER, POINT, TEXT, TRUTH, ColumnType, present
from slopewise.readers.marks import MISSING, is_figure
from slopewise.readers.table import Column, Format, Part, Table, Text

_MEASURE = re.compile(r"[-+~<>]?\s*[\d.,]+\s?[^\W\d]{1,5}")
#: How many labels are looked at to see whether a column can be anything but words.
GLANCE = 100

#: Counts over a column, under a `ColumnType` (the cells that it can read) or one of a few words.
Evidence = dict[object, int]


def _candidates(options: Format) -> list[ColumnType]:
    from slopewise.readers.parsing import DATE_ORDERS, date_order

    given = [date_order(options.date_format)] if options.date_format else []
    dates = [ColumnType("date", order) for order in dict.fromkeys([*given, *DATE_ORDERS])]
    marks = [ColumnType("number", options.decimal)] if options.decimal else [POINT, COMMA]
    return [*dates[: len(given)], *marks, *dates[len(given) :], ColumnType("time")]


def evidence(column: Column, options: Format, delimited: bool) -> Evidence:
    if not isinstance(column, Text):
        reading = BY_DTYPE.get(column.dtype.kind, NUMBER)
        # An empty column of a frame or a chunk is stored as numbers, and must not count as such.
        empty = not len(column) or (column[0] != column[0] and (column != column).all())
        points = delimited and bool((column[:200] > np.floor(column[:200])).any())
        return {} if empty else {"cells": len(column), "points": points, reading: len(column)}
    if column.declared:
        return {"cells": len(column.codes), "declared": 1}
    counts = column.counts()[:-1] * present(column, MISSING, options)
    used = np.flatnonzero(counts)
    labels, counts = [column.labels[i] for i in used], counts[used]
    found: Evidence = {"cells": int(counts.sum()), "labels": len(labels)}
    glance = labels[:: len(labels) // GLANCE + 1] + [labels[i] for i in np.argsort(-counts)[:5]]
    figures = [label for label in glance if is_figure(label.strip())]
    if len(labels) > 20 and all(_MEASURE.fullmatch(label.strip()) for label in glance):
        found["measures"] = 1
    if not (figures or options.date_format):
        return found
    readings = [BY_DTYPE["b"]]
    if options.date_format or any(label.strip().lower() not in TRUTH for label in figures):
        readings += _candidates(options)
    values: dict[ColumnType, Array] = {}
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
        from slopewise.readers.parsing import units

        readable = np.logical_or.reduce(numeric)
        found["numeric labels"] = int(readable.sum())
        signs = zip(units(labels), readable, labels, strict=True)
        found |= {("unit", sign): 1 for sign, fine, label in signs if fine and label.strip() != "0"}
        if len(numeric) == 2:
            found["differ"] = int((np.abs(values[POINT] - values[COMMA]) > 0).any())
            found["commas"] = any("," in label for label in labels)
    return found


def infer_types(
    parts: Parts[Part],
    table: Table,
    as_text: Collection[str],
    notes: Notes,
    trained: dict[str, ColumnType] | None = None,
) -> dict[str, ColumnType]:
    """The reading of each column. A model's `trained` readings fix the kind, and break ties."""
    options, trained, delimited = table.format, trained or {}, table.separator is not None
    wordy = set(as_text) | {name for name, reading in trained.items() if reading == TEXT}

    def on_part(part: Part) -> dict[str, Evidence]:
        return {
            n: {} if n in wordy else evidence(c, options, delimited)
            for n, c in part.columns.items()
        }

    found = parts.reduce(on_part)
    marks = {mark for one in found.values() if (mark := _only_mark(one))}
    readings = {}
    for name, one in found.items():
        known = trained.get(name)
        best = [TEXT] if name in wordy else _best(one, options, known)
        reading = (
            best[0] if len(best) == 1 else _break_tie(name, best, one, marks, known, table, notes)
        )
        if reading == NUMBER and marks == {COMMA}:  # whole numbers so far, but new ones may not be
            reading = COMMA
        if reading.kind == "number" and "labels" in one:
            reading = reading._replace(unit=_unit(name, one, table))
        if known and one and (delimited or reading.unit):
            _compare_units(name, known.unit, reading.unit, notes)
        if reading == TEXT and one.get("measures"):
            notes.warn(
                f'Column "{name}" seems to hold numbers with a unit, and was read as text. Remove '
                "the unit from its cells."
            )
        readings[name] = reading
    return readings


def _only_mark(found: Evidence) -> ColumnType | None:
    """The decimal mark that a column shows beyond doubt."""
    if found.get("points"):
        return POINT
    point, comma = found.get(POINT, 0), found.get(COMMA, 0)
    if point == comma or 2 * max(point, comma) <= found["cells"]:
        return None
    return POINT if point > comma else COMMA


def _best(found: Evidence, options: Format, trained: ColumnType | None) -> list[ColumnType]:
    """The readings that make sense of the most cells."""
    cells = found.get("cells", 0)
    if found.get(NUMBER) == cells and not trained:
        return [NUMBER]
    scores = {key: count for key, count in found.items() if isinstance(key, ColumnType) and count}
    if trained:
        scores = {key: count for key, count in scores.items() if key.kind == trained.kind}
    for reading in scores:  # cells that came typed agree with every style of their kind
        scores[reading] += scores.get(ColumnType(reading.kind), 0) * bool(reading.style)
    most, numeric = max(scores.values(), default=0), found.get("numeric labels", 0)
    mostly = 2 * most > cells or (numeric >= 10 and found["labels"] - numeric <= 3)
    if not most or found.get("declared") or not (mostly or trained):
        return [trained or (TEXT if cells else NUMBER)]
    best = [reading for reading, score in scores.items() if score == most]
    best = [reading for reading in best if reading.kind == best[0].kind]
    if best[0].kind == "number" and len(best) > 1 and not found.get("differ"):
        return [NUMBER]
    if best[0].kind == "date" and options.date_format:
        return best[:1]
    return [reading for reading in best if reading.style] or best


def _break_tie(
    name: str,
    best: list[ColumnType],
    found: Evidence,
    marks: set[ColumnType],
    trained: ColumnType | None,
    table: Table,
    notes: Notes,
) -> ColumnType:
    if best[0].kind == "number" and len(marks) == 1:
        return next(iter(marks))
    for reading in best:
        if trained and reading.style.lower() == trained.style.lower():  # %Y or %y, the order holds
            return reading
    if best[0].kind == "date":
        first, second = (option("date_format", one.style.replace("-", "/")) for one in best[:2])
        raise InputError(
            f'{table.title}: the dates in column "{name}" can be read day first or month first. '
            f"Say which with {first} or {second}."
        )
    if table.separator == ",":  # where the comma is the decimal mark, files use semicolons
        if found.get("commas"):
            notes.append(
                f'Took the commas in column "{name}" as thousands marks. If they are decimal, '
                f"pass {option('decimal', ',')}."
            )
        return POINT
    if not found.get("commas") and (trained or (table.separator != ";" and not marks)):
        return POINT
    raise InputError(
        f'{table.title}: the numbers in column "{name}" are ambiguous: a mark before three digits '
        f"may be decimal or thousands. Name the decimal mark with {option('decimal', '.')} or "
        f"{option('decimal', ',')}."
    )


def _unit(name: str, found: Evidence, table: Table) -> str:
    signs = {key[1] for key in found if type(key) is tuple}
    if "%" not in signs:
        signs.discard("")  # a currency sign may well be written on some rows only
    if len(signs) > 1:
        mixed = listing(sorted(sign or "none" for sign in signs))
        raise InputError(
            f'{table.title}: column "{name}" mixes units ({mixed}). Convert its cells to one unit.'
        )
    return signs.pop() if signs else ""


def _compare_units(name: str, then: str, now: str, notes: Notes) -> None:
    if then != now and ("%" in (then, now) or (then and now)):
        then, now = (
            unit.replace("%", "% (25% is 0.25)") or "plain numbers" for unit in (then, now)
        )
        notes.warn(f'Column "{name}" was in {then} in training, but is in {now} here.')
