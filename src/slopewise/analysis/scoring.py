"""Applying a model's parameters to new data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from slopewise.arrays import Array, on_gpu, to_device_of, to_host
from slopewise.data.block import Block
from slopewise.data.cluster import Cluster
from slopewise.data.device import cupy, is_on_card
from slopewise.data.matrix import Dense
from slopewise.data.parts import Local, Parts, add
from slopewise.data.rows import Rows
from slopewise.data.threads import serial_blas
from slopewise.encode.blocks import naming_bad_cells, to_rows
from slopewise.encode.encoding import Encoding
from slopewise.encode.features import UnseenValues, feature_matrix, row_columns
from slopewise.encode.matching import matched
from slopewise.encode.target import Label, in_own_units
from slopewise.errors import InputError, Notes, NotFinite, counted, listing, require_number
from slopewise.losses import Loss
from slopewise.metrics.classification import classification
from slopewise.metrics.regression import regression
from slopewise.metrics.results import Metrics
from slopewise.readers.table import Part

#: An array of up to this many cells is scored at once, without blocks or threads.
DIRECT_CELLS = 200_000


class Scorer:
    #: Whether it needs the weights of new rows.
    weighed = False

    def __init__(
        self, encoding: Encoding, theta: Array, loss: Loss, classes: list[Label] | None
    ) -> None:
        self.encoding, self.loss, self.classes = encoding, loss, classes
        self.theta = encoding.widen(theta)
        self.known = np.array(classes or [])

    def check_threshold(self, threshold: float | None) -> None:
        if threshold is not None:
            require_number("threshold", threshold, 0, 1)
            if not self.loss.binary:
                raise InputError(
                    "A threshold applies only to a logistic model, which has two classes."
                )

    def labels(self, numbers: Array) -> Array:
        if self.known.dtype.kind == "U":
            return self.known[to_host(numbers)]
        return to_device_of(self.known, numbers)[numbers]

    def values(self, scores: Array) -> Array:
        """Predictions in the targets' own units: (rows,) or (rows, targets)."""
        values = in_own_units(self.loss.mean(scores), self.encoding.targets)
        return values[0] if len(values) == 1 else values.T

    def probabilities(self, scores: Array) -> Array:
        return self.loss.probabilities(scores).T

    def finished(self, block: Block, scores: Array) -> Array:
        """What `finish` is given in place of the scores."""
        return scores

    def on_part(self, part: Part, finish: Callable[[Array], Array]) -> tuple[Array, UnseenValues]:
        """`finish` of the part's scores, and the cells that training had no match for."""

        def on_block(block: Block) -> Array:
            scores = (block := block.ready()).scores(self.theta)
            if not math.isfinite(scores.sum()):
                raise NotFinite
            return finish(self.finished(block, scores))

        with serial_blas, np.errstate(all="ignore"), naming_bad_cells(Local([part])):
            X, unseen = feature_matrix(self.encoding, part, predicting=True)
            columns, new = row_columns(self.encoding, part)
            whole, unseen = (
                Block.unlabelled(X).changed(weight=part.weights, **columns),
                unseen | new,
            )
            results = Local(whole.split(), not on_gpu(whole.y)).map(on_block).items
        return results[0] if len(results) == 1 else np.concatenate(results), unseen

    def _is_direct(self, data: Any) -> bool:
        fits = type(data) is np.ndarray and data.shape[1:] == (self.encoding.width,)
        small = fits and data.size <= DIRECT_CELLS and data.dtype.kind in "fiu"
        return small and type(self) is Scorer and not self.encoding.offset

    def apply(
        self, data: Any, finish: Callable[[Array], Array], offset: Any = None, weights: Any = None
    ) -> Any:
        """`finish` of the scores."""
        if offset is None and self._is_direct(data):
            scores = np.dot(self.theta[:, 1:], data.T) + self.theta[:, :1]
            if math.isfinite(scores.sum()):
                return finish(scores)
        notes = Notes()
        parts = matched(
            data, self.encoding, notes, offset=offset, weights=weights, weighed=self.weighed
        )
        if isinstance(parts, Cluster):
            return self._lazily(parts, data, finish)
        results: list[Array] = []
        unseen: UnseenValues = {}
        for result, more in parts.map(lambda part: self.on_part(part, finish)):
            results.append(result)
            unseen = add(unseen, more)
        note_unseen(unseen, notes)
        notes.emit(3)
        joined = results[0] if len(results) == 1 else np.concatenate(results)
        # A table's columns are encoded on the host, wherever they came from.
        return cupy().asarray(joined) if is_on_card(data) and joined.dtype.kind != "U" else joined

    def _lazily(self, parts: Cluster[Part], data: Any, finish: Callable[[Array], Array]) -> Any:
        import dask.array

        tasks = parts.map(lambda part: self.on_part(part, finish)[0]).tasks()
        lengths = data.chunks[0] if hasattr(data, "chunks") else [np.nan] * len(tasks)
        nothing = Block.unlabelled(Dense(np.empty((0, self.theta.shape[1] - 1))))
        example = finish(self.finished(nothing, nothing.scores(self.theta)))
        return dask.array.concatenate(
            [
                dask.array.from_delayed(task, (length, *example.shape[1:]), meta=example)
                for task, length in zip(tasks, lengths, strict=True)
            ]
        )

    def rows(self, parts: Parts[Part]) -> Rows:
        """Labelled parts as rows that `theta` applies to."""
        return to_rows(parts, self.encoding, self.classes, self.loss, predicting=True)

    def measure(self, rows: Rows, theta: Array, threshold: float | None = None) -> Metrics:
        if self.classes:
            return classification(
                rows.scored(len(theta)), theta, self.loss, self.classes, threshold
            )
        return regression(rows, theta, self.loss, self.encoding.targets)

    def measure_parts(
        self, parts: Parts[Part], notes: Notes, threshold: float | None = None
    ) -> Metrics:
        def unmatched(part: Part) -> UnseenValues:
            return (
                feature_matrix(self.encoding, part, predicting=True)[1]
                | row_columns(self.encoding, part)[1]
            )

        with naming_bad_cells(parts):
            result = self.measure(self.rows(parts), self.theta, threshold)
        if self.encoding.sources:
            note_unseen(parts.reduce(unmatched), notes)
        return result

    def evaluate(self, data: Any, threshold: float | None, **beside: Any) -> Metrics:
        notes = Notes()
        with serial_blas, np.errstate(all="ignore"):
            parts = matched(data, self.encoding, notes, labelled=True, **beside)
            result = self.measure_parts(parts, notes, threshold)
        notes.emit(3)
        return result


_SURPRISES = {
    "unseen": "a missing value or a level that training never saw in {}, which got the training "
    "average: {}.",
    "missing": "a missing value in {}, and had none in training. The training average stands in.",
    "far": "a number far outside the range of training in {}: {}. Check its unit.",
    "none": 'a missing value in {}, and never the level "None" that training had. If pandas read '
    "the file, it made that level missing: pass the file itself, or keep_default_na=False.",
}


def note_unseen(unseen: UnseenValues, notes: Notes) -> None:
    for (name, kind), (count, cells) in unseen.items():
        if count and kind == "withheld":
            notes.warn(
                f"No interval for {counted(count, 'row')}, with a missing value, a level or a "
                "combination of which training had too few to judge by."
            )
        elif count:
            seen = list(dict.fromkeys(cell[:40] for cell in cells))
            examples = listing(seen[:3]) + " and more" * (len(seen) > 3)
            notes.warn(
                f'Column "{name}" has {_SURPRISES[kind].format(counted(count, "row"), examples)}'
            )
