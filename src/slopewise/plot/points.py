"""A bounded sample of labelled data, as the pictures need it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.parts import Parts
from slopewise.data.rows import Rows
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.class_weights import weigh_classes
from slopewise.encode.matching import matched
from slopewise.encode.weights import among, observations, thinned
from slopewise.errors import InputError, Notes, NotFinite
from slopewise.model.model import Model
from slopewise.model.validation import held, out_of_fold, split_again
from slopewise.readers.table import Part
from slopewise.terms.features import training_matrix
from slopewise.terms.new_rows import known_rows
from slopewise.terms.targets import in_own_units

#: Rows that curves and metrics are computed from, and how many of them are drawn as dots.
MAX_ROWS = 50_000
MAX_DOTS = 4000
#: A wide model gets fewer rows, so that the sample has at most this many cells.
MAX_CELLS = 12_500_000


@dataclass
class Points:
    """A sample of rows with their targets, encoded for a model."""

    model: Model
    #: The sample, and the function that encodes such parts.
    parts: Parts[Part]
    encode: Callable[[Parts[Part]], Rows]
    #: Its X has one more feature for each term with levels; see `Encoding.widen`.
    block: Block

    @classmethod
    def of(cls, model: Model, data: Any, y: Any) -> Points:
        """A sample of `data` and `y`, which are as for `Model.evaluate`."""
        if isinstance(data, Points):
            return data
        if data is None:
            raise InputError("This picture needs rows, which a model does not keep. Pass the data.")
        parts = matched(data, model.encoding, Notes(), labelled=True, y=y)
        return cls.sampled(model, parts, model.scorer.rows)

    @classmethod
    def held_out(cls, model: Model, data: Any, y: Any) -> Points | None:
        """If `data` is the table that the model's `test` split, the rows that were held out."""
        validation, scorer = model.validation, model.scorer
        if not (validation and model.test_metrics):
            return None
        parts = split_again(data, y, validation, scorer, model.test_metrics)
        if parts is None:
            return None
        if not validation.fits:  # a single split
            return cls.sampled(model, held(parts, validation, model.encoding, 0), scorer.rows)

        def encode_out_of_fold(sample: Parts[Part]) -> Rows:
            return out_of_fold(sample, validation, scorer, with_features=True)[0]

        return cls.sampled(model, parts, encode_out_of_fold)

    @classmethod
    def trained(cls, model: Model, data: Any, y: Any) -> Points:
        """The rows of `data` that training used, with the weights that it gave them."""
        if isinstance(data, Points) or data is None:
            return cls.of(model, data, y)
        encoding = model.encoding
        parts = _training_split(model, data, y)
        if not parts:
            parts = matched(data, encoding, Notes(), labelled=True, y=y)
        points = cls.sampled(model, preferring_known_rows(model, parts), model.scorer.rows)
        if encoding.class_weights:
            points.block = weigh_classes(encoding.class_weights, points.block)
        return points

    @classmethod
    def sampled(
        cls, model: Model, parts: Parts[Part], encode: Callable[[Parts[Part]], Rows]
    ) -> Points:
        width = max(len(model.encoding.elements), 1)
        sample = thinned(parts, min(MAX_ROWS, MAX_CELLS // width))
        points = cls(model, sample, encode, encode(sample).collect())
        with naming_bad_cells(sample):
            if not np.isfinite(points.scores).all():
                raise NotFinite
        return points

    def few(self, most: int = MAX_DOTS) -> Points:
        """A random subset, small enough to draw as dots."""
        if len(self.block) <= most:
            return self
        chosen = np.sort(np.random.default_rng(0).choice(len(self.block), most, replace=False))
        return replace(self, block=self.block.take(chosen))

    @property
    def scores(self) -> Array:
        return self.block.scores(self.model.scorer.theta)

    @property
    def actual(self) -> Array:
        """(targets, rows) in the targets' own units, or the class numbers."""
        return in_own_units(self.block.y, self.model.encoding.targets)

    @property
    def weights(self) -> Array:
        return self.block.weigh(np.ones(len(self.block)))

    def column(self, name: str) -> Array:
        """The values of one of the model's `axes`."""
        unit_weight = np.zeros((1, self.model.parameters.shape[1]))
        unit_weight[0, self.model.features.index(name) + 1] = 1
        return self.block.matvec(self.model.encoding.widen(unit_weight))[0]


def _training_split(model: Model, data: Any, y: Any) -> Parts[Part] | None:
    """If the model's `test` split this table once, the rows that were not held out."""
    validation = model.validation
    if not (validation and validation.split and model.test_metrics) or validation.fits:
        return None
    parts = split_again(data, y, validation, model.scorer, model.test_metrics)
    if parts is None:
        return None
    return parts.map(among(validation.split.trained(0)))


def preferring_known_rows(model: Model, parts: Parts[Part]) -> Parts[Part]:
    """The rows without missing values, or all of them if there are no such rows."""
    known = known_rows(model.encoding, parts)
    if observations(known):
        return known
    return parts


def axes(model: Model) -> list[str]:
    """The input columns, if they are one or two numbers that are features as they stand."""
    encoding = model.encoding
    if encoding.offset or encoding.absorbed:
        return []
    if encoding.is_matrix:
        names = model.features
    else:
        names = [column.column for column in encoding.inputs]
    if len(names) > 2 or not set(names) <= set(model.features):
        return []
    return names


def scores_at(model: Model, columns: list[Array], theta: Array | None = None) -> Array:
    """The scores on a grid, given as one array for each of the model's `axes`."""
    if theta is None:
        theta = model.parameters
    matrix = None
    if model.encoding.is_matrix:
        matrix = Dense(np.column_stack(columns))
    part = Part(dict(zip(axes(model), columns, strict=True)), len(columns[0]), matrix=matrix)
    block = Block.unlabelled(training_matrix(model.encoding, part).ready())
    return to_host(block.scores(theta))


def predictions(model: Model, scores: Array) -> Array:
    """(outputs, rows): the predicted values, or for classes the probabilities."""
    return model.scorer.values(scores).reshape(scores.shape[1], -1).T


def observed(model: Model, targets: Array) -> Array:
    """(outputs, rows): the targets, which for softmax become an indicator for each class."""
    if model.loss_function().coupled:
        class_numbers = np.arange(len(model.outputs))[:, None]
        return (targets == class_numbers).astype(float)
    return targets


def prediction_label(model: Model) -> str:
    """For an axis of `predictions`."""
    if model.loss_function().coupled:
        return "probability"
    if model.classes:
        return f"probability of {model.classes[1]}"
    return ", ".join(target.column for target in model.encoding.targets)


def spanning(values: Array, count: int, margin: float = 0.04) -> Array:
    """An even grid over the values, with a margin that is a share of their range."""
    low, high = values.min(), values.max()
    padding = margin * (high - low) or 1.0
    start = low - padding
    if low > 0:  # stay positive, so that logarithms are defined
        start = max(start, low / 2)
    return np.linspace(start, high + padding, count)
