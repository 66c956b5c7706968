"""`Cost`: the cost as a function of the parameters, for work by hand."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.arrays import EPSILON, Array
from slopewise.data.block import Block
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
    return [figure(value + 0.0, 7) for value in values]  # adding 0 turns −0 into 0


def _update_equation(name: str, value: float, lr: float, gradient: float) -> str:
    """Such as "b = 0 − 0.01 × (-4) = 0.04"."""
    old, slope, new = _figures([value, gradient, value - lr * gradient])
    if gradient < 0:
        slope = f"({slope})"
    return f"{name} = {old} − {lr:g} × {slope} = {new}"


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
                prepared.rows,
                prepared.loss,
                intercept=prepared.intercept,
                seed=0,
                classes=prepared.coupled,
            )
            with naming_bad_cells(prepared.parts):
                design.moments  # noqa: B018  (a first pass, which shows any NaN)
            fitted_loss = prepared.loss
            if fitted_loss.needs_scale:
                fitted_loss = joint_loss(pose(design, fitted_loss, penalty=None))
        notes.emit(2)
        self._problem = Problem(design, fitted_loss)
        self._features = prepared.encoding.features
        if fitted_loss.coupled:
            self._outputs = [str(label) for label in prepared.classes or ()]
        else:
            self._outputs = [target.name for target in prepared.encoding.targets]

    def _theta(self, coef: Any, intercept: Any) -> Array:
        return parameters((coef, intercept), self._problem.design)

    def _cost_at(self, theta: Array) -> float:
        return float(self._problem.costs(theta).mean())

    def __call__(self, coef: Any, intercept: Any = 0.0) -> float:
        return self._cost_at(self._theta(coef, intercept))

    def gradient(self, coef: Any, intercept: Any = 0.0) -> tuple[Any, Any]:
        """The derivatives in the coefficients and in the intercept."""
        target_costs, summed_gradient = self._problem.sums(self._theta(coef, intercept))
        return _split(summed_gradient / len(target_costs), like=coef)

    def step(self, coef: Any, intercept: Any = 0.0, lr: float | None = None) -> Update:
        """One update by hand: each row's prediction, error and gradient, then the new weights."""
        if lr is None:
            raise InputError("A step needs a learning rate. Pass one, as in lr=0.01.")
        require_number("lr", lr, 0)
        theta = self._theta(coef, intercept)
        target_costs, summed_gradient = self._problem.sums(theta)
        gradient = summed_gradient / len(target_costs)
        new_theta = theta - lr * gradient

        first_block = next(self._problem.design.rows.scan(MAX_ROWS, None))
        shown = first_block.take(slice(MAX_ROWS)).moved()
        sections = [
            self._worked_update(shown, output, theta, gradient, lr) for output in range(len(theta))
        ]
        sections[-1].lines.append(
            f"The cost goes from {target_costs.mean():.7g} to {self._cost_at(new_theta):.7g}."
        )
        update = Update(sections)
        update.coef, update.intercept = _split(new_theta, like=coef)
        return update

    def _worked_update(
        self, shown: Block, output: int, theta: Array, gradient: Array, lr: float
    ) -> Section:
        """For one output, a table of the `shown` rows and an equation for each parameter."""
        design, loss = self._problem.design, self._problem.loss
        X = shown.X.dense()
        scores = shown.scores(theta)
        prediction = loss.mean(scores)[output]
        slopes = loss.value_and_gradient(scores, shown.y)[1][output]
        if loss.coupled:
            target = (shown.y[0] == output).astype(float)
        else:
            target = shown.y[output]
            slopes = slopes / len(theta)  # the cost is a mean over the targets

        features = self._features[:MAX_COLUMNS]
        columns = list(zip(features, X.T, strict=False))
        columns += [("target", target), ("prediction", prediction), ("error", prediction - target)]
        row_numbers = [str(row + 1) for row in range(len(X))]
        table = [("row", [*row_numbers, "mean"])]
        table += [(name, [*_figures(values), ""]) for name, values in columns]
        lines = []
        if len(X) < design.count:
            lines.append(f"The first {len(X)} of {design.count:,} rows.")

        # Each parameter's name, its index in theta, and each row's derivative in it.
        derivatives = [(f"w({name})", j + 1, slopes * X[:, j]) for j, name in enumerate(features)]
        if design.intercept:
            derivatives.append(("b", 0, slopes))
        for name, index, by_row in derivatives:
            mean = gradient[output, index]
            if abs(mean) < 10 * EPSILON * np.abs(by_row).max():  # the rows cancel, as by hand
                mean = 0.0
            table.append((f"d/d{name}", _figures([*by_row, mean])))
            lines.append(_update_equation(name, theta[output, index], lr, mean))
        title = "One update"
        if len(theta) > 1:
            title += f" for {self._outputs[output]}"
        return Section.of(title, table, lines)

    def numerical_gradient(self, coef: Any, intercept: Any = 0.0) -> tuple[Any, Any]:
        """The same by central differences, (f(θ + h) − f(θ − h)) / 2h, as a check."""
        design = self._problem.design
        theta = self._theta(coef, intercept)
        column_sizes = np.append(1.0, np.sqrt(design.moments[1]))
        score_sizes = np.maximum(np.abs(theta) @ column_sizes, 1.0)
        gradient = np.zeros_like(theta)
        for output, column in np.ndindex(theta.shape):
            if column == 0 and not design.intercept:
                continue
            # Moving the scores by ∛ε of their size balances rounding against truncation.
            h = np.cbrt(EPSILON) * score_sizes[output] / (column_sizes[column] or 1.0)
            step = np.zeros_like(theta)
            step[output, column] = h
            difference = self._cost_at(theta + step) - self._cost_at(theta - step)
            gradient[output, column] = difference / (2 * h)
        return _split(gradient, like=coef)


def _split(theta: Array, *, like: Any) -> tuple[Any, Any]:
    """The coefficients and the intercept. A lone coefficient is a number if `like` is one."""
    if len(theta) > 1:
        return theta[:, 1:], theta[:, 0]
    coef, intercept = theta[0, 1:], float(theta[0, 0])
    if np.ndim(like) == 0 and len(coef) == 1:
        return float(coef[0]), intercept
    return coef, intercept
