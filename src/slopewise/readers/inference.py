"""What each column holds, inferred from all its cells in all the parts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress, filterfalse, islice

import numpy as np

from slopewise.data.parts import Local, Parts
from slopewise.errors import InputError, Notes, listing, option
from slopewise.readers.cells import COMMA, NUMBER, POINT, TEXT, ColumnType
from slopewise.readers.digit_dates import FIRST_CELLS, cannot_be_dates, find_digit_dates
from slopewise.readers.evidence import FEW_LABELS, Evidence, TextEvidence, gather_evidence
from slopewise.readers.table import Format, Part, Table

#: However often its words recur, a column holds numbers if it has this many different ones and
#: no more than this many different words, which are then marks such as "unknown".
MANY_NUMBERS = 10
FEW_WORDS = 3
#: Levels such as "36 months" are no more than this many, and repeat.
MAX_FLAGGED_LEVELS = 12

_UNIT_NAMES = {"%": "% (25% is 0.25)", "": "plain numbers"}
_NO_TEXT = TextEvidence()


def infer_types(
    parts: Parts[Part],
    table: Table,
    verbatim: Collection[str],
    notes: Notes,
    trained: dict[str, ColumnType] | None = None,
) -> dict[str, ColumnType]:
    """The type of each column. A model's `trained` types fix the kind, and break ties."""
    trained = trained or {}
    non_numbers = {name for name, known in trained.items() if known.kind != "number"}
    text_names = {name for name in non_numbers if trained[name] == TEXT}.union(verbatim)
    hints = _Hints.of(table, trained, text_names)

    types: dict[str, ColumnType] = {}
    plain_numbers: set[str] = set()
    if isinstance(parts, Local) and len(parts.items) == 1 and not hints.delimited:
        (part,) = parts.items
        types = dict.fromkeys(part.columns, NUMBER)
        plain_numbers = _plain_numbers(part, table.format) - text_names - non_numbers

    columns = parts.reduce(lambda part: _examine(part, hints, skipped=plain_numbers))
    decimal_marks = set(filter(None, map(_decimal_mark, columns.values())))
    for name, evidence in columns.items():
        types[name] = _ColumnChoice(name, evidence, hints, table, notes).choose(decimal_marks)
    if table.format.date_format and not trained:
        _warn_if_unused(hints, types, notes)
    return types


@dataclass
class _Hints:
    """What is known about the columns before their cells are seen. It may go to a Dask worker."""

    options: Format
    delimited: bool
    trained: dict[str, ColumnType]
    #: The columns that must be text, and those that the user wants as numbers.
    text_names: set[str]
    numeric_names: set[str]
    #: Those that may be dates of digits alone, as an array or a target beside the table may not.
    datable_names: set[str]
    #: The ways to apply the user's date format.
    given_styles: list[str]

    @classmethod
    def of(cls, table: Table, trained: dict[str, ColumnType], text_names: set[str]) -> _Hints:
        numeric_names = table.numeric
        datable_names = set()
        if table.kind in ("named", "headerless"):
            datable_names = set(table.names) - numeric_names
        return cls(
            options=table.format,
            delimited=table.separator is not None,
            trained=trained,
            text_names=text_names,
            numeric_names=numeric_names,
            datable_names=datable_names,
            given_styles=_date_styles(table.format),
        )

    def date_styles(self, name: str) -> list[str]:
        """The user's, and then the one that the column had in training."""
        known = self.trained.get(name)
        if known and known.kind == "date" and known.style and known.style not in self.given_styles:
            return [*self.given_styles, known.style]
        return self.given_styles

    def may_be_dates(self, name: str) -> bool:
        if name in self.trained:
            return self.trained[name].kind == "date"
        return name in self.datable_names


def _date_styles(options: Format) -> list[str]:
    if not options.date_format:
        return []
    from slopewise.readers.parsing import date_styles

    return date_styles(options.date_format)


def _plain_numbers(part: Part, options: Format) -> set[str]:
    """The columns that came as numbers, and whose first rows show that they are nothing else."""
    if not part.length:
        return set()
    names = part.run_names()
    heads = []  # each of (columns, rows)
    if part.run and names:
        heads.append(part.run.array[:FIRST_CELLS].T)
    for name, column in islice(part.columns.items(), len(names), None):
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
            names.append(name)
            heads.append(column[np.newaxis, :FIRST_CELLS])
    if not heads:
        return set()
    is_plain = cannot_be_dates(np.concatenate(heads).T, options)
    return set(compress(names, is_plain.tolist()))


def _examine(part: Part, hints: _Hints, skipped: set[str]) -> dict[str, Evidence]:
    found = {}
    for name in filterfalse(skipped.__contains__, part.columns):
        if name in hints.text_names:
            found[name] = Evidence()
            continue
        column = part.columns[name]
        styles = hints.date_styles(name)
        found[name] = gather_evidence(column, hints.options, styles, delimited=hints.delimited)
        if hints.may_be_dates(name):
            found[name].digit_dates = find_digit_dates(name, column, hints.options, styles)
    return found


def _decimal_mark(evidence: Evidence) -> ColumnType | None:
    """The one that a column shows beyond doubt, if any."""
    if evidence.has_points:
        return POINT
    with_point = evidence.readable.get(POINT, 0)
    with_comma = evidence.readable.get(COMMA, 0)
    if with_point == with_comma or 2 * max(with_point, with_comma) <= evidence.cells:
        return None
    if with_point > with_comma:
        return POINT
    return COMMA


def _warn_if_unused(hints: _Hints, types: dict[str, ColumnType], notes: Notes) -> None:
    if not any(column_type.style in hints.given_styles for column_type in types.values()):
        date_format = hints.options.date_format
        notes.warn(f'The date format "{date_format}" fits none of the columns that are used.')


class _ColumnChoice:
    """Chooses the type of one column, or refuses it as ambiguous."""

    def __init__(
        self, name: str, evidence: Evidence, hints: _Hints, table: Table, notes: Notes
    ) -> None:
        self.name = name
        self.evidence = evidence
        self.text = evidence.text or _NO_TEXT
        self.hints = hints
        self.trained = hints.trained.get(name)
        self.table = table
        self.notes = notes

    def choose(self, decimal_marks: set[ColumnType]) -> ColumnType:
        """`decimal_marks` are those that any of the table's columns shows."""
        if self.name in self.hints.text_names:
            return TEXT
        dates = self._as_digit_dates()
        if dates:
            return dates
        if self._came_as_numbers():
            return NUMBER
        chosen = self._best_type(decimal_marks)
        if chosen == NUMBER and decimal_marks == {COMMA}:  # whole so far, but new ones may not be
            chosen = COMMA
        if chosen.kind == "number" and self.evidence.text:
            chosen = chosen._replace(unit=self._unit())
        if self.hints.delimited or chosen.unit:
            self._warn_of_another_unit(chosen.unit)
        if chosen == TEXT:
            self._refuse_flagged_numbers()
        return chosen

    def _as_digit_dates(self) -> ColumnType | None:
        found = self.evidence.digit_dates
        if found is None:
            return None
        styles = self.hints.date_styles(self.name)
        expected = self.trained is not None
        return found.column_type(self.name, self.evidence.cells, styles, expected=expected)

    def _came_as_numbers(self) -> bool:
        """Whether a frame or a typed file holds only numbers here, and a model expects no other."""
        evidence = self.evidence
        if self.hints.delimited or evidence.text or evidence.declared:
            return False
        return list(evidence.readable) == [NUMBER] and (self.trained or NUMBER).kind == "number"

    def _best_type(self, decimal_marks: set[ColumnType]) -> ColumnType:
        expected = self.trained
        if expected is None and self.name in self.hints.numeric_names:
            expected = NUMBER
        best = self._types_that_read_most(expected)
        if best[0].kind == "number" and expected is None:
            reason = self._reason_for_levels()
            if reason:
                self.notes.append(f'Column "{self.name}" was read as levels, since {reason}.')
                return TEXT
        if len(best) == 1:
            return best[0]
        return self._break_tie(best, decimal_marks)

    def _types_that_read_most(self, expected: ColumnType | None) -> list[ColumnType]:
        """All of one kind, which is that of `expected` if there is one."""
        cells = self.evidence.cells
        if expected is None and (not cells or self.evidence.readable.get(NUMBER) == cells):
            return [NUMBER]
        scores = self._scores(expected)
        most = max(scores.values(), default=0)
        if not most or self.evidence.declared:
            return [expected or TEXT]
        numbers = self.text.numeric_labels
        has_few_words = numbers >= MANY_NUMBERS and self.text.labels - numbers <= FEW_WORDS
        if expected is None and 2 * most <= cells and not has_few_words:
            return [TEXT]

        best = [column_type for column_type, score in scores.items() if score == most]
        for style in self.hints.given_styles:  # the user's date format wins a tie
            if ColumnType("date", style) in best:
                return [ColumnType("date", style)]
        best = [column_type for column_type in best if column_type.kind == best[0].kind]
        if best[0].kind == "number" and len(best) > 1 and not self.text.marks_disagree:
            return [NUMBER]
        return [column_type for column_type in best if column_type.style] or best

    def _scores(self, expected: ColumnType | None) -> dict[ColumnType, int]:
        """The cells that each type reads. Those that came typed suit every style of their kind."""
        readable = self.evidence.readable
        scores = {}
        for column_type, count in readable.items():
            if not count or (expected and column_type.kind != expected.kind):
                continue
            scores[column_type] = count
            if column_type.style:
                scores[column_type] += readable.get(ColumnType(column_type.kind), 0)
        return scores

    def _reason_for_levels(self) -> str | None:
        """Why cells that spell numbers are labels all the same, if they are."""
        if self.text.has_leading_zeros and len(self.text.digit_lengths) == 1:
            return "its numbers are padded with zeros, as codes are"
        if self.name in self.table.untyped or self.table.format.decimal:
            return None
        if 0 < len(self.text.first_labels) <= min(FEW_LABELS, self.evidence.cells / 2):
            return "it is typed as text and has few values"
        return None

    def _break_tie(self, best: list[ColumnType], decimal_marks: set[ColumnType]) -> ColumnType:
        """Between two decimal marks, or between orders of a date."""
        if best[0].kind == "number" and len(decimal_marks) == 1:
            (mark,) = decimal_marks
            return mark
        for column_type in best:
            # Whether the year is %Y or %y, the order of the fields holds.
            if self.trained and column_type.style.lower() == self.trained.style.lower():
                return column_type
        if best[0].kind == "date":
            formats = [option("date_format", date.style.replace("-", "/")) for date in best]
            raise InputError(
                f'{self.table.title}: the dates in column "{self.name}" can be read day first or '
                f"month first. Say which with {formats[0]} or {formats[1]}."
            )
        if self.table.separator == ",":  # where the comma is the decimal mark, files use semicolons
            if self.text.has_commas:
                self.notes.append(
                    f'Took the commas in column "{self.name}" as thousands marks. If they are '
                    f"decimal, pass {option('decimal', ',')}."
                )
            return POINT
        hints_at_comma = self.table.separator == ";" or decimal_marks
        if not self.text.has_commas and (self.trained or not hints_at_comma):
            return POINT
        raise InputError(
            f'{self.table.title}: the numbers in column "{self.name}" are ambiguous: a mark before '
            "three digits may be decimal or thousands. Name the decimal mark with "
            f"{option('decimal', '.')} or {option('decimal', ',')}."
        )

    def _unit(self) -> str:
        """The one currency or percent sign of the column's numbers, or ""."""
        units = set(self.text.units)
        if "%" not in units:
            units.discard("")  # a currency sign may well be written on some rows only
        if len(units) > 1:
            mixed = listing(sorted(unit or "none" for unit in units))
            raise InputError(
                f'{self.table.title}: column "{self.name}" mixes units ({mixed}). Convert its '
                "cells to one unit."
            )
        return next(iter(units), "")

    def _warn_of_another_unit(self, unit: str) -> None:
        """A currency sign may come and go, but a percent sign changes the numbers."""
        if self.trained is None or not self.evidence.cells or unit == self.trained.unit:
            return
        units = self.trained.unit, unit
        if "%" in units or all(units):
            before, now = (_UNIT_NAMES.get(sign, sign) for sign in units)
            self.notes.warn(
                f'Column "{self.name}" was in {before} in training, but is in {now} here.'
            )

    def _refuse_flagged_numbers(self) -> None:
        """Levels such as "36 months" or "12A" are few and repeat, or have many unspaced flags."""
        flags = self.text.flags
        cells = self.evidence.cells
        if 2 * sum(flags.values()) <= cells:
            return
        labels = len(self.text.first_labels)
        rarely_repeat = labels > max(0.7 * cells, 3)
        if labels <= MAX_FLAGGED_LEVELS and not rarely_repeat:
            return
        flag = max(flags, key=lambda flag: flags[flag])
        is_spaced = flag != flag.strip()
        if len(flags) == 1 or (is_spaced and 2 * len(flags) <= labels):
            raise InputError(
                f'{self.table.title}: most cells of column "{self.name}" are a number followed by '
                f'a flag or unit, such as "{flag.strip()}". Remove that from the cells, leave the '
                f"column out with {option('drop', self.name)}, or pass "
                f"{option('categorical', self.name)}."
            )
