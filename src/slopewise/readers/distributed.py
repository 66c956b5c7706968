"""Tables from Dask collections, one part for each partition."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.data.cluster import Cluster
from slopewise.data.parts import Parts
from slopewise.errors import InputError, Notes
from slopewise.readers.frames import memory_table, side_columns
from slopewise.readers.table import Format, Part, Table, Wanted


def _partitions(collection: Any, *, paired: bool) -> Cluster[Any]:
    """Runs of whole rows. `paired` says that another collection's will be set beside them."""
    if hasattr(collection, "chunks") and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    # Optimised apart, the data and its target would each run a shuffle, with different results.
    tasks = collection.to_delayed(optimize_graph=not paired)
    return Cluster.of_tasks(list(np.ravel(np.array(tasks, dtype=object))))


def _has_lengths(collection: Any) -> bool:
    return hasattr(collection, "chunks") and not np.isnan(collection.shape[0])


def _example(collection: Any) -> Any:
    """An empty value of the collection's type and columns."""
    if hasattr(collection, "chunks"):
        return np.empty((0, *collection.shape[1:]), collection.dtype)
    return collection._meta


def dask_table(data: Any, options: Format, *, by_columns: bool) -> Table:
    def read(wanted: Wanted, notes: Notes) -> Parts[Part]:
        def convert(piece: Any, number: int) -> Part:
            (part,) = memory_table(piece, options, by_columns=by_columns).read(wanted, Notes())
            return part.changed(origin=f"partition {number}, row")

        pieces = _partitions(data, paired=wanted.paired)
        lengths = None
        if _has_lengths(data):
            lengths = data.chunks[0]
        return Cluster(pieces.map(convert, range(len(pieces))).recipes, lengths)

    empty_table = memory_table(_example(data), options, by_columns=by_columns)
    return replace(empty_table, read=read)


def beside_partitions(
    parts: Parts[Part], values: Any, stem: str, join: Any
) -> tuple[Parts[Part], list[str]]:
    """`join` of each part with the columns in the matching partition of `values`."""
    if not isinstance(parts, Cluster):
        raise InputError(f"{stem} is a Dask collection but the data is not. Compute {stem} first.")
    if _has_lengths(values):
        lengths = parts.lengths or parts.gather(lambda part: part.length)
        if sum(lengths) != len(values):
            raise InputError(f"The data has {sum(lengths):,} rows but {stem} has {len(values):,}.")
        values = values.rechunk({0: tuple(lengths)})
    others = _partitions(values, paired=True).map(lambda piece: side_columns(piece, stem))
    if len(others) != len(parts):
        raise InputError(f"The data and {stem} must be partitioned alike. Repartition one of them.")
    joined = parts.paired(others).map(lambda pair: join(*pair))
    return joined, list(side_columns(_example(values), stem))
