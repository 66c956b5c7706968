"""The folds of a cross-validation, each of which can be fitted at any alpha."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from slopewise.arrays import EPSILON, Array, to_device_of
from slopewise.data.block import Block
from slopewise.data.parts import Local
from slopewise.data.rows import Rows
from slopewise.data.split import Keys, Split
from slopewise.penalties import ElasticNet, Ridge
from slopewise.selection.gram_folds import FOLD_TOL, GramFold, checked, fold_sums
from slopewise.solve import tuning
from slopewise.solve.exact import solve
from slopewise.solve.methods import row_space
from slopewise.solve.problem import Problem

#: A fold may leave an absorbed level with one class. A ridge worth this share of a row holds it.
FOLD_HOLD = 0.01


class Fold(Protocol):
    weight: float

    def fit(self, alpha: float) -> float:
        """Fits the training part, and returns the cost of the held-out part."""

    def coef(self, alphas: Sequence[float], features: Any) -> Array:
        """(alphas, outputs, features), for alphas that have been fitted."""


def needs_no_passes(problem: Problem) -> bool:
    narrow = problem.design.width < tuning.GRAM_FOLD_COLUMNS and not problem.design.eliminated
    return problem.loss.quadratic and narrow and not problem.penalty


class Folds:
    """Those of one problem. A fold is left out if either side of it has too few rows.

    A ridge on more columns than rows is fitted in the rows' span. All folds then share one scaling,
    which never saw a target.
    """

    def __init__(self, problem: Problem, penalty: ElasticNet, split: Split) -> None:
        self.space, self.factor = None, 1.0
        self.each: Sequence[Fold]
        if not penalty.l1_ratio and row_space.applies(at_one := problem.with_penalty(penalty, 1.0)):
            self.space, penalty = row_space.RowSpace(at_one), replace(penalty, standardize=False)
            self.factor = self.space.strength / problem.loss.penalty_factor
            problem = Problem(self.space.design, problem.loss)
        design, rows = problem.design, problem.design.rows
        wide = design.width >= tuning.THREADED_FOLD_COLUMNS
        if needs_no_passes(problem) and not self.space:
            sums = fold_sums(design, with_folds(problem, split), split)
            self.each = (
                Local(sums, wide).map(lambda s: GramFold(s[0], s[1], problem, penalty)).items
            )
            self.threaded = bool(penalty.l1_ratio) and design.width >= tuning.THREADED_STEP_COLUMNS
            return
        kind = _DualFold if self.space and problem.loss.quadratic else _RowFold
        few = wide and design.count <= tuning.THREADED_FOLD_ROWS
        self.threaded = few and rows.local and not rows.storage.gpu
        pairs = Local(fold_problems(problem, split), self.threaded)
        self.each = pairs.map(lambda pair: kind(pair[0], pair[1], penalty)).items

    def costs(self, alpha: float) -> list[float]:
        """Fits each training part, and returns the cost of each held-out part."""
        return Local(self.each, self.threaded).gather(lambda fold: fold.fit(alpha * self.factor))

    def probe(self, alpha: float) -> float:
        """The first of `costs` at a tiny alpha, from a fit that no other will start from."""
        fold = copy(self.each[0])
        if isinstance(fold, _RowFold) and fold.train.loss.smooth:  # signs would be slow to settle
            fold.penalty = Ridge(alpha, standardize=fold.penalty.standardize)
        return fold.fit(alpha * self.factor)

    def coef(self, alphas: Sequence[float], features: Any) -> Array:
        """The mean of the folds' own."""
        alphas, own = [a * self.factor for a in alphas], slice(None) if self.space else features
        coef = np.mean([fold.coef(alphas, own) for fold in self.each], axis=0)
        if not self.space:
            return coef
        return self.space.widened(np.insert(coef, 0, 0.0, axis=2), features)[..., 1:]


def with_folds(problem: Problem, split: Split) -> Rows:
    rows = problem.design.rows
    classes = (problem.design.classes or 2) if problem.loss.classifies else 1

    def keys(block: Block) -> Keys:
        numbers = block.y[0] if classes > 1 else None
        return Keys.of(len(block), numbers, block.weights, block.columns)

    label, extras = split.labeller(rows.parts, keys, classes)
    return rows.relabelled(lambda b, e: b.changed(fold=to_device_of(label(b, e), b.y)), extras)


class _RowFold:
    """Any loss: each alpha is a solve, started from the fit at the nearest one."""

    def __init__(self, train: Problem, held: Problem, penalty: ElasticNet) -> None:
        self.train, self.held, self.penalty = train, held, penalty
        self.weight = held.design.weight
        self.fitted: dict[float, Array] = {}

    def coef(self, alphas: Sequence[float], features: Any) -> Array:
        return np.array([self.fitted[alpha][:, 1:][:, features] for alpha in alphas])

    def fit(self, alpha: float) -> float:
        problem = self.train.with_penalty(self.penalty, alpha)
        if (design := problem.design).absorbed and problem.loss.separable:
            absorbed = np.arange(design.width + 1) > design.width - design.absorbed
            hold = FOLD_HOLD * problem.typical_curvature / design.observations
            problem = problem.changed(penalty=problem.penalty.with_ridge(1.0 * absorbed, hold))
        nearest = min(self.fitted, key=lambda other: abs(math.log(other / alpha)), default=0.0)
        start = self.fitted.get(nearest, self.train.start)
        return self._scored(alpha, checked(solve(problem, FOLD_TOL, start=start), alpha))

    def _scored(self, alpha: float, theta: Array) -> float:
        self.fitted = self.fitted | {alpha: theta}  # a copy of the fold keeps its own
        return float(self.held.costs(theta).mean())


class _DualFold(_RowFold):
    """Least squares under a plain ridge, on fewer rows than columns. With the centred, weighted
    rows Z and ZZ' = UΛU', the coefficients are y'U·diag(1/(Λ + alpha))·U'Z."""

    def __init__(self, train: Problem, held: Problem, penalty: ElasticNet) -> None:
        super().__init__(train, held, penalty)
        design, block = train.design, train.design.rows.collect()
        self.centre, self.level = design.moments[0] * design.intercept, train.start[:, :1]
        root = np.sqrt(block.weigh(np.ones(len(block))) / block.weight)
        self.rows = (block.X.dense() - self.centre) * root[:, None]
        self.sizes, self.turn = np.linalg.eigh(np.dot(self.rows, self.rows.T))
        self.turned = ((block.y - self.level) * root) @ self.turn

    def fit(self, alpha: float) -> float:
        if self.sizes[-1] * EPSILON > FOLD_TOL / 10 * alpha:  # Λ's rounding would show
            return super().fit(alpha)
        coef = (self.turned / (self.sizes + alpha)) @ self.turn.T @ self.rows
        return self._scored(alpha, np.hstack([self.level - coef @ self.centre[:, None], coef]))


def fold_problems(problem: Problem, split: Split) -> list[tuple[Problem, Problem]]:
    """Each fold's training side and held-out side."""
    rows = with_folds(problem, split)

    # Large, dense rows would be copied anew on every pass.
    uncopied = rows.storage.dense and not rows.small and problem.design.width > problem.design.count
    uncopied = uncopied and problem.loss.smooth and not problem.loss.damped

    def part(folds: Array) -> Problem:
        design = problem.design.over(rows.map(lambda block: block.among(folds, uncopied)))
        return Problem(design, problem.loss, problem.penalty)

    pairs = [(part(split.trained(k)), part(split.held(k))) for k in range(split.folds)]
    pairs = [pair for pair in pairs if pair[0].design.weight and pair[1].design.weight]
    return [pair for pair in pairs if np.isfinite(pair[0].start).all()]
