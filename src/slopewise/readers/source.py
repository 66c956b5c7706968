"""`read`, and the one place that tells the kinds of input apart."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from slopewise.errors import InputError
from slopewise.readers.columns import library
from slopewise.readers.folders import Found, find, find_all
from slopewise.readers.frames import memory_table
from slopewise.readers.table import Format, Table

#: Separators that are hard to type, by what may be typed for them.
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}


@dataclass(frozen=True)
class Source:
    """Data with the options for reading it. Nothing is parsed until it is fitted or scored."""

    format: Format
    paths: dict[str, Path] = field(default_factory=dict)
    frame: Any = None
    #: Whether the workers of the active Dask client read the files, a task for each.
    on_cluster: bool = False
    #: The folder that was named, or that holds the files. Those below it may be columns.
    root: Path = Path()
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
    numeric: str | Iterable[str] = (),
) -> Source:
    """A file, glob, Parquet folder, list of files or "-" for standard input, with reading options.

    `sep=" "` is any run of spaces and tabs. `skip` counts the lines above the table. `na` adds
    marks for missing values. `date_format` uses strftime codes. `sheet` is a name, or a number
    from 1. `numeric` names columns to read as numbers, such as a scale with value labels. A frame
    may stand for the path, to give it `decimal`, `na`, `date_format` or `numeric`.
    """
    if isinstance(na, str) or not isinstance(na, Iterable):
        na = [na]
    if isinstance(numeric, str):
        numeric = [numeric]
    options = Format(
        sep=_SEPARATOR_NAMES.get(sep or "", sep),
        decimal=decimal,
        encoding=encoding,
        header=header,
        skip=skip,
        na=tuple(str(mark).strip() for mark in na),
        date_format=date_format,
        sheet=sheet,
        numeric=tuple(map(str, numeric)),
    )
    if not names_files(path):
        return Source(options, frame=path)
    if not isinstance(path, str | os.PathLike):
        found = find_all(path)
    elif _is_pipe(os.fspath(path)):
        return _spooled(os.fspath(path), options)
    else:
        found = find(path)
    return Source(options, found.paths, root=found.root)


def _is_pipe(name: str) -> bool:
    path = os.path.expanduser(name)
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return name == "-" or is_special


def names_files(data: Any) -> bool:
    """Whether it is a path or a list of them. A list of strings may also be a column of labels."""
    if isinstance(data, list | tuple) and data:
        return all(isinstance(item, os.PathLike) or _is_file_name(item) for item in data)
    return isinstance(data, str | os.PathLike)


def _is_file_name(value: Any) -> bool:
    return isinstance(value, str) and "." in value and os.path.isfile(value)


def _spooled(name: str, options: Format) -> Source:
    """A pipe can be read only once, so keep a copy."""
    title = "standard input" if name == "-" else name
    try:
        spool = tempfile.TemporaryDirectory(prefix="slopewise-")
        copy = Path(spool.name, "table")
        with _open_pipe(name) as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
    except OSError as error:
        raise InputError(f"Cannot keep a copy of {title}: {error.strerror}.") from error
    return Source(options, {title: copy}, root=copy.parent, spool=spool)


def _open_pipe(name: str) -> IO[bytes]:
    if name == "-":
        return open(0, "rb", closefd=False)
    return open(name, "rb")


def open_table(
    data: Any, by_columns: bool = False, trained: Format | None = None, known: Collection[str] = ()
) -> Table:
    """`trained` is how a model's training file was read, and `known` its folded column names."""
    if names_files(data):
        data = read(data)
    if not isinstance(data, Source):
        data = Source(Format(), frame=data)
    options = data.format
    if trained is not None and trained.na:
        options = replace(options, na=options.na + trained.na)
    if data.paths:
        from slopewise.readers.files import file_table

        found = Found(data.paths, data.root)
        return file_table(found, options, trained, known, on_cluster=data.on_cluster)
    if library(data.frame) == "dask":
        from slopewise.readers.distributed import dask_table

        return dask_table(data.frame, options, by_columns=by_columns)
    return memory_table(data.frame, options, by_columns=by_columns)
