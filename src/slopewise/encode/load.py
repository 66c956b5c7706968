"""From a table to typed parts with weights and offsets: the same to fit, predict and evaluate."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.cluster import Cluster
from slopewise.data.matrix import Columns
from slopewise.data.parts import Parts
from slopewise.encode.encoding import Encoding
from slopewise.encode.target import Target
from slopewise.encode.terms import Atom
from slopewise.encode.weights import weighed
from slopewise.errors import InputError, Notes, counted
from slopewise.readers import cells
from slopewise.readers.attach import OFFSET, WEIGHTS, attach
from slopewise.readers.columns import library
from slopewise.readers.inference import infer_types
from slopewise.readers.table import Part, Table, Text, Wanted


class Roles(NamedTuple):
    """What to read. Columns go by the model's names, and `where` has the table's for each."""

    where: dict[str, str]
    inputs: list[str]
    #: The columns that are text whatever they hold.
    verbatim: Collection[str]
    #: Each of these three is values that come beside the table, or None, or else: the targets'
    #: atoms, the column of weights, and the offset's atom.
    y: Any
    weights: Any
    offset: Any


class Targets(list[Atom]):
    """Tells the targets' columns from a list of values."""


def load(
    table: Table, roles: Roles, missing: str, notes: Notes, model: Encoding | None = None
) -> tuple[Parts[Part], dict[str, cells.ColumnType], list[Target]]:
    """The parts, the type of each column, and the targets."""
    where, inputs, verbatim, y, weights, offset = roles
    wanted = Wanted(
        list(dict.fromkeys(where.values())), {where[name] for name in verbatim if name in where},
        len(inputs), isinstance(y, Targets), model.levels if model else (),
        "dask" in map(library, roles[3:]),
    )  # fmt: skip
    parts = table.read(wanted, notes)
    if list(where) != wanted.names:
        parts = _renamed(parts, where)
    if y is not None and not isinstance(y, Targets):
        parts, names = attach(parts, y, "y", inputs if model else where)
        goals = [target.column for target in model.targets] if model else names
        if len(names) != len(goals):
            raise InputError(
                f"The model has {counted(len(goals), 'target')}, but y has {len(names)}."
            )
        if set(names) != set(goals):  # a frame's columns go by name, and others by position
            parts = _renamed(parts, {n: n for n in where} | dict(zip(goals, names, strict=True)))
        y = [Atom(name) for name in names]
    if not isinstance(weights, str | None):
        parts, (weights,) = attach(parts, weights, WEIGHTS, ())
    if not isinstance(offset, Atom | None):
        parts, offset = attach(parts, offset, OFFSET, ())[0], Atom(OFFSET)

    trained = (dict.fromkeys(inputs, cells.NUMBER) | model.types) if model else None
    if isinstance(parts, Cluster) and trained and y is None:  # a prediction there stays lazy
        types = {name: trained[name] for name in inputs}
    else:
        parts = parts.keep() if isinstance(parts, Cluster) else parts
        types = infer_types(parts, table, verbatim, notes, trained)
    types = {name: kind for name, kind in types.items() if not name.startswith(KEPT)}
    # A frame has a way to say "missing", but NaN in a bare array is more likely a mistake.
    bare, options = table.kind == "matrix" and missing == "auto", table.format
    as_matrix = model is not None and model.is_matrix and bool(inputs)

    def convert(raw: Part) -> Part:
        part = cells.typed(raw, types, options, fitting=model is None)
        for name in inputs if bare or as_matrix else ():
            part.require_finite(name, missing_too=types[name] != cells.TEXT)
        if as_matrix:
            return part.changed(matrix=Columns([part.array(name) for name in inputs], part.length))
        return part

    parts = parts.map(convert)
    if model is None and set(types.values()) != {cells.NUMBER}:  # parse each cell once
        parts = parts.keep()
    targets = model.targets if model else [Target(a.column, types[a.column], a.log) for a in y]
    if y is not None:
        strict = missing == "error" or (bare and library(roles.y) not in ("pandas", "polars"))
        parts = weighed(parts, targets, weights, strict and model is None, notes)
    return parts.map(lambda part: _with_offset(part, offset)) if offset else parts, types, targets


#: Columns carried into the output stand under this prefix, since a model may use them as well.
KEPT = "\0"


def _renamed(parts: Parts[Part], where: dict[str, str]) -> Parts[Part]:
    return parts.map(lambda p: p.changed(columns={n: p.columns[old] for n, old in where.items()}))


def _with_offset(part: Part, atom: Atom) -> Part:
    name, values = atom.column, part.columns[atom.column]
    what = "the offset" if name == OFFSET else f'the offset "{name}"'
    if isinstance(values, Text):
        raise InputError(f"An offset must be numbers, but {what} holds text.")
    with np.errstate(all="ignore"):
        values = np.log(values, dtype=float) if atom.log else values.astype(float)
    need = "above 0 to have a logarithm" if atom.log else "a finite number"
    fact = f"{what} is {{}}, but it must be {need}. Correct or remove the row."
    part.refuse(~np.isfinite(values), fact, name)
    return part.changed(columns=part.columns | {OFFSET: values})
