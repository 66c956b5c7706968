"""From a table to typed parts with their row columns: the same to fit, predict and evaluate."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from slopewise.data.cluster import Cluster
from slopewise.data.matrix import Columns
from slopewise.data.parts import Parts
from slopewise.encode.row_roles import DESCRIBING, WEIGHING, apply_roles, in_some_group
from slopewise.encode.stored_codes import decoded
from slopewise.encode.timestamps import require_apart, with_nanoseconds
from slopewise.encode.weights import labelled
from slopewise.errors import InputError, Notes, counted
from slopewise.readers import cells
from slopewise.readers.attach import attach
from slopewise.readers.cells import NUMBER, TEXT, ColumnType
from slopewise.readers.columns import library
from slopewise.readers.inference import infer_types
from slopewise.readers.table import Part, Table, Wanted
from slopewise.spec.derived import Derived
from slopewise.spec.expressions import Expression, Name
from slopewise.spec.roles import Roles, columns_of
from slopewise.terms.encoding import Encoding
from slopewise.terms.groups import as_labels, labels_of
from slopewise.terms.scaling import with_scales
from slopewise.terms.targets import Target

#: Columns carried into the output stand under this prefix, since a model may use them as well.
KEPT = "\0"


@dataclass(frozen=True)
class Needs:
    """What to load. Columns go by the model's names, and `where` has the table's for each."""

    where: Mapping[str, str] = field(default_factory=dict)
    #: The first of `where`, which terms read.
    inputs: Sequence[str] = ()
    #: The columns that are text whatever they hold.
    verbatim: Collection[str] = ()
    derived: Sequence[Derived] = ()
    #: The targets among the columns, or else their values in `y`. Predictions need neither.
    targets: Sequence[Expression] = ()
    y: Any = None
    roles: Roles = field(default_factory=dict)
    #: By placeholder, the values of roles that came beside the table.
    beside: Mapping[str, Any] = field(default_factory=dict)
    #: The columns of fixed effects.
    absorbed: Sequence[str] = ()

    @cached_property
    def labels(self) -> list[str]:
        """The columns whose cells are labels, even if they spell numbers."""
        clusters = columns_of(self.roles, lambda role: role.labels)
        return list(dict.fromkeys([*clusters, *self.absorbed]))

    @property
    def has_targets(self) -> bool:
        return bool(self.targets) or self.y is not None


class Loaded(NamedTuple):
    parts: Parts[Part]
    #: The same before any row was left out for a missing value.
    all_rows: Parts[Part]
    types: dict[str, ColumnType]
    targets: list[Target]
    #: With their readings and their learnt constants.
    derived: tuple[Derived, ...]
    roles: Roles


def load(
    table: Table, needs: Needs, missing: str, notes: Notes, model: Encoding | None = None
) -> Loaded:
    """`model` is that for which new data is loaded. Without one, the data is for a fit."""
    parts, needs = _read(table, needs, notes, model)
    parts, types = _inferred(parts, table, needs, notes, model)
    # A frame has a way to say "missing", but NaN in a bare array is more likely a mistake. That is
    # not so if the model has seen a frame, or missing values.
    bare = table.kind == "matrix" and missing == "auto"
    if model is not None and (model.kind != "matrix" or model.marked):
        bare = False
    timestamps = _timestamp_labels(needs, types) if model is None else []
    parts = with_nanoseconds(parts, timestamps)
    parts = _typed(parts, table, needs, types, bare, model)
    parts = require_apart(parts, timestamps)
    all_rows = parts = apply_roles(parts, needs.roles, WEIGHING)

    derived, roles = list(needs.derived), needs.roles
    for place, column in enumerate(derived):
        if model is None:
            derived[place] = column = _learnt(column, parts, types)
        all_rows = parts = parts.map(column.added_to)
        types[column.name] = column.reading
    if model is None and "offset" in roles:
        roles = roles | {"offset": [(with_scales(roles["offset"][0][0], parts, types),)]}

    if model is None:
        targets = [Target.of(target, types[target.columns[0]]) for target in needs.targets]
    else:
        targets = model.targets
    if needs.has_targets:
        in_array = bare and library(needs.y) not in ("pandas", "polars")
        parts = labelled(parts, targets, model is None and (missing == "error" or in_array), notes)
    groups = columns_of(roles, lambda role: role.drops_missing)
    if model is None:
        in_offset = roles["offset"][0][0].columns if "offset" in roles else ()
        named = [name for name in in_offset if name not in needs.beside]
        groups = list(dict.fromkeys([*groups, *needs.absorbed, *named]))
    if groups:
        parts = in_some_group(parts, groups, missing == "error", notes)
    parts = apply_roles(parts, roles, DESCRIBING)
    return Loaded(parts, all_rows, types, targets, tuple(derived), roles)


def _timestamp_labels(needs: Needs, types: dict[str, ColumnType]) -> list[str]:
    """The columns of dates or times that put the rows into groups."""
    names = dict.fromkeys(
        [*columns_of(needs.roles, lambda role: role.drops_missing), *needs.labels]
    )
    return [name for name in names if name in types and types[name].kind in ("date", "time")]


def _learnt(column: Derived, parts: Parts[Part], types: dict[str, ColumnType]) -> Derived:
    column = column.read_as(types)
    if not any(part.is_call("scale") for part in column.expression.walk()):
        return column
    return replace(column, expression=with_scales(column.expression, parts, types))


def _read(
    table: Table, needs: Needs, notes: Notes, model: Encoding | None
) -> tuple[Parts[Part], Needs]:
    """Raw parts, with a column for all values that came beside the table."""
    where = needs.where
    wanted = Wanted(
        list(dict.fromkeys(where.values())),
        verbatim={where[name] for name in (*needs.verbatim, *needs.labels) if name in where},
        inputs=len(needs.inputs),
        labelled=bool(needs.targets),
        levels=model.levels if model else (),
        paired=any(library(values) == "dask" for values in (needs.y, *needs.beside.values())),
        labels={where[name] for name in needs.labels if name in where},
    )
    parts = table.read(wanted, notes)
    if list(where) != wanted.names:
        parts = _renamed(parts, where)
    parts = decoded(parts, table, where, needs.verbatim, model, notes)
    if needs.y is not None:
        parts, names = _with_y(parts, needs, model)
        needs = replace(needs, targets=[Name(name) for name in names])
    for placeholder, values in needs.beside.items():
        parts = attach(parts, values, placeholder, ())[0]
    return parts, needs


def _with_y(
    parts: Parts[Part], needs: Needs, model: Encoding | None
) -> tuple[Parts[Part], list[str]]:
    parts, names = attach(parts, needs.y, "y", needs.inputs if model else needs.where)
    trained = [target.column for target in model.targets] if model else names
    if len(names) != len(trained):
        raise InputError(
            f"The model has {counted(len(trained), 'target')}, but y has {len(names)}."
        )
    if set(names) != set(trained):  # a frame's columns go by name, and others by position
        unchanged = {name: name for name in needs.where}
        parts = _renamed(parts, unchanged | dict(zip(trained, names, strict=True)))
    return parts, trained


def _renamed(parts: Parts[Part], where: Mapping[str, str]) -> Parts[Part]:
    def rename(part: Part) -> Part:
        return part.changed(columns={name: part.columns[old] for name, old in where.items()})

    return parts.map(rename)


def _inferred(
    parts: Parts[Part], table: Table, needs: Needs, notes: Notes, model: Encoding | None
) -> tuple[Parts[Part], dict[str, ColumnType]]:
    trained = dict.fromkeys(needs.inputs, NUMBER) | model.types if model else None
    if isinstance(parts, Cluster) and trained and not needs.has_targets:
        types = {name: trained.get(name, NUMBER) for name in needs.where}  # so that it stays lazy
    else:
        parts = parts.keep() if isinstance(parts, Cluster) else parts
        types = infer_types(parts, table, needs.verbatim, notes, trained)
    return parts, {name: reading for name, reading in types.items() if not name.startswith(KEPT)}


def _typed(
    parts: Parts[Part],
    table: Table,
    needs: Needs,
    types: dict[str, ColumnType],
    bare: bool,
    model: Encoding | None,
) -> Parts[Part]:
    """With each column's cells parsed. A column of labels keeps them, beside any use as numbers."""
    numbered = [name for name in needs.labels if name in types and types[name].kind == "number"]
    only_labels = set(numbered) - _quantities(needs, model) if numbered else set()
    parsed = {name: reading for name, reading in types.items() if name not in only_labels}
    inputs, options, fitting = needs.inputs, table.format, model is None
    as_matrix = model is not None and model.is_matrix and bool(inputs)

    def on_part(raw: Part) -> Part:
        part = cells.typed(raw, parsed, options, fitting=fitting)
        for name in numbered:
            key = name if name in only_labels else labels_of(name)
            labels = as_labels(raw.columns[name], parsed.get(name, types[name]), options)
            part = part.changed(columns=part.columns | {key: labels})
        if bare or as_matrix:
            for name in inputs:
                part.require_finite(name, missing_too=types[name] != TEXT)
        if as_matrix:
            return part.changed(matrix=Columns([part.array(name) for name in inputs], part.length))
        return part

    parts = parts.map(on_part)
    needs_parsing = set(parsed.values()) != {NUMBER}
    return parts.keep() if fitting and needs_parsing else parts


def _quantities(needs: Needs, model: Encoding | None) -> set[str]:
    """The columns whose values are used, whether or not they also label groups."""
    names = set(model.by_name if model else needs.inputs)
    names.update(columns_of(needs.roles, lambda role: not role.labels))
    names.update(name for column in needs.derived for name in column.expression.columns)
    return names
