"""From the text of a formula to an `Expression`, by R's grammar. Nothing is evaluated as Python."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, NoReturn

from slopewise.errors import InputError
from slopewise.readers.table import Table
from slopewise.spec.expressions import (
    CONSTANTS,
    NEGATION,
    PLAIN_NAME,
    PRECEDENCE,
    SIGN,
    Call,
    Constant,
    Expression,
    Name,
    quoted,
)

MAX_DEPTH = 50
MAX_CHARACTERS = 2_000_000
BACKTICKS = "Put a name with spaces or signs in `backticks`."

_TOKEN = re.compile(
    rf"""(?P<quoted>`(?:[^`]|``)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?![\w.]))
      | (?P<name>{PLAIN_NAME.pattern})
      | (?P<sign>\*\*|%in%|%/%|%%|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE,
)
#: A column whose name has none of a formula's own signs needs no backticks: `x[1]`, `rate%`.
_UNQUOTED = re.compile(r"[^\s`~+\-:*|()^/,]+")
_SPACE = re.compile(r"\s*")


class Token(NamedTuple):
    kind: Literal["quoted", "string", "number", "name", "sign", "end"]
    text: str


def parse(text: str, table: Table | None = None) -> Expression:
    """With a `table`, each name must be one of its columns."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"It has more than {MAX_CHARACTERS:,} characters, which is the limit.")
    parser = _Parser(text, table)
    expression = parser.expression()
    if parser.next.kind != "end":
        parser.unexpected("A sign such as +")
    return expression


def _tokens(text: str, table: Table | None) -> Iterator[Token]:
    columns = set(table.names) if table else set()
    place = 0
    while True:
        place = _SPACE.match(text, place).end()  # type: ignore[union-attr]
        found = _TOKEN.match(text, place)
        if found is None:
            return
        token = Token(found.lastgroup, found[0])  # type: ignore[arg-type]
        longer = _UNQUOTED.match(text, place)
        if longer and len(longer[0]) > len(token.text) and longer[0] in columns:
            token = Token("name", longer[0])
        place += len(token.text)
        yield Token("sign", "^") if token == ("sign", "**") else token


class _Parser:
    """By precedence climbing."""

    def __init__(self, text: str, table: Table | None) -> None:
        self.table = table
        #: In reverse, so that the next one is the last.
        self.tokens = [Token("end", ""), *reversed(list(_tokens(text, table)))]
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def accept(self, sign: str) -> bool:
        found = self.next == ("sign", sign)
        if found:
            self.tokens.pop()
        return found

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            self.unexpected(f'"{sign}"')

    def unexpected(self, wanted: str) -> NoReturn:
        place = f'at "{self.next.text}"' if self.next.text else "at the end"
        raise InputError(f"{wanted} is expected {place}. {BACKTICKS}")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > 2 * MAX_DEPTH:
            raise InputError(f"Its brackets and signs are more than {MAX_DEPTH} deep.")

    def expression(self, loosest: int = 1) -> Expression:
        """Up to the first operator that binds more loosely than `loosest`."""
        depth = self.depth
        self.descend()
        left = self.operand()
        while self.next.kind == "sign" and PRECEDENCE.get(self.next.text, 0) >= loosest:
            operator = self.next.text
            if operator in ("+", "-"):
                left = self.sum(left)
                continue
            self.tokens.pop()
            self.descend()
            precedence = PRECEDENCE[operator]
            right = self.expression(precedence if operator == "^" else precedence + 1)
            left = Call(operator, [left, right])
        self.depth = depth
        return left

    def sum(self, first: Expression) -> Expression:
        """A run of one sign is one call, so that a long formula is not a deep one."""
        self.descend()
        sign, operands = self.next.text, [first]
        while self.accept(sign):
            operands.append(self.expression(PRECEDENCE[sign] + 1))
        return Call(sign, operands)

    def operand(self) -> Expression:
        if self.accept("!"):
            return Call("!", [self.expression(NEGATION)])
        for sign in "+-":
            if self.accept(sign):
                return Call(sign, [self.expression(SIGN)])
        operand = self.primary()
        if self.accept("["):
            return Call("[", [operand, *self.arguments("]")[0]])
        return operand

    def primary(self) -> Expression:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return Call("(", [inner])
        if self.next.kind in ("sign", "end"):
            self.unexpected("A name")
        kind, text = self.tokens.pop()
        if kind == "number":
            return _number(text)
        if kind == "string":
            return Constant(re.sub(r"\\(.)", r"\1", text[1:-1]))
        if kind == "quoted":
            return self.column(text[1:-1].replace("``", "`"))
        if self.next.text == ":" and self.tokens[-2].text == ":":
            raise InputError(f'Write the function without "{text}::".')
        if self.accept("("):
            return Call(text, *self.arguments(")"))
        if text == ".":
            return Call(".", [])
        if text in CONSTANTS and not (self.table and text in self.table.names):
            return Constant(CONSTANTS[text], text)
        return self.column(text)

    def arguments(self, closing: str) -> tuple[list[Expression], dict[str, Expression]]:
        positional: list[Expression] = []
        keywords: dict[str, Expression] = {}
        while not (positional or keywords) or self.accept(","):
            if self.next.kind == "name" and self.tokens[-2] == ("sign", "="):
                keyword = self.tokens.pop().text
                self.tokens.pop()
                keywords[keyword] = self.expression()
            else:
                positional.append(self.expression())
        self.expect(closing)
        return positional, keywords

    def column(self, name: str) -> Name:
        if self.table is None:
            return Name(name)
        try:
            return Name(self.table.require(name))
        except InputError as error:
            if any(name in known and quoted(known) != known for known in self.table.names):
                raise InputError(f"{error} {BACKTICKS}") from None
            raise


def _number(text: str) -> Constant:
    value = float(text.removesuffix("L"))
    if not math.isfinite(value):
        raise InputError(f"The number {text} is too large.")
    return Constant(value, text)
