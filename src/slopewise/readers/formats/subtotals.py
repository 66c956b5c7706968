"""Subtotals in any language: rows that share a label and hold the sums of the rows beside them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.readers.marks import is_total_label
from slopewise.readers.parsing import numbers

#: Printed sums are rounded, each on its own.
TOLERANCE = 1e-4
#: The error of a running sum, as a share of the sizes that went into it.
ROUNDING = 1e-13
#: This many different sums are no chance, and no design such as doses of 1, 2 and 3.
CERTAIN_SUMS = 3
SUSPECT_SUMS = 2
#: A first look at a label takes this many of its rows.
SCREENED_ROWS = 5
#: A label is dropped unless this share of them hold a sum.
SCREENED_SHARE = 0.25
#: The ends of a cell at which a label may stand, as in "Total North" and "North Total".
FIRST_WORD = 0
LAST_WORD = -1


class Label(NamedTuple):
    """The first or last word of the cells of the column at `place`, or "" for none."""

    place: int
    end: int
    word: str

    def rows(self, frame: pl.DataFrame) -> Array:
        return (_words(frame.to_series(self.place), self.end) == self.word).to_numpy()


def _words(column: pl.Series, end: int) -> pl.Series:
    words = column.cast(pl.String).fill_null("").str.strip_chars().str.split(" ")
    return words.list.get(end)


def as_figures(frame: pl.DataFrame, figures: list[int]) -> Array:
    """Those columns as (rows, columns), with NaN where a cell is no number."""
    values = np.empty((len(frame), len(figures)), order="F")
    for j, place in enumerate(figures):
        column = frame.to_series(place)
        values[:, j] = column.cast(pl.Float64, strict=False).to_numpy()
        if column.dtype == pl.String and np.isnan(values[:, j]).sum() > column.null_count():
            cells = column.fill_null("").to_list()
            readings = [numbers(cells, mark) for mark in ".,"]
            values[:, j] = min(readings, key=lambda reading: np.isnan(reading).sum())
    return np.where(np.isfinite(values), values, np.nan)


def find_subtotals(frame: pl.DataFrame, figures: list[int]) -> tuple[list[Label], list[Label]]:
    """The labels that certainly mark subtotals in these rows, and those that may."""
    certain: list[Label] = []
    suspect: list[Label] = []
    if not figures:
        return certain, suspect
    groups = dict(_spaced_labels(frame, figures))
    if not groups:
        return certain, suspect
    sums = _Sums(as_figures(frame, figures))
    for label in sums.promising(groups):
        rows = groups[label]
        count, explained = max(sums.match(rows, above=True), sums.match(rows, above=False))
        if (count >= CERTAIN_SUMS and explained) or (count and is_total_label(label.word)):
            certain.append(label)
        elif count >= SUSPECT_SUMS:
            suspect.append(label)
    return certain, suspect


def _spaced_labels(frame: pl.DataFrame, figures: list[int]) -> Iterator[tuple[Label, Array]]:
    """Each label that recurs, mostly with two or more other rows between, and its rows."""
    columns = frame.get_columns()
    places = [place for place, column in enumerate(columns) if column.dtype == pl.String]
    if not places:
        return
    cells = pl.DataFrame(
        {
            "cell": pl.concat([columns[place] for place in places]),
            "place": np.repeat(places, len(frame)),
            "row": np.tile(np.arange(len(frame)), len(places)),
        }
    )
    has_space = pl.col("cell").str.contains(" ", literal=True)
    places_of_phrases = cells.filter(has_space)["place"].unique().to_list()
    phrases = cells.filter(pl.col("place").is_in(places_of_phrases))
    # Among figures, only a word can be a label.
    is_label = ~pl.col("place").is_in(figures) | pl.col("word").str.contains(r"^\p{L}")
    for end, searched in ((LAST_WORD, cells), (FIRST_WORD, phrases)):
        groups = (
            searched.with_columns(word=_words(searched["cell"], end))
            .filter(is_label)
            .group_by("place", "word", maintain_order=True)
            .agg("row", gap=pl.col("row").diff().median())
            .filter(pl.col("gap") > 2)
        )
        for place, word, rows, _ in groups.iter_rows():
            yield Label(place, end, word), np.array(rows)


class _Sums:
    """Running sums of the columns, from which that of any run of rows is one subtraction."""

    def __init__(self, values: Array) -> None:
        self.values = values
        filled = np.vstack([np.zeros(values.shape[1]), np.nan_to_num(values)])
        self.running = filled.cumsum(axis=0)
        self.nonzero = (filled != 0).cumsum(axis=0)
        self.running_size = np.abs(filled).cumsum(axis=0)

    def _compare(self, rows: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Which cells of the rows equal the sum of their run, and which sum two or more values."""
        sums = self.running[stops] - self.running[starts]
        cells = self.values[rows]
        rounding = ROUNDING * self.running_size[stops]
        equal = np.abs(cells - sums) <= TOLERANCE * np.abs(sums) + rounding
        several = self.nonzero[stops] - self.nonzero[starts] > 1
        return equal, equal & several & (TOLERANCE * np.abs(cells) > rounding)

    def promising(self, groups: dict[Label, Array]) -> list[Label]:
        """All the labels are screened at once: some row must sum those up to its neighbour."""
        firsts = [rows[:SCREENED_ROWS] for rows in groups.values()]
        earlier = np.concatenate([rows[:-1] for rows in firsts])
        later = np.concatenate([rows[1:] for rows in firsts])
        is_sum = np.zeros(len(later), bool)  # for each pair of neighbours
        for rows in (earlier, later):
            _, telling = self._compare(rows, earlier + 1, later)
            is_sum |= telling.any(axis=1)
        pairs = np.array([len(rows) - 1 for rows in firsts])
        sums = np.add.reduceat(is_sum.astype(int), pairs.cumsum() - pairs)
        return list(compress(groups, sums >= SCREENED_SHARE * pairs))

    def match(self, rows: Array, *, above: bool) -> tuple[int, bool]:
        """How many different sums the rows hold of the runs above them, or below, and whether
        all their other cells are empty or repeat the run's, as a year does."""
        if above:
            starts = np.append(0, rows[:-1] + 1)
            stops = rows
            next_rows = np.maximum(rows - 1, 0)
        else:
            starts = rows + 1
            stops = np.append(rows[1:], len(self.values))
            next_rows = np.minimum(rows + 1, len(self.values) - 1)
        equal, telling = self._compare(rows, starts, stops)
        # A grand total may lie within one of the runs, or bear the same label.
        needed = max(len(rows) - max(len(rows) // 4, 1), 2)
        summed = equal.sum(axis=0) >= needed
        cells = self.values[rows]
        neighbours = self.values[next_rows]
        repeated = ((cells == neighbours) | np.isnan(cells)).sum(axis=0) >= needed
        count = 0
        for j in np.flatnonzero(summed):
            distinct = len(np.unique(cells[telling[:, j], j]))
            if distinct > 1:
                count += distinct
        return count, bool((summed | repeated).all())
