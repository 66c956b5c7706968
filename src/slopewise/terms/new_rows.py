"""The features of new rows, and the cells in them that are unlike training's."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.matrix import Dense, Stored
from slopewise.data.parts import Local, Parts
from slopewise.errors import option
from slopewise.readers.table import Part, Text
from slopewise.terms.encoding import Encoding
from slopewise.terms.features import cells_of, feature_matrix
from slopewise.terms.inputs import Cells, Input

#: A number is far outside training if it lies this many of the column's ranges beyond it.
FAR = 2
#: A warning is made from this many of the cells.
EXAMPLES = 20

#: For each column and each kind of surprise, the number of cells and the first few of them.
type Surprises = dict[tuple[str, str], tuple[int, list[str]]]


def usual_bounds(inputs: list[Input]) -> Array:
    """(3, columns): the least and greatest values that are no surprise, and the value that some
    row must reach for the column not to look like one in another unit."""
    ranges = [column.range or (0.0, 0.0) for column in inputs]
    low, high = np.reshape(ranges, (-1, 2)).T
    reach = np.where(high > low, FAR * (high - low), np.finfo(float).max / 4)
    least_maximum = np.where((low > 0) & (high > low), low / 2, -np.inf)
    return np.array([low - reach, high + reach, least_maximum])


def is_usual(least: Array, greatest: Array, bounds: Array) -> Array:
    """For each column, from its extremes. NaN, which stands for a missing value, is not."""
    return (least >= bounds[0]) & (greatest <= bounds[1]) & (greatest >= bounds[2])


def extremes(X: Stored) -> tuple[Array, Array]:
    """The least and the greatest value of each column."""

    def of_block(block: Block) -> list[tuple[Array, Array]]:
        values = (block if isinstance(block.X, Dense) else block.ready()).X.dense()
        return [(values.min(axis=0), values.max(axis=0))]

    least, greatest = zip(*Local(Block.unlabelled(X).split()).reduce(of_block), strict=True)
    return np.min(least, axis=0), np.max(greatest, axis=0)


def prediction_matrix(encoding: Encoding, part: Part) -> tuple[Stored, Surprises]:
    """The part's rows of X for the parameters of `Encoding.widen`."""
    if part.matrix is not None:
        return part.matrix, {}
    unusual = set(_unusual_numbers(encoding, part))
    cells = cells_of(encoding, part, unusual)
    factors = {name for term in encoding.terms for name in term.factors}
    surprises: Surprises = {}
    for column in encoding.inputs:
        name = column.column
        if name not in factors and name not in unusual:  # a comparison can take a new label
            continue
        for kind, rows in _surprising_rows(column, cells, name in encoding.marked).items():
            if encoding.strict and kind != "far":
                fact = f'column "{name}" is "{{}}", which training never saw. Correct it: the'
                part.refuse(rows, f"{fact} model has {option('missing', 'error')}.", name)
            rows = _with_weight(rows, part)
            surprises[name, kind] = len(rows), [part.cell(name, row) for row in rows[:EXAMPLES]]
    for name, rows in _in_empty_cells(encoding, cells):
        surprises[name, "unidentified"] = len(_with_weight(rows, part)), []
    return feature_matrix(encoding, cells, predicting=True), surprises


def _with_weight(chosen: Array, part: Part) -> Array:
    return np.flatnonzero(chosen if part.weights is None else chosen & (part.weights > 0))


def _unusual_numbers(encoding: Encoding, part: Part) -> Iterator[str]:
    """All number columns are looked at together, so that only these need a look of their own."""
    inputs = [column for column in encoding.inputs if not column.levels]
    if not (inputs and part.length):
        return iter(())
    names = [column.column for column in inputs]
    least, greatest = extremes(part.stacked([part.columns[name] for name in names]))
    return compress(names, ~is_usual(least, greatest, usual_bounds(inputs)))


def _surprising_rows(column: Input, cells: Cells, marked: bool) -> dict[str, Array]:
    """`marked` says that training too had missing numbers."""
    name, part = column.column, cells.part
    given, values, missing = part.columns[name], cells[name], part.incomplete([name])
    if isinstance(given, Text):
        rows = {"unseen": values < 0}
        if "None" in column.levels and "None" not in given.labels:  # as pandas reads it
            rows["none"] = missing & (values >= 0)
        return rows
    lowest, highest, least_maximum = usual_bounds([column])[:, 0]
    far = (values < lowest) | (values > highest) | (missing | (values < least_maximum)).all()
    return {"missing": missing & (not marked), "far": far & ~missing}


def _in_empty_cells(encoding: Encoding, cells: Cells) -> Iterator[tuple[str, Array]]:
    """For each product of factors, the rows whose combination of known levels training lacked."""
    for names, occupied in encoding.occupied_cells:
        codes = [cells[name] for name in names]
        sizes = [len(encoding.by_name[name].levels) for name in names]
        known = np.min(codes, axis=0) >= 0
        places = np.ravel_multi_index(codes, sizes, mode="clip")
        yield ":".join(names), known & ~np.isin(places, occupied)


def unknown_rows(encoding: Encoding, part: Part) -> Array:
    """Marks the rows with a new level, or a missing value where training had none."""
    unknown = np.zeros(part.length, bool)
    for name, column in encoding.by_name.items():
        if column.levels:
            unknown |= column.values(part) < 0
        elif name not in encoding.marked:
            unknown |= part.incomplete([name])
    return unknown


def known_rows(encoding: Encoding, parts: Parts[Part]) -> Parts[Part]:
    """The parts without their `unknown_rows`."""
    return parts.map(lambda part: part.keeping(part.near(~unknown_rows(encoding, part))))


def row_columns(encoding: Encoding, part: Part) -> tuple[dict[str, Array], Surprises]:
    """The part's own, with any fitted fixed effects added to the offset."""
    columns = {name: values for name, values in part.row_columns.items() if name != "levels"}
    surprises: Surprises = {}
    sets, linked = [], []
    for effect in encoding.absorbed:
        if effect.effects is None:
            continue
        codes, name = effect.grouping.codes(part), effect.grouping.name
        columns["offset"] = columns.get("offset", 0.0) + effect.scores(codes)
        new = _with_weight(codes < 0, part)
        if len(new) and encoding.strict:
            fact = f'"{name}" has a level that training never saw.'
            part.refuse(codes < 0, fact, effect.grouping.columns[0])
        if len(new):
            surprises[name, "unseen"] = len(new), [effect.cell(part, row) for row in new[:EXAMPLES]]
        if effect.connected_set is not None:
            sets.append(np.where(codes < 0, -1, effect.connected_set[codes]))
            linked.append(name)
    if len(sets) == 2:
        apart = (sets[0] != sets[1]) & (np.minimum(*sets) >= 0)
        surprises[":".join(linked), "unidentified"] = len(_with_weight(apart, part)), []
    return columns, surprises
