"""New data for a fitted model: finding its columns, and reading them as training did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from slopewise import errors
from slopewise.data.parts import Parts
from slopewise.encode.encoding import Encoding
from slopewise.encode.load import KEPT, Group, Roles, Targets, load
from slopewise.encode.one_hot import collapsed
from slopewise.encode.target import Target
from slopewise.encode.trials import written_out
from slopewise.errors import InputError, Notes, counted, listing, nearest, option
from slopewise.readers.attach import COUNTS, OFFSET, WEIGHTS, require_aligned
from slopewise.readers.cells import NUMBER, TEXT
from slopewise.readers.columns import library
from slopewise.readers.frames import matrix_names
from slopewise.readers.marks import PASSED_OVER
from slopewise.readers.source import Source, names_files, open_table
from slopewise.readers.table import Part, Table, Text, fold, tidy
from slopewise.spec.atoms import Atom, parse_column


def matched(
    data: Any, encoding: Encoding, notes: Notes, *, labelled: bool = False, y: Any = None,
    weights: Any = None, counts: Any = None, offset: Any = None, keep: Sequence[str] = (),
    weighed: bool = False, with_counts: bool = False, grouped: bool = False,
) -> Parts[Part]:  # fmt: skip
    """Typed parts with the model's inputs under its own names, and the raw columns in `keep`.

    If `labelled` they also hold its targets. Any weights and counts of the data are read if so, or
    if `weighed` and `with_counts`; and if `grouped`, the clusters and times.
    """
    require_aligned(data, y, weights, counts, offset)
    table, inputs = _open(data, encoding)
    target = encoding.targets[0]
    if one_hot := labelled and target.members and (y is None or np.ndim(y) == 2):
        encoding = replace(encoding, targets=[Target(name, NUMBER) for name in target.members])
    goals = [target.column for target in encoding.targets] * (labelled and y is None)
    where = _locate(table, encoding, inputs, inputs + goals)
    kept = {KEPT + name: table.require(name) for name in keep}

    def column(given: Any, trained: str | None, name: str) -> Any:
        if given is None and trained and (labelled or weighed):
            given = table.find(trained)
        if not isinstance(given, str):
            return given
        where[name] = table.require(given)
        return name

    calendar = [one for one in encoding.calendar if grouped or one.name in encoding.sources]
    roles = Roles(
        where, inputs, {*kept, *(name for name, kind in encoding.types.items() if kind == TEXT)},
        calendar, Targets([]) if goals else y, column(weights, encoding.weights, WEIGHTS),
        column(counts, encoding.counts if labelled or with_counts else None, COUNTS),
        _offset(table, encoding, offset),
    )  # fmt: skip
    if grouped:
        roles = roles._replace(time=encoding.time, clusters=list(map(Group, encoding.clusters)))
    sources = {one.name: one.column for one in calendar}
    named = [sources.get(name, name) for name in roles.grouped]
    named += [roles.offset.column] if isinstance(roles.offset, Atom) else []
    where |= {name: table.require(name) for name in named if name not in where} | kept
    parts = load(table, roles, "auto", found := Notes(), encoding).parts
    parts = collapsed(parts, target) if one_hot else parts
    if labelled and target.trials:
        if roles.counts is None:
            raise InputError(
                f'The target is a share of trials. Add the column "{encoding.counts}".'
            )
        parts = written_out(parts, target)
    for note in found:  # how a file is laid out is no news, unless its rows are fewer for it
        if note in found.warnings or note == PASSED_OVER:
            notes.warn(note)
    if table.kind == "libsvm":
        from slopewise.readers.formats.libsvm import aligned

        return aligned(
            parts, encoding.first if encoding.kind == "libsvm" else None, encoding.width
        )[0]
    if (read_as := table.format.encoding) and table.separator:
        return parts.map(lambda part: _ungarbled(part, encoding, read_as))
    return parts


def _offset(table: Table, encoding: Encoding, given: Any) -> Any:
    if given is not None and not encoding.offset:
        raise InputError("The model was fitted without an offset, so it takes none.")
    if not (encoding.offset and isinstance(given, str | None)):
        return given
    by_place = not given and table.kind != "named" and len(table.names) != len(encoding.order)
    offset = parse_column(given, table, "The offset") if given else encoding.offset
    if by_place or not table.find(offset.column):
        add = "Pass" if offset.column == OFFSET else f'Add the column "{offset.column}", or pass'
        raise InputError(
            f"The model has an offset, which the data lacks. {add} {option('offset', 'COLUMN')}"
            + ("." if errors.command_line else " or its values.")
        )
    return offset


def _open(data: Any, encoding: Encoding) -> tuple[Table, list[str]]:
    """The table, and the names of the inputs that must be found among its columns."""
    inputs, width = list(dict.fromkeys(encoding.sources.values())), encoding.width
    is_series = library(data) == "pandas" and getattr(data, "ndim", 0) == 1
    if is_series and inputs and all(name in data.index for name in inputs):
        data = [data.to_dict()]  # one row of a frame
    is_file = isinstance(data, Source) or names_files(data)
    known = {fold(name) for name in inputs} if is_file and encoding.kind == "named" else ()
    table = open_table(data, width is None, encoding.format, known)
    if width is None and (table.width or table.kind == "libsvm"):
        raise InputError(
            "The model was fitted on a table, so it cannot take sparse data. Pass a frame."
        )
    if width is None or table.kind == "libsvm":
        return table, inputs
    if not table.names and table.width != width:
        raise InputError(
            f"The model takes {counted(width, 'column')}, but the data has {table.width:,}. A "
            "single row is written [[a, b, ...]]."
        )
    return table, matrix_names(width) if table.names else []


def _locate(
    table: Table, encoding: Encoding, inputs: list[str], wanted: list[str]
) -> dict[str, str]:
    """The table's column for each that is wanted: by name, or by position where a side has none."""
    if table.kind == "libsvm" or not wanted:
        return dict.fromkeys(wanted, "label")
    where: dict[str, Any] = {name: table.kind == "named" and table.find(name) for name in wanted}
    if not (absent := [name for name, found in where.items() if not found]):
        return where
    if table.kind == encoding.kind == "named":
        read_as = table.separator and table.format.encoding
        close = nearest(absent[0], [name for name in table.names if name not in wanted])
        raise InputError(
            f"{table.title} lacks {'columns' if absent[1:] else 'column'} {listing(absent)}, "
            "which the model needs."
            + (f' It has "{close}": rename that if it is meant.' if close else "")
            + (
                f" It was read as {read_as}; if it is not, pass {option('encoding', 'utf-8')}."
                if read_as
                else ""
            )
        )
    return _by_position(table, encoding, inputs, wanted)


def _by_position(
    table: Table, encoding: Encoding, inputs: list[str], wanted: list[str]
) -> dict[str, str]:
    """Columns without names stand as in the training table: all of them, or only those in use."""
    given = [name for name in table.names if name not in table.index]
    targets = [target.column for target in encoding.targets]
    order = list(encoding.order) or inputs + targets
    needed = set(inputs)
    inputs_in_order = [name for name in order if name in needed]
    layouts = [
        order,
        [name for name in order if name not in targets],
        inputs_in_order + targets,
        inputs_in_order,
    ]
    for layout in layouts:
        if len(layout) != len(given) or not set(wanted) <= set(layout):
            continue
        if encoding.kind == "named" and set(layout) <= {*inputs, *targets}:
            _require_one_order(table, inputs_in_order, encoding.listed)
        columns = dict(zip(layout, given, strict=True))
        return {name: columns[name] for name in wanted}
    if wanted != inputs and len(given) in (0, len(inputs)):
        raise InputError(
            f"{table.title} has no column for the target. Add it, or pass its values in y."
        )
    raise InputError(
        f"{table.title} has {counted(len(given), 'column')}, but the model takes "
        f"{len(inputs)}: {listing(inputs_in_order or inputs)}. Give them in that order, or name "
        "them in a header."
    )


def _require_one_order(table: Table, in_table: list[str], listed: Sequence[str]) -> None:
    """Positions are ambiguous if the model was asked for its inputs in another order."""
    shared = set(in_table) & set(listed)
    in_table = [name for name in in_table if name in shared]
    in_call = [name for name in listed if name in shared]
    if in_table != in_call:
        raise InputError(
            f"{table.title} has no column names, and the order is in doubt: the training table "
            f"had {listing(in_table)}, but the model was asked for {listing(in_call)}. Name the "
            "columns, with a frame, a dict or a header."
        )


def _ungarbled(part: Part, encoding: Encoding, read_as: str) -> Part:
    """The training file's encoding carries over, and in it UTF-8 makes known levels look new."""
    for one in encoding.inputs:
        column = part.columns[one.column]
        if not isinstance(column, Text):
            continue
        foreign = (level for level in one.levels if not level.isascii())
        garbled = {tidy(level.encode().decode(read_as, "replace")): level for level in foreign}
        for label in (garbled.keys() & map(tidy, column.labels)) - set(one.levels):
            raise InputError(
                f'Column "{one.column}" holds "{label}", which is "{garbled[label]}" in UTF-8 '
                f"read as {read_as}. Pass {option('encoding', 'utf-8')}."
            )
    return part
