"""The prediction along one column."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.analysis.averages import Averager, setting
from slopewise.arrays import Array
from slopewise.encode.weights import observations, thinned
from slopewise.inference.results import critical
from slopewise.model.model import Model
from slopewise.plot.points import MAX_DOTS, Points
from slopewise.plot.style import FAINT, canvas, colour, dots, legend, plain, short, with_dates
from slopewise.readers.table import Part, Text
from slopewise.terms.inputs import Input
from slopewise.terms.new_rows import known_rows
from slopewise.terms.targets import in_own_units

GRID = 60
MAX_LEVELS = 25
#: The curve is a mean over this many rows, and classes are shown as shares in this many bins.
AVERAGED_ROWS = 2000
BINS = 12


def effect(model: Model, data: Any, column: str, *, y: Any = None, ax: Axes | None = None) -> Axes:
    """The mean prediction if every row had each value of `column`, with its 95% band.

    Each dot is a row's residual about that curve, or for classes the mean residual of a bin.
    """
    averager, points = Averager(model), Points.of(model, data, y)
    one, encoding = averager.require(column), model.encoding
    known = known_rows(encoding, points.parts)

    known = known if observations(known) else points.parts

    def marked(part: Part) -> Part:
        values = averager.column(part, column)
        return part.carrying(shown=1.0 * (one.values(part) if isinstance(values, Text) else values))

    block = points.encode(known.map(marked)).collect()
    block = block.where(np.isfinite(block.columns["shown"]))
    x = block.columns["shown"]
    grid = _grid(one, x)
    changes = [(column, setting(one, value)) for value in grid]
    means, gradients = averager.means(thinned(known, AVERAGED_ROWS), changes)
    errors, dofs = averager.errors([column] * len(grid), gradients)
    loss, reach = model.loss_function(), critical(0.95, dofs) * errors
    with np.errstate(all="ignore"):
        if loss.coupled:
            ends = [np.clip(means + sign * reach, 0, 1) for sign in (-1, 1)]
        else:  # symmetric on the scale of the score, so that it stays within the possible
            reach = reach / loss.mean_slope(loss.link(means))
            ends = [loss.mean(loss.link(means) + sign * reach) for sign in (-1, 1)]
    curves, low, high = (in_own_units(values.T, encoding.targets) for values in (means, *ends))

    what = ", ".join(target.column for target in encoding.targets)
    if model.classes:
        what = "probability" if loss.coupled else f"probability of {model.classes[1]}"
    ax = canvas(ax, f"The effect of {column}", *([what, ""] if one.levels else [column, what]))
    shown = np.isin(x, grid) if one.levels else np.ones(len(x), bool)
    block, x = block.where(shown), x[shown]
    fitted = loss.mean(block.scores(model.scorer.theta))
    actual = np.arange(len(fitted))[:, None] == block.y if loss.coupled else block.y
    base = np.array([np.interp(x, grid, curve) for curve in means.T])
    partial = base * actual / fitted if loss.deviance else base + actual - fitted
    entries, rng = [], np.random.default_rng(0)
    for k, own in enumerate(in_own_units(partial, encoding.targets)):
        at, ink = np.searchsorted(grid, x) * 1.0 if one.levels else x, colour(k)
        if model.classes:
            at, own = _binned(at, own, block.weigh(np.ones(len(x))), bool(one.levels))
        else:
            chosen = rng.permutation(len(x))[:MAX_DOTS]
            at, own = (
                at[chosen] + rng.uniform(-0.25, 0.25, len(chosen)) * bool(one.levels),
                own[chosen],
            )
        faint = ink if len(curves) > 1 else FAINT
        if one.levels:
            places = np.arange(len(grid)) + 0.5 * (k - (len(curves) - 1) / 2) / len(curves)
            if not model.classes:
                dots(ax, own, at, faint)
            ax.hlines(places, low[k], high[k], ink, linewidth=2)
            entries += ax.plot(curves[k], places, "o", color=ink, markersize=6)
        else:
            dots(ax, at, own, faint)
            ax.fill_between(grid, low[k], high[k], color=ink, alpha=0.25, linewidth=0)
            entries += ax.plot(grid, curves[k], color=ink, linewidth=2)
        if len(curves) == 1 and len(own) > 200:
            _hide_the_farthest(ax.set_xlim if one.levels else ax.set_ylim, own, curves[k])
    if one.reading.kind == "date":
        with_dates(ax.xaxis)
    if one.levels:
        ax.set_yticks(range(len(grid)), [short(one.levels[int(j)], 24) for j in grid], **plain())
        ax.set_ylim(len(grid) - 0.5, -0.5)
    legend(ax, list(zip(entries, model.outputs, strict=True)) * (len(entries) > 1))
    return ax


def _grid(one: Input, x: Array) -> Array:
    if one.levels:
        return np.sort(np.argsort(-np.array(one.shares), kind="stable")[:MAX_LEVELS]) * 1.0
    distinct = np.unique(x)
    return distinct if len(distinct) <= 2 else np.linspace(distinct[0], distinct[-1], GRID)


def _binned(x: Array, values: Array, weights: Array, discrete: bool) -> tuple[Array, Array]:
    edges = np.unique(x if discrete else np.quantile(x, np.arange(BINS) / BINS))
    bins = np.searchsorted(edges, x, "right") - 1
    weight, across, up = (np.bincount(bins, weights * one) for one in (1, x, values))
    return across[weight > 0] / weight[weight > 0], up[weight > 0] / weight[weight > 0]


def _hide_the_farthest(set_limits: Any, values: Array, curve: Array) -> None:
    """A few far dots would flatten the curve."""
    ends = [*np.quantile(values, [0.005, 0.99]), *curve]
    margin = 0.06 * np.ptp(ends) or 1.0
    set_limits(min(ends) - margin, max(ends) + margin)
