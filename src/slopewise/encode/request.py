"""The keywords of `fit` that concern the data, and the columns that they pick from a table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.data.device import cupy
from slopewise.encode.load import Roles, Targets
from slopewise.encode.terms import Atom, parse_atom, parse_offset, parse_term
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


@dataclass(frozen=True)
class Request:
    y: Any = None
    target: Any = None
    features: Any = None
    drop: Any = None
    categorical: Any = None
    terms: Any = None
    reference: Mapping[str, Any] | None = None
    loss: Loss | None = None
    weights: Any = None
    offset: Any = None
    class_weight: Any = None
    intercept: bool = True
    missing: str = "auto"
    penalised: bool = False
    test: float | None = None
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.intercept, bool | np.bool):
            raise InputError(f"intercept must be True or False, not {self.intercept!r}.")
        require_choice("missing", self.missing, ["auto", "drop", "fill", "error"])
        require_count("seed", self.seed, 0)
        if self.test is not None:
            require_number("test", self.test, 0, 1)
        if self.device is not None:
            require_choice("device", self.device, ["cpu", "cuda"])
        if self.device == "cuda":
            cupy()

    @property
    def by_columns(self) -> bool:
        """Whether a bare array has to be taken apart."""
        named = self.features, self.drop, self.categorical, self.terms, self.reference
        by_name = any(name is not None for name in named) or isinstance(self.offset, str)
        return self.y is None or self.missing in ("drop", "fill") or by_name


class Selection(NamedTuple):
    """The inputs, under the table's own names."""

    main: list[str]
    terms: list[tuple[Atom, ...]]
    categorical: set[str]
    reference: dict[str, Any]
    #: Those that the user named, which are never left out for looking like identifiers.
    named: set[str]
    unnamed: Collection[str]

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

    if not table.names or table.kind == "libsvm":
        if any(map(_listed, (request.features, request.drop, request.terms, request.reference))):
            raise InputError(
                "Sparse data is fitted as it is: features, drop, terms and reference do not apply."
            )
        if not table.names and request.y is None:
            raise InputError("The data has no columns to take a target from. Pass its values in y.")
    weights = table.require(request.weights) if isinstance(request.weights, str) else None
    offset = parse_offset(request.offset, table) if isinstance(request.offset, str) else None
    dropped, beside = set(columns(request.drop)), [weights, offset.column if offset else None]
    targets = _targets(table, request, {*dropped, *table.unnamed, *table.index, *beside})
    taken = {atom.column for atom in targets}

    features, categorical = columns(request.features), set(columns(request.categorical))
    terms = [parse_term(str(term), table) for term in _listed(request.terms)]
    named = {*features, *(atom.column for term in terms for atom in term)}
    if both := taken & {*named, *beside[1:]}:
        raise InputError(
            f"The target {listing(both)} cannot also be an input. Take it out of "
            "features, terms and offset, or name another target."
        )
    if request.features is None:
        others = {*taken, *beside, *table.index}
        features = [name for name in table.names if name not in others]
    main = [name for name in dict.fromkeys(features) if name not in dropped]

    if not isinstance(request.reference or {}, Mapping):
        raise InputError("reference must map columns to levels, such as {'region': 'north'}.")
    reference = {table.require(name): level for name, level in (request.reference or {}).items()}
    if taken & set(reference):
        raise InputError(
            "reference applies to inputs. Order the target's categories to order its classes."
        )
    if reference and request.penalised:
        raise InputError(
            "A penalised fit keeps every level, so it has no reference. Leave one of the two out."
        )
    if unused := categorical - {*main, *named, *taken, *dropped}:
        raise InputError(
            f"categorical names {listing(sorted(unused))}, which the model does not use. Add it to "
            "features, or take it out of categorical."
        )
    named |= categorical
    selection = Selection(main, terms, categorical, reference, named, table.unnamed)
    inputs = list(dict.fromkeys(main + selection.crossed))
    where = {n: n for n in [*inputs, *(atom.column for atom in targets), *beside] if n is not None}
    y = Targets(targets) if targets else request.y
    return Roles(
        where, inputs, categorical, y, weights or request.weights, offset or request.offset
    ), selection


def _targets(table: Table, request: Request, passed_over: set[str | None]) -> list[Atom]:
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
    if not names:
        return [
            Atom(([name for name in table.names if name not in passed_over] or table.names)[-1])
        ]
    targets = [parse_atom(str(name), table) or Atom(table.require(name)) for name in names]
    if any(atom.power != 1 for atom in targets) or len({a.column for a in targets}) < len(targets):
        raise InputError('Each target must be a different column, or its logarithm: "log(price)".')
    return targets
