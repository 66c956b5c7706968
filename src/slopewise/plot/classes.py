"""Pictures of a classifier."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from matplotlib.path import Path

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.model.display.figures import figure
from slopewise.model.model import Model
from slopewise.plot.points import Points, axes, scores_at, spanning
from slopewise.plot.style import FAINT, INK, canvas, colour, dots, legend, plain, short

GRID = 160
#: A confusion matrix of more classes has no room for its names and counts.
MAX_LABELLED = 30
#: Scores that differ by less than this give the same probabilities, but for rounding.
TIED = 1e-9


def regions(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Where each class is predicted, over a model's two number columns, with the rows on top."""
    model.require_classes()
    if len(axes(model)) != 2:
        raise InputError(
            "Regions need a model of exactly two number columns. Choose two with features."
        )
    ax = canvas(ax, "", "", "")
    draw_regions(Points.of(model, data, y).few(), ax)
    return ax


def draw_regions(points: Points, ax: Axes) -> tuple[list[Any], Callable[[Array], None]]:
    """The artists from the back to the front, and a function that gives them other parameters."""
    model = points.model
    classes, names = model.require_classes(), axes(model)
    x, y = (points.column(name) for name in names)
    canvas(ax, f"Predicted {model.targets[0]}", *names)
    grid_x, grid_y = np.meshgrid(spanning(x, GRID, margin=0.08), spanning(y, GRID, margin=0.08))
    tints = [(*to_rgb(colour(k)), 0.16) for k in range(len(classes))]
    areas = PathCollection([], facecolors=tints, linewidths=0)
    borders = LineCollection([], colors=INK, linewidths=0.8)
    ax.add_collection(areas)
    ax.add_collection(borders)
    message = "No boundary:\nthe classes are equally\nlikely everywhere."
    tie = ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=INK)

    def move(theta: Array) -> None:
        scores = scores_at(model, [grid_x.ravel(), grid_y.ravel()], theta)
        if len(scores) == 1:  # the first of two classes has the score 0
            scores = np.vstack([np.zeros_like(scores), scores])
        tied = bool(np.ptp(scores, axis=0).max() < TIED)
        tie.set_visible(tied)
        areas.set_visible(not tied)
        borders.set_visible(not tied)
        outlines, boundaries = _decision_regions(grid_x, grid_y, scores)
        areas.set_paths(outlines)
        borders.set_segments(boundaries)

    move(model.parameters)
    clouds = []
    for k in range(len(classes)):
        members = points.actual[0] == k
        clouds.append(dots(ax, x[members], y[members], colour(k), alpha=0.85))
    ax.set(xlim=(grid_x.min(), grid_x.max()), ylim=(grid_y.min(), grid_y.max()))
    legend(ax, list(zip(clouds, classes, strict=True)))
    return [areas, borders, *clouds, tie], move


def _decision_regions(x: Array, y: Array, scores: Array) -> tuple[list[Path], list[Array]]:
    """For each class, the area of the grid where its score is highest; and all their boundaries."""
    areas, boundaries = [], []
    for k in range(len(scores)):
        best_other = np.delete(scores, k, axis=0).max(axis=0)
        margin = (scores[k] - best_other).reshape(x.shape)
        contours: Any = contour_generator(
            x, y, margin, fill_type="ChunkCombinedCode", line_type="Separate"
        )
        (vertices,), (codes,) = contours.filled(0, np.inf)
        if vertices is None:  # the class is predicted nowhere
            vertices = np.empty((0, 2))
        areas.append(Path(vertices, codes))
        boundaries += contours.lines(0)
    return areas, boundaries


def confusion(
    model: Model,
    data: Any = None,
    y: Any = None,
    *,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Actual against predicted classes: on `data`, or else on the held-out or training rows."""
    classes = model.require_classes()
    if data is None and threshold is not None:
        raise InputError("A threshold needs rows to apply to. Pass the data.")
    if data is None:
        metrics = model.test_metrics or model.metrics
    else:
        metrics = model.evaluate(data, y, threshold=threshold)
    accuracy = f"accuracy {metrics['accuracy']:.1%}"
    if metrics is model.test_metrics:
        accuracy += ", held out"
    ax = canvas(ax, f"Confusion matrix ({accuracy})", "predicted", "actual")
    counts = np.array(metrics["confusion"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ax.imshow(shares, "Blues", vmin=0, vmax=1.15, aspect="auto")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if len(classes) <= MAX_LABELLED:
        _label_confusion(ax, classes, counts, shares)
    return ax


def _label_confusion(ax: Axes, classes: Sequence[Any], counts: Array, shares: Array) -> None:
    names = [short(label, 18) for label in classes]
    tilt: dict[str, Any] = {}
    if sum(len(str(label)) + 2 for label in classes) > 55:  # too long to stand side by side
        tilt = {"rotation": 45, "ha": "right"}
    ax.set_xticks(range(len(names)), names, **tilt, **plain())
    ax.set_yticks(range(len(names)), names, **plain())
    fontsize = min(11, 90 / len(names))
    for (row, column), count in np.ndenumerate(counts):
        if shares[row, column] > 0.6:
            color = "white"
        elif count:
            color = INK
        else:
            color = FAINT
        ax.text(
            column, row, figure(count), ha="center", va="center", color=color, fontsize=fontsize
        )


class OneVsRest(NamedTuple):
    """One class against all others, with the rows in descending order of its probability."""

    label: Any
    color: str
    probabilities: Array
    #: Each row's weight if it is of the class, and if it is not; otherwise 0.
    positives: Array
    negatives: Array


def one_vs_rest(points: Points) -> Iterator[OneVsRest]:
    """For the second of two classes, or for each of more."""
    classes = points.model.require_classes()
    probabilities = points.model.scorer.probabilities(points.scores).T
    shown = list(range(len(classes)))
    if len(classes) == 2:
        shown = [1]
    for position, k in enumerate(shown):
        order = np.argsort(-probabilities[k])
        is_member = points.actual[0, order] == k
        weights = points.weights[order]
        positives = np.where(is_member, weights, 0.0)
        negatives = np.where(is_member, 0.0, weights)
        yield OneVsRest(classes[k], colour(position), probabilities[k, order], positives, negatives)


def roc(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """True against false positives as the threshold moves, for each class against the rest."""
    model.require_classes()
    points = Points.of(model, data, y)
    ax = canvas(ax, "ROC curve", "false positive rate", "true positive rate")
    ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1, linestyle="--")
    entries = []
    for label, color, probabilities, positives, negatives in one_vs_rest(points):
        if not (positives.any() and negatives.any()):
            continue
        last_of_tie = np.append(np.diff(probabilities) != 0, True)  # tied rows move together
        false_rate = np.append(0, negatives.cumsum()[last_of_tie]) / negatives.sum()
        true_rate = np.append(0, positives.cumsum()[last_of_tie]) / positives.sum()
        (line,) = ax.plot(false_rate, true_rate, color=color, linewidth=2)
        area = np.trapezoid(true_rate, false_rate)
        entries.append((line, f"{short(label, 24)}, AUC {area:.3f}"))
    legend(ax, entries, loc="lower right")
    return ax


def calibration(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """How often a class occurs among the rows given about the same probability of it."""
    model.require_classes()
    points = Points.of(model, data, y)
    ax = canvas(ax, "Calibration", "predicted probability", "share that are of the class")
    ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1, linestyle="--")
    if len(points.block) >= 500:
        bin_count = 10
    else:
        bin_count = 5
    entries = []
    for label, color, probabilities, positives, negatives in one_vs_rest(points):
        bins = np.minimum(probabilities * bin_count, bin_count - 1).astype(int)
        weights = positives + negatives
        bin_weights = np.bincount(bins, weights)
        used = bin_weights > 0
        predicted = np.bincount(bins, probabilities * weights)[used] / bin_weights[used]
        observed = np.bincount(bins, positives)[used] / bin_weights[used]
        (line,) = ax.plot(predicted, observed, color=color, linewidth=1)
        entries.append((line, label))
        sizes = 12 + 140 * np.sqrt(bin_weights[used] / bin_weights.sum())
        ax.scatter(predicted, observed, sizes, color=color, zorder=3, linewidths=0)
    legend(ax, entries, loc="upper left")
    return ax
