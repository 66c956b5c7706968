import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import PENGUINS, draw, objective, optimality
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import slopewise as sw
from slopewise.solve.hessian import MatrixFree


def test_logistic_agrees_with_statsmodels_on_real_data():
    X, y = load_breast_cancer(return_X_y=True)
    expected = sm.Logit(y, sm.add_constant(X[:, :10])).fit(disp=0, tol=1e-12)
    assert_allclose(sw.fit(X[:, :10], y).parameters[0], expected.params, rtol=1e-6)


def test_softmax_agrees_with_statsmodels_on_real_data():
    table = pd.read_csv(PENGUINS).dropna()[["bill_length_mm", "body_mass_g", "species"]]
    expected = sm.MNLogit(table.species, sm.add_constant(table.iloc[:, :2])).fit(disp=0, tol=1e-12)
    theta = sw.fit(table).parameters
    assert_allclose(theta[1:] - theta[0], expected.params.T, rtol=1e-6)
    assert_allclose(theta.sum(axis=0), 0, atol=1e-10)


@pytest.mark.parametrize("tol", [1e-4, 1e-8, 1e-12])
@pytest.mark.parametrize("shape", [(400, 100), (60_000, 20)])
def test_the_tolerance_is_honoured(tol, shape):
    rng = np.random.default_rng(0)
    X, y = rng.random(shape), rng.integers(0, 2, shape[0])
    model = sw.fit(X, y, penalty=sw.Ridge(1e-5, standardize=False), solver=sw.Exact(tol))
    best = LogisticRegression(C=1e5 / len(y), solver="newton-cholesky", tol=1e-14).fit(X, y)
    scores = best.decision_function(X)
    optimum = np.mean(np.logaddexp(0, scores) - y * scores) + 0.5e-5 * np.sum(best.coef_**2)
    assert 1 - optimum / objective(model, X, y) <= tol
    assert model.gap <= tol


@pytest.mark.parametrize("loss", ["logistic", "softmax", "poisson", "huber"])
@pytest.mark.parametrize("twist", ["none", "sorted", "rare level", "rare class", "outliers"])
def test_the_sampling_route_survives_what_a_sample_misses(loss, twist):
    X, y = draw(loss, 50_000, 5)
    rng = np.random.default_rng(1)
    if twist == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif twist == "rare level":
        X[:, 0] = 0
        X[:6, 0], y[:6] = 1, np.arange(6) % (3 if loss == "softmax" else 2)
    elif twist == "rare class":
        y[rng.random(len(y)) < 0.999] = 0
    elif twist == "outliers":
        X[rng.choice(len(X), 5)] *= 300
    model = sw.fit(X, y, loss=loss, se=None)
    tight = sw.fit(X, y, loss=loss, solver=sw.Exact(1e-14))
    assert optimality(tight, X, y) < 1e-7
    assert model.status == "converged"
    assert objective(model, X, y) <= objective(tight, X, y) * (1 + 1e-8)


@pytest.mark.parametrize("far", [1e4, 1e8, 1e11])
@pytest.mark.parametrize("penalty", [None, sw.Ridge(1e-12, standardize=False)])
def test_one_far_row_does_not_end_the_fit_early(far, penalty):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = x + rng.logistic(size=300) > 0
    model = sw.fit(np.append(x, far), np.append(y, True), penalty=penalty)
    assert model.status == "converged"
    assert_allclose(model.coef, sw.fit(x, y).coef, rtol=1e-6)


def test_nearly_dependent_columns():
    rng = np.random.default_rng(0)
    x = rng.uniform(3, 5, 500)
    y = np.sin(4 * x) + rng.logistic(size=500) > 0
    raw = sw.fit(x[:, None] ** np.arange(1, 8), y)
    assert raw.cost == pytest.approx(
        sw.fit(np.polynomial.chebyshev.chebvander(x - 4, 7)[:, 1:], y).cost, rel=1e-8
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "huber"])
@pytest.mark.parametrize(
    "penalty", [sw.Ridge(1e-3, standardize=False), sw.ElasticNet(0.01)], ids=str
)
def test_wide_sparse_data(loss, penalty):
    X = sparse.csr_array(np.maximum(np.random.default_rng(0).uniform(-99, 1, (300, 5000)), 0))
    y = draw(loss, 300)[1]
    model = sw.fit(X, y, loss=loss, penalty=penalty, solver=sw.Exact(1e-13))
    assert optimality(model, X.toarray(), y) < 1e-5


def test_many_levels_need_no_matrix():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"shop": pd.Categorical(rng.integers(0, 20_000, 200_000)), "y": rng.normal(size=200_000)}
    )
    assert_allclose(
        sw.fit(table).predict(table), table.groupby("shop").y.transform("mean"), atol=1e-3
    )


def test_products_in_single_precision_lose_no_digits(monkeypatch):
    monkeypatch.setattr("slopewise.solve.tuning.FLOAT32_GRAM_WORK", 0)
    rng, used = np.random.default_rng(0), []
    X = rng.normal(1, 1, size=(1200, 110))
    y = (X[:, :40] + rng.gumbel(size=(1200, 40))).argmax(axis=1)
    product = MatrixFree.matvec
    monkeypatch.setattr(MatrixFree, "matvec", lambda h, d: used.append(h.float32) or product(h, d))
    model = sw.fit(X, y, loss="softmax", penalty=sw.Ridge(0.01), solver=sw.Exact(1e-14))
    assert set(used) == {True}
    assert optimality(model, X, y) < 1e-8
