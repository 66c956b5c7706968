"""Files that declare the types of their columns. Each format is one call to a library."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from slopewise.errors import InputError, import_extra
from slopewise.readers.formats.base import Reader
from slopewise.readers.formats.json_rows import JsonRows
from slopewise.readers.frames import Frame, arrow_frame
from slopewise.readers.table import Format, Table, Wanted, unique_names

#: A file is read in runs of about this many cells.
CHUNK_CELLS = 4_000_000


def parquet(source: Any) -> Frame:
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    pandas = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}"))
    if pl.Categorical not in scan.collect_schema().dtypes():
        return Frame(scan, pandas, {})
    from pyarrow.parquet import ParquetFile  # Polars does not keep the order of the categories

    with ParquetFile(source) as file:
        names = [name for name, kind in scan.collect_schema().items() if kind == pl.Categorical]
        first = file.read_row_groups(range(min(file.num_row_groups, 1)), names)
    return Frame(scan, pandas, arrow_frame(first).orders)


def arrow(opener: str, source: Any) -> Frame:
    import pyarrow

    return arrow_frame(getattr(pyarrow.ipc, opener)(source).read_all())


def json_rows(source: Any) -> Frame:
    rows = JsonRows(source.read().decode())
    columns = []
    for key in rows.places:
        try:
            columns.append(rows.column(key))
        except InputError:  # it is nested, and is refused only if it is used
            columns.append(pl.Series(key, [[]] * rows.length))
    return Frame(pl.DataFrame(columns), {}, {})


def arff(source: Any) -> Frame:
    from scipy.io.arff import loadarff

    rows, about = loadarff(io.StringIO(source.read().decode()))
    orders = {name: list(about[name][1]) for name in about if about[name][0] == "nominal"}
    frame = pl.DataFrame({name: rows[name] for name in about})
    return Frame(
        frame.with_columns(frame[n].cast(str).replace("?", None) for n in orders), {}, orders
    )


def statistical(reader: str, source: Any) -> Frame:
    """Missing codes become missing values. A column whose values all have labels is categorical."""
    frame, about = getattr(import_extra("pyreadstat", "readstat"), reader)(
        source, output_format="polars"
    )
    orders = {}
    for name, labels in about.variable_value_labels.items():
        labels = {
            code: labels[code] for code in frame[name].drop_nulls().unique() if code in labels
        }
        if len(labels) == frame[name].drop_nulls().n_unique():
            frame = frame.with_columns(frame[name].replace_strict(labels, return_dtype=pl.String))
            orders[name] = list(dict.fromkeys(labels[code] for code in sorted(labels)))
    return Frame(frame, {}, orders)


class Columnar(Reader):
    def __init__(
        self, source: Any, title: str, kind: str, read: Callable[[Any], Frame], options: Format,
        many: bool,
    ) -> None:  # fmt: skip
        """The folders named "key=value" in `title`, if it is a file of many, are columns too."""
        self.about = f"{title} cannot be read as {kind}"
        with self._reading():
            found = read(source)
            self.scan = found.data.lazy()
            stored = self.scan.collect_schema().names()
            self.rows: int = self.scan.select(pl.len()).collect().item()
        folders = [part.partition("=") for part in Path(title).parent.parts if many and "=" in part]
        keys = {key: unquote(value) for key, _, value in folders if key not in stored}
        for key, value in keys.items():
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            self.scan = self.scan.with_columns(pl.lit(cell, pl.String).alias(key))
        written = {column["field_name"]: column for column in found.pandas.get("columns", [])}
        place = {name: j for j, name in enumerate(written)}
        stored = sorted([*keys, *stored], key=lambda name: place.get(name, -1))
        names, unnamed = unique_names(stored)
        self.stored, texts = dict(zip(names, stored, strict=True)), ("unicode", "object")
        self.table = Table(
            names, title, unnamed=unnamed, format=options, **found.declared(self.stored),
            untyped={key for key in keys if written.get(key, {}).get("pandas_type") not in texts},
        )  # fmt: skip

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:  # each library has its own
            raise InputError(f"{self.about}: {str(error).strip().rstrip('.')[:200]}.") from error

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, range]]:
        places = {name: j for j, name in enumerate(self.scan.collect_schema())}
        scan = self.scan.select(pl.nth(places[self.stored[n]]).alias(n) for n in wanted.names)
        step = max(CHUNK_CELLS // max(len(wanted.names), 1), 10_000)
        for start in range(0, max(self.rows, 1), step):
            with self._reading():
                frame = scan.slice(start, step).collect()
            yield frame, range(start + 1, min(start + step, self.rows) + 1)
