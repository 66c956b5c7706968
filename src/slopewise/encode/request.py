"""The keywords of `fit` that concern the data, and the columns that they pick from a table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.device import cupy
from slopewise.encode.load import Group, Roles, Targets
from slopewise.errors import (
    InputError,
    listing,
    option,
    require_choice,
    require_count,
    require_number,
)
from slopewise.losses import Loss
from slopewise.readers.table import Table
from slopewise.spec.atoms import Atom, group_of, parse_atom, parse_column, parse_group, parse_term
from slopewise.spec.calendar import Calendar
from slopewise.spec.formula import Formula, parse_formula


@dataclass(frozen=True)
class Request:
    y: Any = None
    formula: str | None = None
    target: Any = None
    features: Any = None
    drop: Any = None
    categorical: Any = None
    terms: Any = None
    reference: Mapping[str, Any] | None = None
    loss: Loss | None = None
    weights: Any = None
    counts: Any = None
    offset: Any = None
    cluster: Any = None
    time: Any = None
    absorb: Any = None
    class_weight: Any = None
    intercept: bool = True
    missing: str = "auto"
    penalised: bool = False
    test: Any = None
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.intercept, bool | np.bool):
            raise InputError(f"intercept must be True or False, not {self.intercept!r}.")
        require_choice("missing", self.missing, ["auto", "drop", "fill", "error"])
        require_count("seed", self.seed, 0)
        if isinstance(self.test, Number):
            require_number("test", self.test, 0, 1)
        if self.terms is not None:  # which may be read more than once
            object.__setattr__(self, "terms", _listed(self.terms))
        if self.device is not None:
            require_choice("device", self.device, ["cpu", "cuda"])
        if self.device == "cuda":
            cupy()
        for name in ("y", "target", "features", "terms") if self.formula is not None else ():
            if getattr(self, name) is not None:
                raise InputError(f"The formula names the target and the terms. Leave {name} out.")

    @property
    def automatic(self) -> bool:
        return _listed(self.terms) == ["auto"]

    @property
    def clusters(self) -> list[Any]:
        """Each way of clustering: a name, or values."""
        if (given := self.cluster) is None:
            return []
        if isinstance(given, list | tuple) and all(isinstance(one, str) for one in given):
            return list(given) if len(set(given)) == len(given) <= 3 else [given]
        if isinstance(given, list | tuple) and np.ndim(given[0]):
            return list(given)
        if len(getattr(given, "shape", ())) == 2:
            return (
                [given[name] for name in given.columns] if hasattr(given, "columns") else [*given.T]
            )
        return [given]

    @property
    def beside(self) -> list[Any]:
        """The names or values that describe the rows."""
        return [self.weights, self.counts, self.offset, self.time, *self.clusters]

    @property
    def by_columns(self) -> bool:
        """Whether a bare array has to be taken apart."""
        named = self.features, self.drop, self.categorical, self.terms, self.reference, self.absorb
        by_name = any(name is not None for name in named) or str in map(type, self.beside)
        return self.y is None or self.missing in ("drop", "fill") or by_name


class Selection(NamedTuple):
    """The inputs, under the table's own names."""

    #: Plain columns, which are left out if they turn out to be empty.
    main: list[str]
    terms: list[tuple[Atom, ...]]
    categorical: set[str]
    reference: dict[str, Any]
    #: Those that the user named, which are never left out for looking like identifiers.
    named: set[str]
    unnamed: Collection[str]
    intercept: bool
    absorbed: list[tuple[str, ...]]

    @property
    def crossed(self) -> list[str]:
        return [atom.column for term in self.terms for atom in term]


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def select(table: Table, request: Request) -> tuple[Roles, Selection]:
    def columns(names: Any) -> list[str]:
        return [table.require(name) for name in _listed(names)]

    _check_sparse(table, request)
    roles = _row_roles(table, request)
    if (
        not (table.names or request.categorical)
        and request.target is None
        and not isinstance(request.y, str)
    ):
        return roles, Selection([], [], set(), {}, set(), (), bool(request.intercept), [])
    dropped, aside = set(columns(request.drop)), {*roles.aside, *table.index}
    if request.formula is None:
        formula = _from_keywords(table, request, dropped, aside, roles.time)
    else:
        formula = parse_formula(request.formula, table, {*dropped, *aside})
    roles = _with_formula(roles, formula, request)
    taken = {atom.column for atom, _ in formula.targets}
    crossed = {atom.column for term in formula.terms for atom in term}
    if both := taken & {*crossed, *roles.aside}:
        raise InputError(
            f"The target {listing(both)} cannot also be an input, weight, cluster or absorbed. "
            "Take it out of those, or name another target."
        )
    categorical = {*columns(request.categorical), *formula.categorical}
    pooled = {atom.column for term in formula.terms for atom in term if atom.smooth == "pool"}
    replaced = {term[0].column for term in formula.terms if term[0].smooth and not term[1:]}
    if unused := categorical - {*crossed, *taken, *dropped, *roles.aside}:
        raise InputError(
            f"categorical names {listing(sorted(unused))}, which the model does not use. Add it to "
            "features, or take it out of categorical."
        )
    if request.formula and (both := dropped & formula.named & crossed):
        raise InputError(f"The formula names {listing(both)}, so drop cannot. Remove one of them.")
    main, terms = list[str](), list[tuple[Atom, ...]]()
    for term in formula.terms:  # written terms keep their order
        name = term[0].column
        if term == (Atom(name),) and name in replaced:
            continue
        if term == (Atom(name),) and not (terms and name in formula.named):
            main.append(name)
        else:
            terms.append(term)
    selection = Selection(
        list(dict.fromkeys(main)), terms, categorical,
        _reference(table, request), formula.named | categorical, table.unnamed,
        formula.intercept and bool(request.intercept), list(map(tuple, roles.absorbed)),
    )  # fmt: skip
    inputs, known = list(dict.fromkeys(selection.main + selection.crossed)), set(table.names)
    derived = [name for name in dict.fromkeys([*inputs, *roles.grouped]) if name not in known]
    calendar = [Calendar.named(name) for name in derived]
    inputs = [name for name in inputs if name in known]
    read = [
        *inputs,
        *(one.column for one in calendar),
        *(atom.column for atom, _ in formula.targets),
    ]
    where = {name: name for name in [*read, *roles.aside, *roles.grouped] if name in known}
    roles = roles._replace(
        where=where, inputs=inputs, verbatim=categorical | (pooled & known), calendar=calendar
    )
    return roles, selection


def _check_sparse(table: Table, request: Request) -> None:
    if not table.names or table.kind == "libsvm":
        given = (
            request.formula,
            request.features,
            request.drop,
            request.terms,
            request.reference,
            request.absorb,
        )
        if any(map(_listed, given)):
            raise InputError(
                "Sparse data is fitted as it is: formula, features, drop, terms, reference and "
                "absorb do not apply."
            )
        if not table.names and request.y is None:
            raise InputError("The data has no columns to take a target from. Pass its values in y.")


def _row_roles(table: Table, request: Request) -> Roles:
    def column(given: Any) -> Any:
        return table.require(given) if isinstance(given, str) else given

    offset, clusters = request.offset, request.clusters
    absorb = _listed(request.absorb)
    if not all(isinstance(name, str) for name in absorb):
        raise InputError("absorb takes the names of columns, which predictions need too.")
    if len(clusters) > 2:
        raise InputError('cluster takes one or two columns. To cross columns, write "a:b".')
    return Roles(
        y=request.y, weights=column(request.weights), counts=column(request.counts),
        offset=parse_column(offset, table, "The offset") if isinstance(offset, str) else offset,
        clusters=[Group(parse_group(c, table)) if isinstance(c, str) else c for c in clusters],
        time=column(request.time), absorbed=[Group(parse_group(name, table)) for name in absorb],
    )  # fmt: skip


def _with_formula(roles: Roles, formula: Formula, request: Request) -> Roles:
    if formula.offset and roles.offset is not None:
        raise InputError("The formula has an offset already. Leave one of the two out.")
    absorbed = dict.fromkeys([*roles.absorbed, *(Group(group_of(one)) for one in formula.absorbed)])
    if absorbed and not (formula.intercept and request.intercept):
        raise InputError(
            "Absorbed effects include an intercept, so the model cannot do without one."
        )
    roles = roles._replace(absorbed=list(absorbed))
    atoms = [atom for atom, _ in formula.targets]
    if any(atom.power != 1 or atom.smooth for atom in atoms) or len(
        {a.column for a in atoms}
    ) < len(atoms):
        raise InputError('Each target must be a different column, or its logarithm: "log(price)".')
    for atom, trials in formula.targets:
        if trials and not (isinstance(roles.counts, str) and roles.counts == trials):
            raise InputError(
                f'The target "{atom.column}/{trials}" is a share of trials, which needs '
                f"{option('counts', trials)}."
            )
    targets = Targets(atoms, any(trials for _, trials in formula.targets))
    return roles._replace(y=targets if atoms else request.y, offset=formula.offset or roles.offset)


def _reference(table: Table, request: Request) -> dict[str, Any]:
    if not isinstance(request.reference or {}, Mapping):
        raise InputError("reference must map columns to levels, such as {'region': 'north'}.")
    return {
        (parse_atom(str(name), table) or Atom(table.require(name))).column: level
        for name, level in (request.reference or {}).items()
    }


def _from_keywords(
    table: Table, request: Request, dropped: set[str], aside: set[str], time: Any
) -> Formula:
    late = [time] if isinstance(time, str) else []
    targets = _targets(table, request, {*dropped, *table.unnamed, *aside, *late})
    features = [table.require(name) for name in _listed(request.features)]
    terms = [
        parse_term(str(term), table) for term in _listed(request.terms) if not request.automatic
    ]
    named = {*features, *(atom.column for term in terms for atom in term)}
    if request.features is None:
        others = {*aside, *(atom.column for atom, _ in targets)}
        features = [name for name in table.names if name not in others]
    main = [(Atom(name),) for name in dict.fromkeys(features) if name not in dropped]
    return Formula(targets, main + terms, named=named)


def _targets(table: Table, request: Request, passed_over: set[str]) -> list[tuple[Atom, Any]]:
    if isinstance(request.y, str):
        raise InputError(f'y takes values. To name a column, pass target="{request.y}".')
    if request.y is not None:
        if request.target is not None:
            raise InputError("Pass the target's values in y, or its name in target, but not both.")
        return []
    names = _listed(request.target)
    if len(table.names) == 1 and table.separator and not names:
        raise InputError(
            f"{table.title} has only one column. If it should have more, name the separator, as "
            f"in {option('sep', ';')}."
        )
    last = ([name for name in table.names if name not in passed_over] or table.names)[-1:]

    def target(text: str) -> tuple[Atom, Any]:
        share = [table.find(name) for name in text.split("/")]
        if len(share) == 2 and share[0] and share[1] and not table.find(text):
            return Atom(share[0]), share[1]
        return parse_column(text, table, "A target"), None

    return [target(str(name)) for name in names or last]
