"""`Model`, the result of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.arrays import Array
from slopewise.encode.encoding import Encoding
from slopewise.encode.target import Label
from slopewise.errors import InputError, require_number
from slopewise.files import PathLike
from slopewise.losses import NAMED, Loss
from slopewise.model import scoring
from slopewise.solve.outcome import Status
from slopewise.stats.inference import MAX_KEPT, Inference
from slopewise.stats.metrics.classification import decide
from slopewise.stats.metrics.results import Metrics
from slopewise.stats.path import Path

if TYPE_CHECKING:
    from slopewise.model.sections import Summary


@dataclass(frozen=True, eq=False)
class History:
    """Item 0 is the start, and item i follows i steps or epochs."""

    cost: Array
    seconds: Array
    #: The steps whose parameters were kept: all of them, unless that would take too much room.
    steps: Array
    parameters: Array

    @property
    def coef(self) -> Array:
        return (
            self.parameters[:, 0, 1:] if self.parameters.shape[1] == 1 else self.parameters[..., 1:]
        )

    @property
    def intercept(self) -> Array:
        return (
            self.parameters[:, 0, 0] if self.parameters.shape[1] == 1 else self.parameters[..., 0]
        )

    def __len__(self) -> int:
        return len(self.cost)


@dataclass(frozen=True)
class AppliedPenalty:
    """The penalty as it was applied, with the alpha that cross-validation chose if it was asked."""

    name: str
    alpha: float
    l1_ratio: float
    standardize: bool


@dataclass(frozen=True, eq=False)
class Optimum:
    """The exact fit, which a descent is measured against."""

    cost: float
    parameters: Array


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Immutable, and without any training rows. Coefficients are in the data's own units."""

    loss: str
    #: The quantile, Tweedie's power, or Huber's threshold for each target.
    loss_parameters: list[float]
    penalty: AppliedPenalty | None
    has_intercept: bool
    classes: list[Label] | None
    #: (outputs, 1 + features), intercept first.
    parameters: Array
    rows: int
    cost: float
    status: Status
    gap: float
    notes: list[str]
    metrics: Metrics
    test_metrics: Metrics | None
    #: By position in `features`: the columns stored as 0, each with those that it repeats (−1 is
    #: the intercept), and the columns that separate.
    redundant: dict[int, list[int]]
    separating: list[int]
    #: Each feature's standard deviation (of a sample, if there are many rows), to compare effects.
    spread: Array
    encoding: Encoding
    inference: Inference | None
    optimum: Optimum | None
    path: Path | None
    history: History

    def __post_init__(self) -> None:
        for record in (self, self.history, self.inference, self.optimum, self.path):
            for value in vars(record).values() if record is not None else ():
                if type(value) is np.ndarray:
                    value.setflags(write=False)

    @property
    def coef(self) -> Array:
        return _slopes(self.parameters)

    @property
    def intercept(self) -> float | Array:
        return _intercepts(self.parameters)

    @property
    def std_err(self) -> Array | None:
        return _slopes(self.inference.std_err) if self.inference else None

    @property
    def intercept_std_err(self) -> float | Array | None:
        return _intercepts(self.inference.std_err) if self.inference else None

    @property
    def p_values(self) -> Array | None:
        """Two-sided, in the shape of `coef`. NaN for redundant and separating columns."""
        return _slopes(self.inference.p_values(self.parameters)) if self.inference else None

    @property
    def features(self) -> list[str]:
        return self.encoding.features

    @property
    def targets(self) -> list[str]:
        return [target.name for target in self.encoding.targets]

    def loss_function(self, output: int = 0) -> Loss:
        kind = NAMED[self.loss]
        return kind(*self.loss_parameters[output * kind.per_target :][:1])

    @cached_property
    def scorer(self) -> scoring.Scorer:
        return scoring.Scorer(self.encoding, self.parameters, self.loss_function(), self.classes)

    def predict(self, data: Any, *, threshold: float | None = None, offset: Any = None) -> Any:
        """One prediction for each row, in order: a class, a number, or a number for each target.

        With two classes, the second is chosen where its probability is at least `threshold`.
        A model with an offset reads it from the data, unless it is given here.
        """
        scorer = self.scorer
        scorer.check_threshold(threshold)
        if self.classes:
            return scorer.apply(data, lambda s: scorer.labels(decide(s, threshold)), offset)
        return scorer.apply(data, scorer.values, offset)

    def predict_proba(self, data: Any, *, offset: Any = None) -> Any:
        """(rows, classes), in the order of `classes`."""
        self.require_classes()
        return self.scorer.apply(data, self.scorer.probabilities, offset)

    def require_classes(self) -> list[Label]:
        if not self.classes:
            raise InputError(
                f"This needs a model of classes, and this one has the {self.loss} loss."
            )
        return self.classes

    def predict_interval(
        self, data: Any, level: float = 0.95, *, offset: Any = None
    ) -> tuple[Any, Any]:
        """The lower and upper ends between which a new row's target falls with chance `level`."""
        scorer = self.interval_scorer(level)
        ends = scorer.apply(data, scorer.interval, offset)
        return ends[..., 0], ends[..., 1]

    def interval_scorer(self, level: float) -> scoring.IntervalScorer:
        require_number("The interval's level", level, 0, 1)
        inference = self.inference
        if inference is None or inference.covariance_root is None:
            raise InputError(
                "Prediction intervals need an exact, unpenalised least squares fit with standard "
                f"errors and at most {MAX_KEPT:,} features. For other fits, fit two quantiles."
            )
        noise = np.array([one.residual_sd for one in inference.statistics], float)
        return scoring.IntervalScorer(
            self.scorer, inference.covariance_root, noise, inference.critical(level)
        )

    def evaluate(
        self, data: Any, y: Any = None, *, weights: Any = None, offset: Any = None,
        threshold: float | None = None,
    ) -> Metrics:  # fmt: skip
        """The metrics on labelled data. The row columns are found by name unless given."""
        self.scorer.check_threshold(threshold)
        return self.scorer.evaluate(data, y, weights, offset, threshold)

    def summary(self) -> Summary:
        """Text for a terminal, which a notebook shows as tables."""
        from slopewise.model.summary import summarise

        return summarise(self)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. An existing file is replaced only by a complete one."""
        from slopewise.model.file import save

        save(self, path)

    def __repr__(self) -> str:
        return (
            f"<slopewise.Model: {self.loss} loss, {', '.join(self.targets)} from "
            f"{self.parameters.shape[1] - 1} features, {self.status}, cost {self.cost:.6g}>"
        )


def _slopes(table: Array) -> Array:
    return table[0, 1:] if len(table) == 1 else table[:, 1:]


def _intercepts(table: Array) -> float | Array:
    return float(table[0, 0]) if len(table) == 1 else table[:, 0]
