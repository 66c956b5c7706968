"""The cost by epoch, of one run or of several."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.model.model import Model
from slopewise.plot.style import INK, canvas, colour, legend, short

type Runs = Model | Mapping[Any, Model]


def by_label(runs: Runs) -> dict[str, Model]:
    """A single model has the label ""."""
    labelled = {"": runs}
    if isinstance(runs, Mapping):
        labelled = {str(label): run for label, run in runs.items()}
    models = {label: run for label, run in labelled.items() if isinstance(run, Model)}
    if not models or len(models) < len(labelled):
        raise InputError('Pass a model, or several by label, as in {"lr 0.1": first, ...}.')
    return models


def history(model: Runs, *, ax: Axes | None = None) -> Axes:
    """The cost at each step or epoch, beside the optimum's, and that of any held-out rows."""
    labelled = by_label(model)
    runs = list(labelled.values())
    if runs[0].optimum:
        unit = "epoch"
    else:
        unit = "step"
    ax = canvas(ax, f"Cost by {unit}", unit, "cost")
    entries = []
    for k, (label, run) in enumerate(labelled.items()):
        # Labelled runs have the colours that `cost` gives them.
        if label:
            color = colour(k + 1)
        else:
            color = colour(0)
        entries.append(_draw_training_cost(ax, run, label, color))
        held_out = run.history.test_cost
        if held_out is not None:
            steps, best, color = run.history.steps, int(np.nanargmin(held_out)), colour(k + 1)
            (line,) = ax.plot(steps, held_out[steps], color=color, linestyle=":" if label else "-")
            ax.plot(best, held_out[best], "v", color=color, markersize=8, markeredgecolor=INK)
            entries.append((line, f"held out: best at {unit} {best:,}"))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))

    costs = np.concatenate([run.history.cost for run in runs])
    if _needs_log_scale(costs):
        ax.set_yscale("log")
    entries += _draw_optimum(ax, runs, lowest_drawn=costs.min())
    stable_peaks = [run.history.cost.max() for run in runs if run.status != "diverged"]
    if stable_peaks and costs.max() > 100 * max(stable_peaks):  # or those runs would look flat
        ax.set_ylim(max(costs.min() / 2, 1e-12 * costs[0]), 100 * max(stable_peaks))

    if any(run.history.test_cost is not None for run in runs):
        location = "best"  # a held-out cost may rise into either corner
    elif stable_peaks:
        location = "upper right"
    else:
        location = "upper left"
    legend(ax, entries, loc=location)
    return ax


def _draw_training_cost(ax: Axes, run: Model, label: str, color: str) -> tuple[Any, str]:
    """Returns its entry for the legend."""
    costs = run.history.cost
    steps = np.arange(len(costs))
    if len(steps) > 4000:  # closely at the start, where most happens
        steps = np.union1d(steps[:1000], np.linspace(0, len(costs) - 1, 3000).astype(int))
    if len(steps) < 40:
        marker = "o"
    else:
        marker = ""
    (line,) = ax.plot(steps, costs[steps], color=color, marker=marker, markersize=4)
    if run.status == "diverged":
        ending = "diverges"
    else:
        ending = f"ends at {run.cost:.6g}"
    if label:
        return line, f"{short(label, 20)}: {ending}"
    if run.history.test_cost is not None:
        return line, f"training: {ending}"
    return line, ending


def _needs_log_scale(costs: Array) -> bool:
    """Whether the costs span a wide range, other than by a fall to zero."""
    is_wide = costs.max() > 30 * costs.min()
    stays_positive = costs.min() > 1e-20 * costs[0]
    explodes = costs.max() > 30 * costs[0]
    return bool(is_wide and (stays_positive or explodes))


def _draw_optimum(ax: Axes, runs: list[Model], *, lowest_drawn: float) -> list[tuple[Any, str]]:
    """A line at the optimum's cost, if the runs share one that fits on the axes.

    Returns its entry for the legend, or none.
    """
    optimum = runs[0].optimum
    lowest_costs = [(run.optimum or run).cost for run in runs]
    if optimum is None or np.ptp(lowest_costs) > 1e-6 * max(lowest_costs):
        return []
    if ax.get_yscale() == "log" and optimum.cost <= 1e-3 * lowest_drawn:
        return []
    line = ax.axhline(optimum.cost, color=INK, linestyle="--", linewidth=1)
    if optimum.kind == "infimum":
        return [(line, f"infimum {round(optimum.cost, 9):.6g}")]
    if optimum.kind == "optimum" and runs[0].penalty:
        return [(line, f"cost at the optimum {optimum.cost:.6g}")]
    return [(line, f"{optimum.kind} {optimum.cost:.6g}")]
