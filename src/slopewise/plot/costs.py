"""The cost over the weights, with the way down: as a curve, as contours or as a surface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.arrays import Array
from slopewise.descent.landscape import Landscape, grid_over, window_around
from slopewise.errors import InputError, require_choice
from slopewise.model.display.figures import figure
from slopewise.model.model import Model
from slopewise.penalties import NO_PENALTY, ElasticNet
from slopewise.plot.points import Points
from slopewise.plot.runs import Runs, by_label
from slopewise.plot.style import ACCENT, FAINT, INK, SIZE, canvas, colour, legend

#: The most points of a path, and of single updates, that are drawn.
MAX_PATH, MAX_UPDATES = 1500, 50_000
#: A run that diverges is followed until its cost is this many times that at the start.
RUNAWAY = 30
#: Weights whose effects on the scores are within this factor of each other get equal axes.
LIKE_UNITS = 3


def cost(
    model: Runs, data: Any, y: Any = None, *, over: str | Sequence[str] | None = None,
    span: Any = None, output: int = 0, surface: bool = False, ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """The cost over one weight as a curve, or over two as contours, with the path and the optimum.

    With more weights it is over the plane through the start, the end and the optimum. The rest of
    the path is projected onto that plane, so the contours need not give its costs. `over` names one
    or two features, or "intercept", as the axes. `span` is (low, high), or a pair of those.
    `output` picks a target, or the class that `over` is of. `surface`, or 3-D axes, draw the bowl.
    """
    runs = by_label(model)
    view = CostView(runs, Points.trained(next(iter(runs.values())), data, y), over, output)
    if surface and ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(SIZE[0], 5), layout="constrained").add_subplot(projection="3d")
    if (surface and ax and ax.name != "3d") or (ax and ax.name == "3d" and len(view.labels) == 1):
        raise InputError('A surface needs two weights, and axes with projection="3d".')
    return view.draw(span, ax)


def _is_hairpin(points: Array) -> bool:
    """Whether a contour's two sides lie too close together for a label to tell it from others."""
    spread = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / np.sqrt(len(points))
    return bool(1e-3 < spread[-1] < 0.02)


def _with_equal_axes(ax: Axes, window: Array) -> Array:
    """Gives a unit the same length on both axes, so that a round bowl looks round and a step is at
    right angles to its contour. Returns the window, widened to fill the axes."""
    box = ax.get_window_extent()
    shape = np.array([box.width, box.height])
    half = shape * (np.ptp(window, axis=1) / shape).max() / 2
    ax.set_aspect("equal")
    return window.mean(axis=1)[:, None] + half[:, None] * [-1, 1]


class CostView:
    def __init__(
        self, runs: dict[str, Model], points: Points, over: str | Sequence[str] | None, output: int
    ) -> None:
        self.runs, model = runs, points.model
        self._check(model, output)
        loss, widen = model.loss_function(output), model.encoding.widen
        own = slice(None) if loss.coupled else slice(output, output + 1)
        block = points.block if model.classes else points.block.changed(target=points.block.y[own])

        def wide(thetas: Array) -> Array:
            flat = widen(thetas[:, own].reshape(-1, thetas.shape[2]))
            return flat.reshape(len(thetas), -1, flat.shape[1])

        self.paths = [wide(run.history.parameters) for run in runs.values()]
        updates = model.history.updates if len(runs) == 1 and model.status != "diverged" else None
        self.updates = None if updates is None else wide(updates[:MAX_UPDATES])
        #: What the centre is, unless the cost has no lowest point.
        self.best: str = model.optimum.kind if model.optimum else "optimum"
        self.best = "" if self.best == "infimum" or model.separating else self.best
        settled = [
            path
            for path, run in zip(self.paths, runs.values(), strict=True)
            if run.status != "diverged"
        ]
        centre = wide((model.optimum or model).parameters[None])[0]
        centre = centre if self.best or not settled else settled[0][-1]
        if loss.coupled:  # softmax ignores what all classes share
            centre = centre + (self.paths[0][0] - centre).mean(axis=0)

        names = [*model.features, *["intercept"] * model.has_intercept]
        few = names if len(names) * len(centre) <= 2 else []
        chosen = few if over is None else [over] if isinstance(over, str) else list(over)
        if over is not None and not 1 <= len(set(chosen)) == len(chosen) <= 2:
            raise InputError("over takes one or two weights.")
        self.places = []
        for name in chosen:
            require_choice("over", name, names)
            pick = np.zeros((1, *model.parameters.shape))
            pick[0, output, (names.index(name) + 1) % pick.shape[2]] = 1
            self.places.append(int(wide(pick).argmax()))
        self.labels = [name if name == "intercept" else f"weight of {name}" for name in chosen]
        self.labels = self.labels or [f"toward the {self.best or 'end'}", "across"]

        penalty = NO_PENALTY
        if applied := model.penalty:
            scale = np.append(0.0, model.spread if applied.standardize else 1 + 0 * model.spread)
            scale = np.insert(scale, [span.stop + 1 for span in model.encoding.groups.values()], 0)
            penalty = ElasticNet(1, applied.l1_ratio).over(
                scale, applied.alpha * loss.penalty_factor
            )
        path = self.paths[0]
        self.through = [path[0], path[-1]]
        if np.linalg.norm(path[-1] - centre) <= 1e-6 * np.linalg.norm(path[0] - centre):
            chord = (path[0] - centre).ravel() / (np.linalg.norm(path[0] - centre) or 1.0)
            away = (path - centre).reshape(len(path), -1)
            self.through[1] = path[
                np.linalg.norm(away - np.outer(away @ chord, chord), axis=1).argmax()
            ]
        places = self.places if len(self.places) == 2 else None
        self.land = Landscape(block, loss, centre, self.through, places, penalty)
        self.height = "cost with its penalty" if applied else "cost"

    def _check(self, model: Model, output: int) -> None:
        def problem(run: Model) -> tuple[Any, ...]:
            return run.features, run.targets, run.loss, run.penalty, run.has_intercept, run.rows

        if any(problem(run) != problem(model) for run in self.runs.values()):
            raise InputError("One map needs runs on the same columns, rows, loss and penalty.")
        if output not in range(len(model.parameters)) or not model.features:
            raise InputError(
                f"The cost needs a feature, and an output below {len(model.parameters)}."
            )

    def _shown(self) -> tuple[list[Array], list[Array], list[Array]]:
        """Each run's places in its history, their costs, and the parameters there."""
        steps, costs, thetas = [], [], []
        runaway = RUNAWAY if len(self.runs) == 1 else RUNAWAY / 10
        for path, run in zip(self.paths, self.runs.values(), strict=True):
            own = np.union1d(
                np.arange(min(len(path), MAX_PATH // 3)),
                np.geomspace(1, len(path), MAX_PATH).round() - 1,
            ).astype(int)
            values = self.land.costs_of(path[own])
            if run.status == "diverged" and (far := ~(values <= runaway * values[0])).any():
                own = own[: max(int(far.argmax()), 1) + 1]
            steps.append(own)
            costs.append(values[: len(own)])
            thetas.append(path[own])
        return steps, costs, thetas

    def draw(self, span: Any, ax: Axes | None) -> Axes:
        """Also sets `steps` and `trails`, the places drawn for each run, and their `lines`."""
        self.steps, costs, thetas = self._shown()
        title = "The cost, and the way down"
        if len(self.labels) == 2 and self.land.centre.size > 2:
            title = "The way down, projected onto a plane"
        ax = canvas(ax, title, self.labels[0], [*self.labels, self.height][1])
        lowest = self.land.costs_of(self.land.centre[None])
        if len(self.labels) == 1:
            self.trails = [
                np.column_stack([t.reshape(len(t), -1)[:, self.places], c])
                for t, c in zip(thetas, costs, strict=True)
            ]
            star = np.append(self.land.centre.flat[self.places[0]], lowest)
            self._curve(ax, span, star[0])
        else:
            self.trails, star = self._map(ax, span, thetas, costs), self.land.origin
            if ax.name == "3d":
                self.trails = [
                    np.column_stack(pair) for pair in zip(self.trails, costs, strict=True)
                ]
                star = np.append(star, lowest)
        entries, self.lines = [], []
        for k, (trail, (label, run)) in enumerate(zip(self.trails, self.runs.items(), strict=True)):
            ink, gone = colour(k + 1) if label else ACCENT, run.status == "diverged"
            look: Any = {"color": ink, "zorder": 5 - gone}
            (line,) = ax.plot(
                *trail.T, linewidth=1.3, marker="o", markersize=3, markevery=slice(40), **look
            )
            (start,) = ax.plot(*trail[0], "o", markerfacecolor="white", markersize=7, **look)
            (end,) = ax.plot(
                *trail[-1],
                "X" if gone else "o",
                markersize=8,
                markeredgecolor="white",
                **look | {"zorder": 7},
            )
            self.lines.append((line, end))
            last = f"diverges: epoch {run.history.steps[self.steps[k][-1]]}" if gone else "end"
            entries += (
                [(line, label + ", diverges" * gone)] if label else [(start, "start"), (end, last)]
            )
        if self.best:
            entries.append((ax.plot(*star, "*", color=INK, markersize=15, zorder=6)[0], self.best))
        legend(ax, entries)
        return ax

    def _curve(self, ax: Axes, span: Any, best: float) -> None:
        """Weights without an axis go straight from each of the three points to the next."""
        weights = np.concatenate([trail[:, 0] for trail in self.trails])
        ends = (
            window_around(np.append(weights, 2 * best - weights)[:, None])[0]
            if span is None
            else np.ravel(span)
        )
        known = np.array([self.land.centre, self.paths[0][0], self.paths[0][-1]])
        flat, (place,) = known.reshape(3, -1), self.places
        at, order = np.unique(flat[:, place], return_index=True)
        grid = np.union1d(np.linspace(ends[0], ends[1], 300), at[(at > ends[0]) & (at < ends[1])])
        mix = np.column_stack([np.interp(grid, at, row) for row in np.eye(len(at))])
        thetas = mix @ flat[order]
        thetas[:, place] = grid
        costs = self.land.costs_of(thetas.reshape(-1, *known.shape[1:]))
        ax.plot(grid, costs, color=colour(0), linewidth=2)

    def _map(self, ax: Any, span: Any, thetas: list[Array], costs: list[Array]) -> list[Array]:
        land, updates = self.land, self.updates
        flat = land.centre.size == 2 and ax.name != "3d"
        noise = [land.projected(updates)] if updates is not None and flat else []
        trails = [land.projected(path) for path in thetas]
        window = window_around(np.vstack([land.origin, *trails, *noise]), 0.22)
        if span is not None:
            window = np.broadcast_to(span, (2, 2)) * 1.0
        elif ax.name != "3d" and land.reach.max() <= LIKE_UNITS * land.reach.min():
            window = _with_equal_axes(ax, window)
        if ax.name == "3d":
            grid = grid_over(window, 60)
            ax.computed_zorder = False
            ax.plot_surface(
                *grid.T,
                land.costs(grid).T,
                cmap="Blues_r",
                alpha=0.55,
                edgecolor=FAINT,
                linewidth=0.15,
                rcount=30,
                ccount=30,
            )
            ax.set_zlabel(self.height)
            ax.locator_params(nbins=4)
            return trails
        lowest_run = int(np.argmin([run[-1] for run in costs]))
        mesh = land.mesh(window, trails[lowest_run][-1])
        levels = mesh.levels(window, [one[end] for one in costs for end in (0, -1)])
        shades = [(0.0, 0.45, 0.7, alpha) for alpha in np.linspace(0.5, 0.02, len(levels))]
        x, z = mesh.points.transpose(2, 0, 1)
        ax.contourf(x, z, mesh.heights, [-1, *levels], colors=shades)
        lines = ax.contour(x, z, mesh.heights, levels, colors=colour(0), linewidths=0.5)
        ax.set(xlim=window[0], ylim=window[1])
        ax.locator_params(nbins=6)
        marks = np.vstack([land.origin, *(trail[[0, -1]] for trail in trails)])
        self._label(ax, lines, mesh.cost(levels), window, marks)
        for steps in noise:
            width, alpha = (0.8, 0.7) if len(steps) < 300 else (0.4, 0.45)
            look = {"color": ACCENT, "linewidth": width, "alpha": alpha}
            ax.plot(*steps.T, rasterized=len(steps) > 3000, **look)
        return trails

    @staticmethod
    def _label(ax: Axes, lines: Any, costs: Array, window: Array, marks: Array) -> None:
        """Each contour where it is clear of the frame, the `marks` and the other labels."""
        taken = (marks - window[:, 0]) / np.ptp(window, axis=1)
        for path, value in zip(lines.get_paths()[::-1], costs[::-1], strict=True):
            points = (path.interpolated(8).vertices - window[:, 0]) / np.ptp(window, axis=1)
            points = points[(np.abs(points - 0.5) < 0.45).all(axis=1)]
            if len(points) and np.ptp(points, axis=0).max() > 0.1 and not _is_hairpin(points):
                room = np.abs((points[:, None] - taken) * [1, 2]).max(axis=2).min(axis=1)
                if len(points := points[room > 0.11]):
                    taken = np.vstack([taken, points[np.argmax(points @ [0.3, 1])]])
                    x, y = window[:, 0] + taken[-1] * np.ptp(window, axis=1)
                    ax.text(
                        x,
                        y,
                        figure(float(f"{value:.3g}"), 3),
                        fontsize=7,
                        color=colour(0),
                        ha="center",
                        va="center",
                        bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.6, "alpha": 0.75},
                    )
