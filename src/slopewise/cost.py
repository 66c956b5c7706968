"""`Cost`: the cost as a function of the parameters, for work by hand."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.descent.settings import parameters
from slopewise.encode.blocks import naming_bad_cells
from slopewise.encode.prepare import open_dataset
from slopewise.errors import InputError, Notes, require_number
from slopewise.losses import Loss, as_loss
from slopewise.model.display.figures import figure
from slopewise.model.display.sections import Section, Summary
from slopewise.solve.design import Design
from slopewise.solve.exact import joint_loss, pose
from slopewise.solve.problem import Problem
from slopewise.spec.request import Request

#: `step` shows this many rows and columns.
MAX_ROWS, MAX_COLUMNS = 20, 6


class Update(Summary):
    """A table to print, with the new `coef` and `intercept`."""

    coef: Any
    intercept: Any


def _figures(values: Any) -> list[str]:
    return [figure(value + 0.0, 7) for value in values]


class Cost:
    """The mean loss on `X` and `y`, as PyTorch computes it and as `Descent` steps along it.

    Coefficients and intercepts have the shapes that a `Model` gives them; a number stands for all.
    With `intercept=False` the model has none, so its gradient is 0 and `step` leaves it at 0.
    """

    def __init__(
        self, X: Any, y: Any, loss: str | Loss = "auto", *, intercept: bool = True
    ) -> None:
        notes = Notes()
        with np.errstate(all="ignore"):
            dataset = open_dataset(X, Request(y, loss=as_loss(loss), intercept=intercept), notes)
            prepared = dataset.prepare(dataset.parts, notes)
            design = Design.of(
                prepared.rows, prepared.loss, prepared.intercept, 0, prepared.coupled
            )
            with naming_bad_cells(prepared.parts):
                design.moments  # noqa: B018  (a first pass, which shows any NaN)
            used = prepared.loss
            used = joint_loss(pose(design, used, None)) if used.needs_scale else used
        notes.emit(2)
        self._problem, self._features = Problem(design, used), prepared.encoding.features
        self._outputs = (
            list(map(str, prepared.classes or ()))
            if used.coupled
            else [t.name for t in prepared.encoding.targets]
        )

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

    def step(self, coef: Any, intercept: Any = 0.0, lr: float | None = None) -> Update:
        """One update by hand: each row's prediction, error and gradient, then the new weights."""
        if lr is None:
            raise InputError("A step needs a learning rate. Pass one, as in lr=0.01.")
        require_number("lr", lr, 0)
        problem, theta = self._problem, self._theta(coef, intercept)
        costs, gradient = problem.sums(theta)
        gradient, design = gradient / len(costs), problem.design
        shown = next(design.rows.scan(MAX_ROWS, None)).take(slice(MAX_ROWS)).moved()
        X, scores, loss = shown.X.dense(), shown.scores(theta), problem.loss
        slopes, means = loss.value_and_gradient(scores, shown.y)[1] / len(costs), loss.mean(scores)
        actual = 1.0 * (np.arange(len(theta))[:, None] == shown.y) if loss.coupled else shown.y
        names, sections = self._features[:MAX_COLUMNS], []
        updated = [(j, f"w({name})") for j, name in enumerate(names, 1)]
        if design.intercept:
            updated.append((0, "b"))
        for k, output in enumerate(self._outputs):
            rows = [*zip(names, X.T, strict=False), ("target", actual[k]), ("prediction", means[k])]
            rows.append(("error", means[k] - actual[k]))
            table = [("row", [*map(str, range(1, len(X) + 1)), "mean"])]
            table += [(name, [*_figures(values), ""]) for name, values in rows]
            lines = [f"The first {len(X)} of {design.count:,} rows."] * (len(X) < design.count)
            for j, name in updated:
                each = slopes[k] * (X[:, j - 1] if j else 1.0)
                mean = gradient[k, j]
                if abs(mean) < 10 * EPSILON * np.abs(each).max():  # the rows cancel, as by hand
                    mean = 0.0
                table.append((f"d/d{name}", _figures([*each, mean])))
                old, slope, new = _figures([theta[k, j], mean, theta[k, j] - lr * mean])
                lines.append(
                    f"{name} = {old} − {lr:g} × {f'({slope})' if slope[0] == '-' else slope} = "
                    f"{new}"
                )
            sections.append(
                Section.of("One update" + f" for {output}" * (len(theta) > 1), table, lines)
            )
        theta = theta - lr * gradient
        sections[-1].lines.append(
            f"The cost goes from {costs.mean():.7g} to {self._at(theta):.7g}."
        )
        update = Update(sections)
        update.coef, update.intercept = _split(theta, coef)
        return update

    def numerical_gradient(self, coef: Any, intercept: Any = 0.0) -> tuple[Any, Any]:
        """The same by central differences, as a check."""
        theta = self._theta(coef, intercept)
        sizes = np.append(1.0, np.sqrt(self._problem.design.moments[1]))
        reach = np.maximum(np.abs(theta) @ sizes, 1.0)  # each step moves the scores by a like share
        gradient = np.zeros_like(theta)
        for output, column in np.ndindex(theta.shape):
            if column == 0 and not self._problem.design.intercept:
                continue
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
