"""JSON lines, and JSON lists of rows.

Python's own parser is used, because it keeps the order of the keys and every digit of an integer,
accepts the `NaN` that Python programs write, and builds no schema for nested fields.
"""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.errors import InputError, option
from slopewise.readers.columns import MAX_EXACT_INTEGER
from slopewise.readers.formats.base import File
from slopewise.readers.formats.columnar import Columnar, Contents, whole_text
from slopewise.readers.frames import key_order

#: Rows may lack keys. Beyond this many cells, at least this share of them must be in the file.
MAX_SPARSE_CELLS = 1_000_000
MIN_FILLED = 0.01

_SPACE = re.compile(r"\s*")
_AFTER_ITEM = re.compile(r"\s*([,\]])\s*")
_CONSTANTS = {"NaN": None, "Infinity": np.inf, "-Infinity": -np.inf}
_DECODER = json.JSONDecoder(parse_constant=_CONSTANTS.get)


class _Group(NamedTuple):
    """The rows that have the same keys in the same order: the number of each, and its values."""

    numbers: array[int]
    values: list[tuple[Any, ...]]


def _grouped_rows(text: str) -> dict[tuple[str, ...], _Group]:
    groups: dict[tuple[str, ...], _Group] = {}
    for number, row in enumerate(_rows(text)):
        if not isinstance(row, dict):
            raise ValueError(f"row {number + 1} is not an object")
        keys = tuple(row)
        if keys not in groups:
            groups[keys] = _Group(array("q"), [])
        group = groups[keys]
        group.numbers.append(number)
        group.values.append(tuple(row.values()))
    return groups


def _rows(text: str) -> Iterator[Any]:
    start = _after_space(text, 0)
    if text.startswith("[", start):
        return _list_items(text, start)
    return _lines(text, start)


def _lines(text: str, position: int) -> Iterator[Any]:
    while position < len(text):
        value, position = _DECODER.raw_decode(text, position)
        yield value
        position = _after_space(text, position)


def _list_items(text: str, position: int) -> Iterator[Any]:
    """One at a time, since a dictionary for every row would take several times the file's size."""
    position = _after_space(text, position + 1)
    while True:
        value, position = _DECODER.raw_decode(text, position)
        yield value
        mark = _AFTER_ITEM.match(text, position)
        if mark is None:
            raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        position = mark.end()
        if mark[1] == "]":
            break
    if position < len(text):
        raise json.JSONDecodeError("Extra data", text, position)


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space is not None  # the pattern also matches nothing
    return space.end()


class Json(Columnar):
    """The rows are grouped by their keys, so that a key which a row lacks takes no memory."""

    def open(self, file: File) -> Contents:
        groups = _grouped_rows(whole_text(file))
        #: For each key, in the order of the file: the groups that have it, and its place in each.
        self.places: dict[str, list[tuple[_Group, int]]] = {key: [] for key in key_order(groups)}
        for keys, group in groups.items():
            for place, key in enumerate(keys):
                self.places[key].append((group, place))
        length = sum(len(group.numbers) for group in groups.values())
        if length == 1 and not file.known:
            (group,) = groups.values()
            _refuse_nested_object(group.values[0])
        return Contents(list(self.places), length)

    def runs(self, stored: list[str], verbatim: set[str], step: int) -> Iterator[list[pl.Series]]:
        filled = sum(len(group.numbers) for key in stored for group, _ in self.places[key])
        if len(stored) * self.rows > max(MAX_SPARSE_CELLS, filled / MIN_FILLED):
            raise InputError(
                f"{self.table.title} has {len(stored):,} different keys, and its rows lack over "
                f"{1 - MIN_FILLED:.0%} of them, which is the limit. Name the columns to use, with "
                f"{option('features', 'KEY')} and {option('target', 'KEY')}."
            )
        return super().runs(stored, verbatim, step)

    def column(self, stored: str, *, verbatim: bool) -> pl.Series:
        groups = self.places[stored]
        values: list[Any] = []
        for group, place in groups:
            values.extend(map(itemgetter(place), group.values))
        series = _series(stored, values)
        if len(groups) == 1 and len(series) == self.rows:
            return series
        # A row without the key takes the missing value that is put at the end.
        sources = np.full(self.rows, len(series))
        sources[np.concatenate([group.numbers for group, _ in groups])] = np.arange(len(series))
        return series.extend_constant(None, 1).gather(sources)


def _refuse_nested_object(values: tuple[Any, ...]) -> None:
    if any(isinstance(value, dict | list) for value in values):
        raise ValueError(
            "it is one nested object, not rows. Save a list of flat objects, as pandas does with "
            'to_json(orient="records")'
        )


def _series(key: str, values: list[Any]) -> pl.Series:
    """In the one type that holds every value exactly, which may be text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {dict, list}:
        raise InputError(
            f'Column "{key}" holds nested JSON, which cannot be fitted. Leave it out with '
            f"{option('drop', key)}, or save one flat object for each row."
        )
    if kinds == {bool}:
        return pl.Series(key, values, pl.Boolean)
    if kinds == {str}:
        return pl.Series(key, values, pl.String)
    largest = 0
    if int in kinds:
        largest = max(abs(value) for value in values if type(value) is int)
    if kinds == {int} and largest < 2**63:
        return pl.Series(key, values, pl.Int64)
    if kinds <= {int, float} and largest <= MAX_EXACT_INTEGER:
        return pl.Series(key, values, pl.Float64)
    return pl.Series(key, map(_as_text, values), pl.String)


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value)
