"""Formulas in the notation of Wilkinson and Rogers, as R and fixest read them.

`parser` gives the tree. Here its `+`, `-`, `:`, `*`, `/`, `%in%` and `^` are multiplied out into a
list of terms. Unlike in R, the power of a single variable is its square, cube and so on.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from slopewise.errors import InputError, option
from slopewise.readers.table import Table
from slopewise.spec.expressions import (
    PRECEDENCE,
    Call,
    Constant,
    Expression,
    Name,
    constant_number,
    unbracketed,
)
from slopewise.spec.parser import parse
from slopewise.spec.variables import (
    LEVEL_FUNCTIONS,
    Product,
    as_variable,
    raised,
    split_product,
    whole_power,
)

MAX_TERMS = 50_000
#: Each pair of fixed effects takes a table of its own.
MAX_FIXED_EFFECTS = 50

#: Products in the order written, under a key that ignores the order of their variables.
type Terms = dict[frozenset[Expression], Product]


@dataclass
class Formula:
    targets: list[Expression] = field(default_factory=list)
    #: The column that the target is divided by, if it is a share of trials.
    trials: str | None = None
    #: The columns that are terms as they stand, and are followed by all other `terms`.
    columns: list[str] = field(default_factory=list)
    terms: list[Product] = field(default_factory=list)
    absorbed: list[Product] = field(default_factory=list)
    intercept: bool = True
    offset: Expression | None = None
    #: The columns that the terms write out, rather than reach by ".".
    named: set[str] = field(default_factory=set)


def parse_formula(text: object, table: Table, passed_over: Collection[str]) -> Formula:
    """A dot stands for every column that has no other part in it and is not `passed_over`."""
    if not isinstance(text, str) or "~" not in text:
        raise InputError(f'formula cannot be {text!r:.80}. It looks like "y ~ a + b".')
    try:
        return _formula(parse(text, table), table, passed_over)
    except InputError as error:
        raise InputError(f'Cannot read the formula "{text[:200]}". {error}') from None


def parse_terms(text: str, table: Table) -> list[Product]:
    """An item of the keyword `terms`."""
    try:
        product = split_product(text, table)
        if product is not None:
            return [product]
        algebra = _Algebra(table, [])
        terms = algebra.terms(parse(text, table))
        if algebra.offsets or not algebra.intercept or not terms:
            raise InputError("It must add a term. The offset and intercept have their own options.")
        return sorted(terms.values(), key=len)
    except InputError as error:
        examples = 'Terms look like "a:b", "a^2", "I(a / b)", "curve(a)" and "month(date)".'
        raise InputError(f'Cannot read the term "{text[:200]}". {error} {examples}') from None


def parse_group(text: str, table: Table) -> Product:
    """The variables of "state", "firm:year", "firm^year" or "month(date)"."""
    product = split_product(text, table)
    if product is None:
        if not set(text) & set(":^("):
            table.require(text)
        product = _group(parse(text, table), table)
    return _as_labels(product)


def _formula(tree: Expression, table: Table, passed_over: Collection[str]) -> Formula:
    if not (isinstance(tree, Call) and tree.function == "~"):
        raise InputError('It looks like "y ~ a + b".')
    left, right = tree.arguments
    if left.is_call("~"):
        raise InputError('It takes one "~". Instruments, as in y ~ x | d ~ z, are not fitted.')
    formula = Formula()
    _read_targets(formula, left, table)
    if isinstance(right, Call) and right.function == "|":
        right, effects = right.arguments
        formula.absorbed = _fixed_effects(effects, table)

    taken = {*passed_over, formula.trials}
    for expression in (*formula.targets, *(part for group in formula.absorbed for part in group)):
        taken.update(expression.columns)
    for offset in (part for part in right.walk() if part.is_call("offset")):
        taken.update(offset.columns)
    algebra = _Algebra(table, [name for name in table.names if name not in taken])
    terms = algebra.terms(right)
    formula.intercept, formula.named = algebra.intercept, algebra.named
    offsets = list(algebra.offsets)
    if offsets:
        formula.offset = Call("+", offsets) if offsets[1:] else offsets[0]
    for product in sorted(terms.values(), key=len):  # main effects first, as in R
        first, *others = product
        if isinstance(first, Name) and not others and not formula.terms:
            formula.columns.append(first.column)
        else:
            formula.terms.append(product)
    return formula


def _summands(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Call) and expression.function == "+":
        for argument in expression.arguments:
            yield from _summands(argument)
    else:
        yield expression


def _read_targets(formula: Formula, left: Expression, table: Table) -> None:
    for target in _summands(left):
        if isinstance(target, Call) and target.function == "/":
            successes, trials = (as_variable(side, table) for side in target.arguments)
            if isinstance(successes, Name) and isinstance(trials, Name):
                target, formula.trials = successes, trials.column
            else:
                raise InputError(
                    f"For the ratio as the target, write I({target.text}). For successes out of "
                    "trials, put the trials in a column n and write s/n, with "
                    f"{option('counts', 'n')}."
                )
        target = unbracketed(target)
        if target.is_call(*PRECEDENCE, "!"):
            target = Call("I", [target])
        formula.targets.append(as_variable(target, table))


def _fixed_effects(part: Expression, table: Table) -> list[Product]:
    algebra = _Algebra(table, [])
    groups: Terms = {}
    for summand in _summands(part):
        if isinstance(summand, Constant) and summand.text == "0":
            continue
        if summand.is_call("^"):
            groups |= _as_terms(_group(summand, table))
        else:
            written = algebra.terms(summand)
            if not written:
                raise InputError('Only columns may follow "|", or 0 for none.')
            groups |= written
        if len(groups) > MAX_FIXED_EFFECTS:
            raise InputError(
                f"It has more than {MAX_FIXED_EFFECTS} fixed effects, which is the limit. To "
                "absorb the combinations of columns, write a^b."
            )
    if algebra.offsets or not algebra.intercept:
        raise InputError('Only columns may follow "|", or 0 for none.')
    return [_as_labels(group) for group in groups.values()]


def _group(expression: Expression, table: Table) -> Product:
    expression = unbracketed(expression)
    if isinstance(expression, Call) and expression.function in ("^", ":"):
        return tuple(part for side in expression.arguments for part in _group(side, table))
    return (as_variable(expression, table),)


def _as_labels(group: Product) -> Product:
    """Any column's cells are labels in a group, so `factor` says nothing there."""
    labels = []
    for variable in group:
        if not (isinstance(variable, Name) or variable.is_call(*LEVEL_FUNCTIONS)):
            raise InputError(f'"{variable.name}" cannot make groups. Name the column itself.')
        inner = variable.arguments[0] if isinstance(variable, Call) else variable
        labels.append(inner if variable.is_call("factor") and isinstance(inner, Name) else variable)
    return tuple(dict.fromkeys(labels))


def _as_terms(product: Product) -> Terms:
    return {frozenset(product): product}


def _joined(first: Terms, second: Terms) -> Terms:
    terms = dict(first)
    for key, product in second.items():
        terms.setdefault(key, product)
    return terms


def _times(left: Terms, right: Terms) -> Terms:
    _require_few(len(left) * len(right))
    terms: Terms = {}
    for first in left.values():
        for second in right.values():
            product = tuple(dict.fromkeys(first + second))
            terms.setdefault(frozenset(product), product)
    return terms


def _require_few(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(f"It has more than {MAX_TERMS:,} terms, which is the limit.")


class _Algebra:
    """Multiplies a formula's right side out, and keeps what it says beside the terms."""

    def __init__(self, table: Table, dot: list[str]) -> None:
        self.table, self.dot = table, dot
        self.intercept = True
        self.offsets: dict[Expression, None] = {}
        self.named: set[str] = set()

    def terms(self, node: Expression, added: bool = True) -> Terms:
        """`added` is False under a minus sign, where 1 removes the intercept and 0 restores it."""
        node = unbracketed(node)
        if isinstance(node, Constant) and node.text in ("0", "1"):
            self.intercept = (node.text == "1") == added
            return {}
        if not isinstance(node, Call):
            return self._variable(node)
        if node.function in ("+", "-"):
            return self._sum(node, added)
        if node.function in (":", "*", "/", "%in%"):
            return self._product(node, added)
        if node.function == "^":
            return self._power(node, added)
        if node.function == ".":
            return {frozenset([name]): (name,) for name in map(Name, self.dot)}
        if node.function == "offset":
            return self._offset(node, added)
        self._refuse_other_notations(node)
        return self._variable(node)

    def _variable(self, written: Expression) -> Terms:
        variable = as_variable(written, self.table)
        self.named.update(variable.columns)
        return _as_terms((variable,))

    def _sum(self, node: Call, added: bool) -> Terms:
        first, *others = node.arguments
        if node.function == "-" and not others:
            self.terms(first, not added)
            return {}
        terms = self.terms(first, added)
        for operand in others:
            if node.function == "-":
                for key in self.terms(operand, not added):
                    terms.pop(key, None)
                continue
            for key, product in self.terms(operand, added).items():
                terms.setdefault(key, product)
            _require_few(len(terms))
        return terms

    def _product(self, node: Call, added: bool) -> Terms:
        numbers = [side for side in node.arguments if constant_number(side) is not None]
        if any(number.text not in self.table.names for number in numbers):
            raise InputError(f"A number cannot be crossed. For arithmetic, write I({node.text}).")
        left, right = (self.terms(side, added) for side in node.arguments)
        if not (left and right):
            raise InputError(f'Each side of "{node.function}" needs a column.')
        if node.function == ":":
            return _times(left, right)
        if node.function == "*":
            return _joined(_joined(left, right), _times(left, right))
        if node.function == "%in%":
            return _times(left, _all_together(right))
        return _joined(left, _times(_all_together(left), right))

    def _power(self, node: Call, added: bool) -> Terms:
        base, power = self.terms(node.arguments[0], added), whole_power(node.arguments[1])
        products = list(base.values())
        if len(products) == 1 and len(products[0]) == 1:
            return _as_terms((raised(products[0][0], power),))
        terms = base
        for _ in range(min(power, len(base)) - 1):  # (a + b)^2 is a*b
            terms = _joined(terms, _times(terms, base))
        return terms

    def _offset(self, node: Call, added: bool) -> Terms:
        if len(node.arguments) != 1 or node.keywords or not added:
            raise InputError("An offset is added, and takes one value: + offset(log(exposure)).")
        self.offsets[as_variable(node.arguments[0], self.table)] = None
        return {}

    def _refuse_other_notations(self, node: Call) -> None:
        if node.function in ("|", "||"):
            raise InputError(
                'One "|" may follow the terms, before the fixed effects. For a random intercept, '
                "(1 | g), write pool(g). For logic, write I(a | b)."
            )
        if node.function == "[":
            raise InputError("For a slope in each level, g[x], write the term factor(g):x.")
        if node.is_call(*PRECEDENCE, "!"):
            raise InputError(f'"{node.function}" is no sign of a formula. Write I({node.text}).')


def _all_together(terms: Terms) -> Terms:
    """The one product of all their variables, in which `/` and `%in%` nest."""
    variables = (variable for product in terms.values() for variable in product)
    return _as_terms(tuple(dict.fromkeys(variables)))
