"""`Model`, the result of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.encode.target import Label
from slopewise.errors import InputError, require_number
from slopewise.files import PathLike
from slopewise.model import scoring
from slopewise.model.record import Record
from slopewise.stats.inference import MAX_KEPT
from slopewise.stats.metrics.classification import decide
from slopewise.stats.metrics.results import Metrics

if TYPE_CHECKING:
    from slopewise.model.sections import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    """A fitted model: it predicts, scores, describes and saves itself."""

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


def load(path: PathLike) -> Model:
    """Open a model that `Model.save` wrote. The file is data, and nothing in it is ever run."""
    from slopewise.model.file import read

    return read(path, Model)
