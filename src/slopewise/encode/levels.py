"""The levels of a text column, gathered over all parts with a bound on their number."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from slopewise.arrays import to_host
from slopewise.data.parts import add
from slopewise.errors import Notes, option
from slopewise.readers.cells import as_text
from slopewise.readers.table import Part, fold, tidy

MAX_LEVELS = 10_000_000
#: A first look keeps no more labels than this, as the column may well be an identifier.
FIRST_LEVELS = 200_000


@dataclass
class Tally:
    """The weight of each spelling. Past `most`, only the counts go on."""

    weights: dict[str, float] | None
    missing: float
    cells: int
    #: The distinct labels of each part, added up.
    distinct: int
    #: As in `Text`, by label.
    categories: dict[str, Any]
    most: int

    @classmethod
    def of(cls, part: Part, name: str, most: int = FIRST_LEVELS) -> Tally:
        column, weights = as_text(part.columns[name]), to_host(part.weights)
        counts = column.counts(weights)
        used = counts[:-1].nonzero()[0]
        present = counts if weights is None else column.counts(to_host(part.observations))
        cells = int(present[:-1].sum())
        labels = [column.labels[i] for i in used] if len(used) <= most else None
        found = None if labels is None else dict(zip(labels, counts[used].tolist(), strict=True))
        categories = dict(zip(column.labels, column.categories or (), strict=False))
        return cls(found, float(counts[-1]), cells, len(used), categories, most)

    def __add__(self, other: Tally) -> Tally:
        weights = (
            None if None in (self.weights, other.weights) else add(self.weights, other.weights)
        )
        categories = self.categories | other.categories
        if any(list(one.categories) not in ([], list(categories)) for one in (self, other)):
            categories = dict(sorted(categories.items(), key=lambda item: _sort_key(item[0])))
        return Tally(
            weights if weights is not None and len(weights) <= self.most else None,
            self.missing + other.missing, self.cells + other.cells, self.distinct + other.distinct,
            categories, self.most,
        )  # fmt: skip

    @property
    def count(self) -> int:
        return self.distinct if self.weights is None else len(self.weights)

    def levels(self, name: str, as_spelt: bool, notes: Notes) -> dict[str, float]:
        """The weight of each level, in declared or else sorted order, under its commonest spelling.

        Spellings that differ by case are one level, unless `as_spelt` or that would leave only one.
        """
        weights = self.weights or {}
        if self.categories and weights.keys() <= self.categories.keys():
            return {label: weights[label] for label in self.categories if label in weights}
        key = tidy if as_spelt or len(set(map(fold, weights))) == 1 else fold
        spellings: dict[str, dict[str, float]] = {}
        for label, weight in weights.items():
            group = spellings.setdefault(key(label), {})
            group[tidy(label)] = group.get(tidy(label), 0) + weight
        if mixed := next((group for group in spellings.values() if len(group) > 1), None):
            first, second = sorted(mixed)[:2]
            notes.append(
                f'In column "{name}", labels that differ only by case or a full stop, such as '
                f'"{first}" and "{second}", are one level. To tell them apart, pass '
                f"{option('categorical', name)}."
            )
        numbers = all(isinstance(_number(label), float) for label in spellings)
        groups = map(spellings.__getitem__, sorted(spellings, key=_sort_key if numbers else None))
        return {min(g, key=lambda label: (-g[label], label)): sum(g.values()) for g in groups}


class Lookup:
    """Finds the level that a label stands for, if only one can be meant."""

    def __init__(self, levels: list[str]) -> None:
        self.exact = {level: place for place, level in enumerate(levels)}

    @cached_property
    def near(self) -> dict[object, int]:
        keys = [(key, place) for level, place in self.exact.items() for key in _spellings(level)]
        counts = Counter(key for key, _ in keys)
        return {key: place for key, place in keys if counts[key] == 1}

    def __call__(self, label: str) -> int:
        """The level's number, or −1."""
        if (place := self.exact.get(label)) is not None:
            return place
        return next((self.near[key] for key in _spellings(label) if key in self.near), -1)


def _spellings(label: str) -> list[tuple[int, object]]:
    return list(enumerate([tidy(label), fold(label), _number(label)]))


def _sort_key(label: str) -> tuple[Any, ...]:
    return isinstance(number := _number(label), str), number, label


def _number(label: str) -> float | str:
    """A spreadsheet may have turned "007" into 7, or 7 into "7.0"."""
    try:
        return float(label)
    except ValueError:
        return label
