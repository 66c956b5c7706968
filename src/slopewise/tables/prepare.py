"""From the user's data and options to `Rows`, for fitting."""

from __future__ import annotations

from typing import Any, NamedTuple

from slopewise.errors import Notes
from slopewise.losses import Loss
from slopewise.rows.cluster import Cluster
from slopewise.rows.parts import Parts
from slopewise.rows.rows import Rows
from slopewise.tables import cells
from slopewise.tables.beside import WEIGHTS, attach, require_aligned
from slopewise.tables.blocks import to_rows
from slopewise.tables.encoding import Encoding
from slopewise.tables.frames import library
from slopewise.tables.learn import learn
from slopewise.tables.plain import Plain
from slopewise.tables.request import Request, Selection, select
from slopewise.tables.settle import settle
from slopewise.tables.source import open_table
from slopewise.tables.table import Format, Part, Table
from slopewise.tables.target import Label, Target, choose_loss
from slopewise.tables.weights import Weighting, hold_out, weighed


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


def prepare(data: Any, ask: Request, notes: Notes) -> Prepared:
    require_aligned(data, ask.y, ask.weights)
    table = open_table(data, ask.by_columns)
    chosen = select(table, ask)
    plain = Plain.of(table, chosen.main) if chosen.takes_columns_as_they_are else None
    if plain:
        chosen = chosen._replace(main=[])
    parts, readings, targets = _read(table, chosen, ask, notes, plain)
    loss, classes = choose_loss(parts, targets, ask.loss, notes)

    first, width = 1, None if table.names else table.width
    if table.kind == "libsvm":
        from slopewise.tables.libsvm import aligned

        parts, first, width = aligned(parts)
    order = tuple(table.names) if table.kind in ("headerless", "matrix") else ()
    options = Format(encoding=table.format.encoding, na=table.format.na)
    encoding = Encoding(targets, table.kind, [], [], options, order, chosen.weights, width, first)
    held_out = None
    if ask.test is not None:
        parts, held_out = hold_out(parts, targets[0], classes, ask.test, ask.seed)
    if plain:
        (part,) = parts
        encoding = plain.encoding(encoding, part.weights)
    elif encoding.width is None:
        encoding, parts = learn(parts, encoding, readings, chosen, ask, notes)

    rows = to_rows(parts, encoding, classes, loss, ask.device)
    alike = not rows.stages and ask.weights is None and ask.class_weight is None
    weighting = Weighting(rows.stored) if alike else Weighting.of(rows, classes, ask.class_weight)
    return Prepared(rows, encoding, loss, classes, weighting, parts, held_out)


def _read(
    table: Table, chosen: Selection, ask: Request, notes: Notes, plain: Plain | None
) -> tuple[Parts[Part], dict[str, cells.Reading], list[Target]]:
    """The typed and weighed parts, how each column was read, and the targets."""
    wanted, weights, options = chosen.wanted, chosen.weights, table.format
    parts = table.read(wanted, chosen.categorical)
    notes.absorb(table.notes)
    if plain:
        parts = parts.map(lambda part: part.changed(matrix=plain.matrix))
        wanted = [*wanted, *plain.names]
    logs = {atom.column: atom.log for atom in chosen.targets}
    if ask.y is not None:
        parts, names = attach(parts, ask.y, "y", wanted)
        logs = dict.fromkeys(names, False)
    if ask.weights is not None and weights is None:
        parts, (weights,) = attach(parts, ask.weights, WEIGHTS, [*wanted, *logs])

    if isinstance(parts, Cluster):  # or each look at the data would compute it again
        parts = parts.keep()
    readings = settle(parts, table, chosen.categorical, notes)
    # A frame has a way to say "missing", but NaN in a bare array is more likely a mistake.
    bare = table.kind == "matrix" and ask.missing == "auto"

    def convert(raw: Part) -> Part:
        part = cells.typed(raw, readings, options, fitting=True)
        for name in chosen.main if bare else ():
            part.require_finite(name, gaps_too=readings[name] != cells.TEXT)
        return part

    parts = parts.map(convert)
    if any(reading != cells.NUMBER for reading in readings.values()):  # parse each cell once
        parts = parts.keep()
    targets = [Target(name, readings[name], log) for name, log in logs.items()]
    strict = ask.missing == "error" or (bare and library(ask.y) not in ("pandas", "polars"))
    return weighed(parts, targets, weights, strict, notes), readings, targets
