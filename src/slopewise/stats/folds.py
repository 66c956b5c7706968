"""The folds of a cross-validation, each of which can be fitted at any alpha."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np

from slopewise.arrays import Array, to_device_of
from slopewise.data.block import Block
from slopewise.data.rows import Rows
from slopewise.data.split import Keys, Split
from slopewise.errors import FitError
from slopewise.penalties import ElasticNet
from slopewise.solve import tuning
from slopewise.solve.certificate import penalty_gap
from slopewise.solve.design import spread_of
from slopewise.solve.exact import solve
from slopewise.solve.hessian import MIN_CURVATURE
from slopewise.solve.l1.active_set import Formed, minimum
from slopewise.solve.loop import Result, Step, minimise
from slopewise.solve.problem import GAP_FLOOR, Problem

#: The folds' fits only rank the alphas, so they need not be as exact as the final one.
FOLD_TOL = 1e-6
#: A fold may leave an absorbed level with one class. A ridge worth this share of a row holds it.
FOLD_HOLD = 0.01


class Fold(Protocol):
    weight: float

    def fit(self, alpha: float) -> tuple[Array, float]:
        """The parameters on the training part, and their cost on the held-out part."""


def _checked(result: Result, alpha: float) -> Array:
    if not result.converged:
        raise FitError(
            f"A fold's fit at alpha {alpha:.4g} ended at a gap of {result.gap:.2g}. Give alpha a "
            "value, or drop near-copies of columns."
        )
    return result.theta


def needs_no_passes(problem: Problem) -> bool:
    narrow = problem.design.width < tuning.GRAM_FOLD_COLUMNS and not problem.design.eliminated
    return problem.loss.quadratic and narrow and not problem.penalty


def folds_of(problem: Problem, penalty: ElasticNet, split: Split) -> list[Fold]:
    """A fold is left out if either side of it has too few rows."""
    if needs_no_passes(problem):
        return _gram_folds(problem, with_folds(problem, split), penalty, split)
    return [_RowFold(*pair, penalty) for pair in fold_problems(problem, split)]


def with_folds(problem: Problem, split: Split) -> Rows:
    rows = problem.design.rows
    classes = (problem.design.classes or 2) if problem.loss.classifies else 1

    def keys(block: Block) -> Keys:
        numbers = block.y[0] if classes > 1 else None
        return Keys.of(len(block), numbers, block.weights, block.columns)

    label, extras = split.labeller(rows.parts, keys, classes)
    return rows.relabelled(lambda b, e: b.changed(fold=to_device_of(label(b, e), b.y)), extras)


class _RowFold:
    """Any loss: each alpha is a solve, started from the last."""

    def __init__(self, train: Problem, held: Problem, penalty: ElasticNet) -> None:
        self.train, self.held, self.penalty = train, held, penalty
        self.weight, self.theta = held.design.weight, train.start

    def fit(self, alpha: float) -> tuple[Array, float]:
        problem = self.train.with_penalty(self.penalty, alpha)
        if (design := problem.design).absorbed and problem.loss.separable:
            absorbed = np.arange(design.width + 1) > design.width - design.absorbed
            hold = FOLD_HOLD * problem.typical_curvature / design.observations
            problem = problem.changed(penalty=problem.penalty.with_ridge(1.0 * absorbed, hold))
        self.theta = _checked(solve(problem, FOLD_TOL, start=self.theta), alpha)
        return self.theta, float(self.held.costs(self.theta).mean())


def fold_problems(problem: Problem, split: Split) -> list[tuple[Problem, Problem]]:
    """Each fold's training side and held-out side."""
    rows = with_folds(problem, split)

    def part(folds: Array) -> Problem:
        design = problem.design.over(rows.map(lambda block: block.among(folds)))
        return Problem(design, problem.loss, problem.penalty)

    pairs = [(part(split.trained(k)), part(split.held(k))) for k in range(split.folds)]
    pairs = [pair for pair in pairs if pair[0].design.count and pair[1].design.count]
    return [pair for pair in pairs if np.isfinite(pair[0].start).all()]


class _GramFold:
    """Least squares: the Gram matrices of [1, X, y] hold all that any alpha needs."""

    def __init__(self, train: Array, held: Array, problem: Problem, penalty: ElasticNet) -> None:
        self.problem, design = problem, problem.design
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
        self.null = 0.5 * centred.diagonal()[width:].sum()
        self.least = MIN_CURVATURE * self.gram.diagonal() + 1e-300
        self.model, self.ones = Formed(self.gram), np.ones(width)
        self.eigen = None if penalty.l1_ratio else np.linalg.eigh(self.gram)

    def _steps(self, alpha: float) -> Iterator[Step]:
        """On half the squared error, whose gap at a point needs only the gradient there."""
        penalty, coef = self.penalty.over(self.ones, alpha), self.coef
        l1, ridge = penalty.l1, alpha * (1 - self.penalty.l1_ratio)
        if self.eigen is not None:
            sizes, turn = self.eigen
            coef = (self.cross @ turn / (np.maximum(sizes, 0) + alpha)) @ turn.T
        for again in range(3):
            if l1 is not None or again:
                model = Formed(self.gram + ridge * np.diag(self.ones)) if ridge else self.model
                gradient = np.dot(coef, model.matrix) - self.cross
                if l1 is None:  # on columns of very different scale, eigenvalues are too coarse
                    coef = coef - [model.solve(row, self.ones) for row in gradient]
                else:
                    coef = minimum(model, coef, gradient, l1, l1 == 0)[0]
            gradient = np.dot(coef, self.gram) - self.cross
            cost = self.null + 0.5 * float(np.vdot(coef, gradient - self.cross))
            least = self.least + ridge
            excess, residual = penalty_gap(penalty, coef, 0 * coef, gradient + ridge * coef, least)
            excess += 0.5 * float(np.vdot(residual, residual / least))
            gap = excess / max(cost, GAP_FLOOR * self.null, 1e-300)
            yield Step(coef, cost, gap, gap)

    def fit(self, alpha: float) -> tuple[Array, float]:
        self.coef = _checked(minimise(self.problem, self._steps(alpha), FOLD_TOL), alpha)
        coef, width = self.coef * self.unit, len(self.gram)
        theta = np.column_stack([self.mean[width:] - coef @ self.mean[:width], coef])
        error = np.column_stack([theta, -np.eye(len(theta))])
        return theta, float(np.vdot(error @ self.held, error)) / len(theta)


def _gram_folds(problem: Problem, rows: Rows, penalty: ElasticNet, split: Split) -> list[Fold]:
    def sums(number: int, block: Block) -> tuple[Array, Array, Array]:
        block = block.among(split.held(number))
        return block.gram(), block.rmatvec(block.y), np.dot(block.weigh(block.y), block.y.T)

    design = problem.design
    each = rows.reduce(lambda block: tuple(map(partial(sums, block=block), range(split.folds + 1))))
    grams = np.array([np.block([[gram, cross.T], [cross, square]]) for gram, cross, square in each])
    design.adopt_normal_equations(grams.sum(axis=0)[:, : design.width + 1])
    pairs = [(grams[split.trained(k)].sum(axis=0), grams[k]) for k in range(split.folds)]
    return [_GramFold(*pair, problem, penalty) for pair in pairs if pair[0][0, 0] and pair[1][0, 0]]
