"""`read`, and the one place that tells the kinds of input apart."""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from slopewise.errors import InputError, nearest, require_choice, require_count
from slopewise.files import PathLike
from slopewise.readers.columns import library
from slopewise.readers.frames import memory_table
from slopewise.readers.table import Format, Table


@dataclass(frozen=True)
class Source:
    """Data with the options for reading it. Nothing is parsed until it is fitted or scored."""

    format: Format
    paths: dict[str, Path] = field(default_factory=dict)
    frame: Any = None
    #: Whether the workers of the active Dask client read the files, a task for each.
    on_cluster: bool = False
    #: Whether the files were found by a glob or in a folder, whose names may then hold columns.
    many: bool = False
    #: The folder with the copy of a pipe, which is deleted when this object is.
    spool: Any = None


def read(
    path: Any,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    na: str | float | Iterable[str | float] = (),
    date_format: str | None = None,
    sheet: str | int | None = None,
) -> Source:
    """A file, glob, Parquet folder, list of files or "-" for standard input, with reading options.

    `sep=" "` is any run of spaces and tabs. `skip` counts the lines above the table. `na` adds
    marks for missing values. `date_format` uses strftime codes. `sheet` is a name, or a number
    from 1. A frame may stand for the path, to give it `decimal`, `na` or `date_format`.
    """
    sep = {"\\t": "\t", "tab": "\t", "space": " "}.get(sep or "", sep)
    if sep is not None and (len(sep.encode()) != 1 or sep in '"\r\n'):
        raise InputError(f'sep must be one character, such as ";" or "\\t", not {sep!r}.')
    if decimal is not None:
        require_choice("decimal", decimal, [".", ","])
    if skip is not None:
        require_count("skip", skip, 0)
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(
            f'There is no encoding "{encoding}". Try utf-8, cp1252 or cp949.'
        ) from None
    marks = tuple(
        str(m).strip()
        for m in (na if isinstance(na, Iterable) and not isinstance(na, str) else [na])
    )
    options = Format(sep, decimal, encoding, header, skip, marks, date_format, sheet)
    if not names_files(path):
        return Source(options, frame=path)
    if not isinstance(path, str | os.PathLike):
        paths = {name: found for one in path for name, found in _find(one).items()}
        return Source(options, paths, many=len(paths) > 1)
    name = os.fspath(path)
    found = os.path.expanduser(name)
    is_pipe = os.path.exists(found) and not (os.path.isfile(found) or os.path.isdir(found))
    if name == "-" or is_pipe:
        return _spooled(name, options)
    return Source(options, _find(name), many=not os.path.isfile(found))


def names_files(data: Any) -> bool:
    """Whether it is a path or a list of them. A list of strings may also be a column of labels."""
    if isinstance(data, list | tuple) and data:
        return all(isinstance(one, os.PathLike) or _is_file_name(one) for one in data)
    return isinstance(data, str | os.PathLike)


def _is_file_name(value: Any) -> bool:
    return isinstance(value, str) and "." in value and os.path.isfile(value)


def _find(path: PathLike) -> dict[str, Path]:
    """The file, or those of a glob, under the names that messages give them."""
    name = os.fspath(path)
    found = os.path.expanduser(name)
    if os.path.isfile(found):
        return {name: Path(found).absolute()}
    pattern = os.path.join(glob.escape(found), "**", "*.parquet") if os.path.isdir(found) else found
    if matches := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
        return {match: Path(match).absolute() for match in matches}
    if os.path.isdir(found):
        example = os.path.join(name, "*.csv")
        raise InputError(f"{name} is a folder. Name its files with a glob, such as {example}.")
    folder = os.path.dirname(found) or "."
    listable = os.path.isdir(folder) and os.access(folder, os.R_OK)
    close = nearest(os.path.basename(found), os.listdir(folder) if listable else [])
    raise InputError(
        f"There is no file {name}. " + (f'Did you mean "{close}"?' if close else "Check the path.")
    )


def _spooled(name: str, options: Format) -> Source:
    """A pipe can be read only once, so keep a copy."""
    title = "standard input" if name == "-" else name
    try:
        spool = tempfile.TemporaryDirectory(prefix="slopewise-")
        copy, piped = Path(spool.name, "table"), name == "-"
        with open(0 if piped else name, "rb", closefd=not piped) as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
    except OSError as error:
        raise InputError(f"Cannot keep a copy of {title}: {error.strerror}.") from error
    return Source(options, {title: copy}, spool=spool)


def open_table(
    data: Any, by_columns: bool = False, trained: Format | None = None, known: Collection[str] = ()
) -> Table:
    """`trained` is how a model's training file was read, and `known` its folded column names."""
    if names_files(data):
        data = read(data)
    options = data.format if isinstance(data, Source) else Format()
    if trained is not None and trained != options:
        options = replace(
            options, encoding=options.encoding or trained.encoding, na=options.na + trained.na
        )
    if isinstance(data, Source) and data.paths:
        from slopewise.readers.files import file_table

        return file_table(data.paths, options, known, data.on_cluster, data.many)
    data = data.frame if isinstance(data, Source) else data
    if library(data) == "dask":
        from slopewise.readers.distributed import dask_table

        return dask_table(data, by_columns, options)
    return memory_table(data, by_columns, options)
