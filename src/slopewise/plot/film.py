"""A descent as a film: the line or the boundary settles, beside its path down the cost."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from slopewise.arrays import Array
from slopewise.errors import InputError, require_count
from slopewise.files import PathLike, replacing
from slopewise.model.model import Model
from slopewise.plot.classes import draw_regions
from slopewise.plot.costs import CostView
from slopewise.plot.points import Points, axes, predictions, scores_at
from slopewise.plot.regression import draw_lines


class Animation:
    """A GIF, which plays in a notebook."""

    def __init__(self, gif: bytes) -> None:
        self.gif = gif

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        return f'<img src="{source}" alt="Gradient descent, epoch by epoch" style="max-width:100%">'


def _draw_moving_lines(points: Points, ax: Axes) -> tuple[list[Any], Callable[[Array], None]]:
    """The fitted lines, and a function that gives them other parameters."""
    model = points.model
    _, lines = draw_lines(points, ax, first_epochs=False)
    grid = np.asarray(lines[0].get_xdata())

    def move(theta: Array) -> None:
        curves = predictions(model, scores_at(model, [grid], theta))
        for line, curve in zip(lines, curves, strict=True):
            line.set_ydata(curve)

    move(model.history.parameters[0])
    if model.status == "diverged":  # frame the data, and not the last line
        ax.relim()
        ax.update_datalim([(grid[0], points.actual.min()), (grid[0], points.actual.max())])
        ax.margins(y=1.5)
    for line in lines:
        ax.update_datalim(line.get_xydata())
    ax.autoscale_view()
    return list(lines), move  # a copy, since the caller adds to it


def animate(
    model: Model,
    data: Any,
    y: Any = None,
    path: PathLike | None = "descent.gif",
    *,
    frames: int = 50,
) -> Animation:
    """For a model of one number column, or of classes by two. `path=None` writes no file."""
    require_count("frames", frames, 2)
    columns = len(axes(model))
    if not (columns == 1 or (columns == 2 and model.classes)):
        raise InputError(
            "An animation shows a line over one number column, or classes over two. Choose them "
            "with features."
        )
    gif = _as_gif(_render(Points.trained(model, data, y), frames))
    if path is not None:
        with replacing(path) as file:
            file.write(gif)
    return Animation(gif)


def _render(points: Points, frames: int) -> list[Image.Image]:
    """At most so many frames, at growing intervals. Only what moves is drawn anew for each."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    model, history = points.model, points.model.history
    figure = Figure((9.6, 4), dpi=90)
    screen = FigureCanvasAgg(figure)
    left, right = figure.subplots(1, 2)
    figure.subplots_adjust(left=0.075, bottom=0.13, right=0.985, top=0.91, wspace=0.24)
    if len(axes(model)) == 1:
        draw_fit = _draw_moving_lines
    else:
        draw_fit = draw_regions
    with np.errstate(all="ignore"):
        animated, move_fit = draw_fit(points.few(), left)
    view = CostView({"": model}, points)
    _, (path,) = view.draw(right)
    title = left.set_title(" ", loc="left", fontsize=12)
    animated += [path.line, path.end_marker, title]
    animated += [_pinned_legend(ax) for ax in (left, right) if ax.get_legend()]
    for artist in animated:
        artist.set_animated(True)
    screen.draw()
    background = screen.copy_from_bbox(figure.bbox)

    indices = view.trajectories[0].indices
    wanted = np.geomspace(1, indices[-1] + 1, frames).round() - 1
    if model.optimum:
        unit = "Epoch"
    else:
        unit = "Step"
    images = []
    for point in np.unique(np.searchsorted(indices, wanted)):
        with np.errstate(all="ignore"):
            move_fit(history.parameters[indices[point]])
        path.line.set_data(*path.coordinates[: point + 1].T)
        path.end_marker.set_data(*path.coordinates[point : point + 1].T)
        epoch = history.steps[indices[point]]
        title.set_text(f"{unit} {epoch:,}: cost {history.cost[epoch]:.4g}")
        screen.restore_region(background)
        for artist in animated:
            figure.draw_artist(artist)
        images.append(Image.fromarray(np.asarray(screen.buffer_rgba())).convert("RGB"))
    return images


def _pinned_legend(ax: Any) -> Any:
    """The legend, fixed where it is now. Otherwise it would dodge the moving lines."""
    box = ax.get_legend()
    corner = ax.transAxes.inverted().transform(box.get_window_extent().p0)
    box.set_loc(tuple(corner))
    return box


def _as_gif(images: list[Image.Image]) -> bytes:
    """With one palette for all frames, and a pause on the last."""
    palette = images[-1].quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    if len(rest) > 15:
        milliseconds = 140
    else:
        milliseconds = 500
    durations = [milliseconds] * len(rest) + [1800]
    stream = io.BytesIO()
    first.save(
        stream, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False
    )
    return stream.getvalue()
