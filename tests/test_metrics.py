import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import draw
from sklearn import metrics

import slopewise as sw

WEIGHTS = pytest.mark.parametrize(
    "weights", [None, np.random.default_rng(0).uniform(0, 3, 200)], ids=["plain", "weighted"]
)


@WEIGHTS
def test_regression(weights, small_blocks):
    X, y = draw("squared")
    Y = np.column_stack([y + 1e9, y**2])
    model = sw.fit(X[:100], Y[:100])
    found, pair = model.evaluate(X, Y, weights=weights), (Y, model.predict(X))
    peers = {
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    for key, peer in peers.items():
        assert found[key] == pytest.approx(peer(*pair, sample_weight=weights), rel=1e-6)


@WEIGHTS
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize("tied", [False, True])
def test_classification(loss, weights, tied, small_blocks):
    X, y = draw(loss)
    if tied:
        X = np.sign(X[:, :2] - X[:, :2].mean(axis=0))
    model = sw.fit(X, y, loss=loss)
    found = model.evaluate(X, y, weights=weights)
    chosen = model.predict(X)
    chances = model.predict_proba(X)
    weighted = {"sample_weight": weights}
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, chosen, **weighted))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, chances, **weighted))
    assert found["auc"] == pytest.approx(
        metrics.roc_auc_score(
            y, chances[:, 1] if loss == "logistic" else chances, multi_class="ovr", **weighted
        )
    )
    assert_allclose(found["confusion"], metrics.confusion_matrix(y, chosen, **weighted))
    assert_allclose(
        list(found["recall"].values()), metrics.recall_score(y, chosen, average=None, **weighted)
    )
    if not tied:
        assert_allclose(
            list(found["precision"].values()),
            metrics.precision_score(y, chosen, average=None, **weighted),
        )


def test_binned_auc_is_close(monkeypatch):
    monkeypatch.setattr("slopewise.metrics.auc.MAX_SORTED", 0)
    X, y = draw("softmax", 5000)
    model = sw.fit(X, y, loss="softmax")
    assert model.metrics["auc"] == pytest.approx(
        metrics.roc_auc_score(y, model.predict_proba(X), multi_class="ovr"), abs=1e-5
    )


def test_a_threshold_moves_the_decisions():
    X, y = draw("logistic")
    model = sw.fit(X, y)
    chosen = model.predict_proba(X)[:, 1] >= 0.2
    assert (model.predict(X, threshold=0.2) == chosen).all()
    assert model.evaluate(X, y, threshold=0.2)["recall"]["1"] == pytest.approx(
        chosen[y == 1].mean()
    )


def test_what_is_undefined_is_none():
    assert sw.fit([1, 2, 3], [0.1, 0.1, 0.1]).metrics["r2"] is None
    assert sw.fit([1, 2, 3], [0, 1, 0]).evaluate([1, 2], [0, 0])["auc"] is None
