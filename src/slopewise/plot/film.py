"""A descent as a film: the line or the boundary settles, beside its path down the cost."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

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


def _lines(points: Points, ax: Axes) -> tuple[list[Any], Callable[[Array], None]]:
    model, lines = points.model, draw_lines(points, ax, first_epochs=False)[1]
    grid = np.asarray(lines[0].get_xdata())

    def move(theta: Array) -> None:
        for line, curve in zip(
            lines, predictions(model, scores_at(model, [grid], theta)), strict=True
        ):
            line.set_ydata(curve)

    move(model.history.parameters[0])
    if model.status == "diverged":
        ax.relim()
        ax.update_datalim(
            [(grid[0], value) for value in (points.actual.min(), points.actual.max())]
        )
        ax.margins(y=1.5)
    ax.update_datalim([point for line in lines for point in line.get_xydata()])
    ax.autoscale_view()
    return [*lines], move


def animate(
    model: Model, data: Any, y: Any = None, path: PathLike | None = "descent.gif", *,
    frames: int = 50,
) -> Animation:  # fmt: skip
    """For a model of one number column, or of classes by two. `path=None` writes no file."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    require_count("frames", frames, 2)
    if len(axes(model)) not in (1, 1 + bool(model.classes)):
        raise InputError(
            "An animation shows a line over one number column, or classes over two. Choose them "
            "with features."
        )
    points, past = Points.trained(model, data, y), model.history
    figure = Figure((9.6, 4), dpi=90)
    screen, (left, right) = FigureCanvasAgg(figure), figure.subplots(1, 2)
    figure.subplots_adjust(0.075, 0.13, 0.985, 0.91, 0.24)
    with np.errstate(all="ignore"):
        moving, move = (_lines if len(axes(model)) == 1 else draw_regions)(points.few(), left)
    view = CostView({"": model}, points, None, 0)
    view.draw(None, right)
    (steps,), (walked,), ((trail, end),) = view.steps, view.trails, view.lines
    title = left.set_title(" ", loc="left", fontsize=12)
    moving += [trail, end, title]
    for ax in (left, right):
        if box := ax.get_legend():  # which must hold still
            box.set_loc(tuple(ax.transAxes.inverted().transform(box.get_window_extent().p0)))
            moving.append(box)
    for artist in moving:
        artist.set_animated(True)
    screen.draw()
    background, pictures = screen.copy_from_bbox(figure.bbox), []
    wanted = np.geomspace(1, steps[-1] + 1, frames).round() - 1
    for place in np.unique(np.searchsorted(steps, wanted)):
        with np.errstate(all="ignore"):
            move(past.parameters[steps[place]])
        trail.set_data(*walked[: place + 1].T)
        end.set_data(*walked[place : place + 1].T)
        epoch = past.steps[steps[place]]
        title.set_text(
            f"{'Epoch' if model.optimum else 'Step'} {epoch:,}: cost {past.cost[epoch]:.4g}"
        )
        screen.restore_region(background)
        for artist in moving:
            figure.draw_artist(artist)
        pictures.append(Image.fromarray(np.asarray(screen.buffer_rgba())).convert("RGB"))
    palette, stream = pictures[-1].quantize(128, Image.Quantize.FASTOCTREE), io.BytesIO()
    first, *rest = (one.quantize(palette=palette, dither=Image.Dither.NONE) for one in pictures)
    durations = [140 if len(rest) > 15 else 500] * len(rest) + [1800]
    first.save(
        stream, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False
    )
    if path is not None:
        with replacing(path) as file:
            file.write(stream.getvalue())
    return Animation(stream.getvalue())
