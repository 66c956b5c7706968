"""From the user's data and options to `Rows`, for fitting."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.encode.absorbing"]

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
from slopewise.encode.classes import with_baseline
from slopewise.encode.load import Loaded, Needs, load
from slopewise.encode.one_hot import collapsed, one_hot_target
from slopewise.encode.stored_codes import is_fully_labelled, levels_of_codes, note_partly_labelled
from slopewise.encode.target import choose_loss
from slopewise.encode.trials import as_trials, written_out
from slopewise.errors import InputError, Notes, listing
from slopewise.losses import Logistic, Loss
from slopewise.readers.attach import require_aligned
from slopewise.readers.cells import TEXT, ColumnType
from slopewise.readers.source import open_table
from slopewise.readers.table import Format, Part, Table
from slopewise.spec.derived import compares_text
from slopewise.spec.expressions import Expression, Name
from slopewise.spec.request import Request
from slopewise.spec.roles import columns_of
from slopewise.spec.selection import Selection, select
from slopewise.terms.encoding import Encoding
from slopewise.terms.learn import Learner
from slopewise.terms.targets import Label, Target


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
    #: The same before any row was left out for a missing value.
    all_rows: Parts[Part]
    types: dict[str, ColumnType]
    encoding: Encoding
    loss: Loss
    classes: list[Label] | None
    selection: Selection
    request: Request

    def learn(self, parts: Parts[Part], notes: Notes) -> tuple[Encoding, Parts[Part]]:
        outputs = len(self.classes or ()) if self.loss.coupled else 1
        learner = Learner(self.encoding, self.types, self.selection, self.request, outputs)
        return learner.learn(parts, self.all_rows if parts is self.parts else parts, notes)

    def prepare(self, parts: Parts[Part], notes: Notes) -> Prepared:
        """For training on those of its rows that have weight in `parts`."""
        encoding, loss, classes = self.encoding, self.loss, self.classes
        if not encoding.is_matrix:
            encoding, parts = self.learn(parts, notes)
        pure = None
        if self.selection.absorbed:
            groups = self.selection.absorbed
            encoding, parts, pure = absorb(
                parts, encoding, groups, self.types, loss, classes, notes
            )
        rows = fitted = to_rows(parts, encoding, classes, loss, self.request.device)
        by_class = class_weights(rows, classes, self.request.class_weight)
        if by_class:
            encoding = replace(encoding, class_weights=by_class)
            fitted = rows.map(partial(weigh_classes, by_class))
        return Prepared(
            rows, fitted, encoding, loss, classes, self.selection.intercept, parts, pure
        )


def open_dataset(data: Any, request: Request, notes: Notes) -> Dataset:
    require_aligned(data, request.y, *request.role_items)
    if request.device is None and is_on_card(data):
        request = replace(request, device="cuda")
    table = open_table(data, request.by_columns)
    selection = select(table, request)
    needs = _needs(table, selection, request, notes)
    loaded = load(table, needs, request.missing, notes)
    parts, targets, asked = _with_class_targets(loaded, selection, request.loss)
    loss, classes = choose_loss(parts, targets, asked, selection.categorical, notes)
    _note_computed_targets(targets, selection, classes, notes)
    has_baseline = targets[0].column in selection.reference
    if has_baseline:
        name = targets[0].column
        classes = with_baseline(classes, name, selection.reference.pop(name))
    if selection.absorbed:
        check_loss(loss, len(targets))
    if "offset" in selection.roles and loss.coupled:
        raise InputError(
            "An offset would be added to every class's score, which softmax ignores. Use the "
            "column as a feature instead."
        )
    first, width = 1, None if table.names else table.width
    if table.kind == "libsvm":
        from slopewise.readers.formats.libsvm import aligned

        parts, first, width = aligned(parts)
    encoding = Encoding(
        targets=targets,
        kind=table.kind,
        format=_saved_format(table, loaded.types),
        order=_column_order(table, needs.where),
        listed=_listed_order(request, needs),
        derived=loaded.derived,
        roles=loaded.roles,
        width=width,
        first=first,
        strict=request.missing == "error",
        baseline=has_baseline and loss.coupled,
    )
    return Dataset(
        parts, loaded.all_rows, loaded.types, encoding, loss, classes, selection, request
    )


def _needs(table: Table, selection: Selection, request: Request, notes: Notes) -> Needs:
    absorbed = list(dict.fromkeys(name for group in selection.absorbed for name in group))
    derived = list(selection.derived.values())
    known = set(table.names)
    inputs = [name for name in selection.inputs if name in known]
    computed = [column.expression for column in derived] + selection.targets
    others = [name for expression in computed for name in expression.columns]
    others += columns_of(selection.roles) + absorbed
    where = {name: name for name in inputs + others if name in known}
    verbatim = selection.categorical | (selection.pooled & known)
    if any(table.declared.values()):
        settled = verbatim | _used_as_numbers(selection, request.loss)
        note_partly_labelled(table, [name for name in inputs if name not in settled], notes)
        verbatim |= {name for name in where.keys() - settled if is_fully_labelled(table, name)}
    return Needs(
        where=where,
        inputs=inputs,
        verbatim=verbatim,
        derived=derived,
        targets=selection.targets,
        y=request.y,
        roles=selection.roles,
        beside=selection.beside,
        absorbed=absorbed,
    )


def _used_as_numbers(selection: Selection, loss: Loss | None) -> set[str]:
    """A column whose values all have labels is levels, unless it is one of these."""
    expressions = selection.variables
    expressions += [column.expression for column in selection.derived.values()]
    names = set(columns_of(selection.roles, lambda role: not role.labels))
    for expression in expressions + selection.targets:
        if not isinstance(expression, Name) and not expression.is_call("pool"):
            names.update(_computed_with(expression))
    if len(selection.targets) > 1 or (loss and not loss.classifies):
        names.update(name for target in selection.targets for name in target.columns)
    return names


def _computed_with(expression: Expression) -> set[str]:
    """Its columns, but for those that it compares with text."""
    compared: set[str] = set()
    for part in expression.walk():
        if compares_text(part):
            compared.update(part.columns)
    return set(expression.columns) - compared


def _with_class_targets(
    loaded: Loaded, selection: Selection, loss: Loss | None
) -> tuple[Parts[Part], list[Target], Loss | None]:
    """One-hot columns and shares of trials become a column of classes."""
    parts, targets = loaded.parts, loaded.targets
    if loss and loss.coupled and len(targets) > 1:
        target = one_hot_target(targets, loaded.types)
        return collapsed(parts, target), [target], loss
    trials = as_trials(loaded, selection.successes, loss)
    if trials:
        return written_out(parts, trials), [trials], loss or Logistic()
    return parts, targets, loss


def _note_computed_targets(
    targets: list[Target], selection: Selection, classes: list[Label] | None, notes: Notes
) -> None:
    computed = [target.column for target in targets if target.column in selection.derived]
    if computed and not classes:
        notes.append(
            f"Predictions and scores are of {listing(computed)} as written, and are not "
            "transformed back."
        )


def _saved_format(table: Table, types: dict[str, ColumnType]) -> Format:
    """The options that carry over to new files. Each column's type holds the others."""
    if table.format == Format() and not table.declared:
        return table.format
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


def _listed_order(request: Request, needs: Needs) -> tuple[str, ...]:
    """The inputs in the order in which `features` or the formula lists them, if either does."""
    if request.features is None and request.formula is None:
        return ()
    return tuple(needs.inputs)
