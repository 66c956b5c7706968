"""From the user's data and options to `Rows`, for fitting."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from slopewise.data.device import is_on_card
from slopewise.data.parts import Parts
from slopewise.data.rows import Rows
from slopewise.encode.absorbing import Pure, absorb, check_loss
from slopewise.encode.blocks import to_rows
from slopewise.encode.class_weights import class_weights, weigh_classes
from slopewise.encode.encoding import Encoding
from slopewise.encode.learn import learn
from slopewise.encode.load import Roles, Targets, load
from slopewise.encode.one_hot import collapsed, one_hot_target
from slopewise.encode.request import Request, Selection, select
from slopewise.encode.stored_codes import is_fully_labelled, levels_of_codes, note_partly_labelled
from slopewise.encode.target import Label, choose_loss, with_baseline
from slopewise.encode.trials import as_trials, written_out
from slopewise.errors import InputError, Notes
from slopewise.losses import Logistic, Loss
from slopewise.readers.attach import require_aligned
from slopewise.readers.cells import TEXT, ColumnType
from slopewise.readers.source import open_table
from slopewise.readers.table import Format, Part, Table
from slopewise.spec.atoms import Atom


class Prepared(NamedTuple):
    #: The training rows, and the same with the class weights, which do not count in the metrics.
    rows: Rows
    fitted_rows: Rows
    encoding: Encoding
    loss: Loss
    classes: list[Label] | None
    intercept: bool
    #: Every typed part, with weight on the training rows.
    parts: Parts[Part]
    pure: Pure | None = None

    @property
    def coupled(self) -> int:
        """How many scores the loss couples: one for each class of softmax, and otherwise none."""
        return len(self.classes or ()) if self.loss.coupled else 0

    @property
    def weighted(self) -> bool:
        return bool(self.encoding.weights) or bool(self.encoding.class_weights)


class Dataset(NamedTuple):
    """The typed rows, of which nothing has been learnt but the loss and the classes."""

    parts: Parts[Part]
    types: dict[str, ColumnType]
    encoding: Encoding
    loss: Loss
    classes: list[Label] | None
    selection: Selection
    request: Request

    def prepare(self, parts: Parts[Part], notes: Notes) -> Prepared:
        """For training on those of its rows that have weight in `parts`."""
        encoding, request, classes = self.encoding, self.request, self.classes
        if not encoding.is_matrix:
            outputs = len(classes or ()) if self.loss.coupled else 1
            encoding, parts = learn(
                parts, encoding, self.types, self.selection, request, notes, outputs
            )
        pure = None
        if groups := self.selection.absorbed:
            encoding, parts, pure = absorb(
                parts, encoding, groups, self.types, self.loss, classes, notes
            )
        rows = to_rows(parts, encoding, classes, self.loss, request.device)
        if by_class := class_weights(rows, classes, request.class_weight):
            encoding = replace(encoding, class_weights=by_class)
        fitted = rows.map(partial(weigh_classes, by_class)) if by_class else rows
        return Prepared(
            rows, fitted, encoding, self.loss, classes, self.selection.intercept, parts, pure
        )


def open_dataset(data: Any, request: Request, notes: Notes) -> Dataset:
    require_aligned(data, request.y, *request.beside)
    if request.device is None and is_on_card(data):
        request = replace(request, device="cuda")
    table = open_table(data, request.by_columns)
    roles, selection = select(table, request)
    if any(table.declared.values()):
        roles = _with_labelled_levels(table, roles, selection, request.loss, notes)
    parts, types, targets, roles = loaded = load(table, roles, request.missing, notes)
    classes: list[Label] | None
    if request.loss and request.loss.coupled and targets[1:]:
        targets = [one_hot_target(targets, types)]
        parts = collapsed(parts, targets[0])
    if trials := as_trials(loaded, request.loss):
        parts, targets = written_out(parts, trials), [trials]
    asked = (request.loss or Logistic()) if trials else request.loss
    loss, classes = choose_loss(parts, targets, asked, selection.categorical, notes)
    if baseline := (name := targets[0].column) in selection.reference:
        classes = with_baseline(classes, name, selection.reference.pop(name))
    if roles.absorbed:
        check_loss(loss, len(targets))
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
        targets, table.kind, [], [], _saved_format(table, types),
        order=_column_order(table, roles.where), listed=_listed_order(request, selection),
        weights=roles.weights, width=width, first=first, offset=roles.offset,
        strict=request.missing == "error", counts=roles.counts, time=roles.time,
        clusters=tuple(map(tuple, roles.clusters)), calendar=tuple(roles.calendar),
        baseline=baseline and loss.coupled,
    )  # fmt: skip
    return Dataset(parts, types, encoding, loss, classes, selection, request)


def _with_labelled_levels(
    table: Table, roles: Roles, selection: Selection, loss: Loss | None, notes: Notes
) -> Roles:
    """A column whose values all have labels is levels, unless its use needs numbers."""
    atoms = [atom for term in selection.terms for atom in term]
    numbers = {atom.column for atom in atoms if atom != Atom(atom.column) and atom.smooth != "pool"}
    numbers |= {name for name in (roles.weights, roles.counts, roles.time) if isinstance(name, str)}
    if isinstance(roles.offset, Atom):
        numbers.add(roles.offset.column)
    targets = roles.y.atoms if isinstance(roles.y, Targets) else []
    if len(targets) > 1 or any(atom.log for atom in targets) or (loss and not loss.classifies):
        numbers |= {atom.column for atom in targets}
    settled = {*numbers, *roles.verbatim}
    unsettled = [name for name in roles.where if name not in settled]
    note_partly_labelled(table, [name for name in unsettled if name in roles.inputs], notes)
    levels = [name for name in unsettled if is_fully_labelled(table, name)]
    return roles._replace(verbatim={*roles.verbatim, *levels})


def _saved_format(table: Table, types: dict[str, ColumnType]) -> Format:
    """The options that carry over to new files. Each column's type holds the others."""
    texts = [name for name, reading in types.items() if reading == TEXT]
    return replace(
        table.format,
        decimal=None,
        date_format=None,
        numeric=(),
        value_labels=levels_of_codes(table, texts),
    )


def _column_order(table: Table, used: Collection[str]) -> tuple[str, ...]:
    """The table's columns, for new data that has no names. Unused ones keep only their place."""
    if table.kind == "libsvm":
        return ()
    return tuple(name if name in used else "" for name in table.names if name not in table.index)


def _listed_order(request: Request, selection: Selection) -> tuple[str, ...]:
    """The inputs in the order in which `features` or the formula lists them, if either does."""
    if request.features is None and request.formula is None:
        return ()
    return tuple(dict.fromkeys(selection.main + selection.crossed))
