"""What each column holds, inferred from all its cells in all the parts."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, listing, option
from slopewise.readers import digit_dates
from slopewise.readers.cells import BY_DTYPE, COMMA, NUMBER, POINT, TEXT, TRUTH, ColumnType, present
from slopewise.readers.marks import MISSING, TEXT_MISSING, is_figure
from slopewise.readers.table import Column, Format, Part, Table, Text

#: A number with a flag or a unit, such as "125 b" or "12kg".
_FLAGGED = re.compile(r"[-+~<>]?\s*[.,]?\d[\d.,]*(\s*(?:[^\W\d]{1,5}|\*+|\([a-z]\)))")
_DECIMAL_COMMA = re.compile(r"^\W*[\d.]+,(\d\d?|\d{4,})\W*$")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?([1-9]\d{0,2}\.\d{3}|\d+)")  # 1.234 may be over a thousand
#: A column that is typed as text is believed, though it spells numbers, up to this many values.
FEW_LABELS = 20
#: How many labels are looked at to see whether a column can be anything but words.
SAMPLED_LABELS = 100

#: Counts over a column, under a `ColumnType` (the cells that it can read) or one of a few words.
Evidence = dict[Any, int]


def evident_numbers(
    table: Table, sample: dict[str, set[str]], verbatim: Collection[str]
) -> dict[str, tuple[Any, str, bool]]:
    """The columns of a text file whose first cells leave `infer_types` no doubt as long as the rest
    parse alike. For each: its Polars type, its mark for a missing value, and whether the parser may
    convert it, which would lose the zeros of a code."""
    import polars as pl

    options, found = table.format, {}
    commas = any(map(_DECIMAL_COMMA.search, set().union(*sample.values())))
    for name, seen in sample.items():
        cells = seen - TEXT_MISSING
        if name in verbatim or options.date_format or not all(map(_PLAIN.fullmatch, cells or "?")):
            continue
        points = (table.separator == "," and not commas) or not all(map(_GROUPED.fullmatch, cells))
        floats = points and options.decimal != ","
        if floats or not any("." in cell for cell in cells):
            mark = min(seen & TEXT_MISSING - {""}, default="NA")
            code = all(map(str.isdigit, cells)) and min(map(len, cells)) == max(2, *map(len, cells))
            found[name] = pl.Float64 if floats else pl.Int64, mark, not code
    return found


def _given_styles(options: Format) -> list[str]:
    if not options.date_format:
        return []
    from slopewise.readers.parsing import date_styles

    return date_styles(options.date_format)


def _candidates(options: Format, styles: list[str]) -> list[ColumnType]:
    """In the order in which they win a tie."""
    from slopewise.readers.parsing import DATE_ORDERS

    given = [ColumnType("date", style) for style in styles]
    dates = [ColumnType("date", order) for order in DATE_ORDERS if order not in styles]
    marks = [ColumnType("number", options.decimal)] if options.decimal else [POINT, COMMA]
    return [*marks, *given, *dates, ColumnType("time")]


def evidence(column: Column, options: Format, delimited: bool, styles: list[str]) -> Evidence:
    """`styles` are those of dates that an option or a model gives."""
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
    some = labels[:: len(labels) // SAMPLED_LABELS + 1] + [
        labels[i] for i in np.argsort(-counts)[:5]
    ]
    figures = [label for label in some if is_figure(label.strip())]
    cells = [label.strip() for label in labels]
    found |= {("label", cell): 1 for cell in cells[: FEW_LABELS + 1]}
    if any(_FLAGGED.fullmatch(label.strip()) for label in some):
        for flagged, count in zip(map(_FLAGGED.fullmatch, cells), counts.tolist(), strict=True):
            key = "flag", flagged and flagged[1]
            found[key] = found.get(key, 0) + count
    if not (figures or styles):
        return found
    digits = all(cell.isascii() and cell.isdigit() for cell in cells)
    found |= {("digits", len(cell) * digits): 1 for cell in cells}
    found["padded"] = digits and any(cell[0] == "0" != cell for cell in cells)
    readings = [BY_DTYPE["b"]]
    if styles or any(label.strip().lower() not in TRUTH for label in figures):
        readings += _candidates(options, styles)
    values: dict[ColumnType, Array] = {}
    for reading in readings:
        plain = (
            reading.kind != "number"
            and reading.style not in styles
            and POINT in values
            and not np.isnan(values[POINT]).any()
        )
        if not plain and not np.isnan(reading.parse(some)).all():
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
    verbatim: Collection[str],
    notes: Notes,
    trained: dict[str, ColumnType] | None = None,
) -> dict[str, ColumnType]:
    """The type of each column. A model's `trained` types fix the kind, and break ties."""
    options, trained, delimited = table.format, trained or {}, table.separator is not None
    wordy = set(verbatim) | {name for name, reading in trained.items() if reading == TEXT}

    numeric, given = table.numeric, _given_styles(options)
    # Only the columns of a table can be dates that are written as digits.
    datable = set(table.names) - numeric if table.kind in ("named", "headerless") else set()

    def styles_of(name: str) -> list[str]:
        known = trained.get(name)
        if known and known.kind == "date" and known.style and known.style not in given:
            return [*given, known.style]
        return given

    def on_part(part: Part) -> tuple[dict[str, Evidence], dict[str, Evidence]]:
        found: dict[str, Evidence] = {}
        as_digits: dict[str, Evidence] = {}
        for name, column in part.columns.items():
            if name in wordy:
                found[name] = {}
                continue
            styles, known = styles_of(name), trained.get(name)
            found[name] = evidence(column, options, delimited, styles)
            may_be_dates = known.kind == "date" if known else name in datable
            if may_be_dates and (dates := digit_dates.evidence(name, column, options, styles)):
                as_digits[name] = dates
        return found, as_digits

    found, as_digits = parts.reduce(on_part)
    marks = {
        mark
        for seen in found.values()
        if (delimited or len(seen) > 3) and (mark := _only_mark(seen))
    }
    readings: dict[str, ColumnType] = {}
    for name, seen in found.items():
        known = trained.get(name)
        if name in as_digits:
            counted = as_digits[name] | {"cells": seen.get("cells", 0)}
            dates = digit_dates.reading(name, counted, styles_of(name), bool(known))
            if dates:
                readings[name] = dates
                continue
        if (
            NUMBER in seen
            and len(seen) == 3
            and not delimited
            and (known or NUMBER).kind == "number"
        ):
            readings[name] = NUMBER
            continue
        expected = NUMBER if name in numeric and not known else known
        best = [TEXT] if name in wordy else _best(seen, given, expected)
        if best[0].kind == "number" and not expected and _is_code(name, seen, table, notes):
            best = [TEXT]
        reading = (
            best[0] if len(best) == 1 else _break_tie(name, best, seen, marks, known, table, notes)
        )
        if reading == NUMBER and marks == {COMMA}:  # whole numbers so far, but new ones may not be
            reading = COMMA
        if reading.kind == "number" and "labels" in seen:
            reading = reading._replace(unit=_unit(name, seen, table))
        if known and seen and (delimited or reading.unit):
            _compare_units(name, known.unit, reading.unit, notes)
        if reading == TEXT:
            _refuse_flags(name, seen, table)
        readings[name] = reading
    if options.date_format and not trained:
        _note_unused_format(options.date_format, readings, notes)
    return readings


def _note_unused_format(date_format: str, readings: dict[str, ColumnType], notes: Notes) -> None:
    from slopewise.readers.parsing import date_styles

    if not any(reading.style in date_styles(date_format) for reading in readings.values()):
        notes.warn(f'The date format "{date_format}" fits none of the columns that are used.')


def _counts(found: Evidence, topic: str) -> dict[Any, int]:
    return {key[1]: n for key, n in found.items() if type(key) is tuple and key[0] == topic}


def _is_code(name: str, found: Evidence, table: Table, notes: Notes) -> bool:
    """Whether cells that spell numbers are labels all the same."""
    if found.get("padded") and len(_counts(found, "digits")) == 1:
        why = "its numbers are padded with zeros, as codes are"
    else:
        labels, typed = len(_counts(found, "label")), name not in table.untyped
        if (
            not typed
            or table.format.decimal
            or not 0 < labels <= min(FEW_LABELS, found["cells"] / 2)
        ):
            return False
        why = "it is typed as text and has few values"
    notes.append(f'Column "{name}" was read as levels, since {why}.')
    return True


def _refuse_flags(name: str, found: Evidence, table: Table) -> None:
    """Levels such as "36 months" or "12A" are few and repeat, or have many flags and no space."""
    flags, labels = _counts(found, "flag"), len(_counts(found, "label"))
    flags.pop(None, None)
    varied = flags and (labels > 12 or labels > max(0.7 * found["cells"], 3))
    if varied and 2 * sum(flags.values()) > found["cells"]:
        flag = max(flags, key=flags.__getitem__)
        if len(flags) == 1 or (flag != flag.strip() and 2 * len(flags) <= labels):
            raise InputError(
                f'{table.title}: most cells of column "{name}" are a number followed by a flag or '
                f'unit, such as "{flag.strip()}". Remove that from the cells, leave the column out '
                f"with {option('drop', name)}, or pass {option('categorical', name)}."
            )


def _only_mark(found: Evidence) -> ColumnType | None:
    """The decimal mark that a column shows beyond doubt."""
    if found.get("points"):
        return POINT
    point, comma = found.get(POINT, 0), found.get(COMMA, 0)
    if point == comma or 2 * max(point, comma) <= found["cells"]:
        return None
    return POINT if point > comma else COMMA


def _best(found: Evidence, given: list[str], trained: ColumnType | None) -> list[ColumnType]:
    """The readings that make sense of the most cells. A `given` style of dates wins a tie."""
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
    for style in given:
        if ColumnType("date", style) in best:
            return [ColumnType("date", style)]
    best = [reading for reading in best if reading.kind == best[0].kind]
    if best[0].kind == "number" and len(best) > 1 and not found.get("differ"):
        return [NUMBER]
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
    signs = set(_counts(found, "unit"))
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
