"""Weka's attribute-relation files.

SciPy's reader guesses one kind of quotes for the whole file, and knows neither strings nor weights.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from slopewise.errors import InputError, counted, option
from slopewise.readers.formats.base import File
from slopewise.readers.formats.columnar import Columnar, Contents, whole_text
from slopewise.readers.table import Wanted, fold

#: The column for the weights that rows may end with, as in "1,2,{0.5}".
WEIGHT = "instance_weight"

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_DATA = re.compile(r"(?im)^[ \t]*@data\b.*$")
#: A comment or a value. Between commas a value may hold spaces, which otherwise separate values.
_WORD = rf"%.*|{_QUOTED}|[^,\s]+"
_PHRASE = _WORD + r"(?: +[^,\s%{][^,\s]*)*"
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
#: Java's fields of a date as those of strftime, with the longer spellings first.
_DATE_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%3f",
    "a": "%p",
    "Z": "%z",
}


class Arff(Columnar):
    unit = "line"

    def open(self, file: File) -> Contents:
        text = whole_text(file).replace("\r\n", "\n").replace("\r", "\n")
        data = _DATA.search(text)
        if data is None:
            raise ValueError("it has no @data line")
        self.types = _attributes(text[: data.start()], file)
        self.is_new_data = bool(file.known)
        rows = _values(pl.Series([text[data.end() :]]).str.split("\n")[0])
        is_filled = rows.list.len() > 0
        data_line = text.count("\n", 0, data.end()) + 1
        self.lines = data_line + is_filled.arg_true()
        self.cells = rows.filter(is_filled)
        self.weights = self._weights()
        self.has_weights = bool((self.weights != 1).any())

        orders = {}
        for name, kind in self.types.items():
            if kind.startswith("{"):
                levels, _, _ = kind[1:].rpartition("}")
                orders[name] = _split(levels).drop_nulls().unique(maintain_order=True).to_list()
        names = list(self.types)
        if self.has_weights:
            names.insert(0, WEIGHT)  # since the last column is the target by default
        return Contents(names, len(self.cells), orders=orders)

    def _weights(self) -> pl.Series:
        """Those of the rows. A row that does not fit the attributes is refused."""
        row = _first_true(self.cells.list.first().str.starts_with("{"))
        if row is not None:
            raise ValueError(
                f"line {self.lines[row]} is a sparse row. Save the table with dense rows, or as "
                "LIBSVM text"
            )
        width = len(self.types)
        counts = self.cells.list.len()
        weights = self.cells.list.get(width, null_on_oob=True).str.extract(r"^\{(.*)\}$")
        row = _first_true(counts != width + weights.is_not_null().cast(int))
        if row is not None:
            raise ValueError(
                f"line {self.lines[row]} has {counted(counts[row], 'value')}, but there are "
                f"{counted(width, 'attribute')}"
            )
        return self._numbers(weights.str.strip_chars().fill_null("1"), WEIGHT)

    def column(self, stored: str, *, verbatim: bool) -> pl.Series:
        if stored not in self.types:
            return self.weights
        cells = _unquoted(self.cells.list.get(list(self.types).index(stored)))
        kind, *details = self.types[stored].split()
        if kind.lower() in ("numeric", "real", "integer") and not verbatim:
            return self._numbers(cells, stored)
        if kind.lower() == "date":
            pattern = next(iter(_split(" ".join(details))), _ISO_DATE)
            return self._dates(cells, stored, pattern)
        return cells

    def _numbers(self, cells: pl.Series, name: str) -> pl.Series:
        return self._parsed(cells, cells.cast(pl.Float64, strict=False), name, "a number")

    def _dates(self, cells: pl.Series, name: str, pattern: str) -> pl.Series:
        codes = _strftime_format(pattern)
        if "%M" in codes:
            dates = cells.str.to_datetime(codes, strict=False)
        else:
            dates = cells.str.to_date(codes, strict=False)
        return self._parsed(cells, dates, name, f"a date like {pattern}")

    def _parsed(self, cells: pl.Series, values: pl.Series, name: str, what: str) -> pl.Series:
        """The values, unless a cell that is not missing gave none."""
        row = _first_true(values.is_null() & cells.is_not_null())
        if row is not None:
            raise ValueError(
                f'line {self.lines[row]} has "{cells[row][:40]}" for "{name}", which is not {what}'
            )
        return values

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Any]]:
        predicting = self.is_new_data and not wanted.labelled
        weights_are_used = WEIGHT in wanted.names[wanted.inputs :]
        if self.has_weights and not weights_are_used and not predicting:
            raise InputError(
                f"{self.table.title} gives its rows weights, in braces. To use them, pass "
                f"{option('weights', WEIGHT)}, or if they are frequencies "
                f"{option('counts', WEIGHT)}."
            )
        for frame, rows in super().frames(wanted):
            yield frame, self.lines.slice(rows.start - 1, len(rows)).to_numpy()


def _attributes(header: str, file: File) -> dict[str, str]:
    """The declared type of each."""
    types = {}
    for line in header.split("\n"):
        found = _ATTRIBUTE.match(line.strip())
        if found is None:
            continue
        name, kind = found.groups()
        if fold(name) not in file.known:  # a saved model may know a name with its quotes
            name = _unquoted(pl.Series([name]))[0] or name
        if name in types:
            raise ValueError(f'it has two attributes named "{name}"')
        if not re.match(r"(?i)\{|(numeric|real|integer|string|date)\b", kind):
            raise ValueError(f'the attribute "{name}" has the type "{kind}", which is not read')
        types[name] = kind
    if not types:
        raise ValueError("it has no @attribute line")
    return types


def _first_true(flags: pl.Series) -> int | None:
    return next(iter(flags.arg_true()), None)


def _strftime_format(java_pattern: str) -> str:
    def translate(found: re.Match[str]) -> str:
        return _DATE_FIELDS.get(found[0], found[0].strip("'"))

    literal_or_field = "|".join(["'[^']*'", *_DATE_FIELDS])
    return re.sub(literal_or_field, translate, java_pattern)


def _split(line: str) -> pl.Series:
    """The values of one line, without their quotes."""
    return _unquoted(_values(pl.Series([line]))[0])


def _values(lines: pl.Series) -> pl.Series:
    """The list of each line's values, with their quotes."""
    outside_quotes = lines.str.replace_all(f"{_QUOTED}|(?:^|\\s)%.*", "")
    has_commas = outside_quotes.str.contains(",", literal=True).any()
    values = lines.str.extract_all(_PHRASE if has_commas else _WORD)
    return values.list.eval(pl.element().filter(~pl.element().str.starts_with("%")))


def _unquoted(cells: pl.Series) -> pl.Series:
    """A bare question mark is a missing value."""
    inner = cells.str.slice(1).str.head(-1).str.replace_all(r"""\\(['"\\%])""", "${1}")
    return inner.zip_with(cells.str.contains(f"^(?:{_QUOTED})$"), cells.replace("?", None))
