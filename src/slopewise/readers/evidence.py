"""Counts over a column's cells, from which its type is inferred. Those of its parts add up."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import add
from slopewise.readers.cells import BOOLEAN, COMMA, POINT, TRUTH, ColumnType, present, type_of
from slopewise.readers.digit_dates import DigitDates
from slopewise.readers.marks import MISSING, is_figure
from slopewise.readers.table import Column, Format, Text

#: A number with a flag or a unit, such as "125 b" or "12kg".
_FLAGGED = re.compile(r"[-+~<>]?\s*[.,]?\d[\d.,]*(\s*(?:[^\W\d]{1,5}|\*+|\([a-z]\)))")
#: A column that is typed as text is believed, though it spells numbers, up to this many values.
FEW_LABELS = 20
#: Whether a column can be anything but words is seen from this many labels at even steps, and
#: from its commonest ones.
SAMPLED_LABELS = 100
COMMONEST_LABELS = 5
#: A fraction among this many numbers that a text file's parser has read shows its decimal point.
FIRST_NUMBERS = 200


@dataclass
class TextEvidence:
    """What the spellings show. A label counts once for each part that has it."""

    labels: int = 0
    numeric_labels: int = 0
    #: Enough of the labels to tell whether there are more than `FEW_LABELS`.
    first_labels: set[str] = field(default_factory=set)
    #: How many cells are a number followed by each flag or unit.
    flags: dict[str, int] = field(default_factory=dict)
    #: The lengths of the labels of a part that holds only digits, and 0 for other figures.
    digit_lengths: set[int] = field(default_factory=set)
    has_leading_zeros: bool = False
    #: The currency and percent signs of the numbers, with "" for a number without one.
    units: set[str] = field(default_factory=set)
    #: Where both decimal marks make sense of some cells: whether they give different numbers.
    marks_disagree: bool = False
    has_commas: bool = False

    def __add__(self, other: TextEvidence) -> TextEvidence:
        return TextEvidence(
            labels=self.labels + other.labels,
            numeric_labels=self.numeric_labels + other.numeric_labels,
            first_labels=self.first_labels | other.first_labels,
            flags=add(self.flags, other.flags),
            digit_lengths=self.digit_lengths | other.digit_lengths,
            has_leading_zeros=self.has_leading_zeros or other.has_leading_zeros,
            units=self.units | other.units,
            marks_disagree=self.marks_disagree or other.marks_disagree,
            has_commas=self.has_commas or other.has_commas,
        )


@dataclass
class Evidence:
    cells: int = 0
    #: How many of them each type can read. Those that came typed are under a type without a style.
    readable: dict[ColumnType, int] = field(default_factory=dict)
    #: Whether a text file's parser has read fractions with a decimal point.
    has_points: bool = False
    #: Whether the source says that the cells are labels.
    declared: bool = False
    #: None unless some of the cells came as text, or look like dates of digits alone.
    text: TextEvidence | None = None
    digit_dates: DigitDates | None = None

    def __add__(self, other: Evidence) -> Evidence:
        return Evidence(
            cells=self.cells + other.cells,
            readable=add(self.readable, other.readable),
            has_points=self.has_points or other.has_points,
            declared=self.declared or other.declared,
            text=add(self.text, other.text),
            digit_dates=add(self.digit_dates, other.digit_dates),
        )


def gather_evidence(
    column: Column, options: Format, date_styles: list[str], *, delimited: bool
) -> Evidence:
    """`date_styles` are those that an option or a model gives."""
    if not isinstance(column, Text):
        return _of_array(column, delimited=delimited)
    if column.declared:
        return Evidence(cells=len(column.codes), declared=True)
    return _of_text(column, options, date_styles)


def _of_array(column: Array, *, delimited: bool) -> Evidence:
    # An empty column of a frame or a chunk is stored as numbers, and must not count as such.
    if not len(column) or (column[0] != column[0] and (column != column).all()):
        return Evidence()
    evidence = Evidence(len(column), {type_of(column): len(column)})
    if delimited:
        first = column[:FIRST_NUMBERS]
        evidence.has_points = bool((first > np.floor(first)).any())
    return evidence


def _of_text(column: Text, options: Format, date_styles: list[str]) -> Evidence:
    counts = np.where(present(column, MISSING, options), column.counts()[:-1], 0)
    used = np.flatnonzero(counts)
    counts = counts[used]
    labels = [column.labels[code].strip() for code in used]
    text = TextEvidence(len(labels), first_labels=set(labels[: FEW_LABELS + 1]))
    evidence = Evidence(int(counts.sum()), text=text)

    sample = labels[:: len(labels) // SAMPLED_LABELS + 1]
    sample += [labels[code] for code in np.argsort(-counts)[:COMMONEST_LABELS]]
    if any(map(_FLAGGED.fullmatch, sample)):
        text.flags = _count_flags(labels, counts)
    figures = list(filter(is_figure, sample))
    if not figures and not date_styles:
        return evidence

    if all(label.isascii() and label.isdigit() for label in labels):
        text.digit_lengths = set(map(len, labels))
        text.has_leading_zeros = any(label[0] == "0" and label != "0" for label in labels)
    else:
        text.digit_lengths = {0}
    candidates = [BOOLEAN]
    if date_styles or any(label.lower() not in TRUTH for label in figures):
        candidates += _candidate_types(options, date_styles)
    values = _parse_as_each(candidates, labels, sample, date_styles)
    for column_type, parsed in values.items():
        evidence.readable[column_type] = int(counts[~np.isnan(parsed)].sum())
    _add_number_evidence(text, labels, values)
    return evidence


def _count_flags(labels: list[str], counts: Array) -> dict[str, int]:
    flags: dict[str, int] = {}
    for flagged, count in zip(map(_FLAGGED.fullmatch, labels), counts.tolist(), strict=True):
        if flagged:
            flags[flagged[1]] = flags.get(flagged[1], 0) + count
    return flags


def _candidate_types(options: Format, date_styles: list[str]) -> list[ColumnType]:
    """In the order in which they win a tie."""
    from slopewise.readers.parsing import DATE_ORDERS

    numbers = [POINT, COMMA]
    if options.decimal:
        numbers = [ColumnType("number", options.decimal)]
    dates = [ColumnType("date", style) for style in dict.fromkeys([*date_styles, *DATE_ORDERS])]
    return [*numbers, *dates, ColumnType("time")]


def _parse_as_each(
    candidates: list[ColumnType], labels: list[str], sample: list[str], date_styles: list[str]
) -> dict[ColumnType, Array]:
    """The labels' values under each type that can read any of the sample."""
    values = {}
    are_all_numbers = False
    for candidate in candidates:
        if are_all_numbers and candidate.kind != "number" and candidate.style not in date_styles:
            continue
        if np.isnan(candidate.parse(sample)).all():
            continue
        values[candidate] = candidate.parse(labels)
        if candidate == POINT:
            are_all_numbers = not np.isnan(values[POINT]).any()
    return values


def _add_number_evidence(
    text: TextEvidence, labels: list[str], values: dict[ColumnType, Array]
) -> None:
    readings = [values[mark] for mark in (POINT, COMMA) if mark in values]
    if not readings:
        return
    from slopewise.readers.parsing import units

    is_number = ~np.isnan(readings).all(axis=0)
    text.numeric_labels = int(is_number.sum())
    for unit, counts_as_number, label in zip(units(labels), is_number, labels, strict=True):
        if counts_as_number and label != "0":  # zero is often written without its unit
            text.units.add(unit)
    if len(readings) == 2:
        text.marks_disagree = bool((np.abs(values[POINT] - values[COMMA]) > 0).any())
        text.has_commas = any("," in label for label in labels)
