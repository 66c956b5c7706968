"""LIBSVM text, read as a sparse matrix."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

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
LIBSVM_ROW = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:[ \t]+(?:\d+|qid):[-+.\deE]+)*\s*(?:#.*)?")


def is_libsvm(head: str) -> bool:
    lines = [
        line for line in head.split("\n", 50)[:50] if line.strip() and not line.startswith("#")
    ]
    pairs = re.findall(r"\s(\d+:\S+)", " ".join(lines))
    times = all(re.fullmatch(r"\d\d?:[0-5]\d", pair) for pair in pairs)
    return not times and all(map(LIBSVM_ROW.fullmatch, lines))


class Libsvm(Reader):
    """Lines of "label index:value ...". Column j is index j, though index 0 may be unused."""

    unit = "line"

    def __init__(self, path: Path, title: str, options: Format) -> None:
        self.path, self.table = (
            path,
            Table(["label"], title, "libsvm", untyped=["label"], format=options),
        )

    def parts(self, wanted: Wanted, totals: Totals | None, whole: bool = False) -> Iterator[Part]:
        from scipy import sparse

        line, title, encoding = 1, self.table.title, self.table.format.encoding
        pieces = chunks(self.path, title, encoding)
        for chunk in [b"".join(pieces)] if whole else pieces:
            text = pl.Series([decode(chunk, title, encoding)]).str.split("\n")[0]
            words = text.str.replace_all(r"#.*|\sqid:\S*", "").str.extract_all(r"\S+")
            lines = np.flatnonzero(words.list.len().to_numpy())
            words, lines, line = words[lines], lines + line, line + len(text) - 1
            counts = words.list.len().to_numpy().astype(int) - 1
            pairs = words.list.slice(1).explode().drop_nulls().str.splitn(":", 2).struct.unnest()
            index = pairs[:, 0].cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
            values = pairs[:, 1].cast(float, strict=False).to_numpy()
            wrong = (index < 0) | (index >= 1 << 31) | ~np.isfinite(values)
            if wrong.any():
                raise InputError(
                    f"{self.origin} {np.repeat(lines, counts)[wrong.argmax()]}: expected "
                    "index:value. Correct the line."
                )
            shape = len(lines), index.max(initial=0) + 1
            matrix = sparse.csr_array(
                (values.copy(), index.copy(), np.append(0, counts.cumsum())), shape
            )
            matrix.sum_duplicates()
            columns = {"label": from_polars(words.list.first())} if wanted.names else {}
            yield Part(columns, len(lines), self.origin, lines, Sparse(matrix))


def aligned(
    parts: Parts[Part], first: int | None = None, width: int | None = None
) -> tuple[Parts[Part], int, int]:
    """The parts with the same columns, the index of the first, and their number. Unless given, the
    first is 0 if the file uses it and otherwise 1, as in scikit-learn."""

    def extent(part: Part) -> tuple[int, int, int]:
        values = cast(Sparse, part.matrix).values
        return int(values.indices.min(initial=1)), values.shape[1], values.nnz

    lows, ends, filled = zip(*parts.gather(extent), strict=True)
    first = min(lows) if first is None else first
    if width is None and max(ends) > max(MAX_EMPTY_COLUMNS, sum(filled)) + 1:
        raise InputError(
            f"The largest index is {max(ends) - 1:,}, but there are only {sum(filled):,} values. "
            f"Number the features anew: that many allow an index up to {MAX_EMPTY_COLUMNS:,}."
        )
    width = max(ends) - first if width is None else width
    return parts.map(lambda part: _resized(part, first, width)), first, width


def _resized(part: Part, first: int, width: int) -> Part:
    values = cast(Sparse, part.matrix).values
    shape = part.length, max(values.shape[1], first + width)
    whole = type(values)((values.data, values.indices, values.indptr), shape)
    return part.changed(matrix=Sparse(whole[:, first : first + width]))
