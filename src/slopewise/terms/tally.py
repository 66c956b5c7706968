"""The labels of a text column and their weights, and which spellings are one level."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.arrays import to_host
from slopewise.data.parts import add
from slopewise.errors import Notes, listing, option
from slopewise.readers.cells import as_text
from slopewise.readers.table import Part, fold, tidy
from slopewise.terms.levels import in_order, integer_spellings

#: A first look keeps no more labels than this, as the column may well be an identifier.
FIRST_LEVELS = 200_000
#: A warning spells out this many of the levels that have several spellings.
MAX_NAMED = 5
#: Each letter twice, as a genotype such as "Aa" or "AaBb" is written, and no word is.
_ALLELE_PAIRS = re.compile(r"(?i)(?:([a-z])\1)+")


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
        column = as_text(part.columns[name])
        totals = observations = column.counts(to_host(part.weights))  # the last is of missing cells
        if part.weights is not None:
            observations = column.counts(to_host(part.observations))
        used = np.flatnonzero(totals[:-1]).tolist()
        weights = None
        if len(used) <= most:
            labels = (column.labels[place] for place in used)
            weights = dict(zip(labels, totals[used].tolist(), strict=True))
        categories = dict(zip(column.labels, column.categories or (), strict=False))
        cells = int(observations[:-1].sum())
        return cls(weights, float(totals[-1]), cells, len(used), categories, most)

    def __add__(self, other: Tally) -> Tally:
        weights = None
        if self.weights is not None and other.weights is not None:
            weights = add(self.weights, other.weights)
        categories = self.categories | other.categories
        orders = [list(tally.categories) for tally in (self, other) if tally.categories]
        if any(order != list(categories) for order in orders):  # the parts declare other orders
            categories = {label: categories[label] for label in in_order(categories)}
        return Tally(
            weights=weights if weights is not None and len(weights) <= self.most else None,
            missing=self.missing + other.missing,
            cells=self.cells + other.cells,
            distinct=self.distinct + other.distinct,
            categories=categories,
            most=self.most,
        )

    @property
    def count(self) -> int:
        return self.distinct if self.weights is None else len(self.weights)

    def levels(self, name: str, as_spelt: bool, notes: Notes) -> dict[str, float]:
        """The weight of each level, in declared or else sorted order, under its commonest spelling.

        Spellings that differ by case are one level, unless `as_spelt` or case carries meaning.
        "1" and "1.0" are one level, unless both are declared categories.
        """
        weights = self.weights or {}
        if self.categories and weights.keys() <= self.categories.keys():
            return {label: weights[label] for label in self.categories if label in weights}
        tidied: dict[str, float] = {}
        for label, weight in weights.items():
            tidied[tidy(label)] = tidied.get(tidy(label), 0) + weight
        for label, integer in integer_spellings(tidied).items():
            tidied[integer] = tidied.get(integer, 0) + tidied.pop(label)
        spellings: dict[str, list[str]] = {}
        for label in sorted(tidied):
            spellings.setdefault(fold(label), []).append(label)
        variants = [labels for labels in spellings.values() if len(labels) > 1]
        apart = as_spelt or (bool(variants) and _case_has_meaning(variants, len(spellings)))
        if variants and not as_spelt:
            notes.warn(_variants_note(name, variants, apart))
        levels: dict[str, float] = {}
        for key in in_order(spellings):
            labels = spellings[key]
            if apart:
                levels |= {label: tidied[label] for label in labels}
            else:
                levels[max(labels, key=tidied.__getitem__)] = sum(map(tidied.__getitem__, labels))
        return {label: levels[label] for label in in_order(levels)} if as_spelt else levels


def _case_has_meaning(variants: list[list[str]], levels_if_merged: int) -> bool:
    """Whether case is all that varies, or some label is cased as a code is and a word is not."""
    if levels_if_merged == 1:
        return True
    return any(_is_cased_as_a_code(label) for labels in variants for label in labels)


def _is_cased_as_a_code(label: str) -> bool:
    """People type a word in lower case, in capitals, or with a capital first."""
    for word in re.findall(r"[^\W_]+", label):
        if word in (word.lower(), word.upper()):
            continue
        if _ALLELE_PAIRS.fullmatch(word) or not word[0].isupper():
            return True
    return False


def _variants_note(name: str, variants: list[list[str]], apart: bool) -> str:
    named = "; ".join(listing(labels) for labels in variants[:MAX_NAMED])
    if len(variants) > MAX_NAMED:
        named += f"; and {len(variants) - MAX_NAMED:,} more such sets"
    if apart:
        return (
            f'In column "{name}", labels that differ only by case are different levels: {named}. '
            "If they mean the same, spell them alike."
        )
    return (
        f'In column "{name}", labels that differ only by case or a full stop are one level: '
        f"{named}. To tell them apart, pass {option('categorical', name)}."
    )
