"""Pictures of a classifier."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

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
    across, up = (points.column(name) for name in names)
    canvas(ax, f"Predicted {model.targets[0]}", *names)
    x, z = np.meshgrid(spanning(across, GRID, 0.08), spanning(up, GRID, 0.08))
    tints = [(*to_rgb(colour(k)), 0.16) for k in range(len(classes))]
    areas, borders = (
        PathCollection([], facecolors=tints, linewidths=0),
        LineCollection([], colors=INK, linewidths=0.8),
    )
    for artist in (areas, borders):
        ax.add_collection(artist)

    tie = ax.text(
        0.5,
        0.5,
        "No boundary:\nthe classes are equally\nlikely everywhere.",
        transform=ax.transAxes,
        ha="center",
        va="center",
        color=INK,
    )

    def move(theta: Array) -> None:
        scores = scores_at(model, [x.ravel(), z.ravel()], theta)
        scores = np.vstack([0 * scores, scores]) if len(scores) == 1 else scores
        tied = bool(np.ptp(scores, axis=0).max() < TIED)
        tie.set_visible(tied)
        areas.set_visible(not tied)
        borders.set_visible(not tied)
        paths, edges = [], []
        for k in range(len(classes)):
            lead = (scores[k] - np.delete(scores, k, axis=0).max(axis=0)).reshape(x.shape)
            contours: Any = contour_generator(
                x, z, lead, fill_type="ChunkCombinedCode", line_type="Separate"
            )
            (corners,), (codes,) = contours.filled(0, np.inf)
            paths.append(Path(np.empty((0, 2)) if corners is None else corners, codes))
            edges += contours.lines(0)
        areas.set_paths(paths)
        borders.set_segments(edges)

    move(model.parameters)
    owns = (points.actual[0] == k for k in range(len(classes)))
    clouds = [dots(ax, across[own], up[own], colour(k), alpha=0.85) for k, own in enumerate(owns)]
    ax.set(xlim=(x.min(), x.max()), ylim=(z.min(), z.max()))
    legend(ax, list(zip(clouds, classes, strict=True)))
    return [areas, borders, *clouds, tie], move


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
    metrics = (
        (model.test_metrics or model.metrics)
        if data is None
        else model.evaluate(data, y, threshold=threshold)
    )
    counts = np.array(metrics["confusion"])
    held = ", held out" * (metrics is model.test_metrics)
    ax = canvas(
        ax, f"Confusion matrix (accuracy {metrics['accuracy']:.1%}{held})", "predicted", "actual"
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ax.imshow(shares, "Blues", vmin=0, vmax=1.15, aspect="auto")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if len(classes) <= MAX_LABELLED:
        names = [short(label, 18) for label in classes]
        tilted = sum(len(str(label)) + 2 for label in classes) > 55
        tilt: dict[str, Any] = {"rotation": 45, "ha": "right"} if tilted else {}
        ax.set_xticks(range(len(names)), names, **tilt, **plain())
        ax.set_yticks(range(len(names)), names, **plain())
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.6 else INK if count else FAINT
            ax.text(
                column,
                row,
                figure(count),
                ha="center",
                va="center",
                color=ink,
                fontsize=min(11, 90 / len(names)),
            )
    return ax


def against_the_rest(points: Points) -> Iterator[tuple[int, Array, Array, Array]]:
    """For the second of two classes, or each of more: its number, and with the rows from the
    surest down, their probabilities, and their weights as members and as others."""
    chances = points.model.scorer.probabilities(points.scores).T
    for k in range(len(chances) == 2, len(chances)):
        order = np.argsort(-chances[k])
        own, weights = points.actual[0, order] == k, points.weights[order]
        yield k, chances[k, order], weights * own, weights * ~own


def roc(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """True against false positives as the threshold moves, for each class against the rest."""
    classes, points = model.require_classes(), Points.of(model, data, y)
    ax = canvas(ax, "ROC curve", "false positive rate", "true positive rate")
    ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1, linestyle="--")
    entries = []
    for k, chance, own, others in against_the_rest(points):
        if own.any() and others.any():
            ends = np.append(np.diff(chance) != 0, True)  # tied rows move together
            false, true = (np.append(0, w.cumsum()[ends]) / w.sum() for w in (others, own))
            (line,) = ax.plot(false, true, color=colour(k * (len(classes) > 2)), linewidth=2)
            entries.append((line, f"{short(classes[k], 24)}, AUC {np.trapezoid(true, false):.3f}"))
    legend(ax, entries, loc="lower right")
    return ax


def calibration(model: Model, data: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """How often a class occurs among the rows given about the same probability of it."""
    classes, points = model.require_classes(), Points.of(model, data, y)
    ax = canvas(ax, "Calibration", "predicted probability", "share that are of the class")
    ax.plot([0, 1], [0, 1], color=FAINT, linewidth=1, linestyle="--")
    entries, count = [], 10 if len(points.block) >= 500 else 5
    for k, chance, own, others in against_the_rest(points):
        bins = np.minimum(chance * count, count - 1).astype(int)
        ink = colour(k * (len(classes) > 2))
        weight, hits, expected = (
            np.bincount(bins, w, count) for w in (own + others, own, chance * (own + others))
        )
        used = weight > 0
        x, share = expected[used] / weight[used], hits[used] / weight[used]
        entries.append((ax.plot(x, share, color=ink, linewidth=1)[0], classes[k]))
        ax.scatter(
            x,
            share,
            12 + 140 * np.sqrt(weight[used] / weight.sum()),
            color=ink,
            zorder=3,
            linewidths=0,
        )
    legend(ax, entries, loc="upper left")
    return ax
