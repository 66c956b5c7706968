"""The one grammar of delimited text, as patterns that Polars applies.

A cell is quoted if a quote opens it and another closes it. Any other quote is just a character, so
a stray one never joins rows. Where `is_plain` holds, Polars' own CSV parser gives the same cells.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.readers.formats.rows import HEAD_ROWS, Row
from slopewise.readers.table import MAX_COLUMNS

#: These two separators stand for any run of spaces and tabs, and of tabs alone.
SPACES = " "
TABS = "\t\t"
_RUNS = {SPACES: r" \t", TABS: r"\t"}
#: For a file of one column, a separator that no text holds.
UNDIVIDED = "\x1f"
#: The first rows are handled in Python, so their number with comments and their cells are limited.
#: Even the widest table gets enough rows for a header and ten of data.
MAX_HEAD_ROWS = 50 * HEAD_ROWS
MAX_HEAD_CELLS = 20_000
MIN_HEAD_ROWS = 11

#: A quote in a comment opens nothing.
_COMMENT = r"#[ #][^\n]*\n"


class Grammar:
    def __init__(self, separator: str) -> None:
        self.separator = separator
        self.has_runs = separator in _RUNS
        #: The separating characters, spelt for use inside a pattern's brackets.
        self.marks = _RUNS.get(separator) or f"\\x{ord(separator):02x}"
        #: What lies between two cells.
        self.between = f"[{self.marks}]"
        if self.has_runs:
            self.between += "+"
        padding = "" if separator == SPACES else " *"
        #: A quoted cell without its closing quote.
        self.opened = padding + r'"(?:[^"]|"")*'
        quoted = f'{self.opened}"{padding}'
        bare = rf"[^{self.marks}\n]*"
        self.cell = f"(?:{quoted}|{bare})"
        quoted_cells = f"(?:{quoted}{self.between})*"
        #: All the cells of a row but the last. At each, the quoted reading is tried first.
        self.leading = f"{quoted_cells}(?:{bare}{self.between}{quoted_cells})*?"

    def is_plain(self, chunk: bytes) -> bool:
        """Whether each line is a row, with quotes only right around its cells."""
        if self.has_runs:
            return False
        if b'"' not in chunk:
            return True
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"{self.marks}\n]*)[{self.marks}\n]'
        text = pl.Series([chunk]).cast(str, strict=False)
        return text.str.contains(rf"\A(?:{cell})*\z").item()

    def records(self, text: str) -> pl.Series:
        """The text of each row."""
        return pl.Series([text]).str.extract_all(rf"{_COMMENT}|{self.leading}{self.cell}\n")[0]

    def unfinished(self, text: str) -> str:
        """The last row, if the text may end inside its quotes."""
        if not pl.Series([text]).str.contains(rf"(?:^|[{self.marks}\n]){self.opened}\z").item():
            return ""
        pattern = rf"{_COMMENT}|{self.leading}(?:{self.opened}\z|{self.cell}\n)"
        records = pl.Series([text]).str.extract_all(pattern)[0]
        return records[-1]

    def cells(self, records: pl.Series) -> tuple[pl.Series, Array]:
        """The cells of all the rows in one series, and how many each row has."""
        if self.has_runs:
            records = records.str.strip_chars(" \t\n") + "\n"
        by_row = records.str.extract_all(rf"{self.cell}(?:{self.between}|\n)")
        cells = pl.DataFrame({"cell": by_row}).explode("cell").to_series()
        return self._unwrapped(cells), by_row.list.len().to_numpy().astype(int)

    def _unwrapped(self, cells: pl.Series) -> pl.Series:
        """Without the separator that ends each, and without the quotes around it."""
        if self.has_runs:
            cells = cells.str.strip_chars()
        else:
            cells = cells.str.head(-1)
        is_quoted = cells.str.contains(f'^{self.opened}" *$')
        if not is_quoted.any():
            return cells
        inner = cells.str.strip_chars().str.slice(1).str.head(-1).str.replace_all('""', '"')
        return inner.zip_with(is_quoted, cells)

    def first_rows(self, text: str, skip: int) -> list[Row]:
        """Of the rows below the first `skip` lines, enough to show the layout."""
        lines = text.split("\n", skip)
        if len(lines) <= skip:
            return []
        records = self.records(lines[-1])
        ends = [skip, *(skip + last_lines(records)).tolist()]
        filled = records.str.contains(rf"[^\s{self.marks}]").arg_true()
        rows_so_far = (~records[filled].str.starts_with("#")).cum_sum()
        chosen = filled.filter(rows_so_far <= HEAD_ROWS).head(MAX_HEAD_ROWS)

        cells, counts = self.cells(records[chosen])
        affordable = np.count_nonzero(counts.cumsum() < MAX_HEAD_CELLS)
        counts = counts[: max(affordable, MIN_HEAD_ROWS)]
        # One cell past the limit on columns is enough to refuse a row.
        flat = cells.head(min(counts.sum(), MIN_HEAD_ROWS * (MAX_COLUMNS + 1))).to_list()
        rows = []
        start = 0
        for record, count in zip(chosen, counts.tolist(), strict=False):
            stripped = [cell.strip() for cell in flat[start : start + count]]
            rows.append(Row(first=ends[record] + 1, last=ends[record + 1], cells=stripped))
            start += count
        return rows


def last_lines(records: pl.Series) -> Array:
    """The line on which each record ends, from 1."""
    return records.str.count_matches("\n", literal=True).to_numpy().astype(int).cumsum()
