"""New data for a fitted model: finding its columns, and reading them as training did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from slopewise.errors import InputError, Notes, counted, listing, suggestion
from slopewise.rows.cluster import Cluster
from slopewise.rows.matrix import Columns
from slopewise.rows.parts import Parts
from slopewise.tables import cells
from slopewise.tables.encoding import Encoding, require_finite
from slopewise.tables.frames import matrix_names
from slopewise.tables.prepare import WEIGHTS, attach, weighed
from slopewise.tables.source import open_table
from slopewise.tables.table import Part, Table, fold

#: Columns carried into the output stand under this prefix, since a model may use them as well.
KEPT = "\0"


def matched(
    data: Any,
    encoding: Encoding,
    notes: Notes,
    *,
    labelled: bool = False,
    y: Any = None,
    weights: Any = None,
    keep: Sequence[str] = (),
) -> Parts[Part]:
    """Typed parts under the model's names. If `labelled`, they also hold its targets and weights."""
    inputs = [one.column for one in encoding.inputs]
    goals = [target.column for target in encoding.targets]
    known = {fold(name) for name in inputs} if encoding.kind == "named" else ()
    table = open_table(data, encoding.width is None, encoding.format, known)
    spread_out = encoding.width is not None and bool(table.names) and table.kind != "libsvm"
    if spread_out:
        inputs = matrix_names(encoding.width or 0)
    elif encoding.width is not None and table.kind != "libsvm" and table.width != encoding.width:
        raise InputError(
            f"The model takes {counted(encoding.width, 'column')}, but the data has {table.width:,}. Pass one row as [[a, b, ...]]."
        )
    elif encoding.width is None and (table.width or table.kind == "libsvm"):
        raise InputError(
            "The model was fitted on a table, so it cannot take sparse data. Pass a frame."
        )
    own = inputs + goals * (labelled and y is None)
    where = _locate(table, encoding, inputs, goals, own)
    if labelled and (
        isinstance(weights, str)
        or (weights is None and encoding.weights and table.find(encoding.weights))
    ):
        where[WEIGHTS] = table.require(weights or encoding.weights)
    where |= {KEPT + name: table.require(name) for name in keep}

    trained = {one.column: one.reading for one in (*encoding.inputs, *encoding.targets)}
    trained = dict.fromkeys([*inputs, WEIGHTS], cells.NUMBER) | trained
    as_text = {
        there
        for name, there in where.items()
        if trained.get(name, cells.TEXT) in (cells.TEXT, cells.COMMA)
    }
    parts = table.read(list(dict.fromkeys(where.values())), as_text)
    if where:
        parts = parts.map(
            lambda p: p.changed(columns={name: p.columns[there] for name, there in where.items()})
        )
    if labelled and y is not None:
        parts, names = attach(parts, y, "y", inputs)
        if len(names) != len(goals):
            raise InputError(
                f"The model has {counted(len(goals), 'target')}, but y has {len(names)}."
            )
        renamed = dict(zip(names, goals, strict=True))
        parts = parts.map(
            lambda p: p.changed(columns={renamed.get(n, n): c for n, c in p.columns.items()})
        )
    weighted = WEIGHTS if WEIGHTS in where else None
    if labelled and weights is not None and not weighted:
        parts, (weighted, *_) = attach(parts, weights, WEIGHTS, [])
        trained[weighted] = cells.NUMBER

    kept = {KEPT + name for name in keep}
    readings = {name: trained[name] for name in inputs}
    if labelled or (inputs and not isinstance(parts, Cluster)):  # a prediction on Dask stays lazy
        found = cells.settle(parts, table, kept, notes, trained)
        readings = {name: reading for name, reading in found.items() if name not in kept}
    options, bare, libsvm = table.format, table.kind == "matrix", table.kind == "libsvm"

    def convert(raw: Part) -> Part:
        part = cells.typed(raw, readings, options)
        part.columns |= {name: raw.columns[name] for name in kept}
        for name in inputs if bare or spread_out else ():
            if readings[name] != cells.TEXT:
                require_finite(part, name, gaps_too=True)
        if spread_out:
            part.matrix = Columns([np.asarray(part.columns[name]) for name in inputs], part.length)
        if libsvm:
            from slopewise.tables.files import resized

            part = resized(part, encoding.first, encoding.width or 0)
        return part

    parts = parts.map(convert)
    for warning in table.notes.warnings:
        notes.warn(warning)
    return weighed(parts, encoding.targets, weighted, False, notes) if labelled else parts


def _locate(
    table: Table, encoding: Encoding, inputs: list[str], goals: list[str], wanted: list[str]
) -> dict[str, str]:
    """The table's column for each that is wanted: by name, or by position where one side has none."""
    if table.kind == "named" and all(found := [table.find(name) for name in wanted]):
        return dict(zip(wanted, found, strict=True))  # type: ignore[arg-type]
    if table.kind == "libsvm":
        return dict.fromkeys(wanted, "label")
    if table.kind != "named" or encoding.kind != "named":
        order = list(encoding.order) or inputs + goals
        for names in (order, [name for name in order if name not in goals], inputs):
            if len(names) == len(table.names) and set(wanted) <= set(names):
                return {name: table.names[names.index(name)] for name in wanted}
        if not table.names and not wanted:
            return {}
        if not set(wanted) & set(goals) or len(table.names) not in (0, len(inputs)):
            raise InputError(
                f"{table.title} has {counted(len(table.names), 'column')}, but the model takes "
                f"{len(inputs)}: {listing(inputs)}. Give them in that order, or name them in a header."
            )
        raise InputError(
            f"{table.title} has no column for the target. Add it, or pass its values in y."
        )
    absent = [name for name in wanted if not table.find(name)]
    hint = suggestion(absent[0], [name for name in table.names if name not in wanted] or [""])
    hint = (
        f' It has "{hint.split(chr(34))[1]}": rename that if it is meant.'
        if hint.startswith("Did")
        else ""
    )
    raise InputError(
        f"{table.title} lacks {'columns' if absent[1:] else 'column'} {listing(absent)}, which the model needs.{hint}"
    )
