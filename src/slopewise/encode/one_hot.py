"""A one-hot target: a column for each class, in which the rows of that class have a 1."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from slopewise.arrays import to_host
from slopewise.data.parts import Parts
from slopewise.errors import InputError
from slopewise.readers.cells import NUMBER, TEXT
from slopewise.readers.frames import matrix_names
from slopewise.readers.table import Column, Part, Text
from slopewise.terms.targets import Target


def one_hot_target(targets: list[Target], taken: Collection[str]) -> Target:
    """The one target that stands for these columns, under a name that is not `taken`."""
    if any(target.log or target.reading == TEXT for target in targets):
        raise InputError("Several targets of softmax must be one-hot columns, of 0 and 1.")
    name = "class"
    if name in taken:
        name = "(class)"
    columns = tuple(target.column for target in targets)
    # The classes of a bare array are numbered. Those of a table are named after its columns.
    if list(columns) == matrix_names(len(columns), "y"):
        return Target(name, NUMBER, members=columns)
    return Target(name, TEXT, members=columns)


def collapsed(parts: Parts[Part], target: Target) -> Parts[Part]:
    """The parts, with the class of each row in a further column."""

    def collapse(part: Part) -> Part:
        indicators = np.stack([to_host(part.array(name)) for name in target.members])
        is_one = indicators == 1
        ones = is_one.sum(axis=0)
        zeros = (indicators == 0).sum(axis=0)
        part.refuse(
            (ones != 1) | (zeros != len(indicators) - 1),
            "one-hot targets need a single 1 and otherwise 0. Correct the row, or pass the labels.",
            target.members[0],
        )
        codes = is_one.argmax(axis=0)
        column: Column
        if target.reading == TEXT:
            labels = list(target.members)
            column = Text(codes, labels, declared=True, categories=labels)
        else:
            column = part.near(codes)
        return part.changed(columns=part.columns | {target.column: column})

    return parts.map(collapse)
