"""The cost over the weights, with the way down: as a curve, as contours or as a surface."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from slopewise.arrays import Array
from slopewise.descent.landscape import Landscape, grid_over, window_around
from slopewise.errors import InputError, require_choice
from slopewise.losses import Loss
from slopewise.model.model import Model
from slopewise.penalties import NO_PENALTY, ElasticNet, Penalty
from slopewise.plot.contours import draw_contours, with_equal_axes
from slopewise.plot.points import Points
from slopewise.plot.runs import Runs, by_label
from slopewise.plot.style import ACCENT, FAINT, INK, SIZE, canvas, colour, legend

#: The most points of a path, and of single updates, that are drawn.
MAX_PATH, MAX_UPDATES = 1500, 50_000
#: A run that diverges is drawn until its cost is this many times that at the start: when it is
#: alone, and when it would crowd out other runs.
MAX_RISE_ALONE, MAX_RISE_AMONG_OTHERS = 30, 3
#: Weights whose effects on the scores are within this factor of each other get equal axes.
LIKE_UNITS = 3


def cost(
    model: Runs,
    data: Any,
    y: Any = None,
    *,
    over: str | Sequence[str] | None = None,
    span: Any = None,
    output: int = 0,
    surface: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The cost over one weight as a curve, or over two as contours, with the path and the optimum.

    With more weights it is over the plane through the start, the end and the optimum. The rest of
    the path is projected onto that plane, so the contours need not give its costs. `over` names one
    or two features, or "intercept", as the axes. `span` is (low, high), or a pair of those.
    `output` picks a target, or the class that `over` is of. `surface`, or 3-D axes, draw the bowl.
    """
    runs = by_label(model)
    first_run = next(iter(runs.values()))
    view = CostView(runs, Points.trained(first_run, data, y), over=over, output=output)
    if surface and ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(SIZE[0], 5), layout="constrained")
        ax = figure.add_subplot(projection="3d")
    is_3d = ax is not None and ax.name == "3d"
    if (surface and not is_3d) or (is_3d and view.is_curve):
        raise InputError('A surface needs two weights, and axes with projection="3d".')
    ax, _ = view.draw(ax, span=span)
    return ax


@dataclass
class Trajectory:
    """The part of a run that is drawn."""

    label: str
    model: Model
    #: Which of the history's parameters it has, with those parameters and their costs.
    indices: Array
    thetas: Array
    costs: Array


class DrawnPath(NamedTuple):
    """A trajectory on the axes: its coordinates, its line and the marker at its end."""

    coordinates: Array
    line: Line2D
    end_marker: Line2D


class CostView:
    """Chooses the axes and the plane on which runs are shown, and draws them."""

    def __init__(
        self,
        runs: dict[str, Model],
        points: Points,
        *,
        over: str | Sequence[str] | None = None,
        output: int = 0,
    ) -> None:
        model = points.model
        _check_runs(runs, model, output)
        self.model = model
        self.output = output
        self.loss = model.loss_function(output)
        paths = [self._widened(run.history.parameters) for run in runs.values()]
        self.start, self.end = paths[0][0], paths[0][-1]
        self.optimum_label = _optimum_label(model)
        centre = self._centre(list(runs.values()), paths)

        names = self._axis_names(over, outputs=len(centre))
        #: The positions in the flattened parameters of the weights that have an axis.
        self.indices = [self._index_of(name) for name in names]
        self.axis_labels = [_axis_label(name) for name in names]
        if not names:
            self.axis_labels = [f"toward the {self.optimum_label or 'end'}", "across"]
        self.is_curve = len(names) == 1
        if model.penalty:
            self.cost_label = "cost with its penalty"
        else:
            self.cost_label = "cost"

        block = points.block
        if not model.classes:
            block = block.changed(target=block.y[output : output + 1])
        plane_indices = None
        if len(names) == 2:
            plane_indices = self.indices
        self.landscape = Landscape(
            block,
            self.loss,
            centre,
            [self.start, _second_point(paths[0], centre)],
            indices=plane_indices,
            penalty=_penalty_of(model, self.loss),
        )
        if len(runs) == 1:
            max_rise = MAX_RISE_ALONE
        else:
            max_rise = MAX_RISE_AMONG_OTHERS
        self.trajectories = [
            self._trajectory(label, run, path, max_rise)
            for (label, run), path in zip(runs.items(), paths, strict=True)
        ]

    def _widened(self, thetas: Array) -> Array:
        """The shown outputs of (points, outputs, 1 + features) parameters, as the sampled rows need
        them; see `Encoding.widen`."""
        if not self.loss.coupled:
            thetas = thetas[:, self.output : self.output + 1]
        widened = self.model.encoding.widen(thetas.reshape(-1, thetas.shape[2]))
        return widened.reshape(len(thetas), -1, widened.shape[1])

    def _centre(self, runs: list[Model], paths: list[Array]) -> Array:
        """The optimum, or where there is none, the end of the first run that did not diverge."""
        best = self.model.optimum or self.model
        centre = self._widened(best.parameters[None])[0]
        if not self.optimum_label:
            for run, path in zip(runs, paths, strict=True):
                if run.status != "diverged":
                    centre = path[-1]
                    break
        if self.loss.coupled:  # softmax ignores what all classes share
            centre = centre + (self.start - centre).mean(axis=0)
        return centre

    def _weight_names(self) -> list[str]:
        if self.model.has_intercept:
            return [*self.model.features, "intercept"]
        return list(self.model.features)

    def _axis_names(self, over: str | Sequence[str] | None, *, outputs: int) -> list[str]:
        """The weights that get an axis: those asked for, or all if there are at most two."""
        if over is None:
            names = self._weight_names()
            if len(names) * outputs > 2:
                return []
            return names
        if isinstance(over, str):
            names = [over]
        else:
            names = list(over)
        if len(names) not in (1, 2) or len(set(names)) < len(names):
            raise InputError("over takes one or two weights.")
        for name in names:
            require_choice("over", name, self._weight_names())
        return names

    def _index_of(self, name: str) -> int:
        """A weight's position in the flattened, widened parameters."""
        indicator = np.zeros_like(self.model.parameters)
        # The intercept is the last of the names, and the first of the parameters.
        column = (self._weight_names().index(name) + 1) % indicator.shape[1]
        indicator[self.output, column] = 1
        return int(self._widened(indicator[None]).argmax())

    def _trajectory(self, label: str, run: Model, path: Array, max_rise: float) -> Trajectory:
        """Every early step of the path, and later ones at growing intervals."""
        early = np.arange(min(len(path), MAX_PATH // 3))
        later = np.geomspace(1, len(path), MAX_PATH).round() - 1
        indices = np.union1d(early, later).astype(int)
        costs = self.landscape.costs_of(path[indices])
        too_high = ~(costs <= max_rise * costs[0])
        if run.status == "diverged" and too_high.any():
            count = max(int(too_high.argmax()), 1) + 1
            indices, costs = indices[:count], costs[:count]
        return Trajectory(label, run, indices, path[indices], costs)

    def _coordinates(self, thetas: Array, costs: Array, ax: Axes) -> Array:
        """Where parameters are drawn."""
        if self.is_curve:
            weights = thetas.reshape(len(thetas), -1)[:, self.indices]
            return np.column_stack([weights, costs])
        projected = self.landscape.projected(thetas)
        if ax.name == "3d":
            return np.column_stack([projected, costs])
        return projected

    def draw(self, ax: Axes | None, *, span: Any = None) -> tuple[Axes, list[DrawnPath]]:
        title = "The cost, and the way down"
        if self.is_curve:
            ax = canvas(ax, title, self.axis_labels[0], self.cost_label)
        else:
            if self.landscape.centre.size > 2:
                title = "The way down, projected onto a plane"
            ax = canvas(ax, title, *self.axis_labels)
        centre = self.landscape.centre[None]
        (optimum,) = self._coordinates(centre, self.landscape.costs_of(centre), ax)
        paths = [self._coordinates(run.thetas, run.costs, ax) for run in self.trajectories]
        if self.is_curve:
            self._draw_curve(ax, span, paths, best_weight=optimum[0])
        elif ax.name == "3d":
            self._draw_surface(ax, span, paths)
        else:
            self._draw_map(ax, span, paths)

        drawn_paths, entries = [], []
        for k, (trajectory, path) in enumerate(zip(self.trajectories, paths, strict=True)):
            if trajectory.label:
                color = colour(k + 1)
            else:
                color = ACCENT
            drawn, its_entries = _draw_path(ax, trajectory, path, color)
            drawn_paths.append(drawn)
            entries += its_entries
        if self.optimum_label:
            (star,) = ax.plot(*optimum, "*", color=INK, markersize=15, zorder=6)
            entries.append((star, self.optimum_label))
        legend(ax, entries)
        return ax, drawn_paths

    def _draw_curve(self, ax: Axes, span: Any, paths: list[Array], *, best_weight: float) -> None:
        """Weights without an axis are interpolated between the optimum, the start and the end."""
        if span is None:
            visited = np.concatenate([path[:, 0] for path in paths])
            mirrored = 2 * best_weight - visited
            span = window_around(np.append(visited, mirrored)[:, None])
        low, high = np.ravel(span)[:2]
        (index,) = self.indices
        anchors = np.array([self.landscape.centre, self.start, self.end]).reshape(3, -1)
        knots, order = np.unique(anchors[:, index], return_index=True)
        grid = np.union1d(np.linspace(low, high, 300), knots[(knots > low) & (knots < high)])
        mixture = np.column_stack([np.interp(grid, knots, unit) for unit in np.eye(len(knots))])
        thetas = mixture @ anchors[order]
        thetas[:, index] = grid
        costs = self.landscape.costs_of(thetas.reshape(-1, *self.start.shape))
        ax.plot(grid, costs, color=colour(0), linewidth=2)

    def _window(self, span: Any, paths: list[Array]) -> Array:
        """(low, high) for both axes: as asked for, or around the paths and the centre."""
        if span is not None:
            return np.broadcast_to(span, (2, 2)).astype(float)
        points = np.vstack([self.landscape.origin, *(path[:, :2] for path in paths)])
        return window_around(points, margin=0.22)

    def _draw_surface(self, ax: Any, span: Any, paths: list[Array]) -> None:
        grid = grid_over(self._window(span, paths), 60)
        costs = self.landscape.costs(grid)
        ax.computed_zorder = False
        look = {"cmap": "Blues_r", "alpha": 0.55, "edgecolor": FAINT, "linewidth": 0.15}
        ax.plot_surface(*grid.T, costs.T, rcount=30, ccount=30, **look)
        ax.set_zlabel(self.cost_label)
        ax.locator_params(nbins=4)

    def _draw_map(self, ax: Axes, span: Any, paths: list[Array]) -> None:
        landscape = self.landscape
        updates = self._single_updates()
        window = self._window(span, [*paths, updates])
        if span is None and landscape.sensitivity.max() <= LIKE_UNITS * landscape.sensitivity.min():
            window = with_equal_axes(ax, window)

        first_costs = [run.costs[0] for run in self.trajectories]
        last_costs = [run.costs[-1] for run in self.trajectories]
        mesh = landscape.mesh(window, lowest=paths[int(np.argmin(last_costs))][-1])
        markers = np.vstack([landscape.origin, *(path[[0, -1]] for path in paths)])
        draw_contours(ax, mesh, window, through=first_costs + last_costs, markers=markers)
        if len(updates) >= 300:
            rasterized = len(updates) > 3000
            ax.plot(*updates.T, color=ACCENT, linewidth=0.4, alpha=0.45, rasterized=rasterized)
        elif len(updates):
            ax.plot(*updates.T, color=ACCENT, linewidth=0.8, alpha=0.7)

    def _single_updates(self) -> Array:
        """The coordinates after each batch. Only a lone run with two weights has any to show."""
        updates = self.model.history.updates
        is_lone_run = len(self.trajectories) == 1 and self.model.status != "diverged"
        if updates is None or not is_lone_run or self.landscape.centre.size != 2:
            return np.empty((0, 2))
        return self.landscape.projected(self._widened(updates[:MAX_UPDATES]))


def _check_runs(runs: dict[str, Model], model: Model, output: int) -> None:
    def problem(run: Model) -> tuple[Any, ...]:
        return run.features, run.targets, run.loss, run.penalty, run.has_intercept, run.rows

    if any(problem(run) != problem(model) for run in runs.values()):
        raise InputError("One map needs runs on the same columns, rows, loss and penalty.")
    if output not in range(len(model.parameters)) or not model.features:
        raise InputError(f"The cost needs a feature, and an output below {len(model.parameters)}.")


def _optimum_label(model: Model) -> str:
    """What to call the lowest point, or "" if the cost has none."""
    if model.separating:
        return ""
    if model.optimum is None:
        return "optimum"
    if model.optimum.kind == "infimum":
        return ""
    return model.optimum.kind


def _axis_label(name: str) -> str:
    if name == "intercept":
        return name
    return f"weight of {name}"


def _penalty_of(model: Model, loss: Loss) -> Penalty:
    """The model's penalty, on widened parameters."""
    applied = model.penalty
    if not applied:
        return NO_PENALTY
    if applied.standardize:
        feature_scales = model.spread
    else:
        feature_scales = np.ones_like(model.spread)
    scales = np.append(0.0, feature_scales)
    added_columns = [span.stop + 1 for span in model.encoding.groups.values()]
    scales = np.insert(scales, added_columns, 0)
    return ElasticNet(1, applied.l1_ratio).over(scales, applied.alpha * loss.penalty_factor)


def _second_point(path: Array, centre: Array) -> Array:
    """The point that spans the plane with the start and the centre: the path's end, or if that is
    the centre itself, its farthest point from the line between those two."""
    distance = np.linalg.norm(path[0] - centre)
    if np.linalg.norm(path[-1] - centre) > 1e-6 * distance:
        return path[-1]
    offsets = (path - centre).reshape(len(path), -1)
    direction = offsets[0] / (distance or 1.0)
    perpendicular = offsets - np.outer(offsets @ direction, direction)
    return path[np.linalg.norm(perpendicular, axis=1).argmax()]


def _draw_path(
    ax: Axes, trajectory: Trajectory, path: Array, color: str
) -> tuple[DrawnPath, list[tuple[Any, str]]]:
    """Draws a line with a marker at each end. Also returns its entries for the legend."""
    if trajectory.model.status == "diverged":
        last_epoch = trajectory.model.history.steps[trajectory.indices[-1]]
        run_label, end_label = f"{trajectory.label}, diverges", f"diverges: epoch {last_epoch}"
        end_marker, zorder = "X", 4  # beneath the other runs
    else:
        run_label, end_label = trajectory.label, "end"
        end_marker, zorder = "o", 5
    look: dict[str, Any] = {"color": color, "zorder": zorder}
    (line,) = ax.plot(*path.T, linewidth=1.3, marker="o", markersize=3, markevery=slice(40), **look)
    (start,) = ax.plot(*path[0], "o", markerfacecolor="white", markersize=7, **look)
    (end,) = ax.plot(
        *path[-1], end_marker, markersize=8, markeredgecolor="white", color=color, zorder=7
    )
    drawn = DrawnPath(path, line, end)
    if trajectory.label:
        return drawn, [(line, run_label)]
    return drawn, [(start, "start"), (end, end_label)]
