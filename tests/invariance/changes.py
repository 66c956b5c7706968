"""Other ways to present the same data. Each takes a `Case` and returns one, or None if it does
not apply. A new one joins the suite by its decorator."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import strict_cupy

import slopewise as sw
from invariance.tables import GROUPS, NUMBERS, TEXTS
from slopewise.data.device import cupy
from slopewise.solve import tuning

CHANGES = {}


def as_it_is(value):
    return value


@dataclass(frozen=True)
class Case:
    table: pd.DataFrame
    #: The rows to predict, which keep their order and number under every change.
    scored: pd.DataFrame
    options: dict
    #: What `fit` and `predict` are given for a frame, and what is done to the fitted model.
    for_fitting: Callable = as_it_is
    for_predicting: Callable = as_it_is
    afterwards: Callable = as_it_is
    #: Whether each coefficient keeps its name and meaning, and whether each keeps its error.
    same_coefficients: bool = True
    same_errors: bool = True

    def edited(self, edit, **fields):
        return replace(self, table=edit(self.table), scored=edit(self.scored), **fields)

    def stored(self, store):
        return replace(self, for_fitting=store, for_predicting=store)

    def with_options(self, **options):
        return replace(self, options=self.options | options)

    def with_named_target(self):
        return self if {"formula", "target"} & set(self.options) else self.with_options(target="y")


def change(function):
    """It is called with the case, a generator, a scratch folder and a `MonkeyPatch`."""
    CHANGES[function.__name__] = function
    return function


@change
def rows(case, rng, folder, patch):
    by_target = case.table.sort_values("y")
    orders = [case.table[::-1], case.table.sample(frac=1, random_state=rng), by_target]
    return replace(case, table=orders[rng.integers(len(orders))])


@change
def columns(case, rng, folder, patch):
    table, scored = (frame[rng.permutation(frame.columns)] for frame in (case.table, case.scored))
    # Without an intercept, the first text column is the one that keeps all its levels.
    alike = case.options.get("intercept", True)
    return replace(case.with_named_target(), table=table, scored=scored, same_coefficients=alike)


@change
def types(case, rng, folder, patch):
    kinds = {}
    for name, values in case.table.select_dtypes("number").items():
        exact = [
            kind
            for kind in ("int8", "uint8", "int16", "int32", "uint32", "int64", "float32", "float64")
            if _holds(values, kind)
        ]
        integers = [kind for kind in exact if "int" in kind]
        nullable = [kind.title().replace("Ui", "UI") for kind in exact]
        choices = [integers[:1] or exact[:1], exact, nullable][rng.choice(3, p=[0.5, 0.3, 0.2])]
        kinds[name] = rng.choice(choices)
    return case.edited(lambda frame: frame.astype(kinds))


def _holds(values, kind):
    with np.errstate(invalid="ignore"):
        return np.array_equal(values.to_numpy().astype(kind), values, equal_nan=True)


SPELLINGS = [
    lambda k: 10**17 + k,
    lambda k: 2**63 - 20 + k,
    lambda k: f"{k // 3}.1{'0' * (k % 3)}",
    lambda k: f'지점 "{k}", 서울',
    lambda k: -k,
]


@change
def spelling(case, rng, folder, patch):
    """Labels that look like numbers are declared, as a user would, unless they name groups."""
    names, declared = {}, []
    for column in case.table.columns.intersection([*TEXTS, *GROUPS]):
        if column in case.options.get("features", [column]) or column in GROUPS:
            levels = case.table[column].dropna().unique()
            spell = SPELLINGS[rng.integers(len(SPELLINGS))]
            names[column] = dict(
                zip(levels, map(spell, rng.permutation(len(levels)).tolist()), strict=True)
            )
    formula = case.options.get("formula", ".")
    for column in names:
        used = "." in formula or f" {column}" in formula or f":{column}" in formula
        if column in TEXTS and used:
            declared.append(column)

    def respell(frame):
        spelled = {
            column: pd.Series([new.get(cell) for cell in frame[column]], frame.index, object)
            for column, new in names.items()
        }
        return frame.assign(**spelled)

    before = case.options.get("categorical")
    case = case.with_options(categorical=[*declared, before] if before else declared)
    case = case.edited(respell, same_coefficients=False)
    return case.stored(FileStore(folder, "csv")) if rng.random() < 0.5 else case


@change
def origin(case, rng, folder, patch):
    name, shift = rng.choice(NUMBERS), rng.choice([-5, 1000, 10**6])
    if name == "income" and "income^2" in str(case.options):
        shift = 10**5
    return case.edited(
        lambda frame: frame.assign(**{name: frame[name] + shift}), same_coefficients=False
    )


@change
def unit(case, rng, folder, patch):
    name, factor = rng.choice(NUMBERS), 10.0 ** rng.choice([-7, -2, 3, 8])
    return case.edited(
        lambda frame: frame.assign(**{name: frame[name] * factor}), same_coefficients=False
    )


@change
def baseline(case, rng, folder, patch):
    """By the declared order of a category, which every kind of model accepts."""
    name = rng.choice(TEXTS)
    order = pd.CategoricalDtype(rng.permutation(case.table[name].dropna().unique()))
    return case.edited(lambda frame: frame.astype({name: order}), same_coefficients=False)


@change
def counts(case, rng, folder, patch):
    if "counts" not in case.options:
        return None
    written_out = case.table.loc[case.table.index.repeat(case.table.repeats)]
    options = {name: value for name, value in case.options.items() if name != "counts"}
    return replace(case, table=written_out.drop(columns="repeats"), options=options)


def to_polars(frame):
    return pl.from_pandas(frame)


def to_records(frame):
    return to_polars(frame).to_dicts()


@change
def container(case, rng, folder, patch):
    stores = [
        to_polars,
        to_records,
        lambda frame: to_polars(frame).to_dict(as_series=False),
        lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    ]
    return case.stored(stores[rng.integers(len(stores))])


@change
def array(case, rng, folder, patch):
    """New rows without names, in the order of the training table."""
    if "formula" in case.options or "features" in case.options:
        return None  # they state an order of their own
    targets = ["y", "y2"]
    return replace(
        case, for_predicting=lambda frame: frame.drop(columns=targets, errors="ignore").to_numpy()
    )


def _write_json(frame, path):
    path.write_text(json.dumps(to_records(frame), default=str))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="NA"),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "feather": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": lambda frame, path: to_polars(frame).write_ndjson(path),
    "json": _write_json,
}


class FileStore:
    def __init__(self, folder, ending):
        self.path, self.write = folder / f"table.{ending}", WRITERS[ending]

    def __call__(self, frame):
        self.write(frame, self.path)
        return self.path


@change
def file(case, rng, folder, patch):
    endings = ["jsonl", "json"] if case.table.shape[1] > 32 else list(WRITERS)
    return case.stored(FileStore(folder, rng.choice(endings)))


@change
def stream(case, rng, folder, patch):
    patch.setattr("slopewise.readers.files.MEMORY_BYTES", 0)
    patch.setattr("slopewise.readers.formats.text.CHUNK_BYTES", 60 * len(case.table.columns) * 8)
    return case.stored(FileStore(folder, "csv"))


@change
def dask(case, rng, folder, patch):
    import dask.dataframe

    patch.setitem(dask.config.config, "scheduler", "synchronous")
    return replace(case, for_fitting=lambda frame: dask.dataframe.from_pandas(frame, 3))


@change
def gpu(case, rng, folder, patch):
    """On the card if there is one, and otherwise on the stand-in for CuPy."""
    if any(word in str(case.options) for word in ("curve", "pool", "auto", "absorb", "|")):
        return None  # which are refused there
    try:
        cupy()
    except sw.InputError:
        patch.setitem(sys.modules, "cupy", strict_cupy)
    return case.with_options(device="cuda")


@change
def saved(case, rng, folder, patch):
    def save_and_load(model):
        model.save(folder / "model.json")
        return sw.load(folder / "model.json")

    return replace(case, afterwards=save_and_load)


#: The thresholds that choose a route, beside those of `tuning`, each with a value that forces it.
ROUTES = {
    "data.tuning.BLOCK_BYTES": 8000,
    "data.tuning.MIN_BLOCK_ROWS": 16,
    "data.tuning.SMALL_BYTES": 0,
    "data.tuning.MAX_WHOLE_TARGETS": 0,
    "data.tuning.MAX_TABLE_CELLS": 0,
    "data.tuning.MAX_CROSSED_FACTORS": 0,
    "data.tuning.MAX_LOOKED_UP_OUTPUTS": 0,
    "data.tuning.MAX_INDEXED_ROWS": 0,
    "data.tuning.MAX_SPARSE_DENSITY": 1,
    "data.tuning.MAX_UNCOMPILED_WORK": 0,
    "data.tuning.MIN_SKIPPED_WIDTH": 0,
    "terms.levels.SMALL_TABLE": -(10**9),
    "terms.features.RUN_ROWS": 37,
    "analysis.plan.DIRECT_CELLS": 0,
    "readers.frame_parts.MAX_COPIED_CELLS": 0,
    "solve.tuning.MAX_BORDERED_SIZE": 0,
    "solve.tuning.MIN_LAPACK_SIZE": 0,
    "solve.tuning.PANEL_COLUMNS": 3,
    "solve.design.FAR": 0.5,
    "solve.exact.SMALL_CELLS": 0,
}


@change
def routes(case, rng, folder, patch):
    for name, value in ROUTES.items():
        if rng.random() < 0.5:
            patch.setattr(f"slopewise.{name}", value)
    for name in filter(str.isupper, vars(tuning)):
        factor = rng.choice([0.003, 0.1, 1, 1000])
        patch.setattr(tuning, name, max(int(getattr(tuning, name) * factor), 2))
    return case


@change
def eliminated(case, rng, folder, patch):
    """The route for text columns of very many levels, which then get no errors of their own."""
    patch.setattr("slopewise.terms.encoding.MAX_UNELIMINATED", 0)
    patch.setattr("slopewise.terms.encoding.MANY_LEVELS", 3)
    return replace(case, same_coefficients=False, same_errors=False)
