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
    found = importances(Explainer(model), Points.of(model, data, y).parts)
    names = list(found)[:most]
    title = "Importance" + f": the first {most} of {len(found)}" * (len(found) > most)
    ax = canvas(ax, title, f"deviation of its part of {score_name(model)}", "")
    ax.barh(range(len(names)), [found[name] for name in names], color=colour(0))
    ax.set_yticks(range(len(names)), [short(name, 26) for name in names], **plain())
    ax.invert_yaxis()
    return ax


def _axis(one: Input, values: Array) -> Array:
    if one.levels:
        return np.sort(np.argsort(-np.array(one.shares), stable=True)[:MAX_LEVELS])
    low, high = np.quantile(values, [0.005, 0.995])
    return (
        np.linspace(low, high, GRID)
        if high > low
        else np.linspace(values.min(), values.max() + 1e-9, GRID)
    )


def pair(
    model: Model, data: Any, first: str, second: str, *, y: Any = None, output: int = 0,
    ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """A map of what the terms that hold just these two columns add to the score."""
    encoding, inputs = model.encoding, [Averager(model).require(name) for name in (first, second)]
    spans = {
        term: span for term, span in encoding.elements.items() if {*term.columns} == {first, second}
    }
    if not spans or first == second or output not in range(len(model.parameters)):
        raise InputError(
            f'The model has no product of "{first}" and "{second}", or no such output.'
        )
    parts = list(Points.of(model, data, y).parts)
    seen = [np.concatenate([one.values(part) for part in parts]) for one in inputs]
    grids = [_axis(one, values) for one, values in zip(inputs, seen, strict=True)]
    columns: dict[str, Column] = {
        one.column: Text(cells.ravel(), list(one.levels)) if one.levels else cells.ravel()
        for one, cells in zip(inputs, np.meshgrid(*grids), strict=True)
    }
    own = replace(encoding, terms=list(spans), inputs=inputs)
    X = training_matrix(own, Part(columns, len(grids[0]) * len(grids[1]))).ready()
    places = np.r_[tuple(spans.values())]
    coef = model.parameters[output, places + 1]
    effect = X.matvec(coef[None]).reshape(len(grids[1]), -1) - (
        0.0 if model.means is None else coef @ model.means[places]
    )
    title = (
        f"{short(first, 22)} and {short(second, 22)} together"
        + f", for {model.outputs[output]}" * (len(model.outputs) > 1)
    )
    ax, reach, rng = (
        canvas(ax, title, first, second),
        np.abs(effect).max() or 1.0,
        np.random.default_rng(0),
    )
    places_of, chosen, dots = [], rng.permutation(len(seen[0]))[:DOTS], []
    for one, grid, values, axis in zip(inputs, grids, seen, (ax.xaxis, ax.yaxis), strict=True):
        places_of.append(np.arange(len(grid)) if one.levels else grid)
        dots.append(
            np.searchsorted(grid, values[chosen]) + rng.uniform(-0.3, 0.3, len(chosen))
            if one.levels
            else values[chosen]
        )
        if one.reading.kind == "date":
            with_dates(axis)
        if one.levels:
            tilt = 40 * (axis is ax.xaxis and len(grid) > 4)
            axis.set_ticks(
                places_of[-1],
                [short(one.levels[j], 12) for j in grid],
                rotation=tilt,
                fontsize=8,
                **plain(),
            )
    mesh = ax.pcolormesh(
        *places_of, effect, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True
    )
    ax.set(xlim=ax.dataLim.intervalx.copy(), ylim=ax.dataLim.intervaly.copy())
    ax.scatter(dots[0], dots[1], s=2, color=INK, alpha=0.35, linewidths=0)
    ax.figure.colorbar(mesh, ax=ax).set_label(f"added to {score_name(model)}", **plain())
    return ax
