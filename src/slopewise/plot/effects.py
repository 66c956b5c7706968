"""The prediction along one column."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from slopewise.analysis.averages import Averager, setting
from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.data.parts import Parts
from slopewise.encode.weights import thinned
from slopewise.inference.results import critical
from slopewise.losses import Loss
from slopewise.model.model import Model
from slopewise.plot.points import (
    MAX_DOTS,
    Points,
    observed,
    prediction_label,
    preferring_known_rows,
)
from slopewise.plot.style import (
    FAINT,
    canvas,
    colour,
    dodge,
    dots,
    output_legend,
    plain,
    short,
    with_dates,
)
from slopewise.readers.table import Part, Text
from slopewise.terms.inputs import Input
from slopewise.terms.targets import in_own_units

GRID = 60
MAX_LEVELS = 25
#: The curve is a mean over this many rows, and classes are shown as shares in this many bins.
AVERAGED_ROWS = 2000
BINS = 12


class _Effect(NamedTuple):
    """In the targets' own units. The curves, bands and residuals have a row for each output."""

    #: The column's values or level numbers, and the mean prediction at each, with its band.
    grid: Array
    curves: Array
    low: Array
    high: Array
    #: Each row's value or level number, its partial residual and its weight.
    x: Array
    partial_residuals: Array
    weights: Array


def effect(model: Model, data: Any, column: str, *, y: Any = None, ax: Axes | None = None) -> Axes:
    """The mean prediction if every row had each value of `column`, with its 95% band.

    Each dot is a row's residual about that curve, or for classes the mean residual of a bin.
    """
    averager = Averager(model)
    points = Points.of(model, data, y)
    source = averager.require(column)
    computed = _compute_effect(averager, points, source)
    title = f"The effect of {column}"
    if source.levels:
        ax = canvas(ax, title, prediction_label(model), "")
        artists = _draw_levels(ax, model, computed, source)
    else:
        ax = canvas(ax, title, column, prediction_label(model))
        artists = _draw_curves(ax, model, computed)
    if source.reading.kind == "date":
        with_dates(ax.xaxis)
    output_legend(ax, artists, model.outputs)
    return ax


def _compute_effect(averager: Averager, points: Points, source: Input) -> _Effect:
    model, column = points.model, source.column
    loss = model.loss_function()
    parts = preferring_known_rows(model, points.parts)
    block = _rows_with_column(averager, points, parts, source)
    grid = _grid(source, block.columns["shown"])
    if source.levels:
        block = block.where(np.isin(block.columns["shown"], grid))
    x = block.columns["shown"]

    changes = [(column, setting(source, value)) for value in grid]
    means, gradients = averager.means(thinned(parts, AVERAGED_ROWS), changes)
    errors, degrees_of_freedom = averager.errors([column] * len(grid), gradients)
    low, high = _band(loss, means, critical(0.95, degrees_of_freedom) * errors)

    fitted = loss.mean(block.scores(model.scorer.theta))
    actual = observed(model, block.y)
    on_curve = np.array([np.interp(x, grid, curve) for curve in means.T])
    if loss.deviance:  # such a model is multiplicative
        partial_residuals = on_curve * actual / fitted
    else:
        partial_residuals = on_curve + actual - fitted
    targets = model.encoding.targets
    return _Effect(
        grid=grid,
        curves=in_own_units(means.T, targets),
        low=in_own_units(low.T, targets),
        high=in_own_units(high.T, targets),
        x=x,
        partial_residuals=in_own_units(partial_residuals, targets),
        weights=block.weigh(np.ones(len(x))),
    )


def _rows_with_column(
    averager: Averager, points: Points, parts: Parts[Part], source: Input
) -> Block:
    """The encoded rows that have the column, which carry its value or level number as "shown"."""

    def with_column(part: Part) -> Part:
        values = averager.column(part, source.column)
        if isinstance(values, Text):
            values = source.values(part)
        return part.carrying(shown=values.astype(float))

    block = points.encode(parts.map(with_column)).collect()
    return block.where(np.isfinite(block.columns["shown"]))


def _grid(source: Input, x: Array) -> Array:
    """The numbers of the commonest levels, the two values of a 0/1 column, or an even grid."""
    if source.levels:
        commonest = np.argsort(-np.array(source.shares), stable=True)[:MAX_LEVELS]
        return np.sort(commonest).astype(float)
    distinct = np.unique(x)
    if len(distinct) <= 2:
        return distinct
    return np.linspace(distinct[0], distinct[-1], GRID)


def _band(loss: Loss, means: Array, half_widths: Array) -> tuple[Array, Array]:
    """The ends of intervals about the means, which stay among the possible predictions."""
    if loss.coupled:
        return np.clip(means - half_widths, 0, 1), np.clip(means + half_widths, 0, 1)
    with np.errstate(all="ignore"):  # symmetric on the scale of the score, by the delta method
        scores = loss.link(means)
        score_half_widths = half_widths / loss.mean_slope(scores)
        return loss.mean(scores - score_half_widths), loss.mean(scores + score_half_widths)


def _draw_curves(ax: Axes, model: Model, effect: _Effect) -> list[Any]:
    """For a number column: each output's curve and band, over its partial residuals."""
    rng = np.random.default_rng(0)
    lines = []
    for k, curve in enumerate(effect.curves):
        x, residuals = effect.x, effect.partial_residuals[k]
        if model.classes:
            x, residuals = _bin_means(x, residuals, effect.weights)
        else:
            chosen = rng.permutation(len(x))[:MAX_DOTS]
            x, residuals = x[chosen], residuals[chosen]
        color = colour(k)
        dots(ax, x, residuals, _dot_colour(k, len(effect.curves)))
        low, high = effect.low[k], effect.high[k]
        ax.fill_between(effect.grid, low, high, color=color, alpha=0.25, linewidth=0)
        lines += ax.plot(effect.grid, curve, color=color, linewidth=2)
        if len(effect.curves) == 1:
            _hide_outliers(ax.set_ylim, residuals, curve)
    return lines


def _draw_levels(ax: Axes, model: Model, effect: _Effect, source: Input) -> list[Any]:
    """For a category: a row for each level, with each output's mean and interval."""
    rng = np.random.default_rng(0)
    outputs, levels = effect.curves.shape
    positions = np.searchsorted(effect.grid, effect.x)
    markers = []
    for k, means in enumerate(effect.curves):
        color = colour(k)
        if not model.classes:
            chosen = rng.permutation(len(positions))[:MAX_DOTS]
            jittered = positions[chosen] + rng.uniform(-0.25, 0.25, len(chosen))
            residuals = effect.partial_residuals[k, chosen]
            dots(ax, residuals, jittered, _dot_colour(k, outputs))
            if outputs == 1:
                _hide_outliers(ax.set_xlim, residuals, means)
        heights = np.arange(levels) + dodge(k, outputs)
        ax.hlines(heights, effect.low[k], effect.high[k], color, linewidth=2)
        markers += ax.plot(means, heights, "o", color=color, markersize=6)
    names = [short(source.levels[int(number)], 24) for number in effect.grid]
    ax.set_yticks(range(levels), names, **plain())
    ax.set_ylim(levels - 0.5, -0.5)
    return markers


def _dot_colour(output: int, outputs: int) -> str:
    """Grey, unless there are several outputs to tell apart."""
    if outputs == 1:
        return FAINT
    return colour(output)


def _bin_means(x: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted means of x and of the values, in bins between quantiles of x."""
    edges = np.unique(np.quantile(x, np.arange(BINS) / BINS))
    bins = np.searchsorted(edges, x, side="right") - 1
    totals = np.bincount(bins, weights)
    used = totals > 0
    mean_x = np.bincount(bins, weights * x)[used] / totals[used]
    mean_values = np.bincount(bins, weights * values)[used] / totals[used]
    return mean_x, mean_values


def _hide_outliers(set_limits: Callable[[float, float], Any], values: Array, curve: Array) -> None:
    """Among many dots, a few far ones would flatten the curve."""
    if len(values) <= 200:
        return
    shown = [*np.quantile(values, [0.005, 0.99]), *curve]
    margin = 0.06 * np.ptp(shown) or 1.0
    set_limits(min(shown) - margin, max(shown) + margin)
