"""Telling that a descent has climbed, and which rate would not have."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.descent import rates
from slopewise.descent.settings import Descent
from slopewise.descent.walk import Walk
from slopewise.errors import DivergenceError


def has_climbed(costs: Array, null: float) -> bool:
    late = costs[-max(len(costs) // 10, 2) :]
    return not late.max() <= 2 * max(costs[0], null)


def divergence_of(
    settings: Descent, walk: Walk, costs: Array, blown: bool
) -> DivergenceError | None:
    """If the cost has run away, or with a rate that cannot be stable has begun to."""
    problem, width = walk.problem, walk.problem.design.width
    climbed = has_climbed(costs, problem.null.mean())
    plain = problem.loss.quadratic and not walk.batch and not walk.adam
    if not (blown or climbed or (plain and costs[-1] > costs.min() * (1 + 1e-6))):
        return None
    epoch = int(np.argmin(np.nan_to_num(costs, nan=np.inf))) + 1
    if settings.lr is None:
        if not blown:
            return None
        return DivergenceError(f"Descent diverged from epoch {epoch}. Start nearer zero.", epoch)
    sharpness = rates.sharpness(problem, walk.batch, np.zeros(width), np.ones(width))
    limit = 2 * (1 + walk.momentum) / sharpness
    safe = (1 - walk.momentum * bool(walk.batch)) / sharpness
    if walk.adam:
        safe = rates.safe_rate(problem, None, True, np.zeros(width), np.ones(width))
        limit = safe = safe / np.sqrt(problem.design.moments[1].max(initial=1.0))
    if settings.lr <= (limit if plain else safe) and not blown:
        return None
    safe = float(f"{min(safe, settings.lr / 2):.2g}")
    reached = f"{costs[-1]:.3g}" if epoch < len(costs) else "overflow"
    return DivergenceError(
        f"Descent diverged: from epoch {epoch} the cost rose, from {costs[epoch - 1]:.6g} to "
        f"{reached}. lr {settings.lr:g} is too large"
        + (f"; the largest stable rate is {limit:.4g}. " if plain else ". ")
        + f"Use lr {safe:g}, or leave lr out to have one chosen.",
        epoch,
        safe,
    )
