"""Terms such as "bmi:smoker", "age^2" and "log(area)". They are parsed, never evaluated."""

from __future__ import annotations

import re
from dataclasses import dataclass

from slopewise.errors import InputError
from slopewise.readers.table import Table

MAX_POWER = 20


@dataclass(frozen=True, order=True)
class Atom:
    """A column, or its logarithm, to a whole power."""

    column: str
    power: int = 1
    log: bool = False

    @property
    def name(self) -> str:
        name = f"log({self.column})" if self.log else self.column
        return name if self.power == 1 else f"{name}^{self.power}"


def parse_atom(text: str, table: Table) -> Atom | None:
    """None if it names no column. A column's own name always wins, whatever signs it holds."""
    if name := table.find(text):
        return Atom(name)
    if (found := re.fullmatch(r"(.+)\^\s*([0-9]{1,3})\s*", text)) and (
        base := parse_atom(found[1], table)
    ):
        if not 1 <= base.power * int(found[2]) <= MAX_POWER:
            raise InputError(f'The power in "{text}" must be from 1 to {MAX_POWER}.')
        return Atom(base.column, base.power * int(found[2]), base.log)
    if (found := re.fullmatch(r"\s*log\((.+)\)\s*", text)) and (name := table.find(found[1])):
        return Atom(name, log=True)
    return None


def parse_offset(text: str, table: Table) -> Atom:
    atom = parse_atom(text, table) or Atom(table.require(re.sub(r"^log\((.*)\)$", r"\1", text)))
    if atom.power != 1:
        raise InputError('The offset must be a column, or its logarithm: "log(exposure)".')
    return atom


def parse_term(text: str, table: Table) -> tuple[Atom, ...]:
    pieces, atoms = text.split(":"), []
    while pieces:
        for count in range(len(pieces), 0, -1):
            if atom := parse_atom(":".join(pieces[:count]), table):
                break
        else:
            try:
                table.require(re.sub(r"^\s*log\((.*)\)|\^\s*[0-9]+\s*$", r"\1", pieces[0]))
            except InputError as error:
                raise InputError(
                    f'Cannot read the term "{text}". {error} Terms look like "a:b", "a^2" and '
                    '"log(a)".'
                ) from None
            raise InputError(
                f'Cannot read the term "{text}". Terms look like "a:b", "a^2" and "log(a)".'
            )
        atoms.append(atom)
        pieces = pieces[count:]
    return tuple(atoms)
