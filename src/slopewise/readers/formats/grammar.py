"""The one grammar of delimited text, as patterns that Polars applies.

A cell is quoted if a quote opens it and another closes it. Any other quote is just a character, so
a stray one never joins rows. Where `is_plain` holds, Polars' own CSV parser gives the same cells.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import cache

import polars as pl

from slopewise.arrays import Array
from slopewise.readers.formats.layout import HEAD_ROWS, Row, is_comment
from slopewise.readers.marks import MISSING, is_figure
from slopewise.readers.table import MAX_COLUMNS

#: These two stand for any run of spaces and tabs, and of tabs alone.
RUNS = {" ": r" \t", "\t\t": r"\t"}
#: For a file of one column, a separator that no text holds.
UNDIVIDED = "\x1f"
#: A quote in a comment opens nothing.
_COMMENT = r"#[ #][^\n]*\n"
_INSIDE = r'"(?:[^"]|"")*'
#: A whole cell in quotes, under any of the separators that are looked for.
_QUOTED_CELL = re.compile(r'(?<![^,;|\t\n ])("[^"]*+(?:""[^"]*+)*+")(?= *(?:[,;|\t\n]|$))')


class Grammar:
    def __init__(self, separator: str) -> None:
        self.separator, self.runs = separator, separator in RUNS
        marks = self.marks = RUNS.get(separator) or f"\\x{ord(separator):02x}"
        pad, self.between = " *" * (separator != " "), f"[{marks}]" + "+" * self.runs
        self.opened, bare = pad + _INSIDE, rf"[^{marks}\n]*"
        quoted = f'{self.opened}"{pad}'
        self.cell, run = f"(?:{quoted}|{bare})", f"(?:{quoted}{self.between})*"
        #: All the cells of a row but the last. At each, the quoted reading is tried first.
        self.leading = f"{run}(?:{bare}{self.between}{run})*?"

    def is_plain(self, chunk: bytes) -> bool:
        """Whether each line is a row, with quotes only right around its cells."""
        if self.runs or b'"' not in chunk:
            return not self.runs
        line = rf'(?:"(?:[^"\n]|"")*"|[^"{self.marks}\n]*)[{self.marks}\n]'
        return pl.Series([chunk]).cast(str, strict=False).str.contains(rf"\A(?:{line})*\z")[0]

    def records(self, text: str) -> pl.Series:
        """The text of each row."""
        return pl.Series([text]).str.extract_all(rf"{_COMMENT}|{self.leading}{self.cell}\n")[0]

    def unfinished(self, text: str) -> str:
        """The last row, if the text may end inside its quotes."""
        if not pl.Series([text]).str.contains(rf"(?:^|[{self.marks}\n]){self.opened}\z")[0]:
            return ""
        pattern = rf"{_COMMENT}|{self.leading}(?:{self.opened}\z|{self.cell}\n)"
        return pl.Series([text]).str.extract_all(pattern)[0][-1]

    def cells(self, records: pl.Series) -> tuple[pl.Series, Array]:
        """The cells of all the rows in one series, and how many each row has."""
        records = records.str.strip_chars(" \t\n") + "\n" if self.runs else records
        found = records.str.extract_all(rf"{self.cell}(?:{self.between}|\n)")
        cells = pl.DataFrame({"cell": found}).explode("cell").to_series()
        cells = cells.str.strip_chars() if self.runs else cells.str.head(-1)
        quoted = cells.str.contains(f'^{self.opened}" *$')
        if quoted.any():
            inner = cells.str.strip_chars().str.slice(1).str.head(-1).str.replace_all('""', '"')
            cells = inner.zip_with(quoted, cells)
        return cells, found.list.len().to_numpy().astype(int)

    def first_rows(self, text: str, skip: int) -> list[Row]:
        """Of the rows below the first `skip` lines, enough to show the layout."""
        records = self.records(text.split("\n", skip)[-1] * (text.count("\n") > skip))
        ends = skip + last_lines(records)
        used = records.str.contains(rf"[^\s{self.marks}]").arg_true()
        data = (~records[used].str.starts_with("#")).cum_sum() <= HEAD_ROWS
        used = used.filter(data).head(50 * HEAD_ROWS)
        cells, counts = self.cells(records[used])
        stops = counts.cumsum().tolist()[: max(int((counts.cumsum() < 20_000).sum()), 11)]
        flat = cells.head(min(max(stops, default=0), 11 * MAX_COLUMNS + 11)).to_list()
        lines, rows = [skip, *ends.tolist()], zip(used, [0, *stops], stops, strict=False)
        return [Row(lines[j] + 1, lines[j + 1], [c.strip() for c in flat[a:b]]) for j, a, b in rows]


def last_lines(records: pl.Series) -> Array:
    return records.str.count_matches("\n", literal=True).to_numpy().astype(int).cumsum()


def find_separator(text: str, skip: int, given: str | None) -> tuple[str, list[Row]]:
    """That which cuts most lines alike and then leaves most figures whole, with its first rows."""
    first_rows = cache(lambda separator: Grammar(separator).first_rows(text, skip))
    if given:
        return given, first_rows(given)

    pieces = _QUOTED_CELL.split(text)
    outside, inside = "".join(pieces[::2]), "".join(pieces[1::2])

    def divided(separator: str) -> list[Row]:
        """What lies within a quoted cell separates nothing, even if it cannot see the quotes."""
        if separator[0] not in inside:
            return first_rows(separator)
        masked = pieces.copy()
        masked[1::2] = [cell.replace(separator[0], "0") for cell in pieces[1::2]]
        return Grammar(separator).first_rows("".join(masked), skip)

    def merit(separator: str) -> tuple[int, float]:
        rows = [row.cells for row in divided(separator) if row.filled]
        rows = [cells for cells in rows if not is_comment(cells, len(cells))] or rows or [[""]]
        width = Counter(map(len, reversed(rows[len(rows) // 2 :]))).most_common(1)[0][0]
        alike = [cells for cells in rows if len(cells) == width > 1]
        if 2 * len(alike) < len(rows) and len(rows) > 20:
            return 0, 0.0
        cells = [cell for cells in alike[-20:] for cell in cells[:500] if cell not in MISSING]
        clean = sum(is_figure(c) and not re.search(r"\s\s|\t|,\s|,$|\.\d+ ", c) for c in cells)
        return len(alike), round(clean / max(len(cells), 1), 1)

    merits = {s: merit(s) for s in ("\t", ";", "|", ",", "\t\t", " ") if s in outside}
    most = max((alike for alike, _ in merits.values()), default=0)
    # A comma or a space also occurs inside cells, so it must do better than the others to win.
    rare = [s for s in ("\t", ";", "|", "\t\t") if merits.get(s, (0,))[0] >= max(0.8 * most, 1)]
    comma_lines, comma_figures = merits.get(",", (0, 0))
    rare = [s for s in rare if merits[s][0] >= comma_lines or merits[s][1] >= comma_figures]
    best = max(rare or merits, key=merits.__getitem__) if most else UNDIVIDED
    best = " " if "\t" in best and merits.get(" ", (0, 0)) > merits[best] else best
    return best, first_rows(best)
