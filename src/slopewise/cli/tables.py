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

    columns = {}
    for name, column in zip(defuse(pl.Series(frame.columns)), frame, strict=True):
        if column.dtype == pl.String:
            column = defuse(column)
        columns[name] = column
    return pl.DataFrame(columns)


def _write(
    path: str, frame: pl.DataFrame, markdown: Callable[[], str], latex: Callable[[], str]
) -> None:
    """In the format that the path's ending names."""
    renderers = {".csv": lambda: defused(frame).write_csv(), ".md": markdown, ".tex": latex}
    render = renderers.get(Path(path).suffix.lower())
    if render is None:
        raise InputError(f"Cannot write {path}: a table's name ends in .csv, .md or .tex.")
    with replacing(path) as stream:
        stream.write(render().encode())


def _printed_cells(column: pl.Series) -> list[str]:
    if column.dtype == pl.String:
        return column.to_list()
    spell = p_figure if column.name == "p_value" else figure
    return ["" if cell is None else spell(cell) for cell in column]


def write_coefficients(model: Model, path: str) -> None:
    frame = model.table()
    columns = []
    for column in frame:
        cells = _printed_cells(column)
        if any(cells):
            columns.append((column.name.replace("_", " "), cells))
    lines = [f"{model.rows:,} rows. Standard errors: {errors(model)}."]
    section = Section.of("", columns, lines)
    _write(path, frame, section.markdown, section.latex)


def write_comparison(comparison: Comparison, path: str) -> None:
    head, *rows = comparison.section.table
    names, _ = unique_names(["term", *head[1:]])
    frame = pl.DataFrame(rows, names, orient="row")
    _write(path, frame, comparison.to_markdown, comparison.to_latex)
