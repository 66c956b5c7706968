"""Applying an `Encoding` to a part: its rows of X, and the cells that are unlike training's."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.coded import Coded, Factor
from slopewise.data.matrix import Dense, Stored
from slopewise.data.parts import Local, Parts
from slopewise.encode.encoding import Encoding, Input, Term
from slopewise.errors import option
from slopewise.readers.table import Part, Text
from slopewise.terms.splines import Expansion

#: A number is far outside training if it lies this many of the column's ranges beyond it.
FAR = 2

#: For each column and each kind of surprise, the number of cells and the first few of them.
UnseenValues: TypeAlias = dict[tuple[str, str], tuple[int, list[str]]]


def feature_matrix(
    encoding: Encoding, part: Part, predicting: bool = False
) -> tuple[Stored, UnseenValues]:
    """The part's rows of X, and when `predicting` the cells that are unlike training's.

    Each term with levels then has one more feature, for the levels that are new; see
    `Encoding.widen`.
    """
    if part.matrix is not None:
        return part.matrix, {}
    marked = encoding.marked
    odd = [*marked, *(one.column for one in encoding.inputs if one.levels)]
    if predicting:  # all number columns are looked at together, and only the odd ones apart
        odd += _beyond_training(part, *encoding.number_ranges)
    values: dict[str, Any] = dict(part.columns)
    unseen: UnseenValues = {}
    for name in dict.fromkeys(odd):
        one = encoding.by_name[name]
        values[name] = one.values(part)
        kinds = _surprises(one, part, values[name], name in marked) if predicting else {}
        for kind, rows in kinds.items():
            if encoding.strict and kind != "far":
                fact = f'column "{name}" is "{{}}", which training never saw. Correct it: the'
                part.refuse(rows, f"{fact} model has {option('missing', 'error')}.", name)
            rows = np.flatnonzero(rows if part.weights is None else rows & (part.weights > 0))
            unseen[name, kind] = len(rows), [part.cell(name, row) for row in rows[:20]]

    if encoding.expansion:
        return _expanded(encoding, *encoding.expansion, values, part, predicting), unseen
    plain, positions, start = [], [], 0
    factors: list[Factor] = []
    for term in encoding.terms:
        if encoding.groups and term in encoding.groups:
            size = encoding.size(term) + predicting
            factors += _factor(encoding, term, values, part, start, predicting)
        else:
            size = 1
            plain.append(_numbers(encoding, term, values, part))
            positions.append(start)
        start += size
    columns = part.stacked(plain)
    return Coded(columns, np.array(positions, int), factors) if factors else columns, unseen


def _beyond_training(part: Part, names: list[str], ranges: Array) -> Iterator[str]:
    """The number columns that have a missing value, or one outside their range in training."""

    def beyond(block: Block) -> Array:
        X = (block if isinstance(block.X, Dense) else block.ready()).X.dense()
        return ~((X.min(axis=0) >= ranges[0]) & (X.max(axis=0) <= ranges[1]))

    whole = Block.unlabelled(part.stacked([part.columns[name] for name in names]))
    return compress(names, Local(whole.split()).reduce(beyond) if part.length else ())


def _expanded(
    encoding: Encoding, expansion: Expansion, positions: Array, values: dict[str, Any], part: Part,
    predicting: bool,
) -> Stored:  # fmt: skip
    def column(key: Any) -> Array:
        return _numbers(encoding, key, values, part) if isinstance(key, Term) else values[key]

    matrix = expansion.matrix(column, part.length)
    factors: list[Factor] = []
    for added, (term, span) in enumerate(encoding.groups.items()):
        start, size = span.start + added * predicting, span.stop - span.start + predicting
        factors += _factor(encoding, term, values, part, start, predicting)
        positions = positions + predicting * (positions >= start + size - 1)
    return Coded(matrix, positions, factors) if factors else matrix


def _factor(
    encoding: Encoding, term: Term, values: dict[str, Any], part: Part, start: int, predicting: bool
) -> list[Factor]:
    """The indicators of a term with levels. It has none if its column has only the baseline."""
    size = encoding.size(term) + predicting
    if not size:
        return []
    codes = _codes(encoding, term, encoding.texts(term), values, predicting)
    numbers = _numbers(encoding, term, values, part)
    if numbers is not None:
        numbers = numbers.astype(float, copy=False)
    return [Factor(codes, numbers, start, size)]


def unknown_rows(encoding: Encoding, part: Part) -> Array:
    """Marks the rows with a new level, or a missing value where training had none."""
    unknown = np.zeros(part.length, bool)
    for name, one in encoding.by_name.items():
        if one.levels or name not in encoding.marked:
            unknown |= one.values(part) < 0 if one.levels else part.incomplete([name])
    return unknown


def _numbers(encoding: Encoding, term: Term, values: dict[str, Array], part: Part) -> Any:
    if term.coding == "gap":
        return part.incomplete([term.atoms[0].column])
    result = None
    for atom in term.atoms:
        if encoding.by_name[atom.column].levels:
            continue
        column = values[atom.column]
        if atom.log:
            fact = f'column "{atom.column}" is {{}}, which has no logarithm.'
            advice = "Remove the row or the term" + ", or use log1p" * (not atom.plus_one)
            part.refuse(atom.undefined(column), f"{fact} {advice}.", atom.column)
        column = atom.apply(column)
        result = column if result is None else np.multiply(result, column, dtype=float)
    return result


def _codes(
    encoding: Encoding, term: Term, texts: list[Input], values: dict[str, Array], predicting: bool
) -> Array:
    skipped = int(term.coding != "full")
    if len(texts) == 1:  # a table look-up, whose last item serves the code −1
        table = np.arange(1 - skipped, len(texts[0].levels) + 2 - skipped)
        table[-1] *= predicting
        return table.take(values[texts[0].column])
    combined, absent, unknown = np.zeros(3, int)
    for one in texts:
        codes = values[one.column]
        combined = combined * (len(one.levels) - skipped) + codes - skipped
        absent, unknown = absent | (codes == skipped - 1) & (codes >= 0), unknown | (codes < 0)
    return np.where(
        absent, 0, np.where(unknown, predicting * (encoding.size(term) + 1), combined + 1)
    )


def row_columns(encoding: Encoding, part: Part) -> tuple[dict[str, Array], UnseenValues]:
    """The part's own, with any fitted absorbed effects in the offset; and their new levels."""
    columns, unseen = {n: one for n, one in part.row_columns.items() if n != "levels"}, {}
    for one in (one for one in encoding.absorbed if one.effects is not None):
        codes, name = one.grouping.codes(part), one.grouping.name
        columns["offset"] = columns.get("offset", 0.0) + one.scores(codes)
        if (new := (codes < 0) & (part.observations > 0)).any():
            if encoding.strict:
                part.refuse(
                    new, f'"{name}" has a level that training never saw.', one.grouping.columns[0]
                )
            rows = np.flatnonzero(new)
            unseen[name, "unseen"] = len(rows), [one.cell(part, row) for row in rows[:20]]
    return columns, unseen


def _surprises(one: Input, part: Part, values: Array, marked: bool) -> dict[str, Array]:
    """Which rows are unlike training's. `marked`: it too had missing numbers."""
    column, missing = part.columns[one.column], part.incomplete([one.column])
    if isinstance(column, Text):
        lost = "None" in one.levels and "None" not in column.labels  # as pandas reads it
        return {"unseen": values < 0} | ({"none": missing & (values >= 0)} if lost else {})
    low, high = one.range or (0, 0)
    far = np.abs(values - (low + high) / 2) > (FAR + 0.5) * (high - low)
    shrunk = low > 0 and (missing | (values < low / 2)).all()  # as in another unit
    return {"missing": missing & (not marked), "far": (far | shrunk) & ~missing & (high > low)}


def known_rows(encoding: Encoding, parts: Parts[Part]) -> Parts[Part]:
    """The parts without their `unknown_rows`."""
    return parts.map(lambda part: part.keeping(part.near(~unknown_rows(encoding, part))))
