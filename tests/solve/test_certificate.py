import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import draw, objective, optimality, posed

import slopewise as sw
from slopewise.losses import NAMED
from slopewise.penalties import Penalty, Quadratic
from slopewise.solve.certificate import certify
from slopewise.solve.exact import solve
from slopewise.solve.hessian import Cholesky, Hessian, MatrixFree
from slopewise.solve.problem import Problem

LOG = sm.families.links.Log()
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}


def hessian_of(kind, problem, theta):
    if kind == "gram":
        return Cholesky.of_gram(problem)
    if kind == "matrix-free":
        return MatrixFree(problem, problem.curvature(theta), np.inf)
    rows = Problem(problem.design.sample(200), problem.loss) if kind == "sample" else problem
    return Cholesky.at(rows, rows.curvature(theta if kind == "here" else 0.7 * theta), rows.basis)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["here", "earlier", "gram", "sample", "matrix-free"])
@pytest.mark.parametrize("loss", FAMILIES)
def test_any_hessian_bounds_the_gap_and_not_loosely(loss, kind, seed):
    X, y = draw(loss, 2000, 5, seed)
    problem = posed(X, y, NAMED[loss]())
    best = sm.GLM(y, sm.add_constant(X), FAMILIES[loss]).fit(tol=1e-14).params[None]
    point = problem.at(best * (1 + 1e-5 * np.random.default_rng(seed).normal(size=6)))
    hessian = hessian_of(kind, problem, point.theta)
    step = hessian_of("here" if kind == "matrix-free" else kind, problem, point.theta)
    found = certify(problem, point, step.solve(point.gradient), hessian)
    gap = 1 - problem.at(best).objective / point.objective
    assert found.finite
    assert 0.999 * gap <= found.gap < {"here": 1.01, "matrix-free": 1.01}.get(kind, 300) * gap


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson", sw.Huber(0.3)], ids=str)
def test_no_step_however_wrong_gives_too_small_a_bound(loss, seed):
    rng = np.random.default_rng(seed)
    X, y = draw(loss, 300, 4, seed)
    penalty = sw.ElasticNet(0.02, seed % 3 / 2)
    model = sw.fit(X, y, loss=loss, penalty=penalty)
    assert optimality(model, X, y) < 1e-7
    problem = posed(X, y, model.loss_function()).with_penalty(penalty, 0.02)
    shake = rng.normal(size=(2, *model.parameters.shape)) * 10 ** rng.uniform(-6, -2, (2, 1, 1))
    point = problem.at(model.parameters * (1 + shake[0]))
    step = point.theta - model.parameters * (1 + shake[1] * (seed % 2))
    found = certify(problem, point, step, Hessian(problem, problem.curvature(point.theta)))
    assert found.gap >= 1 - objective(model, X, y) / point.objective - 1e-15


def test_a_slope_without_curvature_is_not_passed_over():
    X, y = np.repeat([[0.0], [1]], 20, axis=0), np.repeat([0.0, 50], 20)
    problem = posed(X, y, sw.Huber(1.0))
    point = problem.at(np.array([[0.0, 10]]))  # all rows of the second level are 40 off
    for hessian in (
        Cholesky.at(problem, problem.curvature(point.theta), problem.basis),
        MatrixFree(problem, problem.curvature(point.theta), 0.0),
    ):
        assert certify(problem, point, 0 * point.theta, hessian).gap == 1


@pytest.mark.parametrize(("levels", "penalty"), [(5000, None), (600, sw.Lasso(1e-3))], ids=str)
def test_huber_on_many_levels_costs_no_more_than_reweighted_least_squares(
    levels, penalty, routes, monkeypatch
):
    monkeypatch.setattr("slopewise.solve.tuning.MAX_FORMED", 300)
    rng = np.random.default_rng(0)
    level = rng.integers(0, levels, max(12 * levels, 12_000))
    y = 3 * rng.normal(size=levels)[level] + rng.standard_t(2, len(level))
    model = sw.fit(pd.DataFrame({"g": pd.Categorical(level)}), y, loss="huber", penalty=penalty)
    assert ("matrix-free" if penalty else "eliminated") in routes
    (delta,), share = model.loss_parameters, np.bincount(level) / len(y)
    assert 1.5 < delta < 2.2
    l1 = 1e-3 * np.sqrt(share * (1 - share)) * bool(penalty)
    intercept, effects = 0.0, np.zeros(levels)
    for _ in range(300):
        weights = delta / np.maximum(np.abs(y - intercept - effects[level]), delta) / len(y)
        total, sums = np.bincount(level, weights), np.bincount(level, weights * y)
        effects = sums - total * intercept
        effects = np.sign(effects) * np.maximum(np.abs(effects) - l1, 0) / total
        intercept = (sums - total * effects).sum() / total.sum()
    error = np.abs(y - intercept - effects[level])
    theirs = np.where(error < delta, error**2 / 2, delta * (error - delta / 2)).mean()
    ours = model.cost + (l1 @ np.abs(model.coef) if penalty else 0)
    assert theirs + l1 @ np.abs(effects) >= ours * (1 - 1e-8)


@pytest.mark.parametrize("route", ["factored", "matrix-free"])
def test_a_penalty_with_a_block_for_each_term(route, monkeypatch, routes):
    monkeypatch.setattr("slopewise.solve.problem.MAX_FACTORED", 99 * (route == "factored"))
    X, y = draw("squared", 100, 6)
    differences = np.diff(np.eye(4), axis=0)
    rough = differences.T @ differences
    blocks = [Quadratic(slice(1, 5), rough, 3.0), Quadratic(np.array([6]), np.ones(1), 50.0)]
    problem = posed(X, y, NAMED["squared"]()).changed(penalty=Penalty(7, None, blocks))
    A, Q = sm.add_constant(X), np.zeros((7, 7))
    Q[1:5, 1:5], Q[6, 6] = 3 * rough, 50
    expected = np.linalg.solve(A.T @ A / 50 + Q, A.T @ y / 50)
    assert_allclose(solve(problem, 1e-14).theta[0], expected, rtol=1e-5)
    assert ("matrix-free" in routes) == (route == "matrix-free")


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_single_precision_costs_no_accuracy(loss, scale, routes):
    X, y = draw(loss, 12_000, 300)
    X[:, 0] *= scale
    assert optimality(sw.fit(X, y, loss=loss, se=None, solver=sw.Exact(1e-14)), X, y) < 1e-6
    assert "float32" in routes
