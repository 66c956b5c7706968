import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import LOSSES, draw, losses_and_slopes

import slopewise as sw
from slopewise import losses


@pytest.mark.parametrize(
    "loss",
    [
        losses.Squared(),
        losses.Huber(0.8),
        losses.Poisson(),
        losses.Logistic(),
        losses.Softmax(),
        losses.Quantile(0.3).smoothed(1.5),
        losses.Tweedie(1.3),
        losses.Gamma(),
    ],
    ids=str,
)
def test_slope_and_curvature_are_the_derivatives(loss):
    rng = np.random.default_rng(0)
    outputs = 3 if isinstance(loss, losses.Softmax) else 1
    score, change = rng.normal(size=(2, outputs, 50))
    y = rng.integers(0, max(outputs, 2), (1, 50)) + 0.5 * (loss == losses.Gamma())
    (up, up_slope), (down, down_slope) = (
        loss.value_and_gradient(score + h * change, y) for h in (1e-6, -1e-6)
    )
    slope = loss.value_and_gradient(score, y)[1]
    assert_allclose((up - down)[0] / 2e-6, (slope * change).sum(axis=0), atol=1e-7)
    assert_allclose(
        (up_slope - down_slope) / 2e-6,
        loss.hessian_product(loss.curvature(score, y, slope), change),
        atol=1e-7,
    )


def test_extreme_scores_stay_finite():
    scores = np.array([[-900.0, -1000, -1100], [1000, 0, -1000]]).T
    assert_allclose(losses.Softmax().mean(scores), [[1, 1], [0, 0], [0, 0]], atol=1e-40)
    assert_allclose(
        losses.Softmax().value_and_gradient(scores, np.array([[1.0, 2]]))[0], [[100, 2000]]
    )
    value, slope = losses.Logistic().value_and_gradient(
        np.array([[-1000.0, 1000, -0.0]]), np.array([[1.0, 1, 1]])
    )
    assert_allclose([value[0], slope[0]], [[1000, 0, np.log(2)], [-1, 0, -0.5]])


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_cost_is_the_mean_loss(loss):
    X, y = draw(loss)
    model, cost = sw.fit(X, y, loss=loss), sw.Cost(X, y, loss)
    assert model.cost == pytest.approx(losses_and_slopes(model, X, y)[0].mean())
    assert cost(model.coef, model.intercept) == pytest.approx(model.cost)
    away = model.coef / 2, model.intercept + 0.1
    for exact, numerical in zip(cost.gradient(*away), cost.numerical_gradient(*away), strict=True):
        assert_allclose(exact, numerical, rtol=1e-5, atol=1e-7)
