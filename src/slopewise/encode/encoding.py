"""How a model's columns become features. It is saved with the model, and used again to predict."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, product, zip_longest
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from slopewise.arrays import Array
from slopewise.encode.absorbed import Absorbed
from slopewise.encode.target import Target
from slopewise.penalties import Smooth
from slopewise.readers.cells import ColumnType
from slopewise.readers.frames import matrix_names
from slopewise.readers.table import Format, Kind, Part, Text
from slopewise.spec.atoms import Atom
from slopewise.spec.calendar import Calendar
from slopewise.spec.formula import quoted
from slopewise.terms.levels import UNKNOWN, Levels
from slopewise.terms.splines import Expansion, Margin, coarse, curve_penalties, product_penalty

MISSING_LEVEL = "(missing)"

#: Past this many features, terms of so many levels are eliminated, and get no errors of their own.
MAX_UNELIMINATED, MANY_LEVELS = 1000, 200


class Input(Struct, frozen=True, dict=True):
    """A column as training saw it: a number's mean and range, or each level's share of the rows."""

    column: str
    reading: ColumnType
    mean: float = 0.0
    #: The reference level comes first.
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    range: tuple[float, float] | None = None
    #: Of its curves.
    knots: tuple[float, ...] = ()

    @property
    def is_coded(self) -> bool:
        """Whether its levels spell numbers."""
        return bool(self.levels) and all(
            level == MISSING_LEVEL or level.lstrip("-").replace(".", "", 1).isdigit()
            for level in self.levels
        )

    @cached_property
    def _coder(self) -> Levels:
        return Levels(labels=list(self.levels))

    @cached_property
    def _missing_code(self) -> int:
        return self.levels.index(MISSING_LEVEL) if MISSING_LEVEL in self.levels else UNKNOWN

    def values(self, part: Part) -> Array:
        """The numbers with missing ones filled, or the levels, with −1 for a new one."""
        column = part.columns[self.column]
        if isinstance(column, Text):
            return self._coder.codes(column, missing=self._missing_code)
        part.require_finite(self.column)
        return np.where(column != column, self.mean, column)


class Term(Struct, frozen=True):
    """The product of its atoms, with a feature for each combination of their levels."""

    atoms: tuple[Atom, ...]
    #: "contrast" leaves out the reference levels; "gap" marks the rows that lack the one atom.
    coding: Literal["contrast", "full", "gap"] = "contrast"

    @property
    def curved(self) -> bool:
        return any(atom.smooth == "curve" for atom in self.atoms)

    @property
    def smooth(self) -> bool:
        """Whether it has a penalty of its own."""
        return any(atom.smooth for atom in self.atoms)

    @property
    def name(self) -> str:
        name = ":".join(atom.name for atom in self.atoms)
        return f"{name} {MISSING_LEVEL}" if self.coding == "gap" else name


@dataclass(frozen=True)
class Encoding:
    targets: list[Target]
    #: The kind of table that the model was fitted on, and how it was read.
    kind: Kind
    inputs: list[Input]
    terms: list[Term]
    format: Format
    #: The columns of the training table in order, with "" for those that were not read.
    order: tuple[str, ...]
    weights: str | None
    #: A matrix is used as it is: `width` columns, in a LIBSVM file from index `first`.
    width: int | None = None
    first: int = 1
    #: The column `OFFSET` stands for values that were given beside the data.
    offset: Atom | None = None
    #: Whether new rows are refused for a missing value or a new level.
    strict: bool | None = None
    #: Like `weights`, the names of columns, or in brackets those of values given beside the data.
    counts: str | None = None
    clusters: tuple[tuple[str, ...], ...] = ()
    time: str | None = None
    #: The parts of dates, which stand among the `inputs` under their own names.
    calendar: tuple[Calendar, ...] = ()
    class_weights: tuple[float, ...] = ()
    absorbed: tuple[Absorbed, ...] = ()
    #: Whether `reference` chose the class that the others of softmax are compared with.
    baseline: bool = False
    #: The inputs in the order of `features` or the formula, if either was given.
    listed: tuple[str, ...] = ()

    @property
    def split_by(self) -> str:
        return "time" if self.time else "cluster" if self.clusters else "row"

    @cached_property
    def sources(self) -> dict[str, str]:
        """For each input and absorbed column, the table's column that it comes from."""
        dates = {one.name: one.column for one in self.calendar}
        names = [*self.by_name, *(name for one in self.absorbed for name in one.grouping.columns)]
        return {name: dates.get(name, name) for name in names}

    def formula(self, intercept: bool) -> str:
        dates = {one.name: f"{one.part}({quoted(one.column)})" for one in self.calendar}

        calls = {one.column: f"factor({quoted(one.column)})" for one in self.inputs if one.is_coded}
        calls |= dates

        def spelt(atom: Atom) -> str:
            return atom.spelt(calls.get(atom.column) or quoted(atom.column))

        left = " + ".join(spelt(target.atom) for target in self.targets)
        left += f"/{quoted(self.counts or '')}" * (self.targets[0].trials == "successes")
        terms = [":".join(map(spelt, term.atoms)) for term in self.terms if term.coding != "gap"]
        right = " + ".join(terms) or ("." if self.is_matrix else "1")
        right += " - 1" * (not intercept)
        groups = (
            ":".join(spelt(Atom(name)) for name in one.grouping.columns) for one in self.absorbed
        )
        return f"{left} ~ {right}" + f" | {' + '.join(groups)}" * bool(self.absorbed)

    @property
    def is_matrix(self) -> bool:
        return self.width is not None

    @cached_property
    def by_name(self) -> dict[str, Input]:
        return {one.column: one for one in self.inputs}

    def texts(self, term: Term) -> list[Input]:
        return [one for atom in term.atoms if (one := self.by_name[atom.column]).levels]

    def size(self, term: Term) -> int:
        if self._smoothers and term.smooth:
            return math.prod(margin.size for margin in self.margins(term))
        return math.prod(len(one.levels) - (term.coding != "full") for one in self.texts(term))

    def margins(self, term: Term) -> list[Margin]:
        """Those of a text column or a curve are keyed by the column, and the others by a term."""
        skipped, found = int(term.coding != "full"), []
        for atom in term.atoms:
            one = self.by_name[atom.column]
            if term.coding == "gap" or not (one.levels or atom.smooth):
                found.append(Margin(term if term.coding == "gap" else Term((atom,)), 1))
            elif one.levels:
                found.append(Margin(atom.column, len(one.levels) - skipped, (), skipped, True))
            else:
                knots = coarse(one.knots) if term.atoms[1:] else one.knots
                found.append(Margin(atom.column, len(knots) - skipped, knots, skipped))
        return found

    @cached_property
    def smooths(self) -> dict[Term, Smooth]:
        if not self._smoothers:
            return {}
        present, found = {frozenset(term.atoms) for term in self.terms}, {}
        for term, span in zip(self.terms, self.spans, strict=True):
            if not term.smooth or span.start == span.stop:
                continue
            margins, matrices = self.margins(term), [np.ones(span.stop - span.start)]
            if term.curved and term.atoms[1:]:
                taken = (frozenset(term.atoms) - {atom} in present for atom in term.atoms)
                pairs = zip(margins, taken, strict=True)
                matrices = [product_penalty([(m.size, bool(m.knots), own) for m, own in pairs])]
            elif margins[0].knots:
                matrices = curve_penalties(margins[0].knots)
            found[term] = Smooth(slice(span.start + 1, span.stop + 1), matrices)
        return found

    @cached_property
    def marked(self) -> set[str]:
        """The columns whose missing values have a feature."""
        return {term.atoms[0].column for term in self.terms if term.coding == "gap"}

    @cached_property
    def _smoothers(self) -> set[str]:
        """Which of "curve" and "pool" the model has."""
        return {atom.smooth for term in self.terms for atom in term.atoms if atom.smooth}

    @cached_property
    def expansion(self) -> tuple[Expansion, Array] | None:
        """If there are curves: that of all terms but the `groups`, and its features' places."""
        if "curve" not in self._smoothers:
            return None
        pairs = [
            pair for pair in zip(self.terms, self.spans, strict=True) if pair[0] not in self.groups
        ]
        return Expansion([self.margins(term) for term, _ in pairs]), np.r_[
            tuple(span for _, span in pairs)
        ].astype(int)

    @cached_property
    def spans(self) -> list[slice]:
        """The features of each term."""
        return [
            slice(*pair) for pair in pairwise(accumulate(map(self.size, self.terms), initial=0))
        ]

    @property
    def features(self) -> list[str]:
        if self.width is not None and self.kind == "libsvm":
            return [f"c{index}" for index in range(self.first, self.first + self.width)]
        if self.width is not None:
            return matrix_names(self.width)
        names: list[str] = []
        for term in self.terms:
            choices = [
                [f"{atom.column}={level}" for level in levels[term.coding != "full" :]]
                if (levels := self.by_name[atom.column].levels)
                else [f"{atom.name}[{knot:.6g}]" for knot in margin.knots[margin.skipped :]]
                if margin and margin.knots
                else [atom.name]
                for atom, margin in zip_longest(
                    term.atoms, self.margins(term) if term.curved else ()
                )
            ]
            names += [term.name] if term.coding == "gap" else map(":".join, product(*choices))
        return names

    @cached_property
    def groups(self) -> dict[Term, slice]:
        """The features of each term that is stored as codes: those that hold a text column, but
        for curves, and small pools beside curves."""
        if not any(one.levels for one in self.inputs):
            return {}
        pairs = list(zip(self.terms, self.spans, strict=True))
        curves = "curve" in self._smoothers
        many = MANY_LEVELS if self.spans and self.spans[-1].stop > MAX_UNELIMINATED else math.inf
        expanded = {
            t for t, s in pairs if t.curved or (curves and t.smooth and s.stop - s.start < many)
        }
        return {term: span for term, span in pairs if self.texts(term) and term not in expanded}

    def terms_of(self, column: str) -> dict[Term, slice]:
        """The features of each term that holds one of the `inputs`."""
        return self._terms_by_input[column]

    @cached_property
    def _terms_by_input(self) -> dict[str, dict[Term, slice]]:
        found: dict[str, dict[Term, slice]] = {name: {} for name in self.by_name}
        for term, span in zip(self.terms, self.spans, strict=True):
            for atom in term.atoms:
                found[atom.column][term] = span
        return found

    @property
    def families(self) -> dict[str, Array]:
        """The features of each input, and of each product of inputs, that has several."""
        spans = {name: list(terms.values()) for name, terms in self._terms_by_input.items()}
        spans = {n: own for n, own in spans.items() if not any(t.smooth for t in self.terms_of(n))}
        spans |= {
            term.name: [span]
            for term, span in self.groups.items()
            if term.atoms[1:] and not term.smooth
        }
        several = {n: s for n, s in spans.items() if s[1:] or (s and s[0].stop - s[0].start > 1)}
        # The columns of a product that stands alone have no test but the product's.
        products = [own for name, own in several.items() if name not in self.by_name]
        return {
            n: np.r_[tuple(own)]
            for n, own in several.items()
            if n not in self.by_name or own not in products
        }

    @property
    def baselines(self) -> dict[str, str]:
        """The level of each text column that its others are compared with."""
        contrasted = (term for term in self.groups if term.coding == "contrast")
        return {one.column: one.levels[0] for term in contrasted for one in self.texts(term)}

    @cached_property
    def markers(self) -> list[int]:
        """The features that mark a missing value."""
        found = []
        for term, span in zip(self.terms, self.spans, strict=True):
            levels = self.by_name[term.atoms[0].column].levels
            if term.coding == "gap" or (levels[1:][-1:] == (MISSING_LEVEL,) and not term.atoms[1:]):
                found.append(span.stop - 1)
        return found

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        columns: list[Any] = [*self.calendar, *self.inputs, *self.targets]
        types = {one.column: one.reading for one in columns}
        for one in self.absorbed:
            types |= dict(zip(one.grouping.columns, one.readings, strict=True))
        return types

    def eliminated(self, levels_too: bool) -> tuple[slice, ...]:
        """The absorbed levels, which follow the features, and if `levels_too` the features of the
        text columns with many. The largest come first."""
        width = self.spans[-1].stop if self.spans else self.width or 0
        ends = accumulate((len(one.grouping) for one in self.absorbed), initial=width)
        spans = [slice(*pair) for pair in pairwise(ends)]
        for term, span in self.groups.items() if levels_too and width > MAX_UNELIMINATED else ():
            if len(self.texts(term)) == len(term.atoms) and span.stop - span.start >= MANY_LEVELS:
                spans.append(span)
        return tuple(sorted(spans, key=lambda span: span.start - span.stop))

    @cached_property
    def levels(self) -> set[str]:
        return {level for one in self.inputs for level in one.levels}

    @cached_property
    def number_ranges(self) -> tuple[list[str], Array]:
        numbers = [one for one in self.inputs if not one.levels]
        ranges = [one.range or (-1e300, 1e300) for one in numbers]
        return [one.column for one in numbers], np.reshape(ranges, (-1, 2)).T

    def widen(self, theta: Array) -> Array:
        """Parameters for `matrix(predicting=True)`: an unseen level gets the training average, or
        in a pool no effect."""
        places, averages = [], []
        for term, span in self.groups.items():
            shares: Array = np.ones(1)
            for one in self.texts(term):
                shares = np.kron(shares, one.shares[term.coding != "full" :])
            places.append(span.stop + 1)
            averages.append(theta[:, 1:][:, span] @ shares * (not term.smooth))
        return np.insert(theta, places, np.transpose(averages), axis=1) if places else theta
