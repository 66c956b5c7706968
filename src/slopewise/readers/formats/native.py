"""The calls into compiled readers, which `isolation` runs in a child process.

That process imports this module, so it imports little, and its results are plain data.
"""

from __future__ import annotations

import io
from typing import Any, NamedTuple

#: A sheet with no more rows than this, or with one column, may be a cover sheet.
COVER_ROWS = 5


class Sheet(NamedTuple):
    #: The names of all the workbook's sheets, and that of this one, or None if it was not found.
    names: list[str]
    name: str | None
    #: The other sheets that might have been meant.
    others: list[str]
    #: An Arrow record batch of its cells for each type that was asked for.
    cells: list[Any]


def read_sheet(content: bytes, wanted: str | int | None, types: list[Any]) -> Sheet:
    import fastexcel

    book = fastexcel.read_excel(content)
    names, others = book.sheet_names, list[str]()
    if not names:
        raise ValueError("it has no sheets")
    if wanted is None:
        name, others = _first_table(book)
    elif str(wanted) in names:
        name = str(wanted)
    elif str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        name = names[int(wanted) - 1]
    else:
        return Sheet(names, None, [], [])
    cells = [
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind, eager=True)
        for kind in types
    ]
    return Sheet(names, name, others, cells)


def _first_table(book: Any) -> tuple[str, list[str]]:
    """The name of the first sheet that holds a table, and those of the others that are in use."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0], []
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names]
    used = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"] or sheets
    tables = [sheet for sheet in used if sheet.width > 1 and sheet.height > COVER_ROWS]
    best = tables[0] if tables else max(used, key=lambda sheet: sheet.height)
    return best.name, [sheet.name for sheet in used if sheet is not best]


class Variable(NamedTuple):
    """A column of a Stata, SPSS or SAS file, as it is stored."""

    #: A list of strings, or an array of numbers with NaN for the missing ones.
    values: Any
    #: The display format, such as "%td", and the label of each code.
    format: str
    labels: dict[Any, str]


def read_variables(content: bytes, function: str, encoding: str | None) -> dict[str, Variable]:
    import numpy as np
    import pyreadstat

    columns, about = getattr(pyreadstat, function)(
        io.BytesIO(content),
        encoding=encoding,
        output_format="dict",
        disable_datetime_conversion=True,
    )
    variables = {}
    for name in list(columns):
        values, stored_as = columns.pop(name), about.readstat_variable_types[name]
        if stored_as != "string":
            values = np.array(values, np.float32 if stored_as == "float" else np.float64)
        display = about.original_variable_types[name] or ""
        variables[name] = Variable(values, display, about.variable_value_labels.get(name, {}))
    return variables
