"""Learning an `Encoding` from the training rows: its columns, levels, missing values and terms."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, listing, option, suggestion
from slopewise.readers.cells import TEXT, ColumnType
from slopewise.readers.table import Part
from slopewise.spec.evaluation import kind_of
from slopewise.spec.expressions import Name
from slopewise.spec.literals import compared_literals, with_typed_literals
from slopewise.spec.request import Request
from slopewise.spec.selection import Selection
from slopewise.spec.variables import TERM_FUNCTIONS
from slopewise.terms.base import Training
from slopewise.terms.coding import learn_terms
from slopewise.terms.encoding import Encoding, OccupiedCells
from slopewise.terms.inputs import MISSING_LEVEL, Input
from slopewise.terms.knots import learn_knots
from slopewise.terms.levels import MAX_LEVELS, Levels
from slopewise.terms.missing_codes import warn_of_missing_codes
from slopewise.terms.survey import (
    NumberSummary,
    Survey,
    incomplete_rows,
    is_usable,
    refuse_missing,
    survey,
    without_incomplete_rows,
)
from slopewise.terms.tally import Tally

MAX_FEATURES = 20_000_000


@dataclass(frozen=True)
class Learner:
    """`base` is the encoding with all that is known before the training rows are."""

    base: Encoding
    types: dict[str, ColumnType]
    selection: Selection
    request: Request
    #: The number of scores that each row gets.
    outputs: int

    def learn(
        self, parts: Parts[Part], all_rows: Parts[Part], notes: Notes
    ) -> tuple[Encoding, Parts[Part]]:
        """The encoding, and the parts with weight 0 on the rows that it leaves out.

        `all_rows` also has those that lack a target, which count in `scale` and `poly` as in R.
        """
        found = survey(parts, self.selection.inputs, self.types)
        selection = self._usable(parts, found, notes)
        names = selection.inputs
        warn_of_missing_codes(parts, self._ranges(parts, names, found), notes)
        holed = [name for name in names if found[name].missing]
        complete, dropping = self._complete_rows(parts, selection, holed, notes)
        if complete is not None:
            parts, found = complete, survey(complete, names, self.types)
            holed = [name for name in holed if found[name].missing and name not in dropping]
        inputs = {name: self._input(parts, name, found[name], notes) for name in names}
        filled = [name for name in holed if self.types[name] != TEXT]
        self._note_readings(names, holed, filled, notes)
        self._check_references(inputs)
        _warn_of_unmatched_labels(selection, inputs, notes)

        knots = learn_knots(parts, _curved(selection, inputs), self.outputs)
        training = Training(inputs, self.types, parts, all_rows, knots)
        terms = learn_terms(selection, filled, training, self.request.penalised)
        encoding = replace(self.base, inputs=list(inputs.values()), terms=terms)
        if encoding.feature_count > MAX_FEATURES:
            raise InputError(
                f"The levels and terms make {encoding.feature_count:,} features, and the limit is "
                f"{MAX_FEATURES:,}. Drop a column or a term."
            )
        if selection.terms and not self.request.penalised:
            encoding = replace(encoding, occupied_cells=_occupied_cells(encoding, parts))
        return encoding, parts

    def _usable(self, parts: Parts[Part], found: Survey, notes: Notes) -> Selection:
        """Without the plain terms of empty columns and identifiers."""
        selection = self.selection

        def keeps(name: str) -> bool:
            summary = found[name]
            if type(summary) is NumberSummary and summary.range[0] % 1 > 0:
                return True  # as most columns of a wide table are, it is neither empty nor whole
            return is_usable(parts, name, found[name], selection, notes)

        main = list(filter(keeps, selection.main))
        terms = [
            (first, *others)
            for first, *others in selection.terms
            if others or not isinstance(first, Name) or keeps(first.column)
        ]
        return replace(selection, main=main, terms=terms)

    def _complete_rows(
        self, parts: Parts[Part], selection: Selection, holed: list[str], notes: Notes
    ) -> tuple[Parts[Part] | None, list[str]]:
        """If rows are left out for missing values: the others, and the columns that did it."""
        missing = self.request.missing
        if missing == "auto" and (selection.has_smooth_terms or self.request.automatic):
            missing = "fill"
        if missing == "error" and holed:
            refuse_missing(parts, holed[0])
        dropping = [name for name in holed if missing == "drop" or self.types[name] != TEXT]
        if missing == "fill" or not dropping:
            return None, []
        incomplete = incomplete_rows(selection, dropping, self.types)
        return without_incomplete_rows(parts, incomplete, dropping, missing, notes), dropping

    def _ranges(
        self, parts: Parts[Part], names: list[str], found: Survey
    ) -> dict[str, tuple[float, float]]:
        """The least and greatest value of each input and target that holds plain numbers."""
        ranges = {}
        for name in names:
            summary = found[name]
            if isinstance(summary, NumberSummary) and self.types[name].kind == "number":
                ranges[name] = summary.range
        for target in self.base.targets:
            if target.reading.kind == "number" and target.column not in self.selection.derived:
                lows, highs = zip(*parts.gather(partial(_ends, target.column)), strict=True)
                ranges[target.column] = min(lows), max(highs)
        return ranges

    def _input(
        self, parts: Parts[Part], name: str, found: NumberSummary | Tally, notes: Notes
    ) -> Input:
        if isinstance(found, NumberSummary):
            if found.mean != found.mean:
                raise InputError(f'Column "{name}" is empty. Remove the terms that use it.')
            return Input(name, self.types[name], found.mean, range=found.range)
        if found.weights is None:  # the first look kept too few of its labels
            found = parts.reduce(partial(Tally.of, name=name, most=MAX_LEVELS))
        if found.weights is None:
            raise InputError(
                f'Column "{name}" has more than {MAX_LEVELS:,} levels, which is the limit. Leave '
                f"it out with {option('drop', name)}."
            )
        weights = found.levels(name, name in self.selection.categorical, notes)
        if found.missing:
            weights[MISSING_LEVEL] = weights.get(MISSING_LEVEL, 0) + found.missing
        levels = _baseline_first(name, list(weights), self.selection.reference.get(name))
        total = sum(weights.values())
        shares = tuple(weights[level] / total for level in levels)
        return Input(name, TEXT, levels=tuple(levels), shares=shares)

    def _note_readings(
        self, names: list[str], holed: list[str], filled: list[str], notes: Notes
    ) -> None:
        if filled:
            notes.warn(
                f"Filled the missing values in {listing(filled)} with the mean, and added a column "
                "that marks them."
            )
        texts = [name for name in holed if self.types[name] == TEXT]
        if texts:
            notes.append(f'The missing values in {listing(texts)} are the level "{MISSING_LEVEL}".')
        temporal = [name for name in names if self.types[name].kind in ("date", "time")]
        for kind, unit in (("date", "days since 1970-01-01"), ("time", "hours")):
            chosen = [name for name in temporal if self.types[name].kind == kind]
            if chosen:
                notes.append(f"Read the {kind}s in {listing(chosen)} as {unit}.")
        short = [name for name in temporal if "%y" in self.types[name].style]
        if short:
            notes.append(f"Took the two-digit years in {listing(short)} to lie from 1940 to 2039.")

    def _check_references(self, inputs: dict[str, Input]) -> None:
        for name in self.selection.reference:
            if self.request.automatic or name in self.selection.pooled:
                raise InputError(
                    "A pool keeps every level, so it has no reference. Leave that out."
                )
            if self.request.penalised:
                raise InputError(
                    "A penalised fit keeps every level, so it has no reference. Leave one of the "
                    "two out."
                )
            if not self._has_levels(name, inputs):
                raise InputError(
                    f'reference names "{name}", which is not a text column of the model. Add '
                    f"{option('categorical', name)}."
                )

    def _has_levels(self, name: str, inputs: dict[str, Input]) -> bool:
        """Whether it is a column of text or of true and false, or a test such as I(x > 5)."""
        if name in inputs:
            return self.types[name].kind in ("text", "boolean")
        for variable in self.selection.variables:
            if variable.name == name and not variable.is_call(*TERM_FUNCTIONS):
                return kind_of(with_typed_literals(variable, self.types), self.types) == "boolean"
        return False


def _warn_of_unmatched_labels(selection: Selection, inputs: dict[str, Input], notes: Notes) -> None:
    for variable in selection.variables:
        for name, literal in compared_literals(variable):
            levels = inputs[name].levels
            if levels and literal.label not in levels:
                notes.warn(
                    f'In "{variable.name}", column "{name}" has no level {literal.text}. '
                    f"{suggestion(literal.label, levels)}"
                )


def _ends(name: str, part: Part) -> tuple[float, float]:
    values = part.array(name) if part.weights is None else part.array(name)[part.weights > 0]
    return (float(values.min()), float(values.max())) if len(values) else (np.inf, -np.inf)


def _baseline_first(name: str, levels: list[str], baseline: object) -> list[str]:
    if baseline is None:
        return levels
    place = Levels(labels=levels).find(str(baseline))
    if place < 0:
        raise InputError(
            f'Column "{name}" has no level "{baseline}". {suggestion(baseline, levels)}'
        )
    return [levels[place], *levels[:place], *levels[place + 1 :]]


def _curved(selection: Selection, inputs: dict[str, Input]) -> list[Input]:
    names = {call.columns[0] for call in selection.variables if call.is_call("curve")}
    return [column for name, column in inputs.items() if name in names and column.range]


def _occupied_cells(encoding: Encoding, parts: Parts[Part]) -> tuple[OccupiedCells, ...]:
    """For each unpenalised product of factors that has an empty cell, those that are not."""
    products = {tuple(sorted(term.factors)) for term in encoding.groups if not term.is_smooth}
    found = []
    for names in sorted(names for names in products if len(names) > 1):
        inputs = [encoding.by_name[name] for name in names]
        sizes = [len(column.levels) for column in inputs]
        if math.prod(sizes) > MAX_FEATURES:
            continue
        occupied = np.flatnonzero(parts.reduce(partial(_cell_counts, inputs, sizes)))
        if len(occupied) < math.prod(sizes):
            found.append(OccupiedCells(names, occupied))
    return tuple(found)


def _cell_counts(inputs: list[Input], sizes: list[int], part: Part) -> np.ndarray:
    cells = np.ravel_multi_index([column.values(part) for column in inputs], sizes, mode="clip")
    return np.bincount(cells, part.weights, math.prod(sizes))
