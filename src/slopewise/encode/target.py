"""The target: which loss suits it, its classes, and its values."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.parts import Parts, total
from slopewise.errors import InputError, Notes, listing, option, suggestion
from slopewise.losses import Logistic, Loss, Softmax, Squared
from slopewise.readers.cells import TEXT
from slopewise.readers.table import Part, Text
from slopewise.terms.levels import Levels
from slopewise.terms.tally import Tally
from slopewise.terms.targets import Label, Target

MAX_CLASSES = 1000
#: Whole-number targets with no more values than this may well be classes.
FEW_VALUES = 10


def _few_values(values: Array, weights: Array | None, most: int) -> dict[Any, float] | None:
    """The weight of each value, or None if there are more than `most`."""
    if weights is not None and not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    first = set(values[:50].tolist())
    if len(first) <= 2:  # two labels are the usual case, and need no sort
        counts = {value: _weight_of(values == value, weights) for value in first}
        if sum(number for number, _ in counts.values()) == len(values):
            return {value: weight for value, (_, weight) in counts.items()}
    elif len(first) > most or len(np.unique(values[: 4 * most])) > most:
        return None
    totals: Array
    if weights is None:
        distinct, totals = np.unique(values, return_counts=True)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        totals = np.bincount(codes, weights)
    if len(distinct) > most:
        return None
    return dict(zip(distinct.tolist(), totals.tolist(), strict=True))


def _weight_of(chosen: Array, weights: Array | None) -> tuple[int, float]:
    """The number of the chosen rows, and their weight."""
    number = int(np.count_nonzero(chosen))
    return number, float(number if weights is None else weights[chosen].sum())


def choose_loss(
    parts: Parts[Part], targets: list[Target], loss: Loss | None, as_spelt: set[str], notes: Notes
) -> tuple[Loss, list[Label] | None]:
    """The loss, and the classes in order if it has any."""
    target, name = targets[0], targets[0].column
    texts = [one.column for one in targets if one.reading == TEXT]
    if (texts or (loss and loss.classifies)) and (len(targets) > 1 or target.log):
        raise InputError(
            "A class target must be a single column of labels. Fit one target at a time, without "
            "a logarithm."
        )
    if texts and loss and not loss.classifies:
        raise InputError(
            f'The {loss.name} loss needs numbers, but the target "{name}" holds text. Choose '
            "another target, or leave the loss out."
        )
    if len(targets) > 1 or target.log or (loss and not loss.classifies):
        return loss or Squared(), None

    if loss and target.reading.kind in ("date", "time"):
        raise InputError(
            f'To use the {target.reading.kind}s in "{name}" as classes, make them text: '
            f"{option('categorical', name)}."
        )
    classes: list[Any] | None
    if texts:
        classes = _text_classes(parts, name, loss is None, name in as_spelt, notes)
    else:
        classes, weight = _number_classes(parts, target, MAX_CLASSES if loss else FEW_VALUES)
        if loss is None and classes not in ([0, 1], [-1, 1], [0], [1]):
            if classes and isinstance(classes[0], int) and 2 <= len(classes) <= weight / 2:
                better = option("loss", "softmax" if len(classes) > 2 else "logistic")
                notes.doubt(
                    f'The target "{name}" holds only {len(classes)} whole numbers, which are '
                    f"fitted as amounts by least squares. If they are classes, pass {better}."
                )
            return Squared(), None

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
    if loss and not loss.coupled and len(classes) > 2:
        raise InputError(
            f'The {loss.name} loss takes two classes, but "{name}" has {len(classes)}: '
            f"{listing(classes)}. Use {option('loss', 'softmax')}."
        )
    return loss or (Logistic() if len(classes) == 2 else Softmax()), classes


def with_baseline(classes: list[Label] | None, name: str, baseline: Any) -> list[Label]:
    """The classes with that which `reference` names first."""
    if not classes:
        raise InputError(f'reference names the target "{name}", which has no classes.')
    labels = [str(label) for label in classes]
    place = (
        classes.index(baseline)
        if baseline in classes
        else Levels(labels=labels).find(str(baseline))
    )
    if place < 0:
        raise InputError(f'"{name}" has no class "{baseline}". {suggestion(baseline, labels)}')
    return [classes[place], *classes[:place], *classes[place + 1 :]]


def _text_classes(
    parts: Parts[Part], name: str, guessing: bool, as_spelt: bool, notes: Notes
) -> list[Any] | None:
    tally = parts.reduce(lambda part: Tally.of(part, name))
    if guessing and 2 * tally.count > tally.cells > 20:
        raise InputError(
            f'The target "{name}" holds text that hardly repeats, like a name or an identifier. '
            f"Choose the target with {option('target', 'NAME')}."
        )
    if tally.count > 4 * MAX_CLASSES:
        return None
    labels = list(tally.levels(name, as_spelt, notes))
    values = [tally.categories.get(label) for label in labels]
    return values if set(map(type, values)) in ({int}, {float}, {bool}) else labels


def _number_classes(
    parts: Parts[Part], target: Target, most: int
) -> tuple[list[Any] | None, float]:
    """The sorted values, unless there are more than `most`, and their total weight."""
    each = parts.gather(lambda part: _few_values(part.array(target.column), part.weights, most))
    found = total(one for one in [{}, *each] if one is not None)
    if None in each or len(found) > most:
        return None, 0.0
    whole = all(value % 1 == 0 for value in found)
    kind = bool if target.reading.kind == "boolean" else int if whole else float
    return sorted(map(kind, found)), sum(found.values())


def class_numbers(part: Part, target: Target, classes: list[Label]) -> Array:
    """Each row's class, or −1 where it has none of them."""
    column = part.columns[target.column]
    if isinstance(column, Text):
        return Levels(labels=[str(label) for label in classes]).codes(column)
    if len(classes) == 2:
        return (column == classes[1]) * np.int8(2) + (column == classes[0]) - np.int8(1)
    known, order = (to_device_of(f(classes), column) for f in (np.array, np.argsort))
    numbers = order[np.minimum(np.searchsorted(known[order], column), len(classes) - 1)]
    return np.where(known[numbers] == column, numbers, -1)


def target_values(
    part: Part, targets: list[Target], classes: list[Label] | None, loss: Loss
) -> Array:
    """(targets, rows), as the loss takes them."""

    def refuse(wrong: Array, target: Target, advice: str) -> None:
        part.refuse(wrong, f'the target "{target.column}" is "{{}}", {advice}', target.column)

    if classes:
        numbers = class_numbers(part, targets[0], classes)
        refuse(
            numbers < 0,
            targets[0],
            f"but the model's classes are {listing(classes)}. Correct or remove the row.",
        )
        return numbers[None].astype(float)
    rows = []
    for target in targets:
        values = part.array(target.column)
        if target.log:
            refuse(
                target.has_no_logarithm(values),
                target,
                "which has no logarithm. Fit the column itself, or remove the row.",
            )
            values = target.logarithm(values)
        if (invalid := loss.invalid(values)) is not None:
            refuse(invalid, target, f"but the {loss.name.capitalize()} loss {loss.domain}.")
        rows.append(values[None])
    return (rows[0] if len(rows) == 1 else np.concatenate(rows)).astype(
        float, order="C", copy=False
    )
