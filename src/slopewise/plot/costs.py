"""The way down: the cost by epoch, the cost's landscape, and both as a film."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from slopewise.arrays import Array
from slopewise.errors import InputError, require_choice, require_count
from slopewise.files import PathLike, replacing
from slopewise.model.model import Model
from slopewise.plot.points import Points, axes, predictions, scores_at
from slopewise.plot.regression import draw_lines
from slopewise.plot.style import ACCENT, INK, canvas, colour, legend

GRID = 61
MAX_ROWS = 1500


def history(model: Model, *, ax: Axes | None = None) -> Axes:
    """The cost at each step or epoch, beside the optimum's."""
    costs, unit = model.history.cost, "epoch" if model.optimum else "step"
    ax = canvas(ax, f"Cost by {unit}", unit, "cost")
    steps = np.arange(len(costs))
    if len(steps) > 4000:  # closely at the start, where most happens
        steps = np.unique(np.append(steps[:1000], np.linspace(0, len(costs) - 1, 3000).astype(int)))
    (line,) = ax.plot(
        steps, costs[steps], color=colour(0), marker="o" if len(steps) < 40 else "", markersize=4
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    best = model.optimum.cost if model.optimum else model.cost
    if costs.min() > 1e-20 * costs.max() and costs.max() > 30 * costs.min():
        ax.set_yscale("log")
    entries = [(line, f"ends at {model.cost:.6g}")]
    if model.optimum and (ax.get_yscale() == "linear" or best > 1e-3 * costs.min()):
        entries.append(
            (ax.axhline(best, color=INK, linestyle="--", linewidth=1), f"optimum {best:.6g}")
        )
    legend(ax, entries, loc="upper right")
    return ax


def cost(
    model: Model,
    data: Any,
    y: Any = None,
    *,
    over: str | Sequence[str] | None = None,
    span: Any = None,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The cost over one weight as a curve, or over two as contours, with the path and the optimum.

    `over` names features or "intercept"; by default the first two weights. The other weights stay
    at the model's. `span` is (low, high), or a pair of those. `output` picks a target or class.
    """
    return _Landscape(Points.of(model, data, y).few(MAX_ROWS), over, output).draw(span, ax)


class _Landscape:
    def __init__(self, points: Points, over: str | Sequence[str] | None, output: int) -> None:
        model = self.model = points.model
        names = model.features + ["intercept"] * model.has_intercept
        self.names = names[:2] if over is None else [over] if isinstance(over, str) else list(over)
        for name in self.names:
            require_choice("over", name, names)
        if not 1 <= len(self.names) <= 2 or output not in range(len(model.parameters)):
            raise InputError(
                f"over takes one or two weights, and output a number below {len(model.parameters)}."
            )
        self.points, self.output = points, output
        self.places = [(names.index(name) + 1) % model.parameters.shape[1] for name in self.names]
        self.path = model.history.parameters[:, output, self.places]
        self.best = (model.optimum or model).parameters[output, self.places]

    def costs(self, weights: Array) -> Array:
        """The cost at each row of `weights`."""
        model, block, output = self.model, self.points.block, self.output
        picks = np.zeros((len(self.places), model.parameters.shape[1]))
        picks[range(len(picks)), self.places] = 1
        columns = block.matvec(model.encoding.widen(picks))
        own = slice(None) if model.loss_function().coupled else slice(output, output + 1)
        scores, loss, results = self.points.scores.copy(), model.loss_function(output), []
        base, y = scores[output].copy(), block.y if model.classes else block.y[own]
        for change in weights - model.parameters[output, self.places]:
            scores[output] = base + change @ columns
            with np.errstate(over="ignore", invalid="ignore"):
                results.append(
                    block.total(loss.value_and_gradient(scores[own], y)[0])[0] / block.weight
                )
        return np.array(results)

    def draw(self, span: Any, ax: Axes | None) -> Axes:
        seen = np.vstack([self.path, self.best])
        low, high = seen.min(axis=0), seen.max(axis=0)
        pad = np.maximum(0.35 * (high - low), 0.1 * np.abs(self.best)) + (high == low) * (low == 0)
        if len(self.places) == 1:
            low, high = np.minimum(low, 2 * self.best - high), np.maximum(high, 2 * self.best - low)
        ends = (
            np.column_stack([low - pad, high + pad])
            if span is None
            else np.broadcast_to(span, (len(low), 2))
        )
        labels = [name if name == "intercept" else f"weight of {name}" for name in self.names]
        ax = canvas(ax, "The cost, and the way down", labels[0], [*labels, "cost"][1])
        if len(labels) == 1:
            grid = np.linspace(ends[0, 0], ends[0, 1], 5 * GRID)
            ax.plot(grid, self.costs(grid[:, None]), color=colour(0), linewidth=2)
            self.path = self.path[np.unique(np.geomspace(1, len(self.path), 500).astype(int) - 1)]
            self.path = np.column_stack([self.path, self.costs(self.path)])
            best = np.append(self.best, self.costs(self.best[None]))
        else:
            x, z = np.meshgrid(*(np.linspace(start, stop, GRID) for start, stop in ends))
            heights = self.costs(np.column_stack([x.ravel(), z.ravel()])).reshape(x.shape)
            # Levels by area, so that the floor of a narrow valley shows as well as its walls.
            levels = np.unique(
                np.quantile(heights[np.isfinite(heights)], np.linspace(0, 1, 13) ** 2)
            )
            if len(levels) > 2:
                ax.contourf(
                    x,
                    z,
                    heights,
                    levels,
                    colors=[(0.0, 0.45, 0.7, a) for a in np.linspace(0.5, 0.02, len(levels) - 1)],
                )
                lines = ax.contour(x, z, heights, levels[1:-1], colors=colour(0), linewidths=0.5)
                ax.clabel(lines, levels[2:-1:2], fmt="%.3g", fontsize=7)
            best = self.best
        (self.trail,) = ax.plot(
            *self.path.T, color=ACCENT, linewidth=1.3, marker="o", markersize=3, markevery=slice(40)
        )
        (start,) = ax.plot(*self.path[0], "o", color=ACCENT, markerfacecolor="white", markersize=7)
        (star,) = ax.plot(*best, "*", color=INK, markersize=14)
        (self.end,) = ax.plot(
            *self.path[-1], "o", color=ACCENT, markersize=7, markeredgecolor="white"
        )
        legend(ax, [(start, "start"), (self.end, "end"), (star, "optimum")])
        return ax


def animate(
    model: Model, data: Any, y: Any = None, path: PathLike = "descent.gif", *, frames: int = 50
) -> None:
    """Write a GIF of a one-input model's line settling, beside its path down the cost."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    require_count("frames", frames, 2)
    if len(axes(model)) != 1:
        raise InputError("An animation shows a line, so it needs a model of one number column.")
    points, past = Points.of(model, data, y).few(MAX_ROWS), model.history
    figure = Figure((9.6, 4), dpi=90, layout="constrained")
    screen, (left, right) = FigureCanvasAgg(figure), figure.subplots(1, 2)
    lines = draw_lines(points, left)[1]
    landscape = _Landscape(points, None, 0)
    landscape.draw(None, right)
    walked = past.parameters[:, 0, landscape.places]
    if walked.shape[1] == 1:
        walked = np.column_stack([walked, landscape.costs(walked)])
    grid = np.asarray(lines[0].get_xdata())
    left.update_datalim(
        [
            (grid[0], value)
            for value in predictions(model, scores_at(model, [grid], past.parameters[0]))[:, 0]
        ]
    )
    left.autoscale_view()
    screen.draw()
    figure.set_layout_engine("none")  # so that the axes hold still

    pictures = []
    for step in np.unique(np.rint(np.geomspace(1, len(past.steps), frames)).astype(int) - 1):
        curves = predictions(model, scores_at(model, [grid], past.parameters[step]))
        for line, curve in zip(lines, curves, strict=True):
            line.set_ydata(curve)
        landscape.trail.set_data(*walked[: step + 1].T)
        landscape.end.set_data(*walked[step : step + 1].T)
        epoch = past.steps[step]
        left.set_title(
            f"{'Epoch' if model.optimum else 'Step'} {epoch:,}: cost {past.cost[epoch]:.4g}",
            loc="left",
            fontsize=12,
        )
        screen.draw()
        pictures.append(Image.fromarray(np.asarray(screen.buffer_rgba())).convert("RGB"))
    with replacing(path) as stream:
        durations = [140] * (len(pictures) - 1) + [1800]
        pictures[0].save(
            stream, "GIF", save_all=True, append_images=pictures[1:], duration=durations, loop=0
        )
