"""How a model's columns become features. It is saved with the model, and used again to predict."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.penalties import Smooth
from slopewise.readers.cells import ColumnType
from slopewise.readers.frames import matrix_names
from slopewise.readers.table import Format, Kind
from slopewise.spec.derived import Derived
from slopewise.spec.expressions import Expression, quoted
from slopewise.spec.roles import OFFSET, Roles
from slopewise.terms.base import Term
from slopewise.terms.fixed_effects import FixedEffect
from slopewise.terms.inputs import Input
from slopewise.terms.targets import Target

#: Past this many features, terms of so many levels are eliminated, and get no errors of their own.
MAX_UNELIMINATED, MANY_LEVELS = 1000, 200


class OccupiedCells(NamedTuple):
    """The combinations of some factors' levels that training had, by their places among all."""

    columns: tuple[str, ...]
    places: Array


@dataclass(frozen=True)
class Encoding:
    targets: list[Target]
    #: The kind of table that the model was fitted on, and how it was read.
    kind: Kind
    format: Format
    #: The columns of the training table in order, with "" for those that were not read.
    order: tuple[str, ...] = ()
    #: The inputs in the order of `features` or the formula, if either was given.
    listed: tuple[str, ...] = ()
    inputs: list[Input] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    absorbed: tuple[FixedEffect, ...] = ()
    #: Computed columns, which stand among the inputs, groups and targets under their own names.
    derived: tuple[Derived, ...] = ()
    #: For each product of factors with an empty cell, in which a prediction is not identified.
    occupied_cells: tuple[OccupiedCells, ...] = ()
    #: A name in brackets stands for values that were given beside the data.
    roles: Roles = field(default_factory=dict)
    #: A matrix is used as it is: `width` columns, in a LIBSVM file from index `first`.
    width: int | None = None
    first: int = 1
    #: Whether new rows are refused for a missing value or a new level.
    strict: bool = False
    class_weights: tuple[float, ...] = ()
    #: Whether `reference` chose the class that the others of softmax are compared with.
    baseline: bool = False

    # The rows' roles.

    def _role(self, keyword: str) -> Expression | None:
        return self.roles[keyword][0][0] if keyword in self.roles else None

    def _role_column(self, keyword: str) -> str | None:
        variable = self._role(keyword)
        return None if variable is None else variable.name

    @property
    def weights(self) -> str | None:
        return self._role_column("weights")

    @property
    def counts(self) -> str | None:
        return self._role_column("counts")

    @property
    def time(self) -> str | None:
        return self._role_column("time")

    @property
    def offset(self) -> Expression | None:
        return self._role("offset")

    @property
    def clusters(self) -> list[tuple[str, ...]]:
        return [tuple(name.name for name in way) for way in self.roles.get("cluster", [])]

    @property
    def split_by(self) -> str:
        return next((role for role in ("time", "cluster") if role in self.roles), "row")

    # The columns.

    @property
    def is_matrix(self) -> bool:
        return self.width is not None

    @cached_property
    def by_name(self) -> dict[str, Input]:
        return {column.column: column for column in self.inputs}

    @cached_property
    def derived_by_name(self) -> dict[str, Derived]:
        return {column.name: column for column in self.derived}

    def sources(self, names: Iterable[str]) -> list[str]:
        """The columns of the table that some inputs, groups or targets come from."""
        if not self.derived:
            return list(dict.fromkeys(names))
        found: list[str] = []
        for name in names:
            derived = self.derived_by_name.get(name)
            found += self.sources(derived.expression.columns) if derived else [name]
        return list(dict.fromkeys(found))

    @cached_property
    def absorbed_columns(self) -> list[str]:
        names = (name for effect in self.absorbed for name in effect.grouping.columns)
        return list(dict.fromkeys(names))

    @cached_property
    def required(self) -> list[str]:
        """The columns that a table must have to be predicted, beside those of an offset."""
        return self.sources([*self.by_name, *self.absorbed_columns])

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        types: dict[str, ColumnType] = {}
        for derived in self.derived:
            types |= derived.readings
        for effect in self.absorbed:
            types |= dict(zip(effect.grouping.columns, effect.readings, strict=True))
        types |= {column.column: column.reading for column in self.inputs}
        return types | {target.column: target.reading for target in self.targets}

    @cached_property
    def levels(self) -> set[str]:
        return {level for column in self.inputs for level in column.levels}

    @cached_property
    def marked(self) -> set[str]:
        """The number columns whose missing values have a feature."""
        return {term.columns[0] for term in self.terms if not term.in_formula}

    # The terms and their features.

    @cached_property
    def spans(self) -> list[slice]:
        """The features of each of `terms`."""
        return _spans(self.terms)

    @cached_property
    def elements(self) -> dict[Term, slice]:
        """The features of each term as results list them, with runs of numbers taken apart."""
        elements = [element for term in self.terms for element in term.elements]
        return dict(zip(elements, _spans(elements), strict=True))

    @property
    def feature_count(self) -> int:
        return self.spans[-1].stop if self.terms else self.width or 0

    @property
    def features(self) -> list[str]:
        if self.width is None:
            return [name for term in self.terms for name in term.feature_names(self.by_name)]
        if self.kind == "libsvm":
            return [f"c{index}" for index in range(self.first, self.first + self.width)]
        return matrix_names(self.width)

    def terms_of(self, column: str) -> dict[Term, slice]:
        """The features of each term that holds one of the `inputs`."""
        return self._terms_by_input[column]

    @cached_property
    def _terms_by_input(self) -> dict[str, dict[Term, slice]]:
        found: dict[str, dict[Term, slice]] = {name: {} for name in self.by_name}
        for term, span in self.elements.items():
            for column in term.columns:
                found[column][term] = span
        return found

    @cached_property
    def has_curves(self) -> bool:
        return any(term.is_curve for term in self.terms)

    @cached_property
    def has_smooth_terms(self) -> bool:
        return any(term.is_smooth and term.width for term in self.terms)

    @cached_property
    def smooths(self) -> dict[Term, Smooth]:
        """The penalties of each curve and pool, with its parameters, which follow the intercept."""
        return {
            term: Smooth(slice(span.start + 1, span.stop + 1), term.penalties())
            for term, span in zip(self.terms, self.spans, strict=True)
            if term.is_smooth and term.width
        }

    @cached_property
    def groups(self) -> dict[Term, slice]:
        """The features of each term that is stored as a code for each row.

        These are the terms with a factor. Curves are sparse rows instead, and so are the small
        pools beside them.
        """
        groups = {}
        for term, span in zip(self.terms, self.spans, strict=True):
            beside_curves = self.has_curves and term.is_smooth and not self._has_many_levels(term)
            if term.factors and not (term.is_curve or beside_curves):
                groups[term] = span
        return groups

    def _has_many_levels(self, term: Term) -> bool:
        return self.feature_count > MAX_UNELIMINATED and term.width >= MANY_LEVELS

    def eliminated(self, levels_too: bool) -> tuple[slice, ...]:
        """The absorbed levels, which follow the features, and if `levels_too` the features of the
        text columns with many. The largest come first."""
        sizes = (len(effect.grouping) for effect in self.absorbed)
        spans = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=self.feature_count))]
        for term, span in self.groups.items():
            only_levels = len(term.factors) == len(term.margins)
            if levels_too and only_levels and self._has_many_levels(term):
                spans.append(span)
        return tuple(sorted(spans, key=lambda span: span.start - span.stop))

    @property
    def families(self) -> dict[str, Array]:
        """The features to test together: of each input that has several, and of each product with
        levels. An input of a curve or a pool is tested otherwise."""
        if len(self.terms) == 1 and self.terms[0].is_plain and not self.groups:
            return {}
        products: dict[str, list[slice]] = {}
        for term, span in self.groups.items():
            if len(term.margins) > 1 and not term.is_smooth:
                products.setdefault(term.name, []).append(span)
        inputs = {}
        for name, terms in self._terms_by_input.items():
            spans = list(terms.values())
            # The columns of a product that stands alone have no test but the product's.
            if not any(term.is_smooth for term in terms) and spans not in products.values():
                inputs[name] = spans
        return {
            name: np.r_[tuple(spans)]
            for name, spans in (inputs | products).items()
            if sum(span.stop - span.start for span in spans) > 1
        }

    @property
    def baselines(self) -> dict[str, str]:
        """The level of each text column that its others are compared with."""
        baselines: dict[str, str] = {}
        for term in self.groups:
            baselines |= term.baselines(self.by_name)
        return baselines

    @cached_property
    def markers(self) -> list[int]:
        """The features that mark a missing value."""
        markers = []
        for term, span in zip(self.terms, self.spans, strict=True):
            place = term.missing_feature(self.by_name)
            if place is not None:
                markers.append(span.start + place)
        return markers

    def widen(self, theta: Array) -> Array:
        """Parameters for `feature_matrix(predicting=True)`, which has one more feature after each
        of `groups`. A new level gets the training average there, or in a pool no effect."""
        if not self.groups:
            return theta
        averages = np.zeros((len(theta), len(self.groups)))
        for k, (term, span) in enumerate(self.groups.items()):
            if not term.is_smooth:
                averages[:, k] = theta[:, 1:][:, span] @ term.level_shares(self.by_name)
        places = [span.stop + 1 for span in self.groups.values()]
        return np.insert(theta, places, averages, axis=1)

    # The formula.

    def formula(self, intercept: bool) -> str:
        """That which gives this model again."""
        left = " + ".join(target.spelled(self._spell_target) for target in self.targets)
        if self.targets[0].trials == "successes":
            left += f"/{quoted(self.counts or '')}"
        terms = [term.spelled(self._spell_input) for term in self.terms if term.in_formula]
        terms = list(dict.fromkeys(terms)) or ["." if self.is_matrix else "1"]
        if self.offset is not None and self.offset.name != OFFSET:
            terms.append(f"offset({self.offset.text})")
        formula = f"{left} ~ {' + '.join(terms)}"
        if not intercept:
            formula += " - 1"
        if self.absorbed:
            groupings = (effect.grouping.columns for effect in self.absorbed)
            formula += " | " + " + ".join(":".join(map(self._spell_input, g)) for g in groupings)
        return formula

    def _spell_target(self, name: str) -> str:
        derived = self.derived_by_name.get(name)
        return derived.written.spelled(self._spell_target) if derived else quoted(name)

    def _spell_input(self, name: str) -> str:
        is_numbered = name in self.by_name and self.by_name[name].has_numbered_levels
        if is_numbered and name not in self.derived_by_name:
            return f"factor({quoted(name)})"
        return self._spell_target(name)


def _spans(terms: list[Term]) -> list[slice]:
    ends = accumulate((term.width for term in terms), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]
