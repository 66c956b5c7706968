"""Applying a model's parameters to new data."""

from __future__ import annotations

__lazy_modules__ = [
    "slopewise.analysis.plan",
    "slopewise.encode.matching",
    "slopewise.metrics.classification",
]

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.analysis.plan import PredictionPlan
from slopewise.arrays import Array, on_gpu, to_device_of, to_host
from slopewise.data.block import Block
from slopewise.data.cluster import Cluster
from slopewise.data.device import cupy, is_on_card
from slopewise.data.matrix import Dense
from slopewise.data.parts import Local, Parts, add
from slopewise.data.rows import Rows
from slopewise.data.threads import serial_blas
from slopewise.encode.blocks import naming_bad_cells, to_rows
from slopewise.encode.matching import matched
from slopewise.errors import InputError, Notes, NotFinite, counted, listing, require_number
from slopewise.losses import Loss
from slopewise.metrics.classification import classification
from slopewise.metrics.regression import regression
from slopewise.metrics.results import Metrics
from slopewise.readers.table import Part
from slopewise.terms.encoding import Encoding
from slopewise.terms.new_rows import Surprises, prediction_matrix, row_columns
from slopewise.terms.targets import Label, in_own_units

#: Turns (outputs, rows) scores into what the caller wants, such as probabilities.
Finish = Callable[[Array], Array]


class Scorer:
    #: Whether it needs the weights of new rows.
    weighed = False

    def __init__(
        self, encoding: Encoding, theta: Array, loss: Loss, classes: list[Label] | None
    ) -> None:
        self.encoding, self.loss, self.classes = encoding, loss, classes
        self.theta = encoding.widen(theta)
        self._class_labels = np.array(classes or [])

    @cached_property
    def plan(self) -> PredictionPlan | None:
        return PredictionPlan(self.encoding)

    def check_threshold(self, threshold: float | None) -> None:
        if threshold is None:
            return
        require_number("threshold", threshold, 0, 1)
        if not self.loss.binary:
            raise InputError("A threshold applies only to a logistic model, which has two classes.")

    def labels(self, numbers: Array) -> Array:
        """The class with each number."""
        if self._class_labels.dtype.kind == "U":
            return self._class_labels[to_host(numbers)]
        return to_device_of(self._class_labels, numbers)[numbers]

    def values(self, scores: Array) -> Array:
        """Predictions in the targets' own units: (rows,) or (rows, targets)."""
        values = in_own_units(self.loss.mean(scores), self.encoding.targets)
        return values[0] if len(values) == 1 else values.T

    def probabilities(self, scores: Array) -> Array:
        return self.loss.probabilities(scores).T

    def finished(self, block: Block, scores: Array) -> Array:
        """What `finish` is given in place of the scores."""
        return scores

    def apply(self, data: Any, finish: Finish, offset: Any = None, weights: Any = None) -> Any:
        """`finish` of the scores of the data's rows."""
        scores = self.plan.scores(data, self.theta) if self.plan and offset is None else None
        if scores is not None:
            return finish(scores)
        notes = Notes()
        parts = matched(
            data, self.encoding, notes, offset=offset, weights=weights, weighed=self.weighed
        )
        if isinstance(parts, Cluster):
            return self._lazily(parts, data, finish)
        results: list[Array] = []
        surprises: Surprises = {}
        for result, more in parts.map(lambda part: self.on_part(part, finish)):
            results.append(result)
            surprises = add(surprises, more)
        note_surprises(surprises, notes)
        notes.emit(3)
        joined = _joined(results)
        # A table's columns are encoded on the host, wherever they came from.
        return cupy().asarray(joined) if is_on_card(data) and joined.dtype.kind != "U" else joined

    def on_part(self, part: Part, finish: Finish) -> tuple[Array, Surprises]:
        """`finish` of the part's scores, and the cells that are unlike training's."""

        def on_block(block: Block) -> Array:
            block = block.ready()
            scores = block.scores(self.theta)
            if not math.isfinite(scores.sum()):
                raise NotFinite
            return finish(self.finished(block, scores))

        with serial_blas, np.errstate(all="ignore"), naming_bad_cells(Local([part])):
            X, in_features = prediction_matrix(self.encoding, part)
            columns, in_effects = row_columns(self.encoding, part)
            whole = Block.unlabelled(X).changed(weight=part.weights, **columns)
            results = Local(whole.split(), threaded=not on_gpu(whole.y)).map(on_block)
        return _joined(list(results)), in_features | in_effects

    def _lazily(self, parts: Cluster[Part], data: Any, finish: Finish) -> Any:
        import dask.array

        tasks = parts.map(lambda part: self.on_part(part, finish)[0]).tasks()
        lengths = data.chunks[0] if hasattr(data, "chunks") else [np.nan] * len(tasks)
        no_rows = Block.unlabelled(Dense(np.empty((0, self.theta.shape[1] - 1))))
        example = finish(self.finished(no_rows, no_rows.scores(self.theta)))
        pieces = [
            dask.array.from_delayed(task, (length, *example.shape[1:]), meta=example)
            for task, length in zip(tasks, lengths, strict=True)
        ]
        return dask.array.concatenate(pieces)

    def rows(self, parts: Parts[Part]) -> Rows:
        """Labelled parts as rows that `theta` applies to."""
        return to_rows(parts, self.encoding, self.classes, self.loss, predicting=True)

    def measure(self, rows: Rows, theta: Array, threshold: float | None = None) -> Metrics:
        if self.classes:
            rows = rows.scored(len(theta))
            return classification(rows, theta, self.loss, self.classes, threshold)
        return regression(rows, theta, self.loss, self.encoding.targets)

    def measure_parts(
        self, parts: Parts[Part], notes: Notes, threshold: float | None = None
    ) -> Metrics:
        encoding = self.encoding

        def surprises(part: Part) -> Surprises:
            return prediction_matrix(encoding, part)[1] | row_columns(encoding, part)[1]

        with naming_bad_cells(parts):
            metrics = self.measure(self.rows(parts), self.theta, threshold)
        if encoding.required:
            note_surprises(parts.reduce(surprises), notes)
        return metrics

    def evaluate(self, data: Any, threshold: float | None, **beside: Any) -> Metrics:
        notes = Notes()
        with serial_blas, np.errstate(all="ignore"):
            parts = matched(data, self.encoding, notes, labelled=True, **beside)
            metrics = self.measure_parts(parts, notes, threshold)
        notes.emit(3)
        return metrics


def _joined(results: list[Array]) -> Array:
    return results[0] if len(results) == 1 else np.concatenate(results)


_WARNINGS = {
    "unseen": 'Column "{name}" has a missing value or a level that training never saw in {rows}, '
    "which got the training average: {examples}.",
    "missing": 'Column "{name}" has a missing value in {rows}, and had none in training. The '
    "training average stands in.",
    "far": 'Column "{name}" has a number far outside the range of training in {rows}: {examples}. '
    "Check its unit.",
    "none": 'Column "{name}" has a missing value in {rows}, and never the level "None" that '
    "training had. If pandas read the file, it made that level missing: pass the file itself, or "
    "keep_default_na=False.",
    "unidentified": "The prediction is arbitrary in {rows}: no training rows link their levels of "
    '"{name}", so other coefficients would fit as well and predict otherwise.',
    "withheld": "No interval for {rows}, with a missing value, a level or a combination of which "
    "training had too few to judge by.",
}


def note_surprises(surprises: Surprises, notes: Notes) -> None:
    for (name, kind), (count, cells) in surprises.items():
        if not count:
            continue
        distinct = list(dict.fromkeys(cell[:40] for cell in cells))
        examples = listing(distinct[:3])
        if len(distinct) > 3:
            examples += " and more"
        notes.warn(_WARNINGS[kind].format(name=name, rows=counted(count, "row"), examples=examples))
