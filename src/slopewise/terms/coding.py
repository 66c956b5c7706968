"""From a formula's products of variables to terms, with each factor coded as R codes it.

In a product, a factor leaves out its baseline if the rest of the product is in the model already,
and otherwise keeps every level (Chambers and Hastie, 1992, section 2.4.1).
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, product

from slopewise.errors import InputError
from slopewise.spec.evaluation import kind_of
from slopewise.spec.expressions import Call, Expression, Name
from slopewise.spec.literals import with_typed_literals
from slopewise.spec.selection import REPLACING, Selection
from slopewise.spec.variables import Product
from slopewise.terms import polynomials  # noqa: F401  (which makes "poly" known to formulas)
from slopewise.terms.base import Term, Training
from slopewise.terms.factors import Coding, Factor
from slopewise.terms.interactions import Component, Interaction
from slopewise.terms.numbers import Computed, MissingIndicator, Numbers, TruthValues
from slopewise.terms.splines import Spline


def learn_terms(
    selection: Selection, filled: Sequence[str], training: Training, penalised: bool
) -> list[Term]:
    """`filled` are the number columns with missing values. A penalty keeps every level."""
    return _Coder(selection, training, penalised).terms() + _indicators(filled, selection.terms)


def _indicators(filled: Sequence[str], products: Sequence[Product]) -> list[Term]:
    curved = {
        first.columns[0] for first, *others in products if first.is_call("curve") and not others
    }
    return [MissingIndicator(name, shrunk=name in curved) for name in filled]


@dataclass
class _Coder:
    selection: Selection
    training: Training
    penalised: bool

    def __post_init__(self) -> None:
        self.learnt: dict[Expression, Term] = {}
        #: Without an intercept, the first factor stands in for it.
        self.needs_constant = not self.selection.intercept
        self.main = set(self.selection.main)
        self.products = {frozenset(variables) for variables in self.selection.terms}
        #: For each variable, the unpenalised products so far that hold it.
        self.earlier: dict[Expression, list[frozenset[Expression]]] = {}

    def terms(self) -> list[Term]:
        terms: list[Term] = []
        for is_run, names in groupby(self.selection.main, self._is_plain_number):
            if is_run:
                terms.append(Numbers(tuple(names)))
            else:
                terms += [term for name in names for term in self._coded((Name(name),))]
        by_size = sorted(self.selection.terms, key=len)
        coded = {variables: self._coded(variables) for variables in by_size}
        return terms + [term for variables in self.selection.terms for term in coded[variables]]

    def _is_plain_number(self, name: str) -> bool:
        kind = self.training.types[name].kind
        if kind == "boolean":
            return self.selection.intercept and name not in self.selection.reference
        return kind != "text"

    def _coded(self, variables: Product) -> list[Term]:
        if any(variable.is_call(*REPLACING) for variable in variables):
            return self._smooth(variables)
        margins = [
            self._margin(variable, self._is_full(variable, variables)) for variable in variables
        ]
        for variable in variables:
            self.earlier.setdefault(variable, []).append(frozenset(variables))
        return _crossed(margins)

    def _is_full(self, variable: Expression, variables: Product) -> bool:
        """Whether, as a factor in this product, it must keep every level."""
        if self._kind(variable) == "number":
            return False
        stands_for_intercept, self.needs_constant = self.needs_constant, False
        return stands_for_intercept or not self._is_in_model(frozenset(variables) - {variable})

    def _is_in_model(self, rest: frozenset[Expression]) -> bool:
        """As R has it: whether an earlier term holds all these variables."""
        if not rest or self._is_main(rest):
            return True
        return any(rest <= earlier for earlier in self.earlier.get(next(iter(rest)), []))

    def _is_main(self, variables: frozenset[Expression]) -> bool:
        first, *others = variables
        return not others and isinstance(first, Name) and first.column in self.main

    def _kind(self, variable: Expression) -> str:
        if variable.is_call(*Term.functions):
            return "number"
        types = self.training.types
        return kind_of(with_typed_literals(variable, types), types)

    def _margin(self, variable: Expression, full: bool) -> Term:
        kind = self._kind(variable)
        named = variable.name in self.selection.reference
        if kind == "text" and isinstance(variable, Name):
            return self._factor(variable.column, full or self.penalised, named)
        term = self._learn(variable)
        if kind != "boolean":
            return term
        baseline = _truth(variable.name, self.selection.reference)
        if full:
            return TruthValues(term, (not baseline, baseline) if named else (False, True))
        return TruthValues(term, (False,)) if baseline else term

    def _factor(self, column: str, full: bool, has_named_baseline: bool) -> Factor:
        coding: Coding = "contrast"
        if full:
            coding = "baseline last" if has_named_baseline else "full"
        derived = self.selection.derived.get(column)
        stem = derived.stem if derived and derived.stem != column else ""
        return Factor(column, len(self.training.inputs[column].levels), coding, stem)

    def _learn(self, variable: Expression) -> Term:
        if variable not in self.learnt:
            if isinstance(variable, Call) and variable.function in Term.functions:
                term = Term.functions[variable.function].learn(variable, self.training)
            else:
                term = Computed.of(variable, self.training)
            self.learnt[variable] = term
        return self.learnt[variable]

    def _smooth(self, variables: Product) -> list[Term]:
        """A penalty tells its features from the others, so it keeps every level and knot."""
        if len(variables) == 1:
            return [self._learn(variables[0])]
        margins = []
        for variable in variables:
            is_text = self._kind(variable) == "text"
            margin = self._margin(variable, full=True) if is_text else self._learn(variable)
            margins.append(margin.in_product() if isinstance(margin, Spline) else margin)
        if not any(margin.is_curve for margin in margins):
            return _crossed(margins)
        rests = (frozenset(variables) - {variable} for variable in variables)
        has_simpler = tuple(rest in self.products or self._is_main(rest) for rest in rests)
        return [Interaction(tuple(margins), has_simpler)]


def _crossed(margins: Sequence[Term]) -> list[Term]:
    if len(margins) == 1:
        return list(margins)
    if not any(margin.factors for margin in margins):
        return [Interaction(tuple(margins))]
    return [Interaction(combination) for combination in product(*map(_components, margins))]


def _components(term: Term) -> Iterable[Term]:
    if term.factors or term.width == 1:
        return [term]
    return [Component(term, place) for place in range(term.width)]


def _truth(name: str, reference: Mapping[str, object]) -> bool:
    """The baseline of a true/false variable."""
    spelling = str(reference.get(name, False)).lower()
    if spelling not in ("false", "true", "0", "1"):
        raise InputError(f'"{name}" is true or false, and has no level "{reference[name]}".')
    return spelling in ("true", "1")
