"""The files that a name, a glob or a Parquet folder stands for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from slopewise.errors import InputError, nearest
from slopewise.files import PathLike

#: Tables whose log says which of their Parquet files are current, by the pattern of that log.
_VERSIONED = {
    "_delta_log": ("a Delta Lake", "polars.read_delta"),
    "metadata/*.metadata.json": ("an Iceberg", "polars.scan_iceberg"),
    ".hoodie": ("a Hudi", "Hudi's own reader"),
}


class Found(NamedTuple):
    #: Each file, under the name that messages give it.
    paths: dict[str, Path]
    #: The folder that was named. Those between it and a file may be columns.
    root: Path


def find(path: PathLike) -> Found:
    name = os.fspath(path)
    expanded = os.path.expanduser(name)
    if os.path.isfile(expanded):
        file = Path(os.path.abspath(expanded))
        return Found({name: Path(expanded).absolute()}, file.parent)
    if os.path.isdir(expanded):
        root = Path(expanded)
        candidates = _files(os.path.join(glob.escape(expanded), "**", "*"))
        matches = [file for file in candidates if not _is_stray(file, root) and _is_parquet(file)]
    else:
        root = _folder_above_wildcards(expanded)
        matches = [file for file in _files(expanded) if not _is_leftover(file, root)]
    if not matches:
        raise _not_found(name, expanded)
    _refuse_versioned(match for match in matches if match.endswith(".parquet"))
    paths = {match: Path(match).absolute() for match in matches}
    return Found(paths, Path(os.path.abspath(root)))


def find_all(paths: Iterable[PathLike]) -> Found:
    results = [find(path) for path in paths]
    files = {name: path for found in results for name, path in found.paths.items()}
    drive = results[0].root.anchor  # paths on different drives have no folder in common
    roots = [found.root for found in results if found.root.anchor == drive]
    return Found(files, Path(os.path.commonpath(roots)))


def _folder_above_wildcards(pattern: str) -> Path:
    return Path(*takewhile(lambda part: not re.search(r"[*?[]", part), Path(pattern).parts))


def _files(pattern: str) -> list[str]:
    return sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))


def _is_stray(file: str, root: Path) -> bool:
    """Writers start the names of their logs and unfinished work with an underscore."""
    parts = Path(os.path.relpath(file, root)).parts
    return any(part.startswith("_") and "=" not in part for part in parts)


def _is_leftover(file: str, root: Path) -> bool:
    """Whether a glob's match is a stray file of a written data set, which "_2021.csv" is not."""
    if not _is_stray(file, root):
        return False
    parts = Path(os.path.relpath(file, root)).parts
    bookkeeping = ("_temporary", "_SUCCESS", "_committed", "_started")
    return any(part.startswith(bookkeeping) for part in parts) or _is_parquet(file)


def _is_parquet(file: str) -> bool:
    """Hive and others give their files no ending."""
    if file.endswith(".parquet"):
        return True
    try:
        with open(file, "rb") as stream:
            return stream.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error


def _refuse_versioned(files: Iterable[str]) -> None:
    folders = {folder for file in files for folder in _table_folders(Path(os.path.abspath(file)))}
    for folder in sorted(folders):
        for log, (kind, reader) in _VERSIONED.items():
            if any(folder.glob(log)):
                raise InputError(
                    f"{folder} is {kind} table, whose files also hold rows that were deleted or "
                    f"overwritten. Read it with {reader} and pass the frame, or save that as "
                    "Parquet."
                )


def _table_folders(file: Path) -> Iterator[Path]:
    """The folders above a file, up to the first that is no partition of a table."""
    for folder in file.parents:
        yield folder
        # Iceberg keeps its files in "data", and Delta Lake may under prefixes of two characters.
        if "=" not in folder.name and folder.name != "data" and len(folder.name) != 2:
            break


def _not_found(name: str, expanded: str) -> InputError:
    if os.path.isdir(expanded):
        example = os.path.join(name, "*.csv")
        return InputError(f"{name} is a folder. Name its files with a glob, such as {example}.")
    folder = os.path.dirname(expanded) or "."
    if os.path.isdir(folder) and os.access(folder, os.R_OK):
        close = nearest(os.path.basename(expanded), os.listdir(folder))
        if close:
            return InputError(f'There is no file {name}. Did you mean "{close}"?')
    return InputError(f"There is no file {name}. Check the path.")


def partition_keys(folder: Path) -> dict[str, str | None]:
    """The value of each part of the path that is named "key=value"."""
    keys: dict[str, str | None] = {}
    for part in folder.parts:
        key, equals, value = part.partition("=")
        if value == "__HIVE_DEFAULT_PARTITION__":  # which stands for a missing value
            keys[key] = None
        elif equals:
            keys[key] = unquote(value)
    return keys
