"""Smoothness where rows depend on each other, and the likelihood takes their noise for signal."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from slopewise.data.split import Split
from slopewise.penalties import Penalty
from slopewise.solve.exact import solve
from slopewise.solve.problem import Problem
from slopewise.solve.smoothing import Smoothed, refitted
from slopewise.stats.folds import FOLD_TOL, fold_problems

#: The penalties are multiplied by the first of these, and the next for as long as that helps.
FACTORS = 10 ** np.arange(0, 6.1, 0.5)


def _stronger(penalty: Penalty, factor: float) -> Penalty:
    return Penalty(penalty.size, None, [one._replace(strength=factor) for one in penalty.blocks])


def validated(found: Smoothed, split: Split) -> Smoothed:
    """With all penalties raised by the factor that does best on whole clusters or later times."""
    problem = found.problem
    folds = fold_problems(problem, split)
    thetas, costs = [found.theta] * len(folds), list[float]()

    def held_out(factor: float) -> Iterator[float]:
        for k, (train, held) in enumerate(folds):
            stronger: Problem = train.changed(penalty=_stronger(problem.penalty, factor))
            thetas[k] = solve(stronger, FOLD_TOL, start=thetas[k]).theta
            yield float(held.costs(thetas[k]).mean()) * held.design.weight

    for factor in FACTORS if len(folds) > 1 else ():
        costs.append(sum(held_out(factor)))
        if len(costs) - np.argmin(costs) > 2:
            break
    best = FACTORS[np.argmin(costs)] if costs else 1.0
    return found if best == 1 else refitted(found, best)
