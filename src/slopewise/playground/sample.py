"""Chooses the rows to play with, and refuses data that the page cannot show."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise import errors
from slopewise.arrays import Array
from slopewise.data.threads import serial_blas
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.prepare import Dataset, Prepared, open_dataset
from slopewise.errors import InputError, Notes, NotFinite, counted, listing, option, require_choice
from slopewise.losses import Loss, as_loss
from slopewise.readers.cells import TEXT
from slopewise.spec.request import Request

MAX_ROWS = 200
#: With larger or smaller columns, the costs of the page's runs could overflow.
LARGEST = 1e15
#: How `option` spells what `fit` takes and `explore` does not. Reading a table may advise these.
_OF_FIT_ALONE = re.compile(
    r'\b(categorical|counts|drop|missing)="|--(categorical|counts|drop|missing) "'
    r'|loss[= ]"softmax"|make them categorical'
)


@dataclass(frozen=True)
class Sample:
    X: Array
    #: Numbers, or 0 and 1 for the `classes`.
    y: Array
    loss: Loss
    columns: list[str]
    target: str
    classes: list[str] | None
    #: The number of complete rows that it was drawn from.
    rows: int


def sample_of(data: Any, y: Any, target: str | None, features: Any, loss: str) -> Sample:
    require_choice("loss", loss, ["auto", "squared", "logistic"])
    request = Request(y, target=target, features=features, loss=as_loss(loss), missing="drop")
    notes = Notes()
    try:
        with np.errstate(all="ignore"), serial_blas:
            sample = _read(data, request, notes)
    except InputError as error:
        if _OF_FIT_ALONE.search(str(error)):
            message = _without_options_of_fit(str(error))
            remedy = (
                f"Correct the table, choose other columns with {option('features', 'NAME')}, or "
                f"{_another_target(request)}"
            )
            error.args = (f"{message} {remedy}.".strip(),)
        raise
    warnings = [_without_options_of_fit(warning) for warning in notes.warnings]
    notes.warnings = [warning for warning in warnings if warning]
    notes.emit(3)
    return sample


def _another_target(request: Request) -> str:
    """A remedy. A target that was passed as values cannot be chosen by name."""
    if request.y is not None:
        return "pass another y"
    return f"name another target with {option('target', 'NAME')}"


def _without_options_of_fit(message: str) -> str:
    """The message without those of its remedies that `explore` cannot take."""
    sentences = []
    for sentence in re.split(r"(?<=\.) (?=[A-Z])", message):
        remedies = sentence.removesuffix(".").split(", or ")
        usable = [remedy for remedy in remedies if not _OF_FIT_ALONE.search(remedy)]
        if usable == remedies:
            sentences.append(sentence)
        elif usable:
            text = ", or ".join(usable)
            sentences.append(f"{text[0].upper()}{text[1:]}.")
    return " ".join(sentences)


def _read(data: Any, request: Request, notes: Notes) -> Sample:
    dataset = open_dataset(data, request, notes)
    _check_target(dataset, request)
    columns = dataset.selection.main
    number_columns = [name for name in columns if dataset.types[name] != TEXT]
    _check_columns(dataset, columns, number_columns)
    prepared = dataset.prepare(dataset.parts, notes)
    columns = prepared.encoding.features
    _check_columns(dataset, columns, number_columns=columns)  # encoding may have added some
    rows = prepared.rows.reduce_targets(len)
    with naming_bad_cells(dataset.parts):
        X, y = _draw_rows(prepared, rows)

    target = prepared.encoding.targets[0].name
    table = np.column_stack([X, y])
    for name, values in zip([*columns, target], table.T, strict=True):
        if np.ptp(values) == 0:
            raise InputError(
                f'The playground needs columns that vary, but "{name}" has one value in its '
                f"{counted(len(values), 'row')}. Add rows that differ, or use another column."
            )
    sizes = np.abs(table).max(axis=0)
    if sizes.max() >= LARGEST or sizes.min() <= 1 / LARGEST:
        raise InputError("The playground takes columns of a size from 1e-15 to 1e15. Rescale them.")
    classes = None
    if prepared.classes:
        classes = [str(label) for label in prepared.classes]
    return Sample(X, y, prepared.loss, columns, target, classes, rows)


def _draw_rows(prepared: Prepared, rows: int) -> tuple[Array, Array]:
    """X and y of a random sample of the `rows`, in their order."""
    block = prepared.rows.sample(2 * MAX_ROWS * prepared.rows.stored // rows, 0).collect()
    chosen = np.sort(np.random.default_rng(0).permutation(len(block))[:MAX_ROWS])
    X, y = np.array(block.X.dense()[chosen], float), block.y[0, chosen]
    if prepared.classes and not np.ptp(y):  # a rare class must show
        common = y[0]
        rare = prepared.rows.collect(lambda part: part.where(part.y[0] != common).take(slice(1)))
        X[-1], y[-1] = rare.X.dense()[0], rare.y[0, 0]
    if not np.isfinite(X).all():
        raise NotFinite
    return X, y


def _check_target(dataset: Dataset, request: Request) -> None:
    if len(dataset.encoding.targets) > 1:
        raise InputError("The playground takes one target. Pass just one of them.")
    if dataset.loss.coupled:
        raise InputError(
            "The playground takes a target of numbers or of two classes. Keep the rows of two "
            f"classes, or {_another_target(request)}."
        )


def _check_columns(dataset: Dataset, columns: list[str], number_columns: list[str]) -> None:
    """Refuses `columns` that the page cannot draw."""
    loss = dataset.loss
    if loss.classifies:
        most, shown = 2, "two classes over one or two"
    else:
        most, shown = 1, "a line over one"
    if 1 <= len(columns) <= most and set(columns) <= set(number_columns):
        return

    limit = f"The playground shows {shown} of the number columns."
    if not number_columns:
        raise InputError(f"{limit} The data has none that it can use. Add a column of numbers.")
    suggested = number_columns[:most]
    example = option("features", suggested)
    if errors.command_line:
        example = " ".join(option("features", name) for name in suggested)
    raise InputError(f"{limit} Choose among {listing(number_columns)}, as in {example}.")
