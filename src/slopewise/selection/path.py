"""A warm-started path of alphas, with the held-out cost of each."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.selection.folds", "slopewise.selection.grid"]

import math
from dataclasses import dataclass

import numpy as np

from slopewise import progress
from slopewise.arrays import Array
from slopewise.data.split import Split
from slopewise.errors import FitError, InputError, Notes, option
from slopewise.penalties import ElasticNet
from slopewise.selection.folds import Folds
from slopewise.selection.grid import Grid
from slopewise.solve.problem import Problem

#: The path ends when a factor of ten has lowered the held-out cost by less than this share.
WORTHWHILE = 1e-4
#: It goes on if an alpha PROBE_DECADES factors of ten further down lowers it by the share
#: PROMISING, since nearly dependent columns can hide what they have to give behind a long plateau.
PROBE_DECADES = 9
PROMISING = 0.01
#: With fewer rows for each column than this, a fit with hardly any penalty promises nothing.
MIN_PROBE_ROWS_PER_COLUMN = 1.5
MAX_DECADES = 40
#: The coefficients of so many features are kept, but of fewer if their number times that of the
#: outputs would pass MAX_CURVES.
MAX_TRACED = 50
MAX_CURVES = 1000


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
    folds = [Folds(problem, penalty, split) for problem in problems]
    if len(folds[0].weights) < 2:
        raise InputError(
            f"There are too few {split.by}s to cross-validate. Give alpha a value: "
            f"{option('Ridge', 0.1)}."
        )
    search = _Search(problems[0], folds, Grid.of(problems, penalty))
    try:
        search.descend()
        if not penalty.l1_ratio:  # above its top, an L1 penalty has nothing more to remove
            search.ascend()
        search.refine()
    except FitError:
        if not search.costs:
            raise
        weakest = min(search.costs)
        notes.append(f"The path ends at alpha {weakest:.4g}: a weaker one could not be solved.")
    return search.path()


class _Search:
    """The alphas of a grid that have been tried so far."""

    def __init__(self, problem: Problem, folds: list[Folds], grid: Grid) -> None:
        """`folds` has an item for each problem of the fit, of which `problem` is the first."""
        self.design = problem.design
        self.folds = folds
        self.grid = grid
        #: By alpha, in the order of trying: the held-out cost, and that of each fold.
        self.costs: dict[float, float] = {}
        self.fold_costs: dict[float, Array] = {}
        #: Gains are shares of a cost, but of no less than this. Where classes separate, the cost
        #: falls toward 0 for ever, so they count against that of a constant.
        self.cost_floor = 0.0
        if problem.loss.classifies:
            self.cost_floor = problem.null.item(0)

    @property
    def best(self) -> float:
        return min(self.costs, key=self.costs.__getitem__)

    def descend(self) -> None:
        """Down from the top, until a weaker penalty has nothing more to give."""
        probed_alpha = None
        probed_cost = math.inf
        for step in range(self.grid.per_decade * MAX_DECADES):
            alpha = self.grid.alpha(-step)
            self._try(alpha)
            if alpha > self.grid.earliest_end or self._is_improving():
                continue
            if probed_alpha is None:
                probed_alpha = alpha * 10.0**-PROBE_DECADES
                probed_cost = self._probe(probed_alpha)
            if alpha <= probed_alpha or not self._is_promising(probed_cost):
                return

    def ascend(self) -> None:
        """If the top is the best alpha: up from it for a factor of ten, and while that helps."""
        if self.best != self.grid.top:
            return
        for step in range(1, self.grid.per_decade * MAX_DECADES):
            self._try(self.grid.alpha(step))
            if step >= self.grid.per_decade and not self._is_improving():
                return

    def refine(self) -> None:
        """Halves the spacing on both sides of the best alpha."""
        for halving in range(1, self.grid.halvings + 1):
            best = self.best
            factor = 10 ** (1 / self.grid.per_decade / 2**halving)
            for alpha in (best * factor, best / factor):
                if min(self.costs) < alpha < max(self.costs):
                    self._try(alpha)

    def _try(self, alpha: float) -> None:
        weights = self.folds[0].weights
        fold_costs = np.mean([folds.costs(alpha) for folds in self.folds], axis=0)
        self.fold_costs[alpha] = fold_costs
        self.costs[alpha] = fold_costs @ weights / weights.sum()

    def _is_improving(self) -> bool:
        """Whether the last factor of ten has been worthwhile."""
        costs = list(self.costs.values())
        lately = min(costs[-self.grid.per_decade :])
        before = min(costs[: -self.grid.per_decade], default=math.inf)
        return lately + WORTHWHILE * max(lately, self.cost_floor) < before

    def _probe(self, alpha: float) -> float:
        """The first fold's cost at a tiny alpha, or infinity if there is no such fit."""
        if self.design.observations <= MIN_PROBE_ROWS_PER_COLUMN * self.design.width:
            return math.inf
        try:
            return sum(folds.probe(alpha) for folds in self.folds) / len(self.folds)
        except FitError:
            return math.inf

    def _is_promising(self, probed_cost: float) -> bool:
        reached = min(fold_costs[0] for fold_costs in self.fold_costs.values())
        return probed_cost < reached - PROMISING * max(reached, self.cost_floor)

    def path(self) -> Path:
        alphas = sorted(self.costs, reverse=True)
        costs = np.array([self.costs[alpha] for alpha in alphas])
        fold_costs = np.array([self.fold_costs[alpha] for alpha in alphas])
        std_err = fold_costs.std(axis=1, ddof=1) / np.sqrt(fold_costs.shape[1])
        traced = self._largest_effects(alphas[costs.argmin()])
        return Path(np.array(alphas), costs, std_err, traced.tolist(), self._coef(alphas, traced))

    def _largest_effects(self, alpha: float) -> Array:
        """The features whose coefficients are kept, in their own order."""
        features = slice(self.design.width - self.design.absorbed)
        (coef,) = self._coef([alpha], features)
        effects = np.abs(coef).max(axis=0) * self.design.spread[features]
        count = min(MAX_TRACED, MAX_CURVES // len(coef) + 1)
        return np.sort(np.argsort(-effects, stable=True)[:count])

    def _coef(self, alphas: list[float], features: Array | slice) -> Array:
        return np.concatenate([folds.coef(alphas, features) for folds in self.folds], axis=1)
