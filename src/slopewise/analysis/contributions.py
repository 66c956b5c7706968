"""What each column, or pair of columns, adds to a score."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.analysis.record import Record
from slopewise.analysis.scoring import note_surprises
from slopewise.arrays import Array, array_module, to_host
from slopewise.data.block import Block
from slopewise.data.matrix import Stored
from slopewise.data.parts import Parts, add
from slopewise.data.threads import serial_blas
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.matching import matched
from slopewise.errors import InputError, Notes, NotFinite
from slopewise.readers.table import Part, unique_names
from slopewise.terms.new_rows import Surprises, prediction_matrix, row_columns

if TYPE_CHECKING:
    import polars as pl

MAX_COLUMNS = 5000


def only_features(theta: Array, features: Any) -> Array:
    """The parameters with 0 for the intercept and all other features."""
    chosen = np.zeros_like(theta)
    chosen[:, 1:][:, features] = theta[:, 1:][:, features]
    return chosen


def _features_by_part(model: Record) -> dict[str, list[int]]:
    """Terms that read the same columns of the table make one part, which is named after those."""
    encoding = model.encoding
    if encoding.is_matrix:
        return {name: [place] for place, name in enumerate(model.features)}
    names: dict[frozenset[str], str] = {}
    features: dict[str, list[int]] = {}
    for term, span in encoding.elements.items():
        columns = encoding.sources(term.columns)
        name = names.setdefault(frozenset(columns), ":".join(columns))
        features.setdefault(name, []).extend(range(span.start, span.stop))
    return features


class Explainer:
    """Each part is measured from its mean in training, and `base` is the sum of those means."""

    def __init__(self, model: Record) -> None:
        self.encoding = encoding = model.encoding
        parts = _features_by_part(model)
        if len(parts) > MAX_COLUMNS:
            raise InputError(
                f"A model is explained by up to {MAX_COLUMNS:,} columns. See its table()."
            )
        theta = model.parameters
        means = np.zeros(len(model.spread)) if model.means is None else model.means
        directions = np.array([only_features(theta, features) for features in parts.values()])
        directions = directions.reshape(-1, theta.shape[1])
        directions[:, 0] = -directions[:, 1:] @ means
        #: For each part and each output, the parameters whose score is that part.
        self.directions = encoding.widen(directions)
        self.base = theta[:, 0] + theta[:, 1:] @ means
        self.names = [*parts, *(effect.grouping.name for effect in encoding.absorbed)]
        if encoding.offset:
            self.names.append("offset")

    def runs(self, part: Part, X: Stored) -> Iterator[tuple[Array, Block]]:
        """(names, outputs, rows) for each run of the part's rows, whose features are X."""
        encoding, outputs = self.encoding, len(self.base)
        beside = [effect.scores(effect.grouping.codes(part)) for effect in encoding.absorbed]
        if encoding.offset:
            beside.append(np.tile(to_host(part.row_columns["offset"]), (outputs, 1)))
        start = 0
        for block in Block.unlabelled(X).changed(weight=part.weights).split():
            values = to_host(block.ready().matvec(self.directions))
            if not np.isfinite(values).all():
                raise NotFinite
            values = values.reshape(len(values) // outputs, outputs, len(block))
            rows = slice(start, start + len(block))
            yield np.concatenate([values, *(scores[None, :, rows] for scores in beside)]), block
            start = rows.stop

    def of_part(self, part: Part) -> tuple[list[Array], Surprises]:
        X, surprises = prediction_matrix(self.encoding, part)
        surprises |= row_columns(self.encoding, part)[1]
        return [values for values, _ in self.runs(part, X)], surprises


def explain(model: Record, data: Any, offset: Any) -> pl.DataFrame:
    import polars as pl

    explainer, notes = Explainer(model), Notes()
    parts = matched(data, model.encoding, notes, offset=offset)
    with serial_blas, np.errstate(all="ignore"), naming_bad_cells(parts):
        runs, surprises = parts.reduce(explainer.of_part)
    note_surprises(surprises, notes)
    notes.emit(3)
    values = np.concatenate(runs, axis=2)
    rows = values.shape[2]
    names = ["base", *explainer.names]
    columns = [explainer.base.repeat(rows), *(part.ravel() for part in values)]
    if len(model.outputs) > 1:
        names.insert(0, "output")
        columns.insert(0, np.repeat(model.outputs, rows))
    return pl.DataFrame(dict(zip(unique_names(names)[0], columns, strict=True)))


def importances(explainer: Explainer, parts: Parts[Part]) -> dict[str, float]:
    """The standard deviation of each part of the score, over all outputs, the largest first."""

    def sums(part: Part) -> Any:
        found = None
        X = prediction_matrix(explainer.encoding, part)[0]
        for values, block in explainer.runs(part, X):
            weights = to_host(block.weigh(array_module(block.y).ones(len(block))))
            found = add(found, (values @ weights, values**2 @ weights, weights.sum()))
        return found

    with serial_blas, np.errstate(all="ignore"), naming_bad_cells(parts):
        total, squares, weight = parts.reduce(sums)
    if not weight:
        raise InputError("The data is empty.")
    variances = np.maximum(squares / weight - (total / weight) ** 2, 0)
    deviations = np.sqrt(variances.mean(axis=1)).tolist()
    return dict(sorted(zip(explainer.names, deviations, strict=True), key=lambda pair: -pair[1]))


def importance(model: Record, data: Any, **beside: Any) -> pl.DataFrame:
    import polars as pl

    notes = Notes()
    parts = matched(data, model.encoding, notes, weighed=True, with_counts=True, **beside)
    found = importances(Explainer(model), parts)
    notes.emit(3)
    return pl.DataFrame({"term": list(found), "importance": list(found.values())})
