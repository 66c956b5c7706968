"""From the user's data and options to `Rows`, for fitting."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.arrays import Array, beside, on_gpu, to_host
from slopewise.errors import InputError, Notes, counted, listing, option
from slopewise.losses import Loss, Poisson
from slopewise.rows import device, split
from slopewise.rows.block import Block
from slopewise.rows.matrix import Dense, Sparse
from slopewise.rows.parts import Local, Parts
from slopewise.rows.rows import Rows
from slopewise.tables import cells
from slopewise.tables.encoding import Encoding, require_finite, spelt
from slopewise.tables.frames import library, side_columns
from slopewise.tables.learn import Wishes, learn
from slopewise.tables.source import open_table
from slopewise.tables.table import Column, Format, Part, Table, Text, take
from slopewise.tables.target import (
    Label,
    Target,
    Weighting,
    choose_loss,
    class_numbers,
    class_weights,
    gaps,
    target_values,
)
from slopewise.tables.terms import parse_atom, parse_term

WEIGHTS = "(weights)"


@dataclass
class Request:
    """The keywords of `fit` that concern the data."""

    y: Any = None
    target: Any = None
    features: Any = None
    drop: Any = None
    categorical: Any = None
    terms: Any = None
    reference: Mapping[str, Any] | None = None
    loss: Loss | None = None
    weights: Any = None
    class_weight: Any = None
    intercept: bool = True
    missing: str = "auto"
    penalised: bool = False
    test: float | None = None
    seed: int = 0
    device: str | None = None


class Prepared(NamedTuple):
    #: The training rows, without class weights.
    rows: Rows
    encoding: Encoding
    loss: Loss
    classes: list[Label] | None
    weighting: Weighting
    #: Every typed part, and the same with weight only on the held-out rows.
    parts: Parts[Part]
    held_out: Parts[Part] | None


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def prepare(data: Any, ask: Request, notes: Notes) -> Prepared:
    by_columns = any(
        o is not None for o in (ask.features, ask.drop, ask.categorical, ask.terms, ask.reference)
    )
    table = open_table(data, by_columns or ask.y is None)
    targets, weights, wishes = _choose_columns(table, ask)
    as_text = {table.require(name) for name in _listed(ask.categorical)}
    crossed = [atom.column for term in wishes.terms for atom in term]
    wanted = [*wishes.main, *crossed, *(atom.column for atom in targets), *_listed(weights)]
    parts = table.read(list(dict.fromkeys(wanted)), as_text)
    notes.absorb(table.notes)

    names = [atom.column for atom in targets]
    if ask.y is not None:
        parts, names = attach(parts, ask.y, "y", wanted)
    if ask.weights is not None and weights is None:
        parts, (weights, *_) = attach(parts, ask.weights, WEIGHTS, wanted + names)
    readings = cells.settle(parts, table, as_text, notes)
    if ask.y is not None and library(ask.y) not in ("pandas", "polars", "dask"):
        readings |= _bare_readings(parts, names, readings)
    options, bare = table.format, table.kind == "matrix" and ask.missing == "auto"
    parts = parts.map(lambda part: cells.typed(part, readings, options))
    logs = [atom.log for atom in targets] or [False] * len(names)
    goals = [Target(name, readings[name], log) for name, log in zip(names, logs, strict=True)]
    strict = ask.missing == "error" or (
        bare and not hasattr(ask.y, "columns") and not hasattr(ask.y, "name")
    )
    parts = weighed(parts.keep() if table.names else parts, goals, weights, strict, notes)
    loss, classes = choose_loss(parts, goals, ask.loss, notes)

    train, held_out = (
        (parts, None)
        if ask.test is None
        else _hold_out(parts, goals[0], classes, ask.test, ask.seed)
    )
    stored = Format(encoding=options.encoding, na=options.na)
    order = tuple(table.names) if table.kind in ("headerless", "matrix") else ()
    encoding = Encoding(
        goals,
        table.kind,
        [],
        [],
        order=order,
        weights=weights if isinstance(ask.weights, str) else None,
        format=stored,
    )  # type: ignore[arg-type]
    if table.kind == "libsvm":
        encoding, train, held_out = _libsvm(encoding, train, held_out)
    elif not table.names:
        encoding = replace(encoding, width=table.width)
    else:
        if bare:
            parts.gather(
                lambda part: [
                    require_finite(part, n, True) for n in wishes.main if readings[n] != cells.TEXT
                ]
            )
        encoding, train = learn(train, encoding, readings, wishes, notes)

    rows = to_rows(train, encoding, classes, loss, ask.device)
    return Prepared(
        rows, encoding, loss, classes, _weighting(rows, ask, classes, loss, goals), train, held_out
    )


def _choose_columns(table: Table, ask: Request) -> tuple[list[Any], str | None, Wishes]:
    """The target's atoms (none if it comes as `y`), the column of weights, and the inputs."""
    if ask.y is not None and ask.target is not None:
        raise InputError("Pass the target's values in y, or its name in target, but not both.")
    if isinstance(ask.y, str):
        raise InputError(f'y takes values. To name a column, pass target="{ask.y}".')
    if not table.names and ask.y is None:
        raise InputError("The data has no columns to take a target from. Pass its values in y.")
    if table.kind == "libsvm" or not table.names:
        if any(_listed(o) for o in (ask.features, ask.drop, ask.terms, ask.reference)):
            raise InputError(
                "Sparse data is fitted as it is: features, drop, terms and reference do not apply."
            )
    weights = table.require(ask.weights) if isinstance(ask.weights, str) else None
    dropped = {table.require(name) for name in _listed(ask.drop)}
    targets = [parse_atom(str(name), table) or table.require(name) for name in _listed(ask.target)]
    if not targets and ask.y is None:
        rest = [name for name in table.names if name not in dropped | table.unnamed | {weights}]
        targets = [parse_atom((rest or table.names)[-1], table)]
    taken = [atom.column for atom in targets]  # type: ignore[union-attr]
    if any(atom.power != 1 for atom in targets) or len(set(taken)) < len(taken):  # type: ignore[union-attr]
        raise InputError('Each target must be a different column, or its logarithm: "log(price)".')

    features = [table.require(name) for name in _listed(ask.features)]
    terms = [parse_term(str(term), table) for term in _listed(ask.terms)]
    named = {*features, *(atom.column for term in terms for atom in term)}
    if leaking := named.intersection(taken):
        raise InputError(
            f"The target {listing(leaking)} cannot also be an input. Take it out of features and terms."
        )
    main = (
        features
        if ask.features is not None
        else [n for n in table.names if n not in {*taken, weights}]
    )
    named |= {table.require(name) for name in _listed(ask.categorical)}
    if not isinstance(ask.reference or {}, Mapping):
        raise InputError("reference must map columns to levels, such as {'region': 'north'}.")
    reference = {table.require(name): level for name, level in (ask.reference or {}).items()}
    if reference and ask.penalised:
        raise InputError(
            "A penalised fit keeps every level, so it has no reference. Leave one of the two out."
        )
    main = [name for name in dict.fromkeys(main) if name not in dropped]
    return (
        targets,
        weights,
        Wishes(
            main, terms, named, table.unnamed, reference, ask.missing, ask.intercept, ask.penalised
        ),
    )


def attach(
    parts: Parts[Part], values: Any, stem: str, taken: list[str]
) -> tuple[Parts[Part], list[str]]:
    """The parts with the columns of `values` beside their own, and the names that these got."""
    what = stem.strip("()")

    def named(name: str) -> str:
        if name in taken and name != stem:
            raise InputError(
                f'{what} is named "{name}", and so is a column of the data. Pass {option("target" if stem == "y" else what, name)} instead.'
            )
        return f"({name})" if name in taken else name

    def join(part: Part, columns: dict[str, Column]) -> Part:
        if isinstance(part.matrix, Dense):  # on the device that holds X
            X = part.matrix.values
            columns = {
                n: c if isinstance(c, Text) else beside(c, X) if on_gpu(X) else to_host(c)
                for n, c in columns.items()
            }
        else:
            columns = {name: to_host(column) for name, column in columns.items()}
        _require_length(columns, part.length, what)
        return part.changed(columns=part.columns | {named(name): c for name, c in columns.items()})

    if library(values) == "dask":
        from slopewise.tables.distributed import beside_partitions

        parts, names = beside_partitions(parts, values, stem, join)
        return parts, [named(name) for name in names]
    columns = side_columns(values, stem)
    if stem == WEIGHTS and len(columns) > 1:
        raise InputError("weights must be a single column.")
    ends = [0]
    for length in parts.gather(lambda part: part.length):
        ends.append(ends[-1] + length)
    _require_length(columns, ends[-1], what)
    pieces = [
        {n: take(c, slice(a, b)) for n, c in columns.items()}
        for a, b in zip(ends, ends[1:], strict=False)
    ]
    return parts.map(join, pieces), [named(name) for name in columns]


def _require_length(columns: dict[str, Column], rows: int, what: str) -> None:
    column = next(iter(columns.values()))
    length = len(column.codes if isinstance(column, Text) else column)
    if length != rows:
        raise InputError(
            f"The data has {counted(rows, 'row')} but {what} has {length:,}. Give one value for each row."
        )


def _bare_readings(
    parts: Parts[Part], names: list[str], readings: dict[str, cells.Reading]
) -> dict[str, cells.Reading]:
    """Strings passed as `y` are labels, even if they spell numbers."""
    texts = parts.reduce(
        lambda part: {name: isinstance(part.columns[name], Text) for name in names}
    )
    return {name: cells.TEXT for name in names if texts[name]}


def weighed(
    parts: Parts[Part], targets: list[Target], weights: str | None, strict: bool, notes: Notes
) -> Parts[Part]:
    """The parts with their weights, which are 0 for rows without a target."""
    names = [target.column for target in targets]

    def given(part: Part) -> Array | None:
        if weights is None:
            return part.weights
        values = part.columns[weights]
        if isinstance(values, Text):
            raise InputError(f'The weights must be numbers, but "{weights}" holds text.')
        wrong = ~(values >= 0) | np.isinf(values)
        part.refuse(
            wrong,
            lambda row: f"the weight is {values[row].item()}. Weights must be numbers, 0 or more.",
        )
        return values.astype(float)

    def unlabelled(part: Part) -> Array | None:
        found = None
        for name in names:
            column = part.columns[name]
            if isinstance(column, Text):
                if strict:
                    part.refuse(
                        gaps(column),
                        lambda _, name=name: f'"{name}" is missing. Fill it in, or remove the row.',
                    )  # type: ignore[misc]
            elif column.dtype.kind != "f" or math.isfinite(column.sum()):
                continue
            else:
                require_finite(part, name, strict)
            found = gaps(column) if found is None else found | gaps(column)
        return found

    def count(part: Part) -> tuple[int, int, int]:
        lost, values = unlabelled(part), given(part)
        used = (
            part.length
            if values is None
            else int(np.count_nonzero(values if lost is None else values * ~lost))
        )
        gone = 0 if lost is None else int(lost.sum())
        return part.length, gone, used - gone * (values is None)

    rows, lost, used = parts.reduce(count)
    if not used:
        reason = (
            "it is empty"
            if not rows
            else "no row has a target"
            if lost == rows
            else "all the weights are zero"
        )
        raise InputError(f"The data has no rows to use: {reason}.")
    if lost:
        notes.warn(f"Left out {counted(lost, 'row')} without a value for {listing(names)}.")
    elif weights is None:
        return parts

    def weigh(part: Part) -> Part:
        part, gone = part.changed(weights=given(part)), unlabelled(part)
        return (
            part
            if not lost
            else part.keeping(np.ones(part.length, bool) if gone is None else ~gone)
        )

    return parts.map(weigh)


def _hold_out(
    parts: Parts[Part], target: Target, classes: list[Label] | None, share: float, seed: int
) -> tuple[Parts[Part], Parts[Part]]:
    def strata(part: Part) -> split.Strata:
        codes = (
            to_host(class_numbers(part, target, classes)) if classes else np.zeros(part.length, int)
        )
        if part.weights is not None:
            codes = np.where(to_host(part.weights) > 0, codes, -1)
        return codes, range(len(classes or [0]))

    before, totals = split.offsets(parts.gather(lambda part: split.sizes(strata(part))))
    sizes = np.array([*totals.values(), 1])
    if not np.minimum(np.rint(sizes * share), sizes - 1).any():
        raise InputError(
            f"There are too few rows to hold out a share of {share:g}. Raise it, or leave test out."
        )

    def side(held: bool) -> Parts[Part]:
        def keep(part: Part, before: dict[int, int]) -> Part:
            own = strata(part)
            mask = split.held_out(split.ranks(own, before), sizes[own[0]], share, seed) == held
            return part.keeping(
                beside(mask, part.matrix.values) if isinstance(part.matrix, Dense) else mask
            )

        return parts.map(keep, before)

    return side(False), side(True)


def _libsvm(
    encoding: Encoding, train: Parts[Part], held_out: Parts[Part] | None
) -> tuple[Encoding, Parts[Part], Parts[Part] | None]:
    from slopewise.tables.files import resized

    def extent(part: Part) -> tuple[int, int]:
        assert isinstance(part.matrix, Sparse)
        return int(part.matrix.values.indices.min(initial=1)), part.matrix.shape[1]

    lows, ends = zip(*train.gather(extent), strict=True)
    first, width = min(lows), max(ends) - min(lows)
    train = train.map(lambda part: resized(part, first, width))
    held_out = held_out and held_out.map(lambda part: resized(part, first, width))
    return replace(encoding, first=first, width=width), train, held_out


def to_rows(
    parts: Parts[Part],
    encoding: Encoding,
    classes: list[Label] | None,
    loss: Loss,
    where: str | None = None,
    predicting: bool = False,
) -> Rows:
    """The parts as blocks, on the device `where`, without the rows of weight 0."""

    def encode(part: Part) -> Block:
        X, y = (
            encoding.matrix(part, predicting)[0],
            target_values(part, encoding.targets, classes, loss),
        )
        weights = part.weights
        if isinstance(X, Dense) and on_gpu(X.values):
            y, weights = beside(y, X.values), None if weights is None else beside(weights, X.values)
        block = Block(X, y, weights)  # type: ignore[arg-type]
        if where == "cuda" and not on_gpu(y):
            if isinstance(X, Sparse) or not isinstance(parts, Local):
                raise InputError(
                    'device="cuda" takes dense data that fits in memory, not sparse, streamed or Dask data.'
                )
            return (block if isinstance(X, Dense) else block.ready()).moved(device.cupy().asarray)
        return block.moved() if where == "cpu" and on_gpu(y) else block

    def weight_kinds(block: Block) -> tuple[int, int]:
        if block.weights is None:
            return 0, 0
        return int((block.weights == 0).any()), int(
            ((block.weights != 0) & (block.weights != 1)).any()
        )

    local = isinstance(parts, Local)
    blocks = parts.map(encode) if local else parts.map(lambda part: encode(part).ready()).keep()
    rows = Rows(blocks)
    absent, weighted = blocks.reduce(weight_kinds)
    if absent:
        rows = rows.where(lambda block: block.weights > 0)  # type: ignore[operator,arg-type,return-value]
    return rows.map(lambda block: block.changed(weights=None)) if absent and not weighted else rows


def _weighting(
    rows: Rows, ask: Request, classes: list[Label] | None, loss: Loss, targets: list[Target]
) -> Weighting:
    balanced = ask.class_weight is not None and classes is not None
    count = len(classes or ())

    def sums(block: Block) -> tuple[Any, ...]:
        fractions = 0 if block.weights is None else (block.weights % 1 != 0).sum()
        by_class = (
            np.bincount(block.y[0].astype(np.intp), block.weights, count)
            if count and len(block)
            else None
        )
        return (
            len(block),
            block.weight,
            fractions,
            by_class,
            block.total(block.y) if isinstance(loss, Poisson) else 1.0,
        )

    if (
        not rows.stages
        and ask.weights is None
        and ask.class_weight is None
        and not isinstance(loss, Poisson)
    ):
        return Weighting(rows.stored)
    number, weight, fractions, totals, counts = rows.reduce_targets(sums)
    if not np.all(counts):
        raise InputError(
            f'The target "{targets[int(np.argmin(counts))].column}" is 0 in every row, so there is no rate to fit.'
        )
    if classes and not totals.all():
        raise InputError(
            f'Every row of class "{classes[int(totals.argmin())]}" has a gap and was left out. '
            f"Remove the class, or pass {option('missing', 'fill')}."
        )
    by_class = (
        None
        if ask.class_weight is None
        else class_weights(ask.class_weight, classes, totals if balanced else None)
    )
    return Weighting(float(number if fractions else weight), not fractions, by_class)


def locate_bad_cell(parts: Parts[Part]) -> None:
    """Raise for the first NaN or infinity in a matrix, which is only looked for once a sum shows it."""

    def check(part: Part) -> None:
        matrix = part.matrix
        for start in range(0, part.length if matrix else 0, 10_000):
            values: Any = matrix.take(slice(start, start + 10_000)).values  # type: ignore[union-attr]
            if isinstance(matrix, Sparse):
                values = values.tocoo()
                wrong = ~np.isfinite(values.data)
                found = zip(values.row[wrong], values.col[wrong], values.data[wrong], strict=True)
            else:
                wrong = ~np.isfinite(values)
                found = zip(*to_host(np.nonzero(wrong)), to_host(values[wrong]), strict=True)
            for row, column, value in found:
                raise InputError(
                    f"{part.place(start + row)}, column {column} of X is {spelt(value)}. Correct the value or remove "
                    f"the row{', or pass a frame, whose gaps are handled' if value != value else ''}."
                )

    parts.gather(check)
