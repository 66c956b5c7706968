"""Smoothness where rows depend on each other, and the likelihood takes their noise for signal."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.data.split import Split
from slopewise.penalties import Penalty
from slopewise.selection.folds import fold_problems
from slopewise.selection.gram_folds import FOLD_TOL
from slopewise.solve.exact import solve
from slopewise.solve.smoothing import Smoothed, refitted

#: The penalties are multiplied by the first of these, and the next for as long as that helps.
FACTORS = 10 ** np.arange(0, 6.1, 0.5)


def _stronger(penalty: Penalty, factor: float) -> Penalty:
    """The curves alone, since a pool is itself a model of rows that depend on each other."""
    blocks = [
        one._replace(matrix=one.matrix * factor ** (one.matrix.ndim - 1)) for one in penalty.blocks
    ]
    return Penalty(penalty.size, None, blocks)


def held_out_costs(found: Smoothed, split: Split) -> Iterator[float]:
    """The mean over the folds, at each of the `FACTORS`; or 0 if there are too few folds."""
    folds = fold_problems(found.problem, split)
    thetas, weight = [found.theta] * len(folds), sum(held.design.weight for _, held in folds)
    for factor in FACTORS:
        penalty, total = _stronger(found.problem.penalty, factor), 0.0
        for k, (train, held) in enumerate(folds if folds[1:] else ()):
            thetas[k] = solve(train.changed(penalty=penalty), FOLD_TOL, start=thetas[k]).theta
            total += float(held.costs(thetas[k]).mean()) * held.design.weight / weight
        yield total


def validated(found: Smoothed, split: Split) -> Smoothed:
    """With the curves' penalties raised as far as helps on whole clusters or later times."""
    costs: list[float] = []
    if not found.problem.penalty.coupling:
        return found
    for cost in held_out_costs(found, split):
        costs.append(cost)
        if len(costs) - np.argmin(costs) > 2:
            break
    best = FACTORS[np.argmin(costs)]
    return found if best == 1 else refitted(found, _stronger(found.problem.penalty, best))
