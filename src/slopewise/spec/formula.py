"""Formulas in the notation of Wilkinson and Rogers, as R writes them. Nothing is evaluated.

formula = target {"+" target} "~" sum ["|" sum]
sum     = ["-"] cross {("+" | "-") cross}
cross   = product {"*" product}
product = power {":" power}
power   = ("(" sum ")" | "." | "0" | "1" | name | function "(" ... ")") ["^" number]
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NoReturn, TypeAlias

from slopewise.errors import InputError, suggestion
from slopewise.readers.table import Table
from slopewise.spec.atoms import FUNCTIONS, SMOOTH, Atom, called

MAX_TERMS = 50_000
MAX_DEPTH = 50
_SIGNS = "~+-:*|()^/,"
_BARE = rf"[^\s`{re.escape(_SIGNS)}]+"
_TOKEN = re.compile(rf"`(?:[^`]|``)+`|{_BARE}|\S")

Product: TypeAlias = tuple[Atom, ...]
#: Products in the order written, under a key that ignores the order of their atoms.
Terms: TypeAlias = dict[frozenset[Atom], Product]


def quoted(name: str) -> str:
    plain = re.fullmatch(_BARE, name) and not re.fullmatch(r"[.\d]+", name)
    return name if plain else f"`{name.replace('`', '``')}`"


@dataclass
class Formula:
    #: Each target, with the column of trials that it is divided by, if any.
    targets: list[tuple[Atom, str | None]] = field(default_factory=list)
    terms: list[Product] = field(default_factory=list)
    absorbed: list[Product] = field(default_factory=list)
    intercept: bool = True
    categorical: set[str] = field(default_factory=set)
    offset: Atom | None = None
    #: The columns that are written out, rather than reached by ".".
    named: set[str] = field(default_factory=set)


def parse_formula(text: object, table: Table, passed_over: Collection[str | None]) -> Formula:
    """ "." stands for every column but the targets, the absorbed ones and those `passed_over`."""
    if not isinstance(text, str) or "~" not in text:
        raise InputError(f'formula cannot be {text!r:.80}. It looks like "y ~ a + b".')
    first = _Parser(text, table, []).formula()
    if "." not in _TOKEN.findall(text):
        return first
    taken = {*passed_over, *(name for atom, per in first.targets for name in (atom.column, per))}
    taken |= {atom.column for atoms in first.absorbed for atom in atoms}
    taken.add(first.offset.column if first.offset else None)
    return _Parser(text, table, [name for name in table.names if name not in taken]).formula()


class _Parser:
    def __init__(self, text: str, table: Table, others: list[str]) -> None:
        self.text, self.table, self.others = text, table, others
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        self.found, self.depth, self.plain = Formula(), 0, set[str]()

    def fail(self, fact: str) -> NoReturn:
        raise InputError(f'Cannot read the formula "{self.text[:200]}". {fact}')

    def accept(self, *tokens: str) -> str:
        return self.tokens.pop() if self.tokens[-1] in tokens else ""

    def expect(self, token: str) -> None:
        if self.tokens[-1] != token:
            self.unexpected(f'"{token}"' if token else "A sign such as +")
        self.tokens.pop()

    def unexpected(self, wanted: str) -> NoReturn:
        place = f'at "{self.tokens[-1]}"' if self.tokens[-1] else "at the end"
        self.fail(f"{wanted} is expected {place}. Put a name with spaces or signs in `backticks`.")

    def formula(self) -> Formula:
        found = self.found
        while not found.targets or self.accept("+"):
            atom = self.atom()
            found.targets.append((atom, self.name() if self.accept("/") else None))
        self.expect("~")
        found.named.clear()
        found.terms = sorted(self.sum().values(), key=len)  # main effects first, as in R
        for name in sorted(self.plain & found.categorical):
            self.fail(
                f'"{name}" cannot be both levels and a number. Write factor({quoted(name)}) '
                "throughout, or give the table a copy of the column for the number."
            )
        if self.accept("|"):
            named, found.absorbed = set(found.named), list(self.sum().values())
            found.named = named
        self.expect("")
        return found

    def sum(self) -> Terms:
        terms: Terms = {}
        sign = self.accept("-", "+") or "+"
        while sign:
            if number := self.accept("0", "1"):
                self.found.intercept = (number == "1") == (sign == "+")
            elif self.tokens[-2:] == ["(", "offset"] and sign == "+":
                self.offset()
            elif sign == "+":
                terms.update({key: one for key, one in self.cross().items() if key not in terms})
            else:
                for key in self.cross():
                    terms.pop(key, None)
            sign = self.accept("+", "-")
        return terms

    def offset(self) -> None:
        if self.found.offset:
            self.fail("It takes one offset.")
        del self.tokens[-2:]
        named, self.found.offset = set(self.found.named), self.atom()
        self.found.named = named
        if self.found.offset.smooth:
            self.fail("An offset is a column, or its logarithm.")
        self.expect(")")

    def cross(self) -> Terms:
        terms = self.product()
        while self.accept("*"):
            other = self.product()
            terms = terms | other | self.times(terms, other)
        return terms

    def product(self) -> Terms:
        terms = self.power()
        while self.accept(":"):
            terms = self.times(terms, self.power())
        return terms

    def times(self, left: Terms, right: Terms) -> Terms:
        if len(left) * len(right) > MAX_TERMS:
            self.fail(f"It has more than {MAX_TERMS:,} terms, which is the limit.")
        terms: Terms = {}
        for first in left.values():
            for second in right.values():
                atoms = tuple(dict.fromkeys(first + second))
                terms.setdefault(frozenset(atoms), atoms)
        return terms

    def power(self) -> Terms:
        base: Terms
        if self.accept("."):
            base = {frozenset([Atom(name)]): (Atom(name),) for name in self.others}
        elif self.tokens[-1] == "(":
            self.open()
            base = self.sum()
            self.close()
        else:
            return {frozenset([atom := self.atom()]): (atom,)}
        terms, power = base, self.exponent()
        if len(base) == 1 and len(only := next(iter(base.values()))) == 1:
            return {frozenset([atom := only[0].raised(power)]): (atom,)}
        for _ in range(min(power, len(base)) - 1):  # (a + b)^2 is a*b
            terms = terms | self.times(terms, base)
        return terms

    def exponent(self) -> int:
        if not self.accept("^"):
            return 1
        if not re.fullmatch("[1-9][0-9]?", self.tokens[-1]):
            self.fail("A power is a whole number, as in x^2.")
        return int(self.tokens.pop())

    def open(self) -> None:
        self.expect("(")
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(f"Its brackets are more than {MAX_DEPTH} deep.")

    def close(self) -> None:
        self.expect(")")
        self.depth -= 1

    def atom(self) -> Atom:
        if self.tokens[-2:-1] != ["("] or self.tokens[-1] in _SIGNS:
            atom = Atom(self.name()).raised(self.exponent())
            self.plain.add(atom.column)
            return atom
        function, known = self.tokens.pop(), [*FUNCTIONS, "I", "factor", "C"]
        if function not in known:
            self.fail(f'There is no function "{function}". {suggestion(function, known)}')
        self.open()
        if function == "I":
            atom = self.atom()
        elif function in SMOOTH:
            atom = self.atom().smoothed(function)
        elif function in FUNCTIONS:
            atom = called(function, self.name())
        else:
            atom = Atom(self.name())
            self.found.categorical.add(atom.column)
        if self.tokens[-1] != ")":
            self.fail(f"{function}(...) takes one column. Compute anything else beforehand.")
        self.close()
        return atom.raised(self.exponent())

    def name(self) -> str:
        if self.tokens[-1] in _SIGNS + "`":
            self.unexpected("A name")
        token = self.tokens.pop()
        try:
            name = self.table.require(token[1:-1].replace("``", "`") if token[0] == "`" else token)
        except InputError as error:
            odd = any(token in known and quoted(known) != known for known in self.table.names)
            self.fail(f"{error}" + " Put a name with spaces or signs in `backticks`." * odd)
        self.found.named.add(name)
        return name
