"""New data for a fitted model: finding its columns, and reading them as training did."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from slopewise import errors
from slopewise.data.cluster import Cluster
from slopewise.data.matrix import Columns, Stored
from slopewise.data.parts import Parts
from slopewise.encode.blocks import with_offset
from slopewise.encode.encoding import Encoding
from slopewise.encode.plain import as_numbers
from slopewise.encode.terms import Atom, parse_offset
from slopewise.encode.weights import weighed
from slopewise.errors import InputError, Notes, counted, listing, nearest, option
from slopewise.readers import cells
from slopewise.readers.attach import OFFSET, WEIGHTS, attach, require_aligned
from slopewise.readers.columns import library
from slopewise.readers.frames import matrix_names
from slopewise.readers.inference import infer_types
from slopewise.readers.marks import PASSED_OVER
from slopewise.readers.source import Source, names_files, open_table
from slopewise.readers.table import Part, Table, Text, fold, tidy

#: Columns carried into the output stand under this prefix, since a model may use them as well.
KEPT = "\0"


def unlabelled(
    data: Any, encoding: Encoding, notes: Notes, offset: Any = None, keep: Sequence[str] = ()
) -> Parts[Part]:
    """Typed parts with the model's inputs under its own names, and the raw columns in `keep`."""
    require_aligned(data, offset)
    table, inputs = _open(data, encoding)
    where, (atom, source) = (
        _locate(table, encoding, inputs, inputs),
        _offset(table, encoding, offset),
    )
    kept = {KEPT + name: table.require(name) for name in keep}
    parts = _read(table, encoding, where | kept | source)
    if atom and not source:
        parts, _ = attach(parts, offset, OFFSET, ())
    # Looking at the cells would set a cluster to work, and a prediction there stays lazy.
    look = not isinstance(parts, Cluster)
    return with_offset(_typed(parts, table, encoding, inputs, notes, kept, look), atom)


def _offset(table: Table, encoding: Encoding, given: Any) -> tuple[Atom | None, dict[str, str]]:
    """The offset of the new rows, and if it is in the table, where."""
    atom = encoding.offset
    if atom is None and given is not None:
        raise InputError("The model was fitted without an offset, so it takes none.")
    if atom is None:
        return None, {}
    if given is not None and not isinstance(given, str):
        return Atom(OFFSET), {}
    atom = parse_offset(given, table) if given else atom
    by_place = table.kind != "named" and len(table.names) != len(encoding.order)
    if not (found := table.find(atom.column)) or (by_place and not given):
        column = "" if atom.column == OFFSET else f'Add the column "{atom.column}", or pass '
        raise InputError(
            f"The model has an offset, which the data lacks. {column or 'Pass '}"
            f"{option('offset', 'COLUMN')}" + " or its values." * (not errors.command_line)
        )
    return atom, {atom.column: found}


def plain_inputs(data: Any, encoding: Encoding) -> Stored | None:
    """X, if the data is a frame and its number columns are the features. It may hold gaps."""
    is_frame = library(data) in ("pandas", "polars") and hasattr(data, "shape")
    if not (is_frame and encoding.is_plain):
        return None
    table, inputs = _open(data, encoding)
    return as_numbers(table, list(_locate(table, encoding, inputs, inputs).values()))


def labelled(
    data: Any, encoding: Encoding, notes: Notes, y: Any, weights: Any = None, offset: Any = None
) -> Parts[Part]:
    """Typed parts that also hold the model's targets, with their weights."""
    require_aligned(data, y, weights, offset)
    table, inputs = _open(data, encoding)
    goals = [target.column for target in encoding.targets]
    where = _locate(table, encoding, inputs, inputs + goals * (y is None))
    if weights is None and encoding.weights:
        weights = table.find(encoding.weights)
    weighted = None if weights is None else WEIGHTS
    if isinstance(weights, str):
        where[WEIGHTS] = table.require(weights)
    atom, source = _offset(table, encoding, offset)
    where |= source
    parts = _read(table, encoding, where)
    if y is not None:
        parts, names = attach(parts, y, "y", inputs)
        if len(names) != len(goals):
            raise InputError(
                f"The model has {counted(len(goals), 'target')}, but y has {len(names)}."
            )
        if set(names) == set(goals):  # a frame's columns go by name
            names = goals
        parts = _renamed(
            parts, {name: name for name in where} | dict(zip(goals, names, strict=True))
        )
    if weighted and WEIGHTS not in where:
        parts, (weighted,) = attach(parts, weights, WEIGHTS, inputs + goals)
    if atom and not source:
        parts, _ = attach(parts, offset, OFFSET, ())
    parts = _typed(parts, table, encoding, inputs, notes)
    return with_offset(weighed(parts, encoding.targets, weighted, False, notes), atom)


def _open(data: Any, encoding: Encoding) -> tuple[Table, list[str]]:
    """The table, and the names of the inputs that must be found among its columns."""
    inputs, width = list(encoding.by_name), encoding.width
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
    absent = [name for name in wanted if table.kind != "named" or not table.find(name)]
    if not absent:
        return {name: table.require(name) for name in wanted}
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
    goals = [target.column for target in encoding.targets]
    order = list(encoding.order) or inputs + goals
    for names in (order, [name for name in order if name not in goals], inputs):
        if len(names) == len(table.names) and set(wanted) <= set(names):
            return {name: table.names[names.index(name)] for name in wanted}
    if wanted != inputs and len(table.names) in (0, len(inputs)):
        raise InputError(
            f"{table.title} has no column for the target. Add it, or pass its values in y."
        )
    raise InputError(
        f"{table.title} has {counted(len(table.names), 'column')}, but the model takes "
        f"{len(inputs)}: {listing(inputs)}. Give them in that order, or name them in a header."
    )


def _trained(encoding: Encoding) -> dict[str, cells.ColumnType]:
    readings = {one.column: one.reading for one in encoding.inputs}
    return readings | {target.column: target.reading for target in encoding.targets}


def _read(table: Table, encoding: Encoding, where: dict[str, str]) -> Parts[Part]:
    """`where` has the table's name for each column that is wanted."""
    trained = _trained(encoding)
    verbatim = [n for n in where if n.startswith(KEPT) or trained.get(n) == cells.TEXT]
    parts = table.read(list(dict.fromkeys(where.values())), {where[name] for name in verbatim})
    return _renamed(parts, where)


def _renamed(parts: Parts[Part], where: dict[str, str]) -> Parts[Part]:
    return parts.map(
        lambda p: p.changed(columns={new: p.columns[old] for new, old in where.items()})
    )


def _typed(
    parts: Parts[Part],
    table: Table,
    encoding: Encoding,
    inputs: list[str],
    notes: Notes,
    kept: Collection[str] = (),
    look: bool = True,
) -> Parts[Part]:
    trained = dict.fromkeys(inputs, cells.NUMBER) | _trained(encoding)
    readings = {name: trained[name] for name in inputs}
    if look:
        found = infer_types(parts, table, kept, notes, trained)
        readings = {name: reading for name, reading in found.items() if name not in kept}
    options, kind, width = table.format, table.kind, encoding.width
    delimited = table.separator is not None
    for note in table.notes:
        if note in table.notes.warnings or note == PASSED_OVER:  # the output has fewer lines
            notes.warn(note)

    def convert(raw: Part) -> Part:
        part = cells.typed(raw, readings, options)
        if options.encoding and delimited:
            _refuse_garbled(part, encoding, options.encoding)
        for name in inputs if kind == "matrix" or width is not None else ():
            part.require_finite(name, gaps_too=readings[name] != cells.TEXT)
        if kind == "libsvm":
            from slopewise.readers.formats.libsvm import resized

            return resized(part, encoding.first, width or 0)
        if width and inputs:
            part.matrix = Columns([part.array(name) for name in inputs], part.length)
        return part

    return parts.map(convert)


def _refuse_garbled(part: Part, encoding: Encoding, read_as: str) -> None:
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
