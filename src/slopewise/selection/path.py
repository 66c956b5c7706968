"""A warm-started path of alphas, with the held-out cost of each."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.data.split import Split
from slopewise.errors import FitError, InputError, Notes, option
from slopewise.penalties import ElasticNet
from slopewise.selection.folds import Folds, needs_no_passes
from slopewise.solve.hessian import Schur
from slopewise.solve.problem import Problem

#: By (whether there is an L1 part, whether an alpha takes no pass over the data): the alphas per
#: factor of ten, and how often that spacing is halved beside the best. A ridge changes smoothly.
SPACING = {
    (True, True): (20, 0),
    (True, False): (6, 0),
    (False, True): (6, 2),
    (False, False): (3, 1),
}
#: The path ends when a factor of ten has not lowered the held-out cost by this share,
WORTHWHILE = 1e-4
#: unless an alpha this many factors of ten further down lowers it by that share.
PROBE_DECADES, PROMISING = 9, 0.01
MAX_DECADES = 40
#: The coefficients of so many features are kept, but fewer where there are many outputs.
MAX_TRACED, MAX_CURVES = 50, 1000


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


def cross_validate(
    problems: list[Problem], penalty: ElasticNet, split: Split, notes: Notes
) -> Path:
    """One alpha for all the targets, by their mean held-out cost."""
    progress.tell(stage="Cross-validating")
    design, folds = problems[0].design, [Folds(problem, penalty, split) for problem in problems]
    weights = np.array([fold.weight for fold in folds[0].each])
    if len(weights) < 2:
        raise InputError(
            f"There are too few {split.by}s to cross-validate. Give alpha a value: "
            f"{option('Ridge', 0.1)}."
        )
    steps, halvings = SPACING[bool(penalty.l1_ratio), needs_no_passes(problems[0])]
    top, awake = _range(problems, penalty)
    # Where classes separate, the cost falls toward 0 for ever, so gains count against a constant's.
    floor = problems[0].null.item(0) if problems[0].loss.classifies else 0.0
    #: For each alpha: the mean held-out cost, and that of each fold.
    tried: dict[float, tuple[float, Array]] = {}

    def falls(alpha: float) -> bool:
        """Try `alpha`, and say whether the last factor of ten has been worthwhile."""
        costs = np.mean([own.costs(alpha) for own in folds], axis=0)
        tried[alpha] = costs @ weights / weights.sum(), costs
        means = [mean for mean, _ in tried.values()]
        lately, before = min(means[-steps:]), min(means[:-steps], default=math.inf)
        return lately + WORTHWHILE * max(lately, floor) < before

    def lowest_cost() -> float:
        return min(tried, key=lambda alpha: tried[alpha][0])

    def probe(alpha: float) -> float:
        """One fold's cost with hardly any penalty. Nearly dependent columns can hide all that they
        have to give behind a long plateau."""
        try:
            return sum(own.probe(alpha) for own in folds) / len(folds)
        except FitError:
            return math.inf

    lowest = promised = 0.0
    try:
        for step in range(steps * MAX_DECADES):
            if falls(alpha := top * 10 ** (-step / steps)) or alpha > awake:
                continue
            if not lowest:
                lowest = alpha * 10.0**-PROBE_DECADES
                promised = probe(lowest) if design.observations > 1.5 * design.width else math.inf
            reached = min(costs[0] for _, costs in tried.values())
            if alpha <= lowest or promised >= reached - PROMISING * max(reached, floor):
                break
        # Beyond its top, an L1 penalty has nothing more to remove.
        if not penalty.l1_ratio and lowest_cost() == top:
            for step in range(1, steps * MAX_DECADES):
                if not falls(top * 10 ** (step / steps)) and step >= steps:
                    break
        for halved in range(1, halvings + 1):
            best, factor = lowest_cost(), 10 ** (1 / steps / 2**halved)
            for alpha in (best * factor, best / factor):
                if min(tried) < alpha < max(tried):
                    falls(alpha)
    except FitError:
        if not tried:
            raise
        notes.append(f"The path ends at alpha {min(tried):.4g}: a weaker one could not be solved.")

    alphas = sorted(tried, reverse=True)
    means, costs = zip(*map(tried.get, alphas), strict=True)

    def coef(alphas: list[float], features: Any) -> Array:
        return np.concatenate([own.coef(alphas, features) for own in folds], axis=1)

    (best,) = coef([alphas[np.argmin(means)]], slice(design.width - design.absorbed))
    effect = np.abs(best).max(axis=0) * design.spread[: best.shape[1]]
    traced = np.sort(
        np.argsort(-effect, stable=True)[: min(MAX_TRACED, MAX_CURVES // len(best) + 1)]
    )
    std_err = np.std(costs, axis=1, ddof=1) / np.sqrt(len(weights))
    return Path(np.array(alphas), np.array(means), std_err, traced.tolist(), coef(alphas, traced))


def _range(problems: list[Problem], penalty: ElasticNet) -> tuple[float, float]:
    """The first alpha, and that by which every column has had its chance to matter."""
    design, factor = problems[0].design, problems[0].loss.penalty_factor
    spread = design.spread[: design.width - design.absorbed]
    spread = spread[spread > 0]
    sizes = np.ones(1) if penalty.standardize or not len(spread) else spread
    if penalty.l1_ratio:  # from the least alpha at which every coefficient is zero
        scale = np.where(design.spread, design.spread, np.inf) if penalty.standardize else 1.0
        slopes = (np.abs(_null_gradient(p)[:, 1:]) / scale for p in problems)
        top = max(one[:, : design.width - design.absorbed].max(initial=0) for one in slopes)
        top = float(top / factor / penalty.l1_ratio) or 1.0
        return top, top * sizes.min() / sizes.max() / 30
    curvatures = [problem.typical_curvature / factor for problem in problems]
    top = float(1e3 * max(curvatures) * sizes.max() ** 2)
    return top, 0.01 * min(curvatures) * sizes.min() ** 2


def _null_gradient(problem: Problem) -> Array:
    design = problem.design
    if problem.loss.quadratic and design.has_gram:
        return 2 * (problem.start @ design.gram - design.cross)
    gradient = problem.sums(problem.start)[1]
    if design.eliminated:  # as it will be once the levels have moved
        hessian = Schur.of_gram(problem)
        gradient[:, hessian.others] = hessian.reduced(gradient)[1]
        return gradient
    if problem.loss.shift_invariant and design.intercept:  # whose start is only near the optimum
        gradient[:, 1:] -= gradient[:, :1] * design.moments[0]
    return gradient
