"""The keywords of `fit` that concern the data, and the columns that they pick from a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from slopewise.errors import InputError, listing, option
from slopewise.losses import Loss
from slopewise.tables.table import Table, fold
from slopewise.tables.terms import Atom, parse_atom, parse_term


@dataclass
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
    class_weight: Any = None
    intercept: bool = True
    missing: str = "auto"
    penalised: bool = False
    test: float | None = None
    seed: int = 0
    device: str | None = None

    @property
    def by_columns(self) -> bool:
        """Whether a bare array has to be taken apart."""
        named = self.features, self.drop, self.categorical, self.terms, self.reference
        return (
            self.y is None or self.missing in ("drop", "fill") or any(n is not None for n in named)
        )


class Selection(NamedTuple):
    """Columns under the table's own names."""

    #: Empty if the target comes as `y`.
    targets: list[Atom]
    weights: str | None
    main: list[str]
    terms: list[tuple[Atom, ...]]
    categorical: set[str]
    reference: dict[str, Any]
    #: Inputs that the user named, which are never left out for looking like identifiers.
    named: set[str]
    unnamed: set[str]

    @property
    def crossed(self) -> list[str]:
        return [atom.column for term in self.terms for atom in term]

    def may_be_an_identifier(self, name: str) -> bool:
        """Of a number column, going by its name alone."""
        called_id = len(name) <= 3 and not name.isdigit() and fold(name) == "id"
        return (called_id or name in self.unnamed) and name not in self.named

    @property
    def takes_columns_as_they_are(self) -> bool:
        """Whether number columns without gaps would be the features, all of them and no others."""
        derived = self.terms or self.categorical or self.reference
        return not (derived or any(map(self.may_be_an_identifier, self.main)))

    @property
    def wanted(self) -> list[str]:
        targets = [atom.column for atom in self.targets]
        return list(dict.fromkeys([*self.main, *self.crossed, *targets, *_listed(self.weights)]))


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def select(table: Table, ask: Request) -> Selection:
    def columns(names: Any) -> list[str]:
        return [table.require(name) for name in _listed(names)]

    if not table.names or table.kind == "libsvm":
        if any(map(_listed, (ask.features, ask.drop, ask.terms, ask.reference))):
            raise InputError(
                "Sparse data is fitted as it is: features, drop, terms and reference do not apply."
            )
        if not table.names and ask.y is None:
            raise InputError("The data has no columns to take a target from. Pass its values in y.")
    weights = table.require(ask.weights) if isinstance(ask.weights, str) else None
    dropped = set(columns(ask.drop))
    targets = _targets(table, ask, {*dropped, *table.unnamed, weights})
    taken = {atom.column for atom in targets}

    features, categorical = columns(ask.features), set(columns(ask.categorical))
    terms = [parse_term(str(term), table) for term in _listed(ask.terms)]
    named = {*features, *(atom.column for term in terms for atom in term)}
    if named & taken:
        raise InputError(
            f"The target {listing(named & taken)} cannot also be an input. Take it out of "
            "features and terms, or name another target."
        )
    if ask.features is None:
        features = [name for name in table.names if name not in taken and name != weights]
    main = [name for name in dict.fromkeys(features) if name not in dropped]

    if not isinstance(ask.reference or {}, Mapping):
        raise InputError("reference must map columns to levels, such as {'region': 'north'}.")
    reference = {table.require(name): level for name, level in (ask.reference or {}).items()}
    if taken & set(reference):
        raise InputError("reference applies to inputs. The target's classes are in sorted order.")
    if reference and ask.penalised:
        raise InputError(
            "A penalised fit keeps every level, so it has no reference. Leave one of the two out."
        )
    named |= categorical
    return Selection(targets, weights, main, terms, categorical, reference, named, table.unnamed)


def _targets(table: Table, ask: Request, passed_over: set[str | None]) -> list[Atom]:
    if isinstance(ask.y, str):
        raise InputError(f'y takes values. To name a column, pass target="{ask.y}".')
    if ask.y is not None:
        if ask.target is not None:
            raise InputError("Pass the target's values in y, or its name in target, but not both.")
        return []
    names = _listed(ask.target)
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
