"""Choosing a penalty's strength by cross-validation, along a warm-started path."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from slopewise import progress
from slopewise.arrays import Array, beside, to_host
from slopewise.errors import InputError, option
from slopewise.losses import Squared
from slopewise.penalties import ElasticNet
from slopewise.rows import split
from slopewise.rows.block import Block
from slopewise.rows.rows import Rows
from slopewise.solvers.active_set import Explicit, minimise
from slopewise.solvers.design import Design, spread_of
from slopewise.solvers.exact import solve
from slopewise.solvers.problem import Problem
from slopewise.solvers.proximal import MOST_FORMED

#: Alphas per factor of ten: many where a step costs no pass over the data, few where it does.
FINE, COARSE = 20, 6
#: The path ends when a factor of ten has not lowered the held-out cost by this share.
WORTHWHILE = 1e-4
#: The folds' fits only rank the alphas, so they need not be as exact as the final one.
FOLD_TOL = 1e-6
MOST_TRACED = 50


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


class Fold(Protocol):
    weight: float

    def fit(self, alpha: float) -> tuple[Array, float]:
        """The parameters on the training part, and their cost on the held-out part."""


def cross_validate(problems: list[Problem], penalty: ElasticNet, count: int) -> Path:
    """One alpha for all the targets, by their mean held-out cost."""
    progress.tell(stage="Cross-validating")
    first = problems[0]
    by_sums = isinstance(first.loss, Squared) and first.design.width < MOST_FORMED
    make = _gram_folds if by_sums else _row_folds
    folds = [make(problem, _with_folds(problem, count), penalty, count) for problem in problems]
    weights = np.array([fold.weight for fold in folds[0]])
    if len(weights) < 2:
        raise InputError(
            f"There are too few rows to cross-validate. Give alpha a value: {option('ridge', 0.1)}."
        )
    steps = FINE if by_sums else COARSE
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
    traced = np.sort(np.argsort(-effect, kind="stable")[:MOST_TRACED])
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
    if isinstance(problem.loss, Squared) and design.known.gram is not None:
        return 2 * (problem.start @ design.gram - design.cross)
    return problem.sums(problem.start)[1]


def _with_folds(problem: Problem, count: int) -> Rows:
    """The rows with their folds. The only row of a class is in no fold, and always trains."""
    rows, seed = problem.design.rows, problem.design.seed
    classes = (problem.design.classes or 2) if problem.loss.classifies else 1

    def strata(block: Block) -> split.Strata:
        codes = to_host(block.y[0]).astype(int) if classes > 1 else np.zeros(len(block), int)
        if block.weights is not None:
            codes[to_host(block.weights) == 0] = -1
        return codes, classes

    before, totals = split.offsets(rows.parts.gather(lambda block: split.sizes(strata(block))))
    alone = totals == 1

    def label(block: Block, before: Array) -> Block:
        fold = split.folds(split.ranks(own := strata(block), before), count, seed)
        return block.changed(fold=beside(np.where(alone[own[0]], -1, fold), block.y))

    return rows.relabelled(label, before)


class _RowFold:
    """Any loss: each alpha is a solve, started from the last."""

    def __init__(self, train: Problem, held: Problem, penalty: ElasticNet) -> None:
        self.train, self.held, self.penalty = train, held, penalty
        self.weight, self.theta = held.design.weight, train.start

    def fit(self, alpha: float) -> tuple[Array, float]:
        self.theta = solve(
            self.train.penalised(self.penalty, alpha), FOLD_TOL, start=self.theta
        ).theta
        return self.theta, float(self.held.costs(self.theta).mean())


def _row_folds(problem: Problem, rows: Rows, penalty: ElasticNet, count: int) -> list[Fold]:
    def part(number: int, held: bool) -> Problem:
        chosen = rows.where(lambda block: (block.fold == number) == held)
        return Problem(problem.design.over(chosen), problem.loss)

    pairs = [(part(number, False), part(number, True)) for number in range(count)]
    pairs = [pair for pair in pairs if pair[0].design.count and pair[1].design.count]
    return [_RowFold(*pair, penalty) for pair in pairs if np.isfinite(pair[0].start).all()]


class _GramFold:
    """Least squares: the Gram matrices of [1, X, y] hold all that any alpha needs."""

    def __init__(self, train: Array, held: Array, design: Design, penalty: ElasticNet) -> None:
        self.weight, self.held, self.penalty = held[0, 0], held / held[0, 0], penalty
        train, width = train / train[0, 0], design.width
        self.mean = train[0, 1:] * design.intercept
        spread = spread_of(self.mean[:width], train.diagonal()[1 : width + 1])
        centred = train[1:, 1:] - np.outer(self.mean, self.mean)
        # The fold is solved in units of the penalty, in which a constant column is simply zero.
        self.unit = np.where(spread > 0, 1 / spread if penalty.standardize else 1.0, 0.0)
        self.gram = centred[:width, :width] * self.unit * self.unit[:, None]
        self.cross = centred[width:, :width] * self.unit
        self.coef = np.zeros_like(self.cross)
        if not penalty.l1_ratio:
            self.sizes, self.turn = np.linalg.eigh(self.gram)
        self.model = Explicit(self.gram)

    def fit(self, alpha: float) -> tuple[Array, float]:
        width = len(self.gram)
        l1, ridge = self.penalty.strengths(alpha, np.ones(width))
        if self.penalty.l1_ratio:
            model = Explicit(self.gram + np.diag(ridge)) if ridge.any() else self.model
            gradient = model.times(self.coef) - self.cross
            self.coef = minimise(model, self.coef, gradient, l1, l1 == 0)[0]
        else:
            self.coef = (self.cross @ self.turn / (np.maximum(self.sizes, 0) + alpha)) @ self.turn.T
        coef = self.coef * self.unit
        theta = np.column_stack([self.mean[width:] - coef @ self.mean[:width], coef])
        error = np.column_stack([theta, -np.eye(len(theta))])
        return theta, float(np.vdot(error @ self.held, error)) / len(theta)


def _gram_folds(problem: Problem, rows: Rows, penalty: ElasticNet, count: int) -> list[Fold]:
    def sums(number: int, block: Block) -> tuple[Array, Array, Array]:
        block = block.where(block.fold == number)
        return block.gram(), block.pull(block.y), np.dot(block.weigh(block.y), block.y.T)

    design = problem.design
    each = rows.reduce(lambda block: tuple(map(partial(sums, block=block), range(count))))
    grams = [np.block([[gram, cross.T], [cross, square]]) for gram, cross, square in each]
    whole, size = np.sum(grams, axis=0), design.width + 1
    design.known.gram, design.cross = np.split(design.averaged(whole[:, :size]), [size])
    return [
        _GramFold(whole - held, held, design, penalty)
        for held in grams
        if 0 < held[0, 0] < whole[0, 0]
    ]
