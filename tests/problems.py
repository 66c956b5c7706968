"""Seeded problems and independent answers that many tests share."""

import os
from pathlib import Path

import numpy as np
import pytest

import slopewise as sw
from slopewise.data.block import Block
from slopewise.data.matrix import Dense
from slopewise.data.rows import Rows
from slopewise.solve.design import Design
from slopewise.solve.problem import Problem

ROOT = Path(__file__).parents[1]
PENGUINS = ROOT / "examples/data/penguins.csv"
DIABETES = ROOT / "examples/data/diabetes.csv"
SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(
    not (SHARED.is_dir() or os.environ.get("CI")), reason="the reference tables are not here"
)

LOSSES = ["squared", "absolute", sw.Quantile(0.8), "huber", "poisson", "logistic", "softmax"]
LOSSES += ["gamma", sw.Tweedie(1.3)]
SMOOTH = ["squared", "huber", "poisson", "logistic", "softmax", "gamma", "tweedie"]
PENALTIES = [None, sw.Ridge(0.05), sw.Lasso(0.02), sw.ElasticNet(0.02, 0.3)]
COMBINATIONS = [(loss, penalty) for loss in LOSSES for penalty in PENALTIES]


def draw(loss, rows=200, width=4, seed=0):
    """Correlated columns of different scales and origins, with a target that suits the loss."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, width)) + 0.7 * rng.normal(size=(rows, 1))
    X = (Z + rng.normal(size=width)) * 10 ** rng.uniform(-1, 2, width)
    scores = Z @ rng.normal(size=(width, 3)) / np.sqrt(width)
    if loss == "logistic":
        return X, (scores[:, 0] + rng.logistic(size=rows) > 0) * 1.0
    if loss == "softmax":
        return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if loss == "poisson":
        return X, rng.poisson(np.exp(0.5 * scores[:, 0])) * 1.0
    if loss == "gamma":
        return X, rng.gamma(3, np.exp(0.5 * scores[:, 0]))
    if getattr(loss, "name", loss) == "tweedie":
        return X, rng.gamma(rng.poisson(np.exp(0.3 * scores[:, 0])), np.exp(0.2 * scores[:, 0]))
    return X, scores[:, 0] + rng.standard_t(3, rows)


def posed(X, y, loss):
    """As the solvers see it."""
    rows = Rows.of(Block(Dense(X), {"target": y[None] * 1.0}))
    classes = len(set(y)) if loss.coupled else 0
    return Problem(Design.of(rows, loss, True, 0, classes), loss)


def losses_and_slopes(model, X, y, offset=0):
    """Each row's loss and its derivative in the scores, from the textbook definitions."""
    scores = np.asarray(X @ np.atleast_2d(model.coef).T) + model.intercept
    scores = scores + np.reshape(offset, (-1, 1))
    if model.loss == "softmax":
        scores = scores - scores.max(axis=1, keepdims=True)
        logs = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        is_own_class = np.asarray(y)[:, None] == np.array(model.classes)
        return -logs[is_own_class][:, None], np.exp(logs) - is_own_class
    y = np.reshape(y, scores.shape)
    error = scores - y
    if model.loss == "logistic":
        return np.logaddexp(0, scores) - y * scores, np.exp(-np.logaddexp(0, -scores)) - y
    if model.loss == "poisson":
        mean = np.exp(scores)
        return mean - y + y * (np.log(np.where(y > 0, y, 1)) - scores), mean - y
    if model.loss == "gamma":
        return y / np.exp(scores) - 1 + scores - np.log(y), 1 - y / np.exp(scores)
    if model.loss == "tweedie":
        (p,), mean = model.loss_parameters, np.exp(np.maximum(scores, -700))
        value = y ** (2 - p) / (1 - p) / (2 - p) - y * mean ** (1 - p) / (1 - p)
        return value + mean ** (2 - p) / (2 - p), (mean - y) * mean ** (1 - p)
    if model.loss == "huber":
        delta = np.array(model.loss_parameters)
        inside = np.abs(error) <= delta
        value = np.where(inside, error**2 / 2, delta * (np.abs(error) - delta / 2))
        return value, np.clip(error, -delta, delta)
    if model.loss == "quantile":
        q = model.loss_parameters[0]
        return np.maximum(-q * error, (1 - q) * error), (error > 0) - q
    return (error**2, 2 * error) if model.loss == "squared" else (np.abs(error), np.sign(error))


def penalty_weights(model, X):
    """The weights on |w| and w²/2 that go with the cost."""
    if model.penalty is None:
        return 0.0, 0.0
    scale = X.std(axis=0) if model.penalty.standardize else 1.0
    alpha = model.penalty.alpha * (2 if model.loss == "squared" else 1)
    return alpha * model.penalty.l1_ratio * scale, alpha * (1 - model.penalty.l1_ratio) * scale**2


def objective(model, X, y):
    l1, ridge = penalty_weights(model, X)
    penalty = np.sum(l1 * np.abs(model.coef) + ridge * model.coef**2 / 2)
    return losses_and_slopes(model, X, y)[0].mean(axis=0).sum() + penalty


def optimality(model, X, y):
    """The largest breach of the optimality conditions, in standardised columns."""
    slopes, (l1, ridge) = losses_and_slopes(model, X, y)[1], penalty_weights(model, X)
    coef = np.atleast_2d(model.coef)
    gradient = slopes.T @ (X - X.mean(axis=0)) / len(X) + ridge * coef
    breach = np.where(
        coef != 0, gradient + l1 * np.sign(coef), np.maximum(np.abs(gradient) - l1, 0)
    )
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return max(np.abs(breach / spread).max(), np.abs(slopes.mean(axis=0)).max())


def pinball_optimum(X, y, q, weights=None, l1=0, linear=0):
    """The least mean pinball loss plus l1·|w| + linear·w, from the dual linear program."""
    from scipy.optimize import linprog

    weights = np.ones(len(y)) if weights is None else weights
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    A = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / spread])
    bounds = np.column_stack([(q - 1) * weights, q * weights])
    slack = np.append(0, l1 * weights.sum() / spread)
    bounds, A = np.vstack([bounds, np.c_[-slack, slack]]), np.vstack([A, np.eye(len(slack))])
    costs = np.append(-y, 0 * slack)
    result = linprog(
        costs,
        A_eq=A.T,
        b_eq=np.append(0, linear * weights.sum() / spread),
        bounds=bounds,
        method="highs-ipm",
    )
    return -result.fun / weights.sum()


def separating_columns(X, y, loss):
    """The columns of some direction along which no row's loss rises, by linear programs."""
    from scipy.optimize import linprog

    A = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / X.std(axis=0)])
    level = np.zeros((1, A.shape[1]))
    if loss == "poisson":
        rising, level = A[y == 0], A[y > 0]
    else:
        classes, labels = np.unique(y, return_inverse=True)
        pick = np.eye(len(classes))
        rivals = [(i, k) for i in range(len(y)) for k in range(len(classes)) if k != labels[i]]
        rising = np.array([np.kron(pick[k] - pick[labels[i]], A[i]) for i, k in rivals])
        level = np.kron(pick[:1], np.eye(A.shape[1]))
    size = level.shape[1]
    rising = np.vstack([rising, np.zeros(size)])

    def reach(direction):
        return -linprog(direction, rising, 0 * rising[:, 0], level, 0 * level[:, 0], (-1, 1)).fun

    found = {
        j % A.shape[1] - 1
        for j, unit in enumerate(np.eye(size))
        if max(reach(unit), reach(-unit)) > 1e-6
    }
    return sorted(found - {-1})
