"""The fit against the data."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.errors import InputError
from slopewise.model.model import Model
from slopewise.plot.points import Points, axes, predictions, scores_at, spanning
from slopewise.plot.style import FAINT, INK, canvas, colour, dots, legend


def fit(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """With one input, the points and a line per output; otherwise predicted against actual."""
    points = Points.of(model, data, y).few()
    if len(axes(model)) == 1:
        return draw_lines(points, ax)[0]
    if model.loss_function().coupled:
        raise InputError("A softmax model has no fitted line. Use plot.regions or plot.confusion.")
    if model.classes:
        ax = canvas(
            ax, "Predicted probability by class", f"probability of {model.classes[1]}", "rows"
        )
        chance, label = predictions(model, points.scores)[0], points.actual[0]
        bins = np.linspace(0, 1, 26).tolist()
        bars = [ax.hist(chance[label == k], bins, color=colour(k), alpha=0.6)[2] for k in (0, 1)]
        legend(ax, list(zip(bars, model.classes, strict=True)), loc="upper center")
        return ax
    what = f" {model.encoding.targets[0].column}" * (len(model.targets) == 1)
    ax = canvas(ax, "Predicted against actual", f"actual{what}", f"predicted{what}")
    pairs = zip(points.actual, predictions(model, points.scores), strict=True)
    clouds = [dots(ax, *pair, colour(k)) for k, pair in enumerate(pairs)]
    if all(target.log and not target.plus_one for target in model.encoding.targets):
        ax.set(xscale="log", yscale="log")
    middle = points.actual.mean()
    ends = (middle, middle), (1.01 * middle or 1.0,) * 2
    ax.axline(*ends, color=INK, linewidth=1, linestyle="--")
    legend(ax, list(zip(clouds, model.targets, strict=True)) * (len(clouds) > 1))
    return ax


def draw_lines(
    points: Points, ax: Axes | None, first_epochs: bool = True
) -> tuple[Axes, list[Any]]:
    model = points.model
    (name,), names = axes(model), model.outputs
    x = points.column(name)
    grid, actual = spanning(x, 200), points.actual
    if model.loss_function().coupled:
        actual, what = np.arange(len(names))[:, None] == actual, "probability"
    elif model.classes:
        what = f"probability of {model.classes[1]}"
    else:
        what = ", ".join(target.column for target in model.encoding.targets)
    ax = canvas(ax, "The fit" + ", which diverged" * (model.status == "diverged"), name, what)
    lines = []
    for k, curve in enumerate(predictions(model, scores_at(model, [grid]))):
        shown = actual[k] if model.loss_function().coupled else slice(None)
        dots(ax, x[shown], actual[k][shown] * 1.0, colour(k))
        dark = len(x) > 600 and not model.classes  # a line must stand out from a dense cloud
        lines += ax.plot(
            grid,
            curve,
            color=INK if dark else colour(k if len(names) > 1 else 5),
            linewidth=1.2 if dark else 2,
        )
    entries: list[Any] = list(zip(ax.collections[-len(names) :], names, strict=True)) * (
        len(names) > 1
    )
    if (
        model.status == "diverged" and first_epochs
    ):  # its last line is far from the data, so show its first ones
        ax.set_ylim(*spanning(actual * 1.0, 2, 0.04) + 3 * np.ptp(actual * 1.0) * np.array([-1, 1]))
        past = model.history
        for k, (epoch, theta) in enumerate(zip(past.steps[:4], past.parameters, strict=False)):
            curve = predictions(model, scores_at(model, [grid], theta))[0]
            (line,) = ax.plot(
                grid, curve, color=colour(5), alpha=0.3 + 0.2 * k, linewidth=1 + k / 2
            )
            entries.append((line, f"epoch {epoch}"))
    legend(ax, entries)
    return ax, lines


def residuals(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Actual less predicted, against predicted, on the scale that was fitted."""
    if model.classes:
        raise InputError("A classifier has no residuals to draw. Use plot.calibration.")
    points = Points.of(model, data, y).few()
    what = f" {model.targets[0]}" * (len(model.targets) == 1)
    ax = canvas(ax, "Residuals", f"predicted{what}", "actual − predicted")
    ax.axhline(0, color=FAINT, linewidth=1)
    pairs = zip(model.loss_function().mean(points.scores), points.block.y, strict=True)
    clouds = [
        dots(ax, fitted, actual - fitted, colour(k)) for k, (fitted, actual) in enumerate(pairs)
    ]
    legend(ax, list(zip(clouds, model.targets, strict=True)) * (len(clouds) > 1))
    return ax
