"""The target: which loss suits it, and its values as that loss takes them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.encode.classes import MAX_CLASSES, class_numbers, number_classes, text_classes
from slopewise.errors import InputError, Notes, listing, option
from slopewise.losses import Logistic, Loss, Softmax, Squared
from slopewise.readers.cells import TEXT
from slopewise.readers.table import Part
from slopewise.terms.targets import Label, Target

#: Whole-number targets with no more values than this may well be classes.
FEW_VALUES = 10
#: The values of a number column that are classes without being declared so.
TWO_CLASS_CODES = ([0, 1], [-1, 1], [0], [1])


def choose_loss(
    parts: Parts[Part],
    targets: list[Target],
    loss: Loss | None,
    categorical: Collection[str],
    notes: Notes,
) -> tuple[Loss, list[Label] | None]:
    """The loss, which is guessed if it is None, and the classes in order if it has any."""
    _check_kind(targets, loss)
    target, name = targets[0], targets[0].column
    if len(targets) > 1 or target.log or (loss and not loss.classifies):
        return loss or Squared(), None
    if target.reading == TEXT:
        as_spelt = name in categorical
        classes = text_classes(parts, name, notes, guessing=loss is None, as_spelt=as_spelt)
    else:
        weights = number_classes(parts, target, MAX_CLASSES if loss else FEW_VALUES)
        classes = None if weights is None else list(weights)
        if loss is None and classes not in TWO_CLASS_CODES:
            _doubt_class_numbers(name, weights or {}, notes)
            return Squared(), None
    classes = _checked_classes(name, classes, loss)
    return loss or (Logistic() if len(classes) == 2 else Softmax()), classes


def _check_kind(targets: list[Target], loss: Loss | None) -> None:
    target = targets[0]
    has_text = any(each.reading == TEXT for each in targets)
    if (has_text or (loss and loss.classifies)) and (len(targets) > 1 or target.log):
        raise InputError(
            "A class target must be a single column of labels. Fit one target at a time, without "
            "a logarithm."
        )
    if has_text and loss and not loss.classifies:
        raise InputError(
            f'The {loss.name} loss needs numbers, but the target "{target.column}" holds text. '
            "Choose another target, or leave the loss out."
        )
    if loss and loss.classifies and target.reading.kind in ("date", "time"):
        raise InputError(
            f'To use the {target.reading.kind}s in "{target.column}" as classes, make them text: '
            f"{option('categorical', target.column)}."
        )


def _doubt_class_numbers(name: str, weights: dict[Any, float], notes: Notes) -> None:
    """Whole numbers that each come twice or more, on average, may be classes."""
    are_whole = all(isinstance(value, int) for value in weights)
    if are_whole and 2 <= len(weights) <= sum(weights.values()) / 2:
        better = option("loss", "softmax" if len(weights) > 2 else "logistic")
        notes.doubt(
            f'The target "{name}" holds only {len(weights)} whole numbers, which are fitted as '
            f"amounts by least squares. If they are classes, pass {better}."
        )


def _checked_classes(name: str, classes: list[Label] | None, loss: Loss | None) -> list[Label]:
    if classes is None or len(classes) > MAX_CLASSES:
        raise InputError(
            f'The target "{name}" has more than {MAX_CLASSES:,} classes, which is the limit. '
            "Choose another target or loss."
        )
    if len(classes) < 2:
        raise InputError(
            f'The target "{name}" has only one class, {listing(classes)}, so there is nothing to '
            "tell apart. Add rows of another class."
        )
    if loss and loss.binary and len(classes) > 2:
        raise InputError(
            f'The {loss.name} loss takes two classes, but "{name}" has {len(classes)}: '
            f"{listing(classes)}. Use {option('loss', 'softmax')}."
        )
    return classes


def target_values(
    part: Part, targets: list[Target], classes: list[Label] | None, loss: Loss
) -> Array:
    """(targets, rows), as the loss takes them."""
    if classes:
        numbers = class_numbers(part, targets[0], classes)
        fact = f"but the model's classes are {listing(classes)}. Correct or remove the row."
        _refuse(part, numbers < 0, targets[0], fact)
        return numbers[None].astype(float)
    rows = [_amounts(part, target, loss)[None] for target in targets]
    stacked = rows[0] if len(rows) == 1 else np.concatenate(rows)
    return stacked.astype(float, order="C", copy=False)


def _amounts(part: Part, target: Target, loss: Loss) -> Array:
    values = part.array(target.column)
    if target.log:
        fact = "which has no logarithm. Fit the column itself, or remove the row."
        _refuse(part, target.has_no_logarithm(values), target, fact)
        values = target.logarithm(values)
    invalid = loss.invalid(values)
    if invalid is not None:
        _refuse(part, invalid, target, f"but the {loss.name.capitalize()} loss {loss.domain}.")
    return values


def _refuse(part: Part, wrong: Array, target: Target, fact: str) -> None:
    part.refuse(wrong, f'the target "{target.column}" is "{{}}", {fact}', target.column)
