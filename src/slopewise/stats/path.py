"""A warm-started path of alphas, with the held-out cost of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.errors import InputError, option
from slopewise.losses import Squared
from slopewise.penalties import ElasticNet
from slopewise.solve.problem import Problem
from slopewise.stats.folds import folds_of, needs_no_passes

#: Alphas per factor of ten: many where a step costs no pass over the data, few where it does.
FINE, COARSE = 20, 6
#: The path ends when a factor of ten has not lowered the held-out cost by this share.
WORTHWHILE = 1e-4
MAX_TRACED = 50


@dataclass(frozen=True, eq=False)
class Path:
    """The alphas tried, strongest first, with the held-out cost of each and its standard error."""

    alphas: Array
    cost: Array
    cost_std_err: Array
    #: The features with the largest effects, and their coefficients (alphas, outputs, features),
    #: averaged over the folds.
    features: list[int]
    coef: Array

    @property
    def best(self) -> float:
        return float(self.alphas[self.cost.argmin()])


def cross_validate(problems: list[Problem], penalty: ElasticNet, count: int) -> Path:
    """One alpha for all the targets, by their mean held-out cost."""
    progress.tell(stage="Cross-validating")
    first = problems[0]
    folds = [folds_of(problem, penalty, count) for problem in problems]
    weights = np.array([fold.weight for fold in folds[0]])
    if len(weights) < 2:
        raise InputError(
            f"There are too few rows to cross-validate. Give alpha a value: {option('ridge', 0.1)}."
        )
    steps = FINE if needs_no_passes(first) else COARSE
    alphas, costs, means, thetas = [], [], [], []
    grid = _grid(problems, penalty, steps)
    for alpha, settling in grid:
        fits = [[fold.fit(alpha) for fold in target] for target in folds]
        alphas.append(alpha)
        costs.append(np.mean([[cost for _, cost in target] for target in fits], axis=0))
        means.append(costs[-1] @ weights / weights.sum())
        thetas.append(
            np.vstack([np.mean([theta for theta, _ in target], axis=0) for target in fits])
        )
        if (
            settling
            and len(means) > steps
            and min(means[-steps:]) > (1 - WORTHWHILE) * min(means[:-steps])
        ):
            break
    effect = np.abs(thetas[int(np.argmin(means))][:, 1:]).max(axis=0) * first.design.spread
    traced = np.sort(np.argsort(-effect, kind="stable")[:MAX_TRACED])
    std_err = np.std(costs, axis=1, ddof=1) / np.sqrt(len(weights))
    coef = np.array([theta[:, traced + 1] for theta in thetas])
    return Path(np.array(alphas), np.array(means), std_err, traced.tolist(), coef)


def _grid(problems: list[Problem], penalty: ElasticNet, steps: int) -> Iterator[tuple[float, bool]]:
    """Falling alphas, each with whether every column has by then had its chance to matter."""
    design, factor = problems[0].design, problems[0].loss.penalty_factor
    spread = design.spread[design.spread > 0]
    sizes = np.ones(1) if penalty.standardize or not len(spread) else spread
    if penalty.l1_ratio:  # from the least alpha at which every coefficient is zero
        scale = np.where(design.spread, design.spread, np.inf) if penalty.standardize else 1.0
        top = max((np.abs(_null_gradient(p)[:, 1:]) / scale).max(initial=0) for p in problems)
        top = top / factor / penalty.l1_ratio or 1.0
        awake = top * sizes.min() / sizes.max() / 30
    else:
        curvatures = [problem.typical_curvature / factor for problem in problems]
        top = 1e3 * max(curvatures) * sizes.max() ** 2
        awake = 0.01 * min(curvatures) * sizes.min() ** 2
    for step in range(int(steps * np.log10(top / awake * 1e6))):
        alpha = float(top * 10 ** (-step / steps))
        yield alpha, alpha <= awake


def _null_gradient(problem: Problem) -> Array:
    design = problem.design
    if isinstance(problem.loss, Squared) and design.has_gram:
        return 2 * (problem.start @ design.gram - design.cross)
    return problem.sums(problem.start)[1]
