"""LIBSVM text, read as a sparse matrix."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from slopewise.arrays import Array
from slopewise.data.matrix import Sparse
from slopewise.data.parts import Parts
from slopewise.errors import InputError
from slopewise.readers.columns import from_polars
from slopewise.readers.formats.base import Reader
from slopewise.readers.formats.text import chunks, decode
from slopewise.readers.formats.totals import Totals
from slopewise.readers.table import Format, Part, Table, Wanted

#: Beyond this many columns, a file must have as many values, or most of a fit would be on nothing.
MAX_EMPTY_COLUMNS = 1 << 21
#: A sparse matrix has indices of 32 bits.
MAX_INDEX = 2**31 - 1
#: This many lines tell the format.
FIRST_LINES = 50
_PAIR = re.compile(r"\s(\d+:\S+)")
LIBSVM_ROW = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:[ \t]+(?:\d+|qid):[-+.\deE]+)*\s*(?:#.*)?")


def is_libsvm(head: str) -> bool:
    lines = head.split("\n", FIRST_LINES)[:FIRST_LINES]
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    pairs = _PAIR.findall(" ".join(lines))
    if all(re.fullmatch(r"\d\d?:[0-5]\d", pair) for pair in pairs):  # times of day, or none
        return False
    if not LIBSVM_ROW.fullmatch(lines[0]) and not _PAIR.search(lines[0]):  # a header
        return False
    # A faulty line is then refused, rather than the whole file read as text between spaces.
    return 2 * sum(bool(LIBSVM_ROW.fullmatch(line)) for line in lines) > len(lines)


class Libsvm(Reader):
    """Lines of "label index:value ...". Column j is index j, though index 0 may be unused."""

    unit = "line"

    def __init__(self, path: Path, title: str, options: Format) -> None:
        self.path = path
        self.table = Table(["label"], title, kind="libsvm", untyped=["label"], format=options)

    def parts(
        self, wanted: Wanted, totals: Totals | None, *, whole: bool = False
    ) -> Iterator[Part]:
        title = self.table.title
        encoding = self.table.format.encoding
        pieces = chunks(self.path, title, encoding)
        if whole:
            pieces = iter([b"".join(pieces)])
        first_line = 1
        for piece in pieces:
            text = pl.Series([decode(piece, title, encoding)]).str.split("\n")[0]
            words = text.str.replace_all(r"#.*|\sqid:\S*", "").str.extract_all(r"\S+")
            filled = np.flatnonzero(words.list.len().to_numpy())
            words = words[filled]
            lines = first_line + filled
            first_line += len(text) - 1
            columns = {}
            if wanted.names:
                columns["label"] = from_polars(words.list.first())
            yield Part(columns, len(lines), self.origin, lines, matrix=self._matrix(words, lines))

    def _matrix(self, words: pl.Series, lines: Array) -> Sparse:
        """`words` holds a list for each line: its label, and then its pairs."""
        from scipy import sparse

        counts = words.list.len().to_numpy().astype(int) - 1
        pairs = words.list.slice(1).explode().drop_nulls().str.splitn(":", 2).struct.unnest()
        indices = pairs[:, 0].cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
        values = pairs[:, 1].cast(float, strict=False).to_numpy()
        is_wrong = (indices < 0) | (indices > MAX_INDEX) | ~np.isfinite(values)
        if is_wrong.any():
            line = np.repeat(lines, counts)[is_wrong.argmax()]
            raise InputError(f"{self.origin} {line}: expected index:value. Correct the line.")
        row_starts = np.append(0, counts.cumsum())
        shape = len(lines), indices.max(initial=0) + 1
        matrix = sparse.csr_array((values.copy(), indices.copy(), row_starts), shape)
        matrix.sum_duplicates()
        return Sparse(matrix)


def aligned(
    parts: Parts[Part], first: int | None = None, width: int | None = None
) -> tuple[Parts[Part], int, int]:
    """The parts with the same columns, the index of the first, and their number.

    Unless given, the first is 0 if the file uses it and otherwise 1, as in scikit-learn.
    """
    least_indices, widths, value_counts = zip(*parts.gather(_extent), strict=True)
    if first is None:
        first = min(least_indices)
    if width is None:
        largest_index = max(widths) - 1
        values = sum(value_counts)
        if largest_index > max(MAX_EMPTY_COLUMNS, values):
            raise InputError(
                f"The largest index is {largest_index:,}, but there are only {values:,} values. "
                f"Number the features anew: that many allow an index up to {MAX_EMPTY_COLUMNS:,}."
            )
        width = largest_index + 1 - first
    return parts.map(partial(_resized, first=first, width=width)), first, width


def _extent(part: Part) -> tuple[int, int, int]:
    """Its least index or else 1, its number of columns, and its number of values."""
    matrix = cast(Sparse, part.matrix).values
    return int(matrix.indices.min(initial=1)), matrix.shape[1], matrix.nnz


def _resized(part: Part, first: int, width: int) -> Part:
    matrix = cast(Sparse, part.matrix).values
    shape = part.length, max(matrix.shape[1], first + width)
    widened = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape)
    return part.changed(matrix=Sparse(widened[:, first : first + width]))
