"""`Model`, the result of a fit."""

from __future__ import annotations

__lazy_modules__ = [
    "slopewise.analysis.anova",
    "slopewise.analysis.contrasts",
    "slopewise.analysis.contributions",
    "slopewise.analysis.diagnostics",
    "slopewise.analysis.effects",
    "slopewise.analysis.intervals",
    "slopewise.analysis.margins",
]

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slopewise.analysis import contrasts, contributions, estimates, scoring
from slopewise.analysis.anova import anova
from slopewise.analysis.diagnostics import diagnose
from slopewise.analysis.effects import effects
from slopewise.analysis.intervals import IntervalScorer
from slopewise.analysis.margins import margins
from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.files import PathLike
from slopewise.metrics.results import Metrics
from slopewise.model.absorbed import listed
from slopewise.terms.targets import Label

if TYPE_CHECKING:
    import polars as pl

    from slopewise.model.display.sections import Summary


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
        if not self.classes:
            return scorer.apply(data, scorer.values, offset=offset)

        def to_labels(scores: Array) -> Array:
            class_numbers = scorer.loss.classify(scores, threshold)
            return scorer.labels(class_numbers)

        return scorer.apply(data, to_labels, offset=offset)

    def predict_proba(self, data: Any, *, offset: Any = None) -> Any:
        """(rows, classes), in the order of `classes`."""
        self.require_classes()
        return self.scorer.apply(data, self.scorer.probabilities, offset=offset)

    def require_classes(self) -> list[Label]:
        if not self.classes:
            raise InputError(
                f"This needs a model of classes, and this one has the {self.loss} loss."
            )
        return self.classes

    def predict_interval(
        self,
        data: Any,
        level: float = 0.95,
        *,
        kind: str = "prediction",
        offset: Any = None,
        weights: Any = None,
    ) -> tuple[Any, Any]:
        """The lower and upper ends between which a new row's target falls with chance `level`.

        `kind="mean"` gives the band of the prediction itself; for classes, of their probabilities.
        The ends are NaN for a row of a kind that training had too few of.
        """
        scorer = IntervalScorer(self, level=level, kind=kind)
        if weights is not None and not scorer.weighed:
            raise InputError("Only the prediction interval of a weighted fit takes weights.")
        ends = scorer.apply(data, scorer.interval, offset=offset, weights=weights)
        return ends[..., 0], ends[..., 1]

    def evaluate(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
        threshold: float | None = None,
    ) -> Metrics:
        """The metrics on labelled data. The row columns are found by name unless given."""
        self.scorer.check_threshold(threshold)
        return self.scorer.evaluate(
            data, threshold, y=y, weights=weights, counts=counts, offset=offset
        )

    def table(self, exponentiate: bool = False, level: float = 0.95) -> pl.DataFrame:
        """A row for each coefficient. `exponentiate` makes ratios of the estimate and its ends."""
        return estimates.table(self, exponentiate=exponentiate, level=level)

    @property
    def covariance(self) -> Array:
        """Of the coefficients, in the order of `table`. With several outputs, a matrix for each."""
        return estimates.covariance(self)

    def contrast(self, weights: Any, level: float = 0.95) -> contrasts.Contrast:
        """Test that a sum such as {"region=south": 1, "region=west": -1} is 0, or a list of them.

        With several outputs, each key is (output, term).
        """
        return contrasts.contrast(self, weights, level)

    def anova(self, type: int = 2) -> pl.DataFrame:
        """A Wald test of each term, of type 2 or 3, under the model's own standard errors."""
        return anova(self, type)

    @property
    def statistics(self) -> dict[str, Any]:
        """Figures about the whole fit, such as `aic`. With several targets, an array of each."""
        return estimates.statistics(self)

    def margins(
        self,
        data: Any,
        column: str,
        by: Any = None,
        at: Any = None,
        *,
        level: float = 0.95,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
    ) -> pl.DataFrame:
        """Adjusted means: the mean prediction with `column` set to each of its levels, or to each
        value in `at`, within each group of `by`."""
        beside = {"weights": weights, "counts": counts, "offset": offset}
        return margins(self, data, column, by=by, at=at, level=level, **beside)

    def effects(
        self,
        data: Any,
        columns: Any = None,
        by: Any = None,
        *,
        ratio: bool = False,
        pairs: bool = False,
        level: float = 0.95,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
    ) -> pl.DataFrame:
        """The average marginal effect of each column: a number's slope, or the change from the
        first level to each other one, and from 0 to 1 where a column holds nothing else.

        `by` averages within groups. `ratio` divides the mean predictions, for a number after a
        rise of 1. `pairs` compares all pairs of levels, with Tukey's adjustment.
        """
        beside = {"weights": weights, "counts": counts, "offset": offset}
        return effects(
            self, data, columns=columns, by=by, ratio=ratio, pairs=pairs, level=level, **beside
        )

    def explain(self, data: Any, *, offset: Any = None) -> pl.DataFrame:
        """For each row: `base`, and what each column or pair adds to it. They sum to its score,
        which under a log link or for classes is the logarithm of the prediction or of the odds."""
        return contributions.explain(self, data, offset)

    def importance(
        self, data: Any, *, weights: Any = None, counts: Any = None, offset: Any = None
    ) -> pl.DataFrame:
        """For each column or pair, the standard deviation of what it adds to the score."""
        return contributions.importance(self, data, weights=weights, counts=counts, offset=offset)

    def absorbed(self) -> pl.DataFrame:
        """The `effect` of each `level` of each absorbed `column`, with its training `rows`."""
        return listed(self)

    def diagnose(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        offset: Any = None,
    ) -> pl.DataFrame:
        """For each training row: its fitted value, residual, leverage and Cook's distance."""
        return diagnose(self, data, y=y, weights=weights, counts=counts, offset=offset)

    def summary(self) -> Summary:
        """Text for a terminal, which a notebook shows as tables."""
        from slopewise.model.display.summary import summarise

        return summarise(self)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. An existing file is replaced only by a complete one."""
        from slopewise.model.file import save

        save(self, path)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        feature_count = self.parameters.shape[1] - 1
        return (
            f"<slopewise.Model: {self.loss} loss, {', '.join(self.targets)} from "
            f"{feature_count} features, {self.status}, cost {self.cost:.6g}>"
        )


def load(path: PathLike) -> Model:
    """Open a model that `Model.save` wrote. The file is data, and nothing in it is ever run."""
    from slopewise.model.file import read

    return read(path, Model)
