"""`Cost`: the cost as a function of the parameters, for work by hand."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.descent.settings import parameters
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.prepare import open_dataset
from slopewise.encode.request import Request
from slopewise.errors import Notes
from slopewise.losses import Loss, as_loss
from slopewise.solve.design import Design
from slopewise.solve.exact import joint_loss, pose
from slopewise.solve.problem import Problem


class Cost:
    """The mean loss on `X` and `y`, as PyTorch computes it and as `Descent` steps along it.

    Coefficients and intercepts have the shapes that a `Model` gives them; a number stands for all.
    """

    def __init__(self, X: Any, y: Any, loss: str | Loss = "auto") -> None:
        notes = Notes()
        with np.errstate(all="ignore"):
            dataset = open_dataset(X, Request(y, loss=as_loss(loss)), notes)
            prepared = dataset.prepare(dataset.parts, notes)
            design = Design.of(prepared.rows, prepared.loss, True, 0, prepared.coupled)
            with naming_bad_cells(prepared.parts):
                design.moments  # noqa: B018  (a first pass, which shows any NaN)
            used = prepared.loss
            used = joint_loss(pose(design, used, None)) if used.needs_scale else used
        notes.emit(2)
        self._problem = Problem(design, used)

    def _theta(self, coef: Any, intercept: Any) -> Array:
        return parameters((coef, intercept), self._problem.design)

    def _at(self, theta: Array) -> float:
        return float(self._problem.costs(theta).mean())

    def __call__(self, coef: Any, intercept: Any = 0.0) -> float:
        return self._at(self._theta(coef, intercept))

    def gradient(self, coef: Any, intercept: Any = 0.0) -> tuple[Any, Any]:
        """The derivatives in the coefficients and in the intercept."""
        costs, gradient = self._problem.sums(self._theta(coef, intercept))
        return _split(gradient / len(costs), coef)

    def numerical_gradient(self, coef: Any, intercept: Any = 0.0) -> tuple[Any, Any]:
        """The same by central differences, as a check."""
        theta = self._theta(coef, intercept)
        sizes = np.append(1.0, np.sqrt(self._problem.design.moments[1]))
        reach = np.maximum(np.abs(theta) @ sizes, 1.0)  # each step moves the scores by a like share
        gradient = np.empty_like(theta)
        for output, column in np.ndindex(theta.shape):
            step = np.zeros_like(theta)
            step[output, column] = size = np.cbrt(EPSILON) * reach[output] / (sizes[column] or 1.0)
            gradient[output, column] = (self._at(theta + step) - self._at(theta - step)) / (
                2 * size
            )
        return _split(gradient, coef)


def _split(gradient: Array, coef: Any) -> tuple[Any, Any]:
    if len(gradient) > 1:
        return gradient[:, 1:], gradient[:, 0]
    single = np.ndim(coef) == 0 and gradient.shape[1] == 2
    return float(gradient[0, 1]) if single else gradient[0, 1:], float(gradient[0, 0])
