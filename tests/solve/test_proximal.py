import numpy as np
import pytest
from problems import SMOOTH, draw, objective, optimality
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import slopewise as sw


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize("shape", [(300, 12), (40, 400)])
@pytest.mark.parametrize("penalty", [sw.Lasso(0.05), sw.ElasticNet(0.05, 0.7)], ids=str)
def test_optimality_conditions_with_exact_zeros(loss, shape, penalty):
    X, y = draw(loss, *shape)
    X[:, 1], X[:, 2] = X[:, 0], 7  # a copy and a constant
    model = sw.fit(X, y, loss=loss, penalty=penalty)
    assert optimality(model, X, y) < 1e-7
    assert 0 < np.count_nonzero(model.coef) < model.coef.size


@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_an_alpha_from_scikit_learn_works_unchanged(l1_ratio):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    peer = linear_model.ElasticNet(0.7, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6).fit(X, y)
    model = sw.fit(X, y, penalty=sw.ElasticNet(0.7, l1_ratio, standardize=False))
    np.testing.assert_allclose(model.coef, peer.coef_, rtol=1e-7)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_no_worse_than_converged_scikit_learn(loss):
    X, y = draw(loss, 200, 8)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = linear_model.LogisticRegression(
        C=1 / (0.02 * len(y)), l1_ratio=0.8, solver="saga", tol=1e-12, max_iter=10**5
    ).fit(X, y)
    theirs = -np.log(peer.predict_proba(X)[np.arange(len(y)), y.astype(int)]).mean()
    theirs += 0.02 * np.sum(0.8 * np.abs(peer.coef_) + 0.1 * peer.coef_**2)
    assert objective(sw.fit(X, y, loss=loss, penalty=sw.ElasticNet(0.02, 0.8)), X, y) <= theirs * (
        1 + 1e-13
    )


def test_a_working_set_too_large_to_form(monkeypatch):
    monkeypatch.setattr("slopewise.solve.tuning.MAX_FORMED", 20)
    X, y = draw("logistic", 2000, 350)
    assert optimality(sw.fit(X, y, penalty=sw.Lasso(0.005), solver=sw.Exact(1e-13)), X, y) < 1e-6


@pytest.mark.parametrize("rare", [0, 3])
@pytest.mark.parametrize("loss", ["logistic", "poisson", "huber", "softmax"])
def test_a_samples_hessians_reach_the_optimum(loss, rare):
    X, y = draw(loss, 60_000, 5)
    if rare:  # a column that the sample is likely to miss
        X[:, 4], y[:rare] = np.arange(len(X)) < rare, y.max()
    model = sw.fit(X, y, loss=loss, penalty=sw.Lasso(1e-4), solver=sw.Exact(1e-13))
    assert optimality(model, X, y) < 1e-6


def test_many_columns_without_an_intercept():
    X, y = draw("squared", 500, 30)
    model = sw.fit(X, y + 3, penalty=sw.Lasso(0.01, standardize=False), intercept=False)
    peer = linear_model.Lasso(0.01, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(X, y + 3)
    assert model.intercept == 0
    assert model.coef == pytest.approx(peer.coef_, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_huber_with_hardly_any_row_inside_delta(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 29)) * rng.lognormal(0, 1.5, (300, 29))
    y = X @ rng.normal(size=29) + rng.standard_t(2, 300) / 100
    model = sw.fit(X, y, loss=sw.Huber(1e-3), penalty=sw.Lasso(1e-4))
    assert optimality(model, X, y) < 1e-9
