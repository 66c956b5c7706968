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
        lines = pl.Series([text[data.end() :]]).str.split("\n")[0]
        rows = _values(lines)
        used = rows.list.len() > 0
        self.lines = used.arg_true() + text.count("\n", 0, data.end()) + 1
        self.cells = rows.filter(used)
        self.has_weights = self._check_rows()
        orders = {}
        for name, kind in self.types.items():
            if kind.startswith("{"):
                labels = _values(pl.Series([kind[1:].rpartition("}")[0]]))[0]
                orders[name] = _unquoted(labels).drop_nulls().unique(maintain_order=True).to_list()
        names = list(self.types)
        if self.has_weights:
            names.insert(0, WEIGHT)
        return Contents(names, len(self.cells), orders=orders)

    def _check_rows(self) -> bool:
        """Refuses a row that does not fit the attributes. Returns whether weights differ from 1."""
        width, counts = len(self.types), self.cells.list.len()
        for row in self.cells.list.first().str.starts_with("{").arg_true()[:1]:
            raise ValueError(
                f"line {self.lines[row]} is a sparse row. Save the table with dense rows, or as "
                "LIBSVM text"
            )
        weights = self.cells.list.get(width, null_on_oob=True).str.extract(r"^\{(.*)\}$")
        for row in (counts != width + weights.is_not_null().cast(int)).arg_true()[:1]:
            raise ValueError(
                f"line {self.lines[row]} has {counted(counts[row], 'value')}, but there are "
                f"{counted(width, 'attribute')}"
            )
        self.weights = self._numbers(weights.str.strip_chars().fill_null("1"), WEIGHT)
        return bool((self.weights != 1).any())

    def column(self, stored: str, verbatim: bool) -> pl.Series:
        if stored not in self.types:
            return self.weights
        cells = _unquoted(self.cells.list.get(list(self.types).index(stored)))
        kind, _, pattern = " ".join(self.types[stored].split()).partition(" ")
        if kind.lower() in ("numeric", "real", "integer") and not verbatim:
            return self._numbers(cells, stored)
        if kind.lower() == "date":
            given = _values(pl.Series([pattern]))[0]
            return self._dates(cells, stored, _unquoted(given)[0] if len(given) else _ISO_DATE)
        return cells

    def _numbers(self, cells: pl.Series, name: str) -> pl.Series:
        return self._parsed(cells, cells.cast(pl.Float64, strict=False), name, "a number")

    def _dates(self, cells: pl.Series, name: str, pattern: str) -> pl.Series:
        fields = "|".join(["'[^']*'", *_DATE_FIELDS])
        codes = re.sub(fields, lambda f: _DATE_FIELDS.get(f[0], f[0].strip("'")), pattern)
        if "%M" in codes:
            dates = cells.str.to_datetime(codes, strict=False)
        else:
            dates = cells.str.to_date(codes, strict=False)
        return self._parsed(cells, dates, name, f"a date like {pattern}")

    def _parsed(self, cells: pl.Series, values: pl.Series, name: str, what: str) -> pl.Series:
        for row in (values.is_null() & cells.is_not_null()).arg_true()[:1]:
            raise ValueError(
                f'line {self.lines[row]} has "{cells[row][:40]}" for "{name}", which is not {what}'
            )
        return values

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Any]]:
        predicting = self.is_new_data and not wanted.labelled
        is_role = WEIGHT in wanted.names[wanted.inputs :]
        if self.has_weights and not is_role and not predicting:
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
