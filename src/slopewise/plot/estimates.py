"""The coefficients, and how a penalty moves them."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.model.model import Model
from slopewise.plot.style import ACCENT, FAINT, INK, canvas, colour, legend, plain, short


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
    weights = model.parameters[:, 1:]
    if np.shape(shape) != (2,) or min(shape) < 1 or np.prod(shape) != weights.shape[1]:
        raise InputError(
            f"shape must be a height and a width that make {weights.shape[1]:,} features."
        )
    ax, (height, width) = canvas(ax, "The weights: red counts for, blue against", "", ""), shape
    across, reach = math.ceil(math.sqrt(2 * len(weights))), np.abs(weights).max() or 1.0
    across = min(across, len(weights))
    for k, (name, image) in enumerate(zip(model.outputs, weights, strict=True)):
        left, top = k % across * 1.08 * width, k // across * 1.3 * height
        extent = left, left + width, top + height, top
        ax.imshow(image.reshape(shape), "RdBu_r", vmin=-reach, vmax=reach, extent=extent)
        ax.text(left + width / 2, top - 0.04 * height, short(name, 14), ha="center", **plain())
    ax.set(xlim=(0, across * 1.08 * width), ylim=(top + height, -0.25 * height))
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
    (alone, steps), features = comparable(model), model.features
    alone = alone if len(alone) else np.arange(len(features))
    effects, sizes = (
        np.abs(model.parameters[:, 1:]).max(axis=0) * s for s in (steps, model.spread)
    )
    shown = sorted(alone[np.argsort(-sizes[alone], stable=True)[:most]], key=effects.__getitem__)
    effects = model.parameters[:, 1:] * steps
    title = (
        f"The {len(shown)} largest of {len(alone):,} effects" if len(alone) > most else "Effects"
    )
    levels = steps[shown] == 1
    label = (
        "a level"
        if levels.all()
        else "one standard deviation" + ", or of a level" * int(levels.any())
    )
    ax = canvas(ax, title, f"effect of {label}", "")
    ax.axvline(0, color=FAINT, linewidth=1)
    inference, entries = model.inference, []
    for k, name in enumerate(model.outputs):
        height = np.arange(len(shown)) - 0.5 * (k - (len(effects) - 1) / 2) / len(effects)
        entries.append(
            (ax.plot(effects[k, shown], height, "o", color=colour(k), markersize=5)[0], name)
        )
        if inference:
            reach = (inference.reach(0.95)[k, 1:] * steps)[shown]
            ax.hlines(
                height,
                effects[k, shown] - reach,
                effects[k, shown] + reach,
                colour(k),
                linewidth=1.5,
            )
    ax.set_yticks(range(len(shown)), [short(features[j], 28) for j in shown], **plain())
    ax.set_ylim(-0.6, max(len(shown), 1) - 0.4)
    ax.grid(axis="y", color="#eeeeee")
    legend(ax, entries * (len(entries) > 1))
    return ax


def path(model: Model, *, ax: Axes | None = None) -> Axes:
    """The coefficients and the held-out cost along the alphas that cross-validation tried."""
    tried = model.path
    if tried is None:
        raise InputError('Only a cross-validated fit has a path. Fit with alpha "cv".')
    ax = canvas(
        ax,
        f"Cross-validation chose alpha {tried.best:.3g}",
        "alpha",
        "effect of one standard deviation",
    )
    ax.set_xscale("log")
    ax.invert_xaxis()
    effects, features = tried.coef * model.spread[tried.features], model.features
    order = np.argsort(-np.abs(effects[tried.cost.argmin()]).max(axis=0))
    entries = []
    for rank, place in enumerate(order):
        ink = colour(rank) if rank < 5 else "#cccccc"
        lines = ax.plot(
            tried.alphas, effects[:, :, place], color=ink, linewidth=1.3, zorder=3 - (rank >= 5)
        )
        entries += [(lines[0], short(features[tried.features[place]], 20))] * (rank < 5)
    ax.axvline(tried.best, color=ACCENT, linewidth=1, linestyle=":")
    side = ax.twinx()
    side.fill_between(
        tried.alphas,
        tried.cost - tried.cost_std_err,
        tried.cost + tried.cost_std_err,
        color=INK,
        alpha=0.1,
        linewidth=0,
    )
    entries.append(
        (side.plot(tried.alphas, tried.cost, color=INK, linestyle="--")[0], "held-out cost")
    )
    side.set_ylabel("held-out cost")
    side.spines["top"].set_visible(False)
    legend(side, entries, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3)
    return ax
