"""Expressions such as `log(y + 1)`, as trees. `parser` makes them; `evaluation` computes them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

#: How tightly each operator binds, as in R. `NEGATION` and `SIGN` are those of a prefix.
PRECEDENCE = {
    "~": 1,
    "|": 2,
    "||": 2,
    "&": 3,
    "&&": 3,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/"], 7),
    **dict.fromkeys(["%in%", "%%", "%/%"], 8),
    ":": 9,
    "^": 11,
}
NEGATION, SIGN = 4, 10
#: The operators that R prints without spaces.
_TIGHT = {"/", "^", ":", "%%", "%/%"}
#: Names that mean a constant, unless the table has such a column.
CONSTANTS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "pi": 3.141592653589793}
PLAIN_NAME = re.compile(r"""[^\s`~+\-:*|()^/,<>=!&%"'\[\]]+""")


def quoted(name: str) -> str:
    """A column's name as a formula must write it."""
    is_plain = PLAIN_NAME.fullmatch(name) and not re.match(r"\.*(\d|$)", name)
    if is_plain and name not in CONSTANTS:
        return name
    return "`" + name.replace("`", "``") + "`"


class Expression:
    """Immutable. Two are equal if they are written alike."""

    __slots__ = ("text",)
    #: As a formula would write it.
    text: str

    def spelled(self, spell: Callable[[str], str]) -> str:
        """Its text, with each column's name as `spell` gives it."""
        return self.text

    @property
    def name(self) -> str:
        """As results show it, without backticks."""
        return self.spelled(str)

    def walk(self) -> Iterator[Expression]:
        """Itself, and all that it holds."""
        yield self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.column for part in self.walk() if isinstance(part, Name)))

    def is_call(self, *functions: str) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"<{self.text}>"


class Name(Expression):
    __slots__ = ("column",)

    def __init__(self, column: str) -> None:
        self.column = column
        self.text = quoted(column)

    def spelled(self, spell: Callable[[str], str]) -> str:
        return spell(self.column)


class Constant(Expression):
    __slots__ = ("value",)

    def __init__(self, value: float | bool | str, text: str = "") -> None:
        self.value = value
        self.text = text or _written(value)

    @property
    def label(self) -> str:
        """What it stands for beside a column of text."""
        return self.value if isinstance(self.value, str) else self.text.removesuffix("L")


def _written(value: float | bool | str) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return repr(float(value)).removesuffix(".0")


class Call(Expression):
    """Of a function or an operator. Brackets are a call of "(", and `a[b]` is one of "["."""

    __slots__ = ("arguments", "function", "keywords")

    def __init__(
        self,
        function: str,
        arguments: Sequence[Expression],
        keywords: dict[str, Expression] | None = None,
    ) -> None:
        self.function = function
        self.arguments = tuple(arguments)
        self.keywords = keywords or {}
        self.text = self._joined(lambda argument: argument.text)

    def spelled(self, spell: Callable[[str], str]) -> str:
        return self._joined(lambda argument: argument.spelled(spell))

    def _joined(self, text_of: Callable[[Expression], str]) -> str:
        function = self.function
        texts = [text_of(argument) for argument in self.arguments]
        texts += [f"{key} = {text_of(value)}" for key, value in self.keywords.items()]
        if function == ".":
            return "."
        if function == "(":
            return f"({texts[0]})"
        if function == "[":
            return f"{texts[0]}[{', '.join(texts[1:])}]"
        if function not in PRECEDENCE and function != "!":
            return f"{function}({', '.join(texts)})"
        if len(texts) == 1:
            return function + texts[0]
        return (function if function in _TIGHT else f" {function} ").join(texts)

    def walk(self) -> Iterator[Expression]:
        yield self
        for argument in (*self.arguments, *self.keywords.values()):
            yield from argument.walk()

    def is_call(self, *functions: str) -> bool:
        return self.function in functions

    def with_each(self, change: Callable[[Expression], Expression]) -> Call:
        """The same call, with each of its arguments changed."""
        keywords = {key: change(value) for key, value in self.keywords.items()}
        return Call(self.function, [change(argument) for argument in self.arguments], keywords)


def unbracketed(expression: Expression) -> Expression:
    while isinstance(expression, Call) and expression.function == "(":
        expression = expression.arguments[0]
    return expression


def constant_number(expression: Expression) -> float | None:
    """The value of a number as it is written, with its sign, and None for anything else."""
    expression = unbracketed(expression)
    if isinstance(expression, Constant) and not isinstance(expression.value, str | bool):
        return expression.value
    if isinstance(expression, Call) and expression.function == "-" and not expression.arguments[1:]:
        size = constant_number(expression.arguments[0])
        return None if size is None else -size
    return None


def logged_column(expression: Expression) -> str | None:
    """The column, if the expression is just its `log` or `log1p`."""
    if not (isinstance(expression, Call) and expression.is_call("log", "log1p")):
        return None
    column, *base = (*expression.arguments, *expression.keywords.values())
    return column.column if isinstance(column, Name) and not base else None
