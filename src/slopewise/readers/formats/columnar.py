"""What the readers share whose files name their columns and declare their types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import polars as pl

from slopewise.errors import InputError
from slopewise.readers.declared import Declaration
from slopewise.readers.formats.archives import read_whole
from slopewise.readers.formats.base import File, Reader
from slopewise.readers.formats.text import undecodable
from slopewise.readers.frames import Declarations, index_ranges
from slopewise.readers.marks import TEXT_MISSING, is_figure
from slopewise.readers.table import Table, Wanted, fold, unique_names

#: A file is read in runs of about this many cells. Each has a fixed cost for every column, so
#: even those of a wide file have this many rows.
CHUNK_CELLS = 4_000_000
MIN_CHUNK_ROWS = 10_000
#: Marks for missing text that, in a folder's name, are levels such as North America. Writers of
#: folders spell a missing key in other ways, such as "NULL" or "nan".
FOLDER_LEVELS = frozenset(["NA", "N/A", "n/a", "?"])


class Contents(NamedTuple):
    """What a file holds. Columns go by the names under which they are stored."""

    names: list[str]
    rows: int
    #: What pandas wrote about the frame, and the order of each column's categories.
    pandas: Mapping[str, Any] = {}
    orders: Mapping[str, list[Any]] = {}
    declared: Mapping[str, Declaration] = {}


class Columnar(Reader):
    """A format defines `open`, and either `column` or, if it can read some rows alone, `runs`."""

    #: A sentence for the end of the message about a file that cannot be read.
    remedy = ""

    def __init__(self, file: File, kind: str) -> None:
        self.about = f"{file.title} cannot be read as {kind}"
        with self._reading():
            self._describe(file, self.open(file))

    def open(self, file: File) -> Contents:
        raise NotImplementedError

    def column(self, stored: str, *, verbatim: bool) -> pl.Series:
        """All its rows. If `verbatim`, they are labels, which must not pass through a float."""
        raise NotImplementedError

    def runs(self, stored: list[str], verbatim: set[str], step: int) -> Iterator[list[pl.Series]]:
        """The columns, for each run of `step` rows."""
        columns = [self.column(name, verbatim=name in verbatim) for name in stored]
        for start in self.starts(step):
            yield [column.slice(start, step) for column in columns]

    def starts(self, step: int) -> range:
        """The first row of each run. A file without rows has one empty run."""
        return range(0, max(self.rows, 1), step)

    def _describe(self, file: File, contents: Contents) -> None:
        self.rows = contents.rows
        self.keys = _folder_columns(file, contents.names)
        # pandas lists a frame's columns in their order, even those that it wrote as folders.
        written = {column["field_name"]: column for column in contents.pandas.get("columns", [])}
        places = {name: place for place, name in enumerate(written)}
        stored_names = sorted([*self.keys, *contents.names], key=lambda name: places.get(name, -1))
        self.ranges = index_ranges(contents.pandas, stored_names, self.rows)
        stored_names.extend(self.ranges)
        names, unnamed = unique_names(stored_names)
        self.stored = dict(zip(names, stored_names, strict=True))

        untyped = set(self.keys)
        for name, column in written.items():
            if column["pandas_type"] in ("unicode", "object"):
                untyped.discard(name)
        self.table = Table(names, file.title, unnamed=unnamed, untyped=untyped, format=file.options)
        declarations = Declarations.of(contents.pandas, contents.orders, self.ranges)
        declarations.add_to(self.table, stored_names)
        self.table.declared[self.origin] = {
            name: contents.declared[stored]
            for name, stored in self.stored.items()
            if stored in contents.declared
        }

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:  # each library has its own
            reason = str(error).strip()[:200].rstrip(".")
            raise InputError(f"{self.about}: {reason}.{self.remedy}") from error

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Any]]:
        keys = [name for name in wanted.names if self.stored[name] in self.keys]
        ranges = [name for name in wanted.names if self.stored[name] in self.ranges]
        names = [name for name in wanted.names if name not in keys and name not in ranges]
        verbatim = {self.stored[name] for name in names if name in wanted.verbatim}
        step = max(CHUNK_CELLS // max(len(wanted.names), 1), MIN_CHUNK_ROWS)
        with self._reading():
            runs = self.runs([self.stored[name] for name in names], verbatim, step)
            for start, run in zip(self.starts(step), runs, strict=True):
                lines = range(start + 1, min(start + step, self.rows) + 1)
                if any(len(series) != len(lines) for series in run):
                    raise ValueError("its columns do not have the number of rows that it states")
                columns = dict(zip(names, run, strict=True))
                for name in keys:
                    cell = self.keys[self.stored[name]]
                    columns[name] = pl.repeat(cell, len(lines), dtype=pl.String, eager=True)
                for name in ranges:
                    values = self.ranges[self.stored[name]][start : start + step]
                    columns[name] = pl.int_range(values.start, values.stop, values.step, eager=True)
                for name, series in columns.items():
                    if name in wanted.verbatim and series.dtype == pl.Decimal:
                        columns[name] = series.cast(pl.String)
                yield pl.DataFrame(columns), lines


def _folder_columns(file: File, names: list[str]) -> dict[str, str | None]:
    """The value of each "key=value" folder that is a column beside the file's own `names`."""
    # Folders above the one that was named are columns only for a model that needs them.
    keys = {key: value for key, value in file.outer_keys.items() if fold(key) in file.known}
    keys |= file.keys
    return {key: value for key, value in keys.items() if key not in names}


def declare_folder_levels(readers: list[Columnar]) -> None:
    """Makes a key categorical if that keeps one of `FOLDER_LEVELS` from being read as missing.

    Among numbers or dates, such a folder is missing all the same.
    """
    values_of: dict[str, set[str]] = {}
    for reader in readers:
        for key, value in reader.keys.items():
            values_of.setdefault(key, set()).add(value or "")
    categorical = set()
    for key, values in values_of.items():
        others = values - TEXT_MISSING
        are_figures = bool(others) and all(map(is_figure, others))
        if values & FOLDER_LEVELS and not are_figures:
            categorical.add(key)
    for reader in readers:
        for name, stored in reader.stored.items():
            if stored in categorical:
                reader.table.categories.setdefault(name, [])


def whole_text(file: File) -> str:
    encoding = file.options.encoding
    try:
        text = read_whole(file.path, file.title).decode(encoding or "utf-8")
    except UnicodeError:
        raise undecodable(file.title, encoding) from None
    return text.removeprefix("\ufeff")
