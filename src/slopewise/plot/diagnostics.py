"""Whether the errors behave as the model assumes, and which rows move the fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from slopewise.analysis.diagnostics import Diagnoser
from slopewise.arrays import Array
from slopewise.model.model import Model
from slopewise.plot.points import MAX_DOTS, Points
from slopewise.plot.style import ACCENT, FAINT, INK, SIZE, canvas, colour, dots

#: At most so many influential rows are labelled, and so many extreme ones are always drawn.
LABELLED, EXTREMES = 3, 100


class RowDiagnostics(NamedTuple):
    """Each is (outputs, rows)."""

    fitted: Array
    residuals: Array
    leverages: Array
    cooks_distances: Array
    standardised: Array


def diagnostics(
    model: Model, data: Any, y: Any = None, *, ax: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """On three axes: the residuals against the fit, against normal quantiles, and by leverage."""
    points = Points.of(model, data, y)
    rows = _diagnose(points)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(1, 3, figsize=(2.2 * SIZE[0], SIZE[1]), layout="constrained")[1]
    first = canvas(ax[0], "Residuals", "fitted", "standardised residual")
    first.axhline(0, color=FAINT, linewidth=1)
    for k, residuals in enumerate(rows.standardised):
        chosen = _sample_with_extremes(np.abs(residuals))
        dots(first, rows.fitted[k, chosen], residuals[chosen], colour(k))
    return [first, quantiles(points, ax=ax[1]), influence(points, ax=ax[2])]


def _diagnose(points: Points) -> RowDiagnostics:
    with np.errstate(all="ignore"):
        return RowDiagnostics(*Diagnoser(points.model).on_block(points.block))


def _sample_with_extremes(sizes: Array) -> Array:
    """The indices of an even sample of the rows and of all the largest, by ascending size."""
    order = np.argsort(np.nan_to_num(sizes))
    stride = len(order) // MAX_DOTS + 1
    return np.append(order[:-EXTREMES:stride], order[-EXTREMES:])


def quantiles(points: Points, *, ax: Axes | None) -> Axes:
    """The normal Q-Q plot of the standardised residuals, with a line through their quartiles."""
    from scipy.special import ndtri

    ax = canvas(ax, "Normal Q-Q", "normal quantile", "standardised residual")
    for k, residuals in enumerate(_diagnose(points).standardised):
        ranked = np.sort(residuals[np.isfinite(residuals)])
        normal = ndtri((np.arange(len(ranked)) + 0.5) / len(ranked))
        chosen = _sample_with_extremes(np.abs(normal))
        dots(ax, normal[chosen], ranked[chosen], colour(k))
        if not len(ranked):
            continue
        quartiles = np.quantile(ranked, [0.25, 0.75])
        if quartiles.any():
            lower, upper = zip(ndtri([0.25, 0.75]), quartiles, strict=True)
            ax.axline(lower, upper, color=INK, linewidth=1, linestyle="--")
    return ax


def influence(points: Points, *, ax: Axes | None) -> Axes:
    """Residuals against leverage, with the largest Cook's distances labelled."""
    ax = canvas(ax, "Influence", "leverage", "standardised residual")
    ax.axhline(0, color=FAINT, linewidth=1)
    rows = _diagnose(points)
    for k, residuals in enumerate(rows.standardised):
        leverages, cooks = rows.leverages[k], rows.cooks_distances[k]
        if np.isfinite(cooks).any():
            influences = cooks
        else:
            influences = leverages
        chosen = _sample_with_extremes(influences)
        dots(ax, leverages[chosen], residuals[chosen], colour(k))
        notable = max(0.3 * cooks[chosen[-1]], 0.1)
        for row in chosen[-LABELLED:]:
            if cooks[row] > notable:
                point = leverages[row], residuals[row]
                label = f"Cook's {cooks[row]:.2g}"
                ax.plot(*point, "o", color=ACCENT, markersize=5)
                ax.annotate(
                    label, point, (-4, 5), textcoords="offset points", fontsize=8, ha="right"
                )
    return ax
