"""From the model files of earlier releases to the present format.

Version 1 is version 2 with fewer keys, whose absence means "none". Version 3 changed only how the
encoding is written: both had one kind of term, a product of "atoms" with flags.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import Struct

from slopewise.spec.expressions import Call, Constant, Expression, Name
from slopewise.terms.base import Term
from slopewise.terms.factors import Factor, Pool
from slopewise.terms.interactions import Interaction
from slopewise.terms.numbers import Computed, MissingIndicator, Numbers
from slopewise.terms.splines import Spline


class _Atom(Struct, frozen=True):
    column: str
    power: int = 1
    log: bool = False
    plus_one: bool = False
    smooth: Literal["", "curve", "pool"] = ""

    @property
    def expression(self) -> Expression:
        expression: Expression = Name(self.column)
        if self.log:
            expression = Call("log1p" if self.plus_one else "log", [expression])
        return expression if self.power == 1 else Call("^", [expression, Constant(self.power)])


class _Term(Struct):
    atoms: tuple[_Atom, ...]
    coding: Literal["contrast", "full", "gap"] = "contrast"


class _Input(Struct):
    column: str
    levels: tuple[str, ...] = ()
    knots: tuple[float, ...] = ()


class _Encoding(Struct):
    """The keys that have changed."""

    inputs: list[_Input]
    terms: list[_Term]
    weights: str | None
    counts: str | None = None
    offset: _Atom | None = None
    time: str | None = None
    clusters: list[list[str]] = []
    #: Each as its part, its column and that column's reading.
    calendar: list[tuple[str, str, Any]] = []
    strict: bool | None = None


def migrated(model: Any) -> Any:
    """The JSON of a model of version 1 or 2, as that of version 3."""
    model["encoding"] = _encoding(model["encoding"])
    if isinstance(model.get("validation"), dict):
        for fit in model["validation"]["fits"]:
            fit[1] = _encoding(fit[1])
    return model


def _encoding(saved: Any) -> dict[str, Any]:
    old = msgspec.convert(saved, _Encoding)
    derived = []
    for part, column, reading in old.calendar:
        call = Call(part, [Name(column)])
        derived.append(
            {"name": call.name, "written": call, "expression": call, "readings": {column: reading}}
        )
    terms = [term.saved() for term in _terms(old)]
    changed = {"terms": terms, "derived": derived, "roles": _roles(old), "strict": bool(old.strict)}
    return saved | changed


def _roles(old: _Encoding) -> dict[str, list[list[Expression]]]:
    columns = {"weights": old.weights, "counts": old.counts, "time": old.time}
    roles: dict[str, list[list[Expression]]] = {
        keyword: [[Name(column)]] for keyword, column in columns.items() if column
    }
    if old.offset:
        roles["offset"] = [[old.offset.expression]]
    if old.clusters:
        roles["cluster"] = [[Name(column) for column in way] for way in old.clusters]
    return roles


def _terms(old: _Encoding) -> list[Term]:
    inputs = {column.column: column for column in old.inputs}
    products = {frozenset(term.atoms) for term in old.terms}
    terms: list[Term] = []
    for term in old.terms:
        first = term.atoms[0]
        if term.coding == "gap":
            terms.append(MissingIndicator(first.column, shrunk=bool(first.smooth)))
            continue
        margins = tuple(_margin(atom, inputs[atom.column], term) for atom in term.atoms)
        if len(margins) == 1:
            terms.append(margins[0])
        elif any(margin.is_curve for margin in margins):
            rests = (frozenset(term.atoms) - {atom} for atom in term.atoms)
            terms.append(Interaction(margins, tuple(rest in products for rest in rests)))
        else:
            terms.append(Interaction(margins))
    return terms


def _margin(atom: _Atom, column: _Input, term: _Term) -> Term:
    if atom.smooth == "pool":
        return Pool(atom.column, len(column.levels))
    if atom.smooth == "curve":
        spline = Spline(atom.column, column.knots, full=term.coding == "full")
        return spline.in_product() if len(term.atoms) > 1 else spline
    if column.levels:
        return Factor(
            atom.column, len(column.levels), "full" if term.coding == "full" else "contrast"
        )
    if atom == _Atom(atom.column):
        return Numbers((atom.column,))
    return Computed(atom.expression, atom.expression)
