"""From a table to typed parts with their row columns: the same to fit, predict and evaluate."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.cluster import Cluster
from slopewise.data.matrix import Columns
from slopewise.data.parts import Parts
from slopewise.encode.encoding import Encoding
from slopewise.encode.stored_codes import decoded
from slopewise.encode.target import Target
from slopewise.encode.weights import labelled, weighed
from slopewise.errors import InputError, Notes, counted
from slopewise.readers import cells
from slopewise.readers.attach import CLUSTERS, COUNTS, OFFSET, TIME, WEIGHTS, attach
from slopewise.readers.columns import library
from slopewise.readers.inference import infer_types
from slopewise.readers.table import Part, Table, Text, Wanted
from slopewise.spec.atoms import Atom
from slopewise.spec.calendar import Calendar
from slopewise.terms.groups import as_labels, complete, labels_of, numbered


class Roles(NamedTuple):
    """What to read. Columns go by the model's names, and `where` has the table's for each."""

    where: Mapping[str, str] = {}
    inputs: Sequence[str] = ()
    #: The columns that are text whatever they hold.
    verbatim: Collection[str] = ()
    calendar: Sequence[Calendar] = ()
    #: Each of these is values that come beside the table, or None, or else: `Targets`, the name of
    #: a column, the offset's `Atom`, a `Group` for each way of clustering.
    y: Any = None
    weights: Any = None
    counts: Any = None
    offset: Any = None
    time: Any = None
    clusters: Sequence[Any] = ()
    absorbed: Sequence[Group] = ()

    @property
    def _groups(self) -> list[Group]:
        return [group for group in (*self.clusters, *self.absorbed) if isinstance(group, Group)]

    @property
    def aside(self) -> list[str]:
        """The columns that describe rows, and are no features unless they are named as such."""
        names = [self.weights, self.counts, isinstance(self.offset, Atom) and self.offset.column]
        names += [name for group in self._groups for name in group]
        return [name for name in names if isinstance(name, str)]

    @property
    def labels(self) -> list[str]:
        """The columns of clusters and fixed effects, whose cells are labels even if numbers."""
        return list(dict.fromkeys(name for group in self._groups for name in group))

    @property
    def grouped(self) -> list[str]:
        times = [self.time] if isinstance(self.time, str) else []
        return list(dict.fromkeys(self.labels + times))


class Targets(NamedTuple):
    atoms: list[Atom]
    #: Whether the one target holds the successes among each row's count of trials.
    successes: bool = False


class Group(tuple[str, ...]):
    """Tells the names of some crossed columns from values."""


class Loaded(NamedTuple):
    parts: Parts[Part]
    types: dict[str, cells.ColumnType]
    targets: list[Target]
    #: With a name for all values that came beside the table.
    roles: Roles


def load(
    table: Table, roles: Roles, missing: str, notes: Notes, model: Encoding | None = None
) -> Loaded:
    where, inputs, verbatim, given = roles.where, roles.inputs, roles.verbatim, roles.y
    label_columns = _label_columns(roles, model)
    beside = given, roles.weights, roles.counts, roles.offset, roles.time, *roles.clusters
    wanted = Wanted(
        list(dict.fromkeys(where.values())),
        verbatim={where[name] for name in (*verbatim, *label_columns) if name in where},
        inputs=len(inputs),
        labelled=isinstance(given, Targets),
        levels=model.levels if model else (),
        paired=any(values is not None and library(values) == "dask" for values in beside),
        labels={where[name] for name in label_columns if name in where},
    )
    parts = table.read(wanted, notes)
    if list(where) != wanted.names:
        parts = _renamed(parts, where)
    parts = decoded(parts, table, where, verbatim, model)
    parts, roles = _attached(parts, roles, model)

    trained = (dict.fromkeys(inputs, cells.NUMBER) | model.types) if model else None
    if isinstance(parts, Cluster) and trained and given is None:  # a prediction there stays lazy
        types = {name: trained.get(name, cells.NUMBER) for name in where}
    else:
        parts = parts.keep() if isinstance(parts, Cluster) else parts
        types = infer_types(parts, table, verbatim, notes, trained)
    types = {name: kind for name, kind in types.items() if not name.startswith(KEPT)}
    calendar = [one.read_as(types[one.column]) for one in roles.calendar]
    # A frame has a way to say "missing", but NaN in a bare array is more likely a mistake.
    # That is not so if the model has seen a frame, or missing values.
    bare, options = table.kind == "matrix" and missing == "auto", table.format
    if model is not None and (model.kind != "matrix" or model.marked):
        bare = False
    as_matrix = model is not None and model.is_matrix and bool(inputs)

    numbered_labels = [n for n in label_columns if n in types and types[n].kind == "number"]
    only_labels = set(numbered_labels) - _quantities(roles, model)
    parsed = {name: kind for name, kind in types.items() if name not in only_labels}

    def convert(raw: Part) -> Part:
        part = cells.typed(raw, parsed, options, fitting=model is None)
        for name in numbered_labels:
            key = name if name in only_labels else labels_of(name)
            labels = as_labels(raw.columns[name], types[name], options)
            part = part.changed(columns=part.columns | {key: labels})
        for name in inputs if bare or as_matrix else ():
            part.require_finite(name, missing_too=types[name] != cells.TEXT)
        if as_matrix:
            return part.changed(matrix=Columns([part.array(name) for name in inputs], part.length))
        dated = {one.name: one.levels(part) for one in calendar}
        return part.changed(columns=part.columns | dated) if dated else part

    parts = parts.map(convert)
    if model is None and set(parsed.values()) != {cells.NUMBER}:  # parse each cell once
        parts = parts.keep()
    atoms = () if model else roles.y.atoms
    targets = model.targets if model else [Target.of(atom, types[atom.column]) for atom in atoms]
    parts = weighed(parts, roles.weights, roles.counts)
    if given is not None:
        strict = missing == "error" or (bare and library(given) not in ("pandas", "polars"))
        parts = labelled(parts, targets, strict and model is None, notes)
    if grouped := roles.grouped:
        parts = complete(parts, grouped, missing == "error", notes)
    if roles.clusters or roles.time:
        parts = numbered(parts, list(roles.clusters), roles.time)
    if offset := roles.offset:
        parts = parts.map(lambda part: _with_offset(part, offset))
    derived = {one.name: cells.TEXT for one in calendar}
    return Loaded(
        parts, types | derived, targets, roles._replace(calendar=calendar) if calendar else roles
    )


def _label_columns(roles: Roles, model: Encoding | None) -> list[str]:
    absorbed = [name for one in model.absorbed for name in one.grouping.columns] if model else []
    return list(dict.fromkeys(roles.labels + absorbed))


def _quantities(roles: Roles, model: Encoding | None) -> set[Any]:
    """The columns whose values are used, whether or not they also label groups."""
    offset = roles.offset.column if roles.offset else None
    inputs = model.by_name if model else roles.inputs
    return {*inputs, roles.weights, roles.counts, roles.time, offset}


def _attached(
    parts: Parts[Part], roles: Roles, model: Encoding | None
) -> tuple[Parts[Part], Roles]:
    """The parts with a column for all values that came beside them, and the roles by name."""
    y, where = roles.y, roles.where
    if y is not None and not isinstance(y, Targets):
        parts, names = attach(parts, y, "y", roles.inputs if model else where)
        goals = [target.column for target in model.targets] if model else names
        if len(names) != len(goals):
            raise InputError(
                f"The model has {counted(len(goals), 'target')}, but y has {len(names)}."
            )
        if set(names) != set(goals):  # a frame's columns go by name, and others by position
            parts = _renamed(parts, {n: n for n in where} | dict(zip(goals, names, strict=True)))
        y = Targets([Atom(name) for name in names])

    if roles.weights is roles.counts is roles.offset is roles.time is None and not roles.clusters:
        return parts, roles._replace(y=y)

    def named(given: Any, name: str, role: Any = None) -> Any:
        nonlocal parts
        if isinstance(given, str | Atom | Group | None):
            return given
        parts = attach(parts, given, name, ())[0]
        return role or name

    roles = roles._replace(
        y=y, weights=named(roles.weights, WEIGHTS), counts=named(roles.counts, COUNTS),
        offset=named(roles.offset, OFFSET, Atom(OFFSET)), time=named(roles.time, TIME),
        clusters=[named(c, n, Group([n])) for c, n in zip(roles.clusters, CLUSTERS, strict=False)],
    )  # fmt: skip
    return parts, roles


#: Columns carried into the output stand under this prefix, since a model may use them as well.
KEPT = "\0"


def _renamed(parts: Parts[Part], where: Mapping[str, str]) -> Parts[Part]:
    return parts.map(lambda p: p.changed(columns={n: p.columns[old] for n, old in where.items()}))


def _with_offset(part: Part, atom: Atom) -> Part:
    name, values = atom.column, part.columns[atom.column]
    what = "the offset" if name == OFFSET else f'the offset "{name}"'
    if isinstance(values, Text):
        raise InputError(f"An offset must be numbers, but {what} holds text.")
    with np.errstate(all="ignore"):
        values = atom.apply(values).astype(float, copy=False)
    need = "above 0 to have a logarithm" if atom.log else "a finite number"
    fact = f"{what} is {{}}, but it must be {need}. Correct or remove the row."
    part.refuse(~np.isfinite(values), fact, name)
    return part.carrying(offset=values)
