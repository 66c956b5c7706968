"""LIBSVM text, read as a sparse matrix."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from slopewise.data.matrix import Sparse
from slopewise.data.parts import Parts
from slopewise.errors import InputError
from slopewise.readers.columns import from_polars
from slopewise.readers.formats.layout import Layout
from slopewise.readers.formats.lines import chunks, decode
from slopewise.readers.table import Part

MAX_LIBSVM_COLUMNS = 50_000_000
LIBSVM_ROW = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:[ \t]+\d+:[-+.\deE]+)*\s*(?:#.*)?")


def is_libsvm(head: str) -> bool:
    lines = [line for line in head.splitlines()[:50] if line.strip() and not line.startswith("#")]
    pairs = re.findall(r"\s(\d+:\S+)", " ".join(lines))
    times = all(re.fullmatch(r"\d\d?:[0-5]\d", pair) for pair in pairs)
    return not times and all(map(LIBSVM_ROW.fullmatch, lines))


class Libsvm:
    """Lines of "label index:value ...". Column j is index j, though index 0 may be unused."""

    separator = None
    layout = Layout(0, ["label"], set(), True, [])

    def __init__(self, path: Path, title: str, encoding: str | None) -> None:
        self.path, self.title, self.encoding = path, title, encoding

    def parts(self, wanted: list[str], as_text: Collection[str]) -> Iterator[Part]:
        from scipy import sparse

        line = 1
        for chunk in chunks(self.path, self.title, self.encoding):
            text = pl.Series(decode(chunk, self.title, self.encoding).split("\n"))
            words = text.str.replace("#.*", "").str.extract_all(r"\S+")
            lines = np.flatnonzero(words.list.len().to_numpy())
            words, lines, line = words[lines], lines + line, line + len(text) - 1
            counts = words.list.len().to_numpy().astype(int) - 1
            pairs = words.list.slice(1).explode().drop_nulls().str.splitn(":", 2).struct.unnest()
            index = pairs[:, 0].cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
            values = pairs[:, 1].cast(float, strict=False).to_numpy()
            wrong = (index < 0) | (index > MAX_LIBSVM_COLUMNS) | ~np.isfinite(values)
            if wrong.any():
                raise InputError(
                    f"{self.title}, line {np.repeat(lines, counts)[wrong.argmax()]}: expected "
                    f"index:value, with an index up to {MAX_LIBSVM_COLUMNS:,}. Correct the line."
                )
            shape = len(lines), index.max(initial=0) + 1
            matrix = sparse.csr_array(
                (values.copy(), index.copy(), np.append(0, counts.cumsum())), shape
            )
            matrix.sum_duplicates()
            columns = {"label": from_polars(words.list.first())} if wanted else {}
            yield Part(columns, len(lines), f"{self.title}, line", lines, Sparse(matrix))


def aligned(parts: Parts[Part]) -> tuple[Parts[Part], int, int]:
    """The parts with the same columns, the index of the first (0 or 1), and their number."""

    def extent(part: Part) -> tuple[int, int]:
        assert isinstance(part.matrix, Sparse)
        return int(part.matrix.values.indices.min(initial=1)), part.matrix.shape[1]

    lows, ends = zip(*parts.gather(extent), strict=True)
    first, width = min(lows), max(ends) - min(lows)
    return parts.map(lambda part: resized(part, first, width)), first, width


def resized(part: Part, first: int, width: int) -> Part:
    """A LIBSVM part with the columns from index `first`, as many as `width`."""
    assert isinstance(part.matrix, Sparse)
    values = part.matrix.values
    whole = type(values)(
        (values.data, values.indices, values.indptr),
        (part.length, max(values.shape[1], first + width)),
    )
    return part.changed(matrix=Sparse(whole[:, first : first + width]))
