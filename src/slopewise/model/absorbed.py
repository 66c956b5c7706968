"""The absorbed effects: taken out of a fit's parameters, and listed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.encode.absorbing import Pure
from slopewise.encode.blocks import to_block
from slopewise.encode.prepare import Prepared
from slopewise.errors import InputError
from slopewise.readers.table import Part
from slopewise.solve.outcome import Outcome
from slopewise.terms.encoding import Encoding

if TYPE_CHECKING:
    import polars as pl


def set_apart(prepared: Prepared, outcome: Outcome) -> tuple[Prepared, Outcome]:
    """The effects go into the encoding, and their averages into the intercept."""
    encoding = prepared.encoding
    ends = np.cumsum([0, *(len(one.grouping) for one in encoding.absorbed)])
    width = outcome.theta.shape[1] - ends[-1]

    def split(theta: Array) -> tuple[Array, list[Array]]:
        own, *effects = np.split(theta, width + ends[:-1], axis=-1)
        means = [
            one @ (a.rows / a.rows.sum()) for one, a in zip(effects, encoding.absorbed, strict=True)
        ]
        own = own + np.multiply.outer(sum(means), np.eye(1, width)[0])
        return own, [one - mean[..., None] for one, mean in zip(effects, means, strict=True)]

    theta, effects = split(outcome.theta)
    connected_sets = outcome.results[0].connected_sets()
    fitted = []
    for fixed, values, start in zip(encoding.absorbed, effects, ends[:-1], strict=True):
        values = np.where(fixed.rows > 0, values, 0.0)
        sets = connected_sets.get(width - 1 + start)
        fitted.append(replace(fixed, effects=values, connected_set=sets))
    encoding = replace(encoding, absorbed=tuple(fitted))
    if prepared.pure:
        encoding = _with_pure_levels(prepared, prepared.pure, encoding, theta)
    return prepared._replace(encoding=encoding), replace(
        outcome, theta=theta, steps=outcome.steps._replace(thetas=split(outcome.steps.thetas)[0]),
        separating=[column for column in outcome.separating if column < width - 1],
    )  # fmt: skip


def _with_pure_levels(prepared: Prepared, pure: Pure, encoding: Encoding, theta: Array) -> Encoding:
    """Where E rows of the other kind are to be expected at the average effect, a level's effect of
    ∓log(1 + 2E) leaves under half a row."""
    classes, loss = prepared.classes, prepared.loss

    def expected(part: Part) -> tuple[Array, ...]:
        part = part.take(np.flatnonzero(part.observations))
        block = to_block(part, encoding, classes, loss, False).ready()
        sign = 2 * (block.y[0] > 0) - 1
        odds = part.observations * np.exp(np.minimum(-sign * block.scores(theta)[0], 50))
        pairs = zip(part.row_columns["levels"] - 1, pure.signs, strict=True)
        return tuple(
            np.bincount(codes, odds * (own[codes] == sign), len(own)) for codes, own in pairs
        )

    each = zip(encoding.absorbed, pure.signs, pure.parts.reduce(expected), strict=True)
    absorbed = (
        replace(a, effects=a.effects + signs * np.log1p(2 * sums)) for a, signs, sums in each
    )
    return replace(encoding, absorbed=tuple(absorbed))


def listed(model: Record) -> pl.DataFrame:
    import polars as pl

    if not model.encoding.absorbed:
        raise InputError("The model has no absorbed columns. Its levels are in table().")
    frame = pl.concat(
        pl.DataFrame({"level": one.labels(), "effect": effects, "rows": one.rows}).select(
            pl.lit(output).alias("output"), pl.lit(one.grouping.name).alias("column"), pl.all()
        )
        for one in model.encoding.absorbed
        for output, effects in zip(model.outputs, np.asarray(one.effects), strict=True)
    )
    return frame if model.outputs[1:] else frame.drop("output")
