"""The `Part` for some columns of a pandas or Polars frame, or of a dict.

`places` gives the position of each wanted column, under its name in the part. The first `inputs`
of them are a model's inputs, which are quickest to fit as one array.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from slopewise.errors import InputError
from slopewise.readers.columns import as_column, from_polars
from slopewise.readers.table import Column, NumberRun, Part, length_of

#: Up to this size, number columns are copied into one array rather than taken one by one.
MAX_COPIED_CELLS = 500_000
#: pandas takes as long to select scattered columns at once as to hand out about this many.
MIN_SELECTED_COLUMNS = 10


def dict_part(data: Mapping[Any, Any], places: dict[str, int]) -> Part:
    stored = list(data.values())
    columns = {name: as_column(stored[place], f'Column "{name}"') for name, place in places.items()}
    lengths = {name: length_of(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns are not all of one length: {lengths}.")
    if stored and not columns:  # a model without inputs still predicts each row
        return Part(columns, np.size(stored[0]))
    return Part(columns, max(lengths.values(), default=0))


def polars_part(
    frame: Any, places: dict[str, int], orders: dict[str, list[Any]], inputs: int
) -> Part:
    """`orders` are those of the categorical columns."""
    run = None
    span = _span(places, inputs, frame.width)
    if span and not orders and frame.height * inputs <= MAX_COPIED_CELLS:
        run = _polars_run(frame, span)
    columns = _columns_of_run(run, places)
    for name, place in islice(places.items(), len(columns), None):
        columns[name] = from_polars(frame.to_series(place), orders.get(name))
    return Part(columns, frame.height, run=run)


def _polars_run(frame: Any, span: slice) -> NumberRun | None:
    import polars as pl

    dtypes = list(map(type, frame.dtypes))
    if set(dtypes[span]) != {pl.Float64}:
        return None
    if set(dtypes) == {pl.Float64} and 2 * (span.stop - span.start) > frame.width:
        return _run_of(frame.to_numpy()[:, span])  # a few more columns cost less than a selection
    return _run_of(frame[:, span].to_numpy())


def pandas_part(frame: Any, places: dict[str, int], index_levels: list[str], inputs: int) -> Part:
    """The named `index_levels` have the places after the last column."""
    source = _PandasColumns(frame)
    width = frame.shape[1]
    run = None
    span = _span(places, inputs, width)
    if span:
        run = source.run(span)
    columns = _columns_of_run(run, places)
    others = dict(islice(places.items(), len(columns), None))
    stored = source.at([place for place in others.values() if place < width])
    for name, place in others.items():
        if place >= width:
            stored[place] = frame.index.get_level_values(index_levels[place - width]).to_series()
        columns[name] = as_column(stored[place], f'Column "{name}"')
    return Part(columns, len(frame), run=run)


class _PandasColumns:
    """Takes columns from a frame in few selections, since each has a high fixed cost."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.dtypes = frame.dtypes.tolist()
        #: The whole frame, if it is small and of one number type.
        self.array = None
        if _is_one_number_type(self.dtypes) and self._is_small(len(self.dtypes)):
            self.array = frame.to_numpy()

    def run(self, span: slice) -> NumberRun | None:
        """The columns as one array, if they are of one number type and need no large copy."""
        if self.array is not None:
            return _run_of(self.array[:, span])
        if not _is_one_number_type(self.dtypes[span]):
            return None
        if not self._is_small(span.stop - span.start) and not self._is_one_block(span):
            return None
        return _run_of(self.frame.iloc[:, span].to_numpy())

    def at(self, places: list[int]) -> dict[int, Any]:
        """An array or a series for each of the places."""
        if self.array is not None:
            return {place: self.array[:, place] for place in places}
        columns = self._numbers_by_type(places)
        others = [place for place in places if place not in columns]
        if 2 * len(others) < len(self.dtypes):
            return columns | {place: self.frame.iloc[:, place] for place in others}
        # Going through all the columns costs half as much for each as selecting it.
        return {place: series for place, (_, series) in enumerate(self.frame.items())} | columns

    def _numbers_by_type(self, places: list[int]) -> dict[int, Any]:
        """Those of the columns that are worth copying together with others of their type."""
        by_type = defaultdict(list)
        if len(places) >= MIN_SELECTED_COLUMNS and self._is_small(len(places)):
            for place in places:
                if _is_number_type(self.dtypes[place]):
                    by_type[self.dtypes[place]].append(place)
        columns: dict[int, Any] = {}
        for group in by_type.values():
            if len(group) >= MIN_SELECTED_COLUMNS:
                array = self.frame.take(group, axis="columns").to_numpy()
                columns.update(zip(group, array.T, strict=True))
        return columns

    def _is_small(self, columns: int) -> bool:
        return len(self.frame) * columns <= MAX_COPIED_CELLS

    def _is_one_block(self, span: slice) -> bool:
        """Whether pandas holds the columns in one array, as the first row alone shows."""
        row = self.frame.iloc[:1]
        return np.may_share_memory(row.iloc[:, span].to_numpy(), row.iloc[:, span.start].to_numpy())


def _is_number_type(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _is_one_number_type(dtypes: list[Any]) -> bool:
    return bool(dtypes) and _is_number_type(dtypes[0]) and len(set(dtypes)) == 1


def _span(places: dict[str, int], inputs: int, width: int) -> slice | None:
    """Where the inputs stand among `width` columns, if they are several and side by side."""
    input_places = list(islice(places.values(), inputs))
    if len(input_places) < 2:
        return None
    span = slice(input_places[0], input_places[-1] + 1)
    if input_places != list(range(width)[span]):
        return None
    return span


def _run_of(array: Any) -> NumberRun:
    return NumberRun(list(array.T), array)


def _columns_of_run(run: NumberRun | None, places: dict[str, int]) -> dict[str, Column]:
    if run is None:
        return {}
    return dict(zip(places, run.columns, strict=False))
