"""The target: which loss suits it, its classes, and the weight of each row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, beside, to_host
from slopewise.errors import InputError, Notes, listing, option, suggestion
from slopewise.losses import Logistic, Loss, Poisson, Softmax, Squared
from slopewise.rows.block import Block
from slopewise.rows.parts import Parts
from slopewise.tables.cells import TEXT, Reading
from slopewise.tables.levels import Lookup, Tally
from slopewise.tables.table import Column, Part, Text

MOST_CLASSES = 1000
#: Whole-number targets with no more values than this may well be classes.
FEW_VALUES = 10

Label = bool | int | float | str


@dataclass(frozen=True)
class Target:
    """One target column. With `log`, its logarithm is fitted."""

    column: str
    reading: Reading
    log: bool = False

    @property
    def name(self) -> str:
        return f"log({self.column})" if self.log else self.column


class Weighting(NamedTuple):
    """What the weights stand for. Whole numbers are repeats; any others are sampling weights."""

    observations: float
    repeats: bool = True
    by_class: Array | None = None

    @property
    def plain(self) -> bool:
        return self.repeats and self.by_class is None

    def of_class(self, block: Block) -> Array:
        assert self.by_class is not None
        return beside(self.by_class, block.y)[block.y[0].astype(np.intp)]

    def apply(self, block: Block) -> Block:
        return block.changed(weights=block.weigh(self.of_class(block)))

    def unit(self, block: Block) -> Any:
        """The weight of a single observation in each row."""
        if not self.repeats:
            return block.weights
        return 1.0 if self.by_class is None else self.of_class(block)


def gaps(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Text) else np.isnan(column)


def _few_values(values: Array, weights: Array | None, most: int) -> dict[Any, float] | None:
    """The weight of each value, or None if there are more than `most`."""
    if weights is not None and not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    if len(set(values[: 4 * most].tolist())) > most:
        return None
    if not len(values):
        return {}
    low, high = values.min(), values.max()
    if (
        high - 1 <= low or -low == high if values.dtype != bool else True
    ):  # spares two labels a sort
        upper = values == high
        if (upper | (values == low)).all():
            share = float(upper.sum() if weights is None else weights[upper].sum())
            rest = float(len(values) if weights is None else weights.sum()) - share
            return {low.item(): rest, high.item(): share} if low != high else {high.item(): share}
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        counts = np.bincount(codes, weights)
    return (
        dict(zip(distinct.tolist(), counts.tolist(), strict=True))
        if len(distinct) <= most
        else None
    )


def choose_loss(
    parts: Parts[Part], targets: list[Target], loss: Loss | None, notes: Notes
) -> tuple[Loss, list[Label] | None]:
    """The loss, and the sorted classes if it has any."""
    target, name = targets[0], targets[0].column
    texts = [one.column for one in targets if one.reading == TEXT]
    if (texts or (loss and loss.classifies)) and (len(targets) > 1 or target.log):
        raise InputError(
            "A class target must be a single column of labels. Fit one target at a time, without a logarithm."
        )
    if texts and loss and not loss.classifies:
        raise InputError(
            f'The {loss.name} loss needs numbers, but the target "{name}" holds text. Choose another target, or leave the loss out.'
        )
    if len(targets) > 1 or target.log or (loss and not loss.classifies):
        return loss or Squared(), None

    classes: list[Any] | None
    if texts:
        tally = parts.reduce(lambda part: Tally.of(part.columns[name], part.weights))  # type: ignore[arg-type]
        classes = list(tally.levels(name, notes)) if tally.count <= 4 * MOST_CLASSES else None
        if classes and loss is None and 2 * len(classes) > tally.cells > 20:
            raise InputError(
                f'The target "{name}" holds text that hardly repeats, like a name or an identifier. Choose the target with {option("target", "NAME")}.'
            )
    else:
        most = MOST_CLASSES if loss else FEW_VALUES
        each = parts.gather(lambda part: _few_values(part.columns[name], part.weights, most))  # type: ignore[arg-type]
        classes = None if None in each else sorted({value for found in each for value in found})  # type: ignore[union-attr]
        whole = classes is not None and all(value % 1 == 0 for value in classes)
        if classes and whole:
            classes = [
                (bool if target.reading.kind == "boolean" else int)(value) for value in classes
            ]
        if (
            loss is None
            and classes not in ([0, 1], [-1, 1])
            and target.reading.kind != "boolean"
            and classes not in ([0], [1])
        ):
            if (
                classes
                and whole
                and 2 <= len(classes) <= min(FEW_VALUES, sum(sum(e.values()) for e in each) / 3)
            ):  # type: ignore[union-attr]
                better = "softmax" if len(classes) > 2 else "logistic"
                notes.append(
                    f'The target "{name}" holds only {len(classes)} whole numbers. If they are classes, pass {option("loss", better)}.'
                )
            return Squared(), None

    if classes is None or len(classes) > MOST_CLASSES:
        raise InputError(
            f'The target "{name}" has more than {MOST_CLASSES:,} classes, which is the limit. Choose another target or loss.'
        )
    if len(classes) < 2:
        raise InputError(
            f'The target "{name}" has only one class, {listing(classes)}, so there is nothing to tell apart. Add rows of another class.'
        )
    if isinstance(loss, Logistic) and len(classes) > 2:
        raise InputError(
            f'The logistic loss takes two classes, but "{name}" has {len(classes)}: {listing(classes)}. Use {option("loss", "softmax")}.'
        )
    return loss or (Logistic() if len(classes) == 2 else Softmax()), classes


def class_numbers(part: Part, target: Target, classes: list[Label]) -> Array:
    """Each row's class, or −1 where it has none of them."""
    column = part.columns[target.column]
    if isinstance(column, Text):
        find = Lookup([str(label) for label in classes])
        return column.spread(np.array([find(label) for label in column.labels], int), -1)
    if len(classes) == 2:
        return (column == classes[1]) * np.int8(2) + (column == classes[0]) - np.int8(1)
    known = beside(np.array(classes), column)
    numbers = np.minimum(np.searchsorted(known, column), len(classes) - 1)
    return np.where(known[numbers] == column, numbers, -1)


def target_values(
    part: Part, targets: list[Target], classes: list[Label] | None, loss: Loss
) -> Array:
    """(targets, rows), as the loss takes them."""

    def refuse(wrong: Array, target: Target, advice: str) -> None:
        column = part.columns[target.column]

        def fact(row: int) -> str:
            value = (
                f'"{column.labels[column.codes[row]]}"'
                if isinstance(column, Text)
                else f"{column[row].item():g}"
            )
            return f'the target "{target.column}" is {value}, {advice}'

        part.refuse(wrong if part.weights is None else wrong & (part.weights > 0), fact)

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
        values: Any = part.columns[target.column]
        if target.log:
            refuse(
                values <= 0,
                target,
                "which has no logarithm. Fit the column itself, or remove the row.",
            )
            values = np.log(values, dtype=float)
        if isinstance(loss, Poisson):
            refuse(
                values < 0, target, "but the Poisson loss takes counts, which are never negative."
            )
        rows.append(values[None])
    return (rows[0] if len(rows) == 1 else np.concatenate(rows)).astype(
        float, order="C", copy=False
    )


def class_weights(given: Any, classes: list[Label] | None, totals: Array | None) -> Array:
    """The weight of each class, where `totals` holds the summed weights of their rows."""
    if classes is None or totals is None:
        raise InputError(
            "class_weight needs a target with classes. Weigh rows with weights instead."
        )
    if isinstance(given, str) and given == "balanced":
        return totals.sum() / (len(classes) * to_host(totals))
    if not isinstance(given, Mapping):
        raise InputError(
            f'class_weight cannot be {given!r}. Pass "balanced", or a weight for each class.'
        )
    names, weights = [str(label) for label in classes], np.ones(len(classes))
    find = Lookup(names)
    for label, weight in given.items():
        place = classes.index(label) if label in classes else find(str(label))
        if place < 0:
            raise InputError(
                f'class_weight names "{label}", which is not a class. {suggestion(label, names)}'
            )
        if not isinstance(weight, int | float | np.number) or not 0 < weight < np.inf:
            raise InputError(
                f'The weight of class "{label}" must be a number above 0, not {weight!r}.'
            )
        weights[place] = weight
    return weights
