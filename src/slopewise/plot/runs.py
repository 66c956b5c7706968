"""The cost by epoch, of one run or of several."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from slopewise.errors import InputError
from slopewise.model.model import Model
from slopewise.plot.style import INK, canvas, colour, legend, short

Runs: TypeAlias = Model | Mapping[Any, Model]


def by_label(runs: Runs) -> dict[str, Model]:
    """A single model has the label ""."""
    named = {str(k): one for k, one in runs.items()} if isinstance(runs, Mapping) else {"": runs}
    if not named or not all(isinstance(one, Model) for one in named.values()):
        raise InputError('Pass a model, or several by label, as in {"lr 0.1": first, ...}.')
    return named


def history(model: Runs, *, ax: Axes | None = None) -> Axes:
    """The cost at each step or epoch, beside the optimum's, and that of any held-out rows."""
    runs, entries = by_label(model), list[tuple[Any, str]]()
    first = next(iter(runs.values()))
    unit = "epoch" if first.optimum else "step"
    ax = canvas(ax, f"Cost by {unit}", unit, "cost")
    for k, (label, run) in enumerate(runs.items()):
        costs, held, steps = run.history.cost, run.history.test_cost, np.arange(len(run.history))
        if len(steps) > 4000:  # closely at the start, where most happens
            steps = np.union1d(steps[:1000], np.linspace(0, len(costs) - 1, 3000).astype(int))
        marker = "o" if len(steps) < 40 else ""
        (line,) = ax.plot(
            steps, costs[steps], color=colour(k + bool(label)), marker=marker, markersize=4
        )
        end = "diverges" if run.status == "diverged" else f"ends at {run.cost:.6g}"
        name = label or "training" * (held is not None)
        entries.append((line, f"{short(name, 20)}: {end}" if name else end))
        if held is not None:
            steps, best, ink = run.history.steps, int(np.nanargmin(held)), colour(k + 1)
            (line,) = ax.plot(steps, held[steps], color=ink, linestyle=":" if label else "-")
            ax.plot(best, held[best], "v", color=ink, markersize=8, markeredgecolor=INK)
            entries.append((line, f"held out: best at {unit} {best:,}"))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    costs = np.concatenate([run.history.cost for run in runs.values()])
    if costs.max() > 30 * costs.min() and (
        costs.min() > 1e-20 * costs[0] or costs.max() > 30 * costs[0]
    ):
        ax.set_yscale("log")
    floors = {(run.optimum or run).cost for run in runs.values()}
    if first.optimum and np.ptp([*floors]) <= 1e-6 * max(floors):
        floor, name = first.optimum.cost, str(first.optimum.kind)
        name = "cost at the optimum" if first.penalty and name == "optimum" else name
        if ax.get_yscale() == "linear" or floor > 1e-3 * costs.min():
            line = ax.axhline(floor, color=INK, linestyle="--", linewidth=1)
            entries.append((line, f"{name} {round(floor, 9) if name == 'infimum' else floor:.6g}"))
    settled = [run.history.cost.max() for run in runs.values() if run.status != "diverged"]
    if 0 < len(settled) < len(runs) and costs.max() > 100 * max(settled):  # or they would look flat
        ax.set_ylim(max(costs.min() / 2, 1e-12 * costs[0]), 100 * max(settled))
    place = "upper right" if settled else "upper left"
    if any(run.history.test_cost is not None for run in runs.values()):
        place = "best"  # a held-out cost may rise into either corner
    legend(ax, entries, loc=place)
    return ax
