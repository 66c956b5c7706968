"""From the user's data and options to `Rows`, for fitting."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.data.parts import Parts
from slopewise.data.rows import Rows
from slopewise.encode.blocks import to_rows
from slopewise.encode.encoding import Encoding
from slopewise.encode.learn import learn
from slopewise.encode.load import load
from slopewise.encode.request import Request, select
from slopewise.encode.target import Label, choose_loss
from slopewise.encode.terms import Atom
from slopewise.encode.weighting import Weighting
from slopewise.encode.weights import hold_out
from slopewise.errors import InputError, Notes
from slopewise.losses import Loss
from slopewise.readers.attach import OFFSET, require_aligned
from slopewise.readers.source import open_table
from slopewise.readers.table import Format, Part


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
    roles, selection = select(table, request)
    parts, types, targets = load(table, roles, request.missing, notes)
    loss, classes = choose_loss(parts, targets, request.loss, selection.categorical, notes)
    if roles.offset is not None and loss.coupled:
        raise InputError(
            "An offset would be added to every class's score, which softmax ignores. Use the "
            "column as a feature instead."
        )
    first, width = 1, None if table.names else table.width
    if table.kind == "libsvm":
        from slopewise.readers.formats.libsvm import aligned

        parts, first, width = aligned(parts)
    encoding = Encoding(
        targets, table.kind, [], [], Format(encoding=table.format.encoding, na=table.format.na),
        order=tuple(table.names) if table.kind in ("headerless", "matrix") else (),
        weights=roles.weights if isinstance(roles.weights, str) else None, width=width, first=first,
        offset=roles.offset if isinstance(roles.offset, Atom | None) else Atom(OFFSET),
        strict=request.missing == "error",
    )  # fmt: skip
    held_out = None
    if request.test is not None:
        parts, held_out = hold_out(parts, targets[0], classes, request.test, request.seed)
    if not encoding.is_matrix:
        encoding, parts = learn(parts, encoding, types, selection, request, notes)
    if held_out and request.missing == "drop" and (names := list(encoding.by_name)):
        held_out = held_out.map(lambda part: part.keeping(~part.incomplete(names)))
        if not held_out.reduce(lambda part: int(np.any(part.weights))):
            raise InputError("No held-out row is complete. Raise test, or leave it out.")
    rows = to_rows(parts, encoding, classes, loss, request.device)
    weighting = Weighting.of(rows, classes, request.class_weight)
    return Prepared(rows, encoding, loss, classes, weighting, parts, held_out)
