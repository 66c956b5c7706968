"""The reader for a file: chosen by its content, with the options that a model's training had."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.readers.formats.workbook"]

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from slopewise.errors import InputError
from slopewise.readers.formats.archives import ZIP, unpacked
from slopewise.readers.formats.arff import Arff
from slopewise.readers.formats.arrow import ArrowFile, ArrowStream, Parquet
from slopewise.readers.formats.base import File, Reader
from slopewise.readers.formats.columnar import Columnar
from slopewise.readers.formats.delimited import Delimited, names_one_column
from slopewise.readers.formats.json_rows import Json
from slopewise.readers.formats.libsvm import Libsvm, is_libsvm
from slopewise.readers.formats.statistical import Sas, SasTransport, Spss, Stata
from slopewise.readers.formats.text import MAX_LINE_BYTES, chunks, decode
from slopewise.readers.formats.workbook import Workbook
from slopewise.readers.marks import is_word
from slopewise.readers.table import Format, fold

#: A file's format and layout are told from this many bytes, or more if they hold too few lines.
HEAD_BYTES = 1 << 18
MIN_HEAD_LINES = 20

#: Formats go by how a file starts, since names mislead. A model saves the name of its file's.
BINARY_FORMATS: dict[str, tuple[bytes, type[Columnar]]] = {
    "Parquet": (rb"PAR1[^\n]*[\0\x15]", Parquet),
    "Arrow": (rb"ARROW1\0", ArrowFile),
    "an Arrow stream": (rb"\xff\xff\xff\xff", ArrowStream),
    "Stata 13 or older": (rb"<stata_dta><header><release>117|[h-s][\x01\x02]\x01\0", Stata),
    "Stata": (rb"<stata_dta>", Stata),
    "SPSS": (rb"\$FL[23]@", Spss),
    "SAS": (rb"\0{12}\xc2\xea\x81\x60", Sas),
    "SAS transport": (rb"HEADER RECORD\*{7}LIB", SasTransport),
}
TEXT_FORMATS: dict[str, tuple[str, type[Columnar]]] = {
    "JSON": (r'\s*((\{\s*\}\s*)*\{\s*"[^"]*"\s*:|\[\s*\{)', Json),
    "ARFF": (r"(?i)(?:\s|%[^\r\n]*+)*+@relation\s", Arff),
}
NOT_READ = {
    "HDF5": rb"\x89HDF",
    "SQLite": rb"SQLite format",
    "PDF": rb"%PDF-",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x02-\x05]",
    "R data": rb"(RDX\d\n)?X\n\0",
    "ORC": rb"ORC[\0-\x1f]\0",
    "Avro": rb"Obj\x01",
    "Feather of version 1": rb"FEA1\0",
    "an empty zip archive": rb"PK\x05\x06",
    "7-Zip": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "tar": rb"(?s).{257}ustar",
    "an archive within an archive": rb"\x1f\x8b|\xfd7zXZ|BZh[1-9]1AY&SY",
    "XML or HTML": rb"(?i)\s*<(\?xml|!doctype|html|table)",
    "JSON whose rows are lists": rb'\s*\[\s*\[\s*["\d-][^\n]*(\]\s*,\s*\[|,\r?\n)',
    "MATLAB": rb"MATLAB \d",
}
#: xlsx and ods are zip archives, and xls is an OLE compound file.
_WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")


def open_file(file: File, trained: Format) -> Reader:
    """`trained` is how a model's training file was read, and is empty when fitting."""
    with unpacked(file.path, file.title) as stream:
        start = stream.read(HEAD_BYTES)
    if start.startswith(_WORKBOOK):
        return _like_training(Workbook, file, trained)
    for kind, (magic, reader) in BINARY_FORMATS.items():
        if re.match(magic, start):
            return reader(_as_kind(file, kind, trained), kind)
    for kind, (pattern, reader) in TEXT_FORMATS.items():
        candidate = _as_kind(file, kind, trained)
        text = start.decode(candidate.options.encoding or "utf-8", "replace")
        if re.match(pattern, text.removeprefix("\ufeff")):
            return reader(candidate, kind)
    for kind, magic in NOT_READ.items():
        if re.match(magic, start.removeprefix(b"\xef\xbb\xbf")):
            raise InputError(
                f"{file.title} is {kind}, which is not read. Save it as CSV or Parquet."
            )
    file = _as_kind(file, None, trained)
    head = _head(file, max(file.options.skip or 0, trained.skip or 0))
    if not file.options.sep and is_libsvm(head):
        return Libsvm(file.path, file.title, file.options)
    if names_one_column(head, file.known):
        return Delimited(file, head)
    return _like_training(lambda changed: Delimited(changed, head), file, trained)


def _as_kind(file: File, kind: str | None, trained: Format) -> File:
    """An encoding carries over only to a file of the same kind."""
    encoding = file.options.encoding
    if encoding is None and trained.file_kind == kind:
        encoding = trained.encoding
    return file.read_with(encoding=encoding, file_kind=kind)


def _head(file: File, skipped: int) -> str:
    """The first lines, with enough below the `skipped` ones to show the table."""
    head = b""
    for chunk in chunks(file.path, file.title, file.options.encoding, HEAD_BYTES):
        head += chunk
        if head.count(b"\n") > skipped + MIN_HEAD_LINES or len(head) > MAX_LINE_BYTES:
            break
    return decode(head, file.title, file.options.encoding)


def _like_training(
    reader_of: Callable[[File], Delimited | Workbook], file: File, trained: Format
) -> Reader:
    """The training file's layout options apply, unless the file plainly reads better without.

    It does so if more of the model's columns are found, or else if more columns hold figures.
    """
    candidates: list[tuple[tuple[int, float, bool], Reader]] = []
    for options in _options_to_try(file.options, trained):
        try:
            reader = reader_of(file._replace(options=options))
        except InputError:
            if options == file.options and not candidates:  # which was the last attempt
                raise
            continue
        names = reader.table.names
        matches = len(set(map(fold, names)).intersection(file.known))
        if file.known and matches == len(file.known):
            return reader
        if matches or not _may_misplace_rows(reader, file):
            merit = matches, len(reader.layout.figures) / len(names), len(names) > 1
            candidates.append((merit, reader))
    _, best = max(candidates, key=lambda candidate: candidate[0])
    return best


def _options_to_try(given: Format, trained: Format) -> list[Format]:
    """The given options with ever fewer of the training file's, and last with none."""
    with_sep = replace(given, sep=given.sep or trained.sep, sheet=given.sheet or trained.sheet)
    with_header = with_sep
    if given.header is None:
        with_header = replace(with_sep, header=trained.header)
    with_skip = with_header
    if given.skip is None:
        with_skip = replace(with_header, skip=trained.skip)
    attempts = [with_skip, with_header, with_sep, given]
    return [options for options, _ in groupby(attempts)]  # without repeats


def _may_misplace_rows(reader: Delimited | Workbook, file: File) -> bool:
    """Whether the training file's options could drop rows of data, or read a header as one."""
    used = reader.table.format
    given = file.options
    if used.skip != given.skip or (used.header and not given.header):
        return True
    if used.header is given.header:
        return False
    # Training had no header, so the first row was read as data. Does it look like names?
    first = reader.layout.sample[0].cells
    has_made_up_names = list(map(fold, first)) == reader.table.names[: len(first)]
    at_figures = [first[j] for j in reader.layout.figures if j < len(first)]
    return has_made_up_names or any(is_word(cell, used.na) for cell in at_figures)
