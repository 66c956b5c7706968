"""Learning an `Encoding` from the training rows: its columns, levels and missing values."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.encode.encoding import MISSING_LEVEL, Encoding, Input, Term
from slopewise.encode.missing_codes import warn_of_missing_codes
from slopewise.encode.moments import Moments
from slopewise.encode.request import Request, Selection
from slopewise.encode.weights import thinned
from slopewise.errors import InputError, Notes, counted, listing, option, suggestion
from slopewise.readers.cells import TEXT, ColumnType
from slopewise.readers.columns import MAX_EXACT_INTEGER
from slopewise.readers.table import Part
from slopewise.spec.atoms import Atom
from slopewise.terms.levels import MAX_LEVELS, Levels
from slopewise.terms.splines import knot_count, knots_of
from slopewise.terms.tally import FIRST_LEVELS, Tally

#: Incomplete rows are left out as long as that costs no more than this share of them.
MAX_DROPPED = 0.05
MAX_FEATURES = 20_000_000
#: Knots are placed by about this many rows.
KNOT_ROWS = 30_000


#: Names that mark a column as an identifier if its whole numbers nearly all differ, and names that
#: do if it also counts the rows.
_ID = re.compile(r"(?i:(^|[\W_])id|^id[\W_].*)$|[a-z]I[dD]$")
_COUNTER = re.compile(
    r"(?i)(row|obs|serial|((row|s|sl|sr|serial|obs|case)[\W_]*)?(no|nr|num(ber)?|names?|index))\.?$"
)


class Numbers(NamedTuple):
    """`mean` is NaN if the column is empty."""

    mean: float
    range: tuple[float, float]
    missing: float


def _survey(parts: Parts[Part], names: list[str], types: dict[str, ColumnType]) -> dict[str, Any]:
    texts, numbers = [n for n in names if types[n] == TEXT], [n for n in names if types[n] != TEXT]

    def on_part(part: Part) -> tuple[Moments, dict[str, Tally]]:
        found = Moments.of(part, numbers)
        for name in compress(numbers, np.isinf(found.low) | np.isinf(found.high)):
            part.require_finite(name)
        return found, {name: Tally.of(part, name, FIRST_LEVELS) for name in texts}

    found, tallies = parts.reduce(on_part)
    means = np.where(found.low <= found.high, found.total / (found.weight - found.missing), np.nan)
    ranges = zip(found.low.tolist(), found.high.tolist(), strict=True)
    each = map(Numbers, means.tolist(), ranges, found.missing.tolist())
    return dict(zip(numbers, each, strict=True)) | tallies


def learn(
    parts: Parts[Part],
    base: Encoding,
    types: dict[str, ColumnType],
    selection: Selection,
    request: Request,
    notes: Notes,
    outputs: int = 1,
) -> tuple[Encoding, Parts[Part]]:
    """The encoding, and the parts with weight 0 on the rows that it leaves out."""
    crossed = selection.crossed
    survey = _survey(parts, list(dict.fromkeys(selection.main + crossed)), types)
    main = [
        name for name in selection.main if _is_usable(parts, name, survey[name], selection, notes)
    ]
    names = list(dict.fromkeys(main + crossed))
    warn_of_missing_codes(parts, _quantity_ranges(parts, base, names, types, survey), notes)
    holed = [name for name in names if survey[name].missing]
    smooth = any(atom.smooth for atoms in selection.terms for atom in atoms)
    missing = (
        "fill"
        if request.missing == "auto" and (smooth or (request.automatic and main))
        else request.missing
    )
    if dropped := _columns_that_drop_rows(parts, holed, types, missing, notes):
        parts = parts.map(lambda part: part.keeping(~part.incomplete(dropped)))
        survey = _survey(parts, names, types)

    for name in names:
        if isinstance(survey[name], Tally) and survey[name].weights is None:
            survey[name] = parts.reduce(partial(Tally.of, name=name, most=MAX_LEVELS))
    inputs = [_input(name, types[name], survey[name], selection, notes) for name in names]
    filled = [name for name in names if survey[name].missing and types[name] != TEXT]
    if filled:
        notes.warn(
            f"Filled the missing values in {listing(filled)} with the mean, and added a column "
            "that marks them."
        )
    if levelled := [name for name in names if survey[name].missing and types[name] == TEXT]:
        notes.append(f'The missing values in {listing(levelled)} are the level "{MISSING_LEVEL}".')
    for kind, unit in (("date", "days since 1970-01-01"), ("time", "hours")):
        if these := [name for name in names if types[name].kind == kind]:
            notes.append(f"Read the {kind}s in {listing(these)} as {unit}.")
    if short := [name for name in names if "%y" in types[name].style]:
        notes.append(f"Took the two-digit years in {listing(short)} to lie from 1940 to 2039.")
    for name in selection.reference:
        if request.automatic or (Atom(name, smooth="pool"),) in selection.terms:
            raise InputError("A pool keeps every level, so it has no reference. Leave that out.")
        if request.penalised:
            raise InputError(
                "A penalised fit keeps every level, so it has no reference. Leave one of the two "
                "out."
            )
        if name not in names or types[name] != TEXT:
            raise InputError(
                f'reference names "{name}", which is not a text column of the model. Add '
                f"{option('categorical', name)}."
            )

    inputs = _with_knots(parts, inputs, selection, outputs)
    encoding = replace(base, inputs=inputs, terms=_terms(main, filled, types, selection, request))
    for atom in (atom for atoms in selection.terms for atom in atoms):
        if types[atom.column] == TEXT and atom not in (
            Atom(atom.column),
            Atom(atom.column, smooth="pool"),
        ):
            raise InputError(
                f'The term "{atom.name}" needs numbers, but "{atom.column}" holds text.'
            )
    if (encoding.groups or selection.terms) and (size := encoding.spans[-1].stop) > MAX_FEATURES:
        raise InputError(
            f"The levels and terms make {size:,} features, and the limit is {MAX_FEATURES:,}. "
            "Drop a column or a term."
        )
    return encoding, parts


def _quantity_ranges(
    parts: Parts[Part],
    base: Encoding,
    names: list[str],
    types: dict[str, ColumnType],
    survey: dict[str, Any],
) -> dict[str, tuple[float, float]]:
    """The least and greatest value of each input and target that holds plain numbers."""
    ranges = {name: survey[name].range for name in names if types[name].kind == "number"}
    for name in (target.column for target in base.targets if target.reading.kind == "number"):
        ends = parts.gather(partial(_ends, name))
        ranges[name] = min(low for low, _ in ends), max(high for _, high in ends)
    return ranges


def _ends(name: str, part: Part) -> tuple[float, float]:
    values = part.array(name) if part.weights is None else part.array(name)[part.weights > 0]
    return (float(values.min()), float(values.max())) if len(values) else (np.inf, -np.inf)


def _is_usable(
    parts: Parts[Part], name: str, found: Numbers | Tally, selection: Selection, notes: Notes
) -> bool:
    if not (found.cells if isinstance(found, Tally) else found.mean == found.mean):
        if name not in selection.unnamed:
            notes.warn(f'Left out column "{name}", which is empty.')
        return False
    if name in selection.named:
        return True
    if isinstance(found, Tally):
        all_differ = found.count == found.cells > 4 and len(selection.main) > 1
        identifies = all_differ or found.count > max(found.cells / 2, 10)
    else:
        called_id = name in selection.unnamed or bool(_ID.search(name))
        identifies = bool(called_id or _COUNTER.match(name)) and _identifies(parts, name, called_id)
    if identifies:
        notes.warn(
            f'Left out column "{name}", which looks like an identifier. To use it, list it in '
            "features."
        )
    return not identifies


def _identifies(parts: Parts[Part], name: str, called_id: bool) -> bool:
    """Of many rows it takes the multiples of a prime, among which repeats are just as common."""
    every = 1 if parts.reduce(lambda part: part.length) < 1_000_000 else 61

    def some(part: Part) -> Array:
        values = part.array(name).astype(float)
        if "count" in part.row_columns:  # two of each row are enough to show repeats
            values = values.repeat(np.minimum(part.observations, 2).astype(int))
        return values[(values % every == 0) | (values % 1 > 0)][:1_000_000]

    values = np.concatenate(parts.gather(some))
    if called_id and (np.abs(values) >= MAX_EXACT_INTEGER).any():
        return True  # as floats they cannot even be told apart
    distinct, count = len(np.unique(values)), len(values)
    if not count or (values % 1).any():
        return False
    return distinct > 0.9 * count if called_id else distinct == count > np.ptp(values) / every


def _columns_that_drop_rows(
    parts: Parts[Part], holed: list[str], types: dict[str, ColumnType], missing: str, notes: Notes
) -> list[str]:
    if missing == "error" and holed:
        advice = f'"{holed[0]}" is missing. Fill it, or pass {option("missing", "auto")}.'
        parts.gather(lambda part: part.refuse(part.incomplete(holed[:1]), advice, holed[0]))
    names = [name for name in holed if missing == "drop" or types[name] != TEXT]
    if not names or missing == "fill":
        return []

    def loss(part: Part) -> tuple[int, float, float]:
        weights = np.ones(part.length) if part.weights is None else part.weights
        lost = weights * part.incomplete(names)
        return int(part.observations[lost > 0].sum()), lost.sum(), weights.sum()

    count, lost, whole = parts.reduce(loss)
    if missing == "auto" and lost > MAX_DROPPED * whole:
        return []
    if lost >= whole:
        raise InputError(
            f"No row is complete: there are missing values in {listing(names)}. Pass "
            f"{option('missing', 'fill')}."
        )
    notes.warn(f"Left out {counted(count, 'row')} with missing values in {listing(names)}.")
    return names


def _input(
    name: str, reading: ColumnType, found: Numbers | Tally, selection: Selection, notes: Notes
) -> Input:
    if isinstance(found, Numbers):
        if found.mean != found.mean:
            raise InputError(f'Column "{name}" is empty. Remove the terms that use it.')
        return Input(name, reading, found.mean, range=found.range)
    if found.weights is None:
        raise InputError(
            f'Column "{name}" has more than {MAX_LEVELS:,} levels, which is the limit. Leave it '
            f"out with {option('drop', name)}."
        )
    weights = found.levels(name, name in selection.categorical, notes)
    if found.missing:
        weights[MISSING_LEVEL] = weights.get(MISSING_LEVEL, 0) + found.missing
    levels, whole = list(weights), sum(weights.values())
    if (reference := selection.reference.get(name)) is not None:
        place = Levels(labels=levels).find(str(reference))
        if place < 0:
            raise InputError(
                f'Column "{name}" has no level "{reference}". {suggestion(reference, levels)}'
            )
        levels.insert(0, levels.pop(place))
    return Input(
        name, reading, 0.0, tuple(levels), tuple(weights[level] / whole for level in levels)
    )


def _with_knots(
    parts: Parts[Part], inputs: list[Input], selection: Selection, outputs: int
) -> list[Input]:
    curved = {atom.column for atoms in selection.terms for atom in atoms if atom.smooth == "curve"}
    if not curved:
        return inputs
    sample = list(thinned(parts, KNOT_ROWS))
    weights = np.concatenate([part.observations for part in sample]) * 1.0
    count = knot_count(len(curved), outputs, weights.sum())

    def with_knots(one: Input) -> Input:
        if one.column not in curved or one.range is None:
            return one
        if one.range[0] == one.range[1]:
            return structs.replace(one, knots=(one.mean, one.mean + max(abs(one.mean), 1.0)))
        values = np.concatenate([part.array(one.column) for part in sample]).astype(float)
        return structs.replace(
            one, knots=tuple(knots_of(values, weights, one.range, count).tolist())
        )

    return list(map(with_knots, inputs))


def _terms(
    main: list[str],
    filled: list[str],
    types: dict[str, ColumnType],
    selection: Selection,
    request: Request,
) -> list[Term]:
    products: dict[Any, Any] = {(atom,): (atom,) for atom in map(Atom, main)}
    products |= {tuple(sorted(atoms)): atoms for atoms in selection.terms}
    present, terms = {*products, *[()] * selection.intercept}, []
    for key, atoms in products.items():
        # A reference level can be left out only if the rest of the term stands in the model for it.
        rests = [tuple(a for a in key if a != atom) for atom in key if types[atom.column] == TEXT]
        full = bool(rests) and (request.penalised or not present.issuperset(rests))
        if any(atom.smooth for atom in atoms):  # a penalty tells its features from the others
            full, rests = bool(rests or atoms[1:]), []
        terms.append(Term(atoms, "full" if full else "contrast"))
        present.update(rests)
    curves = {atoms[0].column: atoms[0] for atoms in products if atoms[0].smooth and not atoms[1:]}
    return terms + [Term((curves.get(name, Atom(name)),), "gap") for name in filled]
