"""What a request picks from a table: its targets, terms, fixed effects and row roles."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from slopewise.errors import InputError, listing, option
from slopewise.readers.table import Table
from slopewise.spec.calendar import PARTS
from slopewise.spec.derived import Derived, Deriver, quantities_in
from slopewise.spec.expressions import Call, Expression, Name, logged_column
from slopewise.spec.formula import Formula, parse_formula, parse_group, parse_terms
from slopewise.spec.request import Request, as_list
from slopewise.spec.roles import Roles, bind_roles, columns_of
from slopewise.spec.variables import LEVEL_FUNCTIONS, TERM_FUNCTIONS, Product, parse_variable

#: These stand in for the plain term of their column.
REPLACING = ("curve", "pool")


@dataclass(frozen=True)
class Selection:
    """Under the table's own names. A call that makes levels has given way to a `derived` name."""

    #: Each is a column or its logarithm. There are none if `y` gives their values.
    targets: list[Expression] = field(default_factory=list)
    #: Whether the one target holds the successes among each row's count of trials.
    successes: bool = False
    #: The columns that are terms as they stand, and are left out if they turn out to be empty.
    main: list[str] = field(default_factory=list)
    terms: list[Product] = field(default_factory=list)
    absorbed: list[tuple[str, ...]] = field(default_factory=list)
    intercept: bool = True
    roles: Roles = field(default_factory=dict)
    #: By placeholder, the values of roles that came beside the table.
    beside: dict[str, Any] = field(default_factory=dict)
    derived: dict[str, Derived] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)
    reference: dict[str, Any] = field(default_factory=dict)
    #: The columns that the user named, which are never left out for looking like identifiers.
    named: set[str] = field(default_factory=set)
    #: The columns that the table's header leaves without a name.
    unnamed: Collection[str] = ()

    @property
    def variables(self) -> list[Expression]:
        """Those of the `terms`."""
        return list(dict.fromkeys(variable for product in self.terms for variable in product))

    @property
    def inputs(self) -> list[str]:
        return (
            list(dict.fromkeys(self.main + _columns(self.variables))) if self.terms else self.main
        )

    @property
    def pooled(self) -> set[str]:
        return set(_columns(variable for variable in self.variables if variable.is_call("pool")))

    @property
    def has_smooth_terms(self) -> bool:
        return any(variable.is_call(*REPLACING) for variable in self.variables)


def _columns(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def select(table: Table, request: Request) -> Selection:
    _check_sparse(table, request)
    roles, beside = bind_roles(request.roles, table)
    is_bare_matrix = not (table.names or request.categorical)
    if is_bare_matrix and request.target is None and not isinstance(request.y, str):
        return Selection(intercept=bool(request.intercept), roles=roles, beside=beside)

    absorbed = _absorbed(table, request)
    dropped = {table.require(name) for name in as_list(request.drop)}
    aside = {*columns_of(roles, lambda role: not role.stays_a_feature), *table.index}
    aside.update(_columns(variable for group in absorbed for variable in group))
    if request.formula is None:
        formula = _from_keywords(table, request, dropped, aside, columns_of(roles))
    else:
        formula = parse_formula(request.formula, table, dropped | aside)
    formula.absorbed = list(dict.fromkeys(absorbed + formula.absorbed))
    formula.intercept = formula.intercept and bool(request.intercept)
    _add_offset(formula, roles)
    declared = {table.require(name) for name in as_list(request.categorical)}
    _check_parts(formula, roles, request, declared, dropped)
    return _resolved(formula, roles, beside, declared, table, request)


def _resolved(
    formula: Formula,
    roles: Roles,
    beside: dict[str, Any],
    declared: set[str],
    table: Table,
    request: Request,
) -> Selection:
    """With the derived columns named, and the columns that curves and pools stand for left out."""
    variables = [variable for product in formula.terms for variable in product]
    quantities = set(columns_of(roles, lambda role: not role.labels))
    if request.formula is not None:  # among keywords, factor(x) replaces the plain term of x
        quantities.update(formula.columns)
    for variable in variables + formula.targets:
        if not variable.is_call("pool"):
            quantities |= quantities_in(variable)
    derive = Deriver(quantities - declared)

    def derived_products(products: list[Product]) -> list[Product]:
        return [tuple(map(derive, product)) for product in products]

    terms, absorbed = derived_products(formula.terms), derived_products(formula.absorbed)
    if "cluster" in roles:
        roles = roles | {"cluster": derived_products(roles["cluster"])}
    targets = [_as_target(target, derive) for target in formula.targets]

    main = formula.columns
    if terms:
        replaced = _columns(
            term[0] for term in terms if term[0].is_call(*REPLACING) and not term[1:]
        )
        main = [name for name in main if name not in replaced]
        plain = {(Name(name),) for name in formula.columns + replaced}
        terms = [term for term in dict.fromkeys(terms) if term not in plain]
    categorical = declared | derive.categorical
    return Selection(
        targets=targets,
        successes=formula.trials is not None,
        main=main,
        terms=terms,
        absorbed=[tuple(_columns(group)) for group in absorbed],
        intercept=formula.intercept,
        roles=roles,
        beside=beside,
        derived=derive.derived,
        categorical=categorical,
        reference=_reference(table, request, derive.derived),
        named=formula.named | categorical | set(derive.derived),
        unnamed=table.unnamed,
    )


def _as_target(target: Expression, derive: Deriver) -> Expression:
    if target.is_call(*TERM_FUNCTIONS, *PARTS):
        raise InputError(
            f'"{target.name}" cannot be a target. A target is a column, or numbers computed from '
            'columns, such as "log(price)" or "I(a / b)".'
        )
    target = derive(target)
    return target if isinstance(target, Name) or logged_column(target) else derive.add(target)


def _absorbed(table: Table, request: Request) -> list[Product]:
    names = as_list(request.absorb)
    if not all(isinstance(name, str) for name in names):
        raise InputError("absorb takes the names of columns, which predictions need too.")
    return [parse_group(name, table) for name in names]


def _add_offset(formula: Formula, roles: Roles) -> None:
    if formula.offset is not None:
        written: list[Product] = [(formula.offset,)]
        if roles.setdefault("offset", written) != written:
            raise InputError("The formula has an offset already. Leave one of the two out.")
    for (offset,) in roles.get("offset", []):
        if any(part.is_call(*TERM_FUNCTIONS, *LEVEL_FUNCTIONS) for part in offset.walk()):
            raise InputError(f'An offset must be numbers, and "{offset.name}" is not.')


def _check_sparse(table: Table, request: Request) -> None:
    if table.names and table.kind != "libsvm":
        return
    by_column = ("formula", "features", "drop", "terms", "reference", "absorb")
    if any(as_list(getattr(request, keyword)) for keyword in by_column):
        raise InputError(
            "Sparse data is fitted as it is: formula, features, drop, terms, reference and "
            "absorb do not apply."
        )
    if not table.names and request.y is None:
        raise InputError("The data has no columns to take a target from. Pass its values in y.")


def _check_parts(
    formula: Formula, roles: Roles, request: Request, categorical: set[str], dropped: set[str]
) -> None:
    """Refuse a column whose parts in the model contradict each other."""
    if formula.absorbed and not formula.intercept:
        raise InputError(
            "Absorbed effects include an intercept, so the model cannot do without one."
        )
    if formula.trials and roles.get("counts") != [(Name(formula.trials),)]:
        share = f"{formula.targets[0].name}/{formula.trials}"
        raise InputError(
            f'The target "{share}" is a share of trials, which needs '
            f"{option('counts', formula.trials)}. For a plain ratio, write I({share})."
        )
    targets = [_fitted_column(target) for target in formula.targets]
    if len(set(targets)) < len(targets):
        raise InputError('Each target must be a different column, or its logarithm: "log(price)".')
    inputs = {*formula.columns, *_columns(part for product in formula.terms for part in product)}
    aside = set(columns_of(roles, lambda role: not role.stays_a_feature))
    aside.update(_columns(variable for group in formula.absorbed for variable in group))
    both = [name for name in targets if name in inputs or name in aside]
    if both:
        raise InputError(
            f"The target {listing(both)} cannot also be an input, weight, cluster or absorbed. "
            "Take it out of those, or name another target."
        )
    unused = categorical - inputs - aside - dropped - set(_columns(formula.targets))
    if unused:
        raise InputError(
            f"categorical names {listing(sorted(unused))}, which the model does not use. Add it to "
            "features, or take it out of categorical."
        )
    contradicted = dropped & formula.named & inputs
    if request.formula and contradicted:
        raise InputError(
            f"The formula names {listing(contradicted)}, so drop cannot. Remove one of them."
        )


def _fitted_column(target: Expression) -> str:
    if isinstance(target, Call) and target.function == "factor":
        target = target.arguments[0]
    return logged_column(target) or target.name


def _reference(table: Table, request: Request, derived: Collection[str]) -> dict[str, Any]:
    if not isinstance(request.reference or {}, Mapping):
        raise InputError("reference must map columns to levels, such as {'region': 'north'}.")
    reference = {}
    for text, level in (request.reference or {}).items():
        variable = parse_variable(str(text), table, "the reference")
        column = _fitted_column(variable)
        spellings = (variable.name, f"factor({column})")
        reference[next((name for name in spellings if name in derived), column)] = level
    return reference


def _from_keywords(
    table: Table, request: Request, dropped: set[str], aside: set[str], in_roles: list[str]
) -> Formula:
    formula = Formula()
    _add_targets(formula, table, request, {*dropped, *table.unnamed, *aside, *in_roles})
    if not request.automatic:
        for text in as_list(request.terms):
            formula.terms += parse_terms(str(text), table)
    features = [table.require(name) for name in as_list(request.features)]
    formula.named = {*features, *_columns(part for product in formula.terms for part in product)}
    if request.features is None:
        others = {*aside, *_columns(formula.targets)}
        features = [name for name in table.names if name not in others]
    formula.columns = [name for name in dict.fromkeys(features) if name not in dropped]
    return formula


def _add_targets(formula: Formula, table: Table, request: Request, passed_over: set[str]) -> None:
    if isinstance(request.y, str):
        raise InputError(f'y takes values. To name a column, pass target="{request.y}".')
    if request.y is not None:
        if request.target is not None:
            raise InputError("Pass the target's values in y, or its name in target, but not both.")
        return
    names = [str(name) for name in as_list(request.target)]
    if len(table.names) == 1 and table.separator and not names:
        raise InputError(
            f"{table.title} has only one column. If it should have more, name the separator, as "
            f"in {option('sep', ';')}."
        )
    if not names:
        candidates = [name for name in table.names if name not in passed_over] or table.names
        names = candidates[-1:]
    for text in names:
        successes, _, trials = text.partition("/")
        if trials and not table.find(text) and table.find(successes) and table.find(trials):
            text, formula.trials = successes, table.require(trials)
        formula.targets.append(parse_variable(text, table, "the target"))
