"""How much each column matters, and what a pair adds beyond its two columns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.analysis.averages import Averager
from slopewise.analysis.contributions import Explainer, importances
from slopewise.analysis.estimates import score_name
from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.model.model import Model
from slopewise.plot.points import Points
from slopewise.plot.style import INK, canvas, colour, plain, short, with_dates
from slopewise.readers.table import Column, Part, Text
from slopewise.terms.features import training_matrix
from slopewise.terms.inputs import Input

GRID, MAX_LEVELS, DOTS = 50, 24, 500


def importance(
    model: Model, data: Any, y: Any = None, *, most: int = 15, ax: Axes | None = None
) -> Axes:
    """The `most` columns and pairs whose part of the score varies most."""
    sizes = importances(Explainer(model), Points.of(model, data, y).parts)
    names = list(sizes)[:most]
    title = "Importance"
    if len(sizes) > most:
        title += f": the first {most} of {len(sizes)}"
    ax = canvas(ax, title, f"deviation of its part of {score_name(model)}", "")
    ax.barh(range(len(names)), [sizes[name] for name in names], color=colour(0))
    ax.set_yticks(range(len(names)), [short(name, 26) for name in names], **plain())
    ax.invert_yaxis()
    return ax


def pair(
    model: Model,
    data: Any,
    first: str,
    second: str,
    *,
    y: Any = None,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """A map of what the terms that hold just these two columns add to the score."""
    inputs = [Averager(model).require(name) for name in (first, second)]
    terms = [term for term in model.encoding.elements if set(term.columns) == {first, second}]
    if not terms or first == second or output not in range(len(model.parameters)):
        raise InputError(
            f'The model has no product of "{first}" and "{second}", or no such output.'
        )
    parts = list(Points.of(model, data, y).parts)
    values = [np.concatenate([source.values(part) for part in parts]) for source in inputs]
    grids = [_grid(source, column) for source, column in zip(inputs, values, strict=True)]
    interaction = _interaction(model, terms, inputs, grids, output)

    title = f"{short(first, 22)} and {short(second, 22)} together"
    if len(model.outputs) > 1:
        title += f", for {model.outputs[output]}"
    ax = canvas(ax, title, first, second)
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(values[0]))[:DOTS]
    cells_x, dots_x = _lay_out(ax.xaxis, inputs[0], grids[0], values[0][chosen], rng)
    cells_y, dots_y = _lay_out(ax.yaxis, inputs[1], grids[1], values[1][chosen], rng)
    limit = np.abs(interaction).max() or 1.0
    mesh = ax.pcolormesh(
        cells_x, cells_y, interaction, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True
    )
    ax.set(xlim=ax.dataLim.intervalx.copy(), ylim=ax.dataLim.intervaly.copy())
    ax.scatter(dots_x, dots_y, s=2, color=INK, alpha=0.35, linewidths=0)
    ax.figure.colorbar(mesh, ax=ax).set_label(f"added to {score_name(model)}", **plain())
    return ax


def _grid(source: Input, values: Array) -> Array:
    """The numbers of the commonest levels, or an even grid over the central 99% of the values."""
    if source.levels:
        return np.sort(np.argsort(-np.array(source.shares), stable=True)[:MAX_LEVELS])
    low, high = np.quantile(values, [0.005, 0.995])
    if high > low:
        return np.linspace(low, high, GRID)
    return np.linspace(values.min(), values.max() + 1e-9, GRID)


def _interaction(
    model: Model, terms: list[Any], inputs: list[Input], grids: list[Array], output: int
) -> Array:
    """The terms' part of the score, less its training mean, with a row for each of `grids[1]`."""
    columns: dict[str, Column] = {}
    for source, cells in zip(inputs, np.meshgrid(*grids), strict=True):
        if source.levels:
            columns[source.column] = Text(cells.ravel(), list(source.levels))
        else:
            columns[source.column] = cells.ravel()
    width, height = len(grids[0]), len(grids[1])
    only_these_terms = replace(model.encoding, terms=terms, inputs=inputs)
    X = training_matrix(only_these_terms, Part(columns, width * height)).ready()
    features = np.r_[tuple(model.encoding.elements[term] for term in terms)]
    coef = model.parameters[output, features + 1]
    scores = X.matvec(coef[None]).reshape(height, width)
    if model.means is None:
        return scores
    return scores - coef @ model.means[features]


def _lay_out(
    axis: Any, source: Input, grid: Array, values: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Labels an axis, and returns the positions on it of the grid and of the values."""
    if source.reading.kind == "date":
        with_dates(axis)
    if not source.levels:
        return grid, values
    positions = np.arange(len(grid))
    names = [short(source.levels[number], 12) for number in grid]
    is_crowded = axis.axis_name == "x" and len(grid) > 4
    axis.set_ticks(positions, names, rotation=40 if is_crowded else 0, fontsize=8, **plain())
    jitter = rng.uniform(-0.3, 0.3, len(values))
    return positions, np.searchsorted(grid, values) + jitter
