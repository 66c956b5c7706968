"""Terms such as "bmi:smoker", "age^2" and "log(area)". They are parsed, never evaluated."""

from __future__ import annotations

import re
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.readers.table import Table
from slopewise.spec.calendar import PARTS

MAX_POWER = 20
SMOOTH = ("curve", "pool")
FUNCTIONS = ("log", "log1p", *PARTS, *SMOOTH)
_CALL = re.compile(rf"\s*({'|'.join(FUNCTIONS)})\((.+)\)\s*")
_EXAMPLES = 'Terms look like "a:b", "a^2", "log(a)", "curve(a)" and "month(date)".'


# A wide table has one for each column, and a struct is made and hashed ten times as fast as a
# frozen dataclass.
class Atom(Struct, frozen=True, order=True):
    """A column, or its logarithm, to a whole power."""

    column: str
    power: int = 1
    log: bool = False
    #: Whether the logarithm is that of 1 + x.
    plus_one: bool = False
    #: A penalised spline of the column, or a shrunken effect for each of its levels.
    smooth: Literal["", "curve", "pool"] = ""

    def spelt(self, column: str) -> str:
        if self.smooth:
            return f"{self.smooth}({column})"
        name = f"{'log1p' if self.plus_one else 'log'}({column})" if self.log else column
        return name if self.power == 1 else f"{name}^{self.power}"

    @property
    def name(self) -> str:
        return self.spelt(self.column)

    def undefined(self, values: Array) -> Any:
        return self.log and values <= -self.plus_one

    def apply(self, values: Array) -> Array:
        if self.log:
            values = (np.log1p if self.plus_one else np.log)(values, dtype=float)
        return values if self.power == 1 else np.power(values, self.power, dtype=float)

    def undo(self, values: Array) -> Array:
        return (np.expm1 if self.plus_one else np.exp)(values) if self.log else values

    def smoothed(self, function: Any) -> Atom:
        if self != Atom(self.column):
            raise InputError(f'{function} takes a column as it is, and not "{self.name}".')
        return replace(self, smooth=function)

    def raised(self, power: int) -> Atom:
        if self.smooth and power > 1:
            raise InputError(f'"{self.name}" has no powers.')
        if not 1 <= self.power * power <= MAX_POWER:
            raise InputError(f'The power of "{self.column}" must be from 1 to {MAX_POWER}.')
        return replace(self, power=self.power * power)


def called(function: str, column: str) -> Atom:
    """A calendar part is a column of its own, under the name of the call."""
    if function in PARTS:
        return Atom(f"{function}({column})")
    return Atom(column, log=True, plus_one=function == "log1p")


def parse_atom(text: str, table: Table) -> Atom | None:
    """None if it names no column. A column's own name always wins, whatever signs it holds."""
    if name := table.find(text):
        return Atom(name)
    if (found := re.fullmatch(r"(.+)\^\s*([0-9]{1,3})\s*", text)) and (
        base := parse_atom(found[1], table)
    ):
        return base.raised(int(found[2]))
    if (found := _CALL.fullmatch(text)) and found[1] in SMOOTH:
        inner = parse_atom(found[2], table)
        return inner.smoothed(found[1]) if inner else None
    if found and (name := table.find(found[2])):
        return called(found[1], name)
    return None


def parse_column(text: str, table: Table, what: str) -> Atom:
    """A column or its logarithm, as a target or an offset may be."""
    found = _CALL.fullmatch(text)
    atom = parse_atom(text, table) or Atom(table.require(found[2] if found else text))
    if atom.power != 1 or atom.smooth or not table.find(atom.column):
        raise InputError(f'{what} must be a column, or its logarithm, as in "log(price)".')
    return atom


def parse_term(text: str, table: Table) -> tuple[Atom, ...]:
    pieces, atoms = text.split(":"), []
    while pieces:
        for count in range(len(pieces), 0, -1):
            if atom := parse_atom(":".join(pieces[:count]), table):
                break
        else:
            name, why = re.sub(r"\^\s*[0-9]+\s*$", "", pieces[0]), ""
            try:
                table.require(found[2] if (found := _CALL.fullmatch(name)) else name)
            except InputError as error:
                why = f"{error} "
            raise InputError(f'Cannot read the term "{text}". {why}{_EXAMPLES}')
        atoms.append(atom)
        pieces = pieces[count:]
    return tuple(atoms)


def parse_group(text: str, table: Table) -> tuple[str, ...]:
    """The columns of "state", "firm:year" or "month(date)"."""
    if ":" not in text and not _CALL.fullmatch(text):
        return (table.require(text),)
    return group_of(parse_term(text, table))


def group_of(atoms: tuple[Atom, ...]) -> tuple[str, ...]:
    for atom in atoms:
        if atom != Atom(atom.column):
            raise InputError(f'"{atom.name}" cannot make groups. Name the column itself.')
    return tuple(atom.column for atom in atoms)
