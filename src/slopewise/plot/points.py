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


@dataclass
class Points:
    model: Model
    #: The sample, and the function that encodes such parts.
    parts: Parts[Part]
    encode: Callable[[Parts[Part]], Rows]
    #: Its X has one more feature for each term with levels; see `Encoding.widen`.
    block: Block

    @classmethod
    def of(cls, model: Model, data: Any, y: Any) -> Points:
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
        if (parts := split_again(data, y, validation, scorer, model.test_metrics)) is None:
            return None
        if validation.fits:
            return cls.sampled(
                model, parts, lambda p: out_of_fold(p, validation, scorer, with_features=True)[0]
            )
        return cls.sampled(model, held(parts, validation, model.encoding, 0), scorer.rows)

    @classmethod
    def trained(cls, model: Model, data: Any, y: Any) -> Points:
        """The rows of `data` that training used, with the weights that it gave them."""
        if isinstance(data, Points) or data is None:
            return cls.of(model, data, y)
        validation, encoding, parts = model.validation, model.encoding, None
        if validation and validation.split and not validation.fits and model.test_metrics:
            parts = split_again(data, y, validation, model.scorer, model.test_metrics)
            parts = parts and parts.map(among(validation.split.trained(0)))
        parts = parts or matched(data, encoding, Notes(), labelled=True, y=y)
        known = known_rows(encoding, parts)
        points = cls.sampled(model, known if observations(known) else parts, model.scorer.rows)
        if encoding.class_weights:
            points.block = weigh_classes(encoding.class_weights, points.block)
        return points

    @classmethod
    def sampled(
        cls, model: Model, parts: Parts[Part], encode: Callable[[Parts[Part]], Rows]
    ) -> Points:
        sample = thinned(parts, min(MAX_ROWS, 10**8 // (8 * max(len(model.encoding.elements), 1))))
        points = cls(model, sample, encode, encode(sample).collect())
        with naming_bad_cells(sample):
            if not np.isfinite(points.scores).all():
                raise NotFinite
        return points

    def few(self, most: int = MAX_DOTS) -> Points:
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
        pick = np.zeros((1, self.model.parameters.shape[1]))
        pick[0, self.model.features.index(name) + 1] = 1
        return self.block.matvec(self.model.encoding.widen(pick))[0]


def axes(model: Model) -> list[str]:
    """The input columns, if all are numbers that are features as they stand; otherwise none."""
    if model.encoding.offset or model.encoding.absorbed:
        return []
    if model.encoding.width is not None:
        return model.features if model.encoding.width <= 2 else []
    names = [one.column for one in model.encoding.inputs]
    return names if len(names) <= 2 and set(names) <= set(model.features) else []


def scores_at(model: Model, columns: list[Array], theta: Array | None = None) -> Array:
    """The scores on a grid, given as one array for each of the model's `axes`."""
    matrix = None if model.encoding.width is None else Dense(np.column_stack(columns))
    part = Part(dict(zip(axes(model), columns, strict=True)), len(columns[0]), matrix=matrix)
    block = Block.unlabelled(training_matrix(model.encoding, part).ready())
    return to_host(block.scores(model.parameters if theta is None else theta))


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
    low, high = values.min(), values.max()
    pad = margin * (high - low) or 1.0
    return np.linspace(
        max(low - pad, low / 2) if low > 0 else low - pad, high + pad, count
    )  # logs stay defined
