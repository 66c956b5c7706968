"""From the user's data and options to `Rows`, for fitting."""

from __future__ import annotations

from typing import Any, NamedTuple

from slopewise.data.cluster import Cluster
from slopewise.data.parts import Parts
from slopewise.data.rows import Rows
from slopewise.encode.blocks import to_rows, with_offset
from slopewise.encode.encoding import Encoding
from slopewise.encode.learn import learn
from slopewise.encode.plain import Plain
from slopewise.encode.request import Request, Selection, select
from slopewise.encode.target import Label, Target, choose_loss
from slopewise.encode.terms import Atom
from slopewise.encode.weighting import Weighting
from slopewise.encode.weights import hold_out, weighed
from slopewise.errors import InputError, Notes
from slopewise.losses import Loss
from slopewise.readers import cells
from slopewise.readers.attach import OFFSET, WEIGHTS, attach, require_aligned
from slopewise.readers.columns import library
from slopewise.readers.inference import infer_types
from slopewise.readers.source import open_table
from slopewise.readers.table import Format, Part, Table


class Prepared(NamedTuple):
    #: The training rows, without class weights.
    rows: Rows
    encoding: Encoding
    loss: Loss
    classes: list[Label] | None
    weighting: Weighting
    #: Every typed part, with weight on the training rows and with weight on the held-out ones.
    parts: Parts[Part]
    held_out: Parts[Part] | None

    @property
    def fitted_rows(self) -> Rows:
        """`rows` with the class weights, which count in the fit but not in the metrics."""
        return self.rows if self.weighting.by_class is None else self.rows.map(self.weighting.apply)

    @property
    def coupled(self) -> int:
        """How many scores the loss couples: one for each class of softmax, and otherwise none."""
        return len(self.classes or ()) if self.loss.coupled else 0


def prepare(data: Any, request: Request, notes: Notes) -> Prepared:
    require_aligned(data, request.y, request.weights, request.offset)
    table = open_table(data, request.by_columns)
    selection = select(table, request)
    plain = Plain.of(table, selection.main) if selection.takes_columns_as_they_are else None
    columns = selection.not_inputs if plain else selection.wanted
    parts, readings, targets = _read(table, columns, selection, request, notes)
    loss, classes = choose_loss(parts, targets, request.loss, notes)
    if plain:
        parts = parts.map(lambda part: part.changed(matrix=plain.matrix))
    offset = None if request.offset is None else selection.offset or Atom(OFFSET)
    if offset and loss.coupled:
        raise InputError(
            "An offset would be added to every class's score, which softmax ignores. Use the "
            "column as a feature instead."
        )
    encoding, parts = _outline(
        table, with_offset(parts, offset), targets, selection.weights, offset
    )
    held_out = None
    if request.test is not None:
        parts, held_out = hold_out(parts, targets[0], classes, request.test, request.seed)

    if plain:
        encoding = plain.encoding(encoding, parts)
    elif not encoding.is_matrix:
        encoding, parts = learn(parts, encoding, readings, selection, request, notes)
    rows = to_rows(parts, encoding, classes, loss, request.device)
    weighting = Weighting.of(rows, classes, request.class_weight)
    return Prepared(rows, encoding, loss, classes, weighting, parts, held_out)


def _read(
    table: Table, columns: list[str], selection: Selection, request: Request, notes: Notes
) -> tuple[Parts[Part], dict[str, cells.ColumnType], list[Target]]:
    """The typed and weighed parts, how each column was read, and the targets."""
    weights, options = selection.weights, table.format
    parts = table.read(columns, selection.categorical)
    notes.absorb(table.notes)
    logs = {atom.column: atom.log for atom in selection.targets}
    if request.y is not None:
        parts, names = attach(parts, request.y, "y", selection.wanted)
        logs = dict.fromkeys(names, False)
    if request.weights is not None and weights is None:
        parts, (weights,) = attach(parts, request.weights, WEIGHTS, [*selection.wanted, *logs])
    if request.offset is not None and selection.offset is None:
        parts, _ = attach(parts, request.offset, OFFSET, ())
    if isinstance(parts, Cluster):  # or each look at the data would compute it again
        parts = parts.keep()

    readings = infer_types(parts, table, selection.categorical, notes)
    # A frame has a way to say "missing", but NaN in a bare array is more likely a mistake.
    bare = table.kind == "matrix" and request.missing == "auto"

    def convert(raw: Part) -> Part:
        part = cells.typed(raw, readings, options, fitting=True)
        for name in selection.main if bare else ():
            part.require_finite(name, gaps_too=readings[name] != cells.TEXT)
        return part

    parts = parts.map(convert)
    if any(reading != cells.NUMBER for reading in readings.values()):  # parse each cell once
        parts = parts.keep()
    targets = [Target(name, readings[name], log) for name, log in logs.items()]
    strict = request.missing == "error" or (bare and library(request.y) not in ("pandas", "polars"))
    return weighed(parts, targets, weights, strict, notes), readings, targets


def _outline(
    table: Table,
    parts: Parts[Part],
    targets: list[Target],
    weights: str | None,
    offset: Atom | None,
) -> tuple[Encoding, Parts[Part]]:
    """An encoding without inputs, which is all that a matrix needs, and the parts to go with it."""
    first, width = 1, None if table.names else table.width
    if table.kind == "libsvm":
        from slopewise.readers.formats.libsvm import aligned

        parts, first, width = aligned(parts)
    encoding = Encoding(
        targets=targets,
        kind=table.kind,
        inputs=[],
        terms=[],
        format=Format(encoding=table.format.encoding, na=table.format.na),
        order=tuple(table.names) if table.kind in ("headerless", "matrix") else (),
        weights=weights,
        width=width,
        first=first,
        offset=offset,
    )
    return encoding, parts
