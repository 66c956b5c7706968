"""New data for a fitted model: finding its columns, and reading them as training did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from slopewise import errors
from slopewise.data.parts import Parts
from slopewise.encode.load import KEPT, Needs, load
from slopewise.encode.one_hot import collapsed
from slopewise.encode.trials import written_out
from slopewise.errors import InputError, Notes, counted, listing, nearest, option
from slopewise.readers.attach import require_aligned
from slopewise.readers.cells import NUMBER, TEXT
from slopewise.readers.columns import library
from slopewise.readers.frames import matrix_names
from slopewise.readers.marks import PASSED_OVER
from slopewise.readers.source import Source, names_files, open_table
from slopewise.readers.table import Part, Table, Text, fold, tidy
from slopewise.spec.derived import Derived
from slopewise.spec.expressions import Expression, Name
from slopewise.spec.roles import OFFSET, ROLES, Roles, columns_of
from slopewise.spec.variables import LEVEL_FUNCTIONS, TERM_FUNCTIONS, parse_variable
from slopewise.terms.encoding import Encoding
from slopewise.terms.targets import Target


def matched(
    data: Any,
    encoding: Encoding,
    notes: Notes,
    *,
    labelled: bool = False,
    y: Any = None,
    weights: Any = None,
    counts: Any = None,
    offset: Any = None,
    keep: Sequence[str] = (),
    weighed: bool = False,
    with_counts: bool = False,
    grouped: bool = False,
) -> Parts[Part]:
    """Typed parts with the model's inputs under its own names, and the raw columns in `keep`.

    If `labelled` they also hold its targets. Any weights and counts of the data are read if so, or
    if `weighed` and `with_counts`; and if `grouped`, the clusters and times.
    """
    require_aligned(data, y, weights, counts, offset)
    table, inputs = _open(data, encoding)
    target = encoding.targets[0]
    one_hot = labelled and bool(target.members) and (y is None or np.ndim(y) == 2)
    if one_hot:
        encoding = replace(encoding, targets=[Target(name, NUMBER) for name in target.members])
    if weights is None and (labelled or weighed):
        weights = encoding.weights and table.find(encoding.weights)
    if counts is None and (labelled or (weighed and with_counts)):
        counts = encoding.counts and table.find(encoding.counts)
    given = {"weights": weights, "counts": counts, "offset": _offset(table, encoding, offset)}
    targets = [target.column for target in encoding.targets] if labelled and y is None else []
    needs = _needs(table, encoding, inputs, targets, given, keep, grouped)

    found = Notes()
    parts = load(table, replace(needs, y=y), "auto", found, encoding).parts
    for note in found:  # how a file is laid out is no news, unless its rows are fewer for it
        if note in found.warnings or note == PASSED_OVER:
            notes.warn(note)
    if one_hot:
        parts = collapsed(parts, target)
    if labelled and target.trials:
        if counts is None:
            raise InputError(
                f'The target is a share of trials. Add the column "{encoding.counts}".'
            )
        parts = written_out(parts, target)
    if table.kind == "libsvm":
        from slopewise.readers.formats.libsvm import aligned

        first = encoding.first if encoding.kind == "libsvm" else None
        return aligned(parts, first, encoding.width)[0]
    read_as = table.format.encoding
    if read_as and table.separator:
        return parts.map(lambda part: _ungarbled(part, encoding, read_as))
    return parts


def _needs(
    table: Table,
    encoding: Encoding,
    inputs: list[str],
    targets: list[str],
    given: dict[str, Any],
    keep: Sequence[str],
    grouped: bool,
) -> Needs:
    """`given` has each role's values, or its column in the table, or its expression, or None."""
    where = _locate(
        table, encoding, inputs, list(dict.fromkeys(inputs + encoding.sources(targets)))
    )
    roles: Roles = {}
    beside = {}
    for keyword, value in given.items():
        placeholder = ROLES[keyword].placeholders[0]
        if isinstance(value, str):  # by position, the model's name for a column is not the table's
            where[placeholder] = table.require(value)
        elif value is not None and not isinstance(value, Expression):
            beside[placeholder] = value
        if value is not None:
            roles[keyword] = [(value if isinstance(value, Expression) else Name(placeholder),)]
    if grouped:
        roles |= {key: ways for key, ways in encoding.roles.items() if ROLES[key].drops_missing}
    in_roles = [name for name in columns_of(roles) if name not in beside]
    where |= {name: table.require(name) for name in encoding.sources(in_roles) if name not in where}
    kept = {KEPT + name: table.require(name) for name in keep}
    texts = {name for name, reading in encoding.types.items() if reading == TEXT}
    return Needs(
        where=where | kept,
        inputs=inputs,
        verbatim=texts | set(kept),
        derived=_derived_for(encoding, [*in_roles, *targets]),
        targets=[Name(name) for name in targets],
        roles=roles,
        beside=beside,
        absorbed=encoding.absorbed_columns,
    )


def _derived_for(encoding: Encoding, others: list[str]) -> list[Derived]:
    """Those that the inputs, the fixed effects and some `others` need, each after its own."""
    if not encoding.derived:
        return []
    needed = {*encoding.by_name, *encoding.absorbed_columns, *others}
    for column in reversed(encoding.derived):
        if column.name in needed:
            needed.update(column.expression.columns)
    return [column for column in encoding.derived if column.name in needed]


def _offset(table: Table, encoding: Encoding, given: Any) -> Any:
    """Its values, or the expression that computes it from the table."""
    if encoding.offset is None:
        if given is not None:
            raise InputError("The model was fitted without an offset, so it takes none.")
        return None
    if isinstance(given, str):
        offset = parse_variable(given, table, "the offset")
        if any(part.is_call("scale", *TERM_FUNCTIONS, *LEVEL_FUNCTIONS) for part in offset.walk()):
            raise InputError(f'The offset of new rows must be plain arithmetic, not "{given}".')
        return offset
    if given is not None:
        return given
    absent = [name for name in encoding.offset.columns if not table.find(name)]
    if table.kind != "named" and len(table.names) != len(encoding.order):
        absent = list(encoding.offset.columns)  # its name would stand for another column
    if absent:
        add = "Pass" if absent == [OFFSET] else f'Add the column "{absent[0]}", or pass'
        ending = "." if errors.command_line else " or its values."
        raise InputError(
            f"The model has an offset, which the data lacks. {add} {option('offset', 'COLUMN')}"
            + ending
        )
    return encoding.offset


def _open(data: Any, encoding: Encoding) -> tuple[Table, list[str]]:
    """The table, and the names of the inputs that must be found among its columns."""
    inputs, width = encoding.required, encoding.width
    is_series = library(data) == "pandas" and getattr(data, "ndim", 0) == 1
    if is_series and any(name in data.index for name in inputs):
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
    where = {name: table.find(name) for name in wanted} if table.kind == "named" else {}
    absent = [name for name in wanted if not where.get(name)]
    if not absent:
        return cast(dict[str, str], where)
    if table.kind == encoding.kind == "named":
        raise InputError(_lacks(table, absent, wanted))
    return _by_position(table, encoding, inputs, wanted)


def _lacks(table: Table, absent: list[str], wanted: list[str]) -> str:
    noun = "columns" if len(absent) > 1 else "column"
    message = f"{table.title} lacks {noun} {listing(absent)}, which the model needs."
    close = nearest(absent[0], [name for name in table.names if name not in wanted])
    if close:
        message += f' It has "{close}": rename that if it is meant.'
    if table.separator and table.format.encoding:
        remedy = option("encoding", "utf-8")
        message += f" It was read as {table.format.encoding}; if it is not, pass {remedy}."
    return message


def _by_position(
    table: Table, encoding: Encoding, inputs: list[str], wanted: list[str]
) -> dict[str, str]:
    """Columns without names stand as in the training table: all of them, or only those in use."""
    given = [name for name in table.names if name not in table.index]
    targets = encoding.sources(target.column for target in encoding.targets)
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
    for trained in encoding.inputs:
        column = part.columns[trained.column]
        if not isinstance(column, Text):
            continue
        foreign = (level for level in trained.levels if not level.isascii())
        garbled = {tidy(level.encode().decode(read_as, "replace")): level for level in foreign}
        for label in (garbled.keys() & map(tidy, column.labels)) - set(trained.levels):
            raise InputError(
                f'Column "{trained.column}" holds "{label}", which is "{garbled[label]}" in UTF-8 '
                f"read as {read_as}. Pass {option('encoding', 'utf-8')}."
            )
    return part
