"""What a model holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.data.split import Split
from slopewise.inference.results import Inference
from slopewise.losses import Loss, restored
from slopewise.metrics.results import Metrics
from slopewise.selection.path import Path
from slopewise.solve.outcome import Optimum, Status
from slopewise.terms.encoding import Encoding
from slopewise.terms.targets import Label


@dataclass(frozen=True, eq=False)
class History:
    """Item 0 is the start, and item i follows i steps or epochs."""

    cost: Array
    seconds: Array
    #: The steps whose parameters were kept: all of them, unless that would take too much room.
    steps: Array
    #: (kept steps, outputs, 1 + features), intercept first.
    parameters: Array
    #: Of a small descent in batches: the parameters at the start and after every update.
    updates: Array | None = None
    #: Of a descent with `test`: the cost of those rows, with NaN between the `steps`.
    test_cost: Array | None = None

    @property
    def coef(self) -> Array:
        return self._without_single_output()[..., 1:]

    @property
    def intercept(self) -> Array:
        return self._without_single_output()[..., 0]

    def _without_single_output(self) -> Array:
        """The parameters, without the axis of outputs if there is only one."""
        if self.parameters.shape[1] == 1:
            return self.parameters[:, 0]
        return self.parameters

    def __len__(self) -> int:
        return len(self.cost)


@dataclass(frozen=True)
class AppliedPenalty:
    """The penalty as it was applied, with the alpha that cross-validation chose if it was asked."""

    name: str
    alpha: float
    l1_ratio: float
    standardize: bool


class SmoothTerm(NamedTuple):
    """A spline (`curve`) or a random intercept (`pool`), as it was fitted to one target."""

    name: str
    target: str
    #: Its effective degrees of freedom.
    edf: float
    #: The standard deviation of its part of the training scores.
    importance: float
    #: Of a random intercept: the standard deviation of the effects of all levels, seen or not.
    spread: float | None


class FoldFit(NamedTuple):
    """The model that was fitted without the rows of one fold."""

    fold: int
    encoding: Encoding
    parameters: Array


@dataclass(frozen=True, eq=False)
class Validation:
    """Where `test_metrics` come from: a split of the table, or without one another table."""

    split: Split | None
    #: Whether only complete rows were scored.
    complete: bool
    #: For out-of-fold scores, the fit without each fold.
    fits: list[FoldFit]


@dataclass(frozen=True, eq=False, repr=False)
class Record:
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
    #: The objective: the mean loss and the penalty.
    cost: float
    status: Status
    #: How far the cost may be above the optimum's, relatively.
    gap: float
    notes: list[str]
    metrics: Metrics
    test_metrics: Metrics | None
    #: By position in `features`: the columns stored as 0, each with those that it repeats (−1 is
    #: the intercept, −2 the absorbed levels), and the columns that separate.
    redundant: dict[int, list[int]]
    separating: list[int]
    #: Each feature's standard deviation (of a sample, if there are many rows), to compare effects.
    spread: Array
    encoding: Encoding
    inference: Inference | None
    optimum: Optimum | None
    path: Path | None
    history: History
    validation: Validation | None = None
    #: The mean of each target as it was fitted, or the share of each class.
    target_mean: Array | None = None
    #: Each feature's mean, of the same rows as `spread`.
    means: Array | None = None
    smooths: tuple[SmoothTerm, ...] = ()

    def __post_init__(self) -> None:
        """Makes the arrays read-only, as a frozen class does for its fields."""
        for holder in (self, self.history, self.inference, self.optimum, self.path):
            if holder is None:
                continue
            for value in vars(holder).values():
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
        if self.inference is None:
            return None
        return _slopes(self.inference.std_err)

    @property
    def intercept_std_err(self) -> float | Array | None:
        if self.inference is None:
            return None
        return _intercepts(self.inference.std_err)

    @property
    def p_values(self) -> Array | None:
        """Two-sided, in the shape of `coef`. Where one is NaN, a note says why."""
        if self.inference is None:
            return None
        p_values = self.inference.p_values(self.parameters)
        return _slopes(np.where(self.penalised, np.nan, p_values))

    @property
    def penalised(self) -> Array:
        """Marks the parameters of curves and pools, which are tested only as whole terms."""
        marks = np.zeros(self.parameters.shape[1], bool)
        for smooth in self.encoding.smooths.values():
            marks[smooth.parameters] = True
        return marks

    @property
    def features(self) -> list[str]:
        return self.encoding.features

    @property
    def targets(self) -> list[str]:
        return [target.name for target in self.encoding.targets]

    @property
    def formula(self) -> str:
        return self.encoding.formula(self.has_intercept)

    @property
    def shows_intercept(self) -> bool:
        """With absorbed effects it is only their average, and has no error."""
        return self.has_intercept and not self.encoding.absorbed

    @property
    def outputs(self) -> list[str]:
        """What each row of `parameters` is for: a target, or a class of softmax."""
        if self.classes and self.loss_function().coupled:
            return [str(label) for label in self.classes]
        return self.targets

    def loss_function(self, output: int = 0) -> Loss:
        return restored(self.loss, self.loss_parameters, output)


def _slopes(parameters: Array) -> Array:
    """Of an (outputs, 1 + features) array. A single output loses that axis."""
    if len(parameters) == 1:
        return parameters[0, 1:]
    return parameters[:, 1:]


def _intercepts(parameters: Array) -> float | Array:
    if len(parameters) == 1:
        return float(parameters[0, 0])
    return parameters[:, 0]
