"""Learning an `Encoding` from the training rows: which columns stay, their gaps and levels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slopewise.data.parts import Parts
from slopewise.encode.encoding import MISSING_LEVEL, Encoding, Input, Term
from slopewise.encode.levels import MAX_LEVELS, Lookup, Tally
from slopewise.encode.request import Request, Selection
from slopewise.encode.terms import Atom
from slopewise.errors import InputError, Notes, counted, listing, option, suggestion
from slopewise.readers.cells import TEXT, ColumnType
from slopewise.readers.table import Part, Text

#: Incomplete rows are left out as long as that costs no more than this share of them.
MAX_DROPPED = 0.05
MAX_FEATURES = 1_000_000


@dataclass
class Sums:
    """A number column's weighted sum, and the weight of its values and of its gaps."""

    total: float
    weight: float
    gaps: float

    @classmethod
    def of(cls, part: Part, name: str) -> Sums:
        values = part.array(name)
        weights = part.weights
        weight = float(part.length if weights is None else weights.sum())
        total = values.sum(dtype=float) if weights is None else np.dot(values, weights)
        if math.isfinite(total):
            return cls(float(total), weight, 0.0)
        part.require_finite(name)
        gap = np.isnan(values)
        lost = float(gap.sum() if weights is None else weights[gap].sum())
        rest = np.where(np.isfinite(values), values, 0.0)  # a row of weight 0 may be infinite
        kept = float((~gap).sum() if weights is None else weights[~gap].sum())
        return cls(float(rest.sum(dtype=float) if weights is None else rest @ weights), kept, lost)

    def __add__(self, other: Sums) -> Sums:
        return Sums(self.total + other.total, self.weight + other.weight, self.gaps + other.gaps)


def _survey(parts: Parts[Part], names: list[str]) -> dict[str, Any]:
    def on_part(part: Part) -> dict[str, Sums | Tally]:
        columns = ((name, part.columns[name]) for name in names)
        return {
            n: Tally.of(c, part.weights) if isinstance(c, Text) else Sums.of(part, n)
            for n, c in columns
        }

    return parts.reduce(on_part)


def learn(
    parts: Parts[Part],
    base: Encoding,
    readings: dict[str, ColumnType],
    selection: Selection,
    request: Request,
    notes: Notes,
) -> tuple[Encoding, Parts[Part]]:
    """The encoding, and the parts with weight 0 on the rows that it leaves out."""
    crossed = selection.crossed
    survey = _survey(parts, list(dict.fromkeys(selection.main + crossed)))
    main = [
        name for name in selection.main if _is_usable(parts, name, survey[name], selection, notes)
    ]
    names = list(dict.fromkeys(main + crossed))
    holed = [name for name in names if survey[name].gaps]
    if dropped := _columns_that_drop_rows(parts, holed, readings, request.missing, notes):
        parts = parts.map(lambda part: part.keeping(~part.incomplete(dropped)))
        survey = _survey(parts, names)

    inputs = [
        _input(name, readings[name], survey[name], selection.reference.get(name), notes)
        for name in names
    ]
    filled = [name for name in names if survey[name].gaps and readings[name] != TEXT]
    if filled:
        notes.warn(
            f"Filled the gaps in {listing(filled)} with the mean, and added a column that marks "
            "them."
        )
    if levelled := [name for name in names if survey[name].gaps and readings[name] == TEXT]:
        notes.append(
            f'The gaps in {listing(levelled)} are a level of their own, "{MISSING_LEVEL}".'
        )
    for kind, unit in (("date", "days since 1970-01-01"), ("time", "hours")):
        if these := [name for name in names if readings[name].kind == kind]:
            notes.append(f"Read the {kind}s in {listing(these)} as {unit}.")
    if short := [name for name in names if "%y" in readings[name].style]:
        notes.append(f"Took the two-digit years in {listing(short)} to lie from 1940 to 2039.")
    for name in selection.reference:
        if name not in names or readings[name] != TEXT:
            raise InputError(
                f'reference names "{name}", which is not a text column of the model. Add '
                f"{option('categorical', name)}."
            )

    encoding = replace(
        base, inputs=inputs, terms=_terms(main, filled, readings, selection, request)
    )
    for term in encoding.terms:
        for atom in term.atoms:
            if readings[atom.column] == TEXT and atom != Atom(atom.column):
                raise InputError(
                    f'The term "{term.name}" needs numbers, but "{atom.column}" holds text.'
                )
    if (size := sum(map(encoding.size, encoding.terms))) > MAX_FEATURES:
        raise InputError(
            f"The levels and terms make {size:,} features, and the limit is {MAX_FEATURES:,}. "
            "Drop a column or a term."
        )
    return encoding, parts


def _is_usable(
    parts: Parts[Part], name: str, found: Sums | Tally, selection: Selection, notes: Notes
) -> bool:
    if not (found.cells if isinstance(found, Tally) else found.weight):
        if name not in selection.unnamed:
            notes.warn(f'Left out column "{name}", which is empty.')
        return False
    if name in selection.named:
        return True
    if isinstance(found, Tally):
        all_differ = found.count == found.cells > 4 and len(selection.main) > 1
        identifies = all_differ or found.count > max(found.cells / 2, 10)
    else:
        suspect = selection.may_be_an_identifier(name)
        identifies = suspect and all(parts.gather(lambda part: _counts_rows(part, name)))
    if identifies:
        notes.warn(
            f'Left out column "{name}", which looks like an identifier. To use it, list it in '
            "features."
        )
    return not identifies


def _counts_rows(part: Part, name: str) -> bool:
    values = part.array(name)
    return bool((values % 1 == 0).all()) and len(np.unique(values)) == len(values)


def _columns_that_drop_rows(
    parts: Parts[Part],
    holed: list[str],
    readings: dict[str, ColumnType],
    missing: str,
    notes: Notes,
) -> list[str]:
    if missing == "error" and holed:
        advice = f'column "{holed[0]}" has a gap. Fill it, or pass {option("missing", "auto")}.'
        parts.gather(lambda part: part.refuse(part.incomplete(holed[:1]), advice, holed[0]))
    names = [name for name in holed if missing == "drop" or readings[name] != TEXT]
    if not names or missing == "fill":
        return []

    def loss(part: Part) -> tuple[int, float, float]:
        weights = np.ones(part.length) if part.weights is None else part.weights
        lost = weights * part.incomplete(names)
        return int(np.count_nonzero(lost)), lost.sum(), weights.sum()

    count, lost, whole = parts.reduce(loss)
    if missing == "auto" and lost > MAX_DROPPED * whole:
        return []
    if lost >= whole:
        raise InputError(
            f"No row is complete: there are gaps in {listing(names)}. Pass "
            f"{option('missing', 'fill')}."
        )
    notes.warn(f"Left out {counted(count, 'row')} with gaps in {listing(names)}.")
    return names


def _input(
    name: str, reading: ColumnType, found: Sums | Tally, reference: Any, notes: Notes
) -> Input:
    if isinstance(found, Sums):
        if not found.weight:
            raise InputError(f'Column "{name}" is empty. Remove the terms that use it.')
        return Input(name, reading, found.total / found.weight)
    if found.weights is None:
        raise InputError(
            f'Column "{name}" has more than {MAX_LEVELS:,} levels, which is the limit. Leave it '
            f"out with {option('drop', name)}."
        )
    weights = found.levels(name, notes)
    if found.gaps:
        weights[MISSING_LEVEL] = weights.get(MISSING_LEVEL, 0) + found.gaps
    levels, whole = list(weights), sum(weights.values())
    if reference is not None:
        place = Lookup(levels)(str(reference))
        if place < 0:
            raise InputError(
                f'Column "{name}" has no level "{reference}". {suggestion(reference, levels)}'
            )
        levels.insert(0, levels.pop(place))
    return Input(
        name, reading, 0.0, tuple(levels), tuple(weights[level] / whole for level in levels)
    )


def _terms(
    main: list[str],
    filled: list[str],
    readings: dict[str, ColumnType],
    selection: Selection,
    request: Request,
) -> list[Term]:
    products = list(
        {
            tuple(sorted(p)): p for p in [*((Atom(name),) for name in main), *selection.terms]
        }.values()
    )
    present = {tuple(sorted(atoms)) for atoms in products} | ({()} if request.intercept else set())
    terms = []
    for atoms in products:
        # A reference level can be left out only if the rest of the term stands in the model for it.
        rests = [
            tuple(sorted(a for a in atoms if a != atom))
            for atom in atoms
            if readings[atom.column] == TEXT
        ]
        full = bool(rests) and (request.penalised or not present.issuperset(rests))
        terms.append(Term(atoms, "full" if full else "contrast"))
        present.update(rests)
    return terms + [Term((Atom(name),), "gap") for name in filled]
