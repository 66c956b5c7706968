"""The coefficients, and how a penalty moves them."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.model.model import Model
from slopewise.plot.style import (
    ACCENT,
    FAINT,
    INK,
    canvas,
    colour,
    dodge,
    legend,
    output_legend,
    plain,
    short,
)

#: `path` gives a colour and a name to this many features.
HIGHLIGHTED = 5


def comparable(model: Model) -> tuple[Array, Array]:
    """The features whose coefficient is an effect by itself, and the change that each is shown
    for: a standard deviation of a number, and from the baseline to a level."""
    encoding, steps = model.encoding, model.spread.copy()
    alone = np.full(len(steps), encoding.is_matrix)
    for name, column in encoding.by_name.items():
        terms = {term: span for term, span in encoding.terms_of(name).items() if term.in_formula}
        if len(terms) != 1:
            continue
        ((term, span),) = terms.items()
        alone[span] = term.is_single_effect
        binary_variance = column.mean * (1 - column.mean)
        is_binary = column.range == (0, 1) and np.allclose(steps[span] ** 2, binary_variance, 0.1)
        if column.levels or is_binary:
            steps[span] = 1.0
    alone[[*model.redundant, *model.separating]] = False
    return np.flatnonzero(alone), steps


def _images(model: Model, shape: tuple[int, int], ax: Axes | None) -> Axes:
    """Each output's weights as an image of this (height, width), side by side."""
    weights = model.parameters[:, 1:]
    if np.shape(shape) != (2,) or min(shape) < 1 or np.prod(shape) != weights.shape[1]:
        raise InputError(
            f"shape must be a height and a width that make {weights.shape[1]:,} features."
        )
    ax = canvas(ax, "The weights: red counts for, blue against", "", "")
    height, width = shape
    per_row = min(math.ceil(math.sqrt(2 * len(weights))), len(weights))
    limit = np.abs(weights).max() or 1.0
    for k, (name, image) in enumerate(zip(model.outputs, weights, strict=True)):
        row, column = divmod(k, per_row)
        left = column * 1.08 * width
        top = row * 1.3 * height  # which leaves room for the name
        extent = left, left + width, top + height, top
        ax.imshow(image.reshape(shape), "RdBu_r", vmin=-limit, vmax=limit, extent=extent)
        ax.text(left + width / 2, top - 0.04 * height, short(name, 14), ha="center", **plain())
    ax.set(xlim=(0, per_row * 1.08 * width), ylim=(top + height, -0.25 * height))
    ax.set_axis_off()
    return ax


def coefficients(
    model: Model, *, most: int = 15, shape: tuple[int, int] | None = None, ax: Axes | None = None
) -> Axes:
    """The `most` largest effects, with 95% intervals where known. A number's is that of one
    standard deviation. Columns with powers or products are left to `effect`.

    With a `shape`, the features are pixels, and each output's weights are shown as an image.
    """
    if shape is not None:
        return _images(model, shape, ax)
    candidates, steps = comparable(model)
    if not len(candidates):
        candidates = np.arange(len(model.features))
    coef = model.parameters[:, 1:]
    effects = coef * steps
    # Features are chosen by their effect per standard deviation, and sorted by the effect shown.
    standardised_sizes = np.abs(coef).max(axis=0) * model.spread
    largest = candidates[np.argsort(-standardised_sizes[candidates], stable=True)[:most]]
    shown = largest[np.argsort(np.abs(effects[:, largest]).max(axis=0), stable=True)]

    title = "Effects"
    if len(candidates) > most:
        title = f"The {len(shown)} largest of {len(candidates):,} effects"
    ax = canvas(ax, title, _effect_label(steps[shown]), "")
    ax.axvline(0, color=FAINT, linewidth=1)
    markers = []
    for k, values in enumerate(effects[:, shown]):
        heights = np.arange(len(shown)) - dodge(k, len(effects))
        markers += ax.plot(values, heights, "o", color=colour(k), markersize=5)
        if model.inference:
            half_widths = (model.inference.reach(0.95)[k, 1:] * steps)[shown]
            ax.hlines(heights, values - half_widths, values + half_widths, colour(k), linewidth=1.5)
    features = model.features
    ax.set_yticks(range(len(shown)), [short(features[j], 28) for j in shown], **plain())
    ax.set_ylim(-0.6, max(len(shown), 1) - 0.4)
    ax.grid(axis="y", color="#eeeeee")
    output_legend(ax, markers, model.outputs)
    return ax


def _effect_label(steps: Array) -> str:
    is_level = steps == 1
    if is_level.all():
        return "effect of a level"
    if is_level.any():
        return "effect of one standard deviation, or of a level"
    return "effect of one standard deviation"


def path(model: Model, *, ax: Axes | None = None) -> Axes:
    """The coefficients and the held-out cost along the alphas that cross-validation tried."""
    tried = model.path
    if tried is None:
        raise InputError('Only a cross-validated fit has a path. Fit with alpha "cv".')
    title = f"Cross-validation chose alpha {tried.best:.3g}"
    ax = canvas(ax, title, "alpha", "effect of one standard deviation")
    ax.set_xscale("log")
    ax.invert_xaxis()
    effects = tried.coef * model.spread[tried.features]  # (alphas, outputs, features)
    sizes_at_best = np.abs(effects[tried.cost.argmin()]).max(axis=0)
    entries = []
    for rank, j in enumerate(np.argsort(-sizes_at_best)):
        curves = effects[:, :, j]
        if rank < HIGHLIGHTED:
            lines = ax.plot(tried.alphas, curves, color=colour(rank), linewidth=1.3, zorder=3)
            entries.append((lines[0], short(model.features[tried.features[j]], 20)))
        else:
            ax.plot(tried.alphas, curves, color="#cccccc", linewidth=1.3, zorder=2)
    ax.axvline(tried.best, color=ACCENT, linewidth=1, linestyle=":")

    cost_ax = ax.twinx()
    low, high = tried.cost - tried.cost_std_err, tried.cost + tried.cost_std_err
    cost_ax.fill_between(tried.alphas, low, high, color=INK, alpha=0.1, linewidth=0)
    (cost_line,) = cost_ax.plot(tried.alphas, tried.cost, color=INK, linestyle="--")
    entries.append((cost_line, "held-out cost"))
    cost_ax.set_ylabel("held-out cost")
    cost_ax.spines["top"].set_visible(False)
    legend(cost_ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3)
    return ax
