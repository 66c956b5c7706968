"""The roles that a column can have in describing its row. A new role is one entry of `ROLES`, and
one function in `encode.row_roles` that applies it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from slopewise.errors import InputError
from slopewise.readers.table import Table
from slopewise.spec.expressions import Name
from slopewise.spec.formula import parse_group
from slopewise.spec.variables import Product, parse_variable

#: For each role that is in use, its variables. Clusters have a product for each way.
type Roles = dict[str, list[Product]]


def _column(text: str, table: Table) -> Product:
    return (Name(table.require(text)),)


def _offset(text: str, table: Table) -> Product:
    return (parse_variable(text, table, "the offset"),)


def _single(given: Any) -> list[Any]:
    return [given]


def _ways_of_clustering(given: Any) -> list[Any]:
    """A name or values, a list of them, or a table with a column for each."""
    if isinstance(given, list | tuple) and all(isinstance(way, str) for way in given):
        are_names = len(set(given)) == len(given) <= 3  # the labels of rows would repeat
        ways = list(given) if are_names else [given]
    elif isinstance(given, list | tuple) and np.ndim(given[0]):
        ways = list(given)
    elif len(getattr(given, "shape", ())) != 2:
        ways = [given]
    elif hasattr(given, "columns"):
        ways = [given[name] for name in given.columns]
    else:
        ways = list(given.T)
    if len(ways) > 2:
        raise InputError('cluster takes one or two columns. To cross columns, write "a:b".')
    return ways


class Role(NamedTuple):
    #: The names under which values that come beside the table become its columns.
    placeholders: tuple[str, ...]
    #: Reads the keyword's value if that is text.
    parse: Callable[[str, Table], Product] = _column
    #: Splits the keyword's value into one item for each placeholder that it needs.
    split: Callable[[Any], list[Any]] = _single
    #: Whether its cells are labels, even if they spell numbers.
    labels: bool = False
    #: Whether a row without a value is left out. Otherwise it is refused.
    drops_missing: bool = False
    #: Whether its column is still a feature by default.
    stays_a_feature: bool = False


WEIGHTS, COUNTS, OFFSET = "(weights)", "(counts)", "(offset)"

#: By the keyword of `fit`. A row's fold is drawn, not given, and `encode.weights` adds it.
ROLES = {
    "weights": Role((WEIGHTS,)),
    "counts": Role((COUNTS,)),
    "offset": Role((OFFSET,), _offset),
    "time": Role(("(time)",), drops_missing=True, stays_a_feature=True),
    "cluster": Role(
        ("(cluster)", "(second cluster)"),
        parse_group,
        _ways_of_clustering,
        labels=True,
        drops_missing=True,
    ),
}


def bind_roles(given: dict[str, Any], table: Table) -> tuple[Roles, dict[str, Any]]:
    """The variables of each keyword that has a value, and by placeholder any values themselves."""
    roles: Roles = {}
    beside: dict[str, Any] = {}
    for keyword, value in given.items():
        role = ROLES[keyword]
        for item, placeholder in zip(role.split(value), role.placeholders, strict=False):
            if isinstance(item, str):
                product = role.parse(item, table)
            else:
                beside[placeholder], product = item, (Name(placeholder),)
            roles.setdefault(keyword, []).append(product)
    return roles, beside


def columns_of(roles: Roles, chosen: Callable[[Role], bool] = bool) -> list[str]:
    """The columns that the roles read, or those of them that are `chosen`."""
    products = (product for key, ways in roles.items() if chosen(ROLES[key]) for product in ways)
    variables = (variable for product in products for variable in product)
    return list(dict.fromkeys(name for variable in variables for name in variable.columns))
