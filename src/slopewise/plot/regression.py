"""The fit against the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.model.model import Model
from slopewise.plot.points import (
    Points,
    axes,
    observed,
    prediction_label,
    predictions,
    scores_at,
    spanning,
)
from slopewise.plot.style import ACCENT, FAINT, INK, canvas, colour, dots, legend, output_legend


def fit(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """With one input, the points and a line per output; otherwise predicted against actual."""
    points = Points.of(model, data, y).few()
    if len(axes(model)) == 1:
        return draw_lines(points, ax)[0]
    if model.loss_function().coupled:
        raise InputError("A softmax model has no fitted line. Use plot.regions or plot.confusion.")
    if model.classes:
        return _probability_histograms(points, model.classes, ax)
    return _predicted_against_actual(points, ax)


def _probability_histograms(points: Points, classes: Sequence[Any], ax: Axes | None) -> Axes:
    ax = canvas(ax, "Predicted probability by class", f"probability of {classes[1]}", "rows")
    probabilities = predictions(points.model, points.scores)[0]
    bins = np.linspace(0, 1, 26).tolist()
    entries = []
    for k, label in enumerate(classes):
        _, _, bars = ax.hist(probabilities[points.actual[0] == k], bins, color=colour(k), alpha=0.6)
        entries.append((bars, label))
    legend(ax, entries, loc="upper center")
    return ax


def _predicted_against_actual(points: Points, ax: Axes | None) -> Axes:
    model, targets = points.model, points.model.encoding.targets
    if len(targets) == 1:
        suffix = f" {targets[0].column}"
    else:
        suffix = ""
    ax = canvas(ax, "Predicted against actual", f"actual{suffix}", f"predicted{suffix}")
    actual, predicted = points.actual, predictions(model, points.scores)
    clouds = [dots(ax, actual[k], predicted[k], colour(k)) for k in range(len(actual))]
    if all(target.log and not target.plus_one for target in targets):
        ax.set(xscale="log", yscale="log")
    # The diagonal is given by two points among the data, since a slope fails on log scales.
    middle = actual.mean()
    nearby = 1.01 * middle or 1.0
    ax.axline((middle, middle), (nearby, nearby), color=INK, linewidth=1, linestyle="--")
    output_legend(ax, clouds, model.targets)
    return ax


def draw_lines(
    points: Points, ax: Axes | None, *, first_epochs: bool = True
) -> tuple[Axes, list[Any]]:
    """The rows and each output's line over the one input. Returns the axes and the lines.

    The last line of a run that diverged is far from the data, so its `first_epochs` are added.
    """
    model = points.model
    (column,) = axes(model)
    is_softmax = model.loss_function().coupled
    diverged = model.status == "diverged"
    if diverged:
        title = "The fit, which diverged"
    else:
        title = "The fit"
    ax = canvas(ax, title, column, prediction_label(model))

    x = points.column(column)
    grid = spanning(x, 200)
    actual = observed(model, points.actual)
    curves = predictions(model, scores_at(model, [grid]))
    lines, entries = [], []
    for k, curve in enumerate(curves):
        shown = np.full(len(x), True)
        if is_softmax:  # of many classes, each shows only its members
            shown = actual[k] == 1
        cloud = dots(ax, x[shown], actual[k][shown], colour(k))
        if len(curves) > 1:
            entries.append((cloud, model.outputs[k]))
        if len(x) > 600 and not model.classes:  # a line must stand out from a dense cloud
            lines += ax.plot(grid, curve, color=INK, linewidth=1.2)
        elif len(curves) > 1:
            lines += ax.plot(grid, curve, color=colour(k), linewidth=2)
        else:
            lines += ax.plot(grid, curve, color=ACCENT, linewidth=2)
    if diverged and first_epochs:
        low, high = spanning(actual, 2)
        margin = 3 * np.ptp(actual)
        ax.set_ylim(low - margin, high + margin)
        entries += _draw_first_epochs(ax, model, grid)
    legend(ax, entries)
    return ax, lines


def _draw_first_epochs(ax: Axes, model: Model, grid: Array) -> list[tuple[Any, str]]:
    """Four lines, each bolder than the last. Returns their entries for the legend."""
    entries = []
    for k, epoch in enumerate(model.history.steps[:4]):
        curve = predictions(model, scores_at(model, [grid], model.history.parameters[k]))[0]
        (line,) = ax.plot(grid, curve, color=ACCENT, alpha=0.3 + 0.2 * k, linewidth=1 + k / 2)
        entries.append((line, f"epoch {epoch}"))
    return entries


def residuals(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Actual less predicted, against predicted, on the scale that was fitted."""
    if model.classes:
        raise InputError("A classifier has no residuals to draw. Use plot.calibration.")
    points = Points.of(model, data, y).few()
    if len(model.targets) == 1:
        label = f"predicted {model.targets[0]}"
    else:
        label = "predicted"
    ax = canvas(ax, "Residuals", label, "actual − predicted")
    ax.axhline(0, color=FAINT, linewidth=1)
    fitted = model.loss_function().mean(points.scores)
    errors = points.block.y - fitted
    clouds = [dots(ax, fitted[k], errors[k], colour(k)) for k in range(len(fitted))]
    output_legend(ax, clouds, model.targets)
    return ax
