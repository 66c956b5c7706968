"""Smoothness where rows depend on each other, and the likelihood takes their noise for signal."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.data.split import Split
from slopewise.penalties import Penalty
from slopewise.selection.fold import FOLD_TOL
from slopewise.selection.folds import fold_problems
from slopewise.solve.exact import solve
from slopewise.solve.smoothing import Smoothed, refitted

#: The curves' penalties are multiplied by each of these in turn, for as long as that helps.
FACTORS = 10 ** np.arange(0, 6.1, 0.5)
#: The search ends once this many factors in a row have not lowered the held-out cost.
PATIENCE = 2


def validated(smoothed: Smoothed, split: Split) -> Smoothed:
    """With the curves' penalties raised as far as helps on whole clusters or later times."""
    penalty = smoothed.problem.penalty
    if not penalty.coupling:
        return smoothed
    costs = []
    for cost in held_out_costs(smoothed, split):
        costs.append(cost)
        if len(costs) - 1 - np.argmin(costs) >= PATIENCE:
            break
    best = FACTORS[np.argmin(costs)]
    if best == 1:
        return smoothed
    return refitted(smoothed, _with_stronger_curves(penalty, best))


def held_out_costs(smoothed: Smoothed, split: Split) -> Iterator[float]:
    """The mean over the folds, at each of the `FACTORS`; or 0 if there are too few folds."""
    folds = fold_problems(smoothed.problem, split)
    if len(folds) < 2:
        folds = []
    total_weight = sum(held.design.weight for _, held in folds)
    thetas = [smoothed.theta] * len(folds)
    for factor in FACTORS:
        penalty = _with_stronger_curves(smoothed.problem.penalty, factor)
        mean_cost = 0.0
        for fold, (train, held) in enumerate(folds):
            thetas[fold] = solve(train.changed(penalty=penalty), FOLD_TOL, start=thetas[fold]).theta
            cost = float(held.costs(thetas[fold]).mean())
            mean_cost += cost * held.design.weight / total_weight
        yield mean_cost


def _with_stronger_curves(penalty: Penalty, factor: float) -> Penalty:
    """A random effect's block, which is diagonal, stays as it is: it is itself a model of rows
    that depend on each other."""
    blocks = []
    for block in penalty.blocks:
        if not block.is_diagonal:
            block = block._replace(matrix=block.matrix * factor)
        blocks.append(block)
    return Penalty(penalty.size, None, blocks)
