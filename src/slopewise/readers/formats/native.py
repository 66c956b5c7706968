"""The calls into compiled readers, which `isolation` runs in a child process.

That process runs this file as a script. So that it starts quickly, it imports nothing of slopewise,
and its results are plain data.
"""

from __future__ import annotations

import importlib
import io
import os
import pickle
import signal
import sys
from contextlib import suppress
from typing import Any, TypedDict

#: What reading any file may take, and what each of its bytes adds. A byte of a compressed file
#: may stand for many cells.
BASE_MEMORY = 200_000_000
MEMORY_PER_BYTE = 400
BASE_SECONDS = 1
SECONDS_PER_BYTE = 2e-5
#: A sheet with no more rows than this, or with one column, may be a cover sheet.
COVER_ROWS = 5


class Sheet(TypedDict):
    #: The names of all the workbook's sheets, and that of this one, or None if it was not found.
    names: list[str]
    name: str | None
    #: The other sheets that might have been meant.
    others: list[str]
    #: An Arrow record batch of its cells for each type that was asked for.
    cells: list[Any]
    #: The number of empty columns to the left of those cells.
    margin: int


def read_sheet(content: bytes, wanted: str | int | None, types: list[Any]) -> Sheet:
    import fastexcel

    book = fastexcel.read_excel(content)
    names = book.sheet_names
    others: list[str] = []
    if not names:
        raise ValueError("it has no sheets")
    if wanted is None:
        name, others = _first_table(book)
    elif str(wanted) in names:
        name = str(wanted)
    elif str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        name = names[int(wanted) - 1]
    else:
        return Sheet(names=names, name=None, others=[], cells=[], margin=0)
    cells = []
    for kind in types:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)
        cells.append(sheet.to_arrow())
    margin = min((column.absolute_index for column in sheet.selected_columns), default=0)
    return Sheet(names=names, name=name, others=others, cells=cells, margin=margin)


def _first_table(book: Any) -> tuple[str, list[str]]:
    """The name of the first sheet that holds a table, and those of the others that are in use."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0], []
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names]
    used = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"] or sheets
    tables = [sheet for sheet in used if sheet.width > 1 and sheet.height > COVER_ROWS]
    tallest = max(used, key=lambda sheet: sheet.height)
    best = next(iter(tables), tallest)
    return best.name, [sheet.name for sheet in used if sheet is not best]


class Variable(TypedDict):
    """A column of a Stata, SPSS or SAS file, as it is stored."""

    #: A list of strings, or an array of numbers with NaN for the missing ones.
    data: Any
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
        values = columns.pop(name)  # which frees each list once it is an array
        stored_as = about.readstat_variable_types[name]
        if stored_as == "float":
            values = np.array(values, np.float32)
        elif stored_as != "string":
            values = np.array(values, np.float64)
        display = about.original_variable_types[name] or ""
        labels = about.variable_value_labels.get(name, {})
        variables[name] = Variable(data=values, format=display, labels=labels)
    return variables


def serve() -> None:
    """Answers the one call on standard input."""
    import_path, name, content, arguments, libraries = pickle.load(sys.stdin.buffer)
    sys.path[:] = import_path
    function: Any = {"read_sheet": read_sheet, "read_variables": read_variables}[name]
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints goes to standard error, and not into the answer
    for library in libraries:
        importlib.import_module(library)
    _set_limits(len(content))
    outcome: tuple[Any, str | None]
    try:
        outcome = function(content, *arguments), None
    except MemoryError:
        os._exit(1)
    except BaseException as error:  # a panic in Rust is no Exception
        outcome = None, str(error).strip().partition("\n")[0] or type(error).__name__
    pickle.dump(outcome, answer, pickle.HIGHEST_PROTOCOL)
    answer.close()
    os._exit(0)


def _set_limits(size: int) -> None:
    if sys.platform == "win32":  # which has no such limits
        return
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, BASE_SECONDS + SECONDS_PER_BYTE * size)  # which kills
    # Only Linux shows and limits a process's memory so. A stricter limit may be in force already.
    with suppress(OSError, ValueError), open("/proc/self/statm") as pages:
        data_pages = int(pages.read().split()[5])
        in_use = data_pages * resource.getpagesize()
        limit = in_use + BASE_MEMORY + MEMORY_PER_BYTE * size
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


if __name__ == "__main__":
    serve()
