"""The rows that margins and effects are averaged over, and their groups."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.data.parts import Parts
from slopewise.encode.load import KEPT
from slopewise.encode.matching import matched
from slopewise.encode.weights import observations
from slopewise.errors import InputError, Notes, counted, listing
from slopewise.readers.cells import as_text, is_numbers
from slopewise.readers.table import Column, Part
from slopewise.terms.inputs import MISSING_LEVEL
from slopewise.terms.levels import Levels
from slopewise.terms.new_rows import known_rows

if TYPE_CHECKING:
    import polars as pl

#: Each mean has a gradient in all the parameters.
MAX_MEANS = 2000


def names_in(given: str | Sequence[str] | None, keyword: str) -> list[str]:
    """One column's name, or several."""
    if given is None:
        return []
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{keyword} takes the name of a column, or a list of names.")
    return list(dict.fromkeys(names))


def weighed_rows(
    model: Record, data: Any, notes: Notes, by: Sequence[str] = (), **beside: Any
) -> Parts[Part]:
    """The rows that are of a kind that training had."""
    encoding = model.encoding
    if by and encoding.is_matrix:
        raise InputError("by names columns of a table, and this model was fitted on an array.")
    keep = [name for name in by if not _has_levels(model, name)]
    given = matched(data, encoding, notes, weighed=True, with_counts=True, keep=keep, **beside)
    parts = known_rows(encoding, given)
    rows, kept = observations(given), observations(parts)
    if not kept:
        raise InputError("The data has no complete row whose levels the model knows.")
    if kept < rows:
        notes.warn(f"Left out {counted(rows - kept, 'row')} with a missing value or a new level.")
    return parts


@dataclass(frozen=True)
class ByGroups:
    """The combinations of some columns' values. Without columns, all rows are one group."""

    #: The levels of each column. A missing cell has the code after the last of them.
    levels: dict[str, Levels]
    #: The numbers of the combinations that occur, in order.
    present: Array

    @classmethod
    def of(cls, model: Record, parts: Parts[Part], by: Sequence[str], means: int) -> ByGroups:
        """`means` is the number of averages that each group will get."""
        levels = {name: _levels(model, parts, name) for name in by}
        present = np.zeros(1, np.intp)
        coder = cls(levels, present)
        combinations = math.prod(coder._shape)
        if combinations > np.iinfo(np.int64).max:
            raise InputError(f"{listing(by)} make too many groups. Take fewer columns.")
        if by:
            present = np.asarray(Levels.of(parts, coder.codes).numbers)
        if len(present) * means > MAX_MEANS:
            raise InputError(
                f"This takes {len(present) * means:,} means, and the limit is {MAX_MEANS:,}. Name "
                "fewer columns, values or groups."
            )
        return cls(levels, present)

    @property
    def _shape(self) -> list[int]:
        return [len(levels) + 1 for levels in self.levels.values()]

    def codes(self, part: Part) -> Array:
        """The number of each row's combination."""
        combined = np.zeros(part.length, np.intp)
        for name, levels in self.levels.items():
            codes = levels.codes(_cells(name, part))
            combined = combined * (len(levels) + 1) + np.where(codes < 0, len(levels), codes)
        return combined

    def stacked(self, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """From a frame for each group, one with the groups' values in its first columns."""
        import polars as pl

        table = pl.concat(frames)
        if not self.levels:
            return table
        group_of_row = np.repeat(self.present, [len(frame) for frame in frames])
        columns = []
        codes = np.unravel_index(group_of_row, self._shape)
        for (name, levels), code in zip(self.levels.items(), codes, strict=True):
            values = levels.names if levels.numbers is None else levels.numbers.tolist()
            heading = f"by {name}" if name in table.columns else name
            columns.append(pl.Series(heading, [*values, None]).gather(code))
        return table.select(*columns, pl.all())


def _has_levels(model: Record, name: str) -> bool:
    return name in model.encoding.by_name and bool(model.encoding.by_name[name].levels)


def _levels(model: Record, parts: Parts[Part], name: str) -> Levels:
    """The model's own, in its order, if it has them."""
    if _has_levels(model, name):
        trained = model.encoding.by_name[name].levels
        return Levels(labels=[level for level in trained if level != MISSING_LEVEL])
    return Levels.of(parts, partial(_cells, name))


def _cells(name: str, part: Part) -> Column:
    if KEPT + name not in part.columns:
        return part.columns[name]
    column = part.columns[KEPT + name]
    return column if is_numbers(column) else as_text(column)
