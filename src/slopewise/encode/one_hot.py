"""A class that is given as a column for each, with a 1 in that of its own."""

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
    names = tuple(target.column for target in targets)
    if any(target.log or target.reading == TEXT for target in targets):
        raise InputError("Several targets of softmax must be one-hot columns, of 0 and 1.")
    numbered = list(names) == matrix_names(len(names), "y")
    return Target(
        "(class)" if "class" in taken else "class", NUMBER if numbered else TEXT, members=names
    )


def collapsed(parts: Parts[Part], target: Target) -> Parts[Part]:
    def collapse(part: Part) -> Part:
        marks = np.stack([to_host(part.array(name)) for name in target.members])
        wrong = ((marks == 1).sum(axis=0) != 1) | ((marks == 0).sum(axis=0) != len(marks) - 1)
        fact = (
            "one-hot targets need a single 1 and otherwise 0. Correct the row, or pass the labels."
        )
        part.refuse(wrong, fact, target.members[0])
        labels, codes = list(target.members), (marks == 1).argmax(axis=0)
        column: Column = (
            Text(codes, labels, True, labels) if target.reading == TEXT else part.near(codes)
        )
        return part.changed(columns=part.columns | {target.column: column})

    return parts.map(collapse)
