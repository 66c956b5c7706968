"""Tables for other programs: CSV that a spreadsheet will not run, Markdown and LaTeX."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import polars as pl

from slopewise.errors import InputError
from slopewise.files import replacing
from slopewise.model.display.compare import Comparison
from slopewise.model.display.facts import errors
from slopewise.model.display.figures import figure, p_figure
from slopewise.model.display.sections import Section
from slopewise.model.model import Model
from slopewise.readers.table import unique_names

#: Text that a spreadsheet would run. A plain signed number is not.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def defused(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would take for a formula."""

    def defuse(text: pl.Series) -> pl.Series:
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return ("'" + text).zip_with(risky.fill_null(False), text)

    columns = [defuse(column) if column.dtype == pl.String else column for column in frame]
    return pl.DataFrame(dict(zip(defuse(pl.Series(frame.columns)), columns, strict=True)))


def _write(
    path: str, frame: pl.DataFrame, markdown: Callable[[], str], latex: Callable[[], str]
) -> None:
    kinds = {".csv": lambda: defused(frame).write_csv(), ".md": markdown, ".tex": latex}
    if (ending := Path(path).suffix.lower()) not in kinds:
        raise InputError(f"Cannot write {path}: a table's name ends in .csv, .md or .tex.")
    with replacing(path) as stream:
        stream.write(str(kinds[ending]()).encode())


def write_coefficients(model: Model, path: str) -> None:
    frame, columns = model.table(), []
    for column in frame:
        cells = column.to_list()
        if column.dtype != pl.String:
            spell = p_figure if column.name == "p_value" else figure
            cells = ["" if cell is None else spell(cell) for cell in cells]
        columns.append((column.name.replace("_", " "), cells))
    lines = [f"{model.rows:,} rows. Standard errors: {errors(model)}."]
    section = Section.of("", [column for column in columns if any(column[1])], lines)
    _write(path, frame, section.markdown, section.latex)


def write_comparison(comparison: Comparison, path: str) -> None:
    head, *rows = comparison.section.table
    frame = pl.DataFrame(rows, unique_names(["term", *head[1:]])[0], orient="row")
    _write(path, frame, comparison.to_markdown, comparison.to_latex)
