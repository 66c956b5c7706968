import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import draw, objective, optimality, pinball_optimum
from scipy.optimize import minimize
from sklearn.linear_model import QuantileRegressor

import slopewise as sw


def degenerate(kind, rows, seed):
    X, y = draw("absolute", rows, 4, seed)
    rng = np.random.default_rng(seed)
    if kind == "discrete target":
        y = np.round(y / 2)
    elif kind == "all discrete":
        X, y = np.round(X / X.std(axis=0)), np.round(y)
    elif kind == "mostly zero":
        y *= rng.random(rows) < 0.2
    elif kind == "redundant":
        X[:, 3] = X[:, 0] - 2 * X[:, 1]
    elif kind == "mostly perfect":
        y = X[:, 0] + y * (rng.random(rows) < 0.3)
    elif kind == "rare level":
        X[:, 0] = np.arange(rows) < 3
        y[:3] += 50
    elif kind == "heavy tails":
        X, y = X * rng.standard_t(1.5, (rows, 1)), y * rng.standard_cauchy(rows)
    return X, y


KINDS = [
    "plain",
    "discrete target",
    "all discrete",
    "mostly zero",
    "redundant",
    "mostly perfect",
    "rare level",
    "heavy tails",
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("rows", "q"), [(12, 0.5), (150, 0.5), (150, 0.03), (12_000, 0.5), (12_000, 0.9)]
)
def test_the_objective_is_a_linear_programs(kind, rows, q):
    X, y = degenerate(kind, rows, rows)
    model = sw.fit(X, y, loss=sw.Quantile(q))
    assert objective(model, X, y) == pytest.approx(pinball_optimum(X, y, q), rel=1e-9, abs=1e-12)
    assert model.gap < 1e-9


@pytest.mark.parametrize("rows", [5, 20_000])
@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("slope", [0, 2])
def test_a_perfect_fit(rows, loss, slope):
    x = np.random.default_rng(0).normal(size=rows)
    model = sw.fit(x, slope * x + 3, loss=loss)
    assert_allclose(model.parameters, [[3, slope]], atol=1e-10)
    assert all(delta > 0 for delta in model.loss_parameters)


@pytest.mark.parametrize("rows", [100, 12_000])
def test_a_ridge_penalty_leaves_no_better_point_nearby(rows):
    X, y = draw("absolute", rows)
    model = sw.fit(X, y, loss="absolute", penalty=sw.Ridge(0.1))
    steps = np.random.default_rng(0).normal(size=(200, 5)) * 1e-4 / np.append(1, X.std(axis=0))
    for theta in model.parameters[0] + steps:
        nearby = np.abs(X @ theta[1:] + theta[0] - y).mean() + 0.05 * np.sum(
            (theta[1:] * X.std(axis=0)) ** 2
        )
        assert nearby >= objective(model, X, y)


def test_hubers_threshold_follows_the_unit_and_ignores_outliers():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = 3 * x + rng.normal(size=2000) + 1e6 * (np.arange(2000) < 20)
    model = sw.fit(x, y, loss="huber")
    assert model.loss_parameters == pytest.approx([1.345], rel=0.08)
    assert_allclose(sw.fit(x, y * 1e-9, loss="huber").coef, model.coef * 1e-9)


@pytest.mark.parametrize("rows", [300, 20_000])
def test_a_tiny_huber_threshold_is_still_solved(rows):
    X, y = draw("huber", rows, 8)
    model = sw.fit(X, 1e6 * y, loss=sw.Huber(1.0))
    assert model.cost == pytest.approx(2e6 * pinball_optimum(X, y, 0.5), rel=1e-6)
    assert optimality(model, X, 1e6 * y) < 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_a_ridge_on_more_columns_than_rows_meets_its_dual(seed):
    X, y = draw("absolute", 20, 60, seed)
    X, alpha = (X - X.mean(axis=0)) / X.std(axis=0), 10.0**-seed
    model = sw.fit(X, y, loss=sw.Quantile(0.3), penalty=sw.Ridge(alpha))
    kernel = X @ X.T / 400 / alpha
    dual = minimize(
        lambda u: (u @ kernel @ u / 2 - u @ y / 20, kernel @ u - y / 20),
        np.zeros(20),
        jac=True,
        bounds=[(-0.7, 0.3)] * 20,
        constraints={"type": "eq", "fun": np.sum, "jac": np.ones_like},
        options={"ftol": 1e-18, "maxiter": 1000},
    )
    assert model.cost + alpha / 2 * model.coef @ model.coef == pytest.approx(-dual.fun, rel=1e-7)


@pytest.mark.parametrize("kind", ["plain", "all discrete", "redundant", "heavy tails"])
@pytest.mark.parametrize(("rows", "q"), [(12, 0.5), (150, 0.9), (12_000, 0.3)])
def test_the_lasso_is_a_linear_programs(kind, rows, q):
    X, y = degenerate(kind, rows, rows)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(rows, 6))])
    model = sw.fit(X, y, loss=sw.Quantile(q), penalty=sw.Lasso(0.05))
    best = pinball_optimum(X, y, q, l1=0.05 * X.std(axis=0))
    assert objective(model, X, y) == pytest.approx(best, rel=1e-9)
    assert (model.coef == 0).any()


def test_the_lasso_has_scikit_learns_coefficients_and_zeros():
    X, y = draw("absolute", 200, 12)
    model = sw.fit(X, y, loss=sw.Quantile(0.7), penalty=sw.Lasso(0.1, standardize=False))
    peer = QuantileRegressor(quantile=0.7, alpha=0.1).fit(X, y)
    assert_allclose(model.coef, peer.coef_, rtol=1e-7)


def test_an_extreme_quantile_with_very_unequal_weights():
    X, y = draw("absolute", 20_000, 14)
    weights = np.exp(5 * np.random.default_rng(0).normal(size=len(y)))
    model = sw.fit(X, y, loss=sw.Quantile(0.999), weights=weights)
    assert model.cost == pytest.approx(pinball_optimum(X, y, 0.999, weights), rel=1e-8)


def test_hubers_threshold_on_many_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 510))
    y = X @ rng.normal(0, 5, 510) + rng.normal(size=len(X)) + 100 * (rng.random(len(X)) < 0.05)
    assert sw.fit(X, y, loss="huber", se=None).loss_parameters == pytest.approx([1.43], abs=0.08)
