"""The levels of a text column, gathered over all parts with a bound on their number."""

from __future__ import annotations

from dataclasses import dataclass

from slopewise.arrays import Array
from slopewise.data.parts import add
from slopewise.errors import Notes
from slopewise.readers.table import Text, fold, tidy

MAX_LEVELS = 200_000


@dataclass
class Tally:
    """The weight of each spelling. Past `MAX_LEVELS`, only the counts go on."""

    weights: dict[str, float] | None
    gaps: float
    cells: int
    #: The distinct labels of each part, added up.
    distinct: int

    @classmethod
    def of(cls, column: Text, weights: Array | None) -> Tally:
        counts = column.counts(weights)
        used = counts[:-1].nonzero()[0]
        present = counts if weights is None else column.counts(weights > 0)
        cells = int(present[:-1].sum())
        few = len(used) <= MAX_LEVELS
        found = (
            dict(zip([column.labels[i] for i in used], counts[used].tolist(), strict=True))
            if few
            else None
        )
        return cls(found, float(counts[-1]), cells, len(used))

    def __add__(self, other: Tally) -> Tally:
        weights = (
            None
            if self.weights is None or other.weights is None
            else add(self.weights, other.weights)
        )
        weights = weights if weights is not None and len(weights) <= MAX_LEVELS else None
        return Tally(
            weights,
            self.gaps + other.gaps,
            self.cells + other.cells,
            self.distinct + other.distinct,
        )

    @property
    def count(self) -> int:
        return self.distinct if self.weights is None else len(self.weights)

    def levels(self, name: str, notes: Notes) -> dict[str, float]:
        """The weight of each level, in sorted order, under its commonest spelling."""
        assert self.weights is not None
        spellings: dict[str, dict[str, float]] = {}
        for label, weight in self.weights.items():
            group = spellings.setdefault(fold(label), {})
            group[tidy(label)] = group.get(tidy(label), 0) + weight
        if mixed := next((group for group in spellings.values() if len(group) > 1), None):
            first, second = sorted(mixed)[:2]
            notes.append(
                f'In column "{name}", labels that differ only by case or a full stop, such as '
                f'"{first}" and "{second}", are one level.'
            )
        try:
            order = sorted(spellings, key=lambda key: (float(key), key))
        except ValueError:
            order = sorted(spellings)
        groups = (spellings[key] for key in order)
        return {
            min(group, key=lambda label: (-group[label], label)): sum(group.values())
            for group in groups
        }


class Lookup:
    """Finds the level that a label stands for."""

    def __init__(self, levels: list[str]) -> None:
        self.exact = {level: place for place, level in enumerate(levels)}
        self.folded: dict[object, int] | None = None

    def __call__(self, label: str) -> int:
        """The level's number, or −1."""
        place = self.exact.get(label)
        if place is not None:
            return place
        if self.folded is None:
            self.folded = {
                key(level): place for key in (_number, fold) for level, place in self.exact.items()
            }
        return self.folded.get(fold(label), self.folded.get(_number(label), -1))


def _number(label: str) -> object:
    """A spreadsheet may have turned "007" into 7, or 7 into "7.0"."""
    try:
        return float(label)
    except ValueError:
        return fold(label)
