"""Products of terms, with a feature for each combination of theirs. The last varies fastest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from slopewise.arrays import Array
from slopewise.terms.base import NEW_LEVEL, NO_FEATURE, Entry, Inputs, Spell, Term
from slopewise.terms.factors import Factor
from slopewise.terms.inputs import Cells

#: No product that a file holds may have more curves, each of which doubles a row's entries.
MAX_CURVES = 8
#: The penalty on a margin's constant, where a simpler term of the model can give that constant.
SHARED_CONSTANT_PENALTY = 4.0


@dataclass(frozen=True)
class Interaction(Term):
    terms: tuple[Term, ...]
    #: For a product with a curve: whether the model also has the product without each term.
    has_simpler: tuple[bool, ...] = ()

    @property
    def margins(self) -> tuple[Term, ...]:
        return self.terms

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name in term.columns))

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(name for term in self.terms for name in term.factors)

    @property
    def width(self) -> int:
        return math.prod(term.width for term in self.terms)

    def spelled(self, spell: Spell) -> str:
        return ":".join(term.spelled(spell) for term in self.terms)

    def feature_names(self, inputs: Inputs) -> list[str]:
        return list(map(":".join, product(*(term.feature_names(inputs) for term in self.terms))))

    def entries(self, cells: Cells) -> list[Entry]:
        entries = self.terms[0].entries(cells)
        for term in self.terms[1:]:
            pairs = product(entries, term.entries(cells))
            entries = [_times(first, second, term.width) for first, second in pairs]
        return entries

    def level_shares(self, inputs: Inputs) -> Array:
        return reduce(np.kron, (term.level_shares(inputs) for term in self.terms))

    def baselines(self, inputs: Inputs) -> dict[str, str]:
        return {key: level for term in self.terms for key, level in term.baselines(inputs).items()}

    @property
    def keeps_a_baseline(self) -> bool:
        return any(isinstance(term, Factor) and term.coding != "contrast" for term in self.terms)

    @property
    def is_curve(self) -> bool:
        return any(term.is_curve for term in self.terms)

    @property
    def is_smooth(self) -> bool:
        return any(term.is_smooth for term in self.terms)

    @property
    def has_pole(self) -> bool:
        return any(term.has_pole for term in self.terms)

    @property
    def has_jumps(self) -> bool:
        return any(term.has_jumps for term in self.terms)

    def penalties(self) -> list[Array]:
        if not self.is_curve:
            return super().penalties()
        each = map(_margin_penalty, self.terms, self.has_simpler)
        return [reduce(np.kron, each)]

    def check(self, inputs: Inputs) -> bool:
        curves = sum(term.is_curve for term in self.terms)
        if curves > MAX_CURVES or (curves and len(self.has_simpler) != len(self.terms)):
            return False
        return len(self.terms) > 1 and all(term.check(inputs) for term in self.terms)


def _times(first: Entry, second: Entry, second_width: int) -> Entry:
    place = first.place * second_width + second.place
    if np.ndim(place) and min(np.min(first.place, initial=0), np.min(second.place, initial=0)) < 0:
        # A row at a baseline has no feature, even if its other level is new.
        place = np.where((first.place == NEW_LEVEL) | (second.place == NEW_LEVEL), NEW_LEVEL, place)
        absent = (first.place == NO_FEATURE) | (second.place == NO_FEATURE)
        place = np.where(absent, NO_FEATURE, place)
    if first.value is None or second.value is None:
        return Entry(place, second.value if first.value is None else first.value)
    return Entry(place, np.multiply(first.value, second.value, dtype=float))


def _margin_penalty(term: Term, has_simpler: bool) -> Array:
    """A curve's steps, or any other term's coefficients, and then their common constant.

    Where a simpler term can give that constant it is held back, so that the product keeps only
    what the others cannot say.
    """
    size = term.width
    steps = np.diff(np.eye(size), axis=0)
    penalty = steps.T @ steps if term.is_curve else np.eye(size)
    constant = np.full((size, size), 1 / size)
    if has_simpler and size > 1:
        return penalty + SHARED_CONSTANT_PENALTY * constant
    if term.is_curve:
        return penalty + constant / size**2
    return penalty


@dataclass(frozen=True)
class Component(Term):
    """One feature of a term of several columns of numbers, such as a polynomial's square.

    Such a term is crossed with a factor feature by feature, so that each product has one entry in
    a row and can be stored as codes.
    """

    term: Term
    place: int

    @property
    def columns(self) -> tuple[str, ...]:
        return self.term.columns

    def spelled(self, spell: Spell) -> str:
        return self.term.spelled(spell)

    def feature_names(self, inputs: Inputs) -> list[str]:
        return [self.term.feature_names(inputs)[self.place]]

    def entries(self, cells: Cells) -> list[Entry]:
        return [Entry(0, self.term.entries(cells)[self.place].value)]

    @property
    def has_pole(self) -> bool:
        return self.term.has_pole

    @property
    def has_jumps(self) -> bool:
        return self.term.has_jumps

    def check(self, inputs: Inputs) -> bool:
        is_dense = not (self.term.factors or self.term.is_curve)
        return is_dense and self.term.check(inputs) and 0 <= self.place < self.term.width
