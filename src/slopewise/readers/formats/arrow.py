"""Parquet, and Arrow's own files and streams."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from slopewise.errors import InputError, option
from slopewise.readers.formats.archives import is_compressed, read_whole
from slopewise.readers.formats.base import File
from slopewise.readers.formats.columnar import Columnar, Contents
from slopewise.readers.frames import category_orders

#: The name of pandas' type for intervals, as a schema stores it, and one that pandas does not know.
#: Once pandas has registered that type, it keeps pyarrow from opening any file that has a `pd.cut`.
_INTERVAL = b"\x0f\0\0\0pandas.interval\0"
_UNREGISTERED = b"\x0f\0\0\0stored.interval\0"
#: An interval's label, by its closed ends.
_INTERVAL_LABELS = {
    "right": "({}, {}]",
    "left": "[{}, {})",
    "both": "[{}, {}]",
    "neither": "({}, {})",
}


class Parquet(Columnar):
    def open(self, file: File) -> Contents:
        source: Any = file.path
        if is_compressed(file.path, file.title):
            source = io.BytesIO(read_whole(file.path, file.title))
        self.scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        schema = self.scan.collect_schema()
        self.places = {name: place for place, name in enumerate(schema)}
        rows = self.scan.select(pl.len()).collect().item()
        pandas = json.loads(pl.read_parquet_metadata(source).get("pandas", "{}"))
        categorical = [name for name, kind in schema.items() if kind == pl.Categorical]
        return Contents(schema.names(), rows, pandas, _stored_orders(source, categorical))

    def runs(self, stored: list[str], verbatim: set[str], step: int) -> Iterator[list[pl.Series]]:
        scan = self.scan.select(pl.nth(self.places[name]) for name in stored)
        for start in self.starts(step):
            yield scan.slice(start, step).collect().get_columns()


def _stored_orders(source: Any, names: list[str]) -> dict[str, list[Any]]:
    """Polars does not keep the order of the categories in a Parquet file."""
    if not names:
        return {}
    from pyarrow.parquet import ParquetFile

    with ParquetFile(source) as file:
        first_group = file.read_row_groups(range(min(file.num_row_groups, 1)), names)
    first_group.validate(full=True)
    return category_orders(first_group)


class ArrowFile(Columnar):
    #: The function of `pyarrow.ipc` that opens it.
    function = "open_file"

    def open(self, file: File) -> Contents:
        import pyarrow

        content = read_whole(file.path, file.title).replace(_INTERVAL, _UNREGISTERED)
        table = getattr(pyarrow.ipc, self.function)(content).read_all()
        table.validate(full=True)  # reading checks no offset, and a wrong one would crash later
        pandas = table.schema.pandas_metadata or {}
        if len(set(table.column_names)) < table.num_columns:
            raise ValueError("two of its columns have the same name")
        orders: dict[str, list[Any]] = {}
        for place, field in enumerate(table.schema):
            if not pyarrow.types.is_dictionary(field.type):
                continue
            if (field.metadata or {}).get(b"ARROW:extension:name") == b"stored.interval":
                table = table.set_column(place, field.name, _interval_labels(table[place], field))
            if not pyarrow.types.is_nested(table[place].type.value_type):
                orders |= category_orders(table.select([place]))
        self.arrow = table
        return Contents(table.column_names, table.num_rows, pandas, orders)

    def column(self, stored: str, *, verbatim: bool) -> pl.Series:
        """Each is converted only if it is used, since Polars does not know all of Arrow's types."""
        try:
            return pl.DataFrame(self.arrow.select([stored])).to_series()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(
                f'Column "{stored}" holds {self.arrow[stored].type} values, which cannot be '
                f"fitted. Leave it out with {option('drop', stored)}."
            ) from error


class ArrowStream(ArrowFile):
    function = "open_stream"


def _interval_labels(column: Any, field: Any) -> Any:
    """The categories that `pd.cut` makes, spelt as pandas spells them."""
    import pyarrow

    closed = json.loads(field.metadata[b"ARROW:extension:metadata"])["closed"]
    template = _INTERVAL_LABELS[closed]
    chunks = []
    for chunk in column.chunks:
        intervals = chunk.dictionary.to_pylist()
        labels = [template.format(ends["left"], ends["right"]) for ends in intervals]
        chunks.append(pyarrow.DictionaryArray.from_arrays(chunk.indices, labels))
    return pyarrow.chunked_array(chunks)
