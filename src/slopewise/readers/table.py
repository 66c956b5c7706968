"""What every source of data is turned into: named columns, in parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from operator import is_, or_
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.arrays import Array, on_gpu, to_device_of, to_host
from slopewise.data.matrix import Columns, Dense, Stored
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes, require_choice, require_count, suggestion
from slopewise.readers.declared import Declaration

#: Each column of a table is handled in Python, so wider data must come as a matrix.
MAX_COLUMNS = 50_000
#: What pandas calls a column without a name.
PANDAS_BLANK = "Unnamed: "

#: "headerless" is a file without names, and "matrix" an array.
type Kind = Literal["named", "headerless", "matrix", "libsvm"]


class Text(NamedTuple):
    """A text column: for each row the number of its label, or −1 for a missing value."""

    codes: Array
    labels: list[str]
    #: Whether the source says that these are labels, so that they are not searched for numbers.
    declared: bool = False
    #: If it is categorical, the value that each label spells. Their order is the declared one.
    categories: list[Any] | None = None

    def spread(self, values: Any, missing: Any) -> Array:
        """For each row, the item of `values` that belongs to its label."""
        return np.append(values, missing).take(self.codes)

    def counts(self, weights: Array | None = None) -> Array:
        """The weight of each label, and last that of the missing values."""
        counts = np.bincount(self.codes + 1, weights, len(self.labels) + 1)
        return np.append(counts[1:], counts[0])


#: An array is of numbers (NaN where missing), booleans, dates or times.
type Column = Array | Text


def spelt(value: Any) -> str:
    """A cell's value as a message shows it."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "infinite"
    return f"{value:g}"


def length_of(column: Column) -> int:
    if isinstance(column, Text):
        return len(column.codes)
    return len(column)


def take(column: Column, rows: Any) -> Column:
    if isinstance(column, Text):
        return column._replace(codes=column.codes[rows])
    return column[rows]


class NumberRun(NamedTuple):
    """Neighbouring number columns that are all views of one array of (rows, columns)."""

    columns: list[Array]
    array: Array


@dataclass(eq=False)
class Part:
    """A run of rows. Data given as a matrix stays one, beside the columns for its target."""

    columns: dict[str, Column]
    length: int
    #: What comes before a row's number in a message, such as "sales.csv, line".
    origin: str = "row"
    lines: Sequence[int] | Array | None = None
    matrix: Stored | None = None
    #: Rows that are left out, or held out, have weight 0.
    weights: Array | None = None
    #: The first columns as they were read, if they can be handled as one array.
    run: NumberRun | None = None
    #: Arrays that go on into each `Block`, under its names for them.
    row_columns: dict[str, Array] = field(default_factory=dict)
    #: The `lines` that sum up the others, where they are kept because each row gets a prediction.
    totals: Sequence[int] = ()

    def place(self, row: Any) -> str:
        """Where the row at this index stands in its source, for a message."""
        if self.lines is None:
            return f"{self.origin} {int(row)}"
        return f"{self.origin} {self.lines[int(row)]}"

    def array(self, name: str) -> Array:
        column = self.columns[name]
        assert not isinstance(column, Text)
        return column

    def run_names(self) -> list[str]:
        """The names of the columns of `run`, unless any has since been replaced or moved."""
        if self.run is None or len(self.columns) < len(self.run.columns):
            return []
        if not all(map(is_, self.columns.values(), self.run.columns)):
            return []
        return list(islice(self.columns, len(self.run.columns)))

    def stacked(self, arrays: list[Any]) -> Stored:
        """Columns as a matrix, without a copy."""
        run = self.run
        if run and len(arrays) == len(run.columns) and all(map(is_, arrays, run.columns)):
            return Dense(run.array)
        return Columns(arrays, self.length)

    def without(self, lines: list[int]) -> Part:
        """A part that was just read from a file, without the rows at these lines."""
        if not lines:
            return self
        all_lines = np.asarray(self.lines)
        kept = ~np.isin(all_lines, lines)
        if kept.all():
            return self
        columns = {name: take(column, kept) for name, column in self.columns.items()}
        return Part(columns, int(kept.sum()), self.origin, all_lines[kept])

    def take(self, rows: Array) -> Part:
        """The rows at these indices, which messages still call by their old numbers."""
        device_rows = self.near(rows)
        columns = {}
        for name, column in self.columns.items():
            columns[name] = take(column, device_rows if on_gpu(column) else rows)
        taken = Part(columns, len(rows), self.origin, lines=rows)
        if self.lines is not None:
            taken.lines = np.asarray(self.lines)[rows]
        if self.matrix is not None:
            taken.matrix = self.matrix.take(rows)
        if self.weights is not None:
            taken.weights = self.weights[device_rows]
        for name, values in self.row_columns.items():
            taken.row_columns[name] = values[..., device_rows]
        return taken

    def near(self, array: Array) -> Array:
        """`array` on the device that holds the part's matrix."""
        if isinstance(self.matrix, Dense) and on_gpu(self.matrix.values):
            return to_device_of(array, self.matrix.values)
        return to_host(array)

    def cell(self, name: str, row: Any) -> str:
        """As a message shows it."""
        column = self.columns[name]
        if not isinstance(column, Text):
            return spelt(column[row].item())
        if column.codes[row] < 0:
            return "missing"
        return column.labels[column.codes[row]]

    def incomplete(self, names: Sequence[str]) -> Array:
        """Which rows lack a value in any of the columns."""
        return reduce(or_, map(self._is_missing, names))

    def _is_missing(self, name: str) -> Array:
        column = self.columns[name]
        if isinstance(column, Text):
            return self.near(column.codes < 0)
        return column != column  # true of NaN and of NaT

    def refuse(self, wrong: Array, fact: str, name: str) -> None:
        """Raise for the first row that is `wrong`. Its cell of `name` fills "{}" in `fact`."""
        if self.weights is not None:
            wrong = self.near(wrong) & (self.weights > 0)
        if wrong.any():
            row = int(wrong.argmax())
            around_cell = fact.rsplit("{}", 1)  # not `format`, since a name may hold braces
            raise InputError(f"{self.place(row)}: {self.cell(name, row).join(around_cell)}")

    def require_finite(self, name: str, *, missing_too: bool = False) -> None:
        column = self.columns[name]
        fact = f'"{name}" is {{}}. Correct the value, or remove the row.'
        if missing_too:
            self.refuse(self.incomplete([name]), fact, name)
        if not isinstance(column, Text):
            self.refuse(np.isinf(column), fact, name)

    def changed(self, **fields: Any) -> Part:
        return Part(**(vars(self) | fields))

    def keeping(self, mask: Array) -> Part:
        """With each row's weight multiplied by its item of `mask`."""
        if self.weights is None:
            return self.changed(weights=mask * 1.0)
        return self.changed(weights=mask * self.weights)

    def carrying(self, **arrays: Array) -> Part:
        """With these among its `row_columns`."""
        moved = {name: self.near(array) for name, array in arrays.items()}
        return self.changed(row_columns=self.row_columns | moved)

    def counting(self, counts: Array) -> Part:
        """With so many observations in each row, each of the weight that one has now."""
        counts = self.near(counts)
        old_counts = self.row_columns.get("count", 1)
        return self.keeping(counts / np.maximum(old_counts, 1)).carrying(count=counts * 1.0)

    @property
    def observations(self) -> Array:
        """The number that each row stands for, which is 0 if it is left out."""
        in_use = self._rows_in_use()
        if "count" in self.row_columns:
            return in_use * self.row_columns["count"]
        return in_use

    def _rows_in_use(self) -> Array:
        if self.weights is None:
            return self.near(np.ones(self.length, bool))
        return self.weights > 0


@dataclass(frozen=True)
class Format:
    """How to read a file. Whatever is None is worked out from the file itself."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    na: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | int | None = None
    #: The columns to read as numbers, whatever else they might be taken for.
    numeric: tuple[str, ...] = ()
    #: The rest is no option, but is saved with a model. This names the format of a typed file.
    file_kind: str | None = None
    #: For each column of levels that had value labels: the level of each code, or nothing if the
    #: codes themselves are its levels.
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sep = self.sep
        if sep is not None and (len(sep.encode()) != 1 or sep in '"\r\n'):
            raise InputError(f'sep must be one character, such as ";" or "\\t", not {sep!r}.')
        if self.decimal is not None:
            require_choice("decimal", self.decimal, [".", ","])
        if self.skip is not None:
            require_count("skip", self.skip, 0)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f'There is no encoding "{self.encoding}". Try utf-8, cp1252 or cp949.'
            ) from None


class Wanted(NamedTuple):
    """Columns to read, of which the first `inputs` are a model's inputs."""

    names: list[str]
    #: Those that must be left as text.
    verbatim: Collection[str] = ()
    inputs: int = 0
    #: Whether the targets are among them. Only then are empty rows and totals left out, and never
    #: a row whose label is one of a model's `levels`.
    labelled: bool = False
    levels: Collection[str] = ()
    #: Whether values from another Dask collection will be set beside them.
    paired: bool = False
    #: Those of `verbatim` that label groups, and may come as integers where that loses nothing.
    labels: Collection[str] = ()


@dataclass
class Table:
    names: list[str]
    title: str = "The data"
    kind: Kind = "named"
    #: The number of columns in the parts' `matrix`, which have no names of their own.
    width: int = 0
    #: The columns that the header leaves without a name, and those that are pandas' index.
    unnamed: Collection[str] = ()
    index: Collection[str] = ()
    #: The columns whose source declares no type, and the order of any categories that it declares.
    untyped: Collection[str] = ()
    categories: dict[str, list[Any]] = field(default_factory=dict)
    #: For each file, by the `origin` of its parts: what it declares about each column's numbers.
    declared: dict[str, dict[str, Declaration]] = field(default_factory=dict)
    format: Format = field(default_factory=Format)
    #: The field separator, which hints at the decimal mark.
    separator: str | None = None
    notes: Notes = field(default_factory=Notes)
    #: Takes a `Wanted`, and the `Notes` to add to.
    read: Callable[[Wanted, Notes], Parts[Part]] = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self._known = set(self.names)
        if len(self.names) > MAX_COLUMNS:
            raise InputError(
                f"{self.title} has {len(self.names):,} columns, and a table may have "
                f"{MAX_COLUMNS:,}. Pass wider data as an array or a sparse matrix."
            )

    @property
    def numeric(self) -> set[str]:
        """The columns that the user wants read as numbers."""
        return {self.require(name) for name in self.format.numeric}

    def find(self, name: object) -> str | None:
        """The column of that name, or else the only one that differs by case or padding."""
        if str(name) in self._known:
            return str(name)
        close = [known for known in self.names if fold(known) == fold(str(name))]
        if len(close) == 1:
            return close[0]
        return None

    def require(self, name: object) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(f'{self.title} has no column "{name}". {suggestion(name, self.names)}')
        return found


def tidy(label: str) -> str:
    """Without padding, and in one Unicode form."""
    if not label.isascii():
        import unicodedata

        label = unicodedata.normalize("NFC", label).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(label.split())


def fold(label: str) -> str:
    """What two labels share if they differ only by padding, Unicode form, case or a full stop."""
    if not label.isascii():
        import unicodedata

        label = unicodedata.normalize("NFKC", label)
    return tidy(label).casefold().removesuffix(".")


def unique_names(cells: Sequence[object]) -> tuple[list[str], set[str]]:
    """Column names from a header, and those among them that stand for an empty cell."""
    given = list(map(str, cells))
    if _are_ready_names(given):
        return given, set()
    # Control characters start the keys that a `Part` has for other things than a table's columns.
    given = [tidy(cell.lstrip("\0\1")) for cell in given]
    reserved = set(given)
    names: dict[str, None] = {}  # an ordered set
    unnamed = set()
    for position, cell in enumerate(given, 1):
        stem = cell or f"c{position}"
        name = stem
        copy = 1
        while name in names or (name != cell and name in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
        if not cell or cell.startswith(PANDAS_BLANK):
            unnamed.add(name)
    return list(names), unnamed


def _are_ready_names(cells: list[str]) -> bool:
    """Whether all are distinct, tidy and not blank. One look at them all is far the quickest."""
    joined = " ".join(cells)
    is_tidy = joined.isprintable() and tidy(joined) == joined
    return is_tidy and all(cells) and PANDAS_BLANK not in joined and len(set(cells)) == len(cells)
