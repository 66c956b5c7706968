"""Parquet files."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from slopewise.errors import InputError
from slopewise.readers.columns import from_polars
from slopewise.readers.formats.layout import Layout
from slopewise.readers.table import Part, unique_names

#: A Parquet file is read in runs of about this many cells.
CHUNK_CELLS = 4_000_000


class Parquet:
    separator = None

    def __init__(self, path: Path, title: str) -> None:
        self.path, self.title = path, title
        self.stored = self._ask(lambda scan: scan.collect_schema().names())
        self.rows: int = self._ask(lambda scan: scan.select(pl.len()).collect().item())
        names, unnamed = unique_names(
            ["" if n.startswith("__index_level_") else n for n in self.stored]
        )
        # pandas stores its index after the columns, where it must not be taken for the target.
        pandas = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))
        unnamed |= {name for name in names if name in pandas.get("index_columns", [])}
        self.layout = Layout(0, names, unnamed, True, [])

    def _ask(self, question: Any) -> Any:
        try:
            return question(pl.scan_parquet(self.path, glob=False))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"{self.title} is a damaged Parquet file: {error}") from error

    def parts(self, wanted: list[str], as_text: Collection[str]) -> Iterator[Part]:
        stored = dict(zip(self.layout.names, self.stored, strict=True))
        chosen = pl.selectors.by_name(*(stored[name] for name in wanted))
        step = max(CHUNK_CELLS // max(len(wanted), 1), 10_000)
        for start in range(0, max(self.rows, 1), step):
            frame = self._ask(
                lambda scan, start=start: scan.select(chosen).slice(start, step).collect()
            )
            columns = {name: from_polars(frame[stored[name]]) for name in wanted}
            lines = range(start + 1, min(start + step, self.rows) + 1)
            yield Part(columns, len(lines), f"{self.title}, row", lines)
