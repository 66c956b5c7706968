"""The contour map of a cost, with its labels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path

from slopewise.arrays import Array
from slopewise.descent.landscape import Mesh
from slopewise.model.display.figures import figure
from slopewise.plot.style import colour

#: As shares of the window: a label's distance from the frame and from other labels, and the
#: smallest contour that gets one.
FRAME_MARGIN, LABEL_DISTANCE, MIN_EXTENT = 0.05, 0.11, 0.1


def with_equal_axes(ax: Axes, window: Array) -> Array:
    """Gives a unit the same length on both axes, so that a round bowl looks round and a step is at
    right angles to its contour. Returns the window, widened to fill the axes."""
    box = ax.get_window_extent()
    pixels = np.array([box.width, box.height])
    units_per_pixel = (np.ptp(window, axis=1) / pixels).max()
    half_widths = pixels * units_per_pixel / 2
    ax.set_aspect("equal")
    return window.mean(axis=1)[:, None] + half_widths[:, None] * [-1, 1]


def draw_contours(
    ax: Axes, mesh: Mesh, window: Array, *, through: Sequence[float], markers: Array
) -> None:
    """Shaded contours, some `through` the given costs, whose labels avoid the `markers`."""
    levels = mesh.levels(window, through=through)
    shades = [(0.0, 0.45, 0.7, alpha) for alpha in np.linspace(0.5, 0.02, len(levels))]
    x, y = mesh.points.transpose(2, 0, 1)
    ax.contourf(x, y, mesh.heights, [-1, *levels], colors=shades)
    contours = ax.contour(x, y, mesh.heights, levels, colors=colour(0), linewidths=0.5)
    ax.set(xlim=window[0], ylim=window[1])
    ax.locator_params(nbins=6)
    _label_contours(ax, contours.get_paths(), mesh.cost(levels), window, markers)


def _label_contours(
    ax: Axes, paths: Sequence[Path], costs: Array, window: Array, markers: Array
) -> None:
    """From the outermost contour inward, wherever there is room."""
    corner, size = window[:, 0], np.ptp(window, axis=1)
    occupied = (markers - corner) / size
    for path, cost in zip(paths[::-1], costs[::-1], strict=True):
        contour = (path.interpolated(8).vertices - corner) / size
        position = _label_position(contour, occupied)
        if position is None:
            continue
        occupied = np.vstack([occupied, position])
        x, y = corner + position * size
        text = figure(float(f"{cost:.3g}"), 3)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.6, "alpha": 0.75}
        ax.text(x, y, text, fontsize=7, color=colour(0), ha="center", va="center", bbox=box)


def _label_position(contour: Array, occupied: Array) -> Array | None:
    """A high point of the contour that is clear of the frame and of the `occupied` points.

    All are given as shares of the window.
    """
    visible = contour[(np.abs(contour - 0.5) < 0.5 - FRAME_MARGIN).all(axis=1)]
    if not len(visible) or np.ptp(visible, axis=0).max() <= MIN_EXTENT or _is_narrow(visible):
        return None
    offsets = (visible[:, None] - occupied) * [1, 2]  # a label is twice as wide as it is high
    distances = np.abs(offsets).max(axis=2).min(axis=1)
    free = visible[distances > LABEL_DISTANCE]
    if not len(free):
        return None
    return free[np.argmax(free @ [0.3, 1])]  # toward the top right


def _is_narrow(contour: Array) -> bool:
    """Whether a contour's two sides lie too close together for a label to tell it from others."""
    singular_values = np.linalg.svd(contour - contour.mean(axis=0), compute_uv=False)
    thickness = singular_values[-1] / np.sqrt(len(contour))
    return bool(1e-3 < thickness < 0.02)  # a thinner one is a single straight line
