"""Whether the errors behave as the model assumes, and which rows move the fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.analysis.diagnostics import Diagnoser
from slopewise.arrays import Array
from slopewise.model.model import Model
from slopewise.plot.points import MAX_DOTS, Points
from slopewise.plot.style import ACCENT, FAINT, INK, SIZE, canvas, colour, dots

LABELLED = 3


def diagnostics(
    model: Model, data: Any, y: Any = None, *, ax: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """On three axes: the residuals against the fit, against normal quantiles, and by leverage."""
    points = Points.of(model, data, y)
    fitted, *_, standardised = _diagnosed(points)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(1, 3, figsize=(2.2 * SIZE[0], SIZE[1]), layout="constrained")[1]
    first = canvas(ax[0], "Residuals", "fitted", "standardised residual")
    first.axhline(0, color=FAINT, linewidth=1)
    for k, pair in enumerate(zip(fitted, standardised, strict=True)):
        chosen = _with_extremes(np.abs(pair[1]))
        dots(first, pair[0][chosen], pair[1][chosen], colour(k))
    return [first, quantiles(model, points, ax=ax[1]), influence(model, points, ax=ax[2])]


def _diagnosed(points: Points) -> Array:
    with np.errstate(all="ignore"):
        return Diagnoser(points.model).on_block(points.block)


def _with_extremes(sizes: Array) -> Array:
    """The places of some rows, which end with the largest."""
    order = np.argsort(np.nan_to_num(sizes))
    return np.append(order[:-100][:: len(order) // MAX_DOTS + 1], order[-100:])


def quantiles(model: Model, points: Points, *, ax: Axes | None) -> Axes:
    from scipy.special import ndtri

    ax = canvas(ax, "Normal Q-Q", "normal quantile", "standardised residual")
    for k, residuals in enumerate(_diagnosed(points)[-1]):
        ranked = np.sort(residuals[np.isfinite(residuals)])
        normal = ndtri((np.arange(len(ranked)) + 0.5) / len(ranked))
        chosen = _with_extremes(np.abs(normal))
        dots(ax, normal[chosen], ranked[chosen], colour(k))
        if len(ranked) and (quartiles := np.quantile(ranked, [0.25, 0.75])).any():
            ends = zip(ndtri([0.25, 0.75]), quartiles, strict=True)
            ax.axline(*ends, color=INK, linewidth=1, linestyle="--")
    return ax


def influence(model: Model, points: Points, *, ax: Axes | None) -> Axes:
    ax = canvas(ax, "Influence", "leverage", "standardised residual")
    ax.axhline(0, color=FAINT, linewidth=1)
    for k, (leverage, cooks, residual) in enumerate(_diagnosed(points)[2:].transpose(1, 0, 2)):
        chosen = _with_extremes(cooks if np.isfinite(cooks).any() else leverage)
        dots(ax, leverage[chosen], residual[chosen], colour(k))
        for row in chosen[-LABELLED:]:
            if cooks[row] > max(0.3 * cooks[chosen[-1]], 0.1):
                place = leverage[row], residual[row]
                ax.plot(*place, "o", color=ACCENT, markersize=5)
                ax.annotate(
                    f"Cook's {cooks[row]:.2g}", place, (-4, 5), textcoords="offset points",
                    fontsize=8, ha="right",
                )  # fmt: skip
    return ax
